"""Sweeps: many runs of each setting in a grid."""

import dataclasses
import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from qnet import __version__
from qnet.api.files import Overrides
from qnet.api.training import as_names, counts, require_one_of
from qnet.diagnostics import Diagnostic, QnetError, Source, fault
from qnet.experience.tables import require_table_name, write_table
from qnet.language.elaborate import load_source
from qnet.runs.batches import Target, require_target
from qnet.runs.bench import Bench, Job, Record, Setting, identity, run_here, run_on_cluster
from qnet.runs.folder import Format, digest, protect, read_sealed, reading, require_same, write_sealed
from qnet.runs.run import Interrupted, Progress
from qnet.runs.scores import Scores, plain, scored_questions
from qnet.runs.setup import GYM, Data, WorldChoice, prepare, run_folder
from qnet.runs.stored import world_digest
from qnet.runs.sweep import Outcome, Sweep, column_name
from qnet.worlds.world import World

MOST_SETTINGS, MOST_JOBS = 10_000, 100_000

SWEEP = Format("sweep", 1, r"finished|(runs|ranking|curves)\.csv|sensitivity\.png")


def sweep(
    file: str | Path | Source,
    grid: Mapping[str, Iterable[Any]],
    *,
    runs: int = 1,
    steps: int | None = None,
    seed: int = 0,
    out: str | Path | bool | None = None,
    table: str | Path | None = None,
    world: WorldChoice = None,
    set: Overrides = None,
    data: Data = None,
    score: str | Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
    target: Target = "numba",
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    notify: Callable[[Diagnostic], None] | None = None,
) -> Sweep:
    """Train every combination of the grid's values `runs` times, with the seeds from `seed` on.

    The grid's names are those of `set`, or `world`. `out` is the folder to write, or True for a new one under runs/.
    Runs that the folder already holds are not repeated; `resume` finds the last folder under runs/.
    """
    require_one_of(resume=resume, overwrite=overwrite)
    require_target(target, here=not cluster)
    given, score = counts(steps=steps, runs=runs, seed=seed, jobs=jobs), as_names(score or ())
    steps, runs, seed, jobs = given.get("steps"), given.get("runs", 1), given.get("seed", 0), given.get("jobs")
    if run_folder(file):
        raise fault(
            "usage", "a sweep needs a .qnet file", file=file, help="a run folder has its source in network.qnet"
        )
    if isinstance(data, str) and data == "-":
        raise fault("usage", "standard input can be read only once, so a sweep needs a file")
    protect(table, file, world, data)
    require_table_name(table or "-")
    source = file if isinstance(file, Source) else load_source(file)
    values = {name: _distinct(name, choices) for name, choices in grid.items()}
    size = math.prod(map(len, values.values()))
    if size > MOST_SETTINGS or size * runs > MOST_JOBS:
        limits = f"{MOST_SETTINGS:,} settings and {MOST_JOBS:,} runs in all"
        raise fault("limit", f"this sweep has {size:,} settings of {runs:,} runs, and the limits are {limits}")
    points = [dict(zip(values, point)) for point in itertools.product(*values.values())]
    settings, data_digest = _settings(source, points, world, set or {}, data, steps, score, target, notify)

    work = {"steps": steps, "score": score, "data_digest": data_digest}
    labels = {column_name(name): _labels(choices) for name, choices in values.items()}
    folder = None
    if out or resume:
        named = world.name if isinstance(world, World) else world and str(world)
        fixed = work | {"source_digest": digest(source.text), "world": named, "set": set or {}}
        folder = _open_folder(
            out, Path(source.name).stem, fixed, resume=resume, overwrite=overwrite, spare=(file, data)
        )
        SWEEP.write(
            folder, fixed | {"qnet": __version__, "file": source.name, "grid": labels, "runs": runs, "seed": seed}
        )
    records = _Records(folder, [digest(each.identity, json.dumps(work))[:20] for each in settings])
    every = [Job(number, seed + run) for number in range(size) for run in range(runs)]
    waiting = [job for job in every if not records.recall(job)]

    def tick() -> None:
        if progress:
            progress(len(records.done), len(every))

    bench = Bench(source, settings, data, steps, score, target)
    batches = bench.batches(waiting, jobs)
    try:
        if cluster and waiting:
            run_on_cluster(bench, batches, records.keep, tick, cluster)
        else:
            run_here(bench, batches, records.keep, tick, jobs)
    except KeyboardInterrupt:
        interrupted = True
    except QnetError:
        if folder and not records.any_stored:
            SWEEP.discard(folder)
        raise
    else:
        interrupted = False
    named_points = [dict(zip(labels, point)) for point in itertools.product(*labels.values())]
    outcomes = tuple(
        Outcome(named_points[job.setting], job.seed - seed, *records.done[job]) for job in every if job in records.done
    )
    result = Sweep(labels, outcomes, folder, len(outcomes) == len(every), len(every) - len(waiting))
    _write(result, Path(source.name).stem)
    if folder and outcomes:
        result = dataclasses.replace(result, folder=SWEEP.settle(folder))
    if table and outcomes:
        write_table(table, result.table)
    if interrupted:
        raise Interrupted(result)
    return result


