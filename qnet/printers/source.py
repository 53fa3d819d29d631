"""Indented source text with fresh variable names."""

import keyword
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SourceWriter:
    def __init__(self, reserved: Iterable[str], depth: int) -> None:
        self.lines: list[str] = []
        self._depth = depth
        self._taken = dict.fromkeys([*reserved, *keyword.kwlist], 1)

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text if text else "")

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head}:")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 1
        return name

    @property
    def text(self) -> str:
        return "\n".join(self.lines)
