"""Converts between a layer's activations, which are of order 1, and answers in the user's units."""

import numpy as np

from qnet.analysis.ranges import answer_ranges
from qnet.arrays.program import Program
from qnet.arrays.values import Axis, Operand, Value, clip, real, where
from qnet.graph.expressions import ZERO
from qnet.graph.network import Network
from qnet.learners.memory import Frame
from qnet.learners.staying import staying_forecasts

_WIDEST_LOGISTIC = 16.0


def choose(mask: Value, yes: Operand, no: Operand) -> Value:
    """`where`, for a mask that may be the same for all."""
    return real(yes if mask.detail else no) if mask.op == "constant" else where(mask, yes, no)


class Units:
    """answer = low + span · activation

    A question with a narrow range has a logistic activation, stretched over that range. For the others it is the
    identity. The default rule also gives the identity to questions about signals, and lets low and span follow the
    data, as a `Forecast` records them for each step.
    """

    def __init__(self, program: Program, network: Network, axis: Axis) -> None:
        low, high = answer_ranges(network)
        bounded, activation = np.isfinite(low) & np.isfinite(high), network.answers.activation
        adapts = network.adapts
        self.forecasts = staying_forecasts(network) if adapts else [ZERO] * axis.size
        self.can_stay = np.array([each != ZERO for each in self.forecasts])
        # A wide range is a worst case, which answers seldom come near, so it says nothing of their level or scale.
        # Nor is a range as good a start as the forecast that the signals stay.
        is_clipped = bounded & ((high - low > _WIDEST_LOGISTIC) | self.can_stay) & adapts
        bounded &= ~is_clipped
        stretched = bounded & (activation == "auto")
        self.logistic = stretched | (activation == "logistic")
        self.adaptive = ~bounded & ~self.logistic & adapts
        self.is_adaptive = program.vector("is_adaptive", self.adaptive, axis)
        self._is_logistic = program.vector("is_logistic", self.logistic, axis)
        span = np.where(stretched, high, 1.0) - np.where(stretched, low, 0.0)
        limits = {"least": low, "most": high} if is_clipped.any() else {}
        self._limits = [program.table(name, x, axis) for name, x in limits.items()]
        self._fixed = {
            "low": program.vector("answer_low", np.where(stretched, low, 0.0), axis),
            "span": program.vector("answer_span", span, axis),
            "per_error": program.vector("per_answer_span", np.divide(1, span, where=span > 0, out=0 * span), axis),
        }

    def _at(self, name: str, frame: Frame) -> Value:
        return choose(self.is_adaptive, frame[name], self._fixed[name]) if self.adaptive.any() else self._fixed[name]

    def answers(self, activation: Value, frame: Frame) -> Value:
        return self._at("low", frame) + self._at("span", frame) * activation

    def reported(self, activation: Value, frame: Frame) -> Value:
        answers = self.answers(activation, frame)
        return clip(answers, *(limit[()] for limit in self._limits)) if self._limits else answers

    def within_range(self, activation: Value) -> Value:
        return choose(self._is_logistic, clip(activation, 0.0, 1.0), activation)

    def normalised(self, error: Value, after: Frame) -> Value:
        """The error of a transition, at the scale of activations."""
        error *= self._at("per_error", after)
        if not self.adaptive.any():
            return error
        # Early outliers must not swamp the weights. The bound grows, so that it leaves no lasting bias.
        bound = after["error_bound"]
        return choose(self.is_adaptive, clip(error, bound * -1.0, bound), error)
