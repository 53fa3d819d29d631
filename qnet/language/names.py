"""What the file's names stand for. Declarations come in any order, so each is worked out when first needed."""

from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from qnet.language.findings import AlreadyReported, Findings, Refusal
from qnet.language.syntax import BUILT_IN_NAMES, TRUTH_VALUES, Node


class Use(NamedTuple):
    name: Node
    how: str
    """`value`, `subscript` or `call`."""


class Loop(NamedTuple):
    """One index of a family or a comprehension. Without a variable, it takes the single value of `source`."""

    variable: Node | None
    source: Node
    filter: Node | None


def loops_of(node: Node) -> list[Loop]:
    """The loops of an `indices` or a `loops` node."""
    found = []
    for part in node.parts:
        *head, last = part.parts
        condition = last.parts[0] if last.type == "filter" else None
        items = head if condition else part.parts
        if part.type == "index" and items[0].type == "comparison":
            items = items[0].parts if [p.type for p in items[0].parts[:-1]] == ["NAME", "IN"] else items
        found.append(Loop(items[0] if len(items) == 3 else None, items[-1], condition))
    return found


def uses(node: Node, bound: Set[str] = frozenset()) -> Iterator[Use]:
    """The names in an expression that no loop of it binds."""
    pending = [node]
    while pending:
        node = pending.pop()
        parts = node.parts
        if node.type == "NAME" and node.text not in bound:
            yield Use(node, "value")
        elif node.type in ("comprehension", "map_comprehension"):
            loops = loops_of(parts[1])
            yield from uses_in_loops(loops, bound)
            yield from uses(parts[0], bound | variables(loops))
        elif node.type == "call" or (
            node.type == "subscript" and parts[0].type == "NAME" and parts[0].text not in bound
        ):
            yield Use(parts[0], node.type)
            pending += parts[:0:-1]
        else:
            pending += parts[::-1]


def uses_in_loops(loops: list[Loop], bound: Set[str] = frozenset()) -> Iterator[Use]:
    bound = set(bound)
    for loop in loops:
        yield from uses(loop.source, bound)
        bound |= variables([loop])
        if loop.filter:
            yield from uses(loop.filter, bound)


def variables(loops: list[Loop]) -> set[str]:
    return {loop.variable.text for loop in loops if loop.variable}


class Definition(NamedTuple):
    name: Node
    kind: str
    """`param`, `let`, `question` or `family`."""
    needs: list[Use]
    work_out: list[Callable[[], None]]
    """A family has one for each of its declarations."""


class Names:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.definitions: dict[str, Definition] = {}
        self.broken: set[str] = set()
        self._settled: set[str] = set()
        self._postponed: dict[str, list[Callable[[], None]]] = {}

    def define(self, name: Node, kind: str, needs: list[Use], work_out: Callable[[], None]) -> None:
        label = name.label
        first = self.definitions.setdefault(label, Definition(name, kind, [], []))
        if kind != "family" and name.type == "NAME" and (label in BUILT_IN_NAMES or label in TRUTH_VALUES):
            self.broken.add(label)
            raise Refusal("duplicate-name", f"`{label}` is a built-in name", name, help="choose another name")
        if first.name is not name and not first.kind == kind == "family":
            raise duplicate(label, name, first.name)
        first.needs.extend(needs)
        first.work_out.append(work_out)

    def kind(self, name: str) -> str | None:
        definition = self.definitions.get(name)
        return definition and definition.kind

    def postpone(self, name: str, work: Callable[[], None]) -> None:
        """Leave a costly part of a definition until it is settled `fully`."""
        self._postponed.setdefault(name, []).append(work)

    def settle(self, name: str, *, fully: bool = True) -> None:
        """Work out a definition after all that it needs, without recursion, so that their chain may be long."""
        if name not in self._settled:
            trail = {name: iter(self.definitions[name].needs)}
            while trail:
                current = next(reversed(trail))
                use = next(trail[current], None)
                if use is None:
                    self._settled.add(current)
                    self._do(current, self.definitions[current].work_out)
                    trail.popitem()
                elif self._is_pending(use):
                    if use.name.text in trail:
                        self._refuse_loop(current, use.name)
                    else:
                        trail[use.name.text] = iter(self.definitions[use.name.text].needs)
        if fully and name in self._postponed:
            self._do(name, self._postponed.pop(name))
        if name in self.broken:
            raise AlreadyReported

    def _is_pending(self, use: Use) -> bool:
        kind = self.kind(use.name.text)
        if kind is None or use.how == "call" or (kind == "family" and use.how != "subscript"):
            return False
        return use.name.text not in self._settled

    def _refuse_loop(self, current: str, use: Node) -> None:
        self.broken.add(current)
        through = "" if current == use.text else f", through `{current}`"
        self.findings.add(Refusal("circular", f"`{use.text}` is defined in terms of itself{through}", use))

    def _do(self, name: str, work: list[Callable[[], None]]) -> None:
        for work_out in work if name not in self.broken else ():
            try:
                work_out()
            except Refusal as refusal:
                self.broken.add(name)
                self.findings.add(refusal, self.definitions[name].name)
            except AlreadyReported:
                self.broken.add(name)


def duplicate(label: str, node: Node, first: Node, verb: str = "declared") -> Refusal:
    if node.start < first.start:
        node, first = first, node
    return Refusal("duplicate-name", f"`{label}` is {verb} twice", node, see=(first, f"first {verb} here"))
