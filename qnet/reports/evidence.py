"""What a report says about one run folder: its state, its curve, its worst questions and some of its predictions."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.sentences import Wording, unroll
from qnet.diagnostics import QnetError
from qnet.reports.charts import Chart, Series, chart
from qnet.reports.tour import Tour
from qnet.runs.folder import reading
from qnet.runs.run import Run
from qnet.runs.scores import Scores, Table, scored_questions
from qnet.runs.setup import Setup
from qnet.runs.stored import weights_path

WORST, PANELS, SHOWN_STEPS = 10, 6, 60
_STRETCHES, _MOST_ANSWERS = 30, 4_000_000


class Spread(NamedTuple):
    low: Any
    median: Any
    high: Any


class Asked(NamedTuple):
    name: str
    meaning: str
    rmse: float
    naive: tuple[float, ...]
    """Against returns: the errors of the running mean and of "stays as it is"."""


class Panel(NamedTuple):
    question: Asked
    remark: str
    chart: Chart


def median_interval(values: NDArray[np.float64]) -> Spread:
    """Along the first axis, leaving out NaN: the median, and the order statistics that hold it with 95% confidence.

    This assumes nothing about the errors, which are skewed. With five values or fewer, it is their whole range.
    """
    from scipy.stats import binom

    ordered, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0, keepdims=True).clip(min=1)
    outside = (binom.ppf(0.025, counts, 0.5).astype(int) - 1).clip(min=0)
    ranks = outside, (counts - 1) // 2, counts // 2, counts - 1 - outside
    low, below, above, high = (np.take_along_axis(ordered, rank, axis=0)[0] for rank in ranks)
    return Spread(low, (below + above) / 2, high)


class Evidence:
    """A part that cannot be had, such as the predictions of a run without weights, becomes a note."""

    def __init__(self, run: Run) -> None:
        self.notes: list[str] = []
        self.stopped = run.plan is not None and not run.scores
        if self.stopped:
            try:
                run = _from_checkpoints(run)
            except QnetError as error:
                self.notes.append(f"Its checkpoints cannot be scored: {error.diagnostics[0].message}.")
        self.run, self.network = run, run.network
        self.against = run.against or "truth"
        self.seed = run.scores[0].seed if run.scores else None
        """Of the run whose predictions are shown."""
        self.replay = self._replay() if self.network.world and self.against == "truth" else None
        self.table = run.pooled_questions or self._replayed_errors()
        self.errors: dict[str, float] = (
            dict(zip(self.table["question"].tolist(), self.table["rmse"].tolist())) if self.table else {}
        )

    @property
    def status(self) -> str:
        if self.run.plan is None:
            return "saved agent"
        return "finished" if self.run.finished else "unfinished" if self.stopped else "interrupted"

    @cached_property
    def rmse(self) -> Spread | None:
        return median_interval(np.array(self.run.rmse)) if self.run.scores else None

    def curve(self, column: str, style: str, *, band: bool = True) -> Series:
        """At the steps of the longest run, over the runs that got so far."""
        curves = [scores.curve for scores in self.run.scores if len(scores.curve["step"])]
        steps = max((curve["step"] for curve in curves), key=lambda steps: steps[-1], default=np.empty(0))
        values = [np.interp(steps, curve["step"], curve[column], right=np.nan) for curve in curves]
        low, median, high = median_interval(np.array(values or [steps]))
        return Series(steps, median, style, (low, high) if band and len(curves) > 1 else None)

    @cached_property
    def ranked(self) -> list[str]:
        """The questions that have an error, the worst first."""
        known = (name for name, error in self.errors.items() if not math.isnan(error))
        return sorted(known, key=lambda name: -self.errors[name])

    @cached_property
    def worst(self) -> list[Asked]:
        return [self._asked(name) for name in self.ranked[:WORST]]

    @cached_property
    def wins(self) -> int:
        """Against returns: how many questions beat both naive forecasts."""
        return int((self.table["rmse"] < np.fmin(self.table["running_mean"], self.table["stays"])).sum())

    @cached_property
    def panels(self) -> list[Panel]:
        drawn = self._against_truth() if self.replay else self._against_returns()
        return [Panel(self._asked(name), remark, found) for name, remark, lines in drawn if (found := chart(lines))]

    def _against_truth(self) -> list[tuple[str, str, Sequence[Series]]]:
        """The worst questions, and then others at even ranks down to the best."""
        assert self.replay
        count, (answers, exact) = len(self.ranked), self.replay
        later = np.linspace(PANELS // 2 - 1, count - 1, PANELS // 2 + 1).round().astype(int).tolist()
        edges = np.arange(SHOWN_STEPS + 1).repeat(2)[1:-1]
        drawn: list[tuple[str, str, Sequence[Series]]] = []
        for rank in sorted({*range(PANELS // 2), *later} & {*range(count)}):
            at = self.network.positions[name := self.ranked[rank]]
            remark = {count - 1: "the best", 0: "the worst"}.get(rank, f"rank {rank + 1:,} from the worst")
            # Chosen by the truth alone, so that a rare event shows and the agent is neither flattered nor shamed.
            first = SHOWN_STEPS * int(exact[:, at].reshape(-1, SHOWN_STEPS).var(axis=1).argmax())
            styles = {"truth": exact[first:, at], "learned": answers[first:, at].astype(float)}
            lines = [Series(first + edges, values[:SHOWN_STEPS].repeat(2), style) for style, values in styles.items()]
            drawn.append((name, remark if count > 1 else "", lines))
        return drawn

    def _against_returns(self) -> list[tuple[str, str, Sequence[Series]]]:
        trace = self.run.scores[0].trace if self.run.scores else {}
        drawn: list[tuple[str, str, Sequence[Series]]] = []
        for name in dict.fromkeys(trace["question"].tolist()) if trace else ():
            steps, returns, answers = (
                trace[key][trace["question"] == name] for key in ("step", "return", "prediction")
            )
            drawn.append((name, "", [Series(steps, returns, "truth"), Series(steps, answers, "learned")]))
        return drawn

    def _asked(self, name: str) -> Asked:
        row = self.table["question"].tolist().index(name)
        naive = tuple(float(self.table[column][row]) for column in ("running_mean", "stays") if column in self.table)
        meaning = Wording(self.network, unroll(self.network, self.network.positions[name])).sentence()
        return Asked(name, meaning, self.errors[name], naive)

    def _replay(self) -> tuple[NDArray[np.float32], NDArray[np.float64]] | None:
        """The frozen agent's answers and the exact ones, [step, question], as the behaviour leads it."""
        stretches = min(_STRETCHES, 1 + _MOST_ANSWERS // (SHOWN_STEPS * len(self.network.questions)))
        number = self.seed - self.run.plan.seed if self.run.plan and self.seed is not None else 0
        try:
            tour = Tour(self.run, number)
            if tour.frames[0].exact is None:
                return None
            frames = [tour.act() for _ in range(stretches * SHOWN_STEPS)]
        except QnetError as error:
            self.notes.append(f"Its predictions cannot be replayed: {error.diagnostics[0].message}.")
            return None
        return np.array([frame.answers for frame in frames]), np.array([frame.exact for frame in frames])

    def _replayed_errors(self) -> Table:
        if not self.replay:
            return {}
        scored, (answers, exact) = scored_questions(self.network), self.replay
        self.notes.append(f"Its errors are measured on {len(answers):,} steps with frozen weights.")
        rmse = np.sqrt(np.mean((answers - exact) ** 2, axis=0))
        return {"question": np.array(list(scored)), "rmse": rmse[list(scored.values())]}


def _from_checkpoints(run: Run) -> Run:
    """A folder that is still training, was killed or diverged has no results, but its checkpoints hold its scores."""
    from qnet.learners.learner import Learner
    from qnet.runs.trainer import Trainer
    from qnet.runs.trials import Recording, Trial, TrialAgainstReturns

    network, plan, folder = run.network, run.plan, run.folder
    if plan is None or folder is None:
        return run
    trainer = Trainer(Setup(network, deep=False), plan.steps, plan.score) if network.world else None
    scores: list[Scores] = []
    for number in range(plan.runs):
        if (path := weights_path(folder, number)).exists():
            seed = plan.seed + number
            if trainer:
                trial: Trial = trainer.trial(seed)
            else:
                learner, scored = Learner(network, seed), scored_questions(network, plan.score)
                trial = TrialAgainstReturns(network, learner, seed, plan.steps, scored, Recording(lambda _: iter(())))
            with reading(path):
                trial.restore(run.weights(number))
            scores.append(trial.scores())
    return dataclasses.replace(run, scores=tuple(scores), against="truth" if trainer and trainer.truth else "returns")
