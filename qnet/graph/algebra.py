"""Two views of expressions: as affine functions of the next answers, and grouped by shape."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.graph.expressions import ONE, ZERO, Expr, apply, leaves


class Affine(NamedTuple):
    """`base + Σ links[j] · (answer j at t+1)`. Whatever is not affine stays inside the base and the coefficients."""

    base: Expr
    links: dict[int, Expr]

    def times(self, factor: Expr, op: str = "weigh") -> "Affine":
        return Affine(apply(op, factor, self.base), {j: apply(op, factor, k) for j, k in self.links.items()})


def add_affine(*parts: Affine) -> Affine:
    coefficients = defaultdict(list)
    for part in parts:
        for source, coefficient in part.links.items():
            coefficients[source].append(coefficient)
    links = {source: apply("sum", *terms) for source, terms in coefficients.items()}
    return Affine(apply("sum", *(part.base for part in parts)), {j: k for j, k in links.items() if k != ZERO})


def affine(expr: Expr) -> Affine:
    if expr.op == "answer":
        return Affine(ZERO, {expr.value: ONE})
    if not _reads_next_answers(expr):
        return Affine(expr, {})
    if expr.op == "sum":
        return add_affine(*map(affine, expr.args))
    if expr.op in ("mul", "weigh"):
        for factor, rest in (expr.args, expr.args[::-1]):
            if not _reads_next_answers(factor):
                return affine(rest).times(factor, expr.op)
    if expr.op == "div" and not _reads_next_answers(expr.args[1]):
        return affine(expr.args[0]).times(apply("div", ONE, expr.args[1]), "mul")
    if expr.op == "if" and not _reads_next_answers(test := expr.args[0]):
        yes, no = map(affine, expr.args[1:])
        links = {j: apply("if", test, yes.links.get(j, ZERO), no.links.get(j, ZERO)) for j in yes.links | no.links}
        return Affine(ZERO if yes.base == no.base == ZERO else apply("if", test, yes.base, no.base), links)
    return Affine(expr, {})


def _reads_next_answers(expr: Expr) -> bool:
    return any(found.op == "answer" for found in leaves(expr))


class Shape(NamedTuple):
    """Expressions that differ only in their leaves' values: `template` has an array of values in each leaf."""

    template: Expr
    members: NDArray[np.int64]


def shapes(exprs: Sequence[Expr]) -> list[Shape]:
    """Group expressions so that work on them follows the number of shapes and not the number of questions."""
    groups: dict[Any, tuple[list[int], list[list[float]]]] = defaultdict(lambda: ([], []))
    for position, expr in enumerate(exprs):
        values: list[float] = []
        members, rows = groups[_outline(expr, values)]
        members.append(position)
        rows.append(values)
    return [
        Shape(_fill(exprs[members[0]], iter(np.array(rows, float).T)), np.array(members))
        for members, rows in groups.values()
    ]


def _outline(expr: Expr, values: list[float]) -> Any:
    if expr.args:
        return (expr.op, *[_outline(arg, values) for arg in expr.args])
    values.append(expr.value)
    return expr.op


def _fill(expr: Expr, columns: Iterator[NDArray[np.float64]]) -> Expr:
    if expr.args:
        return Expr(expr.op, tuple(_fill(arg, columns) for arg in expr.args))
    return Expr(expr.op, (), next(columns).astype(float if expr.op == "constant" else int))
