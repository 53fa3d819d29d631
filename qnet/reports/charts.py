"""Line charts as plain numbers for a template.

Only the lines are SVG, which stretches to any width. The labels are HTML, and keep their size on a phone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

SIZE = 1000
"""The width and the height of the SVG's coordinates."""

_MOST_DECADES = 12


class Series(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any]
    style: str
    """Its CSS classes."""
    band: tuple[NDArray[Any], NDArray[Any]] | None = None


class Tick(NamedTuple):
    percent: float
    label: str


class Chart(NamedTuple):
    paths: list[tuple[str, str]]
    """CSS classes and path data, in the order of drawing."""
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    """From the bottom."""
    log_x: bool
    log_y: bool


class _Axis(NamedTuple):
    low: float
    high: float
    logarithmic: bool = False

    def share(self, values: Any) -> NDArray[np.float64]:
        values = np.asarray(values, float)
        if self.logarithmic:
            values = np.log10(np.maximum(values, 10**self.low))
        return np.where(np.isfinite(values), (values - self.low) / (self.high - self.low), np.nan).clip(0, 1)

    def ticks(self, values: Any, labels: Sequence[str]) -> list[Tick]:
        at = np.log10(values) if self.logarithmic else values
        slack = 1e-9 * (self.high - self.low)
        inside = (at >= self.low - slack) & (at <= self.high + slack)
        shares = self.share(values)
        return [Tick(round(100 * shares[k], 2), labels[k].replace("-", "−")) for k in np.flatnonzero(inside).tolist()]


def chart(series: Sequence[Series], *, errors: bool = False) -> Chart | None:
    """None if there is nothing to draw. An axis of `errors` starts at 0, or is logarithmic if they vary tenfold."""
    if not any(np.isfinite(line.y).any() for line in series):
        return None
    x, x_ticks = _across([line.x for line in series if len(line.x)], errors)
    y, y_ticks = _upward(np.concatenate([part for line in series for part in (line.y, *(line.band or ()))]), errors)
    bands, lines = [], []
    for line in series:
        if line.band:
            known = np.isfinite(line.band).all(axis=0)
            there, (low, high) = line.x[known], (edge[known] for edge in line.band)
            outline = _path(x.share(np.append(there, there[::-1])), y.share(np.append(low, high[::-1])))
            bands.append((f"band {line.style}", outline))
        lines.append((f"line {line.style}", _path(x.share(line.x), y.share(line.y))))
    return Chart(bands + lines, x_ticks, y_ticks, x.logarithmic, y.logarithmic)


def _across(steps: list[NDArray[Any]], errors: bool) -> tuple[_Axis, list[Tick]]:
    """Logarithmic where a short run would otherwise vanish beside a long one."""
    first, ends = min(line[0] for line in steps), [line[-1] for line in steps]
    marks: Any
    if errors and max(ends) > 20 * max(1, min(ends)):
        axis = _Axis(np.log10(max(1, first)), np.log10(max(ends)), True)
        marks = 10 ** np.arange(0, axis.high + 1, 1 + (axis.high - axis.low) // 7)
    else:
        axis = _Axis(0, max(1, *ends)) if errors else _Axis(first, max(first + 1, *ends))
        marks = MaxNLocator(5 if errors else 3, integer=True, steps=[1, 2, 5, 10]).tick_values(axis.low, axis.high)
    return axis, axis.ticks(marks, [EngFormatter(sep="")(mark) if errors else f"{mark:,.0f}" for mark in marks])


def _upward(values: NDArray[Any], errors: bool) -> tuple[_Axis, list[Tick]]:
    values = values[np.isfinite(values)].astype(float)
    low, high = values.min(), values.max()
    if errors and high > 0 and high > 10 * (least := values[values > 0].min()):
        top = np.log10(high)
        bottom = max(np.log10(least), top - _MOST_DECADES)
        axis = _Axis(bottom - 0.04 * (top - bottom), top + 0.04 * (top - bottom), True)
        decades = np.arange(np.floor(axis.low), axis.high, 1 + (top - bottom) // 8)
        marks = np.outer(10**decades, (1, 2, 5) if top - bottom < 2.5 else 1).ravel()
        return axis, axis.ticks(marks, [f"{mark:g}".replace("e-0", "e-") for mark in marks])
    # Answers that barely move are not magnified until their rounding looks like error.
    margin = max(0.06 * (high - low), 0.002 * abs(high)) or 0.5
    axis = _Axis(0, high + margin) if errors else _Axis(low - margin, high + margin)
    rounded = MaxNLocator(5 if errors else 3, steps=[1, 2, 5, 10]).tick_values(axis.low, axis.high)
    return axis, axis.ticks(rounded, [f"{mark + 0:g}" for mark in rounded])


def _path(x: NDArray[np.float64], y: NDArray[np.float64]) -> str:
    """Broken where a value is unknown. A piece begins with a stroke of no length, so that a lone point shows."""
    pieces, joined = [], False
    for across, down in zip((SIZE * x).tolist(), (SIZE * (1 - y)).tolist()):
        if not np.isnan(down):
            pieces.append(f"L{across:.1f} {down:.0f}" if joined else f"M{across:.1f} {down:.0f}h0")
        joined = not np.isnan(down)
    return "".join(pieces)
