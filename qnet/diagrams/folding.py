"""Which questions get a node of their own, and which fold into one, so that any network fits on a page.

Questions are laid out in lanes, one for each family, and a lane has a row for each distance from the data.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from qnet.analysis.findings import family_of
from qnet.diagrams.links import Datum, Read
from qnet.graph.network import Network

# The widest row to try, and what a row is cut to once it must fold, from the fullest picture to the barest.
_WIDTHS = ((20, 8), (8, 5), (4, 3), (2, 2))
_MOST_NODES = 100
_MOST_LINKS = 160
# Links that pass many rows make a tangle, and a slow layout.
_MOST_ROWS_CROSSED = 500
_MOST_ABREAST = 30
_MOST_LANES = 8
_MOST_ROWS = 18
_MOST_ROWS_IN_LANE = 7

Group = tuple[int, ...]
"""The questions behind one node."""


class Lane(NamedTuple):
    family: str
    """Empty for questions that belong to no family of their own."""
    rows: list[list[Group]]


class Folding(NamedTuple):
    data: list[tuple[Datum, ...]]
    lanes: list[Lane]


def fold(network: Network, reads: Sequence[list[Read]], featured: Collection[int]) -> Folding:
    """`featured` questions are the first to be kept out of a fold."""
    needs = [[read.source for read in own if isinstance(read.source, int)] for own in reads]
    lanes = _lanes(network, _depths(needs))
    most_rows = min(_MOST_ROWS_IN_LANE, max(2, _MOST_ROWS // max(1, sum(len(rows) > 1 for _, rows in lanes))))
    for widest, cut in _WIDTHS:
        shown: set[int] = set()
        folded = [
            Lane(family, _fold_lane(rows, widest, cut, most_rows, featured, needs, shown)) for family, rows in lanes
        ]
        folding = Folding(_fold_data(reads, shown, max(widest, 4), max(cut, 3)), folded)
        if _fits(folding, reads):
            return folding
    whole = [Lane(family, [[tuple(itertools.chain(*rows))]]) for family, rows in lanes]
    return Folding(_fold_data(reads, set(), 4, 3), whole)


def _depths(needs: list[list[int]]) -> list[int]:
    """The longest way from each question to the data, leaving out the links that close a loop."""
    depths = [-1] * len(needs)
    for start in range(len(needs)):
        stack = [(start, iter(needs[start]))] if depths[start] < 0 else []
        while stack:
            position, waiting = stack[-1]
            depths[position] = 0
            following = next((read for read in waiting if depths[read] < 0), None)
            if following is None:
                depths[position] = 1 + max((depths[read] for read in needs[position]), default=0)
                stack.pop()
            else:
                stack.append((following, iter(needs[following])))
    return depths


def _lanes(network: Network, depths: list[int]) -> list[tuple[str, list[list[int]]]]:
    questions = network.questions
    sizes = Counter(family_of(question) for question in questions if question.declared)
    families = set([family for family, size in sizes.items() if size > 1][:_MOST_LANES])
    rows: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, question in enumerate(questions):
        rows[question.family if question.family in families else ""][depths[position]].append(position)
    loose = rows.pop("", {})
    lanes = list(rows.items())
    # Loose questions slot in between the families, so that links still point upwards.
    starts = sorted({min(by_depth) for _, by_depth in lanes})
    for _, run in itertools.groupby(sorted(loose), lambda depth: sum(start <= depth for start in starts)):
        lanes.append(("", {depth: loose[depth] for depth in run}))
    lanes.sort(key=lambda lane: (min(lane[1]), not lane[0], max(lane[1])))
    return [(family, [by_depth[depth] for depth in sorted(by_depth)]) for family, by_depth in lanes]


def _fold_lane(
    rows: list[list[int]],
    widest: int,
    cut: int,
    most_rows: int,
    featured: Collection[int],
    needs: list[list[int]],
    shown: set[int],
) -> list[list[Group]]:
    """Keep the first rows and the last. `shown` gains the questions that keep a node of their own."""
    width = widest if max(map(len, rows)) <= widest else cut
    head = len(rows) if len(rows) <= max(most_rows, 3) else max(1, min(4, most_rows - 2))
    folded = []
    for row in rows[:head]:
        folded.append(_fold_row(row, width, featured, needs, shown))
    if head < len(rows):
        folded.append([tuple(itertools.chain(*rows[head:-1]))])
        folded.append(_fold_row(rows[-1], width, featured, needs, shown))
    return folded


def _fold_row(
    row: list[int], width: int, featured: Collection[int], needs: list[list[int]], shown: set[int]
) -> list[Group]:
    kept = row
    if len(row) > width:
        # Examples say most when what they read is on show too.
        # Where they read only data, they come from all over the row.
        stride = len(row) // 4 + 1
        spread = set(row[::stride])
        ranked = sorted(
            row, key=lambda i: (i not in featured, not shown.issuperset(needs[i]), needs[i], i not in spread)
        )
        kept = sorted(ranked[: min(width - 1, max(4, sum(position in featured for position in row)))])
    shown.update(kept)
    rest = tuple(position for position in row if position not in shown)
    return [(position,) for position in kept] + ([rest] if rest else [])


def _fold_data(reads: Sequence[list[Read]], shown: set[int], widest: int, cut: int) -> list[tuple[Datum, ...]]:
    def read_by(positions: Collection[int]) -> set[Datum]:
        return {read.source for i in positions for read in reads[i] if isinstance(read.source, Datum)}

    data, wanted = sorted(read_by(range(len(reads)))), read_by(shown)
    groups: list[tuple[Datum, ...]] = []
    for _, alike in itertools.groupby(data, lambda datum: datum.kind):
        ranked = sorted(alike, key=lambda datum: datum not in wanted)
        kept = len(ranked) if len(data) <= min(widest, 12) or len(ranked) <= cut else cut - 1
        if len(ranked) > kept and wanted:
            kept = max(1, min(kept, sum(datum in wanted for datum in ranked)))
        groups += [(datum,) for datum in sorted(ranked[:kept])] + ([tuple(ranked[kept:])] if ranked[kept:] else [])
    return groups


def _fits(folding: Folding, reads: Sequence[list[Read]]) -> bool:
    groups = [group for lane in folding.lanes for row in lane.rows for group in row]
    if len(groups) > _MOST_NODES:
        return False
    node = {member: number for number, group in enumerate([*groups, *folding.data]) for member in group}
    links = {(node[i], node[read.source], read.kind) for i, own in enumerate(reads) for read in own}
    rows = [row for lane in folding.lanes for row in lane.rows]
    heights = [number for number, row in enumerate(rows, 1) for _ in row] + [0] * len(folding.data)
    spans = [sorted((heights[i], heights[j])) for i, j, kind in links if kind != "reads"]
    breadths = [len(row) + sum(top < level < bottom for top, bottom in spans) for level, row in enumerate(rows, 1)]
    crossed = sum(abs(heights[i] - heights[j]) for i, j, _ in links)
    return len(links) <= _MOST_LINKS and crossed <= _MOST_ROWS_CROSSED and max(breadths, default=0) <= _MOST_ABREAST
