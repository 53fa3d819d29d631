"""Back-propagation through stored steps of the answer network."""

from collections.abc import Callable, Mapping
from typing import Protocol

from qnet.arrays.gradients import pull_back
from qnet.arrays.program import Buffer
from qnet.arrays.values import Axis, Operand, Value, lift
from qnet.learners.cells import State
from qnet.learners.memory import Frame
from qnet.learners.model import Activity
from qnet.learners.weights import Use, WeightStore, each_row

Sink = Callable[[Buffer, tuple[Value, ...], Value], None]
"""sink(weights, index, gradient) receives the gradient for one row of weights, or for all with an empty index."""
Seeds = Mapping[str, Value]
"""Cotangents of parts of an `Activity`."""
Credit = Callable[[Seeds, Sink], object]
"""Sends the gradient of the previous step's answers, times the seeds, to the sink."""


class Recurrence(Protocol):
    store: WeightStore
    carried: dict[str, Axis]

    def previous(self, frame: Frame) -> State: ...

    def step(self, previous: State, frame: Frame) -> Activity: ...


def back_one_step(model: Recurrence, frame: Frame, seeds: Seeds, sink: Sink) -> State:
    """Returns the cotangent of the state before the step."""
    previous = model.previous(frame)
    activity = model.step(previous, frame.replayed())
    reads = model.store.reads(activity[name] for name in seeds)
    cotangents = pull_back([(activity[name], seed) for name, seed in seeds.items()], [*previous.values(), *reads])
    for read in reads:
        gradient = (
            cotangents[read].named(read.detail.name.replace("weights", "gradient")) if read in cotangents else None
        )
        if gradient:
            with each_row(read.detail.program, read.args) as index:
                sink(read.detail, index, gradient)
    return {name: cotangents.get(value, lift(0.0)) for name, value in previous.items()}


def _replay(model: Recurrence, frame: Frame) -> tuple[Activity, list[Use]]:
    earlier_uses = len(model.store.uses)
    activity = model.step(model.previous(frame), frame.replayed())
    return activity, model.store.uses[earlier_uses:]


def layer_uses(model: Recurrence, frame: Frame) -> list[Use]:
    return _replay(model, frame)[1]


def layer_gradients(model: Recurrence, frame: Frame, seeds: Seeds) -> list[tuple[Use, Value]]:
    """Each layer's inputs at a step, and the cotangent of its sums: the two factors of its weights' gradient."""
    activity, uses = _replay(model, frame)
    cotangents = pull_back([(activity[name], seed) for name, seed in seeds.items()], [use.bias for use in uses])
    return [(use, cotangents.get(use.bias, lift(0.0))) for use in uses]


def back_through_time(
    model: Recurrence,
    last: Frame,
    steps: Operand,
    carry: State,
    seeds: Callable[[Frame, Value], Seeds],
    sink: Sink,
    by_layer: Callable[[Use, Value, Frame], None] | None = None,
) -> None:
    """Walk back from `last`, starting with the cotangent `carry` on its state and adding `seeds(frame, k)` at each."""
    program = model.store.program
    extra = sorted({axis for name, value in carry.items() for axis in value.axes if axis != model.carried[name]})
    carried = {name: program.scratch(f"cotangent_of_{name}", *extra, axis) for name, axis in model.carried.items()}
    for name, buffer in carried.items():
        buffer[()] = carry.get(name, 0.0)
    with program.loop(steps, "back") as k:
        frame = last.earlier(k)
        seeded = {**seeds(frame, k), **{name: buffer[()] for name, buffer in carried.items()}}
        if by_layer:
            for use, gradient in layer_gradients(model, frame, seeded):
                by_layer(use, gradient, frame)
        earlier = back_one_step(model, frame, seeded, sink)
        for name, buffer in carried.items():
            buffer[()] = earlier[name]
