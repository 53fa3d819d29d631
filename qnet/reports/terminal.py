"""A step of a tour as Rich draws it: the world, the agent's own map, and predictions beside the truth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from qnet.reports.bars import INK, Bar, Place, behind_walls, extent, paint, sights
from qnet.reports.tour import Frame, Tour
from qnet.worlds.world import STRIDES, Layout, World

# Grounds on which white bars show beside black or coloured ones, whatever the terminal's own colours.
_GROUND, _DARK_GROUND, _AGENT = "on #5f87af", "on #303030", "bold #ffafff"
_TRIANGLES = "▲▶▼◀"
# Without colours, the weight of a stroke tells a clear way, a doubt and a wall.
_FLAT, _UPRIGHT = ("···", "╌╌╌", "━━━"), ":╎┃"
_MOST_CELLS, _GAP, _GAUGE = 17, 3, 10


def printable(name: str) -> str:
    """A name from a file cannot send the terminal commands."""
    return "".join(c if c.isprintable() else " " for c in name)


def heading(tour: Tour, frame: Frame) -> Text:
    state = tour.world.states[frame.state]
    line = Text.assemble((f"t = {frame.step}", "bold"), printable(f"  {tour.caption(frame)}  (state {state})"))
    if frame.exact is not None:
        errors = (frame.answers - frame.exact)[list(tour.shown.values())]
        line.append(f"  rmse {np.sqrt(np.mean(errors**2)):.3f}")
    return line


def maps(tour: Tour, frame: Frame, console: Console) -> Table | None:
    """Side by side, leaving out the map of the exact answers where the terminal is too narrow for it."""
    if tour.world.layout is None:
        return None
    coloured = console.color_system in ("256", "truecolor") and not console.no_color
    panels = {"world": _world(tour.world, tour.world.layout, frame.state)}
    for title, answers in (("predicted", frame.answers), ("exact", frame.exact)):
        if tour.bars and answers is not None:
            panels[title] = _own_map(tour, answers, coloured)
    if sum(lines[0].cell_len + _GAP for lines in panels.values()) - _GAP > console.width:
        panels.pop("exact", None)
    table = Table.grid(padding=(0, _GAP))
    for _ in panels:
        table.add_column(no_wrap=True, overflow="crop")
    table.add_row(*(Text("\n").join([Text(title, "dim"), *lines]) for title, lines in panels.items()))
    return table


def answers_table(tour: Tour, frame: Frame, first: int, rows: int, width: int) -> RenderableType:
    shown = list(tour.shown.items())[first : first + rows]
    table = Table(box=None, pad_edge=False, header_style="dim")
    longest = max(cell_len(name) for name, _ in [("question", 0), *shown])
    table.add_column("question", no_wrap=True, width=min(longest, max(12, width - 34 - _GAUGE)))
    for title in ("predicted", "exact", "error")[: 1 if frame.exact is None else 3]:
        table.add_column(title, justify="right", no_wrap=True)
    for name, position in shown:
        cells = [Text(printable(name)), Text(_number(frame.answers[position]))]
        if frame.exact is not None:
            exact = frame.exact[position]
            error = frame.answers[position] - exact
            share = float(np.clip(np.nan_to_num(abs(error) / max(1, abs(exact)), nan=1), 0, 1))
            cells += [Text(_number(exact)), Text(_number(error)), Text("■" * round(share * _GAUGE), "red")]
        table.add_row(*cells)
    if len(shown) == len(tour.shown):
        return table
    return Group(table, Text(f"questions {first + 1:,} to {first + len(shown):,} of {len(tour.shown):,}", "dim"))


def _number(value: float) -> str:
    return f"{round(float(value), 3) + 0:.3f}" if abs(value) < 1000 else f"{value:.4g}"


def _world(world: World, layout: Layout, state: int) -> list[Text]:
    """The part of the grid around the agent, with its border."""
    walls, (row, column) = np.pad(layout.walls, 1, constant_values=True), layout.position[state] + 1
    blocked, seen = sights(world, layout)
    faced = np.full(walls.shape, -1)
    faced[tuple((layout.position + STRIDES[layout.heading] + 1)[blocked].T)] = seen[blocked]
    styles = ["" if paint(name) == INK else paint(name) for name in world.observations] + [""]
    top, left = (max(0, min(at - _MOST_CELLS // 2, size - _MOST_CELLS)) for at, size in zip((row, column), walls.shape))
    lines = []
    for r in range(top, min(top + _MOST_CELLS, len(walls))):
        lines.append(line := Text())
        for c in range(left, min(left + _MOST_CELLS, walls.shape[1])):
            if (r, c) == (row, column):
                line.append(_TRIANGLES[layout.heading[state]] + " ", "bold")
            else:
                line.append(*(("██", styles[faced[r, c]]) if walls[r, c] else ("· ", "dim")))
    return lines


def _own_map(tour: Tour, answers: NDArray[Any], coloured: bool) -> list[Text]:
    marks: dict[Place, tuple[str, str]] = {}
    for start, end in {leap for bar in tour.bars for leap in bar.leaps}:
        (top, bottom), (left, right) = sorted((start[0], end[0])), sorted((start[1], end[1]))
        dots = ((r, c) for r in range(top, bottom + 1, 2) for c in range(left, right + 1, 2))
        marks |= dict.fromkeys(dots, (" . ", "#d7e4f0" if coloured else ""))
    for bar, hidden in zip(tour.bars, behind_walls(tour.bars, answers)):
        stroke = ("┃" if bar.upright else "━━━") if coloured else _stroke(tour, bar, answers)
        if hidden:
            stroke = ("▪" if coloured or bar.likeliest(answers)[1] > 0.5 else "▫").center(len(stroke))
        marks[bar.place] = stroke, f"bold {bar.colour(answers)}" if coloured else ""
    marks[0, 0] = " ▲ ", _AGENT if coloured else ""
    top, left, bottom, right = extent(tour.bars)
    ground = _GROUND if any(INK in bar.paints for bar in tour.bars) else _DARK_GROUND
    return [
        Text.assemble(
            *(marks.get((r, c), " " if c % 2 else "   ") for c in range(left, right + 1)),
            style=ground if coloured else "",
        )
        for r in range(top, bottom + 1)
    ]


def _stroke(tour: Tour, bar: Bar, answers: NDArray[Any]) -> str:
    """Coloured walls go by their initials: a capital where the agent is sure."""
    best, chance = bar.likeliest(answers)
    level = min(int(3 * chance), 2)
    stroke = _UPRIGHT[level] if bar.upright else _FLAT[level]
    if level and bar.paints[best] != INK:
        initial = tour.world.observations[min(bar.readings[best].walls)][0]
        return (initial.upper() if level == 2 else initial).center(len(stroke), stroke[0])
    return stroke
