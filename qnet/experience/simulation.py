"""Experience from a finite world, with the exact answers given all that the agent has done and seen."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from qnet.analysis.truth import Truth
from qnet.diagnostics import fault
from qnet.experience.chunk import (
    ACTION,
    BOUNDARY,
    FIRST,
    MODE,
    OBSERVATION,
    PROBABILITY,
    REWARD,
    SIGNALS,
    WITHIN,
    Chunk,
)
from qnet.graph.network import Network
from qnet.machine_code import compiled

# Entries of `_Agent.cursor`. _MODE is the mode that acts next; _POSSIBLE counts the states that the belief holds,
# and is 0 before the first row.
_STATE, _SEEN, _MODE, _POSSIBLE = range(4)
_BY_BEHAVIOUR = -1
# Beliefs below this are dropped before they turn denormal and slow every step.
_NEGLIGIBLE = 1e-150


class _Tables(NamedTuple):
    """The world's outcomes, sorted by observation within each row, and the behaviour."""

    offsets: NDArray[np.int64]
    next_state: NDArray[np.int32]
    observation: NDArray[np.int32]
    probability: NDArray[np.float64]
    outcome_edges: NDArray[np.float64]
    reward: NDArray[np.float32]
    pick: NDArray[np.float64]
    pick_edges: NDArray[np.float64]
    act: NDArray[np.float64]
    act_edges: NDArray[np.float64]
    stop: NDArray[np.float64]


class _Agent(NamedTuple):
    """All that changes. Given the history, the state and the mode are independent, so each has its own belief."""

    random: NDArray[np.uint64]
    cursor: NDArray[np.int64]
    possible: NDArray[np.int32]
    belief: NDArray[np.float64]
    """The probability of each state in `possible`."""
    mode_belief: NDArray[np.float64]


class Moment(NamedTuple):
    """One event, the exact answers of the scored questions after it, and the state that the world is then in."""

    chunk: Chunk
    exact: NDArray[np.float64]
    state: int


class Simulation:
    """One run's stream of events. It depends on the seed alone, however it is cut into chunks."""

    def __init__(self, network: Network, seed: int, truth: Truth | None, scored: NDArray[np.integer]) -> None:
        world, behaviour = network.world, network.behaviour
        if world is None:
            raise fault("world", "there is no world to simulate", file=network.source.name)
        self._world = world
        row = world.origin[0] * len(world.actions) + world.origin[1]
        order = np.lexsort((world.observation, row))
        probability = world.probability[order]
        total = np.cumsum(probability)
        outcome_edges = total - (total - probability)[world.offsets[:-1]][row]
        pick, act, stop = (
            np.array(table, float, order="C") for table in (behaviour.pick, behaviour.act, behaviour.stop)
        )
        self._tables = _Tables(
            np.array(world.offsets, np.int64),
            world.next_state[order].astype(np.int32),
            world.observation[order].astype(np.int32),
            probability,
            outcome_edges,
            world.reward[order].astype(np.float32),
            pick,
            _edges(pick),
            act,
            _edges(act),
            stop,
        )
        states = len(world.states)
        # The spawn key keeps this stream apart from the learner's, which has the same seed.
        random = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(2).view(np.uint64)
        self._agent = _Agent(
            random, np.zeros(4, np.int64), np.zeros(states, np.int32), np.zeros(states), np.zeros(len(act))
        )
        self._scratch = np.zeros(states), np.zeros(states, np.int32)
        self._index = np.zeros((0, 1, 1), np.int32) if truth is None else np.ascontiguousarray(truth.index)
        self._answers = np.zeros((0, 0)) if truth is None else np.ascontiguousarray(truth.answers[:, scored])

    def advance(self, rows: int, wanted: NDArray[np.int64]) -> tuple[Chunk, NDArray[np.float64]]:
        """The next events, and the exact answers [wanted row, scored question]; no columns without a truth."""
        return self._run(rows, wanted, _BY_BEHAVIOUR)

    def act(self, action: int | None = None) -> Moment:
        """One event by the given action, or by the behaviour. The first event of all is the FIRST row: it has none."""
        if action is not None and not 0 <= action < len(self._world.actions):
            raise ValueError(f"an action is a number from 0 to {len(self._world.actions) - 1}, not {action}")
        if action is not None and not self._agent.cursor[_POSSIBLE]:
            raise ValueError("call act() with no action first, for the row that begins the stream")
        chunk, exact = self._run(1, np.zeros(1, np.int64), _BY_BEHAVIOUR if action is None else int(action))
        return Moment(chunk, exact[0], int(self._agent.cursor[_STATE]))

    def state(self) -> dict[str, NDArray[Any]]:
        return {name: array.copy() for name, array in self._agent._asdict().items()}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        # The kernel checks no bounds, so a damaged checkpoint must not reach it.
        own, states = self._agent._asdict(), len(self._world.states)
        fits = all(
            name in state and (state[name].shape, state[name].dtype) == (a.shape, a.dtype) for name, a in own.items()
        )
        ends = {
            "cursor": [states, len(self._world.observations), len(self._tables.act), states + 1],
            "possible": states,
        }
        if not (fits and all(((state[name] >= 0) & (state[name] < end)).all() for name, end in ends.items())):
            raise fault("checkpoint", "the saved position does not belong to this world and behaviour")
        for name, array in own.items():
            array[:] = state[name]

    def _run(self, rows: int, wanted: NDArray[np.int64], action: int) -> tuple[Chunk, NDArray[np.float64]]:
        chunk = Chunk(np.empty((rows, 4), np.int32), np.empty((rows, SIGNALS), np.float32))
        exact = np.zeros((len(wanted), self._answers.shape[1]))
        first = bool(rows and not self._agent.cursor[_POSSIBLE])
        if first:
            self._begin()
        wanted = np.ascontiguousarray(wanted, np.int64)
        truth = self._index, self._answers
        _simulate(*self._tables, *self._agent, *self._scratch, *truth, first, action, wanted, *chunk, exact)
        return chunk, exact

    def _begin(self) -> None:
        world, agent = self._world, self._agent
        choose = np.random.default_rng(agent.random).choice
        possible = np.flatnonzero(world.start)
        agent.possible[: len(possible)], agent.belief[: len(possible)] = possible, world.start[possible]
        agent.mode_belief[:] = self._tables.pick[world.start_observation]
        state, mode = (choose(len(chances), p=chances / chances.sum()) for chances in (world.start, agent.mode_belief))
        agent.cursor[:] = state, world.start_observation, mode, len(possible)


