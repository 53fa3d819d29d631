"""Array programs: the small language that learning rules are written in."""
