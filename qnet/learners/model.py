"""The answer network: a free cell, the questions that make up the state, and a head for the outputs."""

from collections.abc import Callable

from qnet.arrays.program import Program
from qnet.arrays.values import UNITS, Axis, Value, join, maximum, stop_gradient, where
from qnet.graph.network import Network
from qnet.learners.cells import CELLS, State
from qnet.learners.features import Features, Seen
from qnet.learners.memory import Frame, Ring
from qnet.learners.units import Activation, Units
from qnet.learners.weights import WeightStore

Activity = dict[str, Value]
"""The next state by name, and every question's `sums` and `activation`."""


class Model:
    def __init__(self, program: Program, network: Network, ring: Ring) -> None:
        self.program, self.settings = program, network.answers
        settings, count, in_state = network.answers, len(network.questions), network.state_size
        self.state, self.output = Axis(UNITS, "state", in_state), Axis(UNITS, "output", count - in_state)
        self.answered = [axis for axis in (self.state, self.output) if axis.size]
        self.question = self.answered[0] if len(self.answered) == 1 else Axis(UNITS, "question", count)
        self.hidden = Axis(UNITS, "hidden", settings.hidden)
        self.features = Features(program, network)
        self.store = WeightStore(program, settings.initial)
        self.units = Units(program, network, self.question)
        masks = {self.state: self.units.logistic[:in_state], self.output: self.units.logistic[in_state:]}
        self.activations = {axis: Activation(program, mask, axis) for axis, mask in masks.items() if axis.size}

        self.cell = CELLS.get(settings.cell)
        self.recurrent = settings.recurrent and in_state > 0
        self.carried = dict.fromkeys(self.cell.state if self.cell else (), self.hidden)
        """The axis of each part of the recurrent state."""
        if self.recurrent:
            self.carried["state"] = self.state
            if settings.centre:
                self.centre = program.buffer("state_mean", self.state, initial=0.5 * masks[self.state])
        for name, axis in self.carried.items():
            ring.buffer(name, (axis,))

    def previous(self, frame: Frame) -> State:
        return {name: frame.earlier()[name] for name in self.carried}

    def advance(self, frame: Frame) -> Activity:
        activity = self.step(self.previous(frame), frame)
        self.remember(activity, frame)
        return activity

    def remember(self, activity: Activity, frame: Frame) -> None:
        for name in (*self.carried, "activation"):
            frame[name] = activity[name]
        frame["answers"] = self.units.answers(activity["activation"]).named("answers")

    def step(self, previous: State, frame: Frame) -> Activity:
        seen, first = self.features.at(frame), frame["first"]
        fed_back: State = {}
        if self.recurrent:
            fed_back = self._from_state(
                where(first, self.activations[self.state].neutral, previous["state"]), frame, "fed"
            )
        activity: Activity = {}
        if self.cell:
            own = {name: where(first, 0.0, previous[name]) for name in self.cell.state}
            activity |= self.cell.step(self._gate(seen, fed_back, frame), frame.keep, own)
        from_cell = {"hidden": activity["hidden"]} if self.cell else {}

        sums, activations = {}, {}
        if self.state.size:
            layer = self.store.layer("state", self.state)
            sums[self.state] = layer({**fed_back, **from_cell, **seen.dense}, seen.slot, seen.tables)
            activations[self.state] = self.activations[self.state](sums[self.state], frame)
        if self.recurrent:
            activity["state"] = activations[self.state]
        if self.output.size:
            state = {**from_cell, **(self._from_state(activity["state"], frame, "read") if self.recurrent else {})}
            sums[self.output] = self._head(state, seen, frame)
            activations[self.output] = self.activations[self.output](sums[self.output], frame)
        return activity | {
            "sums": join([(sums[axis], axis) for axis in self.answered], self.question),
            "activation": join([(activations[axis], axis) for axis in self.answered], self.question),
        }

    def _from_state(self, state: Value, frame: Frame, purpose: str) -> State:
        if self.settings.centre:
            state = frame.keep(f"{purpose}_state", state - self.centre[()])
        opposite = state * -1.0 if self.settings.centre else 1.0 - state
        return {"state": state, "complement": opposite} if self.settings.complement else {"state": state}

    def _gate(self, seen: Seen, fed_back: State, frame: Frame) -> Callable[..., Value]:
        def gate(name: str, squash: Callable[[Value], Value], hidden: Value) -> Value:
            layer = self.store.layer(name, self.hidden)
            return frame.keep(name, squash(layer({"hidden": hidden, **fed_back, **seen.dense}, seen.slot, seen.tables)))

        return gate

    def _head(self, state: State, seen: Seen, frame: Frame) -> Value:
        inputs = {name: x if self.settings.head_gradient else stop_gradient(x) for name, x in state.items()}
        if state and not self.settings.head_features:
            seen = Seen({}, None, {})
        inputs |= seen.dense
        if self.settings.head == "relu":
            layer = self.store.layer("relu", Axis(UNITS, "relu", self.settings.head_units), in_head=True)
            inputs = {"relu": maximum(frame.keep("relu", layer(inputs, seen.slot, seen.tables)), 0.0)}
            seen = Seen({}, None, {})
        return self.store.layer("output", self.output, in_head=True)(inputs, seen.slot, seen.tables)
