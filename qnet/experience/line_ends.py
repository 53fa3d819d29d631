"""Logs with more than one kind of line end, which DuckDB refuses or miscounts."""

from pathlib import Path

from qnet.diagnostics import fault
from qnet.experience.layout import open_text


def has_mixed_line_ends(path: Path) -> bool:
    with open_text(path) as text:
        while text.read(1 << 20):
            pass
        return isinstance(text.newlines, tuple)


def unify_line_ends(path: Path, copy: Path, skip: int) -> None:
    """Copy a log, line for line, with line feeds alone. Its rows begin after `skip` lines.

    A lone carriage return among line feeds may end a row or lie inside one, so it is refused where that matters.
    """
    quoted = lone = False
    feeds = stray = 0
    with open_text(path) as text, copy.open("w", encoding="utf-8", newline="") as out:
        for number, line in enumerate(text):
            content = line.rstrip("\r\n")
            out.write(content + "\n")
            if lone and content:
                stray = stray or feeds + 1
            quoted ^= number >= skip and content.count('"') % 2 == 1
            lone = not quoted and line.endswith("\r") and (lone or bool(content))
            feeds += not quoted and line.endswith("\n")
            if stray and feeds:
                message = f"line {stray:,} holds a lone carriage return, and other lines end with a line feed"
                raise fault("bad-log", message, file=path, help="remove it, or save the log with one kind of line end")
