"""Collecting all the errors of one file."""

import bisect
import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from qnet.diagnostics import Diagnostic, Label, QnetError, Source, Span, did_you_mean
from qnet.language.limits import MOST_ERRORS
from qnet.language.syntax import Node

_MOST_CANDIDATES = 1_000


class Refusal(Exception):
    """A fault in the file. Without a `node`, the innermost expression that it passes through takes the blame."""

    def __init__(
        self, code: str, message: str, node: Node | None = None, *, help: str = "", see: tuple[Node, str] | None = None
    ) -> None:
        self.code, self.message, self.node, self.help, self.see = code, message, node, help, see


class AlreadyReported(Exception):
    """This cannot be worked out, because of a fault that has its own message."""


class Findings:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.found: dict[object, Diagnostic] = {}
        self.options: list[str] = []

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self.source.lines)]

    def span(self, node: Node) -> Span:
        line = bisect.bisect_right(self._line_starts, node.start)
        end = min(node.end, self._line_starts[line] - 1)
        return Span(line, node.start - self._line_starts[line - 1] + 1, max(1, end - node.start))

    def option(self, description: str) -> Node:
        """A stand-in for a place in the file, for what came from the command line."""
        self.options.append(description)
        return Node("option", "", -len(self.options), 0)

    def add(self, refusal: Refusal, node: Node | None = None, note: str = "") -> None:
        """Keep the first fault at each place. A limit ends the whole pass."""
        node = refusal.node or node
        notes = [note] if note else []
        labels = []
        for place, text in ([(node, "")] if node else []) + ([refusal.see] if refusal.see else []):
            if place.start < 0:
                notes.append(f"in {self.options[-place.start - 1]}")
            else:
                labels.append(Label(self.span(place), text))
        diagnostic = Diagnostic(
            refusal.code, refusal.message, self.source, tuple(labels), refusal.help, notes=tuple(notes)
        )
        self.found.setdefault((node.start, node.end) if node else refusal.message, diagnostic)
        if len(self.found) >= MOST_ERRORS:
            self.found[None] = Diagnostic("limit", f"stopped after {MOST_ERRORS} errors", self.source)
        if refusal.code == "limit" or None in self.found:
            self.raise_any()

    def at(self, node: Node | None) -> "_Noting":
        """Note a fault in the block, and carry on after it."""
        return _Noting(self, node)

    def in_order(self) -> list[Diagnostic]:
        return sorted(self.found.values(), key=file_order)

    def raise_any(self) -> None:
        if self.found:
            raise QnetError(*self.in_order()) from None


class _Noting(NamedTuple):
    """A class, since a generator costs several times as much, and there is one for every clause."""

    findings: Findings
    node: Node | None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: BaseException | None, trace: object) -> bool:
        if isinstance(fault, Refusal):
            self.findings.add(fault, self.node)
        return isinstance(fault, (Refusal, AlreadyReported))


def file_order(found: Diagnostic) -> tuple[int, ...]:
    return (0, *found.labels[0].span[:2]) if found.labels else (1,)


def nearest(name: str, known: Iterable[str]) -> str:
    """`did_you_mean`, in bounded time however many names there are and however long."""
    return did_you_mean(name[:100], (other for other in itertools.islice(known, _MOST_CANDIDATES) if len(other) < 100))


def listing(names: Iterable[str], last: str = "and", most: int = 12) -> str:
    shown = [f"`{name}`" for name in itertools.islice(names, most + 1)]
    if len(shown) > most:
        return ", ".join(shown[:most]) + ", …"
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def nearest_or_all(name: str, known: Iterable[str]) -> str:
    known = list(known)
    return nearest(name, known) or f"use {listing(known, 'or', most=40)}"
