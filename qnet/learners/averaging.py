"""Answers from a running average of the weights (Polyak, 1990), which sheds the noise of the latest updates."""

from qnet.arrays.values import Value, clip, real, where
from qnet.learners.memory import Frame
from qnet.learners.model import Model

_STEPS_PER_ROUND = 1024
_LEAST_RATE = 1 / 256


class Averaged:
    """The averaged network has a recurrent state of its own. Learning never looks at it."""

    def __init__(self, model: Model) -> None:
        self.model, self.program = model, model.program
        self.weights = {each: self.program.buffer(f"average_{each.name}", *each.axes) for each in model.store.weights}

    def activation(self, now: Frame) -> Value:
        self.program.append("Answer again with the averaged weights.")
        for name, axis in self.model.carried.items():
            now.ring.buffer(f"average_{name}", (axis,))
        previous = {name: now.earlier()[f"average_{name}"] for name in self.model.carried}
        with self.model.store.reading(self.weights):
            activity = self.model.step(previous, now.unrecorded())
        for name in self.model.carried:
            now[f"average_{name}"] = activity[name]
        return activity["activation"]

    def follow(self, age: Value, block: int) -> None:
        """Once a block. The average spans about the last quarter of the steps, and the first round is a plain copy."""
        period = block * max(1, _STEPS_PER_ROUND // block)
        with self.program.when(where(age < period, 1, (age % period).equals(0))):
            rate = clip(4.0 / (real(age // period) + 3.0), _LEAST_RATE, 1.0).named("rate")
            for weights, average in self.weights.items():
                average.add((), rate * (weights[()] - average[()]))
