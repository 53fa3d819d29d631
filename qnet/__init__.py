"""qnet: a language and compiler for question networks."""
