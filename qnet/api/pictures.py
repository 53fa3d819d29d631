"""Looking at what was learned: a page about runs, and a tour of a trained agent's world."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qnet.diagnostics import fault
from qnet.files import write_text
from qnet.runs.run import Run, open_run

if TYPE_CHECKING:
    from qnet.reports.tour import Tour

Trained = str | Path | Run
"""A run folder, or what `train` returned."""

MOST_REPORTED = 24


def report(runs: Trained | Iterable[Trained], out: str | Path | None = None, *, title: str | None = None) -> str:
    """One self-contained HTML page about a run, or comparing several."""
    from qnet.editor.highlighting import QnetLexer
    from qnet.reports.page import page

    given = [runs] if isinstance(runs, Trained) else list(runs)
    if not 1 <= len(given) <= MOST_REPORTED:
        advice = "`qnet sweep` ranks larger numbers of settings" if given else ""
        raise fault("usage", f"a report takes 1 to {MOST_REPORTED} run folders, not {len(given):,}", help=advice)
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise fault("format", "a report cannot be written in this format", file=out, help="end the name in .html")
    text = page([_opened(run) for run in given], QnetLexer(stripnl=False), title)
    if out is not None:
        write_text(out, text)
    return text


def explore(
    folder: Trained,
    actions: str | Sequence[str] = (),
    out: str | Path | None = None,
    *,
    wander: int = 0,
    at: Sequence[int] | None = None,
    start: str | None = None,
    score: str | Sequence[str] = (),
    run: int = 0,
    seed: int = 0,
) -> "Tour":
    """Lead a trained agent, which learns no more, through `actions`, and let its behaviour take `wander` more steps.

    `actions` holds names, or is text such as "forward*3,turn". `out` is an image of the steps in `at`.
    """
    from qnet.reports.tour import Tour

    repeats = _repeats(actions) if isinstance(actions, str) else [(action, 1) for action in actions]
    if min(wander, seed) < 0:
        raise fault("usage", "`wander` and `seed` cannot be negative")
    tour = Tour(_opened(folder), run, start=start, seed=seed, score=score)
    tour.require_room(wander + sum(times for _, times in repeats))
    for action in itertools.chain(*itertools.starmap(itertools.repeat, repeats), itertools.repeat(None, wander)):
        tour.act(action)
    if out is not None:
        tour.draw(out, at)
    return tour


def _opened(run: Trained) -> Run:
    return run if isinstance(run, Run) else open_run(run)


def _repeats(actions: str) -> list[tuple[str, int]]:
    words = re.findall(r"[^,\s]+", re.sub(r"\s*\*\s*", "*", actions))
    found = (re.fullmatch(r"(.+)\*([0-9]{1,18})", word) for word in words)
    return [(match[1], int(match[2])) if match else (word, 1) for word, match in zip(words, found)]
