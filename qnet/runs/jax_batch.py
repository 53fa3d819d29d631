"""Many runs of one structure in step, as one jitted and vmapped loop over the generated `step`.

Experience and scoring stay on the host, in the same trials that feed the Numba kernel.
"""

import functools
import types
from collections.abc import Callable, Iterator, Sequence
from threading import Event
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qnet.diagnostics import fault
from qnet.experience.chunk import ACTION, BOUNDARY, MODE, OBSERVATION, PROBABILITY, REWARD, SIGNALS, Chunk
from qnet.learners.learner import Diverged
from qnet.runs.batches import Member
from qnet.runs.folder import Arrays
from qnet.runs.trials import SharedReading, paced

_CHUNK_CELLS, _MOST_ROWS = 1 << 24, 1 << 12
_SOUND = -1

State = dict[str, Any]


@functools.lru_cache(4)
def _load(source: str) -> tuple[types.ModuleType, Callable[..., Any]]:
    module = types.ModuleType("qnet_generated")
    exec(compile(source, "<qnet jax module>", "exec"), vars(module))

    def step(state: State, codes: Any, values: Any) -> Any:
        marks = {"mode": codes[MODE], "boundary": codes[BOUNDARY]}
        numbers = {"reward": values[REWARD], "probability": values[PROBABILITY]}
        return module.step(state, codes[ACTION], codes[OBSERVATION], values[SIGNALS:], **marks, **numbers)

    step_all = jax.vmap(step, (module.AXES, 0, 0), (module.AXES, 0))

    def run(state: State, codes: Any, values: Any, rows: Any) -> Any:
        """The new state, the answers [row, run, question], and the row and question where each run diverged."""

        def take_row(row: Any, carried: Any) -> Any:
            state, answers, when, where = carried
            state, latest = step_all(state, codes[:, row], values[:, row])
            new = (when == _SOUND) & (state["divergences"] != 0)
            where = jnp.where(new, state["diverged"].argmax(axis=1), where)
            return state, answers.at[row].set(latest), jnp.where(new, row, when), where

        answers, sound = jnp.zeros((codes.shape[1], *state["answers"].shape), "float32"), jnp.full(len(codes), _SOUND)
        # Unlike a scan, this serves chunks of every length with one compilation. A GPU would round products by default.
        with jax.default_matmul_precision("highest"):
            return jax.lax.fori_loop(0, rows, take_row, (state, answers, sound, sound))

    return module, jax.jit(run, donate_argnums=0)


class JaxBatch:
    """All places share one clock. A resumed run waits until the clock reaches its checkpoint, and then takes its place.

    The place of a run that is waiting or has diverged is still computed, and ignored.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        first = members[0][0]
        assert first.module
        module, self._run = _load(first.module.source)
        self._networks = [trainer.setup.network for trainer, _ in members]
        self._places: list[_Place] = []
        for trainer, seed in members:
            assert trainer.module
            state = module._new_state(seed, np.float32)
            state |= {name: np.float32(value) for name, value in trainer.module.settings.items() if name in state}
            self._places.append(_Place(self, len(self._places), state, first.module.saved))
        log = SharedReading(first.setup.log.chunks(first.setup.network)) if first.setup.log else None
        self.trials = [trainer.trial(seed, place, log) for (trainer, seed), place in zip(members, self._places)]
        self.diverged: dict[int, Diverged] = {}

        runs, signals = len(members), len(module.SIGNALS)
        self._rows = max(1, min(_MOST_ROWS, _CHUNK_CELLS // (runs * (len(module.QUESTIONS) + signals + 8))))
        codes, values = Chunk.blank(runs * self._rows, signals)
        self._events = Chunk(codes.reshape(runs, self._rows, -1), values.reshape(runs, self._rows, -1))
        self.clock = 0
        blank: State = {name: np.zeros((runs, *np.shape(array)), array.dtype) for name, array in state.items()}
        self._state = jax.tree.map(jnp.array, blank | {"events": np.int64(0)})
        self._fetched: State | None = None
        self._state = self._run(self._state, *self._events, 0)[0]  # compiles before any clock runs

    def state_of(self, number: int) -> State:
        return {name: array if name == "events" else array[number] for name, array in self._fetch().items()}

    def _fetch(self) -> State:
        """The state of all places, on the host."""
        if self._fetched is None:
            self._fetched = {name: np.array(array) for name, array in self._state.items()}
        return self._fetched

    def proceed(self, stop: Event) -> Iterator[None]:
        return paced(self._advance, stop)

    def _advance(self, rows: int) -> int:
        going = [place for place in self._places if place.number not in self.diverged]
        if not going:
            return 0
        self.clock = min(place.events for place in going)
        rows = min(rows, self._rows, *(place.events - self.clock for place in going if place.events > self.clock))
        going = [place for place in going if place.events == self.clock]
        if not (rows := min(self.trials[place.number].room(rows) for place in going)):
            return 0
        self._seat([place for place in going if place.waiting])

        lessons = {place.number: self.trials[place.number].draw(rows) for place in going}
        for number, lesson in lessons.items():
            self._events.codes[number, :rows], self._events.values[number, :rows] = lesson.chunk
        self._state, *results = self._run(self._state, *self._events, rows)
        self._fetched = None
        answers, when, where = map(np.asarray, results)
        for number, (_, wanted, score) in lessons.items():
            if when[number] == _SOUND:
                score(answers[wanted, number])
            else:
                network = self._networks[number]
                question = network.questions[where[number]].name
                self.diverged[number] = Diverged(network, self.clock + int(when[number]), question)
        self.clock += rows
        return rows

    def _seat(self, places: Sequence["_Place"]) -> None:
        if places:
            state: State = self._fetch() | {"events": np.int64(self.clock)}
            for place in places:
                for name in state.keys() - {"events"}:
                    state[name][place.number] = place.waiting[name]
                place.waiting = {}
            self._state = jax.tree.map(jnp.array, state)


class _Place:
    """One run's share of a batch, which saves and restores the same arrays as a Learner."""

    def __init__(self, batch: JaxBatch, number: int, state: State, saved: set[str]) -> None:
        self._batch, self.number = batch, number
        self.waiting = state
        """Its state until it first learns."""
        self._types = {name: array.dtype for name, array in state.items() if name in saved}

    @property
    def events(self) -> int:
        return int(self.waiting["events"]) if self.waiting else self._batch.clock

    def state(self) -> Arrays:
        state = self.waiting or self._batch.state_of(self.number)
        return {name: np.array(state[name], kind) for name, kind in self._types.items()}

    def restore(self, state: Arrays) -> None:
        for name, kind in self._types.items():
            if name not in state or state[name].shape != np.shape(self.waiting[name]):
                raise fault(
                    "run", f"the stored weights do not fit this network: `{name}` is missing or has another shape"
                )
            self.waiting[name] = state[name].astype(kind)
