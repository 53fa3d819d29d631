"""The core tests of a world's linear predictive state (Littman, Sutton and Singh, 2001)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.worlds.world import World

_INDEPENDENT = 1e-7


class CoreTest(NamedTuple):
    """Take `action`, see `observation`, and then pass test number `rest`, or nothing more if that is None."""

    action: int
    observation: int
    rest: int | None
    chances: NDArray[np.float64]
    """[state]: the probability of passing."""


def core_tests(world: World, outcomes: NDArray[np.int64]) -> list[CoreTest]:
    """Short tests whose chances, with the constant 1, span those of all tests that use only `outcomes`.

    Every test's rest is among them, so TD can learn them. With the constant they number the world's linear dimension.
    """
    state, action = (column[outcomes] for column in world.origin)
    events, event = np.unique(action * len(world.observations) + world.observation[outcomes], return_inverse=True)
    following, probability, size = world.next_state[outcomes], world.probability[outcomes], len(world.states)
    certain = (np.bincount(state, minlength=size) > 0).astype(float)
    basis = np.zeros((size, size))
    basis[0] = certain / np.linalg.norm(certain)
    tests: list[CoreTest] = []
    rests: list[int | None] = [None]
    for rest in rests:
        passed = (certain if rest is None else tests[rest].chances)[following]
        candidates = np.bincount(event * size + state, probability * passed, len(events) * size).reshape(-1, size)
        lengths = np.linalg.norm(candidates, axis=1)
        possible = np.flatnonzero(lengths)
        novelty = candidates[possible].astype(float)
        for _ in range(2):  # Once more, to remove what rounding left.
            novelty = novelty - novelty @ basis[: len(rests)].T @ basis[: len(rests)]
        while len(possible) and len(rests) < size:
            news = np.linalg.norm(novelty, axis=1)
            news[news < _INDEPENDENT * lengths[possible]] = 0
            if not news[best := int(np.round(news, 12).argmax())]:
                break
            basis[len(rests)] = novelty[best] / news[best]
            novelty -= np.outer(novelty @ basis[len(rests)], basis[len(rests)])
            rests.append(len(tests))
            first = divmod(int(events[possible[best]]), len(world.observations))
            tests.append(CoreTest(*first, rest, candidates[possible[best]].copy()))
    return tests
