"""A first .qnet file for a log, which trains as it stands."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import fault
from qnet.experience.cells import BAD, Markers
from qnet.experience.sources import Field, Table, open_table
from qnet.language.syntax import quoted, spelled

_ACTION = re.compile(r"actions?|act|command|cmd")
_OBSERVATION = re.compile(r"observation|obs")
_EPISODE = re.compile(r"(episode|ep|run|trial|session|rollout|trajectory)(id|index|idx|number|num|no)?")
_PROBABILITY = re.compile(r"(action|behaviou?r)?(probability|prob|propensity)")
_CLOCK = re.compile(r".*(time|stamp|date).*|t|ts|m?s|secs?|seconds|(row|frame|step|tick|seq|sample|index|id|n).{0,6}")
_SENTINELS = (-99999, -9999, -999.9, -999, -200, -99.9, -99)

_MOST_ACTIONS, _MOST_SIGNALS = 32, 500
_MOST_GAP_WORDS = 5
_SHORTEST_EPISODE = 5
_TIME_SCALES = (4, 16, 64)
_SURVEYED_CELLS = 1 << 22
_WIDTH = 110


class _Profile(NamedTuple):
    """The cells of a column, without the missing ones."""

    column: int
    name: str
    numeric: bool
    cells: NDArray[np.float64]

    def called(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(re.sub(r"[\W_]", "", self.name.lower())))

    @property
    def steps(self) -> NDArray[np.float64]:
        changes = np.diff(self.cells)
        return changes[changes != 0]


def starter_source(path: str | Path) -> str:
    """Choose signals, and the columns of actions and episodes, from the names and the first rows of a log."""
    table = open_table(path, Markers())
    if table.rows is None:
        raise fault("usage", "a starter file needs a log that can be read twice, so give it a file")
    profiles, surveyed, words = _survey(table)
    roles = _roles(table, profiles)
    rest = [profile for profile in profiles if profile.name not in (role.name for role in roles.values())]
    missing = sorted({marker for profile in rest for marker in _SENTINELS if _marks_gaps(profile, marker)})
    signals: list[str] = []
    left_out: dict[str, list[str]] = {}
    for profile in rest:
        profile = profile._replace(cells=profile.cells[~np.isin(profile.cells, missing)])
        if reason := _reason_to_skip(profile, table.names) or ("too many" if len(signals) == _MOST_SIGNALS else ""):
            left_out.setdefault(reason, []).append(profile.name)
        else:
            signals.append(profile.name)
    if not signals and "observation" not in roles:
        found = "; ".join(f"{reason}: {', '.join(names[:5])}" for reason, names in left_out.items())
        raise fault("bad-log", f"no column of this log is a changing measurement ({found})", file=path)

    # A return takes about five time scales to unfold, and scoring needs many of them.
    episodes = len(roles["episode"].steps) + 1 if "episode" in roles else 1
    longest = min(table.rows / 50, surveyed / episodes / 8)
    scales = [scale for scale in _TIME_SCALES if scale <= longest] or [1, 2][: 1 + (longest >= 2)]
    settings = [f"{role} {quoted(profile.name)}" for role, profile in roles.items()]
    if markers := [*map(str, missing), *map(quoted, words)]:
        settings.append(f"missing {', '.join(markers)}")
    symbols = {role: table.symbols(roles[role].column) for role in ("action", "observation") if role in roles}

    lines = _comment(f"Forecasts for {Path(path).name}, which has {table.rows:,} rows.")
    for clock in [profile for profile in profiles if _runs_backwards(table, profile)][:1]:
        lines += _comment(f"Warning: {clock.name} runs backwards. Rows are read from the top, so put the oldest first.")
    for reason, names in left_out.items():
        lines += _comment(f"Left out ({reason}): {', '.join(names[:20])}{' and more' if names[20:] else ''}")
    choices = [profile.name for profile in rest if not profile.numeric and _is_choice(profile)]
    if choices and "action" not in roles:
        lines += _comment(f"If a column holds the actions, name it in the `data` block: action {quoted(choices[0])}")
    lines += ["", *_declarations(signals, symbols.get("observation", ()))]
    lines += [f"{role}s {', '.join(map(spelled, names))}" for role, names in symbols.items()]
    if settings:
        lines += [
            "",
            "# Guessed from the columns' names and contents, so check them.",
            f"data {{ {'; '.join(settings)} }}",
        ]
    each = "signal" if "x" in (*signals, *symbols.get("observation", ())) else "x"
    lines += [
        "",
        "# What will each signal average over about the next `steps` rows, in its own units?",
        f"output question soon[{each} in {'signals' if signals else 'observations'}, steps in {scales}] {{",
        f"  cumulant {each} / steps",
        "  timescale steps  # the same as: discount 1 - 1 / steps",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _survey(table: Table) -> tuple[list[_Profile], int, list[str]]:
    """The columns, the number of rows studied, and the words such as ERR that stand in the place of readings."""
    columns = [column for column, name in enumerate(table.names) if name]
    fields = [Field(column, "number" if table.is_numeric(column) else "key") for column in columns]
    cells, words = _first_cells(table, fields), list[str]()
    while len(words) < _MOST_GAP_WORDS and (unread := cells == BAD).any():
        row, position = divmod(int(unread.argmax()), len(fields))
        word = table.locate(row, columns[position])[1].strip()
        # A mangled number, or a header in the middle of the log, is for the user to see.
        if re.search(r"\d", word.replace("/0!", "")) or word in table.names or not word.isprintable():
            break
        words.append(word)
        table.markers = Markers(words)
        cells = _first_cells(table, fields)
    profiles = [
        _Profile(column, table.names[column], kind == "number", values[np.isfinite(values) & (values != BAD)])
        for (column, kind, _), values in zip(fields, cells.T)
    ]
    return profiles, len(cells), words


def _first_cells(table: Table, fields: list[Field]) -> NDArray[np.float64]:
    blocks, size = [], 0
    for block in table.blocks(fields):
        blocks.append(block)
        if (size := size + block.size) > _SURVEYED_CELLS:
            break
    return np.concatenate(blocks)


def _is_choice(profile: _Profile) -> bool:
    """Whether a column goes back and forth between a few values."""
    return 2 <= len(np.unique(profile.cells)) <= min(_MOST_ACTIONS, len(profile.steps))


def _roles(table: Table, profiles: list[_Profile]) -> dict[str, _Profile]:
    def symbolic(profile: _Profile) -> bool:
        if len(np.unique(profile.cells)) > _MOST_ACTIONS or (profile.numeric and (profile.cells % 1).any()):
            return False
        return 2 <= len(table.symbols(profile.column)) <= _MOST_ACTIONS

    def episodic(profile: _Profile) -> bool:
        episodes = len(profile.steps) + 1
        return episodes == len(np.unique(profile.cells)) and episodes * _SHORTEST_EPISODE <= len(profile.cells)

    tests = {
        "action": lambda profile: profile.called(_ACTION) and symbolic(profile),
        "observation": lambda profile: profile.called(_OBSERVATION) and not profile.numeric and symbolic(profile),
        "episode": lambda profile: profile.called(_EPISODE) and episodic(profile),
        "probability": lambda profile: (
            "action" in roles and profile.called(_PROBABILITY) and ((profile.cells > 0) & (profile.cells <= 1)).all()
        ),
    }
    roles: dict[str, _Profile] = {}
    for role, test in tests.items():
        if len(found := [profile for profile in profiles if test(profile)]) == 1:
            roles[role] = found[0]
    return roles


def _marks_gaps(profile: _Profile, marker: float) -> bool:
    """Whether a number that loggers often write for "no reading" occurs far below all the readings."""
    readings = profile.cells[profile.cells != marker]
    return profile.numeric and 0 < len(readings) < len(profile.cells) and readings.min() > marker / 3


def _reason_to_skip(profile: _Profile, names: list[str]) -> str:
    steps, size = profile.steps, len(profile.cells)
    if not size:
        return "empty"
    if not profile.numeric:
        return "not numbers"
    if names.count(profile.name) > 1:
        return "named twice"
    # A single change is a logger starting up, or at least nothing to learn from.
    if len(steps) <= (size > 20):
        return "constant"
    return "clocks and counters" if _counts(profile) else ""


def _counts(profile: _Profile) -> bool:
    steps, size = profile.steps, len(profile.cells)
    rises = steps[steps > 0]
    if len(rises) < 0.8 * len(steps) or len(rises) < min(10, size - 1) or not len(rises):
        return False
    evenly = np.isclose(rises, np.median(rises), rtol=1e-3).mean() > 0.95
    almost_always, every_row = len(rises) > 0.98 * len(steps), len(rises) > 0.95 * size
    return profile.called(_CLOCK) or (almost_always and (evenly or every_row))


def _runs_backwards(table: Table, profile: _Profile) -> bool:
    """Whether a clock, in numbers or in ISO dates, shows that the newest row comes first."""
    dates = [cell for cell in table.sample(profile.column) if re.match(r"\d{4}-\d\d-\d\d", cell)]
    times = profile.cells if profile.numeric else np.array(dates)
    falls = len(times) > 10 and times[0] > times[-1] and bool((times[1:] <= times[:-1]).all())
    return falls and profile.called(_CLOCK)


def _declarations(columns: list[str], observations: tuple[str, ...]) -> list[str]:
    taken = {"soon", "steps", *observations}
    lines = [""]
    for column in columns:
        name = re.sub(r"\W+", "_", column).strip("_")
        name = name if name[:1].isalpha() else f"signal_{name}".rstrip("_")
        while name in taken or spelled(name) != name:
            name += "_"
        taken.add(name)
        item = name if name == column else f"{name} = {quoted(column)}"
        if lines[-1] and len(lines[-1]) + len(item) > _WIDTH - 10:
            lines.append("")
        lines[-1] += f", {item}" if lines[-1] else item
    return [f"signals {line}" for line in lines if line]


def _comment(text: str) -> list[str]:
    printable = (letter if letter.isprintable() else " " for letter in text)
    return textwrap.wrap("".join(printable), _WIDTH, initial_indent="# ", subsequent_indent="#   ")
