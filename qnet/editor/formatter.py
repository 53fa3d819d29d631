"""One layout for .qnet files. Line breaks stay where the author put them; spaces and indents are rewritten."""

from collections.abc import Iterator
from itertools import pairwise

from qnet.diagnostics import Source
from qnet.language.findings import Findings
from qnet.language.parser import parse
from qnet.language.syntax import CLOSERS, Node, tokens

_INDENT = "  "
_CLOSING = tuple(CLOSERS.values())


def format_source(source: Source) -> str:
    """The formatted text, or a QnetError with the file's syntax errors."""
    findings = Findings(source)
    declarations = parse(findings)
    findings.raise_any()
    return "".join(f"{line}\n" for line in _Layout(source.text, declarations).lines())


class _Layout:
    """What the tree knows about tokens that look alike, kept by the offsets at which they start."""

    def __init__(self, text: str, declarations: list[Node]) -> None:
        self.text = text
        self.statements = {declaration.start for declaration in declarations}
        """Where a declaration, a clause or a setting begins."""
        self.tight: set[int] = set()
        """Tokens that touch both neighbours."""
        self.signs: set[int] = set()
        self.braces: set[int] = set()
        """The braces of blocks, as against maps."""
        self.attached: set[int] = set()
        """Where a name or a list ends that the next bracket belongs to."""
        for declaration in declarations:
            for node in declaration.walk():
                self._note(node)

    def _note(self, node: Node) -> None:
        if node.type in ("clause", "entry"):
            self.statements.add(node.start)
        elif node.type == "sign":
            self.signs.add(node.parts[0].start)
        elif node.type in ("clauses", "entries"):
            self.braces.update((node.start, node.end - 1))
        elif node.type == "behaviour" and node.parts[1].type.startswith("map"):
            self.braces.update((node.parts[1].start, node.parts[1].end - 1))
        if node.type in ("slice", "code"):
            self.tight.update(part.start for part in node.parts if part.text in (":", "-"))
        if node.type in ("call", "subscript", "slice", "question"):
            self.attached.add(node.parts[node.type == "question"].end)

    def lines(self) -> Iterator[str]:
        indents: list[int] = []  # of the line on which each open bracket stands
        before: Node | None = None
        after_gap = False
        for line in self._token_lines():
            if not line:
                after_gap = True
                continue
            first = line[0]
            if after_gap and before and before.text not in CLOSERS and first.text not in _CLOSING:
                yield ""
            after_gap, before = False, line[-1]
            if indents:
                indent = indents[-1] + (first.text not in _CLOSING) + (first.text in ("then", "else", "and", "or"))
            else:
                indent = int(
                    not (first.start in self.statements or first.start in self.braces or first.type == "COMMENT")
                )
            for token in line:
                if token.text in CLOSERS:
                    indents.append(indent)
                elif token.text in _CLOSING:
                    indents.pop()
            pieces = [self._gap(left, right) + right.text for left, right in pairwise(line)]
            yield (_INDENT * indent + first.text + "".join(pieces)).rstrip()

    def _token_lines(self) -> Iterator[list[Node]]:
        """The tokens of each line, less any `;` that separates nothing."""
        line: list[Node] = []
        for token in tokens(self.text):
            if line and line[-1].text == ";" and (token.type in ("SEPARATOR", "END", "COMMENT") or token.text == "}"):
                line.pop()
            if token.text == "\n" or token.type == "END":
                yield line
                line = []
            elif token.text != ";" or (line and line[-1].text != "{"):
                line.append(token)

    def _gap(self, left: Node, right: Node) -> str:
        if right.type == "COMMENT":
            return "  "
        if left.text in CLOSERS or right.text in _CLOSING:
            is_padded = left.start in self.braces or right.start in self.braces
            return " " if is_padded and (left.text, right.text) != ("{", "}") else ""
        if right.text in (",", ";", ":") or left.start in self.signs or {left.start, right.start} & self.tight:
            return ""
        if ".." in (left.text, right.text):
            return " " if left.text.endswith(".") and right.text.startswith(".") else ""
        return "" if right.text in ("(", "[") and (left.end in self.attached or left.text == ")") else " "
