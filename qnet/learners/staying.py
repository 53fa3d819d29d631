"""The forecast that the signals stay as they are."""

import networkx

from qnet.graph.expressions import ONE, ZERO, Expr, apply, complement, leaves, reads_answers
from qnet.graph.network import Network, Question

_LARGEST_FORECAST = 256


def staying_forecasts(network: Network) -> list[Expr]:
    """Each answer if the signals never changed again, or 0 where it reads none or has no simple form."""
    if not network.symbols.signals:
        return [ZERO] * len(network.questions)
    payments = [question.payment for question in network.questions]
    links = networkx.DiGraph((j, i) for i, payment in enumerate(payments) for j in payment.links)
    ordered = list(networkx.topological_sort(links)) if networkx.is_directed_acyclic_graph(links) else []
    found: dict[int, Expr] = {}
    for position in [*ordered, *(position for position in range(len(payments)) if position not in links)]:
        (base, coefficients), question = payments[position], network.questions[position]
        if _always_ends(question) and coefficients.keys() <= found.keys():
            paid = apply("sum", base, *(apply("weigh", factor, found[j]) for j, factor in coefficients.items()))
            answer = apply("mul", apply("div", ONE, complement(question.continuation)), paid)
            if not reads_answers(answer) and (not coefficients or sum(1 for _ in leaves(answer)) <= _LARGEST_FORECAST):
                found[position] = answer
    forecasts = [found.get(position, ZERO) for position in range(len(payments))]
    return [each if any(leaf.op.endswith("signal") for leaf in leaves(each)) else ZERO for each in forecasts]


def _always_ends(question: Question) -> bool:
    return any(bound.op == "constant" and bound.value < 1 for bound in (question.continuation, question.discount))
