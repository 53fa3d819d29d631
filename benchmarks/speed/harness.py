"""What every workload shares: qnet's side of it, and the clock."""

import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from qnet.diagnostics import Source
from qnet.experience.chunk import ACTION, OBSERVATION, SIGNALS, Chunk
from qnet.language.elaborate import elaborate
from qnet.learners.learner import Learner

F = np.float32
RUNS_IN_A_BATCH = 32


class Contender(NamedTuple):
    name: str
    work: Callable[[], object]
    steps: int


def rates(contenders, rounds):
    """The best of several rounds for each. They take turns, so that a noisy moment cannot single one out."""
    best = dict.fromkeys((each.name for each in contenders), 0.0)
    for round_number in range(rounds + 1):
        for name, work, steps in contenders:
            start = time.perf_counter()
            jax.block_until_ready(work())
            if round_number:
                best[name] = max(best[name], steps / (time.perf_counter() - start))
    return best


class Qnet:
    def __init__(self, text, action=0, observation=0, signals=None):
        self.network = elaborate(Source("workload.qnet", text))
        self.learner = Learner(self.network, 0)
        self.weights = self.learner.state()
        self.events = Chunk.blank(len(action if signals is None else signals), len(self.network.symbols.signals))
        self.events.codes[:, ACTION], self.events.codes[:, OBSERVATION] = action, observation
        if signals is not None:
            self.events.values[:, SIGNALS:] = signals

    def answers_after(self, steps):
        return self.learner.fresh(0).run(self.events.rows(0, steps + 1), np.array([steps]))[0]

    @property
    def contender(self):
        steps = self.events.size - 1
        return Contender("qnet", lambda: self.answers_after(steps), steps)


def in_jax(name, scan, events, steps, unrolls=(1,), batched=True):
    """`scan(events, unroll)` for one run and, on slices of the same stream, for a batch of runs."""
    for unroll in unrolls:

        def one(events, unroll=unroll):
            return scan(events, unroll)

        label = f"jax{name}" + (f", unrolled {unroll}" if unroll > 1 else "")
        yield Contender(label, lambda run=jax.jit(one): run(events), steps)  # noqa: B008
        if batched:
            rows = len(events[0]) // RUNS_IN_A_BATCH
            batch = [each[: rows * RUNS_IN_A_BATCH].reshape(RUNS_IN_A_BATCH, rows, *each.shape[1:]) for each in events]
            done = steps * rows * RUNS_IN_A_BATCH // len(events[0])
            yield Contender(f"{label}, batched", lambda run=jax.jit(jax.vmap(one)), batch=batch: run(batch), done)  # noqa: B008


def assert_same(ours, theirs):
    assert np.ptp(theirs) > 0.01, "nothing was learned, so the comparison would be empty"
    np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3)
