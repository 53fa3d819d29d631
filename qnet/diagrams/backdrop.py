"""What is added around a graph once it is laid out: a band behind each family, and a key below. Units are points."""

from collections.abc import Iterator
from typing import Any

from qnet.analysis.findings import counted
from qnet.diagrams import style
from qnet.diagrams.picture import Link, Node, Picture

_BAND_PADDING = 9
_KEY_LINE = 24
_KEY_LEAST_WIDTH = 420
_SAMPLE_WIDTH = 26
_SWATCH = 22
_NODE_WORDS = {"output": "output", "link": "link of a chain"}
_LINK_WORDS = {"target": "target", "cumulant": "cumulant", "reads": "also reads"}


def band_id(band: int, row: int = 0) -> str:
    return f"band{band}_{row}"


def add_bands(graph: Any, shown: Picture) -> tuple[float, float, float, float]:
    """Turn the first spine node of each family into its band. Gives the left, bottom, right and top of it all."""
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))
    names = [style.fitted([band.family], 16, 3) for band in shown.bands]
    if not any(names):
        return left, bottom, right, top
    captions = [counted(band.size, "question") for band in shown.bands]
    widths = [16 * style.ems(line) for lines in names for line in lines] + [10 * style.ems(c) for c in captions]
    # A lone family is named beside its first row, where a tree leaves room.
    beside = _sides(graph, shown.bands[0].rows[0], 0)[0] if len(shown.bands) == 1 else left
    left, right = min(beside - max(widths) - 12, left) - _BAND_PADDING, right + _BAND_PADDING
    for number, band in enumerate(shown.bands):
        if not band.family:
            continue
        low, high = _sides(graph, [node for row in band.rows for node in row], 1)
        low, high = low - _BAND_PADDING, high + _BAND_PADDING
        tint, _ = style.band_colours(shown, number, any(node.error is not None for node in _nodes(shown)))
        graph.get_node(band_id(number)).attr.update(
            _box(left, (low + high) / 2, right - left, high - low), style="rounded,filled", color=tint, fillcolor=tint
        )
        middle, height = sum(_sides(graph, band.rows[0], 1)) / 2, 16 * len(names[number])
        _text(graph, left + 10, middle + 6, "\n".join(names[number]), 14, fontname=f"{style.FONT}-Bold")
        _text(graph, left + 10, middle - height / 2 - 1, captions[number], 10)
        bottom = min(bottom, low)
    return left, bottom, right, top


def add_key(graph: Any, shown: Picture, largest: float | None, left: float, right: float, bottom: float) -> None:
    """Explain only what the picture has, beyond questions and their targets."""
    nodes = list(_nodes(shown))
    kinds = {link.kind for link in shown.links if not (link.in_loop and link.kind == "reads")}
    entries: list[tuple[str, Node | Link]] = [
        (word, Link("", "", kind)) for kind, word in _LINK_WORDS.items() if kind in kinds
    ]
    if [word for word, _ in entries] == ["target"]:
        entries = []
    entries += [
        (word, Node("q", kind, [], word)) for kind, word in _NODE_WORDS.items() if any(n.kind == kind for n in nodes)
    ]
    if any(node.size > 1 for node in nodes):
        entries.append(("folded", Node("q", "question", [], "folded", size=2)))
    if any(link.in_loop for link in shown.links):
        entries.append(("cycle", Link("", "", "target", in_loop=True)))
    x, y = left + 10, bottom - _KEY_LINE
    for word, sample in entries:
        width = _SAMPLE_WIDTH + 6 * len(word) + 24
        if x + width > max(right, left + _KEY_LEAST_WIDTH):
            x, y = left + 10, y - _KEY_LINE
        if isinstance(sample, Link):
            ends = [_add(graph, _box(x + offset, y, 1, 1), style="invis") for offset in (0, _SAMPLE_WIDTH)]
            graph.add_edge(*ends, **style.link_style(sample))
        else:
            look = style.node_style(sample, "white", 0.14 if sample.kind == "output" else 0.24)
            _add(graph, look, height=look["width"], pos=f"{x + _SAMPLE_WIDTH - 10},{y}")
        _text(graph, x + _SAMPLE_WIDTH + 6, y, word, 11)
        x += width
    if largest is not None:
        _add_scale(graph, largest, left + 10, y - _KEY_LINE * bool(entries))


def _add_scale(graph: Any, largest: float, x: float, y: float) -> None:
    _text(graph, x, y, "error  0", 11)
    x += 46
    for colour in style.ERROR_COLOURS:
        _add(graph, _box(x, y, _SWATCH, 12), style="filled", fillcolor=colour, color=style.FAINT, penwidth="0.4")
        x += _SWATCH
    _text(graph, x + 5, y, f"{largest:.3g}", 11)


def _sides(graph: Any, nodes: list[Node], axis: int) -> tuple[float, float]:
    """Where some circles begin and end, across (axis 0) or upwards (axis 1)."""
    placed = [graph.get_node(node.id).attr for node in nodes]
    sides = [float(at["pos"].split(",")[axis]) + side * 36 * float(at["height"]) for at in placed for side in (-1, 1)]
    return min(sides), max(sides)


def _nodes(shown: Picture) -> Iterator[Node]:
    return (node for band in shown.bands for row in band.rows for node in row)


def _box(left: float, middle: float, width: float, height: float) -> style.Attributes:
    size = {"width": f"{width / 72:.4f}", "height": f"{height / 72:.4f}", "fixedsize": "shape"}
    return size | {
        "pos": f"{left + width / 2:.2f},{middle:.2f}",
        "shape": "box",
        "label": "",
        "margin": "0",
        "tooltip": " ",
    }


def _text(graph: Any, left: float, middle: float, text: str, size: int, **attributes: str) -> None:
    """Left-justified text. Its box is generous, since fonts differ."""
    width = 0.75 * size * max(map(len, text.split("\n")))
    label = "\\l".join(map(style.plain, text.split("\n")))
    colour = style.INK if attributes else style.MUTED
    look = {
        "label": f"{label}\\l",
        "shape": "plaintext",
        "fixedsize": "false",
        "fontsize": str(size),
        "fontcolor": colour,
    }
    _add(graph, _box(left, middle, width, size) | look, **attributes)


def _add(graph: Any, look: style.Attributes, **attributes: str) -> str:
    name = f"extra{graph.number_of_nodes()}"
    graph.add_node(name, **(look | attributes))
    return name
