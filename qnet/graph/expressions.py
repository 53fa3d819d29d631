"""Scalar expressions on one transition, from t to t+1. Conditions are numbers, 1 or 0."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np


class Expr(NamedTuple):
    """An operation on `args`, or a leaf. A leaf's `value` is a constant's number or else an index.

    The leaves are `constant`, `reward`, `action` (1 if action `value` was just taken), and `observation` (1 if seen),
    `signal` and `answer`, which are read at t+1 and each have a `previous_` twin that is read at t.
    """

    op: str
    args: tuple["Expr", ...] = ()
    value: Any = 0


def constant(number: float) -> Expr:
    return Expr("constant", (), float(number))


def leaf(kind: str, index: int = 0) -> Expr:
    return Expr(kind, (), index)


ZERO, ONE = constant(0), constant(1)
ANSWER_LEAVES = frozenset({"answer", "previous_answer"})


def _comparison(test: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))


# NaN marks a missing signal and spreads to whatever needs it. `weigh` is a product that does not need its second
# factor when the first is 0. `not a` is 1 − a, `a and b` is `weigh`, and `a or b` is `max`.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "sum": lambda *terms: functools.reduce(operator.add, terms),
    "mul": np.multiply,
    "weigh": lambda weight, x: np.where(weight == 0, 0.0, weight * x),
    "div": np.divide,
    "pow": np.power,
    "less": _comparison(np.less),
    "less_equal": _comparison(np.less_equal),
    "equal": _comparison(np.equal),
    "if": lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no)),
    "min": lambda *terms: functools.reduce(np.minimum, terms),
    "max": lambda *terms: functools.reduce(np.maximum, terms),
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "floor": np.floor,
}


def apply(op: str, *args: Expr) -> Expr:
    """Build an operation, folding constants so that equal meanings tend to compare equal."""
    if op == "sum":
        return _sum(args)
    if op in ("mul", "weigh"):
        return _product(op, *args)
    if op == "if" and args[0].op == "constant":
        return args[1] if args[0].value else args[2]
    if all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(OPERATIONS[op](*(arg.value for arg in args)))
    return Expr(op, args)


def _sum(args: tuple[Expr, ...]) -> Expr:
    terms, offset = [], 0.0
    for arg in args:
        for term in arg.args if arg.op == "sum" else (arg,):
            if term.op == "constant":
                offset += term.value
            else:
                terms.append(term)
    if offset or not terms:
        terms.append(constant(offset))
    return terms[0] if len(terms) == 1 else Expr("sum", tuple(terms))


def _product(op: str, a: Expr, b: Expr) -> Expr:
    if b.op == "constant":
        a, b = b, a
    if a.op != "constant":
        return Expr(op, (a, b))
    if b.op == "constant":
        return constant(a.value * b.value)
    if b.op == "mul" and b.args[0].op == "constant":
        return _product("mul", constant(a.value * b.args[0].value), b.args[1])
    return ZERO if a.value == 0 else b if a.value == 1 else Expr("mul", (a, b))


def complement(expr: Expr) -> Expr:
    return apply("sum", ONE, apply("mul", constant(-1), expr))


def leaves(expr: Expr) -> Iterator[Expr]:
    if not expr.args:
        yield expr
    for arg in expr.args:
        yield from leaves(arg)


def reads_answers(expr: Expr) -> bool:
    return any(found.op in ANSWER_LEAVES for found in leaves(expr))


def evaluate(expr: Expr, read: Callable[[Expr], Any]) -> Any:
    """The value of `expr` under NumPy broadcasting, where `read` gives the value of each leaf but constants."""

    def value(part: Expr) -> Any:
        if part.args:
            return OPERATIONS[part.op](*map(value, part.args))
        return part.value if part.op == "constant" else np.asarray(read(part), float)

    with np.errstate(all="ignore"):
        return value(expr)
