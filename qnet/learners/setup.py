"""The parts that every rule works with."""

from dataclasses import dataclass

from qnet.arrays.values import Value
from qnet.graph.network import Network
from qnet.learners.columns import Step
from qnet.learners.memory import Frame
from qnet.learners.model import Model
from qnet.learners.optimizers import Updater
from qnet.learners.questions import Questions, Transition
from qnet.learners.weights import Layer


@dataclass(frozen=True)
class Setup:
    network: Network
    model: Model
    questions: Questions
    now: Frame
    """The event that has just arrived, at t+1."""
    learning: Value
    age: Value
    """The events so far that were not frozen. Every schedule runs on this clock."""

    def transition(self, after: Frame, answers: str = "answers") -> Transition:
        return Transition(self.questions, Step(after.earlier(), after, answers))

    def seeds(self, error: Value, after: Frame | None = None) -> dict[str, Value]:
        """Errors in the user's units as cotangents. Cross-entropy cancels the logistic's slope, so it skips it."""
        place = "sums" if self.network.learn.loss == "cross_entropy" else "activation"
        return {place: self.model.units.normalised(error, after or self.now)}

    def setting(self, name: str) -> Value:
        return self.model.program.setting(f"learn_{name.rstrip('_')}", getattr(self.network.learn, name))

    def step_size(self, layer: Layer) -> Value:
        return self.setting("step") * (self.setting("head_step") if layer.in_head else 1.0)

    def updater(self, *, at_once: bool) -> Updater:
        return Updater(self.model.store, self.network.learn.optimizer, self.step_size, at_once)
