"""Where a kernel keeps its arrays: one block of floats and one of whole numbers, with rows padded to whole tiles."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.arrays.program import Buffer
from qnet.arrays.values import Axis

LANES = 16
_FLOATS_PER_PAGE = 1024


@functools.cache
def widest_tile() -> int:
    """As many floats as fill eight vector registers."""
    import llvmlite.binding

    return 128 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 64


def tiling(size: int) -> tuple[int, int]:
    """The number and width of the equal tiles that cover an axis: the widest, unless narrower ones save padding."""
    count = math.ceil(size / widest_tile())
    width, half = math.ceil(size / count / LANES) * LANES, widest_tile() // 2
    halves = math.ceil(size / half)
    return (halves, half) if halves * half < 0.9 * count * width else (count, width)


def padded(size: int) -> int:
    return math.prod(tiling(size))


class Storage(NamedTuple):
    pointer: str
    axes: tuple[Axis, ...]
    row: int
    """The distance between rows of the last axis."""

    @property
    def shape(self) -> tuple[int, ...]:
        shape = [*(axis.size for axis in self.axes[:-1]), self.row]
        # Matrices that lie whole pages apart would all compete for the same few places in the cache.
        if len(shape) > 2 and shape[-2] * shape[-1] % _FLOATS_PER_PAGE == 0:
            shape[-2] += 1
        return tuple(shape)

    def offset(self, index: Sequence[str]) -> str:
        strides = [math.prod(self.shape[k + 1 :]) for k in range(len(index))]
        fixed = sum(int(at) * stride for at, stride in zip(index, strides) if at.isdigit())
        terms = [at if stride == 1 else f"({at}) * {stride}" for at, stride in zip(index, strides) if not at.isdigit()]
        return " + ".join([*terms, str(fixed)] if fixed or not terms else terms)


def storage_of(buffer: Buffer) -> Storage:
    size = buffer.axes[-1].size if buffer.axes else 1
    return Storage(buffer.name, buffer.axes, padded(size) if buffer.axes and buffer.kind == "real" else size)


class Layout:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.sizes = {"real": 0, "whole": 0}
        # Small arrays go first, so that those which every step touches share pages.
        by_size = sorted(buffers, key=lambda buffer: math.prod(buffer.shape))
        self.starts = {buffer: self.reserve(math.prod(storage_of(buffer).shape), buffer.kind) for buffer in by_size}

    def reserve(self, size: int, kind: str = "real") -> int:
        start = self.sizes[kind] if size == 1 or kind == "whole" else math.ceil(self.sizes[kind] / LANES) * LANES
        self.sizes[kind] = start + size
        return start

    def allocate(self) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        # The spare tile lets a slice that starts inside the last row be read at full width.
        floats = np.zeros(self.sizes["real"] + LANES + widest_tile(), np.float32)
        return floats[-floats.ctypes.data % (4 * LANES) // 4 :], np.zeros(self.sizes["whole"], np.int64)

    def view(self, buffer: Buffer, floats: NDArray[np.float32], wholes: NDArray[np.int64]) -> NDArray[Any]:
        shape, start = storage_of(buffer).shape, self.starts[buffer]
        block = (floats if buffer.kind == "real" else wholes)[start : start + math.prod(shape)]
        return block.reshape(shape)[tuple(map(slice, buffer.shape))] if buffer.axes else block.reshape(())
