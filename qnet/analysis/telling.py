"""A small set of action sequences whose answers carry the state of a deterministic world."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# What a unit of weight costs, against a unit of missed margin. Planes that need large weights are learned slowly.
_WEIGHT_COST = 0.3
_MOST_STATES_TO_SEPARATE = 400


class PathTest(NamedTuple):
    """Is `observation` seen after the actions of `path`?"""

    path: tuple[int, ...]
    observation: int


def telling_tests(following: NDArray[np.int64], seen: NDArray[np.int32], observations: int) -> list[PathTest]:
    """Tests that include their own suffixes, from [state, action] tables of the next state and its observation.

    They are added greedily: first until the next answers are a function of the last action, observation and answers,
    and then until that function is one that a logistic layer can hold.
    """
    choice = _Choice(following, seen)
    for observation in range(observations == 2, observations):
        for action in range(following.shape[1]):
            choice.add(PathTest((action,), observation), seen[:, action] == observation)
    while choice.add_best(choice.confusion):
        pass
    choice.settled.clear()
    while len(seen) <= _MOST_STATES_TO_SEPARATE and choice.add_best(choice.inseparability):
        pass
    return list(choice.chosen) or [PathTest((0,), observations - 1)]


class _Choice:
    def __init__(self, following: NDArray[np.int64], seen: NDArray[np.int32]) -> None:
        self.following, self.seen = following, seen
        self.chosen: dict[PathTest, NDArray[np.bool_]] = {}
        self.extensions: dict[PathTest, NDArray[np.bool_]] = {}
        """Each action before each chosen test: what that test's answer must become after the action."""
        self.settled: set[PathTest] = set()
        """Extensions that need nothing more, which more tests cannot undo."""
        self.kind = np.zeros(len(seen), np.int64)
        """The same for states that the chosen tests do not tell apart."""
        self.held = {np.full(len(seen), value).tobytes() for value in (False, True)}

    def add(self, test: PathTest, answers: NDArray[np.bool_]) -> None:
        if answers.tobytes() not in self.held:
            self.held |= {answers.tobytes(), (~answers).tobytes()}
            self.chosen[test] = answers
            self.kind = np.unique(2 * self.kind + answers, return_inverse=True)[1]
            for action, following in enumerate(self.following.T):
                self.extensions[test._replace(path=(action, *test.path))] = answers[following]

    def add_best(self, lack: Callable[[PathTest, NDArray[np.bool_]], float]) -> bool:
        """Add the extension that is lacked most, and say whether any was lacked."""
        lacks = {}
        for test, answers in self.extensions.items():
            if test not in self.settled:
                lacks[test] = 0.0 if answers.tobytes() in self.held else round(lack(test, answers), 6)
        self.settled.update(test for test, amount in lacks.items() if not amount)
        if lacked := any(lacks.values()):
            best = max(lacks, key=lambda test: (lacks[test], -len(test.path)))
            self.add(best, self.extensions[best])
        return lacked

    def confusion(self, test: PathTest, answers: NDArray[np.bool_]) -> float:
        """The number of pairs of states that look alike and that this test tells apart."""
        alike = np.unique(self.kind * (self.seen.max() + 1) + self.seen[:, test.path[0]], return_inverse=True)[1]
        passing = np.bincount(alike, answers)
        return float(passing @ (np.bincount(alike) - passing))

    def inseparability(self, test: PathTest, answers: NDArray[np.bool_]) -> float:
        """The least hinge loss of a plane through the chosen answers, with one plane per observation."""
        from scipy.optimize import linprog

        inputs = np.column_stack([np.ones(len(answers)), *self.chosen.values()])
        loss, seen = 0.0, self.seen[:, test.path[0]]
        for observation in np.unique(seen):
            sign = np.where(answers[seen == observation], 1.0, -1.0)
            if np.ptp(sign):
                signed = sign[:, None] * inputs[seen == observation]
                costs = np.r_[np.full(2 * signed.shape[1], _WEIGHT_COST), np.ones(len(sign))]
                found = linprog(costs, np.hstack([-signed, signed, -np.eye(len(sign))]), -np.ones(len(sign)))
                loss += found.x[-len(sign) :].sum()
        return loss
