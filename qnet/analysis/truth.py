"""Exact answers in a finite world."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.situations import Situations, reachable_states, situations, size_bound
from qnet.analysis.solver import solve
from qnet.diagnostics import Diagnostic, Label, QnetError
from qnet.graph.expressions import ANSWER_LEAVES, ZERO, Expr, leaves, reads_answers
from qnet.graph.network import Network, Question
from qnet.graph.order import with_readers
from qnet.worlds.world import World

MOST_ANSWER_BYTES = 1_000_000_000
MOST_TRANSITIONS = 20_000_000

_ROUNDING = 1e-12
_NOT_AFFINE = 2
_INSTEAD = "`qnet train` scores such a network against the returns that it observes"


@dataclass(frozen=True, eq=False)
class Truth:
    states: tuple[str, ...]
    """The world's states, or where answers depend on more than the state, a name for each situation."""
    answers: NDArray[np.float64]
    """[state or situation, question]"""
    index: NDArray[np.int32]
    """[state, last observation, mode that acts next]: a row of `answers`. An axis of length 1 does not matter."""
    undefined: NDArray[np.bool_]
    """[row, question]: where an answer is left out, and stands as 0. No actions lead to those states."""


def exact_answers(network: Network) -> Truth:
    """Every question's answer in every state. Raises `no-exact-answers`, with the reason, where there are none."""
    everything = range(len(network.questions))
    space, answers = _solve(network, everything)
    endless, reached = ~np.isfinite(answers[:, 0]), np.ones(len(space.world.states), bool)
    if endless.any():
        reached = reachable_states(space.world)
        answers[endless] = _solve(network, everything, within=reached)[1][endless]
    for wrong, reason in ((np.isinf, "its return is unbounded in some state"), (np.isnan, "it is not a finite number")):
        if len(found := np.flatnonzero(wrong(answers[:, 0]))):
            raise _refusal(network, reason, network.questions[found[0]], help="")
    states = len(space.world.states)
    if len(space.state) > states:
        first = space.index[:, 0, 0]
        if not all(np.allclose(row, row[first][space.state], _ROUNDING, _ROUNDING) for row in answers):
            return Truth(space.names(), answers.T, space.index, np.outer(~reached[space.state], endless))
        answers = answers[:, first]
    index = np.arange(states, dtype=np.int32).reshape(states, 1, 1)
    return Truth(space.world.states, answers.T, index, np.outer(~reached, endless))


def unbounded_questions(network: Network) -> list[int]:
    """The questions for which a reachable loop collects cumulant for ever, among those that can be solved."""
    suspects = [position for position, question in enumerate(network.questions) if _may_collect_for_ever(question)]
    if network.world is None or not suspects:
        return []
    try:
        _, answers = _solve(network, suspects, strict=False)
    except QnetError:
        return []
    return [position for position in suspects if np.isinf(answers[position, 0])]


def _may_collect_for_ever(question: Question) -> bool:
    if question.cumulant == ZERO:
        return False
    until, discount = question.until, question.discount
    return not (until.op == "constant" and until.value > 0) and not (discount.op == "constant" and discount.value < 1)


def _refusal(
    network: Network, reason: str, question: Question | None = None, clause: str = "name", help: str = _INSTEAD
) -> QnetError:
    subject = f"`{question.name}` has no exact answer" if question else "there are no exact answers"
    span = question.spans.get(clause) if question else network.spans.get("world")
    labels = (Label(span),) if span else ()
    return QnetError(Diagnostic("no-exact-answers", f"{subject}: {reason}", network.source, labels, help))


