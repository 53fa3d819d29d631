"""The `cycle` check: loops of questions that are not known to contract."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from qnet.analysis.findings import counted, family_of, label, paid_answers
from qnet.analysis.loops import Loops
from qnet.analysis.ranges import survey
from qnet.diagnostics import Diagnostic
from qnet.graph.expressions import ONE
from qnet.graph.network import Network

_MOST_LINES = 8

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
    import networkx as nx

    needs = {position: paid_answers(network.questions[position]) for loop in candidates for position in loop}
    graph = nx.DiGraph([(i, j) for i, read in needs.items() for j in read if j in needs])
    components = sorted(map(sorted, nx.strongly_connected_components(graph)))
    components = [members for members in components if len(members) > 1 or members[0] in needs[members[0]]]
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
    links = list(zip(path, [*path[1:], path[0]]))
    notes = []
    if len(links) > _MOST_LINES:
        notes.append(f"the loop has {len(links):,} questions; the first {_MOST_LINES - 3} and the last are shown")
        links = [*links[: _MOST_LINES - 3], links[-1]]
    if any(questions[position].continuation == ONE for position in path):
        notes.append("a question in it never ends, so it adds up the others for ever")
    elif math.isinf(cycle.gain):
        notes.append("a small change in one of these answers can make a far larger one in its reader")
    elif cycle.gain < 1 - 1e-9:
        notes.append("this loop alone would shrink, but not with the other links and continuations of these questions")
    if others:
        notes.append(f"the same declarations make {counted(others, 'more such loop')}")
    labels = tuple(
        label(
            questions[i],
            paid_answers(questions[i])[j],
            f"{questions[i].name} needs {'itself' if i == j else questions[j].name}",
        )
        for i, j in links
    )
    if len(path) == 1:
        message = f"`{questions[path[0]].name}` depends on itself, so its answer can grow without bound"
        help = "weigh its own answer by less than 1, or let it go on with `until` or `discount`"
    else:
        message = "these questions depend on each other, so their answers can grow without bound"
        help = "make one of them predict an observation"
    loop = tuple(questions[position].name for position in path)
    return Diagnostic("cycle", message, network.source, labels, help, notes=tuple(notes), loop=loop)
