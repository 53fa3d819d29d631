"""Prints a program as loops over tiles of vector lanes, for Numba."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from qnet.arrays.program import Block, Buffer, Program, Statement, Store
from qnet.arrays.schedule import TRANSPARENT, VIEWS, operands, schedule
from qnet.arrays.values import Axis, Value
from qnet.printers.layout import LANES, Layout, Storage, padded, storage_of, tiling, widest_tile
from qnet.printers.source import SourceWriter

_LARGEST_ON_STACK = 2048
_NEEDS_MEMORY = VIEWS - TRANSPARENT | {"take", "scatter"}
_WHOLE_OPERATORS = {
    **{"add": "({} + {})", "sub": "({} - {})", "mul": "({} * {})", "floor_div": "({} // {})", "mod": "({} % {})"},
    **{"less": "({} < {})", "less_equal": "({} <= {})", "equal": "({} == {})"},
    **{"min": "min({}, {})", "max": "max({}, {})", "where": "v.choose({}, {}, {})", "whole": "int64({})"},
}


class _Point(NamedTuple):
    """A place in a loop nest: the index on each axis, and the axis, if any, whose tile starts at its index."""

    at: dict[Axis, str]
    lane: Axis | None = None
    width: int = 1

    def moved(self, old: Axis, new: Axis, index: str) -> "_Point":
        others = {axis: at for axis, at in self.at.items() if axis != old}
        return _Point(others | {new: index}, new if self.lane == old else self.lane, self.width)


class _Assignment(NamedTuple):
    """To a buffer or to a value's own variable."""

    target: Buffer | Value
    place: tuple[Value, ...]
    axes: tuple[Axis, ...]
    value: Value
    adds: bool = False


class _Strided(Exception):
    """The lanes of a tile do not lie side by side in memory."""


def _is_dot_product(value: Value) -> bool:
    return value.op == "sum" and value.args[0].axes[-1] == value.detail


def _moves_last_axis(value: Value) -> bool:
    if value.op != "rename":
        return False
    (old, new), last = value.detail, value.args[0].axes[-1]
    return value.axes[-1] != (new if last == old else last)


def _fuses(value: Value, user: Statement) -> bool:
    if value.op in ("take", "scatter", "join") or _is_dot_product(value):
        return False
    if isinstance(user, Store):
        return value.axes == user.buffer.axes_at(user.index)
    if not isinstance(user, Value):
        return True
    if user.op in _NEEDS_MEMORY:
        return not value.axes and not user.axes
    if user.op == "sum":
        return value.op != "sum"
    return value.axes == user.axes or (user.op == "join" and bool(value.axes))


