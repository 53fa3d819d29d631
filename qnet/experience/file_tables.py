"""Text and Parquet logs, streamed through DuckDB.

The SQL here is built from column positions alone. Paths and users' markers reach it as variables.
"""

import csv
import glob
import hashlib
import itertools
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import nanoarrow
import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import QnetError, fault
from qnet.experience.cells import BAD, GROUPED, TRUTHS, Markers, decimal_mark, thousands
from qnet.experience.layout import ALIGNED, ALIGNED_CELL, MOST_COLUMNS, find_layout, not_text, open_text, records
from qnet.experience.line_ends import has_mixed_line_ends, unify_line_ends
from qnet.experience.sources import MOST_SYMBOLS, SAMPLE_ROWS, Field, Table

_WIDE = 16
_SUMMARY = re.compile(r"\s*(grand )?(totals?|sum|average|mean):?\s*", re.IGNORECASE)
_NUMERIC_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|BOOLEAN|DECIMAL\(\d+, ?\d+\)")


def connect() -> duckdb.DuckDBPyConnection:
    """A private database that downloads nothing, spills nothing, and leaves the other cores to learning."""
    connection = duckdb.connect(
        config={
            "threads": 1,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    connection.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
    return connection


def set_text(connection: duckdb.DuckDBPyConnection, variable: str, text: str) -> None:
    # Hex cannot hold SQL. A bound parameter would do as well, but binding imports pandas wherever that is installed.
    connection.execute(f"SET VARIABLE {variable} = decode(unhex('{text.encode().hex()}'))")


def open_file(path: Path, markers: Markers) -> Table:
    with _reading(path):
        if path.exists() and not path.is_file() and not path.is_dir():
            raise fault("file", "this is not a regular file", file=path, help="send a stream to `--data -`")
        with path.open("rb") as file:
            parquet = file.read(4) == b"PAR1"
        return ParquetTable(path, markers) if parquet else TextTable(path, markers)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise not_text(path) from None
    except OSError as error:
        raise fault("file", f"cannot read this log: {error.strerror or error}", file=path) from None
    except (duckdb.Error, csv.Error, RuntimeError, EOFError) as error:
        if "interrupted" in str(error).lower()[:40]:
            raise KeyboardInterrupt from None
        cause = re.split(r"\n\s*Possible", str(error))[0].split("Error: ", 1)[-1].splitlines()
        told = [line.strip()[:200] for line in cause if line.strip()]
        raise fault(
            "bad-log", f"cannot read this log: {'; '.join(dict.fromkeys(told[:1] + told[-1:]))}", file=path
        ) from None


def _hashed(text: str) -> str:
    return f"(hash({text}) >> 11)::DOUBLE"


def _parsed(text: str, kind: str, mark: str) -> str:
    """`Table.parse` in SQL. Only cells that a plain cast cannot read take the slow branch."""
    if kind == "symbol":
        return _hashed(text)
    plain = f"try_cast({text} AS DOUBLE)"
    if mark == ",":
        plain = f"if(contains({text}, '.'), NULL, try_cast(replace({text}, ',', '.') AS DOUBLE))"
    unread = _hashed(f"tidy({text})") if kind == "key" else repr(BAD)
    return f"coalesce({plain}, spelled(lower(tidy({text})), '{thousands(mark)}'), {unread})"


def _macros() -> str:
    truths = " ".join(f"WHEN cell = '{word}' THEN {value}" for word, value in TRUTHS.items())
    grouped = " ".join(
        f"WHEN regexp_full_match(cell, '{pattern}') THEN translate(cell, '{separators}', '')"
        for pattern, separators in GROUPED
    )
    return f"""
        CREATE MACRO tidy(cell) AS trim(cell, chr(32) || chr(9) || chr(160));
        CREATE MACRO ungrouped(cell) AS CASE {grouped} ELSE cell END;
        CREATE MACRO spelled(cell, ambiguous) AS CASE
            WHEN list_contains(getvariable('markers'), cell) THEN 'nan'::DOUBLE {truths}
            WHEN NOT regexp_full_match(replace(cell, '−', '-'), ambiguous)
            THEN try_cast(replace(ungrouped(replace(cell, '−', '-')), ',', '.') AS DOUBLE) END"""


class FileTable(Table):
    """Subclasses give `_rows_sql`, a relation with the columns c0, c1 and so on."""

    _rows_sql = ""
    _typed: frozenset[int] = frozenset()
    """Columns that hold numbers already."""

    def __init__(self, path: Path, markers: Markers) -> None:
        self.name, self.markers, self._path = str(path), markers, path
        self._scanned = path
        """The file that DuckDB reads."""
        self._distinct: dict[tuple[int, int], list[tuple[str, float]]] = {}

    def _connect(self) -> duckdb.DuckDBPyConnection:
        connection = connect()
        set_text(connection, "path", glob.escape(str(self._scanned.absolute())))
        set_text(connection, "markers", "\n".join(self.markers.texts))
        connection.execute("SET VARIABLE markers = string_split(getvariable('markers'), chr(10))")
        return connection

    def _ask(self, sql: str) -> list[Any]:
        with _reading(self._path), self._connect() as connection:
            return connection.execute(sql).fetchall()

    def _text(self, column: int) -> str:
        return f"coalesce(c{column}::VARCHAR, '')"

    def _mark(self, column: int) -> str:
        return decimal_mark(self.sample(column), ".")

    def _cells_sql(self, fields: Sequence[Field]) -> str:
        """The fields' values, row by row in one long column, which keeps batches small however wide the log is."""
        ways = [None if f.column in self._typed and not f.code else (f.kind, self._mark(f.column)) for f in fields]
        if len(fields) < _WIDE or None in ways:
            values = [
                _parsed(self._text(field.column), *way) if way else f"coalesce(c{field.column}::DOUBLE, 'nan')"
                for field, way in zip(fields, ways)
            ]
            return f"SELECT unnest([{', '.join(values)}]) FROM {self._rows_sql}"
        # Parsing after unnesting is slower for each cell, but spares DuckDB an expression for each column.
        numbers = {way: number for number, way in enumerate(dict.fromkeys(ways)) if way}
        cases = " ".join(f"WHEN {number} THEN {_parsed('cell', *way)}" for way, number in numbers.items())
        texts, chosen = ", ".join(self._text(field.column) for field in fields), [numbers[way] for way in ways if way]
        cells = f"SELECT unnest([{texts}]) AS cell, unnest({chosen}) AS way FROM {self._rows_sql}"
        return f"SELECT CASE way {cases} END FROM ({cells})"

    def blocks(self, fields: Sequence[Field]) -> Iterator[NDArray[np.float64]]:
        lookups = {position: self._lookup(field) for position, field in enumerate(fields) if field.code}
        with _reading(self._path), self._connect() as connection:
            cells = connection.execute(_macros()).sql(self._cells_sql(fields))
            left = np.empty(0)
            for batch in nanoarrow.c_array_stream(cells):
                values = np.concatenate([left, np.frombuffer(batch.view().child(0).buffer(1), float, len(batch))])
                whole = len(values) - len(values) % len(fields)
                block, left = values[:whole].reshape(-1, len(fields)), values[whole:]
                for position, (hashes, codes) in lookups.items():
                    block[:, position] = codes[np.searchsorted(hashes, block[:, position]).clip(max=len(codes) - 1)]
                if whole:
                    yield block

    def _lookup(self, field: Field) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        self.distinct(field.column, MOST_SYMBOLS + 1)
        found = self._distinct[field.column, MOST_SYMBOLS + 1]
        return np.array([key for _, key in found]), np.array([self.parse(text, field, None) for text, _ in found])

    def distinct(self, column: int, most: int) -> list[str]:
        if (column, most) not in self._distinct:
            self._distinct[column, most] = self._ask(
                f"SELECT {self._text(column)}, {_hashed(self._text(column))} AS key "
                f"FROM (SELECT DISTINCT c{column} FROM {self._rows_sql} LIMIT {most}) ORDER BY key"
            )
        return [text for text, _ in self._distinct[column, most]]

    def fingerprint(self) -> str:
        with _reading(self._path), self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


class ParquetTable(FileTable):
    def __init__(self, path: Path, markers: Markers) -> None:
        super().__init__(path, markers)
        scan = "read_parquet(getvariable('path'), hive_partitioning = false)"
        schema = self._ask(f"DESCRIBE SELECT * FROM {scan}")
        self.names = [" ".join(name.split()) for name, *_ in schema]
        self._typed = frozenset(i for i, (_, kind, *_) in enumerate(schema) if _NUMERIC_TYPES.fullmatch(kind))
        self._rows_sql = f"{scan} AS log({', '.join(f'c{i}' for i in range(len(schema)))})"
        [(self.rows,)] = self._ask(f"SELECT count(*) FROM {scan}")

    @cached_property
    def _sample(self) -> list[tuple[str, ...]]:
        texts = ", ".join(map(self._text, range(len(self.names))))
        return self._ask(f"SELECT {texts} FROM {self._rows_sql} LIMIT {SAMPLE_ROWS}")

    def sample(self, column: int) -> list[str]:
        return [row[column] for row in self._sample]

    def locate(self, row: int, column: int) -> tuple[str, str]:
        [(text,)] = self._ask(f"SELECT {self._text(column)} FROM {self._rows_sql} LIMIT 1 OFFSET {row}")
        return f"row {row + 1:,}", text


class TextTable(FileTable):
    def __init__(self, path: Path, markers: Markers) -> None:
        super().__init__(path, markers)
        self._layout = layout = find_layout(path)
        self.names = layout.names
        self.notes = []
        if not layout.has_header:
            self.notes.append("The log has no header, so its columns are named column1, column2 and so on.")
        if layout.passed_over:
            self.notes.append(f"The data starts on line {layout.skip + 1}; titles and units above it were skipped.")
        if not layout.sample or len(self.names) > MOST_COLUMNS:
            self.rows = len(layout.sample)
            return
        if has_mixed_line_ends(path):
            self._scanned = Path(tempfile.mkdtemp(prefix="qnet-"), "log.txt")
            weakref.finalize(self, shutil.rmtree, self._scanned.parent, ignore_errors=True)
            unify_line_ends(path, self._scanned, layout.skip)
        self._parallel = True
        while not self._rows_sql:
            try:
                self._count()
            except QnetError as error:
                self._rows_sql, complaint = "", str(error.__context__)
                if "state machine" in complaint:
                    message = "this log has a stray quote"
                    raise fault("bad-log", message, file=self.name, help="save it again as CSV") from None
                if not (self._parallel and "quoted new lines" in complaint):
                    raise
                self._parallel = False

    def _count(self) -> None:
        """Count the rows, and refuse any that are not rows of the table."""
        self._rows_sql = self._scan()
        last = max((position for position, name in enumerate(self.names) if name), default=0)
        ragged = f"c{last} IS NULL OR trim(c{len(self.names)}) <> ''"
        [(rows, faults, label)] = self._ask(
            f"SELECT count(*), count(*) FILTER ({ragged}), last(c0) FROM {self._rows_sql}"
        )
        self.rows = rows
        if faults:
            numbered = f"(SELECT *, row_number() OVER () - 1 AS position FROM {self._rows_sql})"
            [(row,)] = self._ask(f"SELECT position FROM {numbered} WHERE {ragged} LIMIT 1")
            line, cells = self._record(row)
            raise self.ragged(f"row {row + 1:,} (line {line:,})", len(cells))
        if _SUMMARY.fullmatch(label or "") and label not in self.sample(0)[:-1]:
            message = f"the last row, `{label}`, sums up the others and is not a step"
            raise fault("bad-row", message, file=self.name, help="delete that row")

    def _connect(self) -> duckdb.DuckDBPyConnection:
        connection = super()._connect()
        if not self._parallel and self._scanned.suffix != ".gz":
            # The serial reader keeps what it has read for as long as it has room.
            connection.execute(f"SET memory_limit = '{32_000 + 200 * len(self.names)}KB'")
        return connection

    def _scan(self) -> str:
        """Cells as text. One that its line lacks is NULL, and one spare column catches a line that is too long."""
        separator, cells = self._layout.separator, [f"c{i}" for i in range(len(self.names) + 1)]
        scan = (
            "read_csv(getvariable('path'), auto_detect = false, header = false, hive_partitioning = false, "
            f"parallel = {self._parallel}, buffer_size = 4000000, null_padding = true, nullstr = chr(2), "
            f"skip = {self._layout.skip}, strict_mode = true, "
        )
        if separator == ALIGNED:
            scan += "delim = chr(1), quote = '', escape = '', columns = {line: 'VARCHAR'})"
            spaced = "list_filter(string_split(replace(line, chr(9), ' '), ' '), lambda cell: cell <> '')"
            quoted = f"""[trim(cell, '"') FOR cell IN regexp_extract_all(line, '{ALIGNED_CELL}')]"""
            split = f"""(SELECT if(contains(line, '"'), {quoted}, {spaced}) AS cells FROM {scan})"""
            scan = f"(SELECT {', '.join(f'cells[{i + 1}] AS {cell}' for i, cell in enumerate(cells))} FROM {split})"
        else:
            scan += (
                f"""delim = '{separator}', quote = '"', escape = '"', columns = {dict.fromkeys(cells, "VARCHAR")})"""
            )
        filled = f"if(c0 >= '!', true, trim(concat({', '.join(cells)}), chr(32) || chr(9)) <> '')"
        return f"(SELECT * FROM {scan} WHERE {filled})"

    @cached_property
    def _file_mark(self) -> str:
        cells = itertools.chain.from_iterable(self._layout.sample[:50])
        return decimal_mark(cells, "," if self._layout.separator == ";" and self._only_commas() else ".")

    def _only_commas(self) -> bool:
        return any(re.fullmatch(thousands("."), cell.strip()) for row in self._layout.sample for cell in row)

    def _mark(self, column: int) -> str:
        return decimal_mark(self.sample(column), self._file_mark)

    def sample(self, column: int) -> list[str]:
        return [row[column] for row in self._layout.sample]

    def _record(self, row: int) -> tuple[int, list[str]]:
        skip = self._layout.skip
        with _reading(self._path), open_text(self._path) as text:
            rows = records(itertools.islice(text, skip, None), self._layout.separator)
            line, cells = next(itertools.islice(rows, row, None), (row + 1, []))
        return skip + line, cells

    def locate(self, row: int, column: int) -> tuple[str, str]:
        line, cells = self._record(row)
        return f"row {row + 1:,} (line {line:,})", "".join(cells[column : column + 1])