def _distinct(name: str, choices: Iterable[Any]) -> list[Any]:
    single = isinstance(choices, str) or not isinstance(choices, Iterable)
    values = [choices] if single else list(itertools.islice(choices, MOST_SETTINGS + 1))
    if not values:
        raise fault("usage", f"the grid has no values for `{name}`")
    values = [str(value) if isinstance(value, Path) else plain(value) for value in values]
    return list(dict(zip(_labels(values), values)).values())


def _labels(values: Sequence[Any]) -> list[Any]:
    """A column's values in the tables: numbers if all of them are, and else text."""
    texts = [value.name if isinstance(value, World) else str(value) for value in values]
    if all(isinstance(value, bool) for value in values):
        return list(values)
    for kind in (int, float):
        try:
            return [kind(text) for text in texts]
        except ValueError:
            continue
    return texts


def _settings(
    source: Source,
    points: Sequence[Mapping[str, Any]],
    world: WorldChoice,
    overrides: Mapping[str, Any],
    data: Data,
    steps: int | None,
    score: Sequence[str],
    target: Target,
    notify: Callable[[Diagnostic], None] | None,
) -> tuple[list[Setting], str | None]:
    """Check every setting before any of them trains. Also gives the log's fingerprint."""
    from qnet.runs.jax_module import JaxModule
    from qnet.runs.trainer import planned_steps
    from qnet.runs.training import add_note

    settings, fingerprint = [], None
    worlds: dict[tuple[str, str], World] = {}
    shown: set[str] = set()
    for point in points:
        changes = {**overrides, **{name: value for name, value in point.items() if name != "world"}}
        try:
            setup = prepare(source, point.get("world", world), changes, data).checked(deep=False)
            scored_questions(setup.network, score)
            planned = planned_steps(setup, steps)
        except QnetError as error:
            if point:
                add_note(error, "in the setting " + ", ".join(f"{name}={value}" for name, value in point.items()))
            raise
        for found in setup.findings:
            if notify and found.message not in shown:
                shown.add(found.message)
                notify(found)
        # Settings share one copy of each world, which then travels to a cluster once.
        tables = setup.network.world
        place = worlds.setdefault((tables.name, world_digest(tables)), tables) if tables else None
        setting = Setting(f"{GYM}{setup.gym}" if setup.gym else place, changes, identity(setup))
        if target == "jax":
            module = JaxModule(setup, planned)
            setting = setting._replace(structure=module.structure, most_runs=module.most_runs)
        settings.append(setting)
        fingerprint = fingerprint or (setup.log.fingerprint if setup.log else None)
    return settings, fingerprint


def _open_folder(
    out: object, stem: str, fixed: Mapping[str, Any], *, resume: bool, overwrite: bool, spare: Iterable[object]
) -> Path:
    folder = Path(out) if isinstance(out, str | Path) else SWEEP.latest(f"{stem}-sweep") if resume else None
    if folder is None or overwrite or not SWEEP.manifest(SWEEP.newest(folder)).exists():
        return SWEEP.claim(folder, f"{stem}-sweep", overwrite=overwrite, spare=spare)
    saved = SWEEP.read(folder := SWEEP.newest(folder))
    if (version := saved.get("qnet")) != __version__:
        message = f"cannot carry on here: its runs were made by qnet {version}, and this is qnet {__version__}"
        advice = "results may differ between versions, so use that one, choose another folder, or add --overwrite"
        raise fault("resume", message, file=folder, help=advice)
    require_same(folder, saved, fixed)
    return folder


class _Records:
    """Finished runs, each in a file named by all that decides its result, so that a wider grid can reuse them."""

    def __init__(self, folder: Path | None, keys: Sequence[str]) -> None:
        self._folder, self._keys = folder, keys
        self.done: dict[Job, tuple[Scores, str | None]] = {}

    @property
    def any_stored(self) -> bool:
        """Those of an earlier grid count too."""
        return bool(self._folder and any(self._folder.glob("finished/*.json")))

    def recall(self, job: Job) -> bool:
        if (path := self._path(job)) and path.exists():
            with reading(path):
                self._hold(job, read_sealed(path))
        return job in self.done

    def keep(self, job: Job, record: Record) -> None:
        if path := self._path(job):
            write_sealed(path, record)
        self._hold(job, record)

    def _hold(self, job: Job, record: Record) -> None:
        self.done[job] = Scores.from_json(record["scores"]), record["diverged"]

    def _path(self, job: Job) -> Path | None:
        return self._folder and self._folder / "finished" / f"{self._keys[job.setting]}-{job.seed}.json"


def _write(result: Sweep, title: str) -> None:
    if result.folder and result.outcomes:
        from qnet.reports import plots

        for name, columns in (("runs", result.table), ("ranking", result.ranking), ("curves", result.curves)):
            write_table(result.folder / f"{name}.csv", columns)
        if result.grid:
            plots.save(plots.sensitivity(title, result.grid, result.ranking), result.folder / "sensitivity.png")
