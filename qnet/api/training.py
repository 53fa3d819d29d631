"""Training, from a file to a run folder."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from qnet.api.files import Overrides
from qnet.diagnostics import Diagnostic, QnetError, fault
from qnet.reports.painter import painter
from qnet.runs.batches import Target, require_target
from qnet.runs.folder import remove_scratch, require_same
from qnet.runs.run import Interrupted, Plan, Progress, Run, open_run
from qnet.runs.setup import Data, File, Setup, WorldChoice, prepare, run_folder
from qnet.runs.stored import RUN, describe, store, weights_path

MOST_RUNS, MOST_STEPS, MOST_SEED = 100_000, 10**15, 2**62


def train(
    file: File,
    *,
    steps: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    out: str | Path | bool | None = None,
    world: WorldChoice = None,
    set: Overrides = None,
    data: Data = None,
    score: str | Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
    target: Target = "numba",
    jobs: int | None = None,
    checkpoint_every: float = 10.0,
    progress: Progress | None = None,
    notify: Callable[[Diagnostic], None] | None = None,
) -> Run:
    """Train `runs` runs (1 by default) with the seeds from `seed` (0) on.

    `out` is the run folder to write, or True for a new one under runs/; without it the Run stays in memory. With
    `resume`, carry on in that folder, or in `file` if it is one. `notify` gets the findings before training starts.
    With the `jax` target the runs go in batches, and `jobs` is the most runs in one.
    """
    require_one_of(resume=resume, overwrite=overwrite)
    require_target(target)
    asked = counts(steps=steps, runs=runs, seed=seed)
    if score:
        asked["score"] = as_names(score)
    keep = bool(out or resume)
    with painter() if keep else nullcontext(None) as paint:
        setup = prepare(file, world, set, data).checked()
        folder = Path(out) if isinstance(out, str | Path) else None
        if resume:
            folder = folder or run_folder(file) or RUN.latest(setup.stem)
        earlier = open_run(folder) if resume and folder and RUN.manifest(folder).exists() else None
        if run_folder(file):
            setup = _with_experience(setup, open_run(str(file)).plan)

        from qnet.runs.trainer import Trainer
        from qnet.runs.training import Training

        plan = dataclasses.replace((earlier and earlier.plan) or Plan(), **asked)
        trainer = Trainer(setup, plan.steps, plan.score, target)
        fingerprint = setup.log.fingerprint if setup.log and keep else None
        plan = dataclasses.replace(
            plan, steps=trainer.steps, data=setup.data_path, data_digest=fingerprint, gym=setup.gym
        )
        if setup.is_stream and (plan.runs > 1 or resume):
            raise fault("usage", "standard input can be read only once, so it allows one run and no resuming")
        if earlier and folder:
            _require_same_training(folder, earlier, setup, plan)
        elif keep:
            folder = RUN.claim(folder, setup.stem, overwrite=overwrite, spare=(file, data))
            store(folder, setup.network, setup.overrides, plan=dataclasses.asdict(plan))
        if notify:
            for found in trainer.findings:
                notify(found)

        try:
            run = Training(trainer, plan, folder, checkpoint_every).run(jobs, progress)
        except QnetError:
            if folder and not any(weights_path(folder, number).exists() for number in range(plan.runs)):
                RUN.discard(folder)
            raise
        if earlier and math.isnan(run.steps_per_second):
            run = dataclasses.replace(run, steps_per_second=earlier.steps_per_second)
        if folder and paint:
            run.write_results(folder)
            paint(folder, setup.stem, run.scores)
    if not run.finished:
        raise Interrupted(run)
    return run


def counts(**given: int | None) -> dict[str, Any]:
    """Those of `steps`, `runs` and `seed` that are given, as whole numbers within their limits."""
    limits = {"steps": (1, MOST_STEPS), "runs": (1, MOST_RUNS), "seed": (0, MOST_SEED)}
    for name, value in given.items():
        least, most = limits[name]
        if value is not None and not (least <= value <= most and value == int(value)):
            raise fault("usage", f"{name} must be a whole number from {least} to {most:,}, not {value}")
    return {name: int(value) for name, value in given.items() if value is not None}


def require_one_of(*, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise fault("usage", "resume and overwrite contradict each other")


def as_names(score: str | Sequence[str]) -> tuple[str, ...]:
    return (score,) if isinstance(score, str) else tuple(score)


def _with_experience(setup: Setup, plan: Plan | None) -> Setup:
    """A run folder's network on the log or environment that it was trained on, unless another log is given."""
    if setup.log or plan is None:
        return setup
    return setup.reading(plan.data) if plan.data else dataclasses.replace(setup, gym=plan.gym)


def _require_same_training(folder: Path, earlier: Run, setup: Setup, plan: Plan) -> None:
    if earlier.plan is None:
        raise fault("resume", "this folder holds a saved agent, and no training to carry on", file=folder)
    require_same(folder, describe(earlier.network, earlier.overrides), describe(setup.network, setup.overrides))
    # A log may have moved, as long as its contents are the same.
    require_same(folder, dataclasses.asdict(earlier.plan), dataclasses.asdict(plan) | {"data": earlier.plan.data})
    remove_scratch(folder)
