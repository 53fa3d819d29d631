"""A tour in the terminal: printed step by step, or driven with keys."""

import itertools
import os
import re
import shlex
import string
import sys
from collections.abc import Generator, Sequence
from contextlib import closing, suppress

from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.text import Text

from qnet.reports.bars import quarter_turns
from qnet.reports.terminal import answers_table, heading, maps, printable
from qnet.reports.tour import Frame, Tour

_PRINTED_QUESTIONS = 16
_QUIT, _UNDO, _NEXT_PAGE, _PREVIOUS_PAGE = ("q", "\x04"), ("u", "\x7f", "\b"), ("]", "\x1b[6~"), ("[", "\x1b[5~")
_ACTION_KEYS = [key for key in "123456789" + string.ascii_letters if key not in "qum"]
# By quarter turns clockwise: the arrow, and what terminals and the Windows console send for it.
_ARROWS = {
    0: ("↑", "\x1b[A", "\x1bOA", "\xe0H"),
    1: ("→", "\x1b[C", "\x1bOC", "\xe0M"),
    3: ("←", "\x1b[D", "\x1bOD", "\xe0K"),
}


def print_frames(tour: Tour, frames: Sequence[Frame]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 160
    for frame in frames:
        table = answers_table(tour, frame, 0, _PRINTED_QUESTIONS, console.width)
        console.print(Group(*filter(None, (heading(tour, frame), maps(tour, frame, console), table)), ""))


def as_option(tour: Tour, marked: Sequence[int]) -> str:
    """The options that take the tour's actions again."""
    runs = [(action, len(list(same))) for action, same in itertools.groupby(f.action for f in tour.frames[1:])]
    actions = ",".join(f"{action}*{times}" if times > 1 else str(action) for action, times in runs)
    at = f" --at {','.join(map(str, marked))}" if marked else ""
    return actions and f"--actions {shlex.quote(printable(actions))}{at}"


def drive(tour: Tour) -> list[int]:
    """Follow the keys until the user quits. Returns the steps that were marked."""
    console = Console(stderr=True, highlight=False)
    driver = _Driver(tour, console)
    with suppress(KeyboardInterrupt), console.screen() as screen, closing(_presses()) as presses:
        for keys in presses:
            if not all(map(driver.press, keys)):
                break
            screen.update(driver.view())
    return sorted(driver.marked)


class _Driver:
    def __init__(self, tour: Tour, console: Console) -> None:
        self._tour, self._console, world = tour, console, tour.world
        self.marked: set[int] = set()
        self._first, self._rows, self._with_maps = 0, 1, True
        self._actions = dict(zip(_ACTION_KEYS, world.actions))
        labels = {action: key for key, action in self._actions.items()}
        for action, turn in zip(world.actions, quarter_turns(world, world.layout) if world.layout else ()):
            arrow, *codes = _ARROWS[turn]
            self._actions |= dict.fromkeys(codes, action)
            labels[action] += f"/{arrow}"
        hints = [(key, printable(action)[:20]) for action, key in labels.items()]
        hints += [("space", "wander"), ("u", "undo"), ("m", "mark"), ("[ ]", "page")]
        hints += [("tab", "maps")] * bool(world.layout) + [("q", "quit")]
        self._hints = Columns([Text.assemble((key, "bold cyan"), f" {meaning}") for key, meaning in hints], (0, 2))

    def press(self, key: str) -> bool:
        """Whether to go on."""
        tour = self._tour
        if key in self._actions or key == " ":
            if len(tour.frames) <= tour.most_steps:
                tour.act(self._actions.get(key))
        elif key in _UNDO:
            tour.undo()
            self.marked.discard(len(tour.frames))
        elif key == "m":
            self.marked ^= {tour.frames[-1].step}
        elif key == "\t":
            self._with_maps = not self._with_maps
        elif key in _NEXT_PAGE and self._first + self._rows < len(tour.shown):
            self._first += self._rows
        elif key in _PREVIOUS_PAGE:
            self._first = max(0, self._first - self._rows)
        return key not in _QUIT

    def view(self) -> RenderableType:
        tour, console, frame = self._tour, self._console, self._tour.frames[-1]
        title = heading(tour, frame).append("  marked" * (frame.step in self.marked), "bold green")
        parts: list[RenderableType] = [title, self._hints]
        if self._with_maps and (drawn := maps(tour, frame, console)):
            parts.append(drawn)
        self._rows = max(1, console.height - len(console.render_lines(Group(*parts))) - 3)
        return Group(*parts, "", answers_table(tour, frame, self._first, self._rows, console.width))


def _presses() -> Generator[list[str], None, None]:
    """The keys pressed since the last time, which is none at first. No key is lost while the screen is drawn."""
    if sys.platform == "win32":
        import typer

        yield []
        while True:
            yield [typer.getchar()]
    import termios
    import tty

    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        yield []
        while typed := os.read(terminal, 1024):
            yield re.findall(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", typed.decode(errors="ignore"))
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)
