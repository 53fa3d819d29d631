"""`insufficient`: transitions of a deterministic world that look the same to the learner but need different answers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.findings import family_of, label, listed
from qnet.analysis.machine import Reachable, TooLarge, Window, kinds
from qnet.diagnostics import Diagnostic
from qnet.graph.settings import AnswerSettings

MOST_PAIRS = 4_000_000
"""Of places, times the number of actions."""

_LONGEST_HISTORY: int = AnswerSettings.__dataclass_fields__["history"].metadata["bounds"][1]
_MOST_EVENTS_SHOWN = 6
# Grouping a transition costs about as much as comparing this many answers.
_LEAST_WORK = 50

Pairs = NDArray[np.bool_]


class _Demand(NamedTuple):
    """`questions` must follow from the window and the fed-back answers, either before the transition or after it."""

    questions: slice
    reads_after: bool
    reads_window: bool


class _Clash(NamedTuple):
    demand: _Demand
    paths: tuple[list[int], list[int]]
    """Two runs of transitions that look the same, and end in need of different answers."""


def insufficient(reach: Reachable) -> Diagnostic | None:
    network, window = reach.network, Window.of(reach.network.answers)
    state, outputs = slice(0, network.state_size), slice(network.state_size, len(network.questions))
    demands = [_Demand(state, False, True), _Demand(outputs, True, network.answers.head_features or not reach.fed_back)]
    search = _Search(reach)
    clash = next(filter(None, (search.clash(demand, window) for demand in demands)), None)
    if clash is None:
        return None
    enough = None
    try:
        needs = [search.least_history(demand) for demand in demands]
        mend = f"no `history` up to the limit of {_LONGEST_HISTORY} mends this"
        if np.inf in needs:
            mend = "no `history` mends this"
        elif max(needs) <= _LONGEST_HISTORY:
            enough = max(needs)
            mend = f"the smallest history that mends this is {enough}: write `answers {{ history {enough} }}`"
    except TooLarge:
        mend = "this world is too large to find the history that would mend this"
    return _finding(reach, clash, mend, enough, _spared(reach, window))


def _spared(reach: Reachable, window: Window) -> list[str]:
    """The declarations that lie within a part of the state which is sufficient by itself, as far as the budget goes."""
    events = [window.after((), *event) for event in zip(reach.action.tolist(), reach.observation.tolist())]
    kept = np.ones(reach.fed_back, bool)
    for _ in range(MOST_PAIRS // (len(events) * max(len(kept), _LEAST_WORK))):
        levels, needs = (each[:, np.flatnonzero(kept)] for each in (reach.levels, reach.needs))
        looks = kinds(np.column_stack([kinds(levels)[reach.source], events]))
        first_alike = np.unique(looks, return_index=True)[1][looks]
        steady = (needs[reach.destination] == needs[reach.destination[first_alike]]).all(axis=0)
        if steady.all():
            families = [family_of(question) for question in reach.network.questions[: len(kept)]]
            lost = {family for family, is_kept in zip(families, kept) if not is_kept}
            return [family for family in dict.fromkeys(families) if family not in lost]
        kept[np.flatnonzero(kept)] = steady
    return []


class _Search:
    def __init__(self, reach: Reachable) -> None:
        self.reach = reach
        self.carried = kinds(reach.levels[:, : reach.fed_back])
        self.transition = np.full((len(reach.state), len(reach.world.actions)), -1)
        self.transition[reach.source, reach.action] = np.arange(len(reach.source))

    def clash(self, demand: _Demand, window: Window) -> _Clash | None:
        found = self._clash_in_one_step(demand, window)
        if found is None or window.history <= 1 or not demand.reads_window:
            return found
        fronts = [pairs for _, pairs in zip(range(window.history), self._fronts(demand))]
        if len(fronts) < window.history:
            return None
        # Walk one pair forwards, from the far end of the window to the clash.
        places = np.argwhere(fronts.pop())[0]
        steps: list[NDArray[np.int64]] = []
        while len(steps) < window.history:
            goal = fronts.pop() if fronts else None
            steps.append(next(pair for pair in self.transition[places].T if self._leads(demand, pair, goal)))
            places = self.reach.destination[steps[-1]]
        first, second = np.transpose(steps).tolist()
        return _Clash(demand, (first, second))

    def least_history(self, demand: _Demand) -> float:
        """The shortest window from 1 without a clash: infinite if none is, and past the limit if that is not known."""
        if self._clash_in_one_step(demand, Window(1)) is None:
            return 1
        if not demand.reads_window:
            return np.inf
        met = set()
        for history, pairs in enumerate(self._fronts(demand), 1):
            if (key := np.packbits(pairs).tobytes()) in met:
                return np.inf
            met.add(key)
            if history == _LONGEST_HISTORY:
                break
        return len(met) + 1

    def _needed(self, demand: _Demand) -> NDArray[np.int64]:
        return kinds(self.reach.needs[:, demand.questions])[self.reach.destination]

    def _read(self, demand: _Demand) -> NDArray[np.int64]:
        return self.carried[self.reach.destination if demand.reads_after else self.reach.source]

    def _clash_in_one_step(self, demand: _Demand, window: Window) -> _Clash | None:
        reach, window = self.reach, window if demand.reads_window else Window(0)
        needed = self._needed(demand).tolist()
        first_alike: dict[tuple[int, tuple[int, ...]], int] = {}
        for k, (read, *event) in enumerate(
            zip(*(x.tolist() for x in (self._read(demand), reach.action, reach.observation)))
        ):
            other = first_alike.setdefault((read, window.after((), *event)), k)
            if needed[other] != needed[k]:
                return _Clash(demand, ([other], [k]))
        return None

    def _leads(self, demand: _Demand, pair: NDArray[np.int64], goal: Pairs | None) -> bool:
        """Whether two transitions look the same, and reach a pair in `goal` or, without one, clash."""
        if pair.min() < 0 or np.ptp(self.reach.observation[pair]):
            return False
        if goal is not None:
            return bool(goal[tuple(self.reach.destination[pair])])
        return bool(not np.ptp(self._read(demand)[pair]) and np.ptp(self._needed(demand)[pair]))

    def _fronts(self, demand: _Demand) -> Iterator[Pairs]:
        """For k = 1, 2, … while there are any: the pairs of places from which k like events lead to a clash."""
        if self.transition.size * len(self.transition) > MOST_PAIRS:
            raise TooLarge(f"comparing {len(self.transition):,} states in pairs would pass the budget")
        read, needed = self._read(demand), self._needed(demand)
        moves = []
        pairs = np.zeros((len(self.transition),) * 2, bool)
        for step in self.transition.T:
            alike = _equal(self.reach.observation[step]) & (step >= 0) & (step >= 0)[:, None]
            moves.append((alike, self.reach.destination[step]))
            pairs |= alike & _equal(read[step]) & ~_equal(needed[step])
        while pairs.any():
            yield pairs
            pairs = np.logical_or.reduce([alike & pairs.take(to, 0).take(to, 1) for alike, to in moves])


def _equal(values: NDArray) -> Pairs:
    return values[:, None] == values


def _finding(reach: Reachable, clash: _Clash, mend: str, enough: float | None, spared: list[str]) -> Diagnostic:
    network, world = reach.network, reach.world
    ends = [int(reach.destination[path[-1]]) for path in clash.paths]
    differing = np.flatnonzero(np.diff(reach.needs[ends], axis=0)[0, clash.demand.questions])
    position = clash.demand.questions.start + int(differing[0])
    question = network.questions[position]
    notes = []
    for path, end in zip(clash.paths, ends):
        events = [f"{world.actions[reach.action[k]]} → {world.observations[reach.observation[k]]}" for k in path]
        shown = ", ".join(["…"] * (len(events) > _MOST_EVENTS_SHOWN) + events[-_MOST_EVENTS_SHOWN:])
        notes.append(
            f"from state {reach.name(int(reach.source[path[0]]))}, ({shown}) leads to {reach.name(end)}, "
            f"where `{question.name}` is {reach.answers[end, position]:.6g}"
        )
    same = [f"window at history {network.answers.history}"] * clash.demand.reads_window
    if reach.fed_back:
        same.append("answers in the state" if clash.demand.reads_after else "previous answers")
    notes += [f"both have the same {' and the same '.join(same)}", mend]
    subject = f"no weights can answer `{question.name}` exactly"
    if other_memory := reach.other_memory:
        subject = f"the questions and history alone cannot answer `{question.name}` exactly"
        notes += other_memory
    if spared:
        notes.append(f"{listed([f'`{family}`' for family in spared])} can still be exact")
    if network.state_size and not reach.fed_back:
        help = "feed the answers back with `recurrent true`, or add a `cell`"
    else:
        help = "add questions that tell the two apart; `qnet suggest` writes a network that is enough for this world"
    return Diagnostic(
        "insufficient",
        f"{subject}: two situations that need different answers look alike" + f" below history {enough}" * bool(enough),
        network.source,
        (label(question, "name"),),
        help,
        "warning",
        tuple(notes),
    )
