"""Training, from a file to a run folder."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from shlex import quote
from typing import Any

from qnet.api.files import Overrides
from qnet.diagnostics import Diagnostic, QnetError, fault
from qnet.reports.painter import painter
from qnet.runs.batches import Target, require_target
from qnet.runs.folder import remove_scratch, require_same
from qnet.runs.run import Interrupted, Plan, Progress, Run, open_run
from qnet.runs.setup import Data, File, Setup, WorldChoice, prepare, run_folder
from qnet.runs.stored import RESULTS, RUN, describe, starting_state, store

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
    `resume`, carry on in that folder, or in `file` if it is one. Without it, a run folder as `file` gives
    the starting weights of a further run. `notify` gets the findings before training starts. With the `jax` target
    the runs go in batches, and `jobs` is the most runs in one.
    """
    require_one_of(resume=resume, overwrite=overwrite)
    require_target(target)
    asked, jobs = counts(steps=steps, runs=runs, seed=seed), counts(jobs=jobs).get("jobs")
    if score:
        asked["score"] = as_names(score)
    keep = bool(out or resume)
    with painter() if keep else nullcontext(None) as paint:
        folder, given = Path(out) if isinstance(out, str | Path) else None, run_folder(file)
        if resume and given and folder in (None, given):
            file = folder = given = RUN.newest(given)
        setup = prepare(file, world, set, data)
        if resume and (folder := folder or RUN.latest(setup.stem)):
            folder = RUN.newest(folder)
        earlier = open_run(folder) if resume and folder and RUN.manifest(folder).exists() else None
        origin = open_run(given) if given else None
        setup = (_with_experience(setup, origin) if origin else setup).checked()

        from qnet.runs.trainer import Trainer
        from qnet.runs.training import Training, add_note

        if earlier:
            plan = dataclasses.replace(earlier.plan or Plan(), **asked)
        else:
            plan = _further_plan(origin, asked) if origin else Plan(**asked)
        trainer = Trainer(setup, plan.steps, plan.score, target)
        fingerprint = setup.log.fingerprint if setup.log and (keep or origin) else None
        plan = dataclasses.replace(
            plan, steps=trainer.steps, data=setup.data_path, data_digest=fingerprint, gym=setup.gym
        )
        if setup.is_stream and (plan.runs > 1 or resume):
            raise fault("usage", "standard input can be read only once, so it allows one run and no resuming")
        if earlier and folder:
            _require_same_training(folder, earlier, setup, plan)
        elif keep:
            folder = RUN.claim(folder, setup.stem, overwrite=overwrite, spare=(file, data))

        training = Training(trainer, plan, folder, checkpoint_every)
        try:
            if origin and not earlier:
                trainer.findings += (_further_note(origin, plan),)
                with_world = bool(setup.network.world and origin.plan and origin.plan.seed == plan.seed)
                for number in range(plan.runs):
                    training.put(number, starting_state(origin.weights(number), with_world=with_world))
            if folder and not earlier:
                store(folder, setup.network, setup.overrides, plan=dataclasses.asdict(plan))
            if notify:
                for found in trainer.findings:
                    notify(found)
            run = training.run(jobs, progress)
        except QnetError as error:
            if folder and not (training.has_saved or (earlier and any(folder.glob("weights-*.npz")))):
                RUN.discard(folder)
            elif folder and RUN.destination(folder) != folder:
                add_note(error, f"the earlier run is kept, and this one's last checkpoint is in {folder}")
            raise
        if earlier and math.isnan(run.steps_per_second):
            run = dataclasses.replace(run, steps_per_second=earlier.steps_per_second)
        if folder and paint:
            run.write_results(folder)
            paint(folder, setup.stem, run.scores)
            if training.has_saved:
                run = dataclasses.replace(run, folder=RUN.settle(folder))
    if not run.finished:
        raise Interrupted(run)
    return run


def counts(**given: int | None) -> dict[str, Any]:
    """Those of `steps`, `runs`, `jobs` and `seed` that are given, as whole numbers within their limits."""
    limits = {"steps": (1, MOST_STEPS), "runs": (1, MOST_RUNS), "jobs": (1, MOST_RUNS), "seed": (0, MOST_SEED)}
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


def _with_experience(setup: Setup, origin: Run) -> Setup:
    """A run folder's network on the log or environment that it was trained on, unless another log is given."""
    if setup.log and setup.network.world:
        advice = "to go on learning from a log, use `qnet predict RUN --data LOG --learn --save NEW`"
        raise fault("usage", "this run has its own world, which a log cannot replace", file=origin.folder, help=advice)
    plan = origin.plan or Plan()
    if setup.log or setup.network.world:
        return setup
    if plan.gym:
        return dataclasses.replace(setup, gym=plan.gym)
    if not (plan.data and Path(plan.data).exists()):
        lack = f"the log of this run is no longer at {plan.data}" if plan.data else "this run did not learn from a file"
        raise fault("file", lack, file=origin.folder, help="give a log with --data")
    return setup.reading(plan.data)


def _further_plan(origin: Run, asked: Mapping[str, Any]) -> Plan:
    """Each of `origin`'s runs goes on. A world does too, but an environment needs a new seed not to repeat itself."""
    before = origin.plan or Plan()
    seed = before.seed + (before.runs if before.gym else 0)
    plan = dataclasses.replace(Plan(runs=before.runs, seed=seed, score=before.score), **asked)
    if plan.runs > before.runs:
        message = f"{plan.runs:,} runs cannot carry on from the weights of {before.runs:,}"
        advice = "to start from new weights, train the folder's network.qnet"
        raise fault("usage", message, file=origin.folder, help=advice)
    if plan.runs > 1 and not origin.finished:
        raise fault("resume", "this training has not finished", file=origin.folder, help="finish it with --resume")
    return dataclasses.replace(plan, earlier_steps=max(0, int(origin.weights()["events"]) - 1))


def _further_note(origin: Run, plan: Plan) -> Diagnostic:
    message = f"training starts from the weights in {origin.folder}, which have had {plan.earlier_steps:,} steps"
    if plan.data_digest and origin.plan and plan.data_digest == origin.plan.data_digest:
        message += " of this same log, so the scores will flatter"
    return Diagnostic("further", message, severity="note")


def _require_same_training(folder: Path, earlier: Run, setup: Setup, plan: Plan) -> None:
    further = f"to train it further, into a new folder: qnet train {quote(str(folder))} --steps N"
    if earlier.plan is None:
        raise fault("resume", "this folder holds a saved agent, and no training to resume", file=folder, help=further)
    require_same(folder, describe(earlier.network, earlier.overrides), describe(setup.network, setup.overrides))
    # A log may have moved, as long as its contents are the same.
    asked = dataclasses.asdict(plan) | {"data": earlier.plan.data}
    require_same(folder, dataclasses.asdict(earlier.plan), asked, advice=further if earlier.finished else "")
    remove_scratch(folder)
    if not earlier.finished:
        # The next checkpoint would leave these scores behind.
        (folder / RESULTS).unlink(missing_ok=True)
