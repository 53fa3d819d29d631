"""Loops of questions that read each other's answers: whether they contract, and how far their answers reach."""

import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.cases import Answers, Floats, Forms, Integers
from qnet.analysis.intervals import times
from qnet.graph.algebra import affine
from qnet.graph.expressions import Expr, apply, leaf, leaves
from qnet.graph.network import Network

# A loop whose gain is nearer to 1 than this cannot be told from one that keeps its size.
_MARGIN = 1e-10 * np.pi
_TOLERANCE = 1e-10
_ROUNDING = 1e-13
_TINY = 1e-100
_SWEEPS = 12
_MOST_IMPROVEMENTS = 50


class Loops:
    """Strongly connected sets of questions, worked on side by side. Arrays follow `members`."""

    def __init__(self, network: Network, loops: Sequence[Sequence[int]], answers: Answers) -> None:
        self.members = np.concatenate(loops)
        self.loop = np.repeat(np.arange(len(loops)), [len(loop) for loop in loops])
        self._answers = answers
        self._index = np.full(len(network.questions), -1)
        self._index[self.members] = np.arange(len(self.members))
        questions = [network.questions[position] for position in self.members]
        collected = [q._replace(cumulant=_collected(q.cumulant), target=_collected(q.target)) for q in questions]
        self._forms = Forms(network, self.members, collected)

    def contracting(self) -> NDArray[np.bool_]:
        """Per loop: is there a weighted maximum norm in which every sweep brings the answers closer together?"""
        endless = np.zeros(len(self.members), bool)
        with np.errstate(all="ignore"):
            for members, step in self._forms.steps(self._answers):
                endless[self._index[members]] = step.continuation.high.max(axis=0) >= 1
            return ~self._any(endless | np.isinf(self._amplified(np.ones(len(self.members)), 1 + _MARGIN)))

    def gains(self) -> dict[tuple[int, int], float]:
        """For each (reader, read), the most that a change of 1 in the answer read changes the reader's."""
        with np.errstate(all="ignore"):
            reader, read, gain = self._worst_gains(np.ones(len(self.members)))
        gains: dict[tuple[int, int], float] = defaultdict(float)
        for link, share in zip(zip(self.members[reader].tolist(), self.members[read].tolist()), gain.tolist()):
            gains[link] += share
        return gains

    def settle(self) -> None:
        """Find the loops' ranges: a box around 0 that no sweep leaves, which holds the limit of sweeps from 0."""
        box = np.zeros((2, len(self.members)))
        for _ in range(_SWEEPS):
            growth = self._growth(box)
            if not growth.any():
                break
            box += growth
        else:
            box = self._enclose(box)
        for _ in range(_SWEEPS):
            box, wider = np.minimum(box, self._sweep(box)), box
            if np.array_equal(box, wider):
                break
        self._assume(box)

    def _enclose(self, box: Floats) -> Floats:
        """Leap to where a contraction would end. Loops that leave even that box are unbounded."""
        growth = self._growth(box)
        both = growth.max(axis=0)
        guesses = [np.array([self._amplified(side) for side in growth]), self._amplified(both)[None]]
        guesses += [4 * guesses[-1], np.where([self._any(side > 0)[self.loop] for side in growth], np.inf, 0.0)]
        enclosed = np.full_like(box, np.inf)
        for guess in reversed(guesses):
            holds = ~self._any(self._growth(box + guess).sum(axis=0) > 0)[self.loop]
            enclosed = np.where(holds, np.minimum(enclosed, box + guess), enclosed)
        return enclosed

    def _assume(self, box: Floats) -> None:
        """A box is [−low, high], so that both rows grow outwards."""
        self._answers.low[self.members], self._answers.high[self.members] = -box[0], box[1]

    def _sweep(self, box: Floats) -> Floats:
        self._assume(box)
        swept = np.empty_like(box)
        for members, step in self._forms.steps(self._answers):
            low, high = step.answer()
            swept[:, self._index[members]] = -low, high
        return swept

    def _growth(self, box: Floats) -> Floats:
        swept = self._sweep(box)
        return np.where(swept > box * (1 + _ROUNDING), swept - box, 0.0)

    def _any(self, flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(self.loop, flags) > 0

    def _amplified(self, push: Floats, caution: float = 1 + 4e-16) -> Floats:
        """The least e with e = push + (the most that answers move when those they read move by e), or ∞.

        This is policy iteration, where a policy picks each question's worst case. For fixed cases, the solution
        is positive exactly when the spectral radius of the gains is below 1. They are multiplied by `caution`,
        so that a loop with a gain of exactly 1 fails alone and does not make the whole system singular.
        """
        from scipy.sparse import csc_array, eye_array
        from scipy.sparse.linalg import MatrixRankWarning, spsolve

        size = len(push)
        failed = self._any(np.isinf(push))[self.loop]
        push, moved = np.maximum(push, _TINY), np.ones(size)
        for _ in range(_MOST_IMPROVEMENTS):
            reader, read, gain = self._worst_gains(moved)
            failed |= self._any(np.bincount(reader, gain, size) > 1 / _TINY)[self.loop]
            kept = ~failed[reader]
            gains = csc_array((gain[kept] * caution, (reader[kept], read[kept])), shape=(size, size))
            with warnings.catch_warnings(action="ignore", category=MatrixRankWarning):
                solved = spsolve(eye_array(size, format="csc") - gains, np.where(failed, 1.0, push))
            failed |= self._any(~np.isfinite(solved) | (solved < -_TOLERANCE * push))[self.loop]
            moved, before = np.where(failed, 1.0, np.maximum(solved, _TINY)), moved
            if np.allclose(moved, before, rtol=_TOLERANCE, atol=0):
                return np.where(failed, np.inf, np.where(moved > _TINY**0.5, moved, 0.0))
        return np.where(failed | self._any(~np.isclose(moved, before))[self.loop], np.inf, moved)

    def _worst_gains(self, moved: Floats) -> tuple[Integers, Integers, Floats]:
        """How much of each answer's move reaches its reader's whole return, in the case where the total is largest."""
        vary = np.zeros(len(self._index))
        vary[self.members] = moved
        links = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        for members, step in self._forms.steps(self._answers, vary=vary):
            reader = self._index[members]
            repeats = 1 / (1 - step.continuation.high)
            worst = times(sum(step.payment.moves.values()), repeats).argmax(axis=0), np.arange(len(members))
            for key, share in step.payment.moves.items():
                read = self._index[step.varied[key]]
                inside = (read >= 0) & (self.loop[read] == self.loop[reader])
                gain = times(share[worst], repeats[worst]) / moved[read]
                links.append((reader[inside], read[inside], gain[inside]))
        reader, read, gain = map(np.concatenate, zip(*links))
        return reader, read, gain


def _collected(expr: Expr) -> Expr:
    """`v + 0.1 * (on − v)` as `0.1 * on + 0.9 * v`, in which intervals see the cancellation."""
    read = [found.value for found in leaves(expr) if found.op == "answer"]
    if len(set(read)) == len(read):
        return expr
    base, links = affine(expr)
    if any(coefficient.op != "constant" for coefficient in links.values()):
        return expr
    return apply("sum", base, *(apply("mul", weight, leaf("answer", j)) for j, weight in links.items()))
