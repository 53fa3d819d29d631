"""Where a text log has its header, and how it separates its cells."""

import csv
import gzip
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from qnet.diagnostics import QnetError, fault
from qnet.experience.cells import MISSING, number

ALIGNED = "aligned"
"""The separator of a log whose cells lie between runs of spaces and tabs."""
SEPARATORS = ("\t", ";", ",", "|", " ", ALIGNED)
ALIGNED_CELL = r'"[^"]*"|[^ \t\r\n]+'
MOST_COLUMNS = 10_000
MOST_LINE_LENGTH = 1_000_000

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 300, 100_000
_LEAST_SAMPLE_LINES = 30


class Record(NamedTuple):
    line: int
    """The line on which it ends, counted from 1."""
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    names: list[str]
    has_header: bool
    skip: int
    """Lines above the first row of data."""
    passed_over: int
    """Rows above the first row of data that are neither empty nor the header."""
    sample: list[list[str]]
    """The first rows of data, as wide as `names`."""
    fit: tuple[float, bool]


def open_text(path: Path) -> TextIO:
    if path.suffix == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """The rows that are not empty."""
    if separator == ALIGNED:
        split = ([cell.strip('"') for cell in re.findall(ALIGNED_CELL, line)] for line in lines)
        rows: Iterable[tuple[int, list[str]]] = enumerate(split, 1)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
        rows = ((reader.line_num, cells) for cells in reader)
    return (Record(line, cells) for line, cells in rows if any(map(str.strip, cells)))


def column_names(header: list[str]) -> list[str]:
    """Names as people see them, without padding or the `#` with which many programs begin a header."""
    return [" ".join(name.split()) for name in (header[0].removeprefix("# "), *header[1:])]


def numbered_columns(count: int) -> list[str]:
    return [f"column{position + 1}" for position in range(count)]


def not_text(file: object) -> QnetError:
    return fault("encoding", "this log is neither UTF-8 text nor Parquet", file=file, help="save it as UTF-8 CSV")


def find_layout(path: Path) -> Layout:
    """Try each separator on the first lines, and keep the one that makes the best table of numbers."""
    lines: list[str] = []
    size = 0
    with open_text(path) as text:
        while len(lines) < _SAMPLE_LINES and (size < _SAMPLE_CHARACTERS or len(lines) < _LEAST_SAMPLE_LINES):
            if not (line := text.readline(MOST_LINE_LENGTH)):
                break
            if len(line) == MOST_LINE_LENGTH:
                raise fault("limit", f"a line is longer than the limit of {MOST_LINE_LENGTH:,} characters", file=path)
            if "\0" in line:
                raise not_text(path)
            lines.append(line)
            size += len(line)
    used = [mark for mark in SEPARATORS if mark in (";", ALIGNED) or any(mark in line for line in lines)]
    layouts = [layout for separator in used if (layout := _layout(lines, separator))]
    if not layouts:
        raise fault("empty-log", "this log has no rows of data", file=path)
    return max(layouts, key=lambda layout: layout.fit)


def _layout(lines: list[str], separator: str) -> Layout | None:
    spaced = separator in (" ", ALIGNED)
    try:
        rows = list(records((line.removeprefix("# ") if spaced else line for line in lines), separator))
    except csv.Error:
        return None
    if not rows or (len(rows) == 1 and not _has_number(rows[0])):
        return None
    body = [row.cells for row in rows[len(rows) // 2 :]]
    width, _ = Counter(map(len, reversed(body))).most_common(1)[0]
    columns = list(zip(*(cells for cells in body if len(cells) == width)))
    filled = [position for position, cells in enumerate(columns) if any(map(str.strip, cells))]
    numeric = [position for position in filled if mostly_numbers(columns[position])]

    def words(row: Record) -> int:
        return sum(_is_word(row.cells[position]) for position in numeric if position < len(row.cells))

    def fullness(row: Record) -> int:
        return sum(bool(row.cells[position].strip()) for position in filled if position < len(row.cells))

    def is_header(row: Record) -> bool:
        if len(row.cells) <= filled[-1]:
            return False
        # Data frames leave their index unnamed, and name the columns of a bare array 0, 1, 2.
        named = fullness(row)
        counts = width > 1 and row.cells == [str(position) for position in range(width)]
        return (named > len(filled) / 2 or named >= len(filled) - (not row.cells[0])) and (
            counts or not numeric or words(row) > 0
        )

    def is_data(row: Record) -> bool:
        return fullness(row) > 0.75 * len(filled) and _has_number(row) and not words(row) and not is_header(row)

    def rank(row: Record) -> tuple[int, int]:
        # Among equals, a row of units follows the header, but a spaced title precedes it.
        named = {row.cells[position].strip() for position in filled[1:]} - {""}
        return len(named) + words(row), row.line if spaced else -row.line

    above = list(itertools.takewhile(lambda row: not is_data(row), rows[:-1]))
    candidates = [row for row in above if is_header(row)]
    header = max(candidates, key=rank, default=None) if numeric else next(iter(candidates), None)
    # Rows of units and rules may lie under the header.
    data = [row for row in rows if row.line > header.line] if header else _from_first_numbers(rows, width)
    if header and len(numeric) > 1:
        data = list(itertools.dropwhile(lambda row: words(row) and not _has_number(row), data))
    names = column_names(header.cells) if header else numbered_columns(width)
    names += [""] * (width - len(names))
    regular = sum(len(row.cells) == width for row in data) / max(len(data), 1)
    fit = len(numeric) / len(filled) + 2 * regular + 0.5 * (header is not None and len(header.cells) <= width + 1)
    padded = separator == " " and any(line.startswith(" ") for line in lines[-2:])
    unsplit = width == 1 and re.search(r"[\t;,|]", names[0])
    fit = 0 if padded or unsplit else fit
    sample = [(row.cells + [""] * len(names))[: len(names)] for row in data]
    skip = data[0].line - 1 - len(re.findall(r"\r\n?|\n", " ".join(data[0].cells))) if data else len(lines)
    passed_over = len(rows) - len(data) - (header is not None)
    return Layout(separator, names, header is not None, skip, passed_over, sample, (round(fit, 1), width > 1))


def _from_first_numbers(rows: list[Record], width: int) -> list[Record]:
    return list(itertools.dropwhile(lambda row: len(row.cells) != width or not _has_number(row), rows)) or rows


def _has_number(row: Record) -> bool:
    return any(number(cell) is not None for cell in row.cells)


def _is_word(cell: str) -> bool:
    return number(cell) is None and cell.strip().lower() not in MISSING


def mostly_numbers(cells: Iterable[str]) -> bool:
    votes = [number(cell) is not None for cell in cells if cell.strip().lower() not in MISSING]
    return sum(votes) > len(votes) / 2
