"""The grammar, its tokens, and the tree that the parser builds."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Tree

from qnet.language.limits import MOST_NESTING

OPERATOR_WORDS = frozenset({"if", "then", "else", "for", "in", "and", "or", "not"})
BUILT_IN_NAMES = frozenset({"action", "actions", "observation", "observations", "signals", "reward", "behaviour"})
TRUTH_VALUES = {"true": True, "false": False}
CLOSERS = {"(": ")", "[": "]", "{": "}"}

# Tokens that the shape of the tree makes redundant.
_PUNCTUATION = {*"()[]{},=;\n", "..", "**", "question", "until"} | OPERATOR_WORDS - {"in"}
_IDENTIFIER = re.compile(r"[^\W\d]\w*")
_ESCAPE = re.compile(r'\\(["\\])|\\u\{(?!0?[dD][89a-fA-F]..\})([0-9a-fA-F]{1,5})\}')


class Node:
    """A token, whose `type` is in capitals, or a rule of the grammar with its `parts`. It covers `start:end`."""

    __slots__ = ("depth", "end", "parts", "start", "text", "type")

    def __init__(self, type: str, text: str, start: int, end: int, parts: tuple["Node", ...] = (), depth: int = 0):
        self.type, self.text, self.start, self.end, self.parts, self.depth = type, text, start, end, parts, depth

    @property
    def label(self) -> str:
        """The name that a NAME or a STRING spells."""
        if self.type != "STRING":
            return self.text
        return _ESCAPE.sub(lambda found: found[1] or chr(int(found[2], 16)), self.text[1:-1])

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()


class TooDeep(Exception):
    pass


class _Builder:
    def __default__(self, rule: str, children: list[Any], meta: Any) -> Any:
        if rule[0] == "_":
            return Tree(rule, children)
        if not children:
            return Node(str(rule), "", 0, 0)
        first, last = children[not children[0].end], children[-1]  # a question may have no modifiers
        if rule == "group":
            inner = children[1]
            if inner.parts:
                inner.start, inner.end = first.start, last.end
            return inner
        parts = [child for child in children if child.type in ("NAME", "clause") or child.text not in _PUNCTUATION]
        depth = 1 + max([part.depth for part in parts], default=0)
        if depth > MOST_NESTING:
            raise TooDeep
        return Node(str(rule), first.text if rule == "clause" else "", first.start, last.end, tuple(parts), depth)


@cache
def grammar() -> Lark:
    text = (files("qnet_grammar") / "qnet.lark").read_text(encoding="utf-8")
    return Lark(text, parser="lalr", lexer="basic", keep_all_tokens=True, transformer=_Builder())


@cache
def literals() -> dict[str, str]:
    """The terminal of each keyword and punctuation mark."""
    return {terminal.pattern.value: terminal.name for terminal in grammar().terminals if terminal.pattern.type == "str"}


def keywords() -> frozenset[str]:
    return frozenset(filter(str.isalpha, literals()))


@cache
def _scanner() -> re.Pattern[str]:
    patterns = {t.name: t.pattern.to_regexp() for t in grammar().terminals if t.pattern.type == "re"}
    space = patterns.pop("SPACE")
    marks = sorted(literals().keys() - keywords(), key=len, reverse=True)
    patterns |= {"MARK": "|".join(map(re.escape, marks)), "STRAY": ".", "END": r"\Z"}
    return re.compile(f"(?:{space})*+(?:{'|'.join(f'(?P<{name}>{pattern})' for name, pattern in patterns.items())})")


def tokens(text: str) -> Iterator[Node]:
    """Every token, with comments, stray characters and a last END. Keywords are NAMEs until the parser places them."""
    marks = literals()
    for found in _scanner().finditer(text):
        kind = found.lastgroup or ""
        spelling = found[kind]
        yield Node(marks[spelling] if kind == "MARK" else kind, spelling, *found.span(kind))
        if kind == "END":
            return


def quoted(name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() or ord(c) > 0xFFFFF else f"\\u{{{ord(c):x}}}" for c in escaped) + '"'


def spelled(name: str) -> str:
    """A name as a file has to write it."""
    special = name in OPERATOR_WORDS or name in BUILT_IN_NAMES or name in TRUTH_VALUES
    return name if _IDENTIFIER.fullmatch(name) and not special else quoted(name)
