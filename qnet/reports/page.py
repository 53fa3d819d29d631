"""One HTML page about some runs. It has no scripts, and loads nothing."""

import math
import os
import re
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup, escape
from pygments.lexer import Lexer

from qnet import __version__
from qnet.diagrams.render import to_svg
from qnet.reports import differences
from qnet.reports.charts import SIZE, Chart, chart
from qnet.reports.evidence import SHOWN_STEPS, WORST, Evidence
from qnet.runs.run import Run
from qnet.runs.stored import world_digest

_COLOURS = 8
_NAIVE = {"running_mean": "running mean", "stays": "stays as it is"}


class Entry(NamedTuple):
    """A run folder as the page shows it."""

    letter: str
    name: str
    style: str
    evidence: Evidence
    graph: Markup
    graph_width: int


class Curves(NamedTuple):
    against: str
    entries: list[Entry]
    naive: dict[str, str]
    chart: Chart


def page(runs: Sequence[Run], lexer: Lexer, title: str | None = None) -> str:
    entries = [_entry(number, name, run) for number, (name, run) in enumerate(zip(_names(runs), runs))]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "whole": "{:,.0f}".format, "prose": _prose, "share": _share}
    environment.globals |= {"size": SIZE, "shown_steps": SHOWN_STEPS, "experience": differences.experience}
    text = environment.get_template("report.html").render(
        title=title or (entries[0].name if len(entries) == 1 else f"{len(entries)} runs compared"),
        version=__version__,
        entries=entries,
        several=len(entries) > 1,
        alike=len({_task(entry) for entry in entries if entry.evidence.run.scores}) <= 1,
        curves=[found for against in ("truth", "returns") if (found := _curves(entries, against))],
        common=_common_questions(entries),
        settings=differences.settings(runs),
        sources=[_source(entry, entries, lexer) for entry in entries],
    )
    # A file's name can hold bytes that are not text.
    return text.encode(errors="replace").decode()


def _names(runs: Sequence[Run]) -> list[str]:
    """The fewest last parts of their paths that tell the folders apart."""
    paths = [Path(os.path.abspath(run.folder) if run.folder else Path(run.network.source.name).stem) for run in runs]
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [Path(*path.parts[-depth:]).as_posix() for path in paths]


def _entry(number: int, name: str, run: Run) -> Entry:
    evidence = Evidence(run)
    svg = to_svg(run.network, errors=evidence.errors or None)
    points = re.search(r'width="([0-9]+)', svg)
    # Every diagram has the same ids, and nothing refers to them.
    graph = Markup(re.sub(r'(<g) id="[^"]*"', r"\1", svg))
    style = f"c{number % _COLOURS} d{number // _COLOURS}"
    return Entry(string.ascii_uppercase[number], name, style, evidence, graph, int(points[1]) if points else 0)


def _task(entry: Entry) -> tuple[Any, ...]:
    """Errors can be compared only where this is the same."""
    run = entry.evidence.run
    data = run.plan and (run.plan.data_digest, run.plan.gym)
    return run.against, world_digest(run.network.world) if run.network.world else data, frozenset(run.errors)


def _curves(entries: list[Entry], against: str) -> Curves | None:
    shown = [entry for entry in entries if entry.evidence.against == against and entry.evidence.run.scores]
    # The naive forecasts depend on the data and the questions alone.
    naive = _NAIVE if against == "returns" and len(set(map(_task, shown))) == 1 else {}
    longest = max(shown, key=lambda entry: max(scores.steps for scores in entry.evidence.run.scores), default=None)
    series = [longest.evidence.curve(column, column, band=False) for column in naive if longest]
    found = chart(series + [entry.evidence.curve("rmse", entry.style) for entry in shown], errors=True)
    return found and Curves(against, shown, naive, found)


def _common_questions(entries: list[Entry]) -> list[tuple[str, list[float], float]]:
    """The worst of the questions that several runs score: each with its error in every run, and the least of them."""
    rows = []
    for name in dict.fromkeys(name for entry in entries for name in entry.evidence.ranked):
        errors = [entry.evidence.errors.get(name, math.nan) for entry in entries]
        if len(known := [error for error in errors if not math.isnan(error)]) > 1:
            rows.append((max(known), name, errors, min(known)))
    return [row[1:] for row in sorted(rows, key=lambda row: -row[0])[:WORST]]


def _source(entry: Entry, entries: list[Entry], lexer: Lexer) -> dict[str, Any]:
    source, first = entry.evidence.network.source, entries[0].evidence.network.source
    users = [other for other in entries if other.evidence.network.source.text == source.text]
    if users[0] is not entry:
        return {}
    changes = differences.changes(first.text, source.text, lexer)
    lines = changes or differences.listing(source.text, lexer)
    return {"file": Path(source.name).name, "users": users, "changes": bool(changes), "lines": lines}


def _number(value: float) -> str:
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞"
    return f"{value:,.0f}" if 1000 <= value < 1e7 else re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.3g}")


def _share(value: float, largest: float) -> float:
    return round(float(np.nan_to_num(100 * value / largest, nan=100)), 1) if largest else 0


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(text))))
