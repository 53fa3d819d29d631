"""Matplotlib figures of runs and sweeps."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from qnet.files import replacing
from qnet.runs.scores import Scores, Table

_LEARNED, _OTHER, _THIRD, _DIVERGED = "#1f6fb2", "#777777", "#d9822b", "#c0392b"
_HANGING: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "top"}
_NAIVE = {"running_mean": ("running mean", _OTHER), "stays": ("stays as it is", _THIRD)}


def learning_curve(title: str, runs: Sequence[Scores]) -> Figure:
    """The median error of the runs, within the band that holds the middle 80% of them."""
    # Fixed margins: a layout engine would take as long as all the rest of the drawing.
    figure = Figure((6.4, 4))
    axes = figure.add_axes((0.14, 0.13, 0.82, 0.78))
    longest = max(runs, key=lambda run: run.steps).curve
    curves = [run.curve for run in runs if np.array_equal(run.curve["step"], longest["step"])]
    against_returns = "stays" in longest

    def across_runs(column: str) -> np.ndarray:
        return np.percentile([curve[column] for curve in curves], [10, 50, 90], axis=0)

    low, median, high = across_runs("rmse")
    label = "learned" if len(curves) == 1 else f"median of {len(curves)} runs"
    axes.plot(longest["step"], median, color=_LEARNED, label=label, zorder=3, marker="." if len(median) < 20 else "")
    if len(curves) > 1:
        axes.fill_between(longest["step"], low, high, color=_LEARNED, alpha=0.2, lw=0, label="10th to 90th percentile")
    if against_returns:
        for column, (label, colour) in _NAIVE.items():
            axes.plot(longest["step"], across_runs(column)[1], color=colour, label=label, lw=1)
    _error_axis(axes, median)
    axes.set(xlabel="steps", ylabel=f"RMSE against {'returns' if against_returns else 'exact answers'}")
    axes.set_title(title, parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if against_returns or len(curves) > 1:
        axes.legend(frameon=False, loc="upper right")
    return figure


def predictions_over_returns(trace: Table) -> Figure:
    names = list(dict.fromkeys(trace["question"].tolist()))
    figure = Figure((9, 0.9 + 1.5 * len(names)))
    height = figure.get_figheight()
    margins = {"left": 0.09, "right": 0.98, "bottom": 0.55 / height, "top": 1 - 0.4 / height, "hspace": 0.4}
    panels = figure.subplots(len(names), sharex=True, squeeze=False, gridspec_kw=margins)[:, 0]
    for axes, name in zip(panels, names):
        step, returns, predictions = (trace[key][trace["question"] == name] for key in ("step", "return", "prediction"))
        # Returns under a condition are known at scattered steps, which a line would not show.
        style = "." if np.isnan(returns[: len(returns) // 2]).mean() > 0.2 else "-"
        axes.plot(step, returns, style, color=_OTHER, lw=1, ms=2, label="return")
        axes.plot(step, predictions, color=_LEARNED, lw=1, label="prediction")
        axes.set_title(name, loc="left", fontsize="medium", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("step")
    panels[0].legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.95))
    return figure


def sensitivity(title: str, grid: Mapping[str, Sequence[object]], ranking: Table) -> Figure:
    """For each swept name, the error at each of its values with the best choice of the others."""
    figure = Figure((1 + 4 * len(grid), 3.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(1, len(grid), sharey=True, squeeze=False)[0]
    for axes, (name, values) in zip(panels, grid.items()):
        tried = ranking[name].tolist()
        values = [value for value in values if value in tried]
        best = [tried.index(value) for value in values]
        mean, low, high = (
            np.where(ranking["diverged"] > 0, np.nan, ranking[key])[best] for key in ("rmse", "low", "high")
        )
        axes.errorbar(range(len(values)), mean, (mean - low, high - mean), color=_LEARNED, marker="o", capsize=3)
        for place in np.flatnonzero(ranking["diverged"][best]):
            axes.text(place, 0.97, "diverged", color=_DIVERGED, transform=axes.get_xaxis_transform(), **_HANGING)
        axes.set_xticks(
            range(len(values)),
            [f"{value:g}" if isinstance(value, float) else str(value) for value in values],
            parse_math=False,
        )
        axes.set_xlim(-0.4, len(values) - 0.6)
        axes.set_xlabel(name, parse_math=False)
        _error_axis(axes, ranking["rmse"])
    panels[0].set_ylabel("mean RMSE, with 95% interval")
    return figure


def _error_axis(axes: Axes, errors: np.ndarray) -> None:
    positive = errors[errors > 0]
    if len(positive) and positive.max() > 10 * positive.min():
        axes.set_yscale("log")
        if positive.max() < 300 * positive.min():
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        # Plain labels spare loading the mathematics typesetter.
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(scratch, dpi=120, pil_kwargs={"compress_level": 3})


def draw_run(folder: Path, title: str, runs: Sequence[Scores]) -> None:
    """Write the plots that a run folder holds."""
    if any(len(run.curve["step"]) for run in runs):
        save(learning_curve(title, runs), folder / "curve.png")
    if runs and len(runs[0].trace.get("step", ())) > 1:
        save(predictions_over_returns(runs[0].trace), folder / "predictions.png")
