"""Eligibility traces that follow both continuations and question links.

With J_ij(t) = ∂target_i/∂y_j on the transition out of t, question j's trace and the update are

    Z_j(t) = weight_j(t) · ∇y_j(t) + λ · weight_j(t) · Σ_i J_ij(t − 1) · Z_i(t − 1),        Δw = Σ_j δ_j(t) · Z_j(t).

On a lone GVF this is e ← ρ(γλe + ∇y); on a chain it is Tanner and Sutton's (2005) TD(λ) network.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.arrays.program import Buffer, Program
from qnet.arrays.values import BATCH, Axis, Value, real
from qnet.diagnostics import fault
from qnet.graph.expressions import ZERO
from qnet.learners.credit import Credit, Sink
from qnet.learners.questions import Link
from qnet.learners.setup import Setup
from qnet.learners.weights import Layer, Weights

_MOST_TRACES = 2_000_000


def learn_from_last_transition(setup: Setup, credit: Credit, sink: Sink, skipped: Layer | None = None) -> None:
    transition = setup.transition(setup.now)
    if setup.network.learn.lambda_ == 0:
        credit(setup.seeds(transition.weight * transition.error), sink)
        return

    setup.model.program.append("Carry the traces along the previous transition's links, and add the new gradients.")
    kinds: dict[tuple[Axis | None, bool], list[Buffer]] = defaultdict(list)
    for buffer, weights in setup.model.store.weights.items():
        if weights.layer is not skipped:
            owner = weights.layer.units if _moves_one_answer(setup, weights) else None
            kinds[owner, weights.layer.in_head].append(buffer)
    groups = [_Traces(setup, owner, in_head, buffers) for (owner, in_head), buffers in kinds.items()]
    # Traces stand still while learning is off, and must not be picked up again after it.
    earlier = setup.now.earlier()
    coefficients = setup.transition(earlier).coefficients() * (setup.setting("lambda_") * earlier["teaches"])
    coefficients.named("decay_by_link")
    for group in groups:
        group.carry(transition.weight.expand(setup.model.question), coefficients)
        credit(setup.seeds(transition.weight * group.selector), group.add)
    for group in groups:
        group.spend(transition.error, sink)


def one_hot(program: Program, columns: Iterable[int], outer: Axis, inner: Axis) -> Value:
    """A matrix with a 1 in each row, at these columns."""
    pairs = ((columns, outer), (range(inner.size), inner))
    row, column = (program.table("number", np.fromiter(numbers, float), axis)[()] for numbers, axis in pairs)
    return real(row.equals(column))


def identity(program: Program, outer: Axis, inner: Axis) -> Value:
    return one_hot(program, range(outer.size), outer, inner)


def _moves_one_answer(setup: Setup, weights: Weights) -> bool:
    """Whether the gradient of each answer touches only its own column of these weights."""
    model, learn = setup.model, setup.network.learn
    reaches_back = learn.truncation > 1 or learn.rule in ("rtrl", "uoro")
    feeds_head = model.output.size > 0 and model.settings.head_gradient
    is_free = weights.layer.units == model.state and not (model.recurrent and (reaches_back or feeds_head))
    return is_free or weights.layer.units == model.output


class _Routes(NamedTuple):
    """Traces are kept by hop, and each move takes eligibility from one hop to another along a link."""

    question: NDArray[np.int64]
    """[hop, …]: whose trace this is."""
    moves: dict[tuple[int, int], NDArray[np.int64] | int]
    """The link of each move, by its source and destination."""


_Following = dict[int, list[tuple[int, int]]]
"""The source and number of each question's links."""


def _live_links(links: list[Link]) -> _Following:
    following = defaultdict(list)
    for number, link in enumerate(links):
        if link.coefficient != ZERO:
            following[link.owner].append((link.source, number))
    return following