def _edges(chances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Running sums that end on exactly 1, so that a draw never lands on a choice of probability 0."""
    total = np.cumsum(chances, axis=-1)
    return total / np.maximum(total[..., -1:], np.finfo(float).tiny)


_inlined = numba.njit(inline="always")


@_inlined
def _draw(random: np.uint64) -> tuple[np.uint64, float]:
    """SplitMix64: the next state, and a number in [0, 1)."""
    random += np.uint64(0x9E3779B97F4A7C15)
    mixed = (random ^ (random >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return random, np.int64((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@_inlined
def _first_above(values: NDArray, low: int, high: int, value: float) -> int:
    """The first place in the sorted `values[low:high]` that holds more than `value`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        if values[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


# One flat function of arrays: Numba counts references on every array that a call or a tuple hands over.
@compiled
def _simulate(  # type: ignore[no-untyped-def]
    offsets, next_state, observation, probability, outcome_edges, reward, pick, pick_edges, act, act_edges, stop,
    random_state, cursor, possible, belief, mode_belief, weight, reached, index, answers,
    first, given_action, wanted, codes, values, exact,
):  # fmt: skip
    modes, _, actions = act.shape
    random, state, seen, mode, count = random_state[0], cursor[_STATE], cursor[_SEEN], cursor[_MODE], cursor[_POSSIBLE]
    filtering = len(index) > 0
    served = 0
    for row in range(len(codes)):
        if first and row == 0:
            codes[row, ACTION], codes[row, MODE], codes[row, BOUNDARY] = 0, 0, FIRST
            values[row, PROBABILITY], values[row, REWARD] = 1, 0
        else:
            action = given_action
            if action == _BY_BEHAVIOUR:
                random, luck = _draw(random)
                action = 0
                for passed in range(actions - 1):
                    action += luck >= act_edges[mode, seen, passed]
            outcome, last = offsets[state * actions + action], offsets[state * actions + action + 1] - 1
            certain = outcome == last
            if not certain:
                random, luck = _draw(random)
                outcome = _first_above(outcome_edges, outcome, last, luck)
            codes[row, ACTION], codes[row, MODE], codes[row, BOUNDARY] = action, mode, WITHIN
            values[row, PROBABILITY], values[row, REWARD] = act[mode, seen, action], reward[outcome]
            seen_before, state, seen = seen, next_state[outcome], observation[outcome]

            if modes > 1:
                random, luck = _draw(random)
                if luck < stop[mode, seen]:
                    random, luck = _draw(random)
                    mode = 0
                    for passed in range(modes - 1):
                        mode += luck >= pick_edges[seen, passed]
            if modes > 1 and filtering:
                total = stopped = 0.0
                for m in range(modes):
                    total += mode_belief[m] * act[m, seen_before, action]
                for m in range(modes):
                    if total > 0:  # A given action may be one that no possible mode takes.
                        mode_belief[m] *= act[m, seen_before, action] / total
                    stopped += mode_belief[m] * stop[m, seen]
                for m in range(modes):
                    chance = mode_belief[m] * (1 - stop[m, seen]) + stopped * pick[seen, m]
                    mode_belief[m] = chance if chance > _NEGLIGIBLE else 0

            if not filtering or (certain and count == 1):
                possible[0], belief[0], count = state, 1, 1
            else:
                found, total = 0, 0.0
                for k in range(count):
                    low, high = offsets[possible[k] * actions + action], offsets[possible[k] * actions + action + 1]
                    entry = low if high - low <= 8 else _first_above(observation, low, high, seen - 1)
                    while entry < high and observation[entry] <= seen:
                        chance = belief[k] * probability[entry]
                        if observation[entry] == seen and chance > _NEGLIGIBLE:
                            if weight[next_state[entry]] == 0:
                                reached[found] = next_state[entry]
                                found += 1
                            weight[next_state[entry]] += chance
                            total += chance
                        entry += 1
                possible[0], belief[0], count = state, 1, max(found, 1)
                for k in range(found):
                    possible[k], belief[k] = reached[k], weight[reached[k]] / total
                    weight[reached[k]] = 0
        codes[row, OBSERVATION] = seen

        while served < len(wanted) and wanted[served] == row:
            for k in range(count if filtering else 0):
                for m in range(index.shape[2]):
                    situation = index[possible[k], seen if index.shape[1] > 1 else 0, m]
                    chance = belief[k] * (mode_belief[m] if index.shape[2] > 1 else 1)
                    for question in range(answers.shape[1]):
                        exact[served, question] += chance * answers[situation, question]
            served += 1
    random_state[0], cursor[_STATE], cursor[_SEEN], cursor[_MODE], cursor[_POSSIBLE] = random, state, seen, mode, count
