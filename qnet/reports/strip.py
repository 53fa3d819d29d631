"""A tour as an image: the world beside the agent's own map, at a few steps."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from qnet.diagnostics import fault
from qnet.files import replacing
from qnet.reports.bars import Bar, behind_walls, extent, paint, sights
from qnet.reports.tour import Frame, Tour
from qnet.worlds.world import STRIDES, Layout, World

FORMATS = (".png", ".svg", ".pdf")
USUAL_STEPS, MOST_STEPS = 8, 40

_AGENT, _BLOCK, _GROUND, _OUTLINE, _TRAIL = "#7a3fb5", "#3a4450", "#dce7f3", "#6b7785", "#c9b0e4"
_PANEL_INCHES, _LEFT_INCHES, _TOP_INCHES, _GAP_INCHES = 2.0, 0.4, 0.55, 0.12
_MOST_TRACES, _TRAIL_STEPS = 8, 30
_BEHIND_WALLS = 0.45


def strip(tour: Tour, at: Sequence[int] | None = None, *, exact: bool = True) -> Figure:
    """A column for each step in `at`: the world, the agent's map, and with `exact` the map of the exact answers."""
    layout = tour.world.layout
    if layout is None:
        raise fault("usage", "only a maze or the compass world has a map", file=tour.network.source.name)
    frames = tour.frames_at(at or _spread(len(tour.frames), USUAL_STEPS))
    if len(frames) > MOST_STEPS:
        raise fault("limit", f"a strip holds at most {MOST_STEPS} steps, not {len(frames):,}")
    titles = ["world", "predicted", "exact"][: 3 if exact and frames[0].exact is not None else 2]
    top, left, bottom, right = extent(tour.bars)
    shapes = [(len(layout.walls) + 1) / (layout.walls.shape[1] + 1), *[(bottom - top + 2) / (right - left + 2)] * 2]
    heights = _PANEL_INCHES * np.clip(shapes[: len(titles)], 0.5, 1.6)
    width = _LEFT_INCHES + len(frames) * (_PANEL_INCHES + _GAP_INCHES)
    height = _TOP_INCHES + (heights + _GAP_INCHES).sum()
    figure = Figure((width, height))
    bottoms = height - _TOP_INCHES - np.cumsum(heights + _GAP_INCHES) + _GAP_INCHES
    for title, low, tall in zip(titles, bottoms, heights):
        figure.text(_LEFT_INCHES / 2 / width, (low + tall / 2) / height, title, rotation=90, ha="center", va="center")
    for column, frame in enumerate(frames):
        x = _LEFT_INCHES + column * (_PANEL_INCHES + _GAP_INCHES)
        panels = [
            figure.add_axes((x / width, low / height, _PANEL_INCHES / width, tall / height), aspect="equal")
            for low, tall in zip(bottoms, heights)
        ]
        middle = (x + _PANEL_INCHES / 2) / width
        figure.text(middle, 1 - 0.25 / height, f"t = {frame.step}", ha="center", weight="bold")
        figure.text(middle, 1 - 0.45 / height, tour.caption(frame), ha="center", size="small", color=_BLOCK)
        trail = tour.frames[max(0, frame.step - _TRAIL_STEPS) : frame.step + 1]
        _draw_world(panels[0], tour.world, layout, [past.state for past in trail])
        for axes, answers in zip(panels[1:], (frame.answers, frame.exact)):
            if answers is not None:
                _draw_bars(axes, tour.bars, answers)
    return figure


