"""Prints the value of an expression at one place in a loop nest, as a tile of vector lanes or a single number."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from qnet.arrays.program import Buffer
from qnet.arrays.schedule import TRANSPARENT
from qnet.arrays.values import Axis, Value
from qnet.printers.layout import LANES, Layout, Storage, padded, storage_of, tiling, widest_tile
from qnet.printers.source import SourceWriter

_LARGEST_ON_STACK = 2048
_WHOLE_OPERATORS = {
    **{"add": "({} + {})", "sub": "({} - {})", "mul": "({} * {})", "floor_div": "({} // {})", "mod": "({} % {})"},
    **{"less": "({} < {})", "less_equal": "({} <= {})", "equal": "({} == {})"},
    **{"min": "min({}, {})", "max": "max({}, {})", "where": "v.choose({}, {}, {})", "whole": "int64({})"},
}


class Point(NamedTuple):
    """A place in a loop nest: the index on each axis, and the axis, if any, whose tile starts at its index."""

    at: dict[Axis, str]
    lane: Axis | None = None
    width: int = 1

    def on(self, axis: Axis, index: str) -> "Point":
        return self._replace(at=self.at | {axis: index})

    def moved(self, old: Axis, new: Axis, index: str) -> "Point":
        others = {axis: at for axis, at in self.at.items() if axis != old}
        return Point(others | {new: index}, new if self.lane == old else self.lane, self.width)


class Strided(Exception):
    """The lanes of a tile do not lie side by side in memory."""


class ElementPrinter:
    """Knows where each array lies. The code needs `definitions` and `pointers` to be set before it."""

    def __init__(self, buffers: Sequence[Buffer], reserved: Sequence[str]) -> None:
        self.buffers, self.layout = buffers, Layout(buffers)
        names = [*reserved, *(buffer.name for buffer in buffers), "v", "min", "max", "range", "int64"]
        self.out = SourceWriter(names, depth=0)
        self.definitions: dict[str, str] = {}
        self.pointers = {each.name: self._address(each.kind, start) for each, start in self.layout.starts.items()}
        self.scalars: dict[Value, str] = {}
        self.stored: dict[Buffer | Value, Storage] = {buffer: storage_of(buffer) for buffer in self.buffers}

    @staticmethod
    def _address(kind: str, start: int) -> str:
        return f"v.address({'floats' if kind == 'real' else 'wholes'}, {start})"

    def scratch(self, name: str, axes: tuple[Axis, ...], row: int = 0) -> Storage:
        storage = Storage(self.out.fresh(name or "t"), axes, row or padded(axes[-1].size))
        size = math.prod(storage.shape)
        self.pointers[storage.pointer] = (
            f"v.stack({size + widest_tile()})"
            if size <= _LARGEST_ON_STACK
            else self._address("real", self.layout.reserve(size))
        )
        return storage

    def define(self, name: str, factory: str) -> str:
        return self.definitions.setdefault(factory, name)

    def let(self, stem: str, code: str) -> str:
        name = self.out.fresh(stem or "t")
        self.out.line(f"{name} = {code}")
        return name

    @contextmanager
    def loops(self, axes: Sequence[Axis], tiled: bool, start: Point | None = None) -> Iterator[Point]:
        point = start or Point({})
        with ExitStack() as loops:
            for axis in axes:
                count, width = tiling(axis.size) if tiled and axis == axes[-1] else (axis.size, 1)
                index = "0"
                if count > 1:
                    index = self.out.fresh("i")
                    rows = f"v.opaque({count})" if len(axes) > 2 else str(count)
                    span = f"0, {count * width}, {width}" if width > 1 else rows
                    loops.enter_context(self.out.block(f"for {index} in range({span})"))
                lane = (axis, width) if width > 1 else point[1:]
                point = Point(point.at | {axis: index}, *lane)
            yield point

    def put(
        self, storage: Storage, index: Sequence[Value], point: Point, code: str, value: Value, adds: bool = False
    ) -> None:
        offset = self.offset(storage, index, point)
        if adds:
            old = self.read(storage, offset, point)
            code = f"{old} + {code}" if value.kind == "whole" else f"v.add({old}, {code})"
        elif point.lane and point.lane not in value.axes:
            code = f"{self.define(f'spread{point.width}', f'v.spreader({point.width})')}({code})"
        self.out.line(f"v.store({storage.pointer}, {offset}, {code})")

    def zeros(self, width: int) -> str:
        return f"{self.define(f'spread{width}', f'v.spreader({width})')}(0.0)" if width > 1 else "v.real(0.0)"

    def at(self, value: Value, point: Point) -> str:
        if value in self.scalars:
            return self.scalars[value]
        if point.lane not in value.axes:
            point = Point(point.at)
        if value in self.stored:
            return self.read(self.stored[value], self.offset(self.stored[value], (), point), point)
        return self.compute(value, point)

    def compute(self, value: Value, point: Point) -> str:
        if value.op == "constant":
            return re.sub("inf|nan", r"math.\g<0>", repr(value.detail))
        if value.op == "load":
            storage = self.stored[value.detail]
            return self.read(storage, self.offset(storage, value.args, point), point)
        if value.op == "span":
            return point.at[value.axes[0]]
        if value.op == "sum":
            return self._sum(value, point)
        source = value.args[0]
        if value.op in TRANSPARENT:
            return self.at(source, point)
        if value.op == "rename":
            old, new = value.detail
            return self.at(source, point.moved(new, old, point.at[new]))
        if value.op == "part":
            last = value.axes[-1]
            return self.at(source, point.moved(last, source.axes[-1], shifted(point.at[last], value.detail)))
        if value.op == "take":
            return self.at(source, Point(point.at | {source.axes[-1]: self.at(value.args[1], point)}))
        args = [self.at(arg, point) for arg in value.args]
        if value.op == "expand":
            return (
                args[0]
                if not point.lane or point.lane in source.axes
                else f"v.add({self.zeros(point.width)}, {args[0]})"
            )
        if value.op == "mod" and value.args[1].op == "constant" and value.args[1].detail.bit_count() == 1:
            return f"({args[0]} & {value.args[1].detail - 1})"
        if value.kind == "whole" or (value.kind == "flag" and source.kind == "whole"):
            return _WHOLE_OPERATORS[value.op].format(*args)
        return f"v.{value.op}({', '.join(args)})"

    def accumulate(self, name: str, total: Value, point: Point) -> None:
        """Add one term of a sum to a variable."""
        term = self.at(total.args[0], point)
        self.out.line(f"{name} = v.add({name}, {term})")

    def _sum(self, value: Value, point: Point) -> str:
        """A sum across rows, with enough separate accumulators to hide the latency of an addition."""
        axis = value.detail
        ways = max(1, min(4, widest_tile() // max(point.width, LANES), axis.size // 2))
        sums = [self.let("sums", self.zeros(point.width)) for _ in range(ways)]

        row, even = self.out.fresh("j"), axis.size - axis.size % ways
        with self.out.block(f"for {row} in range(0, {even}, {ways})"):
            for way, name in enumerate(sums):
                self.accumulate(name, value, point.on(axis, shifted(row, way)))
        for name, remaining in zip(sums, range(even, axis.size)):
            self.accumulate(name, value, point.on(axis, str(remaining)))
        while len(sums) > 1:
            sums = [*sums[2:], f"v.add({sums[0]}, {sums[1]})"]
        return sums[0]

    def offset(self, storage: Storage, index: Sequence[Value], point: Point) -> str:
        rest = storage.axes[len(index) :]
        if point.lane and (rest[-1:] != (point.lane,)):
            raise Strided
        return storage.offset([self.at(at, point) for at in index] + [point.at[axis] for axis in rest])

    def read(self, storage: Storage, offset: str, point: Point) -> str:
        if not point.lane:
            return f"v.item({storage.pointer}, {offset})"
        return f"{self.define(f'load{point.width}', f'v.loader({point.width})')}({storage.pointer}, {offset})"


def shifted(index: str, by: int) -> str:
    return str(int(index) + by) if index.isdigit() else f"{index} + {by}" if by else index
