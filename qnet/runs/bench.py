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

from qnet.diagnostics import Source, fault
from qnet.runs.folder import digest
from qnet.runs.parallel import cores, on_threads
from qnet.runs.scores import Scores
from qnet.runs.setup import Data, Setup, WorldChoice, prepare
from qnet.runs.stored import describe

if TYPE_CHECKING:
    from qnet.runs.trainer import Trainer

_CONNECT_SECONDS = 60


class Setting(NamedTuple):
    world: WorldChoice
    overrides: Mapping[str, Any]
    identity: str


class Job(NamedTuple):
    setting: int
    seed: int


Record = dict[str, Any]
"""A finished run, as JSON."""
Keep = Callable[[Job, Record], None]


def identity(setup: Setup) -> str:
    return digest(json.dumps(describe(setup.network, setup.overrides), sort_keys=True), setup.gym or "")


class _ShippedLog(NamedTuple):
    name: str
    contents: bytes


class Bench:
    """All that a sweep's runs need. It travels to a cluster's workers, which share no disk with the client."""

    def __init__(
        self, source: Source, settings: Sequence[Setting], data: Data, steps: int | None, score: Sequence[str]
    ) -> None:
        self._source, self._settings, self._data, self._steps, self._score = source, settings, data, steps, score
        self._lock = threading.Lock()
        self._trainer = functools.lru_cache(cores() + 1)(self._new_trainer)

    def __reduce__(self) -> tuple[Any, ...]:
        data = self._data
        if isinstance(data, str | Path):
            data = _ShippedLog(Path(data).name, Path(data).read_bytes())
        return Bench, (self._source, self._settings, data, self._steps, self._score)

    def record(self, job: Job, stop: threading.Event | None = None) -> Record | None:
        """Carry out one run. None if it was stopped."""
        from qnet.learners.learner import Diverged

        stop = stop or threading.Event()
        with self._lock:
            trainer = self._trainer(job.setting)
        trial = trainer.trial(job.seed)
        try:
            for _ in trial.proceed(stop):
                pass
        except Diverged as error:
            return {"scores": _cut_short(trial.scores(), error.step).as_json(), "diverged": error.question}
        return (
            None
            if stop.is_set()
            else {"scores": dataclasses.replace(trial.scores(), trace={}).as_json(), "diverged": None}
        )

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
        return Trainer(dataclasses.replace(setup, deep=False), self._steps, self._score)


def _cut_short(scores: Scores, step: int) -> Scores:
    """A diverged run has no scores: how far they had come would depend on the sizes of its chunks."""
    curve = {name: column[:0] for name, column in scores.curve.items()}
    questions = {name: column[:0] for name, column in scores.questions.items()}
    return Scores(scores.seed, int(step), math.nan, math.nan, questions, curve)


def run_here(bench: Bench, jobs: Sequence[Job], keep: Keep, tick: Callable[[], None], workers: int | None) -> None:
    def carry_out(job: Job, stop: threading.Event) -> None:
        if record := bench.record(job, stop):
            keep(job, record)

    on_threads((functools.partial(carry_out, job) for job in jobs), workers, tick)


def run_on_cluster(bench: Bench, jobs: Sequence[Job], keep: Keep, tick: Callable[[], None], address: str) -> None:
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
        futures = {client.submit(_record, shipped, *job, pure=False, priority=-job.setting): job for job in jobs}
        try:
            for future in as_completed(futures, loop=client.loop):
                keep(futures.pop(future), future.result())
                tick()
        except (KilledWorker, CancelledError, ImportError, OSError) as error:
            advice = "every worker needs qnet and enough memory; the same command with --resume carries on"
            raise fault("cluster", f"the cluster could not finish a run: {error}", help=advice) from None


def _arrive(bench: Bench) -> Bench:
    return bench


def _record(bench: Bench, setting: int, seed: int) -> Record | None:
    return bench.record(Job(setting, seed))
