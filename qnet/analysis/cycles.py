"""The `cycle` check: loops of questions that are not known to contract."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from qnet.analysis.findings import counted, family_of, label, paid_answers
from qnet.analysis.loops import Loops
from qnet.analysis.ranges import answer_ranges, survey
from qnet.diagnostics import Diagnostic, Label
from qnet.graph.expressions import ONE
from qnet.graph.network import Network
from qnet.graph.order import levels

_MOST_LINKS = 8
_SHOWN_LINKS = 3

Gains = Mapping[tuple[int, int], float]


class Cycle(NamedTuple):
    members: list[int]
    """Every question of a strongly connected set that may diverge."""
    path: list[int]
    """One loop within it, along its heaviest links."""
    gain: float
    """By how much a change can grow once around the path."""


def diverging_cycles(network: Network) -> list[Cycle]:
    answers, _, candidates = survey(network)
    if not candidates:
        return []
    needs = {position: paid_answers(network.questions[position]) for loop in candidates for position in loop}
    components = sorted(members for _, found in levels(needs) for members in found)
    if not components:
        return []
    loops = Loops(network, components, answers)
    refused = [members for members, contracts in zip(components, loops.contracting()) if not contracts]
    gains = loops.gains() if refused else {}
    return [_heaviest_cycle(members, needs, gains) for members in refused]


def _heaviest_cycle(members: list[int], needs: Mapping[int, Mapping[int, str]], gains: Gains) -> Cycle:
    inside = set(members)

    def heaviest(reader: int) -> int:
        # A light link to itself is not what keeps a larger loop from contracting.
        def weight(read: int) -> tuple[bool, float]:
            return read != reader or gains.get((reader, read), 0) >= 1, gains.get((reader, read), 0)

        return max(sorted(inside.intersection(needs[reader])), key=weight)

    following = {reader: heaviest(reader) for reader in members}
    position = max(members, key=lambda reader: gains.get((reader, following[reader]), 0))
    visited: dict[int, int] = {}
    while position not in visited:
        visited[position] = len(visited)
        position = following[position]
    path = list(visited)[visited[position] :]
    first = path.index(min(path))
    return Cycle(members, path[first:] + path[:first], math.prod(gains.get((i, following[i]), 0) for i in path))


def cycle_findings(network: Network, cycles: list[Cycle]) -> Iterator[Diagnostic]:
    alike = defaultdict(list)
    for cycle in cycles:
        alike[frozenset(family_of(network.questions[position]) for position in cycle.path)].append(cycle)
    for first, *others in alike.values():
        yield _finding(network, first, len(others))


def _finding(network: Network, cycle: Cycle, others: int) -> Diagnostic:
    path, questions = cycle.path, network.questions
    notes = []
    if len(path) > _MOST_LINKS:
        notes.append(f"the loop has {len(path):,} questions; its first {_SHOWN_LINKS} links and its last are shown")
    if any(questions[position].continuation == ONE for position in path):
        notes.append("a question in it never ends, so it adds up what it reads for ever")
    elif math.isinf(cycle.gain):
        notes.append("a small change in an answer can come back far larger, through a comparison or a steep function")
    elif cycle.gain < 1 - 1e-9:
        notes.append("this loop alone would shrink, but not with the other links and continuations of its questions")
    if others:
        notes.append(f"the same declarations make {counted(others, 'more such loop')}")
    low, high = (side[path] for side in answer_ranges(network))
    silent = not (low.any() or high.any())
    fate = "need not settle" if np.isfinite([low, high]).all() and not silent else "can grow without bound"
    if len(path) == 1:
        message = f"`{questions[path[0]].name}` depends on itself, so its answer {fate}"
        help = "weigh its own answer by less than 1, or let it go on with `until` or `discount`"
    else:
        message = f"these questions depend on each other, so their answers {fate}"
        help = "make one of them predict an observation"
        help += "" if silent else " instead, or weigh the links so that a change shrinks on its way round"
    loop = tuple(questions[position].name for position in path)
    return Diagnostic("cycle", message, network.source, _labels(network, path), help, notes=tuple(notes), loop=loop)


def _labels(network: Network, path: list[int]) -> tuple[Label, ...]:
    """A line for each link, or for each run of links that one clause makes."""
    links = list(itertools.pairwise([*path, path[0]]))
    labels: list[Label] = []
    previous = None
    for i, j in links if len(links) <= _MOST_LINKS else [*links[:_SHOWN_LINKS], links[-1]]:
        reader, read = network.questions[i], "itself" if i == j else network.questions[j].name
        line = label(reader, paid_answers(reader)[j], f"{reader.name} needs {read}")
        if labels and labels[-1].span == line.span:
            more = f", which needs {read}" if previous == i else f" … {line.text}"
            line = Label(line.span, labels.pop().text + more)
        labels.append(line)
        previous = j
    return tuple(labels)
