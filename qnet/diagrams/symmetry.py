"""Graphviz leans a binary tree to the side where it puts the labels. This stands it upright."""

import itertools
import statistics
from collections import defaultdict
from typing import Any

from qnet.diagrams.picture import Picture

_HALF_LETTER = 3.0


def centre_binary_trees(graph: Any, shown: Picture) -> None:
    """If the picture is one family of full binary trees, centre each node over its two readers, labels outwards."""
    rows = [shown.data, *(row for band in shown.bands for row in band.rows)]
    one_link_each = sorted(link.reader for link in shown.links) == sorted(node.id for row in rows[1:] for node in row)
    if len(shown.bands) != 1 or not one_link_each:
        return
    readers = defaultdict(list)
    for link in shown.links:
        readers[link.read].append(link)
    for upper, lower in itertools.pairwise(rows):
        below = {node.id for node in lower}
        if any(len(below.intersection(link.reader for link in readers[node.id])) != 2 for node in upper):
            return
    if len(shown.links) != 2 * sum(map(len, rows[:-1])) or any("\n" in link.text for link in shown.links):
        return
    places = {node.id: graph.get_node(node.id).attr for row in rows for node in row}
    x, y = ({id: float(at["pos"].split(",")[axis]) for id, at in places.items()} for axis in (0, 1))
    leaves = sorted((node.id for node in rows[-1]), key=x.__getitem__)
    first, last = x[leaves[0]], x[leaves[-1]]
    x |= {id: first + (last - first) * number / (len(leaves) - 1) for number, id in enumerate(leaves)}
    for node in itertools.chain(*reversed(rows[:-1])):
        x[node.id] = statistics.mean(x[link.reader] for link in readers[node.id])
    for id, at in places.items():
        at["pos"] = f"{x[id]:.2f},{y[id]:.2f}"
    for link in shown.links:
        across, up = x[link.reader] - x[link.read], y[link.read] - y[link.reader]
        # The flatter the link, the farther its label must stand aside to clear it.
        aside = (_HALF_LETTER * (len(link.text) + 2)) * (1 if across > 0 else -1) + 7 * across / up
        # The first label keeps clear of the top of the band.
        share = 0.42 if link.read.startswith("d") else 0.5
        edge = graph.get_edge(link.read, link.reader).attr
        # Graphviz would move the label of a link that it routes anew, so the label becomes a node.
        place = f"{x[link.read] + share * across + aside:.2f},{y[link.read] - share * up:.2f}"
        graph.add_node(f"label_{link.reader}", label=edge["label"] or "", pos=place, shape="plain", fontsize="11")
        edge.update(pos="", lp="", label="")
