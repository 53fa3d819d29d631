"""Solves questions over situations in dependency order, working on all that have one shape at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.recursion import Matrix, limit
from qnet.analysis.situations import Situations
from qnet.graph.algebra import affine, shapes
from qnet.graph.expressions import ZERO, Expr, apply, evaluate, leaf
from qnet.graph.network import Network, Question
from qnet.graph.order import Reads, levels

# Entries of the [question, transition] arrays that are worked on at a time.
_BLOCK = 1 << 18


def solve(network: Network, space: Situations, reads: Reads) -> NDArray[np.float64]:
    """[question, situation] for the questions in `reads`, which must be affine in the answers.

    A question whose own return is unbounded is all +inf. One that is otherwise not finite is all NaN.
    """
    solver = _Solver(network, space)
    with np.errstate(all="ignore"):
        for alone, loops in levels(reads):
            for loop in loops:
                if len(loop) == 1 and solver.fold_self_link(loop[0]):
                    alone += loop
                else:
                    solver.solve_loop(loop)
            solver.solve_each(alone)
    return solver.answers


def _payment(question: Question) -> Expr:
    return apply("sum", question.cumulant, apply("weigh", question.until, question.target))


def _rows(template: Expr, rows: Any) -> Expr:
    """The template of some of a shape's members, with each leaf a column."""
    if template.args:
        return Expr(template.op, tuple(_rows(arg, rows) for arg in template.args))
    return Expr(template.op, (), template.value[rows, None])


def _previous_as_next(expr: Expr) -> Expr:
    """`previous_answer` j as `answer` ~j, so that `affine` finds its coefficient too."""
    if expr.op == "previous_answer":
        return leaf("answer", ~expr.value)
    return expr._replace(args=tuple(map(_previous_as_next, expr.args)))


class _Solver:
    def __init__(self, network: Network, space: Situations) -> None:
        self.space = space
        self.questions = list(network.questions)
        self.answers = np.zeros((len(self.questions), len(space.state)))
        self.block = max(1, _BLOCK // len(space.source))
        world = space.world
        self.last_seen = space.seen[space.source]
        self.events = {"action": space.action, "observation": world.observation[space.outcome]}
        self.events["previous_observation"] = self.last_seen
        self.reward = world.reward[space.outcome]
        self.behaviour = network.behaviour.act[space.mode[space.source], self.last_seen, space.action]

    def fold_self_link(self, position: int) -> bool:
        """Make a link to a question's own next answer part of its continuation, so that it can share a solve."""
        question = self.questions[position]
        links = affine(_previous_as_next(_payment(question))).links
        if ~position in links:
            return False
        # The payment may go on reading the answer, which is 0 until it is solved.
        carried = apply("sum", question.continuation, links.get(position, ZERO))
        self.questions[position] = Question(question.name, question.when, _payment(question), ZERO, ZERO, carried)
        return True

    def _read(self, found: Expr) -> Any:
        if found.op in self.events:
            return self.events[found.op] == found.value
        if found.op == "reward":
            return self.reward
        situation = self.space.destination if found.op == "answer" else self.space.source
        return self.answers[found.value[:, 0]].take(situation, axis=1)

    def _weights(self, positions: NDArray[np.int64]) -> NDArray[np.float64]:
        """[question, transition]: the chance of the transition under the question's condition."""
        policies: dict[tuple[Expr, ...] | None, int] = {}
        chosen = [policies.setdefault(self.questions[position].when, len(policies)) for position in positions.tolist()]
        return (np.array([self._policy(when) for when in policies]) * self.space.chance)[chosen]

    def _policy(self, when: tuple[Expr, ...] | None) -> NDArray[np.float64]:
        if when is None:
            return self.behaviour
        seen = np.arange(len(self.space.world.observations))
        table = np.empty((len(when), len(seen)))
        for action, probability in enumerate(when):
            table[action] = evaluate(probability, lambda found: seen == found.value)
        return table[self.space.action, self.last_seen]

    def _weighted(self, template: Expr, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.where(weights == 0, 0.0, weights * evaluate(template, self._read))

    def _terms(self, positions: Sequence[int]) -> Iterator[tuple[NDArray, NDArray, NDArray | None]]:
        """Blocks of (questions, expected payment [question, situation], continuation [question, transition])."""
        questions = [self.questions[position] for position in positions]
        clauses = [Expr("clauses", (each.cumulant, each.target, each.until, each.discount)) for each in questions]
        for template, members in shapes(clauses):
            for start in range(0, len(members), self.block):
                rows = slice(start, start + self.block)
                block = np.take(positions, members[rows])
                cumulant, target, until, discount = _rows(template, rows).args
                weights = self._weights(block)
                payment = Expr("sum", (cumulant, Expr("weigh", (until, target))))
                paid = np.add.reduceat(self._weighted(payment, weights), self.space.first_transition, axis=1)
                lasting = 1 - evaluate(until, self._read)
                yield block, paid, self._weighted(discount, weights * lasting) if lasting.any() else None

    def solve_each(self, positions: Sequence[int]) -> None:
        sharing: dict[bytes, list[int]] = defaultdict(list)
        for block, paid, carried in self._terms(positions):
            paid[~np.isfinite(paid).all(axis=1)] = np.nan
            self.answers[block] = paid
            if carried is not None:
                for position, row in zip(block.tolist(), carried):
                    sharing[row.tobytes()].append(position)
                if len(sharing) > 16 * self.block:
                    self._continue(sharing)
        self._continue(sharing)

    def _continue(self, sharing: dict[bytes, list[int]]) -> None:
        """Turn expected payments into returns, with one factorisation for all that continue alike."""
        while sharing:
            carried, positions = sharing.popitem()
            matrix = Matrix(self.space.source, self.space.destination, np.frombuffer(carried))
            self.answers[positions] = _finite_limit(matrix, self.answers[positions])

    def solve_loop(self, group: Sequence[int]) -> None:
        """Solve questions that read each other as one system, with a block of rows for each."""
        space, size = self.space, len(self.space.state)
        first_row = {position: k * size for k, position in enumerate(group)}
        paid = np.zeros((len(group), size))
        for block, payments, _ in self._terms(group):
            paid[np.searchsorted(group, block)] = payments
        links = []
        for position in group:
            question = self.questions[position]
            found = [(position, question.continuation), *affine(_previous_as_next(_payment(question))).links.items()]
            links += [(position, j, coefficient) for j, coefficient in found if max(j, ~j) in first_row]
        parts = []
        for template, members in shapes([coefficient for _, _, coefficient in links]):
            readers = np.array([links[k][0] for k in members])
            values = self._weighted(_rows(template, slice(None)), self._weights(readers))
            for k, value in zip(members.tolist(), values):
                (reader, j, _), kept = links[k], value != 0
                column = first_row[j] + space.destination if j >= 0 else first_row[~j] + space.source
                parts.append((first_row[reader] + space.source[kept], column[kept], value[kept]))
        matrix = Matrix(*map(np.concatenate, zip(*parts)))
        self.answers[group] = _finite_limit(matrix, paid.reshape(1, -1)).reshape(paid.shape)


def _finite_limit(matrix: Matrix, paid: NDArray[np.float64]) -> NDArray[np.float64]:
    result = np.full_like(paid, np.nan)
    finite = np.isfinite(paid).all(axis=1) & np.isfinite(matrix.value).all()
    if finite.any():
        result[finite] = limit(matrix, paid[finite])
    return result
