"""The places that a log's rows come from, behind one interface. Files are in `file_tables`."""

import csv
import hashlib
import itertools
import math
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import QnetError, fault
from qnet.experience.cells import BAD, Markers, decimal_mark, in_order, number, symbol
from qnet.experience.layout import (
    ALIGNED,
    MOST_COLUMNS,
    Record,
    column_names,
    mostly_numbers,
    not_text,
    numbered_columns,
    records,
)

BLOCK_CELLS = 1 << 17
SAMPLE_ROWS = 300
MOST_SYMBOLS = 2_000
_MOST_TITLE_LINES = 100


class Field(NamedTuple):
    """A column to read as numbers, as symbols' codes, or as keys that are equal where the cells are."""

    column: int
    kind: Literal["number", "symbol", "key"] = "number"
    code: Callable[[str], float] | None = None


class Table(ABC):
    """Named columns whose rows can be read from the start. Rows count from 0 here and from 1 in messages."""

    name: str
    names: list[str]
    rows: int | None = None
    markers: Markers
    notes: Sequence[str] = ()

    @abstractmethod
    def blocks(self, fields: Sequence[Field]) -> Iterator[NDArray[np.float64]]:
        """Arrays [row, field], with NaN for a missing cell and BAD for an unreadable one."""

    @abstractmethod
    def distinct(self, column: int, most: int) -> list[str]:
        """Up to `most` of the different texts in a column."""

    @abstractmethod
    def sample(self, column: int) -> list[str]:
        """The texts of a column's first cells."""

    @abstractmethod
    def locate(self, row: int, column: int) -> tuple[str, str]:
        """Where a row is, in words, and the text of one of its cells."""

    @abstractmethod
    def fingerprint(self) -> str: ...

    def symbols(self, column: int) -> tuple[str, ...]:
        """The actions or observations that a column holds, up to just past the limit."""
        return in_order(symbol(text) for text in self.distinct(column, MOST_SYMBOLS + 1) if text not in self.markers)

    def is_numeric(self, column: int) -> bool:
        cells = [cell for cell in self.sample(column) if cell not in self.markers]
        return mostly_numbers(cells or [cell for cell in self.distinct(column, 100) if cell not in self.markers])

    def parse(self, text: str, field: Field, mark: str | None) -> float:
        if field.code:
            return field.code(text)
        if text in self.markers:
            return math.nan
        if (value := number(text, mark)) is not None:
            return value
        return hash(text.strip()) >> 11 if field.kind == "key" else BAD

    def ragged(self, place: str, cells: int) -> QnetError:
        return fault(
            "bad-row",
            f"{place} has {cells} cell{'s' * (cells != 1)}, but the header has {len(self.names)}",
            file=self.name,
            help="mend or delete that line; a cell that holds the separator, such as a decimal comma, needs quotes",
        )


class ArrayTable(Table):
    """A data frame, a mapping of arrays, or an array with a row per step."""

    def __init__(self, data: Any, markers: Markers, expected: Sequence[str]) -> None:
        self.name, self.markers = "the data", markers
        named = _named_columns(data, expected)
        self.names = [" ".join(str(name).split()) for name, _ in named]
        self._columns = [_plain(column) for _, column in named]
        for name, column in zip(self.names, self._columns):
            if column.ndim != 1 or len(column) != len(self._columns[0]):
                shapes = f"`{name}` has shape {column.shape} and `{self.names[0]}` has {self._columns[0].shape}"
                raise fault("bad-log", f"each column needs one value per row, but {shapes}")
        self.rows = len(self._columns[0]) if named else 0

    def blocks(self, fields: Sequence[Field]) -> Iterator[NDArray[np.float64]]:
        size = max(1, BLOCK_CELLS // len(fields))
        marks = [decimal_mark(self.sample(field.column), ".") for field in fields]
        for start in range(0, self.rows or 0, size):
            parts = [self._columns[field.column][start : start + size] for field in fields]
            yield np.stack([self._values(*each) for each in zip(parts, fields, marks)], axis=1)

    def _values(self, cells: NDArray[Any], field: Field, mark: str) -> NDArray[np.float64]:
        if cells.dtype.kind in "biuf" and not field.code:
            return cells.astype(float)
        texts, which = _unique_texts(cells)
        return np.array([self.parse(text, field, mark) for text in texts], float)[which]

    def distinct(self, column: int, most: int) -> list[str]:
        return _unique_texts(self._columns[column])[0][:most]

    def sample(self, column: int) -> list[str]:
        return _texts(self._columns[column][:SAMPLE_ROWS])

    def locate(self, row: int, column: int) -> tuple[str, str]:
        return f"row {row + 1:,}", _texts(self._columns[column][row : row + 1])[0]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.names).encode())
        for column in self._columns:
            digest.update(repr(_texts(column)).encode() if column.dtype.hasobject else column.tobytes())
        return digest.hexdigest()


