"""Symbolic arrays with named axes. Operands broadcast by name, and a value's axes are always in sorted order."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from qnet.arrays.program import Program

Kind = Literal["real", "whole", "flag"]

# Levels order axes from outermost to innermost, so that units always lie side by side in memory.
BATCH, ROWS, INPUTS, UNITS = range(4)

_COMPARISONS = frozenset({"less", "less_equal", "equal"})
_WHOLE_ARITHMETIC = frozenset({"add", "sub", "mul", "floor_div", "mod", "min", "max", "where"})


class Axis(NamedTuple):
    level: int
    name: str
    size: int

    def at(self, level: int) -> Axis:
        """A twin of this axis, for the other side of a matrix."""
        return self._replace(level=level)


@dataclass(eq=False)
class Value:
    """The result of one operation, as things stood when it was made: later writes to a buffer never change it."""

    op: str
    args: tuple[Value, ...]
    axes: tuple[Axis, ...]
    kind: Kind
    detail: Any = None
    program: Program | None = None
    name: str = ""

    def named(self, name: str) -> Value:
        self.name = self.name or name
        return self

    def is_constant(self, number: float) -> bool:
        return self.op == "constant" and self.detail == number

    def __add__(self, other: Operand) -> Value:
        return elementwise("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return elementwise("sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return elementwise("sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return elementwise("mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return elementwise("div", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return elementwise("div", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return elementwise("floor_div", self, other)

    def __mod__(self, other: Operand) -> Value:
        return elementwise("mod", self, other)

    def __lt__(self, other: Operand) -> Value:
        return elementwise("less", self, other)

    def __gt__(self, other: Operand) -> Value:
        return elementwise("less", other, self)

    def equals(self, other: Operand) -> Value:
        return elementwise("equal", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def sum(self, *axes: Axis) -> Value:
        return functools.reduce(_sum, sorted(axes), self)

    def mean(self, axis: Axis) -> Value:
        return self.sum(axis) * (1 / axis.size)

    def rename(self, old: Axis, new: Axis) -> Value:
        if old not in self.axes or old == new:
            return self
        return make("rename", (self,), [new if axis == old else axis for axis in self.axes], self.kind, (old, new))

    def expand(self, *axes: Axis) -> Value:
        return self if set(axes) <= set(self.axes) else make("expand", (self,), self.axes + axes, self.kind)

    def take(self, index: Value) -> Value:
        """Pick from the last axis."""
        return make("take", (self, index), self.axes[:-1] + index.axes, self.kind)

    def scatter(self, index: Value, onto: Axis) -> Value:
        """The transpose of `take`: add each entry to the place on `onto` that `index` gives it."""
        source = self.expand(*index.axes)
        return make("scatter", (source, index), (*source.axes[:-1], onto), self.kind)

    def part(self, start: int, axis: Axis) -> Value:
        """A slice of the last axis."""
        if axis.size == self.axes[-1].size:
            return self.rename(self.axes[-1], axis)
        return make("part", (self,), (*self.axes[:-1], axis), self.kind, start)


Operand: TypeAlias = Value | float


def lift(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, int):
        return Value("constant", (), (), "whole", int(operand))
    return Value("constant", (), (), "real", float(operand))


def make(op: str, args: Sequence[Value], axes: Sequence[Axis], kind: Kind, detail: Any = None) -> Value:
    program = next((arg.program for arg in args if arg.program), None)
    value = Value(op, tuple(args), tuple(sorted(set(axes))), kind, detail, program)
    return program.record(value) if program else value


def cast(operand: Operand, kind: Kind) -> Value:
    value = lift(operand)
    if value.kind == kind:
        return value
    if value.op == "constant":
        return lift(float(value.detail) if kind == "real" else int(value.detail))
    return make(kind, (value,), value.axes, kind)


def real(operand: Operand) -> Value:
    return cast(operand, "real")


def elementwise(op: str, *operands: Operand) -> Value:
    values = [lift(operand) for operand in operands]
    tests, values = (values[:1], values[1:]) if op == "where" else ([], values)
    counts = all(value.kind != "real" for value in values) and (op in _WHOLE_ARITHMETIC or op in _COMPARISONS)
    # Arrays of whole numbers only ever serve as indices, so arithmetic on arrays is real.
    kind: Kind = "whole" if counts and not any(value.axes for value in tests + values) else "real"
    args = tests + [cast(value, kind) for value in values]
    axes = [axis for arg in args for axis in arg.axes]
    return _simplified(op, *args) or make(op, args, axes, "flag" if op in _COMPARISONS else kind)


_FOLDS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


def _simplified(op: str, a: Value, *others: Value) -> Value | None:
    if op not in _FOLDS:
        return None
    [b] = others
    if a.op == b.op == "constant":
        return lift(_FOLDS[op](a.detail, b.detail))
    neutral = 0 if op in ("add", "sub") else 1
    if b.is_constant(neutral):
        return a
    if a.is_constant(neutral) and op in ("add", "mul"):
        return b
    if op == "mul":
        for factor, other in ((a, b), (b, a)):
            if factor.is_constant(0):
                return factor
            if _is_outer(other):  # scale one vector and not the whole matrix
                for near, far in (other.args[::-1], other.args):
                    if set(factor.axes) <= set(near.axes):
                        return far * (near * factor)
    return None


def _is_outer(value: Value) -> bool:
    return value.op == "mul" and all(arg.axes != value.axes for arg in value.args)


def _factors(value: Value) -> list[Value]:
    return [factor for arg in value.args for factor in _factors(arg)] if _is_outer(value) else [value]


def _sum(value: Value, axis: Axis) -> Value:
    if axis not in value.axes:
        return value * float(axis.size)
    if value.op == "mul":  # x′ · (x ⊗ g) = (x′ · x) g, so the matrix is never formed
        factors = [factor for arg in value.args for factor in _factors(arg)]
        if outside := [factor for factor in factors if axis not in factor.axes]:
            inside = functools.reduce(operator.mul, (factor for factor in factors if axis in factor.axes))
            return functools.reduce(operator.mul, outside, _sum(inside, axis))
    return make("sum", (real(value),), [other for other in value.axes if other != axis], "real", axis)


def join(parts: Sequence[tuple[Operand, Axis]], axis: Axis) -> Value:
    """Lay parts end to end along a new last axis."""
    if len(parts) == 1:
        return real(parts[0][0]).rename(parts[0][1], axis)
    values, own_axes = [real(value) for value, _ in parts], tuple(own for _, own in parts)
    outer = [other for value in values for other in value.axes if other not in own_axes]
    return make("join", values, (*outer, axis), "real", own_axes)


def split(value: Value, axes: Sequence[Axis]) -> list[Value]:
    return [value.part(sum(earlier.size for earlier in axes[:k]), axis) for k, axis in enumerate(axes)]


def stop_gradient(value: Value) -> Value:
    return make("stop", (value,), value.axes, value.kind)


def known(stored: Value, derivation: Value) -> Value:
    """A value that is read from `stored` but differentiated as `derivation`, which is then never computed."""
    return make("known", (stored, derivation), stored.axes, stored.kind)


where = functools.partial(elementwise, "where")
minimum = functools.partial(elementwise, "min")
maximum = functools.partial(elementwise, "max")
absolute = functools.partial(elementwise, "abs")
sigmoid = functools.partial(elementwise, "sigmoid")
tanh = functools.partial(elementwise, "tanh")
sqrt = functools.partial(elementwise, "sqrt")
floor = functools.partial(elementwise, "floor")


def clip(value: Operand, low: Operand, high: Operand) -> Value:
    return minimum(maximum(value, low), high)


def is_finite(value: Value) -> Value:
    return absolute(value) < float("inf")
