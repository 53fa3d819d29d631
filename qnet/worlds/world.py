"""The one data type of every finite world."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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
