"""Help with writing .qnet files: the formatter, the language server and highlighting."""
