"""From gradients to changes of weights. A gradient here points the way that reduces the error."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qnet.arrays.program import Buffer
from qnet.arrays.values import Value, maximum, real, sqrt
from qnet.learners.weights import Layer, Weights, WeightStore

Index = tuple[Value, ...]
StepSize = Callable[[Layer], Value]


class Optimizer(NamedTuple):
    direction: Callable[[Value, Callable[[str, Value], Value]], Value]
    """direction(gradient, average), where average(name, x) is the running average of x, less its start-up bias"""
    decays: dict[str, float]


OPTIMIZERS = {
    "sgd": Optimizer(lambda g, average: g, {}),
    "rmsprop": Optimizer(lambda g, average: g / (sqrt(average("square", g * g)) + 1e-4), {"square": 0.99}),
    "adam": Optimizer(
        lambda g, average: average("mean", g) / (sqrt(average("square", g * g)) + 1e-4), {"mean": 0.9, "square": 0.999}
    ),
}


class Updater:
    """Gathers gradients and applies them to the rows of weights that they touched.

    `at_once` says that nothing reads the weights between the first `add` and `apply`, so plain SGD need not wait.
    """

    def __init__(self, store: WeightStore, optimizer: str, step: StepSize, at_once: bool = False) -> None:
        self.program, self.store, self.optimizer, self.step = store.program, store, OPTIMIZERS[optimizer], step
        self.at_once = at_once and optimizer == "sgd"
        self._wholly_touched: dict[Weights, bool] = {}

    def _beside(self, weights: Weights, name: str, rank: int | None = None, **options: Any) -> Buffer:
        name = f"{name}_of_{weights.buffer.name}"
        return self.program.buffers.get(name) or self.program.buffer(name, *weights.buffer.axes[:rank], **options)

    def _row_list(self, weights: Weights) -> list[Buffer]:
        names = (("touched", 1), ("listed", 1), ("count", 0))
        return [self._beside(weights, name, rank, kind="whole", role="scratch") for name, rank in names]

    def add(self, buffer: Buffer, index: Index, gradient: Value) -> None:
        weights = self.store.weights[buffer]
        if self.at_once:
            buffer.add(index, gradient * self.step(weights.layer))
            return
        self._beside(weights, "gradient", role="scratch").add(index, gradient)
        self._wholly_touched[weights] = self._wholly_touched.get(weights, False) or not index
        if index:
            touched, listed, count = self._row_list(weights)
            with self.program.when(touched[index].equals(0)):
                touched[index] = 1
                listed[count[()]] = index[0]
                count.add((), 1)

    def apply(self) -> None:
        if self._wholly_touched:
            self.program.append("Change the weights that the gradients touched.")
        for weights, wholly in self._wholly_touched.items():
            step = self.step(weights.layer)
            if not weights.rows:
                self._change(weights, (), step)
                continue
            touched, listed, count = self._row_list(weights)
            with self.program.loop(weights.rows.size if wholly else count[()]) as k:
                row = k if wholly else listed[k].named("row")
                touched[row] = 0
                self._change(weights, (row,), step)
            count[()] = 0

    def _change(self, weights: Weights, index: Index, step: Value) -> None:
        # The scalar work comes first, so that the passes over the matrix are neighbours and can become one.
        corrections = {}
        for name, decay in self.optimizer.decays.items():
            filled = self._beside(weights, f"{name}_filled", len(index))
            filled[index] = share = (filled[index] * decay + (1 - decay)).named("filled")
            corrections[name] = (1.0 / share).named("correction")

        def average(name: str, x: Value) -> Value:
            running, decay = self._beside(weights, name), self.optimizer.decays[name]
            running[index] = running[index] * decay + x * (1 - decay)
            return running[index] * corrections[name]

        gradient = self._beside(weights, "gradient")
        weights.buffer.add(index, self.optimizer.direction(gradient[index], average) * step)
        gradient[index] = 0.0


def falling(time: Value, decay: Value | float) -> Value:
    """The share of a step size that is left. It needs no known end, and never reaches 0."""
    return maximum(sqrt(decay / (decay + real(time))), 0.02)
