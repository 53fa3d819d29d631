"""Bounds on every answer, from the question graph alone."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from qnet.analysis.cases import Answers, Floats, Forms
from qnet.analysis.loops import Loops
from qnet.graph.expressions import ANSWER_LEAVES
from qnet.graph.network import Network
from qnet.graph.order import levels

# Fewer questions than this are not worth an array operation if their like has been seen before.
_FEW = 32


class Survey(NamedTuple):
    """What one pass over the graph, from the data upwards, finds out."""

    answers: Answers
    forms: Forms
    loops: list[list[int]]
    """Sets of questions that read each other's answers through any clause but `when`."""


_SURVEYS: WeakKeyDictionary[Network, Survey] = WeakKeyDictionary()


def answer_ranges(network: Network) -> tuple[Floats, Floats]:
    """The least and the greatest that each answer can be, ±inf where there is no bound, as read-only arrays.

    They hold in any world with these symbols and rewards. A question such as `target 1` has low == high.
    """
    answers = survey(network).answers
    return answers.low, answers.high


def survey(network: Network) -> Survey:
    if network not in _SURVEYS:
        with np.errstate(all="ignore"):
            _SURVEYS[network] = _survey(network)
    return _SURVEYS[network]


def _survey(network: Network) -> Survey:
    answers = Answers(network)
    forms = Forms(network, np.arange(len(network.questions)), network.questions)
    reads, kinds = _reads_and_kinds(forms)
    low, high = answers.low, answers.high
    known: dict[Any, tuple[float, float]] = {}

    def bound(positions: list[int]) -> None:
        for members, step in forms.steps(answers, np.array(positions, int)):
            low[members], high[members] = map(_rounded, step.answer())

    def bound_few(positions: list[int]) -> None:
        unseen = {}
        for position in positions:
            read = reads[position]
            key = (kinds[position], *[(low.item(j), high.item(j), read.index(j)) for j in read])
            if key in known:
                low[position], high[position] = known[key]
            else:
                unseen[position] = key
        if unseen:
            bound(list(unseen))
            known.update({key: (low.item(position), high.item(position)) for position, key in unseen.items()})

    all_loops = []
    grounds = [position for position, read in enumerate(reads) if not read]
    for plain, loops in [(grounds, []), *levels({position: read for position, read in enumerate(reads) if read})]:
        (bound_few if len(plain) < _FEW and all(len(reads[p]) < _FEW for p in plain) else bound)(plain)
        if loops:
            together = Loops(network, loops, answers)
            together.settle()
            for side in (low, high):
                side[together.members] = _rounded(side[together.members])
            all_loops += loops
    low.flags.writeable = high.flags.writeable = False
    return Survey(answers, forms, all_loops)


def _reads_and_kinds(forms: Forms) -> tuple[list[tuple[int, ...]], list[Any]]:
    """For each question, the answers that it reads, and a key for everything else about it."""
    reads: list[tuple[int, ...]] = [()] * len(forms.positions)
    kinds: list[Any] = [None] * len(reads)
    for number, form in enumerate(forms.forms):
        members = form.members.tolist()
        answers = [leaf.value.tolist() for leaf in form.leaves if leaf.op in ANSWER_LEAVES]
        others = [leaf.value.tolist() for leaf in form.leaves if leaf.op not in ANSWER_LEAVES]
        for member, read in zip(members, zip(*answers)):
            reads[member] = read
        for member, kind in zip(members, zip([number] * len(members), *others)):
            kinds[member] = kind
    return reads, kinds


def _rounded(bounds: Floats) -> Floats:
    """Undo rounding errors, so that 0.1 / (1 − 0.9) is 1."""
    tidy = bounds.round(5)
    return np.where(np.abs(tidy - bounds) <= 1e-8 * np.abs(bounds), tidy, bounds) + 0.0
