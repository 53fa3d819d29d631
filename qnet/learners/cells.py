"""Free recurrent cells. Each maps its own previous state to the next, by layers that also see the current inputs."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from qnet.arrays.values import Value, sigmoid, tanh

State = Mapping[str, Value]
Gate = Callable[[str, Callable[[Value], Value], Value], Value]
"""gate(name, squash, hidden): squash(a layer of that name over `hidden` and the inputs)"""
Keep = Callable[[str, Value], Value]


def rnn(gate: Gate, keep: Keep, previous: State) -> State:
    return {"hidden": gate("recurrent", tanh, previous["hidden"])}


def gru(gate: Gate, keep: Keep, previous: State) -> State:
    """Cho et al. (2014)."""
    hidden = previous["hidden"]
    reset, update = gate("reset", sigmoid, hidden), gate("update", sigmoid, hidden)
    candidate = gate("candidate", tanh, reset * hidden)
    return {"hidden": candidate + update * (hidden - candidate)}


def lstm(gate: Gate, keep: Keep, previous: State) -> State:
    """Hochreiter and Schmidhuber (1997), with a forget gate that starts mostly open."""
    hidden = previous["hidden"]
    forget = gate("forget", lambda sums: sigmoid(sums + 1.0), hidden)
    memory = forget * previous["memory"] + gate("admit", sigmoid, hidden) * gate("candidate", tanh, hidden)
    return {"hidden": gate("expose", sigmoid, hidden) * keep("squashed_memory", tanh(memory)), "memory": memory}


class Cell(NamedTuple):
    step: Callable[[Gate, Keep, State], State]
    state: tuple[str, ...]


CELLS = {"rnn": Cell(rnn, ("hidden",)), "gru": Cell(gru, ("hidden",)), "lstm": Cell(lstm, ("hidden", "memory"))}
