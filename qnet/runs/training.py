"""Training several runs of a network at once, with checkpoints that a killed process can carry on from."""

import dataclasses
import functools
import math
import threading
import time
from pathlib import Path

from qnet.diagnostics import QnetError
from qnet.learners.learner import Diverged
from qnet.runs.folder import Arrays, read_arrays, reading, write_arrays
from qnet.runs.parallel import Stopwatch, on_threads
from qnet.runs.run import Plan, Progress, Run
from qnet.runs.scores import Scores
from qnet.runs.stored import weights_path
from qnet.runs.trainer import Trainer


class Training:
    """A run's weights file is also its checkpoint: replacing that one file moves the run on as a whole."""

    def __init__(self, trainer: Trainer, plan: Plan, folder: Path | None, checkpoint_every: float) -> None:
        self._trainer, self._plan, self._folder, self._checkpoint_every = trainer, plan, folder, checkpoint_every
        self._scores: dict[int, Scores] = {}
        self._states: dict[int, Arrays] = {}
        self._steps = [0] * plan.runs
        self._resumed_at = [0] * plan.runs
        self._clock = Stopwatch()
        self._failed = False

    def run(self, jobs: int | None = None, progress: Progress | None = None) -> Run:
        """After Ctrl-C, the Run so far."""

        def tick() -> None:
            if progress:
                progress(sum(self._steps), self._plan.steps and self._plan.steps * self._plan.runs)

        try:
            on_threads((functools.partial(self._train, run) for run in range(self._plan.runs)), jobs, tick)
        except KeyboardInterrupt:
            return self._outcome(finished=False)
        return self._outcome(finished=True)

    def _train(self, run: int, stop: threading.Event) -> None:
        try:
            self._carry_out(run, stop)
        except QnetError as error:
            self._failed = True
            if isinstance(error, Diverged) and self._plan.runs > 1:
                found, note = error.diagnostics[0], f"this is run {run}, with seed {self._plan.seed + run}"
                error.diagnostics = (dataclasses.replace(found, notes=(*found.notes, note)),)
            raise

    def _carry_out(self, run: int, stop: threading.Event) -> None:
        trial = self._trainer.trial(self._plan.seed + run)
        path = self._folder and weights_path(self._folder, run)
        if path and path.exists():
            with reading(path):
                trial.restore(read_arrays(path))
        self._steps[run] = self._resumed_at[run] = trial.steps
        saved_at = time.monotonic()
        with self._clock.running():
            for _ in trial.proceed(stop):
                self._steps[run] = trial.steps
                if path and time.monotonic() - saved_at >= self._checkpoint_every:
                    write_arrays(path, trial.state())
                    saved_at = time.monotonic()
        if self._failed:
            return
        if path:
            write_arrays(path, trial.state())
        else:
            self._states[run] = trial.state()
        self._scores[run] = trial.scores()

    def _outcome(self, *, finished: bool) -> Run:
        steps, seconds = sum(self._steps) - sum(self._resumed_at), self._clock.seconds
        trainer = self._trainer
        return Run(
            trainer.setup.network,
            trainer.setup.overrides,
            self._plan,
            self._folder,
            scores=tuple(self._scores[run] for run in sorted(self._scores)),
            against="truth" if trainer.truth else "returns",
            steps_per_second=steps / seconds if steps else math.nan,
            finished=finished,
            findings=trainer.findings,
            states=self._states,
        )
