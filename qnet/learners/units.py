"""Converts between a layer's activations, which are of order 1, and answers in the user's units."""

import numpy as np

from qnet.analysis.ranges import answer_ranges
from qnet.arrays.program import Program
from qnet.arrays.values import Axis, Value, sigmoid, where
from qnet.graph.network import Network
from qnet.learners.memory import Frame


class Activation:
    """Logistic for some of a layer's questions, and the identity for the others."""

    def __init__(self, program: Program, logistic: np.ndarray, axis: Axis) -> None:
        self.name = axis.name
        self.logistic = program.vector(f"{axis.name}_is_logistic", logistic, axis)

    def _choose(self, logistic: Value, identity: Value) -> Value:
        if self.logistic.op == "constant":
            return logistic if self.logistic.detail else identity
        return where(self.logistic, logistic, identity)

    def __call__(self, sums: Value, frame: Frame) -> Value:
        return self._choose(frame.keep(f"{self.name}_logistic", sigmoid(sums)), frame.keep(f"{self.name}_linear", sums))

    @property
    def neutral(self) -> Value:
        """The activation of a zero sum."""
        return self.logistic * 0.5


class Units:
    def __init__(self, program: Program, network: Network, axis: Axis) -> None:
        low, high = answer_ranges(network)
        bounded = np.isfinite(low) & np.isfinite(high)
        stretched = bounded & (network.answers.activation == "auto")
        self.logistic = stretched | (network.answers.activation == "logistic")
        span = np.where(stretched, high, 1.0) - np.where(stretched, low, 0.0)
        self._low = program.vector("answer_low", np.where(stretched, low, 0.0), axis)
        self._span = program.vector("answer_span", span, axis)
        self._per_span = program.vector("per_answer_span", np.divide(1, span, where=span > 0, out=0 * span), axis)

    def answers(self, activation: Value) -> Value:
        return self._low + self._span * activation

    def normalised(self, error: Value) -> Value:
        return error * self._per_span
