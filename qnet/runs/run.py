"""The outcome of training, in memory or read back from its folder."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from qnet.diagnostics import Diagnostic, fault
from qnet.experience.tables import write_table
from qnet.graph.network import Network
from qnet.runs.folder import Arrays, read_arrays, read_sealed, reading, write_sealed
from qnet.runs.scores import COUNTS, Scores, Table, plain, stacked
from qnet.runs.stored import RESULTS, RUN, reopen, weights_path

if TYPE_CHECKING:
    from qnet.runs.agent import Agent

Progress = Callable[[int, int | None], None]
"""Receives the work done and the total, if that is known."""


@dataclass(frozen=True)
class Plan:
    """What was asked of training."""

    steps: int | None = None
    """Of each run; None for a stream of unknown length."""
    runs: int = 1
    seed: int = 0
    score: tuple[str, ...] = ()
    data: str | None = None
    """The path of the log."""
    data_digest: str | None = None
    gym: str | None = None
    earlier_steps: int = 0
    """Those that the starting weights had learned from."""


@dataclass(frozen=True, eq=False)
class Run:
    """One or more runs of a network."""

    network: Network = field(repr=False)
    overrides: Mapping[str, Any] = field(repr=False)
    plan: Plan | None
    """None for an agent that was saved from its user's own loop."""
    folder: Path | None
    scores: tuple[Scores, ...] = ()
    against: Literal["truth", "returns"] | None = None
    steps_per_second: float = math.nan
    finished: bool = False
    findings: tuple[Diagnostic, ...] = field(default=(), repr=False)
    """What the checks found before training. A folder does not keep them; `qnet.check(folder)` finds them again."""
    states: Mapping[int, Arrays] = field(default_factory=dict, repr=False)
    """The weights of each run, where there is no folder."""

    def __fspath__(self) -> str:
        """A Run can stand wherever its folder can."""
        if self.folder is None:
            raise fault("usage", "this run has no folder", help="train it with `out=...`, or use its `agent()`")
        return str(self.folder)

    @property
    def rmse(self) -> list[float]:
        return [scores.rmse for scores in self.scores]

    @property
    def mean_rmse(self) -> list[float]:
        return [scores.mean_rmse for scores in self.scores]

    @property
    def curve(self) -> Table:
        """The learning curves of all runs as one table."""
        return self._of_all_runs("curve")

    @property
    def questions(self) -> Table:
        """The errors of all questions in all runs as one table."""
        return self._of_all_runs("questions")

    @property
    def pooled_questions(self) -> Table:
        """The errors of each question, pooled over the runs, and its counts of returns, summed over them."""
        if not self.scores:
            return {}
        tables = [scores.questions for scores in self.scores]
        errors = [name for name in tables[0] if name not in ("question", *COUNTS)]
        pooled = {name: np.sqrt(np.mean([table[name] ** 2 for table in tables], axis=0)) for name in errors}
        counts = {name: sum(table[name] for table in tables) for name in COUNTS if name in tables[0]}
        return {"question": tables[0]["question"], **pooled, **counts}

    @property
    def errors(self) -> dict[str, float]:
        """The RMSE of each scored question, pooled over the runs."""
        pooled = self.pooled_questions
        return dict(zip(pooled["question"].tolist(), pooled["rmse"].tolist())) if pooled else {}

    def weights(self, run: int = 0) -> Arrays:
        """The whole state of a run's learner, and under `run.` that of its world and scoring."""
        runs = self.plan.runs if self.plan else 1
        if not 0 <= run < runs:
            raise fault("run-folder", f"there is no run {run}: they go from 0 to {runs - 1}", file=self.folder)
        if run in self.states:
            return self.states[run]
        if self.folder is None or not weights_path(self.folder, run).exists():
            advice = "finish the training with --resume"
            raise fault("run-folder", f"run {run} has no saved weights", file=self.folder, help=advice)
        return read_arrays(weights_path(self.folder, run))

    def agent(self, run: int = 0) -> "Agent":
        """An agent with what one of the runs learned."""
        from qnet.runs.agent import Agent

        agent = Agent(self.network, self.overrides)
        weights = self.weights(run)
        with reading(weights_path(self.folder or Path(), run)):
            agent.restore(weights)
        return agent

    def as_json(self) -> dict[str, Any]:
        pooled = self.pooled_questions
        errors = [name for name in pooled if name != "question"]
        rows = zip(*(pooled[name].tolist() for name in pooled))
        return plain(
            {
                "rmse": self.rmse,
                "mean_rmse": self.mean_rmse,
                "steps_per_second": self.steps_per_second,
                "steps": [scores.steps for scores in self.scores],
                "seeds": [scores.seed for scores in self.scores],
                "against": self.against,
                "finished": self.finished,
                "out": self.folder and str(self.folder),
                "errors": {name: dict(zip(errors, values)) for name, *values in rows},
                "diagnostics": [found.as_json() for found in self.findings],
            }
        )

    def write_results(self, folder: Path) -> None:
        if self.scores:
            write_table(folder / "curve.csv", self.curve)
            write_table(folder / "questions.csv", self.questions)
        summary = {
            name: getattr(self, name) for name in ("rmse", "mean_rmse", "steps_per_second", "against", "finished")
        }
        write_sealed(folder / RESULTS, summary | {"runs": [vars(scores) for scores in self.scores]})

    def _of_all_runs(self, table: str) -> Table:
        first = self.plan.seed if self.plan else 0
        labels = [{"run": scores.seed - first, "seed": scores.seed} for scores in self.scores]
        return stacked([getattr(scores, table) for scores in self.scores], labels)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training or a sweep. `result` is the Run or Sweep so far, which its folder holds too."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return Interrupted, (self.result,)


def open_run(folder: str | os.PathLike[str]) -> Run:
    """Read a run folder. One that is still training, or was killed, has weights from its checkpoints but no scores."""
    folder = Path(folder)
    network, manifest = reopen(folder)
    with reading(RUN.manifest(folder)):
        saved = manifest["plan"]
        plan = saved and Plan(**saved | {"score": tuple(saved["score"])})
    results = {}
    if (folder / RESULTS).exists():
        with reading(folder / RESULTS):
            saved = read_sealed(folder / RESULTS)
            results = {
                "scores": tuple(map(Scores.from_json, saved["runs"])),
                "against": saved["against"],
                "steps_per_second": float(saved["steps_per_second"] or math.nan),
                "finished": bool(saved["finished"]),
            }
    return Run(network, manifest["network"]["set"], plan, folder, **results)
