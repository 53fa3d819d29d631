"""One run in progress: a learner, the experience that feeds it, and the scoring of its answers."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from threading import Event
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from qnet.experience.chunk import Chunk
from qnet.experience.probabilities import live_behaviour
from qnet.experience.simulation import Simulation
from qnet.graph.network import Network
from qnet.runs.exact import ExactScorer, StepSampler
from qnet.runs.folder import Arrays, nested, within
from qnet.runs.scores import COUNTS, Scores
from qnet.runs.stored import BEHAVIOUR, FIRST_EVENT, TRIAL, label, learner_state

# A chunk is short enough for Ctrl-C and the progress bar to respond, and small enough to stay near the processor.
_CHUNK_SECONDS, _CHUNK_CELLS, _MOST_ROWS = 0.1, 1 << 20, 1 << 17
_SAMPLED_CELLS = 1 << 16
_TRACED_QUESTIONS, _TRACED_STEPS = 6, 600

NO_ROWS = np.empty(0, np.int64)


class Resumable(Protocol):
    def state(self) -> Arrays: ...
    def restore(self, state: Any) -> None: ...


class Learning(Resumable, Protocol):
    """A Learner, or a place in a batch."""

    @property
    def events(self) -> int: ...


class Lesson(NamedTuple):
    """Events to learn from, the rows after which answers are wanted, and what to call with those answers."""

    chunk: Chunk
    wanted: NDArray[np.int64]
    score: Callable[[NDArray[np.float32]], None]


def paced(advance: Callable[[int], int], stop: Event) -> Iterator[None]:
    """Offer `advance` a number of rows until it takes none or `stop` is set, yielding after each chunk."""
    rows = 16
    while not stop.is_set():
        began = time.perf_counter()
        if not (taken := advance(rows)):
            return
        affordable = int(taken * _CHUNK_SECONDS / max(time.perf_counter() - began, 1e-6))
        rows = max(1, min(affordable, 16 * rows, _MOST_ROWS))
        yield


def rows_at_most(network: Network) -> int:
    """How many rows' events and answers a chunk may hold."""
    return min(_MOST_ROWS, max(1, _CHUNK_CELLS // (len(network.questions) + len(network.symbols.signals))))


class Trial(ABC):
    """No result depends on the sizes of the chunks, so they can follow the clock."""

    _parts: Mapping[str, Resumable]

    def __init__(self, network: Network, learner: Learning, seed: int, planned: int | None) -> None:
        self.seed, self._network, self._learner, self._planned = seed, network, learner, planned
        self._first_event = 0

    @property
    def _events(self) -> int:
        return self._learner.events - self._first_event

    @property
    def steps(self) -> int:
        return max(0, self._events - 1)

    def room(self, rows: int) -> int:
        """How many of `rows` further events `draw` can give now: at least one, unless the run is over."""
        rows = rows if self._planned is None else min(rows, self._planned + 1 - self._events)
        return self._room(rows) if rows > 0 else 0

    def state(self) -> Arrays:
        state = {**self._learner.state(), **label(self._network), FIRST_EVENT: np.array(self._first_event)}
        for name, part in self._parts.items():
            state |= nested(f"{TRIAL}.{name}", part.state())
        return state

    def restore(self, state: Arrays) -> None:
        self._learner.restore(learner_state(state))
        self._first_event = int(state.get(FIRST_EVENT, 0))
        for name, part in self._parts.items():
            # The starting state of a further run lacks some parts.
            if saved := within(f"{TRIAL}.{name}", state):
                part.restore(saved)

    def wind_up(self) -> None:  # noqa: B027
        """Drop what only carrying on needs, if the run has reached its end."""

    @abstractmethod
    def _room(self, rows: int) -> int: ...

    @abstractmethod
    def draw(self, rows: int) -> Lesson:
        """The next `rows` events, which the learner must then take in."""

    @abstractmethod
    def scores(self) -> Scores: ...


class TrialAgainstTruth(Trial):
    def __init__(
        self, network: Network, learner: Learning, seed: int, planned: int, scored: Mapping[str, int], world: Simulation
    ) -> None:
        super().__init__(network, learner, seed, planned)
        self._world, self._sampler, self._scorer = world, StepSampler(planned, seed), ExactScorer(scored, planned)
        self._most_wanted = max(1, _SAMPLED_CELLS // len(network.questions))
        self._parts = {"world": self._world, "scores": self._scorer}

    def _room(self, rows: int) -> int:
        if rows <= self._most_wanted:
            return rows
        start = self._events
        steps = self._sampler.between(start, start + rows)
        return int(steps[self._most_wanted]) - start if len(steps) > self._most_wanted else rows

    def draw(self, rows: int) -> Lesson:
        start = self._events
        steps = self._sampler.between(start, start + rows)
        chunk, exact = self._world.advance(rows, steps - start)
        return Lesson(chunk, steps - start, functools.partial(self._scorer.add, steps, exact=exact))

    def scores(self) -> Scores:
        return self._scorer.scores(self.seed, self.steps)


class Recording:
    """A log or an environment, which a resumed run reads again from the row that it had reached."""

    def __init__(self, read_from: Callable[[int], Iterator[Chunk]]) -> None:
        self._read_from = read_from
        self._row, self._rest = 0, Chunk.blank(0)
        self._chunks: Iterator[Chunk] | None = None

    def room(self) -> int:
        self._chunks = self._chunks or self._read_from(self._row)
        if not self._rest.size:
            self._rest = next(self._chunks, self._rest)
        return self._rest.size

    def advance(self, rows: int, wanted: NDArray[np.int64]) -> tuple[Chunk, None]:
        chunk, self._rest = self._rest.rows(0, rows), self._rest.rows(rows, self._rest.size)
        self._row += chunk.size
        return chunk, None

    def state(self) -> Arrays:
        return {"row": np.array(self._row, np.int64)}

    def restore(self, state: Arrays) -> None:
        self._row, self._rest, self._chunks = int(state["row"]), Chunk.blank(0), None


class SharedReading:
    """One pass over a log for many recordings, of which none asks for a row before another's latest chunk."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks, self._start, self._latest = chunks, 0, Chunk.blank(0)

    def __call__(self, row: int) -> Iterator[Chunk]:
        while True:
            while row >= (end := self._start + self._latest.size):
                if (chunk := next(self._chunks, None)) is None:
                    return
                self._start, self._latest = end, chunk
            yield self._latest.rows(row - self._start, self._latest.size)
            row = end


class TrialAgainstReturns(Trial):
    def __init__(
        self,
        network: Network,
        learner: Learning,
        seed: int,
        planned: int | None,
        scored: Mapping[str, int],
        experience: Simulation | Recording,
    ) -> None:
        from qnet.runs.returns import ReturnScorer

        super().__init__(network, learner, seed, planned)
        self._experience, self._scorer, self._names = experience, ReturnScorer(network, [*scored.values()]), [*scored]
        # A log's own estimates run ahead of the learner. These stop where it does, for an agent to carry on from.
        self._behaviour = None if network.world else live_behaviour(network)
        behaviour = {BEHAVIOUR: self._behaviour} if self._behaviour else {}
        self._parts = {"experience": self._experience, "scores": self._scorer, **behaviour}

    def _room(self, rows: int) -> int:
        ready = self._experience.room() if isinstance(self._experience, Recording) else rows
        return min(rows, ready, rows_at_most(self._network))

    def draw(self, rows: int) -> Lesson:
        chunk, _ = self._experience.advance(rows, NO_ROWS)
        if self._behaviour:
            self._behaviour.probabilities(chunk.codes)
        return Lesson(chunk, np.arange(rows), functools.partial(self._scorer.update, chunk))

    def wind_up(self) -> None:
        if self._planned in (None, self.steps):
            self._scorer.close()

    def scores(self) -> Scores:
        found, names = self._scorer.scores(), np.array(self._names)
        columns = "rmse", "running_mean", "stays"
        questions = {"question": names, **dict(zip(columns, found.errors(1 / 10)))}
        questions |= {f"{column}_last_third": errors for column, errors in zip(columns, found.errors(1 / 3))}
        questions |= dict(zip(COUNTS, [*found.counts(1 / 10), *found.counts(1 / 3)]))
        curve = {"step": found.steps - 1, **dict(zip(columns, found.curve()))}
        traced = np.unique(np.linspace(0, len(names) - 1, _TRACED_QUESTIONS).round().astype(int))
        trace = {
            "question": names[traced].repeat(len(found.recent_steps[-_TRACED_STEPS:])),
            "step": np.tile(found.recent_steps[-_TRACED_STEPS:], len(traced)),
            "prediction": found.recent_answers[-_TRACED_STEPS:, traced].T.ravel(),
            "return": found.recent_returns[-_TRACED_STEPS:, traced].T.ravel(),
        }
        return Scores(self.seed, self.steps, found.rmse(1 / 10), np.nan, questions, curve, trace)
