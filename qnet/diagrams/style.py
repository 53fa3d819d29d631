"""How each kind of node and link looks, as Graphviz attributes."""

import math
import textwrap
from collections.abc import Sequence

from qnet.diagrams.picture import Link, Node, Picture

Attributes = dict[str, str]

FONT = "Helvetica"
INK, MUTED, FAINT, RED, ORANGE = "#1f2933", "#52606d", "#9aa5b1", "#d40000", "#b45309"
# The tint of a band, and the fill of its questions.
FAMILY_COLOURS = (("#f1f6fd", "#cfe2fa"), ("#f1f9f3", "#cdebd5"), ("#f7f3fc", "#e2d5f5"), ("#eff9fa", "#c6eaee"))
PALE_ORANGE = "#e0b088"
LOOSE_FILL = "#e4e7eb"
# From no error to the largest. Its lightness falls steadily, so it also reads in grey.
ERROR_COLOURS = ("#fffbe6", "#fee9a6", "#fdc766", "#f89b3c", "#e2691e", "#b3420c", "#742606")

_NODE_FONT_SIZE = 11
_LINK_STYLES: dict[str, Attributes] = {
    "target": {"color": INK},
    "cumulant": {"color": ORANGE, "fontcolor": ORANGE, "arrowhead": "empty", "style": "dashed", "penwidth": "1.3"},
    "continuation": {"color": MUTED, "fontcolor": MUTED, "arrowsize": "0.6", "fontsize": "10"},
    "reads": {"color": FAINT, "fontcolor": "#7b8794", "style": "dotted", "arrowhead": "vee", "arrowsize": "0.5"},
}


def plain(text: str) -> str:
    """Text that Graphviz shows as it is: no escapes such as \\N, no entities, and never an HTML label."""
    shown = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    escaped = shown.replace("\\", "\\\\").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return escaped.replace("\n", "\\n")


def fitted(lines: Sequence[str], width: int, most: int) -> list[str]:
    """Lines wrapped at spaces or after underscores, with the middle left out if there are too many."""
    wrapped = []
    for line in lines:
        spaced = line if len(line) <= width else line[: 40 * width].replace("_", "_\0 ")
        wrapped += [part.replace("\0 ", "").replace("\0", "") for part in textwrap.wrap(spaced, width + 1)]
    return wrapped if len(wrapped) <= most else [*wrapped[: most - 2], "…", wrapped[-1]]


def node_lines(node: Node) -> list[str]:
    return fitted(node.lines, 12, 5) if node.id.startswith("q") else fitted(node.lines, 18, 3)


def ems(line: str) -> float:
    """About how wide a line is in a broad sans-serif font."""
    return sum(0.35 if c in "iljtfr.,' " else 1.0 if c in "mwMW@%" or ord(c) >= 0x1100 else 0.65 for c in line)


def diameter(node: Node) -> float:
    """The inches that a circle needs to hold the node's lines."""
    lines = node_lines(node)
    height = 1.15 * _NODE_FONT_SIZE
    corners = [
        math.hypot(ems(line) / 2 * _NODE_FONT_SIZE, (abs(number - (len(lines) - 1) / 2) + 0.3) * height)
        for number, line in enumerate(lines)
    ]
    return max(0.5, 2 * (max(corners, default=0) + 3) / 72)


def band_colours(shown: Picture, number: int, grey: bool) -> tuple[str, str]:
    """The tint of a band and the fill of its questions. Where colour means error, nothing else has any."""
    if grey:
        return "#f5f6f8", "white"
    families = sum(bool(band.family) for band in shown.bands[:number])
    return FAMILY_COLOURS[families % len(FAMILY_COLOURS)] if shown.bands[number].family else ("white", LOOSE_FILL)


def error_colour(error: float, largest: float) -> str:
    share = min(1.0, max(0.0, error / largest))
    return ERROR_COLOURS[min(int(share * len(ERROR_COLOURS)), len(ERROR_COLOURS) - 1)]


def node_style(node: Node, fill: str, size: float) -> Attributes:
    title = node.title if node.error is None else f"{node.title}: error {'up to ' * (node.size > 1)}{node.error:.3g}"
    # Graphviz expands a tooltip's escapes twice.
    style = {"label": plain("\n".join(node_lines(node))), "tooltip": plain(title[:500].replace("\\", "\\\\"))}
    style |= {"style": "filled", "fillcolor": fill, "fontsize": str(_NODE_FONT_SIZE), "class": node.kind}
    if node.kind == "junction":
        return style | {"shape": "point", "width": "0.08", "color": FAINT, "fillcolor": FAINT}
    if node.kind in ("question", "output", "link"):
        style |= {
            "shape": "circle",
            "fixedsize": "true",
            "margin": "0",
            "width": f"{0.2 if node.kind == 'link' else size:.2f}",
        }
        style |= {"peripheries": "2"} if node.kind == "output" else {}
    else:
        style |= {"shape": "box", "fontsize": "13", "width": "0.6", "height": "0.45", "penwidth": "1.4"}
        style |= {"color": FAINT, "penwidth": "1", "width": "0.4"} if node.kind == "constant" else {}
    if node.size > 1:
        style |= {"style": "filled,dashed", "fontname": f"{FONT}-Oblique"}
    if fill in ERROR_COLOURS[-3:]:
        style["fontcolor"] = "white"
    return style | ({"color": RED, "penwidth": "2.2"} if node.in_loop else {})


def link_style(link: Link) -> Attributes:
    lines = fitted(link.text.split("\n"), 9 if link.kind == "continuation" and len(link.text) < 24 else 24, 5)
    style = _LINK_STYLES[link.kind] | {"class": link.kind, "tooltip": link.kind}
    if link.from_fold:
        style |= {"color": PALE_ORANGE if link.kind == "cumulant" else FAINT, "penwidth": "0.8", "arrowsize": "0.6"}
    if lines:
        style["label"] = plain("\n".join(f" {line} " for line in lines))
    return style | ({"color": RED, "fontcolor": RED, "penwidth": "2.2"} if link.in_loop else {})
