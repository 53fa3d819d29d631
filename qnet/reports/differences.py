"""The settings and sources of several runs, with what differs between them marked."""

import dataclasses
import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer

from qnet.runs.run import Run

MOST_LINES, _MOST_COLUMNS = 1000, 400
_CONTEXT = 3
# The folders of a quoted or absolute path, which a param can hold.
_FOLDERS = re.compile(r'(?<=")[^"]*[/\\](?=[^"]*\.\w+")|(?<![^"])/[^"]*/')


class Setting(NamedTuple):
    name: str
    meaning: str
    values: list[str]

    @property
    def differs(self) -> bool:
        return len(set(self.values)) > 1


class Line(NamedTuple):
    change: str
    """`same`, `removed`, `added`, or `gap` for lines that are left out."""
    number: int | None
    html: Markup


def experience(run: Run) -> str:
    """What it learned from. A page is passed around, so it names files without their folders."""
    if run.network.world:
        return Path(run.network.world.name).name
    if run.plan and run.plan.gym:
        return f"gym:{run.plan.gym}"
    return Path(run.plan.data).name if run.plan and run.plan.data else "data"


def settings(runs: Sequence[Run]) -> list[Setting]:
    columns = [_settings(run) for run in runs]
    meanings = {name: meaning for column in columns for name, (meaning, _) in column.items()}
    return [
        Setting(name, meaning, [_spelled(column[name][1]) if name in column else "–" for column in columns])
        for name, meaning in meanings.items()
    ]


def _settings(run: Run) -> dict[str, tuple[str, Any]]:
    network = run.network
    found: dict[str, tuple[str, Any]] = {
        "file": ("", Path(network.source.name).name),
        "experience": ("the world or the log", experience(run)),
        "questions": ("links of chains included", len(network.questions)),
    }
    if plan := run.plan:
        found |= {
            "steps": ("planned for each run", plan.steps),
            "runs": ("", plan.runs),
            "seed": ("the first", plan.seed),
        }
        found |= {"earlier steps": ("of the starting weights", plan.earlier_steps)} if plan.earlier_steps else {}
        found |= {"score": ("the questions that count", plan.score)} if plan.score else {}
    found |= {name: ("set from outside the file", value) for name, value in run.overrides.items()}
    for block, values in (("learn", network.learn), ("answers", network.answers)):
        for field in dataclasses.fields(values):
            found[f"{block}.{field.name.rstrip('_')}"] = field.metadata.get("meaning", ""), getattr(values, field.name)
    return found


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_spelled, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,}".removesuffix(".0")
    return "–" if value is None else _FOLDERS.sub("", str(value))


def listing(text: str, lexer: Lexer) -> list[Line]:
    lines = [Line("same", number, html) for number, html in enumerate(_highlighted(_lines(text), lexer), 1)]
    return lines + _gap(text.rstrip().count("\n") + 1 - len(lines))


def changes(first: str, text: str, lexer: Lexer) -> list[Line] | None:
    """`text` as changes to `first`; None where they have too little in common for that to help."""
    before, after = _lines(first), _lines(text)
    old_wording, wording = ([line for line in lines if line.strip("} \t")] for lines in (before, after))
    if before == after or difflib.SequenceMatcher(None, old_wording, wording).ratio() < 0.5:
        return None
    old, new = _highlighted(before, lexer), _highlighted(after, lexer)
    lines, shown = [], 0
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        lines += _gap(group[0][3] - shown)
        for kind, start, stop, new_start, shown in group:
            lines += [Line("removed", None, html) for html in old[start:stop] if kind != "equal"]
            lines += [Line("same" if kind == "equal" else "added", k + 1, new[k]) for k in range(new_start, shown)]
    return lines + _gap(text.rstrip().count("\n") + 1 - shown)


def _gap(count: int) -> list[Line]:
    return [Line("gap", None, Markup("… {:,} more line{}").format(count, "s" * (count > 1)))] if count > 0 else []


def _lines(text: str) -> list[str]:
    lines = (line.replace("\r", "") for line in text.rstrip().split("\n")[:MOST_LINES])
    return [line if len(line) <= _MOST_COLUMNS else line[:_MOST_COLUMNS] + " …" for line in lines]


def _highlighted(lines: list[str], lexer: Lexer) -> list[Markup]:
    html = pygments.highlight("\n".join(lines) + "\n", lexer, HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.split("\n")[: len(lines)]]
