"""Sweeps as the papers ran them: choose step sizes on some seeds, and measure on others."""

import hashlib
import itertools
import json
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

import qnet

ROOT = Path(__file__).resolve().parents[2]
TUNING_SEED = 1000

T = TypeVar("T")
Grid = Mapping[str, Sequence[Any]]
Metric = Callable[[qnet.Scores], float]


def pooled(share: float) -> Metric:
    """The RMSE over the last `share` of the steps."""
    return lambda scores: math.sqrt(np.mean(_last(scores.curve["rmse"], share) ** 2))


def stepwise(share: float) -> Metric:
    """The mean of each step's RMSE over the last `share` of the steps, as papers on GVF networks report."""
    return lambda scores: float(np.mean(_last(scores.curve["mean_rmse"], share)))


def _last(curve: np.ndarray, share: float) -> np.ndarray:
    return curve[-round(len(curve) * share) :]


@dataclass(frozen=True)
class Task:
    """A network in a world, and how a run of it is scored."""

    file: str
    steps: int
    metric: Metric
    set: Mapping[str, Any] = field(default_factory=dict)
    world: str | None = None
    score: tuple[str, ...] = ()
    bare: bool = False
    """Leave out the file's `answers` and `learn` blocks, which gives the default learner."""

    def using(self, changes: Mapping[str, Any]) -> "Task":
        return Task(**vars(self) | {"set": {**self.set, **changes}})

    @property
    def source(self) -> qnet.Source:
        text = (ROOT / self.file).read_text(encoding="utf-8")
        if self.bare:
            text = re.sub(r"^(answers|learn)\b[^{\n]*\{[^}]*\}", "", text, flags=re.MULTILINE)
        return qnet.Source(self.file, text)

    @property
    def options(self) -> dict[str, Any]:
        return {"steps": self.steps, "set": self.set, "world": self.world, "score": self.score}


@dataclass(frozen=True)
class Result:
    """The runs of one setting."""

    task: Task
    finished: Sequence[qnet.Scores]
    diverged: int = 0

    @property
    def errors(self) -> np.ndarray:
        return np.array([self.task.metric(scores) for scores in self.finished])

    @property
    def error(self) -> float:
        """The mean over the runs that did not diverge."""
        return float(self.errors.mean()) if self.finished else math.inf

    @property
    def step(self) -> float:
        return self.task.set["learn.step"]

    def curve(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """The steps, and the mean learning curve."""
        if not self.finished:
            return np.empty(0), np.empty(0)
        return self.finished[0].curve["step"], np.mean([scores.curve[column] for scores in self.finished], axis=0)

    def __str__(self) -> str:
        if not self.finished:
            return "diverged"
        return number(self.error) + (f" ({self.diverged} diverged)" if self.diverged else "")


def number(value: float) -> str:
    """Three decimals, or two significant digits where that is more."""
    return f"{value:.3f}" if value >= 0.01 or value == 0 else f"{value:.{1 - math.floor(math.log10(value))}f}"


class Lab:
    """Keeps every sweep in a folder of its own, so that a repeated command trains only what is missing."""

    def __init__(self, size: Literal["quick", "standard", "full"], folder: Path, jobs: int | None) -> None:
        self.size, self._folder, self._jobs = size, folder, jobs
        self._seconds: dict[Path, float] = {}

    def pick(self, quick: T, standard: T, full: T | None = None) -> T:
        return {"quick": quick, "standard": standard, "full": standard if full is None else full}[self.size]

    def measure(self, task: Task, runs: int) -> Result:
        return self._sweep(task, {}, runs, 0)[()]

    def chosen(self, task: Task, over: Grid, tune: Grid, tuning_runs: int) -> dict[Any, Task]:
        """For each point of `over`, the best point of `tune`. A key is a tuple unless `over` has exactly one name."""
        trials = self._sweep(task, {**over, **tune}, tuning_runs, TUNING_SEED)
        tasks = {}
        for point in itertools.product(*over.values()):
            rivals = [result for setting, result in trials.items() if setting[: len(point)] == point]
            best = min(rivals, key=lambda result: (result.diverged, result.error))
            tasks[point[0] if len(point) == 1 else point] = best.task
        return tasks

    def tuned(self, task: Task, over: Grid, tune: Grid, runs: int, tuning_runs: int) -> dict[Any, Result]:
        """The chosen settings, measured on other seeds than those that chose them."""
        return {point: self.measure(best, runs) for point, best in self.chosen(task, over, tune, tuning_runs).items()}

    def train(self, task: Task) -> qnet.Run:
        """One run that keeps its weights."""
        with self._kept(task, "train") as folder:
            return qnet.train(task.source, **task.options, out=folder, resume=True)

    def take_seconds(self) -> float:
        """The processor time that the results asked for since the last call took, whenever they were trained."""
        seconds, self._seconds = sum(self._seconds.values()), {}
        return seconds

    def _sweep(self, task: Task, grid: Grid, runs: int, seed: int) -> dict[tuple[Any, ...], Result]:
        with self._kept(task, "sweep", *grid) as folder:
            sweep = qnet.sweep(task.source, grid, **task.options, runs=runs, seed=seed, out=folder, jobs=self._jobs)
        results = {}
        for place, point in enumerate(itertools.product(*grid.values())):
            outcomes = sweep.outcomes[place * runs : (place + 1) * runs]
            finished = [each.scores for each in outcomes if each.diverged is None]
            results[point] = Result(task.using(dict(zip(grid, point))), finished, runs - len(finished))
        return results

    @contextmanager
    def _kept(self, task: Task, *purpose: str) -> Iterator[Path]:
        """A folder for the work, beside a note of the processor time that has gone into it."""
        identity = json.dumps([task.source.text, task.options, purpose], sort_keys=True)
        folder = self._folder / f"{Path(task.file).stem}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
        note = folder.with_suffix(".seconds")
        self._folder.mkdir(parents=True, exist_ok=True)
        seconds = float(note.read_text()) if note.exists() else 0.0
        began, before = time.process_time(), _results_in(folder)
        try:
            yield folder
        finally:
            if _results_in(folder) != before:
                seconds += time.process_time() - began
                note.write_text(f"{seconds:.2f}")
            self._seconds[folder] = seconds


def _results_in(folder: Path) -> int:
    return len(list(folder.rglob("*.json")))
