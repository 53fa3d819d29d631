"""What stands at a place in a file, which may be half written: for hover, completion and go to definition."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from qnet.analysis.checks import all_errors, check_network
from qnet.analysis.explain import explain
from qnet.diagnostics import Diagnostic, QnetError, Source
from qnet.graph.network import Network
from qnet.language.elaborate import CHECK_CODES, elaborate
from qnet.language.findings import Findings
from qnet.language.functions import FUNCTIONS
from qnet.language.names import loops_of
from qnet.language.parser import CLAUSES, DECLARATIONS, MODIFIERS, parse
from qnet.language.settings import SETTINGS
from qnet.language.syntax import BUILT_IN_NAMES, OPERATOR_WORDS, Node, spelled, tokens
from qnet.language.vocabulary import NO_SYMBOLS_HELP
from qnet.worlds.catalog import WORLD_NAMES


class Suggestion(NamedTuple):
    text: str
    kind: str
    detail: str = ""


class Outline:
    def __init__(self, source: Source, world: str | None = None) -> None:
        """`world` serves a file that leaves its symbols to the command line."""
        self.source, self.world = source, world

    @cached_property
    def declarations(self) -> list[Node]:
        try:
            return parse(Findings(self.source))
        except QnetError:
            return []

    @cached_property
    def _elaborated(self) -> Network | QnetError:
        try:
            return elaborate(self.source, world=self._world)
        except QnetError as error:
            return error

    @property
    def _world(self) -> str | None:
        keywords = {node.text or node.parts[0].text for node in self.declarations if node.text or node.parts}
        return None if keywords & {"world", "actions", "observations", "signals", "data"} else self.world

    def diagnostics(self) -> list[Diagnostic]:
        if isinstance(self._elaborated, QnetError):
            found = all_errors(self._elaborated)
            unsure = [each for each in found if each.help.endswith(NO_SYMBOLS_HELP)]
            note = "this needs a world or a log, so what depends on it is not checked here"
            notes = [replace(each, message=note, severity="note", code="skipped") for each in unsure[:1]]
            return notes + [each for each in found if each not in unsure]
        try:
            return check_network(self._elaborated)
        except QnetError as error:
            return list(error.diagnostics)

    def _trail(self, offset: int) -> list[Node]:
        """From a declaration down to the name at `offset`, or nothing when no name is there."""
        trail, parts = [], self.declarations
        while inside := [part for part in parts if part.end and part.start <= offset <= part.end]:
            trail.append(next((part for part in inside if part.type == "NAME" or offset < part.end), inside[0]))
            parts = list(trail[-1].parts)
        return trail if trail and trail[-1].type in ("NAME", "STRING") else []

    def _definitions(self) -> Iterator[tuple[Node, str]]:
        for node in self.declarations:
            if node.type in ("question", "definition"):
                yield node.parts[1], "question" if node.type == "question" else node.parts[0].text
            elif node.type in ("symbols", "signals"):
                yield from (((part.parts or [part])[0], node.parts[0].text[:-1]) for part in node.parts[1:])

    def definition(self, offset: int) -> Node | None:
        if not (trail := self._trail(offset)) or _is_setting(trail) or _is_called(trail):
            return None
        name = trail[-1].label
        for node in reversed(trail):
            if node.type in ("question", "comprehension", "map_comprehension") and trail[-1] is not node.parts[1]:
                for loop in loops_of(node.parts[2 if node.type == "question" else 1]):
                    if loop.variable and loop.variable.text == name:
                        return loop.variable
        places = [(place, kind) for place, kind in self._definitions() if place.label == name]
        places.sort(key=lambda found: (found[1] == "question") != (trail[-2].type in ("subscript", "question")))
        return places[0][0] if places else None

    def hover(self, offset: int) -> str:
        if not (trail := self._trail(offset)):
            return ""
        name, network = trail[-1].label, self._elaborated
        if _is_setting(trail):
            setting = SETTINGS[trail[0].parts[0].text].get(name)
            return f"{name}: {setting.meaning}" if setting and setting.meaning else ""
        if _is_called(trail):
            return FUNCTIONS[name].usage if name in FUNCTIONS else ""
        place = self.definition(offset)
        owner = next((node for node in self.declarations if place and node.parts[1:2] == (place,)), None)
        if owner and owner.type == "question" and isinstance(network, Network):
            written = self.source.text[trail[-2].start : trail[-2].end]
            with suppress(QnetError):
                return explain(network, written if written in network.positions else name)
        return self.source.text[owner.start : owner.end] if owner else ""

    def suggestions(self, offset: int) -> list[Suggestion]:
        before = [token for token in tokens(self.source.text[:offset]) if token.type != "END"]
        if before and before[-1].type == "COMMENT":
            return []
        if before and before[-1].type == "NAME" and before[-1].end == offset:
            before.pop()
        declaration, statement, depth = _context(before)
        head = declaration[0] if declaration else ""
        if not depth and all(word in MODIFIERS for word in declaration):
            return [Suggestion(word, "keyword") for word in (("question", *MODIFIERS) if head else DECLARATIONS)]
        if head in SETTINGS:
            if depth and not statement:
                return [Suggestion(name, "setting", setting.meaning) for name, setting in SETTINGS[head].items()]
            if (setting := SETTINGS[head].get(statement[0] if depth else "rule")) and setting.choices:
                return [Suggestion(choice, "choice") for choice in setting.choices]
        elif depth == 1 and not statement and "question" in declaration:
            return [Suggestion(word, "keyword") for word in (CLAUSES if "random" in declaration else CLAUSES[:7])]
        elif head == "allow" or declaration == ["world"]:
            return [Suggestion(word, "choice") for word in (CHECK_CODES if head == "allow" else WORLD_NAMES)]
        bound = [name for name, following in pairwise(declaration) if following == "in"]
        found = [Suggestion(name, "variable") for name in bound if name.isidentifier() and name != "not"]
        found += [Suggestion(spelled(place.label), "variable", kind) for place, kind in self._definitions()]
        found += self._symbols()
        found += [Suggestion(name, "function", function.usage) for name, function in FUNCTIONS.items()]
        found += [Suggestion(word, "keyword") for word in sorted(BUILT_IN_NAMES | OPERATOR_WORDS)]
        return list({suggestion.text: suggestion for suggestion in found}.values())

    def _symbols(self) -> list[Suggestion]:
        """The world's, from a file of just the world and the params, since the rest is being typed."""
        kept = [
            node for node in self.declarations if node.type != "broken" and node.parts[0].text in ("world", "param")
        ]
        lines = [self.source.text[node.start : node.end] for node in kept]
        try:
            source = Source(self.source.name, "\n".join([*lines, 'question "" {}']))
            symbols = elaborate(source, world=self._world).symbols
        except QnetError:
            return []
        named = {"action": symbols.actions, "observation": symbols.observations}
        return [Suggestion(spelled(name), "choice", kind) for kind in named for name in named[kind]]


def _is_setting(trail: list[Node]) -> bool:
    return trail[-2].type == "entry" and trail[-2].parts[0] is trail[-1]


def _is_called(trail: list[Node]) -> bool:
    return trail[-2].type == "call" and trail[-2].parts[0] is trail[-1]


def _context(before: list[Node]) -> tuple[list[str], list[str], int]:
    """The words so far of the declaration and of the clause in it, and how many brackets are open."""
    declaration: list[str] = []
    statement: list[str] = []
    depth = 0
    for token in before:
        depth = max(0, depth + (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}")))
        if token.type == "SEPARATOR" and not depth:
            declaration, statement = [], []
        elif depth == 1 and (token.type == "SEPARATOR" or token.text == "{"):
            statement = []
        elif token.type != "COMMENT":
            declaration.append(token.text)
            statement.append(token.text)
    return declaration, statement, depth
