"""`information-cycle`: questions whose one-step targets are right only once the questions themselves are.

This is the cyclic dependency of Tanner and Sutton (IJCAI 2005, section 2), found as a least fixed point. Sets of
questions are rows of packed bits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.findings import counted, label, listed
from qnet.analysis.machine import Reachable, TooLarge, Window
from qnet.diagnostics import Diagnostic
from qnet.graph.algebra import Affine, add_affine
from qnet.graph.expressions import ONE, ZERO, Expr, evaluate
from qnet.worlds.world import ranges

MOST_SITUATIONS = 30_000
MOST_WORK = 40_000_000
"""In words of 64 questions that are compared."""

Bits = NDArray[np.uint64]
Integers = NDArray[np.int64]


class _Unrolled(NamedTuple):
    """The reachable (place, window) pairs, and the transitions between them, sorted by source."""

    place: Integers
    window: Integers
    source: Integers
    destination: Integers
    move: Integers
    """[transition]: the world's transition that it is."""


def information_cycle(reach: Reachable) -> Diagnostic | None:
    """For a network that is sufficient in a deterministic world."""
    study = _Study(reach, _unroll(reach))
    study.settle()
    waiting = np.flatnonzero(~study.unpack(study.known).all(axis=0))
    return _finding(reach, study.loop(int(waiting[0])), len(waiting)) if len(waiting) else None


def _unroll(reach: Reachable) -> _Unrolled:
    window = Window.of(reach.network.answers)
    moves: list[list[tuple[int, int, int, int]]] = [[] for _ in reach.state]
    columns = reach.source, reach.destination, reach.action, reach.observation
    for move, (source, *rest) in enumerate(zip(*(column.tolist() for column in columns))):
        moves[source].append((move, *rest))
    # Windows grow from every place until they are full, and full windows lead only to each other.
    numbers: dict[tuple[int, tuple[int, ...]], int] = {(place, ()): place for place in range(len(moves))}
    for _ in range(max(window.history, 1)):
        entered = {(to, window.after(shown, *event)): 0 for place, shown in numbers for _, to, *event in moves[place]}
        numbers = {situation: number for number, situation in enumerate(entered)}
        if len(numbers) > MOST_SITUATIONS:
            raise TooLarge(f"there are more than {MOST_SITUATIONS:,} pairs of a state and a history window")
    transitions = [
        (source, numbers[to, window.after(shown, *event)], move)
        for source, (place, shown) in enumerate(numbers)
        for move, to, *event in moves[place]
    ]
    windows: dict[tuple[int, ...], int] = {}
    situations = [(place, windows.setdefault(shown, len(windows))) for place, shown in numbers]
    return _Unrolled(*np.transpose(situations), *np.transpose(transitions))