def _solve(
    network: Network, wanted: Iterable[int], *, strict: bool = True, within: NDArray[np.bool_] | None = None
) -> tuple[Situations, NDArray[np.float64]]:
    """Solve the wanted questions and all that they read, in all states or those `within`.

    Unless `strict`, leave out those without exact answers, and the situations that the agent cannot reach.
    """
    world = network.world
    if world is None:
        raise _refusal(network, "they need a finite world", help="declare a `world`, or give one with --world")
    reads: dict[int, set[int]] = {}
    kinds: dict[int, set[str]] = {}
    pending = list(wanted)
    while pending:
        if (position := pending.pop()) not in reads:
            reads[position], kinds[position] = _leaves_of(network.questions[position])
            pending += reads[position]

    inexact = []
    for position in sorted(reads):
        if found := _why_inexact(network, world, position, reads[position], kinds[position]):
            if strict:
                raise _refusal(network, found[1], network.questions[position], found[0])
            inexact.append(position)
    for position in with_readers(reads, inexact) if inexact else ():
        del reads[position]

    behaviour = network.behaviour
    follows = any(network.questions[position].when is None for position in reads)
    modes = len(behaviour.act) if follows else 1
    observation = any("previous_observation" in kinds[position] for position in reads)
    observation |= follows and bool(np.ptp(behaviour.act, axis=1).any())
    if (size := size_bound(world, observation=observation, modes=modes)) > MOST_TRANSITIONS:
        raise _refusal(network, f"they need a table of {size:,} entries, and the limit is {MOST_TRANSITIONS:,}")
    space = situations(world, behaviour, observation=observation, modes=modes)
    if (size := 8 * len(network.questions) * len(space.state)) > MOST_ANSWER_BYTES:
        reason = f"{len(network.questions):,} questions in {len(space.state):,} states take {size / 1e9:.1f} GB"
        raise _refusal(network, f"{reason}, and the limit is {MOST_ANSWER_BYTES / 1e9:g} GB")
    if not strict:
        space = replace(space, chance=space.chance * space.travelled(behaviour)[1])
    if within is not None:
        space = replace(space, chance=space.chance * within[space.state[space.source]])
    return space, solve(network, space, reads)


def _leaves_of(question: Question) -> tuple[set[int], set[str]]:
    """The answers that a question reads, and its kinds of leaf."""
    reads, kinds = set(), set()
    parts = [question.cumulant, question.target, question.until, question.discount, *(question.when or ())]
    for op, args, value in parts:
        if args:
            parts += args
        elif op != "constant":
            kinds.add(op)
            if op in ANSWER_LEAVES:
                reads.add(value)
    return reads, kinds


def _why_inexact(
    network: Network, world: World, position: int, reads: set[int], kinds: set[str]
) -> tuple[str, str] | None:
    """The clause at fault and the reason, if a question's answer is not the belief-weighted sum of its states'."""
    question = network.questions[position]
    if "signal" in kinds or "previous_signal" in kinds:
        return "name", "it reads a signal, which the world does not have"
    if not reads:
        return None
    for clause, expr in question.clauses():
        if expr.op == "constant":
            continue
        if clause not in ("cumulant", "target"):
            if reads_answers(expr):
                return clause, f"its `{clause}` reads an answer"
        elif _degree(expr) >= _NOT_AFFINE:
            return clause, f"its `{clause}` is not affine in the answers that it reads"
    if "previous_answer" in kinds and not world.known_state:
        paid = (question.cumulant, Expr("weigh", (question.until, question.target)))
        if any(map(_scales_previous_answer, paid)):
            return "name", "it scales a previous answer by what comes next, in a world whose state is uncertain"
    has_modes = len(network.behaviour.act) > 1
    if has_modes and question.when and any(network.questions[source].when is None for source in reads):
        return "when", "it imposes an action and then reads a question that follows a behaviour with hidden modes"
    return None


def _degree(expr: Expr) -> int:
    """The degree of an expression as a polynomial in the answers; at least _NOT_AFFINE if it is none."""
    if not expr.args:
        return int(expr.op in ANSWER_LEAVES)
    degrees = [_degree(arg) for arg in expr.args]
    if expr.op in ("mul", "weigh"):
        return sum(degrees)
    if expr.op == "sum" or (expr.op == "div" and not degrees[1]) or (expr.op == "if" and not degrees[0]):
        return max(degrees)
    return _NOT_AFFINE * any(degrees)


def _scales_previous_answer(expr: Expr) -> bool:
    if expr.op != "sum":
        kinds = [{found.op for found in leaves(arg)} for arg in expr.args]
        for k, own in enumerate(kinds):
            others = set().union(*(kinds[:1] if expr.op == "if" else kinds[:k] + kinds[k + 1 :]))
            if "previous_answer" in own and others & {"observation", "reward"}:
                return True
    return any(map(_scales_previous_answer, expr.args))
