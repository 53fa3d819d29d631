"""An array program: buffers, and the statements that one step runs on them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qnet.arrays.values import Axis, Kind, Operand, Value, cast, lift

Role = Literal["state", "scratch", "setting", "table", "input"]
"""Only state is saved with a run. Scratch means nothing between steps, settings and tables come from the file, and
inputs come from each event."""

Index: TypeAlias = Operand | tuple[Operand | Axis, ...]


class Random(NamedTuple):
    """An initial value drawn by the `numpy.random.Generator` method of this name, from its first two arguments."""

    method: str
    first: float
    second: float | tuple[float, ...]


class Diagonal(NamedTuple):
    """An initial value that is a multiple of the identity matrix."""

    number: float


@dataclass(eq=False)
class Buffer:
    """Memory that outlives a statement. Indices pick along the leading axes; an axis as an index keeps all of it."""

    program: Program = field(repr=False)
    name: str
    axes: tuple[Axis, ...]
    role: Role
    kind: Kind
    initial: float | NDArray[Any] | Random | Diagonal
    writes: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    def axes_at(self, index: tuple[Value, ...]) -> tuple[Axis, ...]:
        axes = tuple(axis for part in index for axis in part.axes) + self.axes[len(index) :]
        assert axes == tuple(sorted(axes)), f"the axes of {self.name} are out of order"
        return axes

    def __getitem__(self, index: Index) -> Value:
        parts = _index_values(index)
        load = Value("load", parts, self.axes_at(parts), self.kind, self, self.program)
        return self.program.record(load, version=(self.writes, self.program.loops_begun))

    def __setitem__(self, index: Index, value: Operand) -> None:
        self._store(index, value, adds=False)

    def add(self, index: Index, value: Operand) -> None:
        if not lift(value).is_constant(0):
            self._store(index, value, adds=True)

    def _store(self, index: Index, value: Operand, adds: bool) -> None:
        store = Store(self, _index_values(index), cast(value, self.kind), adds)
        assert set(store.value.axes) <= set(self.axes_at(store.index)), f"this value does not fit {self.name}"
        self.program.append(store)
        self.writes += 1


def _index_values(index: Index) -> tuple[Value, ...]:
    return tuple(
        Value("span", (), (part,), "whole") if isinstance(part, Axis) else cast(part, "whole")
        for part in (index if isinstance(index, tuple) else (index,))
    )


@dataclass(eq=False)
class Store:
    buffer: Buffer
    index: tuple[Value, ...]
    value: Value
    adds: bool


@dataclass(eq=False)
class Block:
    """With a `counter`, a loop that runs `control` times; without, it runs once if `control` is not 0."""

    control: Value
    counter: Value | None
    body: list[Statement]


Statement: TypeAlias = Value | Store | Block | str
"""A value stands for its own computation, and a string is a comment."""


class Program:
    def __init__(self) -> None:
        self.buffers: dict[str, Buffer] = {}
        self.body: list[Statement] = []
        self.results: list[Buffer] = []
        """What the caller reads. Other buffers last only if the program itself reads them."""
        self.loops_begun = 0
        self._open = [self.body]
        self._made: ChainMap[Any, Value] = ChainMap()

    def buffer(self, name: str, *axes: Axis, role: Role = "state", kind: Kind = "real", initial: Any = 0) -> Buffer:
        assert name not in self.buffers, f"two buffers are named {name}"
        self.buffers[name] = Buffer(self, name, axes, role, kind, initial)
        return self.buffers[name]

    def scratch(self, name: str, *axes: Axis) -> Buffer:
        return self.buffer(self._numbered(name), *axes, role="scratch")

    def _numbered(self, name: str) -> str:
        taken = sum(other.rstrip("_0123456789") == name for other in self.buffers)
        return f"{name}_{taken + 1}" if taken else name

    def setting(self, name: str, number: float) -> Value:
        """A number that can change without compiling again."""
        return (self.buffers.get(name) or self.buffer(name, role="setting", initial=number))[()]

    def table(self, name: str, numbers: NDArray[Any], *axes: Axis) -> Buffer:
        kind: Kind = "whole" if np.issubdtype(numbers.dtype, np.integer) else "real"
        numbers = np.broadcast_to(numbers if kind == "whole" else numbers.astype(float), [axis.size for axis in axes])
        return self.buffer(self._numbered(name), *axes, role="table", kind=kind, initial=numbers)

    def vector(self, name: str, numbers: NDArray[Any], axis: Axis) -> Value:
        """A table along one axis, or a plain constant when it is all 0 or all 1."""
        for number in (0.0, 1.0):
            if (numbers == number).all():
                return lift(number)
        return self.table(name, numbers.astype(float), axis)[()]

    def append(self, statement: Statement) -> None:
        self._open[-1].append(statement)

    def record(self, value: Value, version: Any = None) -> Value:
        """Append a value's computation, unless the same one is already in scope."""
        args = tuple((arg.kind, arg.detail) if arg.op == "constant" else arg for arg in value.args)
        key = (value.op, args, value.axes, value.detail, version)
        if key not in self._made:
            self._made[key] = value
            self.append(value)
        return self._made[key]

    @contextmanager
    def loop(self, times: Operand, name: str = "k") -> Iterator[Value]:
        counter = Value("counter", (), (), "whole", program=self, name=name)
        self.loops_begun += 1
        with self._block(Block(cast(times, "whole"), counter, [])):
            yield counter

    @contextmanager
    def when(self, test: Value) -> Iterator[None]:
        with self._block(Block(test, None, [])):
            yield

    @contextmanager
    def _block(self, block: Block) -> Iterator[None]:
        self.append(block)
        self._open.append(block.body)
        self._made = self._made.new_child()
        yield
        self._made = self._made.parents
        self._open.pop()


def initial_value(buffer: Buffer, generator: np.random.Generator) -> Any:
    if isinstance(buffer.initial, Random):
        method, first, second = buffer.initial
        return getattr(generator, method)(first, second, buffer.shape)
    if isinstance(buffer.initial, Diagonal):
        return buffer.initial.number * np.eye(buffer.shape[0], dtype=np.float32)
    return buffer.initial
