"""A Pygments lexer. It names its keywords itself, so that listing Pygments' lexers does not load the compiler."""

from typing import ClassVar

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

DECLARATIONS = (
    *("actions", "allow", "answers", "behaviour", "data", "learn", "let", "link", "observations", "output"),
    *("param", "question", "random", "signals", "world"),
)
CLAUSES = ("after", "compose", "cumulant", "discount", "seed", "target", "timescale", "until", "when")
OPERATORS = ("and", "else", "for", "if", "in", "not", "or", "then")
CONSTANTS = ("action", "false", "observation", "reward", "true")


class QnetLexer(RegexLexer):
    name = "qnet"
    aliases: ClassVar = ["qnet"]
    filenames: ClassVar = ["*.qnet"]

    tokens: ClassVar = {
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (r'"(?:[^"\\\n]|\\.)*"', String.Double),
            (r"\.\.", Operator),
            (r"(?:\d[\d_]*(?:\.(?!\.)\d*)?|\.\d+)(?:[eE][+-]?\d+)?", Number),
            (r"(question)([ \t]+)([^\W\d]\w*)", bygroups(Keyword.Declaration, Whitespace, Name.Function)),
            (words(DECLARATIONS, suffix=r"\b"), Keyword.Declaration),
            (words(CLAUSES, suffix=r"\b"), Keyword),
            (words(OPERATORS, suffix=r"\b"), Operator.Word),
            (words(CONSTANTS, suffix=r"\b"), Keyword.Constant),
            (r"[^\W\d]\w*(?=\()", Name.Builtin),
            (r"[^\W\d]\w*", Name),
            (r"[-+*/%<>=!]+", Operator),
            (r"[][(){},;:]", Punctuation),
            (r".", Text),
        ]
    }
