"""The `ungrounded` check: questions from which nothing leads to data or to a constant."""

from collections.abc import Container, Iterator

import numpy as np

from qnet.analysis.findings import and_others, by_declaration, counted, family_of, label, paid_answers
from qnet.analysis.ranges import answer_ranges
from qnet.diagnostics import Diagnostic, Label
from qnet.graph.expressions import ANSWER_LEAVES, ZERO, Expr, apply
from qnet.graph.network import Network, Question
from qnet.graph.order import with_readers

_MOST_LINES = 6


def ungrounded_questions(network: Network) -> list[int]:
    """A question that is always 0 yet reads data, such as `target on * off` in a family, is not among them."""
    low, high = answer_ranges(network)
    zero = set(np.flatnonzero((low == 0) & (high == 0)).tolist())

    def is_paid(question: Question) -> bool:
        paid = [question.cumulant] + [question.target] * (question.until != ZERO)
        return any(_without(expr, zero) != ZERO for expr in paid)

    reads = {position: paid_answers(network.questions[position]) for position in zero}
    return sorted(zero - with_readers(reads, (position for position in zero if is_paid(network.questions[position]))))


def _without(expr: Expr, zero: Container[int]) -> Expr:
    """`expr` with these answers set to 0."""
    if not expr.args:
        return ZERO if expr.op in ANSWER_LEAVES and expr.value in zero else expr
    args = [_without(arg, zero) for arg in expr.args]
    if (expr.op == "if" and args[1] == args[2] == ZERO) or (expr.op == "div" and args[0] == ZERO):
        return ZERO
    return apply(expr.op, *args)


def ungrounded_findings(network: Network) -> Iterator[Diagnostic]:
    """Declarations that are ungrounded through each other share a finding, since one change mends them all."""
    positions = ungrounded_questions(network)
    if not positions:
        return
    import networkx as nx

    questions = network.questions
    groups = {family_of(questions[group[0]]): group for group in by_declaration(network, positions)}
    graph = nx.empty_graph(groups)
    for position in positions:
        families = {family_of(questions[read]) for read in paid_answers(questions[position])}
        graph.add_edges_from((family_of(questions[position]), family) for family in families if family in groups)
    for families in nx.connected_components(graph):
        related = sorted(groups[family] for family in families)
        if len(related) == 1:
            name = questions[related[0][0]].name
            message = f"nothing leads from `{name}` to data, so its answer is 0 whatever happens"
            notes = and_others(network, related[0])
        else:
            message = "nothing leads from these questions to data, so their answers are 0 whatever happens"
            total = sum(questions[position].declared for group in related for position in group)
            notes = (f"this holds for {counted(total, 'question')}",) if total > len(related[:_MOST_LINES]) else ()
        labels = tuple(_why(network, questions[group[0]]) for group in related[:_MOST_LINES])
        help = f"give {'it' if len(related) == 1 else 'one of them'} a `target` or `cumulant` that reads an observation"
        yield Diagnostic("ungrounded", message, network.source, labels, f"{help} or a signal", notes=notes)


def _why(network: Network, question: Question) -> Label:
    for read, clause in paid_answers(question).items():
        other = network.questions[read]
        return label(question, clause, f"{question.name} rests on {'itself' if other is question else other.name}")
    for clause in ("target", "cumulant"):
        if clause in question.spans:
            return label(question, clause, f"this pays {question.name} nothing")
    return label(question, "name", "it has no `target` and no `cumulant`")
