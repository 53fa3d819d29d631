"""The default optimizer: normalised steps along whitened inputs, with one step size per unit and weight matrix.

Answers that are fed back vary little and together, which makes plain gradients slow in just the directions that tell
states apart. With d an input's deviation from its running mean and P the inverse of its running covariance,

    u = P d / (3 + d · P d),    r = step · g / √(running mean of a block's Σ g²),    W += u ⊗ r,

and the bias moves so that the sums at the mean input change by r / 2.
"""

import math

import numpy as np

from qnet.arrays.program import Diagonal, Program
from qnet.arrays.values import INPUTS, UNITS, Axis, Operand, Value, join, maximum, real, split, sqrt, where
from qnet.learners.credit import layer_uses
from qnet.learners.memory import Frame
from qnet.learners.model import Model
from qnet.learners.optimizers import StepSize
from qnet.learners.weights import Layer, Use, each_row, outer, product

_COVARIANCE_RATE = 0.002
_MEAN_RATE = 0.0006
_SQUARE_RATE = 0.01
_TOUCHES_TO_HALVE_SAY = 1000.0
_RIDGE = 0.01
# Past this, and past the number of units, whitening would cost more than the layer itself.
_MOST_INPUTS_ALWAYS_WHITENED = 512
_DAMPING = 3.0
_EPSILON = 0.01
_BIAS_SHARE = 0.5


class InverseCovariance:
    """Tracks (E[d dᵀ] + ridge · I)⁻¹ by Sherman and Morrison's formula, adding the ridge one direction at a time."""

    def __init__(self, program: Program, name: str, axis: Axis, ridge: float) -> None:
        self.axis, self.ridge = axis, ridge
        self.rate = min(_COVARIANCE_RATE, 1 / axis.size)
        self.matrix = program.buffer(f"inverse_covariance_of_{name}", axis.at(INPUTS), axis, initial=Diagonal(10.0))
        self.numbers = program.table("number", np.arange(axis.size, dtype=float), axis)

    def times(self, x: Value) -> Value:
        return product(x, self.matrix[()])

    def add(self, x: Value, turn: Value) -> None:
        x += math.sqrt(self.axis.size * self.ridge) * real(self.numbers[()].equals(turn % self.axis.size))
        gain, rate = self.times(x), self.rate
        # Scaling the vector, and not the product, keeps the matrix exactly symmetric in float32.
        gain = (gain * sqrt(rate / (1 - rate + rate * maximum((x * gain).sum(self.axis), 0.0)))).named("gain")
        self.matrix[()] = (self.matrix[()] - outer(gain, gain)) * (1 / (1 - rate))


class Whitened:
    def __init__(self, model: Model, now: Frame) -> None:
        self.model = model
        self.layers = {use.layer: _WhitenedLayer(use) for use in layer_uses(model, now)}

    def note(self, use: Use, gradient: Value, frame: Frame) -> None:
        """On the backward pass."""
        self.layers[use.layer].note(use, gradient, frame)

    def apply(self, now: Frame, steps: Value, block: int, turn: Value, step: StepSize) -> None:
        """After backward pass number `turn`, over the `steps` before now, of which the last `block` are new."""
        self.model.program.append("Change the weights, one step of the pass at a time.")
        with self.model.program.loop(steps, "back") as k:
            frame = now.earlier(k + 1)
            for use in layer_uses(self.model, frame):
                self.layers[use.layer].change(use, frame, step(use.layer), real(k < block))
        # The sampled step moves through the block, or data with the block's period would show only one phase.
        for use in layer_uses(self.model, now.earlier(turn % block)):
            self.layers[use.layer].end_block(use, turn)


class _WhitenedLayer:
    def __init__(self, use: Use) -> None:
        self.layer: Layer = use.layer
        self.program = program = use.layer.store.program
        name, units, slots = self.layer.name, self.layer.units, [use.slot.axis] if use.slot else []
        self.block_square = program.scratch(f"block_square_of_{name}", *slots, units)
        self.square, self.rates = (
            program.buffer(f"square_of_{name}", *slots, units),
            program.scratch("rates", *slots, units),
        )
        self.touched = program.buffer(f"touched_{name}", *slots, kind="whole", role="scratch")
        self.touches, self.visits = (program.buffer(f"{count}_of_{name}", *slots) for count in ("touches", "visits"))
        self.parts = [x.axes[-1] for x in use.inputs.values()]
        self.whitener = None
        if self.parts:
            self.axis = self.parts[0] if len(self.parts) == 1 else Axis(UNITS, "input", self.layer.fan_in)
            self.mean = program.buffer(f"mean_input_of_{name}", *slots, self.axis)
            if self.axis.size <= max(_MOST_INPUTS_ALWAYS_WHITENED, units.size):
                self.whitener = InverseCovariance(program, name, self.axis, _RIDGE)

    def note(self, use: Use, gradient: Value, frame: Frame) -> None:
        frame[f"gradient_of_{self.layer.name}"] = gradient = gradient.expand(self.layer.units).named("gradient")
        self.block_square.add(_slot(use), gradient * gradient)
        self.touched[_slot(use)] = 1

    def change(self, use: Use, frame: Frame, step: Value, is_new: Operand) -> None:
        slot, weights = _slot(use), self.layer.buffers
        with self.program.when(self.touched[slot]):
            self.touches[slot] = touches = self.touches[slot] + 1.0
            # A rare error that shrank its own step would count for too little, so this block has ever less say in it.
            surprise = (self.block_square[slot] - self.square[slot]).named("surprise")
            say = maximum(1.0 / touches, _SQUARE_RATE / (1.0 + touches / _TOUCHES_TO_HALVE_SAY))
            self.rates[slot] = step / (sqrt(self.square[slot] + say * surprise) + _EPSILON)
            self.square.add(slot, surprise * maximum(1.0 / touches, _SQUARE_RATE))
            self.block_square[slot], self.touched[slot] = 0.0, 0

        change = (self.rates[slot] * frame[f"gradient_of_{self.layer.name}"]).named("change")
        if self.parts:
            deviation = self._deviation(use).named("deviation")
            whitened = self.whitener.times(deviation).named("whitened") if self.whitener else deviation
            direction = (whitened * (1.0 / (_DAMPING + maximum((deviation * whitened).sum(self.axis), 0.0)))).named(
                "direction"
            )
            for name, part in zip(use.inputs, split(direction, self.parts)):
                weights[name].add(slot, outer(part, change))
            weights["bias"].add(slot, change * (self.mean[slot] * direction).sum(self.axis) * -1.0)
            self.visits[slot] = visits = self.visits[slot] + is_new
            self.mean.add(slot, deviation * where(is_new, maximum(1.0 / visits, _MEAN_RATE), 0.0))
        offset = (change * (_BIAS_SHARE / (1 + len(use.tables)))).named("offset")
        weights["bias"].add(slot, offset)
        for name, row in use.tables.items():
            spread = (offset * (1 / row.chosen)).named("spread")
            with each_row(self.program, (row.number,)) as index:
                weights[name].add(index, spread)

    def end_block(self, use: Use, turn: Value) -> None:
        if self.whitener:
            self.whitener.add(self._deviation(use), turn)

    def _deviation(self, use: Use) -> Value:
        return join(list(zip(use.inputs.values(), self.parts)), self.axis) - self.mean[_slot(use)]


def _slot(use: Use) -> tuple[Value, ...]:
    return (use.slot.number,) if use.slot else ()
