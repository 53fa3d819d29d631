"""From the text of a .qnet file to its question network."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from qnet.diagnostics import Diagnostic, QnetError, Source
from qnet.files import read_source
from qnet.graph.network import Behaviour, Columns, Network, Symbols
from qnet.graph.size import too_large
from qnet.language import probabilities
from qnet.language.evaluator import Evaluator
from qnet.language.findings import Findings, Refusal, listing, nearest, nearest_or_all
from qnet.language.limits import MOST_BYTES
from qnet.language.names import duplicate, uses
from qnet.language.parser import parse
from qnet.language.questions import Questions
from qnet.language.settings import SETTINGS, Settings, option_value
from qnet.language.surroundings import KINDS, DeclaredSymbols, build_world, world_option
from qnet.language.syntax import Node
from qnet.language.vocabulary import Vocabulary
from qnet.worlds.world import World

GRAPH_CHECKS = ("cycle", "ungrounded", "unbounded", "uncovered", "range")
CHECK_CODES = (*GRAPH_CHECKS, "insufficient", "information-cycle", "rank", "redundant", "constant", "skipped")

_QUICK_TO_BUILD = 20_000
"""Questions."""


class Faulty(QnetError):
    """The errors of a file, and the network that its other declarations make, for the checks on the graph."""

    def __init__(self, *diagnostics: Diagnostic, sound_part: Network | None = None) -> None:
        super().__init__(*diagnostics)
        self.sound_part = sound_part


def load_source(path: str | Path) -> Source:
    return read_source(path, most_bytes=MOST_BYTES)


def elaborate(
    source: Source,
    *,
    world: str | Path | World | None = None,
    overrides: Mapping[str, object] = {},
    supply: Callable[[Columns], Symbols] | None = None,
) -> Network:
    """The network that `source` describes, or a QnetError with all of its errors.

    `world` replaces the file's world, and `overrides` its params and settings. `supply` replaces any world: it is
    told the file's columns, and returns the symbols of a log or an environment.
    """
    with without_collections():
        return _Elaboration(source, overrides).network(world, supply)


@contextmanager
def without_collections() -> Iterator[None]:
    """A large network is millions of small objects with no garbage among them, and searching it doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Elaboration:
    def __init__(self, source: Source, overrides: Mapping[str, object]) -> None:
        self.findings = findings = Findings(source)
        self.evaluator = Evaluator(findings)
        self.questions = Questions(self.evaluator)
        self.symbols = DeclaredSymbols(self.evaluator)
        self.overrides = {
            name: (value, findings.option(f"`--set {name}={str(value)[:200]}`")) for name, value in overrides.items()
        }
        self.single: dict[str, Node] = {}
        self.allowed: set[str] = set()
        self.broken: set[str] = set()
        """The keywords of declarations with syntax errors."""
        for declaration in parse(findings):
            with findings.at(declaration):
                self._declare(declaration)
        self.symbols.check_clashes()
        self._check_overrides()

    def network(self, given: str | Path | World | None, supply: Callable[[Columns], Symbols] | None) -> Network:
        findings, evaluator = self.findings, self.evaluator
        settings = Settings(evaluator, self.single, self.overrides)
        columns = settings.columns(self.symbols.columns)
        world = self._meet_world(given, supply, columns)
        symbols = evaluator.vocabulary.symbols
        behaviour = Behaviour.uniform(len(symbols.actions), len(symbols.observations))
        self.questions.enrol(fully=False)
        self._check_state_size(settings)
        self.questions.enrol(fully=True)
        for name, definition in evaluator.names.definitions.items():
            evaluator.check_uses(definition.needs)
            with findings.at(definition.name):
                evaluator.names.settle(name)
        self.questions.fill_in()
        self._check_state_size(settings)
        if "behaviour" in self.single:
            with findings.at(node := self.single["behaviour"].parts[1]):
                evaluator.check_uses(list(uses(node)))
                behaviour = evaluator.read(partial(probabilities.behaviour, evaluator), node, {})
        answers, learn = settings.learner()
        spans = {keyword: findings.span(node.parts[0]) for keyword, node in self.single.items()} | settings.spans
        frame = Network(
            findings.source, (), symbols, behaviour, world, answers, learn, columns, frozenset(self.allowed), spans
        )
        if findings.found:
            raise Faulty(*findings.in_order(), sound_part=self._sound_part(frame))
        with findings.at(None):
            if not evaluator.members:
                raise Refusal(
                    "empty", "this file asks no questions", help="add one, such as `question next { target … }`"
                )
            questions = self.questions.finished()
        findings.raise_any()
        return replace(frame, questions=questions)

    def _check_state_size(self, settings: Settings) -> None:
        """Refuse a state too large for memory before the slow work of building it."""
        if len(blanks := self.questions.blanks()) > _QUICK_TO_BUILD:
            source, symbols = self.findings.source, self.evaluator.vocabulary.symbols
            outline = Network(source, blanks, symbols, Behaviour.uniform(1, 1), None, *settings.learner())
            if refusals := list(too_large(replace(outline, spans=settings.spans))):
                raise QnetError(*self.findings.in_order(), *refusals)

    def _sound_part(self, frame: Network) -> Network | None:
        is_framed = self.evaluator.vocabulary.complete and self.broken <= {"question", "let", "param"}
        if is_framed and 0 < len(self.evaluator.members) <= _QUICK_TO_BUILD:
            with suppress(Refusal):
                return replace(frame, questions=self.questions.sound())
        return None

    def _declare(self, node: Node) -> None:
        if node.type == "broken":
            self.broken.add(node.text)
            self.evaluator.names.broken.update(name.label for name in node.parts)
        elif node.type == "question":
            self.questions.declare(node)
        elif node.type == "definition":
            self._define(*node.parts)
        elif node.type in ("symbols", "signals"):
            self.symbols.declare(node)
        elif node.type == "allow":
            for code in node.parts[1:]:
                name = "".join(part.label for part in code.parts)
                self.allowed.add(name)
                if name not in CHECK_CODES:
                    help = nearest_or_all(name, CHECK_CODES)
                    self.findings.add(Refusal("unknown-name", f"there is no check `{name}` to allow", code, help=help))
        elif (first := self.single.setdefault(node.parts[0].text, node)) is not node:
            raise duplicate(node.parts[0].text, node.parts[0], first.parts[0])

    def _define(self, keyword: Node, name: Node, node: Node) -> None:
        evaluator = self.evaluator
        if keyword.text == "param" and name.text in self.overrides:
            with self.findings.at(None):
                node = option_value(*self.overrides[name.text], is_text=node.type == "STRING")

        def work_out() -> None:
            evaluator.known[name.text] = evaluator.value(node, {})

        evaluator.names.define(name, keyword.text, list(uses(node)), work_out)

    def _check_overrides(self) -> None:
        names = self.evaluator.names
        params = [name for name in names.definitions if names.kind(name) == "param"]
        settings = [f"{block}.{name}" for block in SETTINGS for name in SETTINGS[block]]
        for name, (_, place) in self.overrides.items():
            block, dot, _ = name.partition(".")
            if name in params or name in names.broken or (dot and block in SETTINGS):
                continue
            help = next((f"did you mean `{full}`?" for full in settings if full.endswith(f".{name}")), "")
            if names.kind(name) == "let":
                help = f"declare it with `param {name} = …` instead of `let`"
            help = help or nearest(name, params + settings) or (f"the params are {listing(params)}" if params else "")
            self.findings.add(Refusal("unknown-name", f"there is no param or setting `{name}`", place, help=help))

    def _meet_world(
        self, given: str | Path | World | None, supply: Callable[[Columns], Symbols] | None, columns: Columns
    ) -> World | None:
        """Build the world, if there is one, and settle the vocabulary."""
        evaluator, world, symbols = self.evaluator, None, None
        with self.findings.at(None):
            if supply is not None:
                try:
                    symbols = self.symbols.with_supplied(supply(columns), columns)
                except QnetError:
                    if not self.findings.found:  # a fault in the file comes first, and may be the cause
                        raise
            elif given is not None:
                world = given if isinstance(given, World) else world_option(evaluator, given)
            elif "world" in self.single:
                world = build_world(evaluator, self.single["world"].parts[1], Path(self.findings.source.name).parent)
            elif "world" not in self.broken:
                symbols = self.symbols.alone()
        if world:
            symbols = self.symbols.with_world(world)
        complete = symbols is not None and not self.broken & {*KINDS, "data"}
        complete &= not any(found.code == "symbols" for found in self.findings.found.values())
        evaluator.vocabulary = Vocabulary(
            symbols or self.symbols.alone(), complete=complete, reward_column=bool(columns.reward)
        )
        return world
