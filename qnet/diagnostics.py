"""Findings about a user's input, as data, and the exception that carries them."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

Severity = Literal["error", "warning", "note"]

_EXCERPT_WIDTH = 120


@dataclass(frozen=True)
class Source:
    """A named text that findings can point into."""

    name: str
    text: str = field(repr=False)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


class Span(NamedTuple):
    """A place in a text. Lines and columns count from 1."""

    line: int
    column: int
    length: int = 1


class Label(NamedTuple):
    span: Span
    text: str = ""


@dataclass(frozen=True)
class Diagnostic:
    code: str
    message: str
    source: Source | None = None
    labels: tuple[Label, ...] = ()
    help: str = ""
    severity: Severity = "error"
    notes: tuple[str, ...] = ()
    loop: tuple[str, ...] = ()
    """Names of questions that each need the next, the last needing the first, for diagrams to highlight."""

    def as_json(self) -> dict[str, Any]:
        line, column = self.labels[0].span[:2] if self.labels else (None, None)
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            "file": self.source.name if self.source else None,
            "line": line,
            "column": column,
            "notes": [*(label.text for label in self.labels if label.text), *self.notes],
            "help": self.help,
        }

    def __str__(self) -> str:
        margin = " " * max((len(str(label.span.line)) for label in self.labels), default=1)
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        if self.source:
            place = f":{self.labels[0].span.line}:{self.labels[0].span.column}" if self.labels else ""
            lines.append(f" {margin}--> {self.source.name}{place}")
            if self.labels and self.source.text:
                lines.append(f" {margin} |")
                for label in self.labels:
                    lines += _excerpt(self.source, label, margin)
        lines += [f" {margin} = note: {note}" for note in self.notes]
        if self.help:
            lines.append(f" {margin} = help: {self.help}")
        return "\n".join(lines)


def _excerpt(source: Source, label: Label, margin: str) -> list[str]:
    line, column, length = label.span
    text = source.lines[line - 1] if line <= len(source.lines) else ""
    skipped = max(0, column - 1 - _EXCERPT_WIDTH // 2) if len(text) > _EXCERPT_WIDTH else 0
    shown = "".join(c if c.isprintable() else " " for c in text[skipped : skipped + _EXCERPT_WIDTH])
    indent = column - 1 - skipped
    carets = "^" * max(1, min(length, len(shown) - indent))
    return [f" {line:>{len(margin)}} | {shown}".rstrip(), f" {margin} | {' ' * indent}{carets} {label.text}".rstrip()]


class QnetError(Exception):
    """A fault in the user's input, with everything that was found."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


def fault(code: str, message: str, *, file: object = None, help: str = "") -> QnetError:
    """An error that has no line and column to point at."""
    return QnetError(Diagnostic(code, message, None if file is None else Source(str(file), ""), help=help))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Help that names the nearest known name, or nothing when none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f"did you mean `{by_lower_case[nearest[0]]}`?" if nearest else ""
