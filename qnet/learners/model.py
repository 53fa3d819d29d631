"""The answer network: a free cell, the questions that make up the state, and a head for the outputs."""

import math
from collections.abc import Callable

import numpy as np

from qnet.arrays.program import Program
from qnet.arrays.values import UNITS, Axis, Value, join, maximum, sigmoid, stop_gradient, where
from qnet.graph.network import Network
from qnet.learners.cells import CELLS, State
from qnet.learners.features import Features, Seen
from qnet.learners.memory import Frame, Ring
from qnet.learners.units import Units, choose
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
        self.cell = CELLS.get(settings.cell)
        # Signals bring their own memory, in lags and moving averages. Symbols have none without a state.
        self.recurrent = settings.recurrent and bool(in_state or (settings.spare and not network.symbols.signals))
        self.carried = dict.fromkeys(self.cell.state if self.cell else (), self.hidden)
        """The axis of each part of the recurrent state."""

        masks = {self.state: self.units.logistic[:in_state], self.output: self.units.logistic[in_state:]}
        self._is_logistic = {
            axis: program.vector(f"{axis.name}_is_logistic", masks[axis], axis) for axis in self.answered
        }
        self._unit = Axis(UNITS, "state", in_state + settings.spare * self.recurrent)
        """The units of the state's layer: its questions, and then the spare ones."""
        if self.recurrent:
            self.carried["state"] = self._unit
            # Unbounded answers are squashed on their way back, so that they cannot feed on themselves.
            squashed = np.pad(
                (self.units.logistic | self.units.adaptive)[:in_state], (0, settings.spare), constant_values=1
            )
            self._is_squashed = program.vector("is_squashed", squashed, self._unit)
            self.store.layer("state", self._unit).is_spare = np.arange(self._unit.size) >= in_state
            self._fold = _folding(program, self._unit, network.folded_size)
        for name, axis in (*self.carried.items(), ("answers", self.question)):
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
        frame["answers"] = self.units.answers(activity["activation"], frame).named("answers")

    def step(self, previous: State, frame: Frame) -> Activity:
        seen, first = self.features.at(frame), frame["first"]
        fed_back: State = {}
        if self.recurrent:
            fed_back = self._from_state(where(first, self._is_squashed * 0.5, previous["state"]), frame, "fed")
        activity: Activity = {}
        if self.cell:
            own = {name: where(first, 0.0, previous[name]) for name in self.cell.state}
            activity |= self.cell.step(self._gate(seen, fed_back, frame), frame.keep, own)
        from_cell = {"hidden": activity["hidden"]} if self.cell else {}

        sums, activations = {}, {}
        if self._unit.size:
            total = self.store.layer("state", self._unit)(
                {**fed_back, **from_cell, **seen.dense}, seen.slot, seen.tables
            )
            squashed, total = frame.keep("state_logistic", sigmoid(total)), frame.keep("state_sums", total)
        if self.state.size:
            sums[self.state] = total.part(0, self.state)
            activations[self.state] = choose(
                self._is_logistic[self.state], squashed.part(0, self.state), sums[self.state]
            )
        if self.recurrent:
            activity["state"] = choose(self._is_squashed, squashed, total)
        if self.output.size:
            state = {**from_cell, **(self._from_state(activity["state"], frame, "read") if self.recurrent else {})}
            total = self._head(state, seen, frame)
            squashed, sums[self.output] = (
                frame.keep("output_logistic", sigmoid(total)),
                frame.keep("output_sums", total),
            )
            activations[self.output] = choose(self._is_logistic[self.output], squashed, sums[self.output])
        return activity | {
            "sums": join([(sums[axis], axis) for axis in self.answered], self.question),
            "activation": join([(activations[axis], axis) for axis in self.answered], self.question),
        }

    def _from_state(self, state: Value, frame: Frame, purpose: str) -> State:
        centre = self._is_squashed * (0.5 * self.settings.centre)
        inputs = {"state": state - centre, **({"complement": 1.0 - state - centre} if self.settings.complement else {})}
        return {name: frame.keep(f"{purpose}_{name}", self._fold(x)) for name, x in inputs.items()}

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


def _folding(program: Program, unit: Axis, size: int) -> Callable[[Value], Value]:
    """Adds a long state onto fewer inputs with fixed random signs, which keeps distances between states."""
    if size >= unit.size:
        return lambda state: state
    # The legacy generator's stream is frozen, and stored weights depend on these signs.
    signs = np.random.RandomState(0).choice([-1.0, 1.0], unit.size) * math.sqrt(size / unit.size)
    factors, places = (
        program.table("fold_sign", signs, unit),
        program.table("fold_place", np.arange(unit.size) % size, unit),
    )
    return lambda state: (state * factors[()]).scatter(places[()], Axis(UNITS, "folded", size))
