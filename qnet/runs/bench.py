"""Carrying out the runs of a sweep, on this machine's cores or on a Dask cluster."""

import dataclasses
import functools
import json
import math
import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qnet import __version__
from qnet.diagnostics import Source, fault
from qnet.runs.batches import Target, evenly, open_batch
from qnet.runs.folder import digest
from qnet.runs.parallel import cores, on_threads
from qnet.runs.scores import Scores
from qnet.runs.setup import Data, Setup, WorldChoice, prepare
from qnet.runs.stored import describe

if TYPE_CHECKING:
    from qnet.learners.learner import Diverged
    from qnet.runs.trainer import Trainer

_CONNECT_SECONDS = 60


class Setting(NamedTuple):
    world: WorldChoice
    overrides: Mapping[str, Any]
    identity: str
    structure: str = ""
    """Under JAX, the runs of settings that agree in this share batches."""
    most_runs: int = 1
    """In one batch."""


class Job(NamedTuple):
    setting: int
    seed: int


Record = dict[str, Any]
"""A finished run, as JSON."""
Batches = Sequence[Sequence[Job]]
Keep = Callable[[Job, Record], None]


def identity(setup: Setup) -> str:
    return digest(json.dumps(describe(setup.network, setup.overrides), sort_keys=True), setup.gym or "", __version__)


class _ShippedLog(NamedTuple):
    name: str
    contents: bytes


class Bench:
    """All that a sweep's runs need. It travels to a cluster's workers, which share no disk with the client."""

    def __init__(
        self,
        source: Source,
        settings: Sequence[Setting],
        data: Data,
        steps: int | None,
        score: Sequence[str],
        target: Target,
    ) -> None:
        self._source, self._settings, self._data, self._steps, self._score = source, settings, data, steps, score
        self.target, self._lock = target, threading.Lock()
        self._trainer = functools.lru_cache(cores() + 1)(self._new_trainer)

    def __reduce__(self) -> tuple[Any, ...]:
        data = self._data
        if isinstance(data, str | Path):
            data = _ShippedLog(Path(data).name, Path(data).read_bytes())
        return Bench, (self._source, self._settings, data, self._steps, self._score, self.target)

    def batches(self, jobs: Sequence[Job], most: int | None) -> list[Sequence[Job]]:
        if self.target != "jax":
            return [[job] for job in jobs]
        alike: dict[str, list[Job]] = {}
        for job in jobs:
            alike.setdefault(self._settings[job.setting].structure, []).append(job)
        return [
            batch
            for same in alike.values()
            for batch in evenly(same, most or self._settings[same[0].setting].most_runs)
        ]

    def records(self, jobs: Sequence[Job], stop: threading.Event | None = None) -> list[Record]:
        """Carry out one batch of runs. There are no records if it was stopped."""
        stop = stop or threading.Event()
        with self._lock:
            trainers = {setting: self._trainer(setting) for setting in dict.fromkeys(job.setting for job in jobs)}
        batch = open_batch([(trainers[job.setting], job.seed) for job in jobs])
        for _ in batch.proceed(stop):
            pass
        if stop.is_set():
            return []
        return [_record(trial.scores(), batch.diverged.get(position)) for position, trial in enumerate(batch.trials)]

    def _new_trainer(self, number: int) -> "Trainer":
        from qnet.runs.trainer import Trainer

        if isinstance(self._data, _ShippedLog):
            self._landing = tempfile.TemporaryDirectory(prefix="qnet-")
            (path := Path(self._landing.name, self._data.name)).write_bytes(self._data.contents)
            self._data = path
        setting = self._settings[number]
        setup = prepare(self._source, setting.world, setting.overrides, self._data)
        if identity(setup) != setting.identity:
            advice = "install the same version of qnet on every machine, and leave the log alone during a sweep"
            raise fault("sweep", "a worker reads this file differently", file=self._source.name, help=advice)
        return Trainer(dataclasses.replace(setup, deep=False), self._steps, self._score, self.target)


def _record(scores: Scores, error: "Diverged | None") -> Record:
    if error is None:
        return {"scores": dataclasses.replace(scores, trace={}).as_json(), "diverged": None}
    # A diverged run has no scores: how far they had come would depend on the sizes of its chunks.
    curve = {name: column[:0] for name, column in scores.curve.items()}
    questions = {name: column[:0] for name, column in scores.questions.items()}
    blank = Scores(scores.seed, int(error.step), math.nan, math.nan, questions, curve)
    return {"scores": blank.as_json(), "diverged": error.question}


def run_here(bench: Bench, batches: Batches, keep: Keep, tick: Callable[[], None], workers: int | None) -> None:
    def carry_out(jobs: Sequence[Job], stop: threading.Event) -> None:
        for job, record in zip(jobs, bench.records(jobs, stop)):
            keep(job, record)

    on_threads((functools.partial(carry_out, jobs) for jobs in batches), 1 if bench.target == "jax" else workers, tick)


def run_on_cluster(bench: Bench, batches: Batches, keep: Keep, tick: Callable[[], None], address: str) -> None:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        advice = "install qnet with its `cluster` extra: pip install '.[cluster]'"
        raise fault("missing-extra", "a sweep on a cluster needs Dask", help=advice) from None

    tick()
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise fault("cluster", f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task's result and not scattered data, the bench can be made again when a worker dies.
        shipped = client.submit(_arrive, bench, pure=False)
        futures = {
            client.submit(_carry_out, shipped, [*map(list, jobs)], pure=False, priority=-jobs[0].setting): jobs
            for jobs in batches
        }
        try:
            for future in as_completed(futures, loop=client.loop):
                for job, record in zip(futures.pop(future), future.result()):
                    keep(job, record)
                tick()
        except (KilledWorker, CancelledError, ImportError, OSError) as error:
            advice = "every worker needs qnet and enough memory; the same command with --resume carries on"
            raise fault("cluster", f"the cluster could not finish a run: {error}", help=advice) from None


def _arrive(bench: Bench) -> Bench:
    return bench


def _carry_out(bench: Bench, jobs: list[list[int]]) -> list[Record]:
    return bench.records([Job(*job) for job in jobs])
