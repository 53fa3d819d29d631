"""How much a file may ask for. docs/language.md lists these."""

MOST_BYTES = 16_000_000
MOST_QUESTIONS = 1_000_000
MOST_ITEMS = 1_000_000
MOST_NESTING = 100
MOST_OPERATIONS = 100_000
"""In one expression, with every `let` written out."""
MOST_NAME_LENGTH = 10_000
MOST_WORK = 50_000_000
"""Operations evaluated and list items made, in the whole file."""
MOST_MODES = 1_000
MOST_ERRORS = 50
