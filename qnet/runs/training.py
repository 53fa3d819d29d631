"""Training several runs of a network at once, with checkpoints that a killed process can carry on from."""

import dataclasses
import functools
import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from qnet.diagnostics import QnetError
from qnet.runs.batches import evenly, open_batch
from qnet.runs.folder import Arrays, read_arrays, reading, write_arrays
from qnet.runs.parallel import Stopwatch, on_threads
from qnet.runs.run import Plan, Progress, Run
from qnet.runs.scores import Scores
from qnet.runs.stored import weights_path
from qnet.runs.trainer import Trainer
from qnet.runs.trials import Trial


def add_note(error: QnetError, note: str) -> None:
    first, *rest = error.diagnostics
    error.diagnostics = (dataclasses.replace(first, notes=(*first.notes, note)), *rest)


class Training:
    """A run's weights file is also its checkpoint: replacing that one file moves the run on as a whole."""

    def __init__(self, trainer: Trainer, plan: Plan, folder: Path | None, checkpoint_every: float) -> None:
        self.has_saved = False
        self._trainer, self._plan, self._folder, self._checkpoint_every = trainer, plan, folder, checkpoint_every
        self._scores: dict[int, Scores] = {}
        self._states: dict[int, Arrays] = {}
        self._steps = [0] * plan.runs
        self._resumed_at = [0] * plan.runs
        self._clock = Stopwatch()
        self._failed = False
        self._progress: Progress | None = None

    def put(self, run: int, state: Arrays) -> None:
        """Make `state` the checkpoint of a run."""
        if self._folder:
            write_arrays(weights_path(self._folder, run), state)
        else:
            self._states[run] = state

    def run(self, jobs: int | None = None, progress: Progress | None = None) -> Run:
        """After Ctrl-C, the Run so far."""
        self._progress = progress
        # JAX spreads a batch over its device, so batches take turns.
        module = self._trainer.module
        size, threads = (jobs or module.most_runs, 1) if module else (1, jobs)
        batches = evenly(range(self._plan.runs), size)
        try:
            if self._trainer.setup.is_stream:
                # Only the main thread wakes from a wait for input at Ctrl-C.
                self._train([0], threading.Event())
            else:
                on_threads((functools.partial(self._train, runs) for runs in batches), threads, self._tick)
        except KeyboardInterrupt:
            return self._outcome(finished=False)
        return self._outcome(finished=True)

    def _tick(self) -> None:
        if self._progress:
            self._progress(sum(self._steps), self._plan.steps and self._plan.steps * self._plan.runs)

    def _train(self, runs: Sequence[int], stop: threading.Event) -> None:
        try:
            self._carry_out(runs, stop)
        except QnetError:
            self._failed = True
            raise

    def _carry_out(self, runs: Sequence[int], stop: threading.Event) -> None:
        batch = open_batch([(self._trainer, self._plan.seed + run) for run in runs])
        trials = dict(zip(runs, batch.trials))
        for run, trial in trials.items():
            if self._folder and (path := weights_path(self._folder, run)).exists():
                with reading(path):
                    trial.restore(read_arrays(path))
            elif run in self._states:
                trial.restore(self._states[run])
            self._steps[run] = self._resumed_at[run] = trial.steps
        saved_at, is_stream = time.monotonic(), self._trainer.setup.is_stream
        try:
            with self._clock.running():
                for _ in batch.proceed(stop):
                    for position, error in batch.diverged.items():
                        raise self._in_run(runs[position], error)
                    for run, trial in trials.items():
                        self._steps[run] = trial.steps
                    if is_stream:
                        self._tick()
                    if self._folder and time.monotonic() - saved_at >= self._checkpoint_every:
                        self._save(trials)
                        saved_at = time.monotonic()
        except (KeyboardInterrupt, QnetError):
            # A file can be read again, but a stream's earlier lines are gone.
            if is_stream and self._steps[0] and not batch.diverged:
                self._finish(trials)
            raise
        if not self._failed:
            self._finish(trials)

    def _finish(self, trials: dict[int, Trial]) -> None:
        for trial in trials.values():
            trial.wind_up()
        self._save(trials)
        self._scores.update({run: trial.scores() for run, trial in trials.items()})

    def _save(self, trials: dict[int, Trial]) -> None:
        for run, trial in trials.items():
            self.put(run, trial.state())
            self.has_saved |= trial.steps > 0

    def _in_run(self, run: int, error: QnetError) -> QnetError:
        if self._plan.runs > 1:
            add_note(error, f"this is run {run}, with seed {self._plan.seed + run}")
        return error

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