def _named_columns(data: Any, expected: Sequence[str]) -> list[tuple[Any, Any]]:
    if getattr(data, "ndim", 2) == 2:
        if hasattr(data, "items"):
            return list(data.items())
        if hasattr(data, "columns"):
            return [(name, data[name]) for name in getattr(data, "column_names", data.columns)]
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise fault("bad-log", "the rows of the data differ in length") from None
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim not in (1, 2):
        raise fault("bad-log", "data must be a path, a data frame, a mapping of columns, or an array [row, column]")
    columns = array[None] if array.ndim == 1 else array.T
    names = numbered_columns(len(columns))
    return list(zip(expected if len(expected) == len(names) and set(expected) - set(names) else names, columns))


def _plain(column: Any) -> NDArray[Any]:
    if np.ma.is_masked(column):
        return np.where(column.mask, np.array(None), column.data)
    return np.asarray(column)


def _texts(cells: NDArray[Any]) -> list[str]:
    return ["" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell) for cell in cells]


def _unique_texts(cells: NDArray[Any]) -> tuple[list[str], NDArray[np.int64]]:
    if cells.dtype.hasobject:
        seen: dict[str, int] = {}
        which = np.array([seen.setdefault(text, len(seen)) for text in _texts(cells)], int)
        return list(seen), which
    values, which = np.unique(cells, return_inverse=True)
    return _texts(values), which


class StreamTable(Table):
    """Lines that can be read only once, each as it arrives. The header is the first with all the `expected` names."""

    def __init__(self, lines: Iterable[str], name: str, markers: Markers, expected: Sequence[str]) -> None:
        self.name, self.markers = name, markers
        self._last = Record(0, [])
        self._lines = self._decoded(lines)
        with self._reading():
            self._separator, self.names = self._header({" ".join(each.split()).casefold() for each in expected})
        self._mark = None if self._separator == ";" else "."

    def _header(self, wanted: set[str]) -> tuple[str, list[str]]:
        """Nothing below the header is read, since its sender may wait for a reply."""
        seen = []
        for line, text in enumerate(itertools.islice(self._lines, _MOST_TITLE_LINES), 1):
            text = text.lstrip("\ufeff").removeprefix("# ")
            separator = next((mark for mark in "\t;,|" if mark in text), ALIGNED)
            if not (found := next(records([text], separator), None)):
                continue
            self._last, names = Record(line, found.cells), column_names(found.cells)
            seen.append((len(wanted - {name.casefold() for name in names}), -len(names), line, separator, names))
            # Once the data has begun, the nearest line lets the error name the columns that are missing.
            if not seen[-1][0] or (len(names) >= len(wanted) and mostly_numbers(names)):
                break
        if not seen:
            raise fault("empty-log", "the input ended before its header line", file=self.name)
        return min(seen)[3:]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except csv.Error as error:
            cause = "a line holds a lone carriage return" if "new-line" in str(error) else error
            raise fault("bad-row", f"after line {self._last.line:,}: {cause}", file=self.name) from None

    def _decoded(self, lines: Iterable[str]) -> Iterator[str]:
        try:
            for line in lines:  # noqa: UP028 (`yield from` would close standard input with this generator)
                yield line
        except UnicodeDecodeError:
            raise not_text(self.name) from None

    def blocks(self, fields: Sequence[Field]) -> Iterator[NDArray[np.float64]]:
        width = max((position + 1 for position, name in enumerate(self.names) if name), default=0)
        above = self._last.line
        with self._reading():
            for line, cells in records(self._lines, self._separator):
                self._last = Record(above + line, cells)
                if len(cells) < width or any(map(str.strip, cells[len(self.names) :])):
                    raise self.ragged(f"line {self._last.line:,}", len(cells))
                yield np.array([[self.parse(cells[field.column], field, self._mark) for field in fields]], float)

    def distinct(self, column: int, most: int) -> list[str]:
        return []

    def sample(self, column: int) -> list[str]:
        return []

    def is_numeric(self, column: int) -> bool:
        return True

    def locate(self, row: int, column: int) -> tuple[str, str]:
        return f"row {row + 1:,} (line {self._last.line:,})", self._last.cells[column]

    def fingerprint(self) -> str:
        return ""


def open_table(source: Any, markers: Markers, expected: Sequence[str] = ()) -> Table:
    """`expected` names the columns of a bare array that has just as many, and tells a stream's header from titles."""
    table: Table
    if not isinstance(source, str | os.PathLike):
        table = ArrayTable(source, markers, expected)
    elif os.fspath(source) == "-":
        table = StreamTable(sys.stdin, "standard input", markers, expected)
    else:
        from qnet.experience.file_tables import open_file

        table = open_file(Path(source), markers)
    if len(table.names) > MOST_COLUMNS:
        raise fault("limit", f"this log has more than the limit of {MOST_COLUMNS:,} columns", file=table.name)
    if table.rows == 0:
        raise fault("empty-log", "this log has no rows of data", file=table.name)
    return table
