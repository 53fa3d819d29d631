"""Experience travels in chunks of arrays, so that worlds, logs and live streams share one kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Columns of `Chunk.codes`.
ACTION, OBSERVATION, MODE, BOUNDARY = range(4)
# Columns of `Chunk.values`; the signals take all from SIGNALS on.
PROBABILITY, REWARD, SIGNALS = range(3)
# Values of the BOUNDARY column.
WITHIN, FIRST, TERMINAL = range(3)


class Chunk(NamedTuple):
    """Each row is one event: an action, with its behaviour mode and probability, and then what was seen.

    A FIRST row begins an episode: it has what was seen but no action, and ends no transition. Every stream begins
    with one. A TERMINAL row ends a transition after which all answers are 0. An episode that is merely cut short
    needs no mark. NaN is a missing signal or reward, and probability 0 withholds every update of its transition.
    """

    codes: NDArray[np.int32]
    values: NDArray[np.float32]

    @staticmethod
    def blank(rows: int, signals: int = 0) -> "Chunk":
        chunk = Chunk(np.zeros((rows, 4), np.int32), np.zeros((rows, SIGNALS + signals), np.float32))
        chunk.values[:, PROBABILITY] = 1
        return chunk

    @property
    def size(self) -> int:
        return len(self.codes)

    def rows(self, start: int, stop: int) -> "Chunk":
        return Chunk(self.codes[start:stop], self.values[start:stop])
