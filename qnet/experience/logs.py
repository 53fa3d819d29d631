"""Recorded experience: the rows of a table, as events."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import Diagnostic, QnetError, did_you_mean, fault
from qnet.experience.cells import BAD, Markers, matcher, number
from qnet.experience.chunk import ACTION, BOUNDARY, FIRST, OBSERVATION, PROBABILITY, REWARD, SIGNALS, Chunk
from qnet.experience.sources import MOST_SYMBOLS, Field, open_table
from qnet.graph.network import Columns, Network, Symbols

ROLES = ("action", "observation", "reward", "episode", "probability")
UNKNOWN = -1
"""The code of a missing action or observation."""

_CONFOUNDING = (
    "If the logged actions followed something that the answers cannot see, they describe the logged agent "
    "at the moments when it chose so, and not what choosing so would cause."
)
_PROBABILITY_NOTES = {
    "column": "Conditions are weighted by the behaviour probabilities in the log.",
    "declared": "The log has no probabilities, so conditions are weighted by the declared `behaviour`.",
    "matched": "The log has no probabilities. Each condition names one action, so its question learns from the rows "
    f"where that action was taken, with weight 1. {_CONFOUNDING}",
    "estimated": "The log has no probabilities, so they are estimated from how often each action has so far followed "
    f"the same observation and previous action. {_CONFOUNDING}",
}


class Log:
    """A table with one row per step.

    `source` is the path of a text or Parquet file, "-" for standard input, a data frame, a mapping of columns, or an
    array [row, column]. A bare array holds the declared signals in order, then those of ROLES that are declared.

        logs = []
        network = elaborate(source, supply=lambda columns: logs.append(Log(path, columns)) or logs[0].symbols)
        for chunk in logs[0].chunks(network): ...

    Faults in the log raise QnetError, here or while the chunks are read.
    """

    def __init__(self, source: Any, columns: Columns | None = None) -> None:
        self.columns = columns = columns or Columns()
        named = {role: name for role in ROLES if (name := getattr(columns, role)) is not None}
        expected = list(dict.fromkeys([*columns.signals.values(), *named.values()]))
        self._table = open_table(source, Markers(columns.missing), expected)
        self.name: str = self._table.name
        self.rows: int | None = self._table.rows
        """The number of rows, and so of events. None for standard input."""
        self.notes: list[str] = list(self._table.notes)
        """What was assumed, in sentences for the user. Calling `chunks` adds how conditions are weighted."""
        self._by_name: dict[str, list[int]] = {}
        for column, name in enumerate(self._table.names):
            self._by_name.setdefault(name.casefold(), []).append(column)
        self._find_all(expected)
        self._roles = {role: self._find(name) for role, name in named.items()}

    @cached_property
    def symbols(self) -> Symbols:
        """The signals, and the actions and observations that occur. Standard input cannot tell the last two."""
        signals = tuple(self.columns.signals) or self._numeric_columns()
        return Symbols(self._found("action"), self._found("observation"), signals)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the contents, by which a resumed run knows its log. Empty for standard input."""
        return self._table.fingerprint()

    def findings(self, network: Network) -> list[Diagnostic]:
        """Match the columns to the network, which may raise, and tell all that was assumed."""
        self.chunks(network)
        return [Diagnostic("data", note, severity="note") for note in dict.fromkeys(self.notes)]

    def chunks(self, network: Network, start_row: int = 0) -> Iterator[Chunk]:
        """One event per row from `start_row` (counted from 0) on, with the codes and signal order of `network.symbols`.

        The events do not depend on `start_row`. Chunks vary in size; standard input gives one for each line.
        Any log but standard input can be read many times, also by several threads at once.
        """
        from qnet.experience.probabilities import DeclaredBehaviour, EstimatedBehaviour, probability_origin

        symbols = network.symbols
        signals = [self.columns.signals.get(name, name) for name in symbols.signals]
        self._find_all(signals)
        origin = probability_origin(replace(network, columns=self.columns))
        if (note := _PROBABILITY_NOTES.get(origin)) and note not in self.notes:
            self.notes.append(note)
        roles = self._role_fields(symbols)
        if origin != "column":
            roles.pop("probability", None)
        if not signals and not roles:
            raise fault("bad-log", "this log has no column of numbers, actions or observations", file=self.name)
        weigh = None
        if origin == "declared":
            weigh = DeclaredBehaviour(network.behaviour).probabilities
        elif origin == "estimated":
            weigh = EstimatedBehaviour(symbols).probabilities
        events = self._events([Field(self._find(name)) for name in signals], roles, symbols, weigh)
        return from_row(events, start_row)

    def _numeric_columns(self) -> tuple[str, ...]:
        spare = [each for each in enumerate(self._table.names) if each[1] and each[0] not in self._roles.values()]
        numeric = {column: name for column, name in spare if self._table.is_numeric(column)}
        if others := [name for column, name in spare if column not in numeric]:
            self.notes.append(f"Columns that do not hold numbers are not signals: {_some(others)}.")
        return tuple(numeric.values())

    def _find(self, name: str) -> int:
        names, wanted = self._table.names, " ".join(name.split())
        alike = self._by_name.get(wanted.casefold(), [])
        found = [column for column in alike if names[column] == wanted] or alike
        if len(found) > 1:
            places = " and ".join(str(column + 1) for column in found[:5])
            raise fault("duplicate-column", f"columns {places} are each named `{name}`", file=self.name)
        if not found:
            listed = f"its columns are {_some([known for known in names if known])}"
            help = did_you_mean(wanted, names) or listed
            raise fault("unknown-column", f"this log has no column `{name}`", file=self.name, help=help)
        return found[0]

    def _find_all(self, names: list[str]) -> None:
        found: list[Diagnostic] = []
        for name in names:
            try:
                self._find(name)
            except QnetError as error:
                found += error.diagnostics
            if len(found) >= 10:
                break
        if found:
            raise QnetError(*found)

    def _found(self, role: str) -> tuple[str, ...]:
        if role not in self._roles:
            return ()
        if len(self._table.distinct(self._roles[role], MOST_SYMBOLS + 1)) > MOST_SYMBOLS:
            raise fault(
                "limit",
                f"column `{getattr(self.columns, role)}` has more than the limit of {MOST_SYMBOLS:,} different {role}s",
                file=self.name,
                help=f"{role}s are symbols; read a column of measurements as a signal",
            )
        return self._table.symbols(self._roles[role])

    def _role_fields(self, symbols: Symbols) -> dict[str, Field]:
        fields = {role: Field(column, "key" if role == "episode" else "number") for role, column in self._roles.items()}
        for role, names in (("action", symbols.actions), ("observation", symbols.observations)):
            if role in fields and (names or self._found(role)):
                fields[role] = Field(self._roles[role], "symbol", self._coder(names))
                self._match(role, fields[role], names)
            elif role in fields and self.rows is None:
                help = f"declare them in the file, as in `{role}s a, b`"
                raise fault("bad-log", f"a stream cannot tell its {role}s in advance", file=self.name, help=help)
            elif role in fields:
                del fields[role]
            elif len(names) > 1:
                help = f'name it in the file, as in `data {{ {role} "Column" }}`'
                raise fault("unknown-column", f"nothing says which column holds the {role}s", file=self.name, help=help)
        return fields

    def _match(self, role: str, field: Field, names: tuple[str, ...]) -> None:
        """Refuse a stray symbol before any training, and note the actions that a log never shows."""
        codes, start = set(map(self._coder(names), self._found(role))), 0
        for block in self._table.blocks([field]) if BAD in codes else ():
            if (block == BAD).any():
                raise self._bad_cell(start + int(block.argmin()), field, names)
            start += len(block)
        unseen = [name for code, name in enumerate(names) if code not in codes]
        if role == "action" and unseen and self.rows is not None:
            note = f"The log never takes {_some(unseen)}, so it cannot teach what follows that."
            self.notes += [note] * (note not in self.notes)

    def _coder(self, names: tuple[str, ...]) -> Callable[[str], float]:
        match, markers = matcher(names), self._table.markers
        return lambda text: code if (code := match(text)) is not None else UNKNOWN if text in markers else BAD

    def _events(
        self,
        signals: list[Field],
        roles: dict[str, Field],
        symbols: Symbols,
        weigh: Callable[[NDArray[np.int32]], NDArray[np.float32]] | None,
    ) -> Iterator[Chunk]:
        fields, start = [*signals, *roles.values()], 0
        action, chance, episode = 0.0, 1.0, np.nan
        for block in self._table.blocks(fields):
            if (block == BAD).any():
                row, position = np.argwhere(block == BAD)[0]
                role = ["signal"] * len(signals) + list(roles)
                raise self._bad_cell(start + row, fields[position], getattr(symbols, f"{role[position]}s", ()))
            cells = dict(zip(roles, block[:, len(signals) :].T))
            chunk = Chunk.blank(len(block), len(signals))
            codes, values = chunk
            values[:, SIGNALS:] = self._measured(block[:, : len(signals)])
            if "reward" in cells:
                values[:, REWARD] = self._measured(cells["reward"])
            if "observation" in cells:
                codes[:, OBSERVATION] = cells["observation"]
            # A row's action follows what the row shows, so it belongs to the next event.
            if "action" in cells:
                codes[0, ACTION], codes[1:, ACTION], action = action, cells["action"][:-1], cells["action"][-1]
            if "probability" in cells:
                chances = self._chances(cells, start, roles["probability"])
                values[0, PROBABILITY], values[1:, PROBABILITY], chance = chance, chances[:-1], chances[-1]
            first = np.zeros(len(block), bool)
            if "episode" in cells:
                # An empty cell continues the episode.
                keys = np.append(episode, cells["episode"])
                known = np.flatnonzero(~np.isnan(keys))
                first[known[1:] - 1] = keys[known[1:]] != keys[known[:-1]]
                episode = keys[known[-1]] if len(known) else episode
            first[0] |= start == 0
            codes[first, BOUNDARY], codes[first, ACTION], values[first, PROBABILITY] = FIRST, 0, 1
            if weigh:
                values[:, PROBABILITY] = weigh(codes)
                if not values[:, PROBABILITY].all():
                    row = start + int(values[:, PROBABILITY].argmin()) - 1
                    raise self._at(row, roles["action"], "is an action that the declared `behaviour` cannot take there")
            start += len(block)
            yield chunk

    def _measured(self, cells: NDArray[np.float64]) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            values = cells.astype(np.float32)
            for marker in self._table.markers.numbers:
                values[values == np.float32(marker)] = np.nan
        values[np.isinf(values)] = np.nan
        return values

    def _chances(self, cells: dict[str, NDArray[np.float64]], start: int, field: Field) -> NDArray[np.float32]:
        chances = self._measured(cells["probability"])
        if (wrong := (chances < 0) | (chances > 1.0001)).any():
            raise self._at(start + int(wrong.argmax()), field, "is not a probability between 0 and 1")
        return np.where(cells.get("action", 0) == UNKNOWN, 1, np.nan_to_num(chances.clip(max=1)))

    def _bad_cell(self, row: int, field: Field, known: tuple[str, ...]) -> QnetError:
        def help(text: str) -> str:
            if field.code:
                return did_you_mean(text, known) or f"the network knows {_some(list(known))}"
            if number(text) is not None and re.search("[.,]", text):
                return "its mark could be a decimal or a thousands separator; use one decimal mark throughout"
            return f'if it marks a missing value, give --missing, or list it in the `data` block: `missing "{text}"`'

        return self._at(row, field, "is not one of the network's symbols" if field.code else "is not a number", help)

    def _at(self, row: int, field: Field, complaint: str, help: Callable[[str], str] = lambda _: "") -> QnetError:
        place, text = self._table.locate(int(row), field.column)
        text = "".join(letter if letter.isprintable() else " " for letter in text.strip()[:60])
        message = f"{place}, column `{self._table.names[field.column]}`: `{text}` {complaint}"
        return fault("bad-cell", message, file=self.name, help=help(text))


def from_row(chunks: Iterator[Chunk], start_row: int) -> Iterator[Chunk]:
    """The events from `start_row` on. Earlier ones are still made, since later ones depend on them."""
    for chunk in chunks:
        if start_row < chunk.size:
            yield chunk.rows(start_row, chunk.size)
        start_row = max(0, start_row - chunk.size)


def _some(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:12]) + (f" and {len(names) - 12:,} more" if names[12:] else "")
