"""Diagrams of the question graph, through the Graphviz that comes inside pygraphviz."""

import contextlib
import itertools
import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import graphviz

from qnet.diagnostics import Diagnostic, fault
from qnet.diagrams import style
from qnet.diagrams.backdrop import add_bands, add_key, band_id
from qnet.diagrams.picture import Picture, picture
from qnet.diagrams.symmetry import centre_binary_trees
from qnet.files import replacing
from qnet.graph.network import Network

FORMATS = {".svg": "svg", ".png": "png", ".pdf": "pdf", ".dot": "dot", ".gv": "dot"}

_PNG_DPI = 144
_MOST_PNG_PIXELS = 5000
# Graphviz keeps its state in globals.
_GRAPHVIZ = threading.Lock()


def render(
    network: Network,
    path: str | Path,
    *,
    diagnostics: Iterable[Diagnostic] = (),
    errors: Mapping[str, float] | None = None,
) -> None:
    """Write the diagram in the format that the suffix names. Loops of `diagnostics` are red, and `errors` shade."""
    format = FORMATS.get(Path(path).suffix.lower())
    if format is None:
        raise fault(
            "format",
            "a diagram cannot be written in this format",
            file=path,
            help="end the name in .svg, .png, .pdf or .dot",
        )
    content = _draw(picture(network, diagnostics, errors), format)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def to_svg(
    network: Network, *, diagnostics: Iterable[Diagnostic] = (), errors: Mapping[str, float] | None = None
) -> str:
    """One <svg> element, to be saved or put into a page."""
    text = _draw(picture(network, diagnostics, errors), "svg").decode()
    return text[text.index("<svg") :]


def _draw(shown: Picture, format: str) -> bytes:
    errors = [node.error for band in shown.bands for row in band.rows for node in row if node.error is not None]
    largest = (max(filter(math.isfinite, errors), default=0.0) or 1.0) if errors else None
    source = _dot(shown, largest, clustered=format == "dot")
    if format == "dot":
        return source.encode()
    import pygraphviz

    with _GRAPHVIZ, _quietly():
        graph = pygraphviz.AGraph(string=source)
        widths = {node: node.attr["width"] for node in graph if node.attr["peripheries"] == "2"}
        graph.layout("dot")
        # The layout reports outer widths, to which drawing would add the second ring again.
        for node, width in widths.items():
            node.attr.update(width=width, height=width)
        centre_binary_trees(graph, shown)
        left, bottom, right, top = add_bands(graph, shown)
        add_key(graph, shown, largest, left, right, bottom)
        del graph.graph_attr["bb"]
        if format == "png":
            inches = max(right - left, top - bottom) / 72
            graph.graph_attr["dpi"] = f"{min(_PNG_DPI, _MOST_PNG_PIXELS / inches):.0f}"
        return bytes(graph.draw(format=format))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The bundled font library writes complaints about the system's newer settings straight to standard error."""
    with open(os.devnull, "w") as nowhere:
        kept = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)


def _dot(shown: Picture, largest: float | None, clustered: bool) -> str:
    """Families are clusters only in DOT that others lay out: links would have to go round them, but can cross bands."""
    dot = graphviz.Digraph("questions")
    dot.attr(bgcolor="white", pad="0.25", nodesep="0.2", ranksep="0.4", fontname=style.FONT, newrank="true")
    # Without limits, Graphviz can polish a tangle for many seconds.
    dot.attr(nslimit="5", mclimit="4", tooltip=" ")
    dot.attr("node", fontname=style.FONT, color=style.INK, fontcolor=style.INK)
    dot.attr("edge", fontname=style.FONT, fontsize="11", fontcolor=style.INK, arrowsize="0.75")
    # A spine of unseen nodes holds the rows in order. Those that become bands come first, to be drawn first.
    spine = ["top"] + [band_id(number, row) for number, band in enumerate(shown.bands) for row in range(len(band.rows))]
    for joint in spine:
        dot.node(joint, label="", shape="box", style="invis", width="0", height="0", margin="0")
    for upper, lower in itertools.pairwise(spine):
        dot.edge(upper, lower, style="invis", weight="1000")
    rows = [shown.data] + [row for band in shown.bands for row in band.rows]
    for node in shown.data:
        dot.node(node.id, **style.node_style(node, "white", 0))
    for number, band in enumerate(shown.bands):
        tint, fill = style.band_colours(shown, number, largest is not None)
        size = max(style.diameter(node) for row in band.rows for node in row)
        with dot.subgraph(name=f"{'cluster' if clustered and band.family else 'family'}_{number}") as group:
            if clustered and band.family:
                group.attr(label=style.plain(band.family), labeljust="l", style="rounded,filled", color=tint)
            for node in (node for row in band.rows for node in row):
                shade = fill if node.error is None or largest is None else style.error_colour(node.error, largest)
                group.node(node.id, **style.node_style(node, shade, size))
    for joint, row in zip(spine, rows):
        dot.body.append(f"\t{{rank=same; {'; '.join([joint, *(node.id for node in row)])}}}\n")
    rank = {node.id: number for number, row in enumerate(rows) for node in row}
    for link in shown.links:
        attributes = style.link_style(link)
        if link.kind == "reads":
            attributes["weight"] = "0"
        if rank[link.read] < rank[link.reader]:
            # Graphviz puts an edge's tail above its head.
            attributes |= {"dir": "back", "arrowtail": attributes.pop("arrowhead", "normal")}
            dot.edge(link.read, link.reader, **attributes)
        else:
            dot.edge(link.reader, link.read, **attributes)
    return str(dot.source)
