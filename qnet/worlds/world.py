"""The one data type of every finite world."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

MOST_STATES = 100_000
MOST_SYMBOLS = 10_000
"""Of actions, and of observations."""
MOST_OUTCOMES = 5_000_000

HEADINGS = ("north", "east", "south", "west")
STRIDES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
"""The change of (row, column) that a step in each heading makes."""


class Layout(NamedTuple):
    """How to draw a grid world. Row 0 is at the top, and all outside the grid is wall."""

    walls: NDArray[np.bool_]
    """[row, column]"""
    position: NDArray[np.int64]
    """[state, (row, column)]"""
    heading: NDArray[np.int64]
    """[state]: a position in HEADINGS."""


@dataclass(frozen=True, eq=False)
class World:
    """A sparse table of what can follow each action in each state.

    The outcomes of action `a` in state `s` are the entries `offsets[k]:offsets[k + 1]` of `next_state`,
    `observation`, `probability` and `reward`, where `k = s * len(actions) + a`.
    """

    name: str
    states: tuple[str, ...]
    actions: tuple[str, ...]
    observations: tuple[str, ...]
    offsets: NDArray[np.int64]
    next_state: NDArray[np.int32]
    observation: NDArray[np.int32]
    probability: NDArray[np.float64]
    reward: NDArray[np.float64]
    start: NDArray[np.float64]
    """The belief over states before the first step."""
    start_observation: int = 0
    """What counts as seen before the first step."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of each file that it was read from, by the name that it was asked for."""
    layout: Layout | None = None

    @cached_property
    def known_state(self) -> bool:
        """Whether the actions alone always tell the state: one start, and one outcome of each action."""
        return len(self.next_state) == len(self.offsets) - 1 and np.count_nonzero(self.start) == 1

    @cached_property
    def origin(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The state and the action that each outcome follows."""
        return np.divmod(np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets)), len(self.actions))


def deterministic_world(
    name: str,
    moves: Mapping[str, ArrayLike],
    seen: ArrayLike,
    *,
    start: int = 0,
    states: Sequence[str] = (),
    observations: Sequence[str] = ("off", "on"),
    layout: Layout | None = None,
) -> World:
    """A world from the state that each action leads to from each state, and what is seen in each state."""
    seen = np.asarray(seen, np.int32)
    next_state = np.column_stack([np.asarray(move, np.int32) for move in moves.values()]).ravel()
    return World(
        name=name,
        states=tuple(states or map(str, range(len(seen)))),
        actions=tuple(moves),
        observations=tuple(observations),
        offsets=np.arange(len(next_state) + 1),
        next_state=next_state,
        observation=seen[next_state],
        probability=np.ones(len(next_state)),
        reward=np.zeros(len(next_state)),
        start=(np.arange(len(seen)) == start).astype(float),
        start_observation=int(seen[start]),
        layout=layout,
    )


def ranges(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Every number in the ranges `starts[k]:stops[k]`, as (its k, the number)."""
    lengths = stops - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (stops - np.cumsum(lengths))[owner]
