"""The behaviour's probability of each logged action, where the log does not give it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qnet.experience.chunk import ACTION, BOUNDARY, FIRST, OBSERVATION
from qnet.graph.network import Behaviour, Columns, Network, Symbols
from qnet.machine_code import compiled

Origin = Literal["unused", "column", "declared", "matched", "estimated"]

_MOST_COUNTS = 1 << 22


def probability_origin(network: Network) -> Origin:
    """Where a log's probabilities come from. `matched` means that every condition picks one action for certain."""
    conditions = {question.when for question in network.questions if question.when is not None}
    if not conditions or network.columns.action is None:
        return "unused"
    if network.columns.probability is not None:
        return "column"
    if "behaviour" in network.spans:
        return "declared"
    certain = all(chance.op == "constant" and chance.value in (0, 1) for when in conditions for chance in when)
    return "matched" if certain else "estimated"


def live_behaviour(network: Network) -> "EstimatedBehaviour | DeclaredBehaviour | None":
    """What gives the probabilities of a user's own actions, where they take more than a look at a table."""
    origin = probability_origin(replace(network, columns=Columns(action="action")))
    if origin == "declared" and len(network.behaviour.act) > 1:
        return DeclaredBehaviour(network.behaviour)
    return EstimatedBehaviour(network.symbols) if origin == "estimated" and network.world is None else None


class _Follower:
    """Follows the events, and holds what it has gathered in `_held`."""

    _held: dict[str, NDArray[Any]]

    def state(self) -> dict[str, NDArray[Any]]:
        return {name: array.copy() for name, array in self._held.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name, array in self._held.items():
            array[...] = state[name].reshape(array.shape)


class EstimatedBehaviour(_Follower):
    """How often each action has been taken so far after the same observation and the same previous action."""

    def __init__(self, symbols: Symbols) -> None:
        # The last place on the first two axes, which code −1 reaches, is for "unknown".
        actions, observations = max(len(symbols.actions), 1), max(len(symbols.observations), 1) + 1
        previous = actions + 1 if observations * (actions + 1) * actions <= _MOST_COUNTS else 1
        counts = np.zeros((observations, previous, actions + 1), np.int64)
        self._held = {"counts": counts, "context": np.full(2, -1, np.int64)}

    def probabilities(self, codes: NDArray[np.int32]) -> NDArray[np.float32]:
        return _estimate(codes, *self._held.values())


@compiled
def _estimate(codes: NDArray[np.int32], counts: NDArray[np.int64], context: NDArray[np.int64]) -> NDArray[np.float32]:
    chances = np.ones(len(codes), np.float32)
    for t in range(len(codes)):
        action = -1 if codes[t, BOUNDARY] == FIRST else codes[t, ACTION]
        if action >= 0:
            # Counting this action first makes 1/chance all but unbiased, and never infinite.
            counts[context[0], context[1], action] += 1
            counts[context[0], context[1], -1] += 1
            chances[t] = counts[context[0], context[1], action] / counts[context[0], context[1], -1]
        context[0], context[1] = codes[t, OBSERVATION], action if counts.shape[1] > 1 else 0
    return chances


class DeclaredBehaviour(_Follower):
    """A declared behaviour's probabilities. A log does not show its modes, so they are inferred from the actions."""

    def __init__(self, behaviour: Behaviour) -> None:
        def with_unknown(table: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
            return np.concatenate([table, table.mean(axis, keepdims=True)], axis)

        self._tables = with_unknown(behaviour.pick, 0), with_unknown(behaviour.act, 1), with_unknown(behaviour.stop, 1)
        self._held = {"belief": np.zeros(len(behaviour.act)), "seen": np.zeros(1, np.int64)}

    def probabilities(self, codes: NDArray[np.int32]) -> NDArray[np.float32]:
        return _follow(codes, *self._tables, *self._held.values())


@compiled
def _follow(
    codes: NDArray[np.int32],
    pick: NDArray[np.float64],
    act: NDArray[np.float64],
    stop: NDArray[np.float64],
    belief: NDArray[np.float64],
    seen: NDArray[np.int64],
) -> NDArray[np.float32]:
    chances = np.ones(len(codes), np.float32)
    for t in range(len(codes)):
        action, observation = codes[t, ACTION], codes[t, OBSERVATION]
        if codes[t, BOUNDARY] == FIRST:
            belief[:] = 0
        elif action >= 0:
            for mode in range(len(belief)):
                belief[mode] *= act[mode, seen[0], action]
            chance = belief.sum()
            chances[t] = chance
            belief /= max(chance, 1e-300)
        for mode in range(len(belief)):
            belief[mode] *= 1 - stop[mode, observation]
        stopped = max(1 - belief.sum(), 0.0)
        for mode in range(len(belief)):
            belief[mode] += stopped * pick[observation, mode]
        seen[0] = observation
    return chances