class LoopPrinter:
    """The body of a kernel's loop over events. It needs `pointers` to be set before it."""

    def __init__(self, program: Program, reserved: Sequence[str]) -> None:
        body, self.buffers = schedule(program, _fuses)
        self.layout = Layout(self.buffers)
        self.out = SourceWriter([*reserved, *program.buffers, "v", "min", "max", "range", "int64"], depth=0)
        self.definitions: dict[str, str] = {}
        self.pointers = {each.name: self._address(each.kind, start) for each, start in self.layout.starts.items()}
        self._scalars: dict[Value, str] = {}
        self._stored: dict[Buffer | Value, Storage] = {buffer: storage_of(buffer) for buffer in self.buffers}
        self._statements(body)

    @staticmethod
    def _address(kind: str, start: int) -> str:
        return f"v.address({'floats' if kind == 'real' else 'wholes'}, {start})"

    def _scratch(self, name: str, axes: tuple[Axis, ...], row: int = 0) -> Storage:
        storage = Storage(self.out.fresh(name or "t"), axes, row or padded(axes[-1].size))
        size = math.prod(storage.shape)
        self.pointers[storage.pointer] = (
            f"v.stack({size + widest_tile()})"
            if size <= _LARGEST_ON_STACK
            else self._address("real", self.layout.reserve(size))
        )
        return storage

    def _define(self, name: str, factory: str) -> str:
        return self.definitions.setdefault(factory, name)

    def _let(self, stem: str, code: str) -> str:
        name = self.out.fresh(stem or "t")
        self.out.line(f"{name} = {code}")
        return name

    # Statements

    def _statements(self, body: list[Statement]) -> None:
        nest: list[_Assignment] = []
        for statement in body:
            assignment = self._as_assignment(statement)
            if assignment and self._share_a_nest([*nest, assignment]):
                nest.append(assignment)
                continue
            self._assign(nest)
            nest = []
            if not assignment:
                self._statement(statement)
            elif self._share_a_nest([assignment]):
                nest = [assignment]
            else:  # it reads its own target at other places
                copy = Value("stop", (assignment.value,), assignment.axes, "real")
                self._assign([_Assignment(copy, (), copy.axes, assignment.value)])
                nest = [assignment._replace(value=copy)]
        self._assign(nest)

    @staticmethod
    def _as_assignment(statement: Statement) -> _Assignment | None:
        if isinstance(statement, Store):
            axes = statement.buffer.axes_at(statement.index)
            return _Assignment(statement.buffer, statement.index, axes, statement.value, statement.adds)
        if not isinstance(statement, Value) or not statement.axes:
            return None
        special = statement.op in ("take", "scatter", "join") or _is_dot_product(statement)
        return None if special else _Assignment(statement, (), statement.axes, statement)

    def _share_a_nest(self, nest: list[_Assignment]) -> bool:
        """Whether one pass over the elements can do all these assignments."""
        written = {each.target: each.place for each in nest}
        if any(each.axes != nest[0].axes or written[each.target] != each.place for each in nest):
            return False

        def is_safe(value: Value, aligned: bool, is_root: bool = False) -> bool:
            if not is_root and (value in written or value in self._stored or value in self._scalars):
                return aligned or value not in written
            if value.op == "load" and value.detail in written:
                return aligned and value.args == written[value.detail]
            aligned = aligned and value.op not in _NEEDS_MEMORY and value.op != "sum"
            return all(is_safe(arg, aligned) for arg in operands(value))

        return all(
            is_safe(each.value, True, each.value is each.target) and all(is_safe(at, False) for at in each.place)
            for each in nest
        ) or (len(nest) == 1 and not nest[0].axes)

    def _statement(self, statement: Statement) -> None:
        if isinstance(statement, str):
            self.out.line(f"# {statement}")
        elif isinstance(statement, Block):
            head = f"if {self._at(statement.control, _Point({}))}"
            if statement.counter:
                self._scalars[statement.counter] = self.out.fresh(statement.counter.name)
                head = f"for {self._scalars[statement.counter]} in range({head[3:]})"
            with self.out.block(head):
                self._statements(statement.body)
        elif isinstance(statement, Value):
            transposes = dict.fromkeys(self._transposes(statement) if statement.op != "scatter" else ())
            for each in transposes:  # their tiles do not lie side by side until they are copied
                self._assign([_Assignment(each, (), each.axes, each)])
            if _is_dot_product(statement):
                self._dot_products(statement)
            elif not statement.axes:
                self._scalars[statement] = self._let(statement.name, self._compute(statement, _Point({})))
            else:
                {"take": self._take, "scatter": self._scatter, "join": self._join}[statement.op](statement)
            for each in transposes:
                del self._stored[each]

    def _transposes(self, user: Value) -> Iterator[Value]:
        for value in operands(user):
            if value not in self._stored and value not in self._scalars:
                yield from self._transposes(value)
                if _moves_last_axis(value):
                    yield value

    @contextmanager
    def _loops(self, axes: Sequence[Axis], tiled: bool, start: _Point | None = None) -> Iterator[_Point]:
        point = start or _Point({})
        with ExitStack() as loops:
            for axis in axes:
                count, width = tiling(axis.size) if tiled and axis == axes[-1] else (axis.size, 1)
                index = "0"
                if count > 1:
                    index = self.out.fresh("i")
                    span = f"0, {count * width}, {width}" if width > 1 else str(count)
                    if len(axes) > 2:
                        span = f"v.opaque({span})" if width == 1 else span
                    loops.enter_context(self.out.block(f"for {index} in range({span})"))
                lane = (axis, width) if width > 1 else point[1:]
                point = _Point(point.at | {axis: index}, *lane)
            yield point

    def _assign(self, nest: list[_Assignment]) -> None:
        if not nest:
            return
        mark = len(self.out.lines)
        fresh = {each.target for each in nest if each.target not in self._stored}
        storages = {each.target: self._stored.get(each.target) for each in nest}
        for tiled in (all(each.target.kind != "whole" for each in nest), False):
            try:
                with self._loops(nest[0].axes, tiled) as point:
                    for each in nest:
                        code = self._at(each.value, point)
                        storage = storages[each.target] or self._scratch(each.target.name, each.axes)
                        self._stored[each.target] = storages[each.target] = storage
                        self._put(storage, each.place, point, code, each.value, each.adds)
                return
            except _Strided:
                del self.out.lines[mark:]
                self._stored = {key: storage for key, storage in self._stored.items() if key not in fresh}

    def _put(
        self, storage: Storage, index: Sequence[Value], point: _Point, code: str, value: Value, adds: bool = False
    ) -> None:
        offset = self._offset(storage, index, point)
        if adds:
            old = self._read(storage, offset, point)
            code = f"{old} + {code}" if value.kind == "whole" else f"v.add({old}, {code})"
        elif point.lane and point.lane not in value.axes:
            code = f"{self._define(f'spread{point.width}', f'v.spreader({point.width})')}({code})"
        self.out.line(f"v.store({storage.pointer}, {offset}, {code})")

    def _take(self, value: Value) -> None:
        source, index = value.args
        storage = self._scratch(value.name, value.axes)
        # A short fixed order is a shuffle of registers, at the price of being part of the code.
        shuffles = (
            index.op == "load" and index.detail.role == "table" and len(index.detail.axes) == len(index.axes) == 1
        )
        shuffles = shuffles and max(source.axes[-1].size, value.axes[-1].size) <= widest_tile()
        with self._loops(value.axes, shuffles) as point:
            if shuffles:
                order = tuple(np.pad(index.detail.initial, (0, point.width - value.axes[-1].size)).tolist())
                row = point.moved(value.axes[-1], source.axes[-1], "0")._replace(
                    width=1 << (padded(source.axes[-1].size) - 1).bit_length()
                )
                code = f"{self._define(self.out.fresh('pick'), f'v.shuffler({order})')}({self._at(source, row)})"
            else:
                code = self._compute(value, point)
            self._put(storage, (), point, code, value)
        self._stored[value] = storage

    def _scatter(self, value: Value) -> None:
        source, index = value.args
        self._assign([_Assignment(value, (), value.axes, Value("constant", (), (), "real", 0.0))])
        with self._loops(source.axes, tiled=False) as point:
            place = point.moved(source.axes[-1], value.axes[-1], self._at(index, point))
            self._put(self._stored[value], (), place, self._at(source, point), source, adds=True)

    def _join(self, value: Value) -> None:
        starts = np.cumsum([0, *(axis.size for axis in value.detail)]).tolist()
        # Each part's padding is overwritten by the next part, and the last one's needs room of its own.
        reach = max(start + padded(axis.size) for start, axis in zip(starts, value.detail))
        storage = self._scratch(value.name, value.axes, max(padded(starts[-1]), math.ceil(reach / LANES) * LANES))
        for part, axis, start in zip(value.args, value.detail, starts):
            with self._loops((*value.axes[:-1], axis), tiled=True) as point:
                place = point.moved(axis, value.axes[-1], _shifted(point.at[axis], start))
                code = self._at(part, point)
                self._put(storage, (), place, code, value if axis in part.axes else part)
        self._stored[value] = storage

    def _dot_products(self, value: Value) -> None:
        if not value.axes:
            self._scalars[value] = self._let(value.name, f"v.total({self._lane_sums(value, _Point({}))})")
            return
        storage, last = self._scratch(value.name, value.axes), value.axes[-1]
        partial = self._scratch("partial", (last,), padded(last.size) * LANES).pointer
        with self._loops(value.axes[:-1], tiled=False) as outer:
            with self._loops([last], False, outer) as point:
                sums = self._lane_sums(value, point)
                self.out.line(f"v.store({partial}, {point.at[last]} * {LANES}, v.fold({sums}))")
            start = self.out.fresh("i")
            with self.out.block(f"for {start} in range(0, {last.size}, {LANES})"):
                place = _Point(outer.at | {last: start}, last, LANES)
                self._put(storage, (), place, f"v.totals({partial}, {start} * {LANES})", value)
        self._stored[value] = storage

    def _lane_sums(self, value: Value, outer: _Point) -> str:
        axis = value.detail
        count, width = tiling(axis.size)
        sums = self._let("sums", self._zeros(width)) if count > 1 else ""
        with self._loops([axis], True, outer) as point:
            code = self._at(value.args[0], point)
            if axis.size < count * width:
                code = f"v.first({code}, {axis.size} - {point.at[axis]})"
            if sums:
                self.out.line(f"{sums} = v.add({sums}, {code})")
        return sums or code

    def _zeros(self, width: int) -> str:
        return f"{self._define(f'spread{width}', f'v.spreader({width})')}(0.0)" if width > 1 else "v.real(0.0)"

    # Expressions

    def _at(self, value: Value, point: _Point) -> str:
        if value in self._scalars:
            return self._scalars[value]
        if point.lane not in value.axes:
            point = _Point(point.at)
        if value in self._stored:
            return self._read(self._stored[value], self._offset(self._stored[value], (), point), point)
        return self._compute(value, point)

    def _compute(self, value: Value, point: _Point) -> str:
        if value.op == "constant":
            return (
                repr(value.detail)
                if math.isfinite(value.detail)
                else f"math.{value.detail}".replace("math.-", "-math.")
            )
        if value.op == "load":
            storage = self._stored[value.detail]
            return self._read(storage, self._offset(storage, value.args, point), point)
        if value.op == "span":
            return point.at[value.axes[0]]
        if value.op == "sum":
            return self._sum(value, point)
        source = value.args[0]
        if value.op in TRANSPARENT:
            return self._at(source, point)
        if value.op == "rename":
            old, new = value.detail
            return self._at(source, point.moved(new, old, point.at[new]))
        if value.op == "part":
            last = value.axes[-1]
            return self._at(source, point.moved(last, source.axes[-1], _shifted(point.at[last], value.detail)))
        if value.op == "take":
            return self._at(source, _Point(point.at | {source.axes[-1]: self._at(value.args[1], point)}))
        args = [self._at(arg, point) for arg in value.args]
        if value.op == "expand":
            return (
                args[0]
                if not point.lane or point.lane in source.axes
                else f"v.add({self._zeros(point.width)}, {args[0]})"
            )
        if value.op == "mod" and value.args[1].op == "constant" and value.args[1].detail.bit_count() == 1:
            return f"({args[0]} & {value.args[1].detail - 1})"
        if value.kind == "whole" or (value.kind == "flag" and source.kind == "whole"):
            return _WHOLE_OPERATORS[value.op].format(*args)
        return f"v.{value.op}({', '.join(args)})"

    def _sum(self, value: Value, point: _Point) -> str:
        """A sum across rows, with enough separate accumulators to hide the latency of an addition."""
        axis = value.detail
        ways = max(1, min(4, widest_tile() // max(point.width, LANES), axis.size // 2))
        sums = [self._let("sums", self._zeros(point.width)) for _ in range(ways)]

        def accumulate(name: str, row: str) -> None:
            term = self._at(value.args[0], point._replace(at=point.at | {axis: row}))
            self.out.line(f"{name} = v.add({name}, {term})")

        row, even = self.out.fresh("j"), axis.size - axis.size % ways
        with self.out.block(f"for {row} in range(0, {even}, {ways})"):
            for way, name in enumerate(sums):
                accumulate(name, _shifted(row, way))
        for name, remaining in zip(sums, range(even, axis.size)):
            accumulate(name, str(remaining))
        while len(sums) > 1:
            sums = [*sums[2:], f"v.add({sums[0]}, {sums[1]})"]
        return sums[0]

    def _offset(self, storage: Storage, index: Sequence[Value], point: _Point) -> str:
        rest = storage.axes[len(index) :]
        if point.lane and (rest[-1:] != (point.lane,)):
            raise _Strided
        return storage.offset([self._at(at, point) for at in index] + [point.at[axis] for axis in rest])

    def _read(self, storage: Storage, offset: str, point: _Point) -> str:
        if not point.lane:
            return f"v.item({storage.pointer}, {offset})"
        return f"{self._define(f'load{point.width}', f'v.loader({point.width})')}({storage.pointer}, {offset})"


def _shifted(index: str, by: int) -> str:
    return str(int(index) + by) if index.isdigit() else f"{index} + {by}" if by else index
