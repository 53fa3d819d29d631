"""The results of a sweep: every run of every setting, and their ranking."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qnet.runs.scores import Scores, Table, plain, stacked

_CONFIDENCE = 0.95
_RUN_COLUMNS = ("run", "seed", "status", "steps", "rmse", "mean_rmse", "curve_rmse", "question")
_RANK_COLUMNS = ("rank", "runs", "diverged", "rmse", "low", "high", "median")


@dataclass(frozen=True, eq=False)
class Outcome:
    """One run of one setting."""

    setting: Mapping[str, Any]
    run: int
    scores: Scores
    """A run that diverged has the step where it did, NaN as its errors and an empty curve."""
    diverged: str | None = None
    """The question whose answer diverged."""

    @property
    def curve_rmse(self) -> float:
        """The mean of the learning curve, which rewards learning early."""
        errors = self.scores.curve["rmse"]
        errors = errors[~np.isnan(errors)]
        return float(errors.mean()) if len(errors) and self.diverged is None else math.nan


@dataclass(frozen=True, eq=False)
class Sweep:
    grid: Mapping[str, Sequence[Any]]
    """The values of each swept name. A param that is named like a column of the tables is `param.NAME` here."""
    outcomes: tuple[Outcome, ...] = field(repr=False)
    """In the order of the grid, the last name varying fastest, and then by run."""
    folder: Path | None = None
    finished: bool = True
    reused: int = 0
    """How many of the runs an earlier call had finished."""

    @cached_property
    def table(self) -> Table:
        """One row per run."""
        rows = [
            (
                *each.setting.values(),
                each.run,
                each.scores.seed,
                "ok" if each.diverged is None else "diverged",
                each.scores.steps,
                each.scores.rmse,
                each.scores.mean_rmse,
                each.curve_rmse,
                each.diverged or "",
            )
            for each in self.outcomes
        ]
        return _columns([*self.grid, *_RUN_COLUMNS], rows)

    @cached_property
    def ranking(self) -> Table:
        """One row per setting: those that diverged least first, then by the mean `rmse` of the runs that did not.

        `low` and `high` bound the mean with 95% confidence, by Student's t.
        """
        groups: dict[tuple[Any, ...], list[Outcome]] = {}
        for each in self.outcomes:
            groups.setdefault(tuple(each.setting.values()), []).append(each)
        rows = [
            (*setting, len(runs), sum(each.diverged is not None for each in runs), *_summary(runs))
            for setting, runs in groups.items()
        ]
        size = len(self.grid)
        rows.sort(key=lambda row: (row[size + 1] / row[size], np.nan_to_num(row[size + 2], nan=np.inf)))
        return _columns(["rank", *self.grid, *_RANK_COLUMNS[1:]], [(n, *row) for n, row in enumerate(rows, 1)])

    @property
    def best(self) -> dict[str, Any]:
        """The setting that ranks first."""
        return {name: self.ranking[name].tolist()[0] for name in self.grid}

    @cached_property
    def curves(self) -> Table:
        """The learning curves of all runs as one table."""
        labels = [{**each.setting, "run": each.run, "seed": each.scores.seed} for each in self.outcomes]
        columns = [set(each.scores.curve) for each in self.outcomes]
        shared = [name for name in self.outcomes[0].scores.curve if all(name in c for c in columns)] if columns else []
        return stacked([{name: each.scores.curve[name] for name in shared} for each in self.outcomes], labels)

    def runs_of(self, setting: Mapping[str, Any]) -> list[Outcome]:
        """The runs whose setting has these values."""
        return [each for each in self.outcomes if all(each.setting[name] == setting[name] for name in setting)]

    def as_json(self) -> dict[str, Any]:
        def records(table: Table) -> list[dict[str, Any]]:
            return [dict(zip(table, row)) for row in zip(*plain(list(table.values())))]

        about = {"finished": self.finished, "reused": self.reused, "out": self.folder and str(self.folder)}
        return {"ranking": records(self.ranking), "runs": records(self.table), **about}


def column_name(swept: str) -> str:
    return f"param.{swept}" if swept in {*_RUN_COLUMNS, *_RANK_COLUMNS, "step", "stays", "running_mean"} else swept


def _summary(runs: Sequence[Outcome]) -> tuple[float, float, float, float]:
    from scipy.special import stdtrit

    errors = np.array([each.scores.rmse for each in runs if math.isfinite(each.scores.rmse)])
    if len(errors) < 2:
        only = float(errors[0]) if len(errors) else math.nan
        return only, math.nan, math.nan, only
    margin = stdtrit(len(errors) - 1, (1 + _CONFIDENCE) / 2) * errors.std(ddof=1) / math.sqrt(len(errors))
    return errors.mean(), max(0.0, errors.mean() - margin), errors.mean() + margin, float(np.median(errors))


def _columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Table:
    return {name: np.array([row[position] for row in rows]) for position, name in enumerate(names)}
