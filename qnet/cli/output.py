"""Results go to standard output; progress and messages go to standard error."""

import json
import math
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from qnet.diagnostics import Diagnostic, QnetError

FAULT, WRONG_USAGE, INTERRUPTED = 1, 2, 130

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_PRESSING_NOTES = ("data", "no-exact-answers", "further")


def say(message: str) -> None:
    # A running progress bar replaces sys.stderr, to keep messages above it.
    print(message, file=sys.stderr)


def show(*diagnostics: Diagnostic) -> None:
    for found in diagnostics:
        heading, colon, rest = str(found).partition(":")
        if sys.stderr.isatty():
            heading = typer.style(heading, fg=_COLOURS[found.severity], bold=True)
        say(heading + colon + rest + ("\n" if "\n" in rest else ""))


def show_pressing(*diagnostics: Diagnostic) -> None:
    """Leave the notes on a network's design to `qnet check`, and keep those on how data and scores are treated."""
    show(*(found for found in diagnostics if found.severity != "note" or found.code in _PRESSING_NOTES))


def print_json(result: Any) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], *, number: str = ".4g") -> None:
    """Columns at their full width: a table squeezed to fit a terminal would cut names and numbers."""
    rows = list(rows)
    cells = [header, *([_cell(value, number) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    aligns = [str.ljust if isinstance(value, str) else str.rjust for value in (rows[0] if rows else header)]
    for row in cells:
        line = "  ".join(align(text, width) for align, text, width in zip(aligns, row, widths)).rstrip()
        typer.secho(line, bold=row is header)


def _cell(value: Any, number: str) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else format(value, number)
    return str(value)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def reporting(as_json: bool) -> Iterator[None]:
    """Turn a fault of the input into its message and exit status."""
    try:
        yield
    except QnetError as error:
        show(*error.diagnostics)
        if as_json:
            print_json({"diagnostics": [found.as_json() for found in error.diagnostics]})
        raise typer.Exit(WRONG_USAGE if error.diagnostics[0].code == "usage" else FAULT) from None


@contextmanager
def working(label: str, unit: str, as_json: bool) -> Iterator[Callable[[int, int | None], None]]:
    """A long job, with a progress bar. It winds up as after Ctrl-C when a scheduler or a service manager ends it."""
    earlier = signal.signal(signal.SIGTERM, _interrupt_once)
    try:
        with reporting(as_json), _progress_bar(label, unit) as progress:
            yield progress
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _interrupt_once(*_: object) -> None:
    # `timeout` and some schedulers signal both a process and its group.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


@contextmanager
def _progress_bar(label: str, unit: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function of the work done and the total. The bar appears with its first call."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    bar = Progress(
        label,
        BarColumn(),
        TaskProgressColumn(),
        f"{{task.completed:,}} {unit}",
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
    task = bar.add_task(label, total=None, start=False)

    def update(done: int, total: int | None) -> None:
        bar.start_task(task)
        bar.update(task, completed=done, total=total)
        bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
