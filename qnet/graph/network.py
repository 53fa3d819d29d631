"""A checked or unchecked question network, in the one form that every later stage sees."""

import zlib
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.diagnostics import Diagnostic, Label, Source, Span
from qnet.graph.algebra import Affine, add_affine, affine
from qnet.graph.expressions import ANSWER_LEAVES, ONE, ZERO, Expr, apply, complement, leaves
from qnet.graph.settings import AnswerSettings, LearnSettings
from qnet.worlds.world import World

if TYPE_CHECKING:
    import networkx

# Folding costs accuracy, so it waits until the weights have left the processor's caches.
_MOST_UNFOLDED_WEIGHTS = 2**24


class Question(NamedTuple):
    """y_t = E_π[cumulant + until · target + (1 − until) · discount · y_{t+1}]"""

    name: str
    when: tuple[Expr, ...] | None = None
    """π: the probability of each action, from `previous_` leaves alone. None follows the behaviour."""
    cumulant: Expr = ZERO
    target: Expr = ZERO
    until: Expr = ONE
    discount: Expr = ONE
    family: str = ""
    """The name of the declaration that it comes from."""
    output: bool = False
    declared: bool = True
    """False for a link that a chain added."""
    spans: Mapping[str, Span] = {}
    """Where its declaration has its `name`, and the value of each clause, by the clause's keyword."""

    @property
    def continuation(self) -> Expr:
        return apply("weigh", complement(self.until), self.discount)

    @property
    def payment(self) -> Affine:
        """cumulant + until · target"""
        return add_affine(affine(self.cumulant), affine(self.target).times(self.until))

    def clauses(self) -> list[tuple[str, Expr]]:
        conditions = [("when", probability) for probability in self.when or ()]
        return conditions + [(name, getattr(self, name)) for name in ("cumulant", "target", "until", "discount")]


@dataclass(frozen=True, eq=False)
class Behaviour:
    """How the agent acts: it picks a mode, acts by it until it stops, and picks again. Most have one mode."""

    pick: NDArray[np.float64]
    """[observation, mode]: the chance of starting each mode when none is running."""
    act: NDArray[np.float64]
    """[mode, observation, action]"""
    stop: NDArray[np.float64]
    """[mode, observation]: the chance that the mode ends on the observation that follows its action."""

    @staticmethod
    def uniform(actions: int, observations: int) -> "Behaviour":
        actions, observations = max(actions, 1), max(observations, 1)
        act = np.full((1, observations, actions), 1 / actions)
        return Behaviour(np.ones((observations, 1)), act, np.ones((1, observations)))


@dataclass(frozen=True)
class Symbols:
    """Names in index order. Without actions or observations, every step has number 0 of each."""

    actions: tuple[str, ...] = ()
    observations: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()


@dataclass(frozen=True)
class Columns:
    """Where a log holds what: the `signals` declaration and the `data { }` block."""

    signals: Mapping[str, str] = field(default_factory=dict)
    """The column of each signal."""
    action: str | None = None
    observation: str | None = None
    reward: str | None = None
    episode: str | None = None
    probability: str | None = None
    missing: tuple[float | str, ...] = ()


@dataclass(frozen=True, eq=False)
class Network:
    source: Source
    questions: tuple[Question, ...]
    """The recurrent state first, then the outputs. An `answer` leaf holds a position in this."""
    symbols: Symbols
    behaviour: Behaviour
    world: World | None = None
    answers: AnswerSettings = field(default_factory=AnswerSettings)
    learn: LearnSettings = field(default_factory=LearnSettings)
    columns: Columns = field(default_factory=Columns)
    allowed: frozenset[str] = frozenset()
    """Codes of the checks that `allow` waives."""
    spans: Mapping[str, Span] = field(default_factory=dict)
    """Where the file says `world`, `behaviour`, `learn`, and each setting it gives, such as `answers.history`."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {question.name: position for position, question in enumerate(self.questions)}

    @property
    def names_checksum(self) -> int:
        """Of the questions and symbols, in the order that gives saved weights their meaning."""
        return zlib.crc32(ascii([*self.positions, *astuple(self.symbols)]).encode())

    @cached_property
    def state_size(self) -> int:
        return sum(not question.output for question in self.questions)

    @property
    def adapts(self) -> bool:
        """Whether the learner fits itself to the units of signals and answers."""
        return self.answers.scale and self.learn.rule == "default"

    @property
    def input_symbols(self) -> tuple[int, int]:
        """How many actions and observations the answer network tells apart. A log's column adds "missing"."""
        pairs = (self.symbols.actions, self.columns.action), (self.symbols.observations, self.columns.observation)
        actions, observations = (max(1, len(names) + (column is not None)) for names, column in pairs)
        return actions, observations

    @property
    def weight_matrices(self) -> int:
        """How many matrices each layer has. Real data is too scarce to split between actions unasked."""
        actions, observations = self.input_symbols
        counts = {"shared": 1, "action": actions, "auto": 1 if self.symbols.signals else actions * observations}
        return counts.get(self.answers.weights, actions * observations)

    @property
    def folded_size(self) -> int:
        """How many inputs the state is fed back as."""
        size = self.state_size + self.answers.spare
        is_large = self.weight_matrices * size**2 > _MOST_UNFOLDED_WEIGHTS
        return min(size, max(64, size // 8)) if self.answers.fold and is_large else size

    def fault_at(self, setting: str, code: str, message: str, help: str) -> Diagnostic:
        """An error that points at a setting, else at its block. No setting stands for the questions."""
        span = self.spans.get(setting) or self.spans.get(setting.partition(".")[0])
        span = span if setting else self.questions[0].spans.get("name")
        return Diagnostic(code, message, self.source, (Label(span),) if span else (), help)

    @cached_property
    def graph(self) -> "networkx.MultiDiGraph":
        """A node per question name, and an edge, keyed by clause, to each question whose answer it reads."""
        import networkx

        graph = networkx.MultiDiGraph()
        graph.add_nodes_from((question.name, {"question": question}) for question in self.questions)
        for question in self.questions:
            for clause, expr in question.clauses():
                for found in leaves(expr):
                    if found.op in ANSWER_LEAVES:
                        graph.add_edge(question.name, self.questions[found.value].name, key=clause)
        return graph
