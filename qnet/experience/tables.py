"""Writing tables of results as CSV, TSV or Parquet, chosen by the file's suffix."""

import csv
import glob
import io
import numbers
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import ArrayLike

from qnet.diagnostics import fault
from qnet.experience.cells import number
from qnet.files import replacing

_PARQUET = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", *_PARQUET)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CELLS_AT_ONCE = 1 << 17
_ROW_GROUP_CELLS = 1 << 21


def require_table_name(path: str | Path) -> None:
    """Refuse a name that promises another format, as that of a network or of its weights does."""
    if Path(path).suffix.lower() not in (*TABLE_SUFFIXES, ".txt", ""):
        help = "end the name in .csv, .tsv or .parquet"
        raise fault("format", "a table cannot be written in this format", file=path, help=help)


class TableWriter:
    """Writes rows of numbers as they come, in flat memory.

        with TableWriter("answers.parquet", ["row", "load[0.9]"]) as table:
            table.write(rows)  # [row, column]

    The file appears when the block ends without an exception. The path "-" is standard output, as CSV, flushed after
    each write. Numbers keep the precision of a float32, whole numbers are exact, and NaN is an empty cell.
    """

    def __init__(self, path: str | Path, names: Sequence[str]) -> None:
        self._path, self._names = path, list(names)

    def __enter__(self) -> "TableWriter":
        with ExitStack() as stack:
            self._text = stack.enter_context(_table_text(self._path, self._names, ["DOUBLE"] * len(self._names)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    def write(self, rows: ArrayLike) -> None:
        rows = np.asarray(rows, float).reshape(-1, len(self._names))
        size = max(1, _CELLS_AT_ONCE // len(self._names))
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            formats = np.where(np.abs(part).max(axis=0) < 1e9, "%.9g", "%.17g")
            lines = (_separator(self._path).join(formats) + "\n") * len(part) % tuple(part.ravel().tolist())
            self._text.write(lines.replace("nan", '""' if len(self._names) == 1 else ""))
        self._text.flush()


def write_table(path: str | Path, columns: Mapping[str, Sequence[Any]]) -> None:
    """Write columns of text, numbers or truth values, all of one length. None and NaN are empty cells."""
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError("the columns differ in length")
    size, separator = max(1, _CELLS_AT_ONCE // max(1, len(columns))), _separator(path)
    with _table_text(path, list(columns), [_kind(column) for column in columns.values()]) as text:
        for start in range(0, min(map(len, columns.values()), default=0), size):
            texts = [_texts(path, column[start : start + size]) for column in columns.values()]
            text.write("".join([(line or '""') + "\n" for line in map(separator.join, zip(*texts))]))


def _texts(path: str | Path, cells: Any) -> list[str]:
    """A column as CSV cells. Labels repeat, so each different value of an array is written out once."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        values, positions = np.unique(cells, return_inverse=True)
        texts = _texts(path, list(values) if values.dtype == np.float32 else values.tolist())
        return np.array(texts, object)[positions].tolist()
    return [
        ""
        if cell is None or cell != cell
        else str(cell)
        if type(cell) in (float, int)
        else _line(path, [cell, ""])[:-2]
        for cell in cells
    ]


def _kind(column: Any) -> str:
    typed = isinstance(column, np.ndarray) and column.dtype != object
    cells = [cell for cell in (column[:1] if typed else column) if cell is not None and cell == cell]
    for kind, types in (("BOOLEAN", (bool, np.bool_)), ("BIGINT", numbers.Integral), ("DOUBLE", numbers.Real)):
        if cells and all(isinstance(cell, types) for cell in cells):
            return kind
    return "VARCHAR" if cells else "DOUBLE"


def _is_parquet(path: str | Path) -> bool:
    return Path(path).suffix.lower() in _PARQUET


def _separator(path: str | Path) -> str:
    return "\t" if Path(path).suffix.lower() == ".tsv" else ","


def _line(path: str | Path, cells: Iterable[Any]) -> str:
    def inert(cell: Any) -> Any:
        formula = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) and number(cell) is None
        return f"'{cell}" if formula and not _is_parquet(path) else cell

    line = io.StringIO()
    csv.writer(line, delimiter=_separator(path)).writerow(map(inert, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


@contextmanager
def _table_text(path: str | Path, names: list[str], kinds: list[str]) -> Iterator[TextIO]:
    """A text to write rows to, with its header written. Parquet is made from it afterwards."""
    if os.fspath(path) == "-":
        print(_line(path, names), end="", flush=True)
        yield sys.stdout
        return
    if Path(path).is_dir():
        raise fault("file", "cannot write a table here: this is a folder", file=path)
    with replacing(path) as scratch, ExitStack() as stack:
        staged = scratch.with_suffix(".csv") if _is_parquet(path) else scratch
        if staged != scratch:
            stack.callback(staged.unlink, missing_ok=True)
        with staged.open("w", encoding="utf-8", newline="") as text:
            text.write("" if _is_parquet(path) else _line(path, names))
            yield text
        if staged != scratch:
            _to_parquet(staged, scratch, names, kinds)


def _to_parquet(staged: Path, path: Path, names: list[str], kinds: list[str]) -> None:
    import duckdb

    from qnet.experience.file_tables import connect, set_text

    with connect() as connection:
        set_text(connection, "staged", glob.escape(str(staged.absolute())))
        columns = {f"c{position}": kind for position, kind in enumerate(kinds)}
        rows = connection.sql(
            f"""FROM read_csv(getvariable('staged'), auto_detect = false, header = false, hive_partitioning = false,
            delim = ',', quote = '"', escape = '"', columns = {columns})"""
        )
        named = rows.select(*(duckdb.ColumnExpression(column).alias(name) for column, name in zip(columns, names)))
        try:
            named.write_parquet(str(path.absolute()), row_group_size=max(2048, _ROW_GROUP_CELLS // len(names)))
        except duckdb.IOException as error:
            raise OSError(0, str(error)) from None
