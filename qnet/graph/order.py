"""The order in which questions that read each other can be worked out."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np

Reads = Mapping[int, Collection[int]]
"""For each question, those that it reads. Any that is not a key counts as worked out already."""


def levels(reads: Reads) -> Iterator[tuple[list[int], list[list[int]]]]:
    """Single questions and whole loops, in batches that read only earlier batches."""
    waiting = {position: [j for j in read if j in reads] for position, read in reads.items()}
    for ready in _batches(waiting):
        yield list(ready), []
        for position in ready:
            del waiting[position]
    if not waiting:
        return
    group_of = _strong_components(waiting)
    members: dict[int, list[int]] = defaultdict(list)
    needs: dict[int, set[int]] = defaultdict(set)
    for position, group in sorted(group_of.items()):
        members[group].append(position)
        needs[group].update(group_of[j] for j in waiting[position] if j in group_of)
    for ready in _batches({group: read - {group} for group, read in needs.items()}):
        plain = [members[group][0] for group in ready if group not in needs[group]]
        yield plain, [members[group] for group in ready if group in needs[group]]


def with_readers(reads: Reads, positions: Iterable[int]) -> set[int]:
    """These questions, and all that need them."""
    readers = defaultdict(list)
    for position, read in reads.items():
        for source in read:
            readers[source].append(position)
    pending = list(positions)
    for position in pending:
        pending += readers.pop(position, ())
    return set(pending)


def _batches(reads: Reads) -> Iterator[tuple[int, ...]]:
    """As far as the loops allow."""
    sorter = TopologicalSorter(reads)
    with contextlib.suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        yield ready
        sorter.done(*ready)


def _strong_components(reads: Reads) -> dict[int, int]:
    # Only networks with loops pay for this import, and they need SciPy anyway.
    from scipy.sparse import coo_array, csgraph

    links = np.array([(i, j) for i, read in reads.items() for j in read if j in reads], np.int32)
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(max(reads) + 1,) * 2)
    component = csgraph.connected_components(graph, connection="strong")[1].tolist()
    return {position: component[position] for position in reads}
