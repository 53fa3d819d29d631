"""Weights, and the affine layers that read them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from qnet.arrays.gradients import ancestors
from qnet.arrays.program import Buffer, Program, Random
from qnet.arrays.values import INPUTS, Axis, Value

_SPARE_GAIN = 3.0


class Row(NamedTuple):
    """A choice among rows of weights: one, or several when `number` has an axis."""

    axis: Axis
    number: Value

    @property
    def chosen(self) -> int:
        return math.prod(axis.size for axis in self.number.axes)


class Weights(NamedTuple):
    buffer: Buffer
    rows: Axis | None
    layer: "Layer"


def product(x: Value, matrix: Value) -> Value:
    """x · matrix, where the matrix's rows run along the twin of x's last axis."""
    return outer(x, matrix).sum(x.axes[-1].at(INPUTS))


def outer(x: Value, change: Value) -> Value:
    return x.rename(x.axes[-1], x.axes[-1].at(INPUTS)) * change


@contextmanager
def each_row(program: Program, index: tuple[Value, ...]) -> Iterator[tuple[Value, ...]]:
    """Repeats a block for each row of an index that names several."""
    if index and index[0].axes:
        with program.loop(index[0].axes[0].size, "j") as j:
            yield (index[0].take(j),)
    else:
        yield index


class Use(NamedTuple):
    """One application of a layer. The cotangent of its `bias` is that of its `sums`."""

    layer: "Layer"
    inputs: Mapping[str, Value]
    slot: Row | None
    tables: Mapping[str, Row]
    bias: Value
    sums: Value


class Layer:
    """Σ x · W[slot] over the inputs, plus a bias per slot, plus the chosen rows of each table."""

    def __init__(self, store: "WeightStore", name: str, units: Axis, in_head: bool) -> None:
        self.store, self.name, self.units, self.in_head = store, name, units, in_head
        self.fan_in = self.features = 1
        """The number of dense inputs, and that plus the number of table rows that one step reads."""
        self.is_spare = np.zeros(1, bool)
        """Spare units have no error of their own to move them, so they start out with something to say."""
        self.buffers: dict[str, Buffer] = {}
        self.amend: Callable[[Use], Value] = lambda use: use.sums
        """Lets a rule account for updates that it has not yet written into the weights."""

    def __call__(self, inputs: Mapping[str, Value], slot: Row | None, tables: Mapping[str, Row]) -> Value:
        self.fan_in = max(1, sum(x.axes[-1].size for x in inputs.values()))
        self.features = self.fan_in + sum(row.chosen for row in tables.values())
        total = bias = self._read("bias", slot)
        for name, row in tables.items():
            total += self._read(name, row).sum(*row.number.axes)
        for name, x in inputs.items():
            total += product(x, self._read(name, slot, x.axes[-1].at(INPUTS)))
        self.store.uses.append(Use(self, inputs, slot, tables, bias, total.named(f"{self.name}_sums")))
        return self.amend(self.store.uses[-1])

    def _read(self, name: str, row: Row | None, source: Axis | None = None) -> Value:
        if name not in self.buffers:
            axes = [*([row.axis] if row else []), *([source] if source else []), self.units]
            initial = self._initial(source) if source else self._initial_bias() if name == "bias" else 0
            buffer = self.store.program.buffer(f"weights_{name}_to_{self.name}", *axes, initial=initial)
            self.buffers[name], self.store.weights[buffer] = buffer, Weights(buffer, row.axis if row else None, self)
        return self.store.substitutes.get(self.buffers[name], self.buffers[name])[row.number if row else ()]

    def _initial_bias(self) -> Random | float:
        return Random("normal", 0.0, tuple(self.is_spare.astype(float).tolist())) if self.is_spare.any() else 0.0

    def _initial(self, source: Axis) -> Random | float:
        scheme = self.store.initial if self.units.name in ("state", "output") else self.store.free_initial
        if scheme == "normal":
            spread = np.where(self.is_spare, _SPARE_GAIN, 1.0) / math.sqrt(self.fan_in)
            return 0.0 if self.name == "output" else Random("normal", 0.0, tuple(spread.tolist()))
        bound = math.sqrt(6 / (source.size + self.units.size))
        return Random("uniform", -bound, bound) if scheme == "glorot" else 0.0


class WeightStore:
    def __init__(self, program: Program, initial: str) -> None:
        self.program, self.initial = program, initial
        # Hidden units that all start at 0 could never come to differ.
        self.free_initial = "glorot" if initial == "zero" else initial
        self.weights: dict[Buffer, Weights] = {}
        self.layers: dict[str, Layer] = {}
        self.uses: list[Use] = []
        self.substitutes: Mapping[Buffer, Buffer] = {}

    @contextmanager
    def reading(self, substitutes: Mapping[Buffer, Buffer]) -> Iterator[None]:
        """Within the block, layers read other buffers in place of their weights."""
        self.substitutes = substitutes
        yield
        self.substitutes = {}

    def layer(self, name: str, units: Axis, in_head: bool = False) -> Layer:
        return self.layers.setdefault(name, Layer(self, name, units, in_head))

    def reads(self, outputs: Iterable[Value]) -> list[Value]:
        """Every read of weights that the outputs' gradient reaches."""
        return [value for value in ancestors(outputs) if value.op == "load" and value.detail in self.weights]
