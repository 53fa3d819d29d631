"""What one step can pay and pass on, for all the questions of one shape at once.

Symbols and comparisons that a question reads more than once are tried case by case, because intervals alone would
forget that `cumulant red; until red` stops when it pays. Arrays are indexed [case, member].
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.intervals import CHANCE, COMPARISONS, UNKNOWN, Interval, added, interval, scaled, times
from qnet.graph.algebra import shapes
from qnet.graph.expressions import ANSWER_LEAVES, Expr, leaves
from qnet.graph.network import Network, Question

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Past this many cases times leaves, a question's remaining symbols are left to interval arithmetic.
_MOST_WORK = 1 << 18
_MOST_COMPARISONS = 8
_CELLS_AT_ONCE = 1 << 18


class Answers:
    """What is known so far about each answer, as others read it."""

    def __init__(self, network: Network) -> None:
        self.low, self.high = np.zeros(len(network.questions)), np.zeros(len(network.questions))
        world = network.world
        self.reward = Interval(world.reward.min(), world.reward.max()) if world else UNKNOWN
        # Logs and environments can end an episode, after which every answer is 0.
        self.episodic = world is None

    def read(self, leaf: Expr) -> Interval:
        if leaf.op == "constant":
            return Interval(leaf.value, leaf.value)
        if leaf.op in ANSWER_LEAVES:
            low, high = self.low[leaf.value], self.high[leaf.value]
            return Interval(np.minimum(low, 0), np.maximum(high, 0)) if self.episodic else Interval(low, high)
        if leaf.op == "reward":
            return self.reward
        return UNKNOWN if leaf.op.endswith("signal") else CHANCE


class Step(NamedTuple):
    payment: Interval
    """cumulant + until · target"""
    continuation: Interval
    """(1 − until) · discount"""
    varied: dict[int, Integers]
    """The question behind each key of `payment.moves`."""

    def answer(self) -> tuple[Floats, Floats]:
        """Bounds of the whole return: the best case for ever, or for as long as it helps."""
        carried = self.continuation.high

        def most(paid: Floats) -> Floats:
            later = np.where(paid > 0, paid / (1 - carried), 0.0).max(axis=0)
            return (paid + times(carried, later)).max(axis=0)

        return -most(-self.payment.low), most(self.payment.high)


class Form:
    """Questions whose cumulant, target, until and discount differ only in their leaves' values."""

    def __init__(self, template: Expr, members: Integers, network: Network) -> None:
        self.template, self.members = template, members
        self.leaves = list(leaves(template))
        counts = dict.fromkeys(["observation", "previous_observation"], len(network.symbols.observations))
        counts["action"] = len(network.symbols.actions)
        self._choices: dict[str, Integers] = {}
        self._cases = 1
        for kind, count in counts.items():
            read = [leaf.value for leaf in self.leaves if leaf.op == kind]
            if len(read) > 1 and self._afford(min(len(read) + 1, count)):
                self._choices[kind] = _symbol_choices(np.array(read), count)
        self._twins = _twin_comparisons(template)
        if not self._afford(2 ** len(self._twins)):
            self._twins = []

    def _afford(self, cases: int) -> bool:
        if self._cases * cases * len(self.leaves) > _MOST_WORK:
            return False
        self._cases *= cases
        return True

    def steps(self, rows: Integers, answers: Answers, vary: Floats | None = None) -> Iterator[tuple[Integers, Step]]:
        """The questions at `rows` of `members` in batches, each with its step. Answers move by `vary`, if given."""
        batch = max(1, _CELLS_AT_ONCE // self._cases // (1 if vary is None else len(self.leaves)))
        for start in range(0, len(rows), batch):
            some = rows[start : start + batch]
            yield self.members[some], self._step(some, answers, vary)

    def _step(self, rows: Integers, answers: Answers, vary: Floats | None) -> Step:
        sizes = [*map(len, self._choices.values()), 2 ** len(self._twins)]
        *picks, bits = np.indices(sizes).reshape(len(sizes), -1)
        seen = {kind: choices[:, rows][pick] for (kind, choices), pick in zip(self._choices.items(), picks)}
        outcomes = {id(twin): (bits[:, None] >> leader[rows]) & 1 for twin, leader in self._twins}
        varied = {}

        def read(leaf: Expr) -> Interval:
            values = leaf.value[rows]
            if leaf.op in seen:
                bit = 1.0 * (seen[leaf.op] == values)
                return Interval(bit, bit)
            bounds = answers.read(Expr(leaf.op, (), values))
            if vary is None or leaf.op not in ANSWER_LEAVES:
                return bounds
            varied[id(leaf)] = values
            return bounds._replace(moves={id(leaf): vary[values]})

        cumulant, target, until, discount = (interval(clause, read, outcomes) for clause in self.template.args)
        # Everything is linear in `until`, so its two ends stand for all between: they double the cases.
        ends = np.empty((2, self._cases, len(rows)))
        ends[0], ends[1] = until.low, until.high
        ends = ends.clip(0, 1)

        def flat(array: Any) -> Floats:
            return (array + np.zeros(ends.shape)).reshape(-1, len(rows))

        payment = Interval(
            np.fmax(flat(cumulant.low + times(ends, target.low)), -np.inf),
            np.fmin(flat(cumulant.high + times(ends, target.high)), np.inf),
            {key: flat(share) for key, share in added(cumulant.moves, scaled(target.moves, ends)).items()},
        )
        least, most = (flat((1 - ends) * np.clip(end, 0, 1)) for end in (discount.low, discount.high))
        return Step(payment, Interval(least, most), varied)


class Forms:
    """Some of a network's questions, grouped by shape."""

    def __init__(self, network: Network, positions: Integers, questions: Sequence[Question]) -> None:
        found = shapes([Expr("question", (q.cumulant, q.target, q.until, q.discount)) for q in questions])
        self.forms = [Form(template, positions[members], network) for template, members in found]
        self.positions = positions
        self._number, self._row = np.empty((2, len(positions)), int)
        for number, (_, members) in enumerate(found):
            self._number[members], self._row[members] = number, np.arange(len(members))

    def steps(
        self, answers: Answers, which: Integers | None = None, vary: Floats | None = None
    ) -> Iterator[tuple[Integers, Step]]:
        """Batches of all the questions, or of those at the indices `which` of `positions`."""
        which = np.arange(len(self.positions)) if which is None else which
        which = which[np.argsort(self._number[which], kind="stable")]
        for alike in np.split(which, np.flatnonzero(np.diff(self._number[which])) + 1) if len(which) else ():
            yield from self.forms[self._number[alike[0]]].steps(self._row[alike], answers, vary)


def _symbol_choices(read: Integers, count: int) -> Integers:
    """[choice, member]: each symbol that is read, and −1 for any other."""
    if count <= len(read):
        return np.broadcast_to(np.arange(count)[:, None], (count, read.shape[1]))
    return np.vstack([read, np.full(read.shape[1], -1)])


def _twin_comparisons(template: Expr) -> list[tuple[Expr, Integers]]:
    """Comparisons that some member makes twice, each with the index, per member, of the first that is the same."""
    alike = defaultdict(list)
    for part in _parts(template):
        if part.op in COMPARISONS:
            alike[tuple((inner.op, len(inner.args)) for inner in _parts(part))].append(part)
    twins: list[tuple[Expr, Integers]] = []
    for group in alike.values():
        if 1 < len(group) <= _MOST_COMPARISONS - len(twins):
            values = np.array([[leaf.value for leaf in leaves(part)] for part in group])
            leaders = (values[:, None] == values[None]).all(axis=2).argmax(axis=1)
            if (leaders != np.arange(len(group))[:, None]).any():
                twins += zip(group, leaders + len(twins))
    return twins


def _parts(expr: Expr) -> Iterator[Expr]:
    return itertools.chain([expr], *map(_parts, expr.args))