def traces(tour: Tour, frames: Sequence[Frame]) -> Figure:
    """The answers of a few questions over time, for a world that has no map."""
    shown = list(tour.shown.items())
    shown = [shown[k] for k in _spread(len(shown), _MOST_TRACES)]
    figure = Figure((9, 0.9 + 1.1 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    steps, marker = [frame.step for frame in frames], "." if len(frames) < 60 else ""
    for axes, (name, position) in zip(panels, shown):
        if exact := [frame.exact[position] for frame in frames if frame.exact is not None]:
            axes.step(steps, exact, where="mid", color="#c3c9d1", lw=3, label="exact")
        if tour.extremes is not None:
            # Or an answer that stays put would have its tiny error fill the panel.
            axes.update_datalim([(steps[0], value) for value in tour.extremes[:, position]])
        predicted = [frame.answers[position] for frame in frames]
        axes.step(steps, predicted, where="mid", color="#1f6fb2", lw=1, marker=marker, label="predicted")
        axes.set_title(name[:100], loc="left", fontsize="medium", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("step")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, ncols=2, loc="outside upper right")
    return figure


def require_image_name(out: str | Path) -> None:
    if Path(out).suffix.lower() not in FORMATS:
        advice = "end the name in .png, .svg or .pdf"
        raise fault("format", "a tour cannot be drawn in this format", file=out, help=advice)


def save_tour(tour: Tour, out: Path, at: Sequence[int] | None) -> None:
    require_image_name(out)
    figure = strip(tour, at) if tour.bars else traces(tour, tour.frames_at(at and sorted(at)))
    with replacing(out) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(scratch, dpi=150)


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _draw_world(axes: Axes, world: World, layout: Layout, trail: list[int]) -> None:
    rows, columns = layout.walls.shape
    axes.imshow(layout.walls, cmap=ListedColormap(["white", _BLOCK]), vmin=0, vmax=1, interpolation="none")
    if max(rows, columns) <= 40:
        axes.hlines(np.arange(1, rows) - 0.5, -0.5, columns - 0.5, color="#c3c9d1", lw=0.4)
        axes.vlines(np.arange(1, columns) - 0.5, -0.5, rows - 0.5, color="#c3c9d1", lw=0.4)
    blocked, seen = sights(world, layout)
    ahead = STRIDES[layout.heading[blocked]]
    middles = layout.position[blocked] + 0.6 * ahead
    paints = [paint(world.observations[code]) for code in seen[blocked]]
    if len(set(paints)) > 1:
        faces = _rectangles(middles, ahead[:, 1] != 0, 1, 0.2)
        axes.add_collection(PolyCollection(list(faces), facecolors=paints, lw=0))
    else:
        corners = [(-0.5, -0.5), (columns - 0.5, -0.5), (columns - 0.5, rows - 0.5), (-0.5, rows - 0.5)]
        axes.add_patch(Polygon(corners, fill=False, color=_BLOCK, lw=2.5, joinstyle="miter", zorder=3))
    axes.plot(*layout.position[trail].T[::-1], color=_TRAIL, lw=2, solid_capstyle="round")
    size = 0.36 * max(1, max(rows, columns) / 20)
    _draw_agent(axes, layout.position[trail[-1]], int(layout.heading[trail[-1]]), size)
    axes.set(xlim=(-1, columns), ylim=(rows, -1))
    axes.set_axis_off()


def _draw_bars(axes: Axes, bars: list[Bar], answers: NDArray[Any]) -> None:
    leaps = {leap for bar in bars for leap in bar.leaps}
    dashes = [[start[::-1], end[::-1]] for start, end in sorted(leaps)]
    axes.add_collection(LineCollection(dashes, colors=_OUTLINE, lw=0.7, linestyles=":", zorder=1))
    places = np.array([bar.place for bar in bars]).reshape(-1, 2)
    shapes = _rectangles(places, np.array([bar.upright for bar in bars], bool), 1.5, 0.44)
    hidden, middles = np.array(behind_walls(bars, answers), bool), places[:, None, ::-1]
    shapes[hidden] = (middles + _BEHIND_WALLS * (shapes - middles))[hidden]
    colours = [bar.colour(answers) for bar in bars]
    axes.add_collection(PolyCollection(list(shapes), facecolors=colours, edgecolors=_OUTLINE, lw=0.4))
    _draw_agent(axes, np.zeros(2), 0, 0.55)
    top, left, bottom, right = extent(bars)
    axes.set(xlim=(left - 1, right + 1), ylim=(bottom + 1, top - 1), xticks=[], yticks=[], facecolor=_GROUND)
    axes.spines[:].set_visible(False)


def _rectangles(middles: NDArray[Any], upright: NDArray[np.bool_], length: float, thickness: float) -> NDArray[Any]:
    """[rectangle, corner, (x, y)], from middles given as (row, column)."""
    halves = np.where(upright[:, None], (thickness, length), (length, thickness)) / 2
    return middles[:, None, ::-1] + halves[:, None] * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def _draw_agent(axes: Axes, cell: NDArray[Any], heading: int, size: float) -> None:
    ahead, aside = STRIDES[heading], STRIDES[(heading + 1) % 4]
    corners = cell + size * np.array([ahead, 0.85 * (aside - ahead), -0.85 * (aside + ahead)])
    axes.add_patch(Polygon(corners[:, ::-1], color=_AGENT, lw=0, zorder=3))
