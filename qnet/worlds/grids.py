"""Worlds in which the agent has a cell and a heading, and senses only what is straight ahead."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import Diagnostic, Label, QnetError, Source, Span
from qnet.worlds.world import HEADINGS, MOST_STATES, STRIDES, Layout, World, deterministic_world

# The grid world of Tanner and Sutton, "Temporal-Difference Networks with History" (IJCAI 2005).
PUBLISHED_MAP = """\
......
..#..#
.###.#
...#.#
.....#
....<#
"""
ARROWS = "^>v<"
MAP_CHARACTERS = ".#" + ARROWS
COLOURS = ("orange", "yellow", "red", "blue", "green", "white")

_LEGEND = "draw one row a line: `.` is an open cell, `#` a wall, and one of `^ > v <` the start"


class _Grid:
    """States go through the open cells row by row, and within a cell clockwise from north."""

    def __init__(self, walls: NDArray[np.bool_]) -> None:
        position = np.repeat(np.argwhere(~walls), 4, axis=0)
        state = np.arange(len(position))
        heading = state % 4
        self.first_state = np.full(walls.shape, -1)
        self.first_state[~walls] = state[::4]
        ahead = np.pad(self.first_state, 1, constant_values=-1)[tuple((position + STRIDES[heading] + 1).T)]
        self.blocked = ahead < 0
        self.forward = np.where(self.blocked, state, ahead + heading)
        self.left = state - heading + (heading - 1) % 4
        self.right = state - heading + (heading + 1) % 4
        self.layout = Layout(walls, position, heading)
        self.names = [f"r{row}c{column}-{HEADINGS[k % 4]}" for k, (row, column) in enumerate(position.tolist())]


def compass(size: int) -> World:
    grid = _Grid(np.zeros((size, size), bool))
    seen = np.where(grid.blocked, grid.layout.heading, COLOURS.index("white"))
    seen[HEADINGS.index("west")] = COLOURS.index("green")
    moves = {"forward": grid.forward, "left": grid.left, "right": grid.right}
    return deterministic_world(
        f"compass({size})", moves, seen, states=grid.names, observations=COLOURS, layout=grid.layout
    )


def published_maze() -> World:
    return replace(maze(Source("maze()", PUBLISHED_MAP)), name="maze()")


def maze(source: Source) -> World:
    cells = np.array([list(row) for row in _map_rows(source)])
    grid = _Grid(cells == "#")
    starts = (grid.first_state[cells == arrow] + heading for heading, arrow in enumerate(ARROWS))
    start = next((int(found[0]) for found in starts if len(found)), 0)
    moves = {"forward": grid.forward, "turn": grid.right}
    return deterministic_world(source.name, moves, grid.blocked, start=start, states=grid.names, layout=grid.layout)


def _map_rows(source: Source) -> list[str]:
    def error(message: str, *spans: Span, code: str = "map", help: str = _LEGEND) -> QnetError:
        return QnetError(Diagnostic(code, message, source, tuple(map(Label, spans)), help))

    open_cells = sum(map(source.text.count, "." + ARROWS))
    if 4 * open_cells > MOST_STATES:
        raise error(f"this map has {open_cells:,} open cells; the limit is {MOST_STATES // 4:,}", code="limit", help="")
    rows: list[str] = []
    starts: list[Span] = []
    for line, text in enumerate(source.lines, 1):
        if not (row := text.strip()):
            continue
        indent = len(text) - len(text.lstrip())
        for column, character in enumerate(row, indent + 1):
            if character not in MAP_CHARACTERS:
                raise error(f"{character!r} has no meaning in a map", Span(line, column))
            if character in ARROWS:
                starts.append(Span(line, column))
        if len(starts) > 1:
            raise error("this map has more than one start", *starts[:2])
        if rows and len(row) != len(rows[0]):
            message = f"this row has {len(row)} cells, but the first has {len(rows[0])}"
            raise error(message, Span(line, indent + 1, len(row)), help="fill short rows with `#`")
        rows.append(row)
    if not open_cells:
        raise error("this map has no open cell")
    return rows
