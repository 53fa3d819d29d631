"""Prints a program as loops over tiles of vector lanes, for Numba."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qnet.arrays.program import Block, Buffer, Program, Statement, Store
from qnet.arrays.schedule import TRANSPARENT, VIEWS, operands, schedule
from qnet.arrays.values import Axis, Value
from qnet.printers.elements import ElementPrinter, Point, Strided, shifted
from qnet.printers.layout import LANES, padded, widest_tile
from qnet.printers.sums import own_loops

_NEEDS_MEMORY = VIEWS - TRANSPARENT | {"take", "scatter"}


class _Assignment(NamedTuple):
    """To a buffer or to a value's own variable."""

    target: Buffer | Value
    place: tuple[Value, ...]
    axes: tuple[Axis, ...]
    value: Value
    adds: bool = False


def _has_own_loops(value: Value) -> bool:
    return value.op in ("take", "scatter", "join") or own_loops(value) is not None


def _moves_last_axis(value: Value) -> bool:
    if value.op != "rename":
        return False
    (old, new), last = value.detail, value.args[0].axes[-1]
    return value.axes[-1] != (new if last == old else last)


def _fuses(value: Value, user: Statement) -> bool:
    if _has_own_loops(value):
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


class LoopPrinter(ElementPrinter):
    """The body of a kernel's loop over events."""

    def __init__(self, program: Program, reserved: Sequence[str]) -> None:
        body, buffers = schedule(program, _fuses)
        super().__init__(buffers, reserved)
        self._statements(body)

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
        return None if _has_own_loops(statement) else _Assignment(statement, (), statement.axes, statement)

    def _share_a_nest(self, nest: list[_Assignment]) -> bool:
        """Whether one pass over the elements can do all these assignments."""
        written = {each.target: each.place for each in nest}
        if any(each.axes != nest[0].axes or written[each.target] != each.place for each in nest):
            return False

        def is_safe(value: Value, aligned: bool, is_root: bool = False) -> bool:
            if not is_root and (value in written or value in self.stored or value in self.scalars):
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
            head = f"if {self.at(statement.control, Point({}))}"
            if statement.counter:
                self.scalars[statement.counter] = self.out.fresh(statement.counter.name)
                head = f"for {self.scalars[statement.counter]} in range({head[3:]})"
            with self.out.block(head):
                self._statements(statement.body)
        elif isinstance(statement, Value):
            transposes = dict.fromkeys(self._transposes(statement) if statement.op != "scatter" else ())
            for each in transposes:  # their tiles do not lie side by side until they are copied
                self._assign([_Assignment(each, (), each.axes, each)])
            if print_sum := own_loops(statement):
                print_sum(self, statement)
            elif not statement.axes:
                self.scalars[statement] = self.let(statement.name, self.compute(statement, Point({})))
            else:
                {"take": self._take, "scatter": self._scatter, "join": self._join}[statement.op](statement)
            for each in transposes:
                del self.stored[each]

    def _transposes(self, user: Value) -> Iterator[Value]:
        for value in operands(user):
            if value not in self.stored and value not in self.scalars:
                yield from self._transposes(value)
                if _moves_last_axis(value):
                    yield value

    def _assign(self, nest: list[_Assignment]) -> None:
        if not nest:
            return
        mark = len(self.out.lines)
        fresh = {each.target for each in nest if each.target not in self.stored}
        storages = {each.target: self.stored.get(each.target) for each in nest}
        for tiled in (all(each.target.kind != "whole" for each in nest), False):
            try:
                with self.loops(nest[0].axes, tiled) as point:
                    for each in nest:
                        code = self.at(each.value, point)
                        storage = storages[each.target] or self.scratch(each.target.name, each.axes)
                        self.stored[each.target] = storages[each.target] = storage
                        self.put(storage, each.place, point, code, each.value, each.adds)
                return
            except Strided:
                del self.out.lines[mark:]
                self.stored = {key: storage for key, storage in self.stored.items() if key not in fresh}

    def _take(self, value: Value) -> None:
        source, index = value.args
        storage = self.scratch(value.name, value.axes)
        # A short fixed order is a shuffle of registers, at the price of being part of the code.
        shuffles = (
            index.op == "load" and index.detail.role == "table" and len(index.detail.axes) == len(index.axes) == 1
        )
        shuffles = shuffles and max(source.axes[-1].size, value.axes[-1].size) <= widest_tile()
        with self.loops(value.axes, shuffles) as point:
            if shuffles:
                order = tuple(np.pad(index.detail.initial, (0, point.width - value.axes[-1].size)).tolist())
                row = point.moved(value.axes[-1], source.axes[-1], "0")._replace(
                    width=1 << (padded(source.axes[-1].size) - 1).bit_length()
                )
                code = f"{self.define(self.out.fresh('pick'), f'v.shuffler({order})')}({self.at(source, row)})"
            else:
                code = self.compute(value, point)
            self.put(storage, (), point, code, value)
        self.stored[value] = storage

    def _scatter(self, value: Value) -> None:
        source, index = value.args
        self._assign([_Assignment(value, (), value.axes, Value("constant", (), (), "real", 0.0))])
        with self.loops(source.axes, tiled=False) as point:
            place = point.moved(source.axes[-1], value.axes[-1], self.at(index, point))
            self.put(self.stored[value], (), place, self.at(source, point), source, adds=True)

    def _join(self, value: Value) -> None:
        starts = np.cumsum([0, *(axis.size for axis in value.detail)]).tolist()
        # Each part's padding is overwritten by the next part, and the last one's needs room of its own.
        reach = max(start + padded(axis.size) for start, axis in zip(starts, value.detail))
        storage = self.scratch(value.name, value.axes, max(padded(starts[-1]), math.ceil(reach / LANES) * LANES))
        for part, axis, start in zip(value.args, value.detail, starts):
            with self.loops((*value.axes[:-1], axis), tiled=True) as point:
                place = point.moved(axis, value.axes[-1], shifted(point.at[axis], start))
                code = self.at(part, point)
                self.put(storage, (), place, code, value if axis in part.axes else part)
        self.stored[value] = storage
