"""Collecting all the errors of one file."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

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

    @contextmanager
    def at(self, node: Node | None) -> Iterator[None]:
        """Note a fault in the block, and carry on after it."""
        try:
            yield
        except Refusal as refusal:
            self.add(refusal, node)
        except AlreadyReported:
            pass

    def raise_any(self) -> None:
        if self.found:
            ordered = sorted(self.found.values(), key=lambda d: (0, *d.labels[0].span[:2]) if d.labels else (1,))
            raise QnetError(*ordered) from None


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
