"""Plots drawn by a second process, which loads Matplotlib while the first one trains.

Loading it takes longer than training a small network, and a thread could not do it at the same time.
"""

import io
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from qnet.runs.scores import Scores

Paint = Callable[[Path, str, Sequence[Scores]], None]


@contextmanager
def painter() -> Iterator[Paint]:
    """Yields a function that does what `plots.draw_run` does, once."""
    if "matplotlib" in sys.modules:
        yield _draw_here
        return
    # In a session of its own, it outlives a Ctrl-C. It ends when its input does.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as child:

        def paint(folder: Path, title: str, runs: Sequence[Scores]) -> None:
            child.communicate(json.dumps([str(folder.absolute()), title, [run.as_json() for run in runs]]).encode())
            if child.returncode:
                _draw_here(folder, title, runs)

        try:
            yield paint
        finally:
            child.kill()


def _draw_here(folder: Path, title: str, runs: Sequence[Scores]) -> None:
    from qnet.reports.plots import draw_run

    draw_run(folder, title, runs)


if __name__ == "__main__":
    from matplotlib.figure import Figure

    # A first drawing loads the fonts and the image writer.
    _first = Figure((1, 1))
    _first.text(0, 0, "qnet")
    _first.savefig(io.BytesIO(), format="png")
    _folder, _title, _runs = json.load(sys.stdin)
    _draw_here(Path(_folder), _title, [Scores.from_json(run) for run in _runs])
    os._exit(0)
