"""The terms of the questions' returns, as tables, and their values on a stretch of events."""

import math
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.experience.chunk import ACTION, BOUNDARY, OBSERVATION, REWARD, SIGNALS, TERMINAL, Chunk
from qnet.graph.algebra import shapes
from qnet.graph.expressions import ANSWER_LEAVES, ONE, ZERO, Expr, apply, evaluate, leaf, leaves
from qnet.graph.network import Network, Question

NEGLIGIBLE = 0.01
"""A return counts once no more than this share of it lies beyond the data."""
_UNBOUNDED_HORIZON = 2000


class Nodes(NamedTuple):
    """G(t) = ratio · (base + keep · G(t+1) + Σ factor · G_source(t+1)), for each node. Terms are column numbers."""

    base: NDArray[np.int64]
    keep: NDArray[np.int64]
    chance: NDArray[np.int64]
    """π of the action taken, or −1 without a condition."""
    first_link: NDArray[np.int64]
    """Node i has the links from first_link[i] up to first_link[i + 1]."""
    source: NDArray[np.int64]
    factor: NDArray[np.int64]
    horizon: NDArray[np.int64]
    """The most steps that a return needs to resolve."""
    looped: NDArray[np.bool_]
    """Whether its links lead back to it through other questions."""
    scored: NDArray[np.int64]
    """The node of each scored question."""


class ReturnTerms:
    """The scored questions and all that they link to, as nodes with sources before their readers."""

    def __init__(self, network: Network, scored: Sequence[int]) -> None:
        payments, waiting = {}, list(scored)
        while waiting:
            if (position := waiting.pop()) not in payments:
                payments[position] = network.questions[position].payment
                waiting += payments[position].links
        sources = {position: sorted(set(payments[position].links) - {position}) for position in sorted(payments)}
        order, looped = _sources_first(sources)
        node = {position: index for index, position in enumerate(order)}

        terms: dict[Expr, int] = {}
        rows: list[tuple[int, int, int, int]] = []
        links: list[tuple[int, int]] = []
        horizons: dict[int, int] = {}

        def term(expr: Expr) -> int:
            return terms.setdefault(expr, len(terms))

        for position in order:
            question, payment = network.questions[position], payments[position]
            keep = apply("sum", question.continuation, payment.links.get(position, ZERO))
            chance = -1 if question.when is None else term(_chance_taken(question.when))
            rows.append((term(payment.base), term(keep), chance, len(links)))
            links += [(node[source], term(payment.links[source])) for source in sources[position]]
            later = max((horizons.get(source, _UNBOUNDED_HORIZON) for source in sources[position]), default=0)
            horizons[position] = later + _own_horizon(question, keep, loops=position in payment.links)

        base, keeps, chances, first_link = np.array(rows, np.int64).reshape(-1, 4).T.copy()
        source, factor = np.array(links, np.int64).reshape(-1, 2).T.copy()
        horizon = np.array([horizons[position] for position in order], np.int64)
        places = np.array([node[position] for position in scored], np.int64)
        first_link, in_loop = np.append(first_link, len(links)), np.isin(order, looped)
        self.nodes = Nodes(base, keeps, chances, first_link, source, factor, horizon, in_loop, places)
        found = {found for expr in terms for found in leaves(expr)}
        self.reads_past = any(each.op.startswith("previous_") for each in found)
        read = {each.value for each in found if each.op in ANSWER_LEAVES}
        self.kept = np.array([*scored, *sorted(read - set(scored))], np.int64)
        """The questions whose answers are needed: the scored ones, then those that are read other than by a link."""
        self._column = np.zeros(len(network.questions), np.int64)
        self._column[self.kept] = np.arange(len(self.kept))
        self._shapes, self.count = shapes(list(terms)), len(terms)

    def values(self, events: Chunk, answers: NDArray[np.float32], *, still: bool = False) -> NDArray[np.float64]:
        """[row, term], on the transition into each row or, if `still`, on one from that row to itself."""
        ended = events.codes[:, BOUNDARY, None] == TERMINAL

        def read(found: Expr) -> Any:
            kind = found.op.removeprefix("previous_")
            if kind == "signal":
                now = events.values[:, SIGNALS + found.value]
            elif kind == "answer":
                now = np.where(ended, 0, answers[:, self._column[found.value]])
            elif kind == "reward":
                now = events.values[:, REWARD, None]
            else:
                codes = events.codes[:, ACTION if kind == "action" else OBSERVATION, None]
                now = np.where(codes < 0, np.nan, codes == found.value)
            return now if still or kind == found.op else np.roll(now, 1, axis=0)

        values = np.empty((events.size, self.count))
        for template, members in self._shapes:
            together = members[-1] - members[0] == len(members) - 1
            values[:, slice(members[0], members[-1] + 1) if together else members] = evaluate(template, read)
        return values


def _sources_first(sources: dict[int, list[int]]) -> tuple[list[int], list[int]]:
    """An order of the questions, and those that lie on loops."""
    try:
        return list(TopologicalSorter(sources).static_order()), []
    except CycleError:
        import networkx

    parts = networkx.condensation(networkx.DiGraph(sources).reverse())
    groups = [sorted(parts.nodes[part]["members"]) for part in networkx.topological_sort(parts)]
    return [*chain.from_iterable(groups)], [*chain.from_iterable(group for group in groups if group[1:])]


def _chance_taken(when: tuple[Expr, ...]) -> Expr:
    return apply("sum", *(apply("weigh", leaf("action", action), chance) for action, chance in enumerate(when)))


def _own_horizon(question: Question, keep: Expr, *, loops: bool) -> int:
    bound = keep if keep.op == "constant" else ONE if loops else question.discount
    if bound.op != "constant" or abs(bound.value) >= 1:
        return _UNBOUNDED_HORIZON
    return math.ceil(math.log(NEGLIGIBLE) / math.log(abs(bound.value))) if bound.value else 1