def _routes_by_question(links: list[Link], moved: range) -> _Routes:
    """Any of these answers may depend on the weight, so each is a hop, and so are those that they lead to."""
    hops, moves = _reached(_live_links(links), moved)
    return _Routes(np.array(hops), {**moves})


def _reached(following: _Following, starts: Iterable[int]) -> tuple[list[int], dict[tuple[int, int], int]]:
    """The question at each hop, and the link of each move."""
    order, moves = list(starts), {}
    hops = {question: hop for hop, question in enumerate(order)}
    for question in order:
        for source, number in following.get(question, ()):
            if source not in hops:
                hops[source] = len(order)
                order.append(source)
            moves[hops[question], hops[source]] = number
    return order, moves


def _routes_by_owner(links: list[Link], owners: range) -> _Routes:
    """A column of weights is eligible only for its owner and the questions that its target leads to."""
    following, reached = _live_links(links), []
    moves: dict[tuple[int, int], NDArray[np.int64]] = defaultdict(lambda: np.full(len(owners), len(links)))
    for column, owner in enumerate(owners):
        order, own_moves = _reached(following, [owner])
        for move, number in own_moves.items():
            moves[move][column] = number
        reached.append(order)
        if max(len(order), len(moves)) * len(owners) > _MOST_TRACES:
            raise fault("limit", f"these links need more than {_MOST_TRACES:,} traces", help="use the default rule")
    longest = max(map(len, reached))
    return _Routes(np.array([order + order[:1] * (longest - len(order)) for order in reached]).T, dict(moves))


class _Traces:
    def __init__(self, setup: Setup, owner: Axis | None, in_head: bool, weights: list[Buffer]) -> None:
        model, links = setup.model, setup.questions.links
        self.program, self.time = model.program, setup.now.time
        start = model.state.size if in_head else 0
        if owner:
            self.routes, self.columns = _routes_by_owner(links, range(start, start + owner.size)), [owner]
        else:
            self.routes, self.columns = _routes_by_question(links, range(start, model.question.size)), []
        self.hop = Axis(BATCH, "hop", len(self.routes.question))
        self.question = self.program.table("trace_question", self.routes.question, self.hop, *self.columns)[()]
        self.entry = 0 if owner else self.hop
        self.selector = 1.0 if owner else one_hot(self.program, self.routes.question, self.hop, model.question)
        parity = Axis(BATCH, "even or odd", 2)
        self.traces = {
            each: self.program.buffer(f"trace_of_{each.name}", parity, self.hop, *each.axes) for each in weights
        }

    def carry(self, carry: Value, coefficients: Value) -> None:
        new, old = (self.time % 2).named("new"), ((self.time + 1) % 2).named("old")
        for trace in self.traces.values():
            trace[new] = 0.0
        if not self.routes.moves:
            return
        moves = Axis(BATCH, "move", len(self.routes.moves))
        ends = [
            self.program.table(name, hops, moves)
            for name, hops in zip(("move_from", "move_to"), np.array(list(self.routes.moves)).T)
        ]
        links = self.program.table("move_link", np.array(list(self.routes.moves.values())), moves, *self.columns)
        kept = self.program.scratch("carry_by_hop", self.hop, *self.columns)
        kept[()] = carry.take(self.question)
        with self.program.loop(moves.size, "move") as move:
            source, destination = ends[0][move].named("source"), ends[1][move].named("destination")
            factor = (kept[destination] * coefficients.take(links[move])).named("factor")
            for trace in self.traces.values():
                trace.add((new, destination), (factor * trace[old, source]))

    def add(self, weights: Buffer, index: tuple[Value, ...], gradient: Value) -> None:
        if weights in self.traces:
            self.traces[weights].add((self.time % 2, self.entry, *index), gradient)

    def spend(self, error: Value, sink: Sink) -> None:
        errors = error.take(self.question).named("error_by_hop")
        for weights, trace in self.traces.items():
            sink(weights, (), (trace[self.time % 2] * errors).sum(self.hop))
