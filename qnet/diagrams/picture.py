"""What a diagram shows: its nodes, links and words, before any of them has a place or a colour."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from qnet.analysis.findings import counted, family_of
from qnet.diagnostics import Diagnostic
from qnet.diagrams.folding import Group, fold
from qnet.diagrams.links import Datum, Read, action_text, datum_text, labelled_reads, loop_text, reads_of
from qnet.graph.network import Network, Question

# The labels of a folded node's links come from this many of its questions.
_SAMPLE = 64
_FEATURED_IN_LOOP = 6


class Node(NamedTuple):
    id: str
    kind: str
    """`question`, `output`, `link` (of a chain), `junction`, or the kind of a datum."""
    lines: Sequence[str]
    title: str
    size: int = 1
    in_loop: bool = False
    error: float | None = None


class Link(NamedTuple):
    reader: str
    read: str
    kind: str
    """`target`, `cumulant`, `reads` or `continuation`."""
    text: str = ""
    in_loop: bool = False
    from_fold: bool = False


class Band(NamedTuple):
    family: str
    size: int
    rows: list[list[Node]]


class Picture(NamedTuple):
    data: list[Node]
    bands: list[Band]
    links: list[Link]


def picture(network: Network, diagnostics: Iterable[Diagnostic], errors: Mapping[str, float] | None) -> Picture:
    questions, positions = network.questions, network.positions
    loops = [[positions[name] for name in found.loop if name in positions] for found in diagnostics]
    looping = {link for loop in loops for link in zip(loop, [*loop[1:], *loop[:1]])}
    members = {position for loop in loops for position in loop}
    scores = {positions[name]: float(error) for name, error in (errors or {}).items() if name in positions}
    scores = {position: error for position, error in scores.items() if not math.isnan(error)}
    featured = {position for loop in loops for position in loop[:_FEATURED_IN_LOOP]}
    featured.update(sorted(scores, key=scores.__getitem__)[-2:])

    reads = [reads_of(question) for question in questions]
    folding = fold(network, reads, featured)
    ids: dict[int | Datum, str] = {}
    data = []
    for number, alike in enumerate(folding.data):
        ids.update(dict.fromkeys(alike, f"d{number}"))
        data.append(_data_node(f"d{number}", alike, network))
    bands, groups = [], []
    for lane in folding.lanes:
        rows: list[list[Node]] = []
        for row in lane.rows:
            rows.append([])
            for group in row:
                ids.update(dict.fromkeys(group, f"q{group[0]}"))
                worst = max((scores[position] for position in group if position in scores), default=None)
                node = _question_node(group, network, bool(lane.family), alone=lane.rows == [[group]])
                rows[-1].append(node._replace(in_loop=not members.isdisjoint(group), error=worst))
                groups.append(group)
        size = sum(questions[position].declared for row in lane.rows for group in row for position in group)
        bands.append(Band(lane.family, size, rows))
    red = {(ids[reader], ids[read]) for reader, read in looping}
    links = [link for group in groups for link in _links(group, network, reads, ids, red)]
    # A loop of questions that wait for each other's answers need not follow their links.
    drawn = {link[:2] for link in links if link.in_loop}
    links += [Link(reader, read, "reads", "waits for", True) for reader, read in sorted(red - drawn)]
    for band in bands:
        links = _join_shared_reads(band, links)
    data = [node for node in data if any(link.read == node.id for link in links)]
    # The words on a question's loop and links already say why it reads something in passing.
    obvious = [link.kind == "reads" and not link.in_loop and link.reader.startswith("q") for link in links]
    return Picture(data, bands, [link._replace(text="") if mute else link for link, mute in zip(links, obvious)])


def _data_node(id: str, alike: Sequence[Datum], network: Network) -> Node:
    kind = alike[0].kind
    if len(alike) > 1:
        return Node(id, kind, [f"{len(alike):,} more", f"{kind}s"], counted(len(alike), kind), len(alike))
    text = datum_text(alike[0], network)
    return Node(id, kind, [text], text)


def _question_node(group: Group, network: Network, in_family: bool, alone: bool) -> Node:
    first, last = network.questions[group[0]], network.questions[group[-1]]
    kind = "output" if all(network.questions[position].output for position in group) else "question"
    if len(group) > 1:
        title = f"{counted(len(group), 'question')}, from {first.name} to {last.name}"
        return Node(f"q{group[0]}", kind, [f"{len(group):,}", "questions" if alone else "more"], title, len(group))
    if not first.declared:
        return Node(f"q{group[0]}", "link", [], first.name)
    return Node(f"q{group[0]}", kind, _name_lines(first, in_family), first.name)


def _name_lines(question: Question, in_family: bool) -> list[str]:
    """A member's indices, one to a line, under its family's name unless its band shows that."""
    family, bracket, indices = question.name.partition("[")
    parts = [part.strip('[]" ') for part in indices.split(", ")] if bracket else []
    parts = [part for part in parts if part]
    return parts if in_family and parts and family == family_of(question) else [family, *parts]


def _links(
    group: Group, network: Network, reads: list[list[Read]], ids: Mapping[int | Datum, str], red: set[tuple[str, str]]
) -> list[Link]:
    own = ids[group[0]]
    readers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for position in group:
        for read in reads[position]:
            readers[ids[read.source], read.kind].append(position)
    actions: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    details: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    sample = {position for some in readers.values() for position in some[:: math.ceil(len(some) / _SAMPLE)] + some[:3]}
    for position in sorted(sample):
        question = network.questions[position]
        action = action_text(question, network)
        for read, detail in labelled_reads(question, reads[position], network):
            actions[ids[read.source], read.kind]["" if read.kind == "reads" else action] = None
            details[ids[read.source], read.kind][detail] = None
    links = []
    for read_id, kind in actions:
        paid_too = kind == "reads" and any((read_id, other) in actions for other in ("target", "cumulant"))
        in_loop = (own, read_id) in red and not paid_too
        if paid_too or (read_id == own and len(group) > 1 and not in_loop):
            continue
        lines = [_any_of(actions[read_id, kind], "several actions"), _any_of(details[read_id, kind], "")]
        links.append(Link(own, read_id, kind, "\n".join(filter(None, lines)), in_loop, len(group) > 1))
    if len(group) > 1:
        # A fan of links with the same words needs them once.
        said: set[str] = set()
        for number, link in enumerate(links):
            links[number] = link._replace(text="") if link.text in said else link
            said.add(link.text)
    loop = loop_text([network.questions[position] for position in group], network)
    return links if loop is None else [*links, Link(own, own, "continuation", loop)]


def _any_of(texts: Iterable[str], many: str) -> str:
    given = [text for text in texts if text]
    return " / ".join(given) if len(given) <= 2 else many


def _join_shared_reads(band: Band, links: list[Link]) -> list[Link]:
    """Where several members of a family read one thing in passing, one link from its band stands for them all."""
    members = {node.id for row in band.rows for node in row}
    readers = defaultdict(list)
    for link in links:
        if link.kind == "reads" and link.reader in members and link.read not in members and not link.in_loop:
            readers[link.read, link.text].append(link)
    shared = [alike for alike in readers.values() if band.family and len(alike) > 2]
    if not shared:
        return links
    junction = Node(f"j{band.rows[0][0].id}", "junction", [], f"members of {band.family}")
    band.rows[0].append(junction)
    joined = {link for alike in shared for link in alike}
    return [link for link in links if link not in joined] + [a[0]._replace(reader=junction.id) for a in shared]
