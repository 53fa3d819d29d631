"""One experiment's part of the page: text, tables, figures, and claims with computed verdicts."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from lab import Result
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

COLOURS = ("#1f6fb2", "#d9822b", "#2a9d6f", "#c0392b", "#7a3fb5", "#8c6d31", "#d96bb0")
DEFAULT = "default learner"


class Claim(NamedTuple):
    published: str
    holds: bool
    found: str
    """With the published rule."""
    default: str = ""


class Section:
    def __init__(self, name: str, title: str, figures: Path) -> None:
        self.name, self.title, self._figures = name, title, figures
        self.blocks: list[str] = []
        self.claims: list[Claim] = []
        self.seconds = 0.0

    def say(self, text: str) -> None:
        self.blocks.append(paragraph(text))

    def table(self, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
        self.blocks.append(table(header, rows))

    def judge(self, *claims: Claim) -> None:
        self.claims += claims
        rows = [(c.published, c.found, "holds" if c.holds else "**differs**", c.default) for c in claims]
        self.table(["published", "qnet, published rule", "verdict", f"qnet, {DEFAULT}"], rows)

    def image(self, description: str, suffix: str = "") -> Path:
        """Show an image, which the caller writes to the path."""
        path = self._figures / f"{self.name}{suffix}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        self.blocks.append(f"![{description}]({self._figures.name}/{path.name})")
        return path

    def figure(self, figure: Figure, description: str) -> None:
        figure.savefig(self.image(description), dpi=100)


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 120, break_long_words=False, break_on_hyphens=False)


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    head, *body = ("| " + " | ".join(map(str, row)) + " |" for row in [header, *rows])
    return "\n".join([head, "|---" * len(header) + "|", *body])


def count(steps: float) -> str:
    return EngFormatter(sep="")(float(f"{steps:.3g}")) if np.isfinite(steps) else "never"


def listed(values: Iterable[Any]) -> str:
    return ", ".join(map(str, values))


def method(steps: int, runs: int, tuning_runs: int, choices: str) -> str:
    seeds = "1 other seed" if tuning_runs == 1 else f"{tuning_runs} other seeds"
    return (
        f"Runs have {count(steps)} steps, and each value is from {runs} of them, at the best of {choices} on {seeds}."
    )


def panels(*titles: str, error: str = "RMSE") -> tuple[Figure, list[Axes]]:
    """Side by side, on one logarithmic axis of errors."""
    figure = Figure((3.2 + 3.4 * len(titles), 3.5), layout="constrained")
    row = list(figure.subplots(1, len(titles), sharey=True, squeeze=False)[0])
    for axes, title in zip(row, titles):
        axes.set(title=title, yscale="log")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    row[0].set_ylabel(error)
    return figure, row


def draw_curves(axes: Axes, results: Mapping[str, Result], column: str = "rmse") -> None:
    for (label, result), colour in zip(results.items(), COLOURS):
        style = {"color": "black", "ls": "--"} if label.startswith(DEFAULT) else {"color": colour}
        axes.plot(*result.curve(column), label=label, lw=1.2, **style)
    label_steps(axes)


def label_steps(axes: Axes) -> None:
    axes.set_xlabel("steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def draw_lines(axes: Axes, lines: Mapping[str, Mapping[Any, Result]], across: str, doubling: bool = False) -> None:
    """Mean errors along a setting, with a dot for every run."""
    for (label, results), colour in zip(lines.items(), COLOURS):
        axes.plot(list(results), [each.error for each in results.values()], "o-", color=colour, label=label, ms=4)
        for place, each in results.items():
            axes.plot([place] * len(each.errors), each.errors, ".", color=colour, ms=3, alpha=0.4)
    places = sorted({place for results in lines.values() for place in results})
    axes.set(xlabel=across, xscale="log" if doubling else "linear")
    axes.set_xticks(places, [str(place) for place in places])
    axes.xaxis.set_minor_locator(NullLocator())


def draw_level(axes: Axes, result: Result, label: str = DEFAULT) -> None:
    axes.axhline(result.error, color="black", ls="--", lw=1.2, label=label)


def with_legend(figure: Figure) -> Figure:
    entries = {label: line for axes in figure.axes for line, label in zip(*axes.get_legend_handles_labels())}
    figure.legend(entries.values(), entries, loc="outside right center", frameon=False)
    return figure