def _pack(flags: NDArray[np.bool_]) -> Bits:
    padded = np.zeros((len(flags), -(-flags.shape[1] // 64) * 64), bool)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1).view(np.uint64)


def _links(reach: Reachable) -> tuple[Integers, Integers, NDArray[np.bool_]]:
    """Each question, a question that its target reads, and [transition, link] whether it does so there."""
    events = {"action": reach.action, "observation": reach.observation}
    events["previous_observation"] = reach.seen[reach.source]

    def read(found: Expr) -> Any:
        return reach.world.reward[reach.outcome] if found.op == "reward" else events[found.op] == found.value

    readers, sources, active = [], [], []
    for position, question in enumerate(reach.network.questions):
        taken = np.ones(len(reach.source), bool)
        for action, probability in enumerate(question.when or ()):
            taken &= (events["action"] != action) | (evaluate(probability, read) != 0)
        itself = Affine(ZERO, {position: ONE}).times(question.continuation)
        for source, coefficient in add_affine(question.payment, itself).links.items():
            readers.append(position)
            sources.append(source)
            active.append(taken & (evaluate(coefficient, read) != 0))
    return np.array(readers, int), np.array(sources, int), np.array(active, bool).reshape(-1, len(reach.source)).T


class _Study:
    def __init__(self, reach: Reachable, unrolled: _Unrolled) -> None:
        self.unrolled, self.count, self.work = unrolled, len(reach.network.questions), 0
        places, words = len(reach.state), -(-self.count // 64)
        self._spend(places**2 * self.count // 8)
        self.differ = np.stack([_pack(reach.levels != row) for row in reach.levels])
        self.fed_back = _pack(np.arange(self.count)[None] < reach.fed_back)
        self.readers, self.sources, active = _links(reach)
        self._spend(len(unrolled.move) * len(self.readers) // 8)
        self.active = active[unrolled.move]
        self.known = np.zeros((len(unrolled.place), words), np.uint64)

        # Every ordered pair of transitions with the same window, as their sources and destinations.
        order = np.argsort(unrolled.destination, kind="stable")
        by_window = np.argsort(unrolled.window[unrolled.destination], kind="stable")
        windows, wanted = (unrolled.window[unrolled.destination[each]] for each in (by_window, order))
        starts, stops = np.searchsorted(windows, wanted), np.searchsorted(windows, wanted, "right")
        self._spend(8 * words * int((stops - starts).sum()))
        one, other = ranges(starts, stops)
        pairs = np.array([order[one], by_window[other]])
        self.before, self.after = unrolled.source[pairs], unrolled.destination[pairs]
        self.telling = self.differ[tuple(unrolled.place[self.before])] & self.fed_back
        self.clashing = self.differ[tuple(unrolled.place[self.after])]

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > MOST_WORK:
            raise TooLarge("following what each question waits for would pass the budget")

    def unpack(self, bits: Bits) -> NDArray[np.bool_]:
        return np.unpackbits(bits.view(np.uint8), axis=1, count=self.count).view(bool)

    def _by_destination(self, bits: Bits) -> Bits:
        """The union, for each situation, over the pairs whose first transition enters it."""
        firsts = np.flatnonzero(np.diff(self.after[0], prepend=-1))
        union = np.zeros_like(self.known)
        union[self.after[0, firsts]] = np.bitwise_or.reduceat(bits, firsts)
        return union

    def _unknown_links(self, known: Bits) -> NDArray[np.bool_]:
        """[transition, link]: whether the link is read there, and its answer is not known."""
        return self.active & ~self.unpack(known)[:, self.sources][self.unrolled.destination]

    def _without_target(self, known: Bits) -> Bits:
        """For each situation, the questions whose target is not known."""
        lacking = np.zeros((len(known), self.count), bool)
        transition, link = np.nonzero(self._unknown_links(known))
        lacking[self.unrolled.source[transition], self.readers[link]] = True
        return _pack(lacking)

    def settle(self) -> None:
        while True:
            # Targets are assumed known until shown not to be, since bootstrapping on a continuation is no cycle.
            known = ~self._by_destination(self.clashing)
            while True:
                self._spend(self.clashing.size + self.active.size // 8)
                narrowed = known & ~self._by_destination(self._without_target(known)[self.after[1]])
                if np.array_equal(narrowed, known):
                    break
                known = narrowed
            self.known = known
            confused = ~(self.telling & known[self.before[0]] & known[self.before[1]]).any(axis=1)
            if confused.all() or self.unpack(known).all():
                return
            self.before, self.after = self.before[:, confused], self.after[:, confused]
            self.telling, self.clashing = self.telling[confused], self.clashing[confused]

    def loop(self, question: int) -> list[tuple[int, bool]]:
        """Questions that each wait for the next, with whether that is as a target or else as an input."""
        unknown_links = self._unknown_links(self.known).any(axis=0) & (self.readers != self.sources)
        trail: dict[int, bool] = {}
        while question not in trail:
            targets = self.sources[unknown_links & (self.readers == question)]
            trail[question] = bool(len(targets))
            question = int(targets[0]) if len(targets) else self._awaited_input(question)
        return list(trail.items())[list(trail).index(question) :]

    def _awaited_input(self, question: int) -> int:
        """A question that would tell apart two transitions after which this one differs."""
        pairs = np.flatnonzero(self.clashing.view(np.uint8)[:, question // 8] & (0x80 >> question % 8))
        useful = self.unpack(np.bitwise_or.reduce(self.telling[pairs], keepdims=True))[0]
        return int(useful.argmax()) if useful.any() else question


def _finding(reach: Reachable, loop: list[tuple[int, bool]], waiting: int) -> Diagnostic:
    network = reach.network
    questions = [network.questions[position] for position, _ in loop]
    labels = []
    for question, (_, as_target), awaited in zip(questions, loop, [*questions[1:], questions[0]]):
        reason = "its target" if as_target else "whose previous answer would tell two situations apart"
        clause = "target" if as_target else "name"
        labels.append(label(question, clause, f"{question.name} waits for {awaited.name}, {reason}"))
    names = tuple(question.name for question in questions)
    subject = listed([f"`{name}`" for name in names]) + (
        " wait for each other" if len(loop) > 1 else " waits for itself"
    )
    return Diagnostic(
        "information-cycle",
        f"one-step TD can stall here, since {subject}",
        network.source,
        tuple(labels),
        "raise `history`, give `learn` a `lambda` above 0, or leave `learn` out for the default learner",
        "warning",
        (f"the right answers can be represented, but {counted(waiting, 'question')} may never be learned everywhere",),
        loop=names,
    )
