"""What the checks against a world look at: the part that the agent can reach, and what its learner is shown."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.findings import listed
from qnet.analysis.situations import situations
from qnet.analysis.truth import Truth
from qnet.graph.network import Network
from qnet.graph.settings import AnswerSettings
from qnet.worlds.world import World


class TooLarge(Exception):
    """A study would pass its budget. The message says which."""


class Window(NamedTuple):
    """What the answer network is shown of the past: `history` pairs, or with none, perhaps half of the last."""

    history: int
    action: bool = False
    observation: bool = False

    @staticmethod
    def of(settings: AnswerSettings) -> "Window":
        by_pair = settings.weights in ("auto", "action_observation")
        action, observation = settings.weights != "shared", settings.bits or by_pair
        return Window(max(settings.history, action and observation), action, observation)

    def after(self, shown: tuple[int, ...], action: int, observation: int) -> tuple[int, ...]:
        """What is shown after one more event, as actions and observations in turn."""
        if self.history:
            return (*shown, action, observation)[-2 * self.history :]
        return (action * self.action, observation * self.observation)


@dataclass(frozen=True, eq=False)
class Reachable:
    """The places that the behaviour can reach. A place is a state, with the last observation where that matters."""

    network: Network
    world: World
    state: NDArray[np.int64]
    """[place]"""
    seen: NDArray[np.int64]
    """[place]: the last observation, where it matters."""
    answers: NDArray[np.float64]
    """[place, question]"""
    levels: NDArray[np.int64]
    """`answers` as whole numbers, so that those which differ only by rounding are equal."""
    source: NDArray[np.int64]
    """[transition], sorted."""
    destination: NDArray[np.int64]
    outcome: NDArray[np.int64]

    @cached_property
    def needs(self) -> NDArray[np.int64]:
        """Coarser levels, for what must be told apart: answers that fade below rounding need not be."""
        return (self.levels + 5000) // 10_000

    @cached_property
    def action(self) -> NDArray[np.int64]:
        return self.world.origin[1][self.outcome]

    @cached_property
    def observation(self) -> NDArray[np.int32]:
        return self.world.observation[self.outcome]

    @property
    def fed_back(self) -> int:
        """How many of the questions, from the first, the learner carries from step to step."""
        return self.network.state_size if self.network.answers.recurrent else 0

    @property
    def other_memory(self) -> tuple[str, ...]:
        """A note on what the learner remembers beside its questions, if anything."""
        answers = self.network.answers
        parts = ["spare units"] * bool(answers.spare and self.fed_back) + ["belief"] * bool(answers.belief)
        return (f"the learner may still get there with its {listed(parts)}, so train it to see",) if parts else ()

    def name(self, place: int) -> str:
        return f"`{self.world.states[self.state[place]]}`"


def reachable(network: Network, world: World, truth: Truth) -> Reachable:
    takes = network.behaviour.act.sum(axis=0) > 0
    observation = truth.index.shape[1] > 1 or bool((takes != takes[0]).any())
    space = situations(world, network.behaviour, observation=observation, modes=1)
    reached, taken = space.travelled(network.behaviour)
    place = np.cumsum(reached) - 1
    state, seen = space.state[reached], space.seen[reached]
    answers = truth.answers[truth.index[state, seen * (truth.index.shape[1] > 1), 0]]
    transitions = place[space.source[taken]], place[space.destination[taken]], space.outcome[taken]
    return Reachable(network, world, state, seen, answers, levels(answers), *transitions)


def scales(answers: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum(np.abs(answers).max(axis=0), 1)


def levels(answers: NDArray[np.float64]) -> NDArray[np.int64]:
    # The grid is irrational so that no common answer, such as a power of a half, lies on an edge.
    return np.rint(answers * (np.pi * 1e9 / scales(answers))).astype(np.int64)


def kinds(rows: NDArray) -> NDArray[np.int64]:
    """A number for each row, the same for equal rows, counting up in order of first appearance."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in np.ascontiguousarray(rows)], np.int64)
