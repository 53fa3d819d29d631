"""A table written by rules with wildcards, in which the last write to a cell wins. It is never made dense."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

ANY = -1


class TooManyCells(Exception):
    """The rules give more cells a value than the caller can hold."""


class Rules:
    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self.cells: list[tuple[int, ...]] = []
        self.values: list[float] = []
        self.places: list[int] = []

    def write(self, cell: tuple[int, ...], value: float, place: int) -> None:
        """Set the cells that match `cell`, where ANY and the axes left off its end match all."""
        self.cells.append(cell + (ANY,) * (len(self.shape) - len(cell)))
        self.values.append(value)
        self.places.append(place)

    @cached_property
    def _patterns(self) -> list[tuple[NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64]]]:
        """For each choice of fixed axes: those axes, the sorted keys written, and the last rule to write each."""
        cells = np.array(self.cells, np.int64).reshape(-1, len(self.shape))
        pattern = (cells != ANY) @ (1 << np.arange(len(self.shape)))
        found = []
        for kind in sorted(set(pattern.tolist())):
            newest_first = np.flatnonzero(pattern == kind)[::-1]
            fixed = cells[newest_first[0]] != ANY
            keys, first = np.unique(self._keys(cells[newest_first].T, fixed), return_index=True)
            found.append((fixed, keys, newest_first[first]))
        return found

    def _keys(self, cells: Sequence[NDArray[np.int64]] | NDArray[np.int64], fixed: NDArray[np.bool_]) -> NDArray:
        return np.ravel_multi_index([index * kept for index, kept in zip(cells, fixed)], self.shape)

    def last_rule(self, *cells: NDArray[np.int64]) -> NDArray[np.int64]:
        """The rule that decides each cell, or -1."""
        last = np.full(len(cells[0]), -1)
        for fixed, keys, rule in self._patterns:
            wanted = self._keys(cells, fixed)
            at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            last = np.maximum(last, np.where(keys[at] == wanted, rule[at], -1))
        return last

    def read(self, *cells: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.array([*self.values, 0.0])[self.last_rule(*cells)]

    def support(self, axes: Sequence[int], most: int) -> tuple[NDArray[np.int64], ...]:
        """The indices on `axes`, sorted, of every cell that some rule makes other than 0."""
        shape = [self.shape[axis] for axis in axes]
        strides = [math.prod(shape[k + 1 :]) for k in range(len(shape))]
        values = np.array(self.values)
        corners = defaultdict(list)
        for fixed, keys, rule in self._patterns:
            cells = np.unravel_index(keys[values[rule] != 0], self.shape)
            corners[tuple(fixed[list(axes)])].append(np.ravel_multi_index([cells[axis] for axis in axes], shape))
        found = [np.zeros(0, np.int64)]
        for kept, parts in corners.items():
            keys = _distinct(np.concatenate(parts))
            for size, stride, is_fixed in zip(shape, strides, kept):
                if not is_fixed:
                    if len(keys) * size > most:
                        raise TooManyCells
                    keys = (keys[:, None] + stride * np.arange(size)).ravel()
            found.append(keys)
        return np.unravel_index(_distinct(np.concatenate(found)), shape)


def _distinct(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    # Sorting is many times faster here than the hashing of `np.unique`.
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]
