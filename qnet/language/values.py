"""What an expression can stand for, and arithmetic that folds whatever is known before the run.

A value is a number (a bool when it is a condition), a symbol (a str), a list (or a range), a Term, a Policy or a Word.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from qnet.graph.expressions import Expr, apply, constant
from qnet.language.findings import Refusal
from qnet.language.limits import MOST_ITEMS, MOST_NAME_LENGTH, MOST_NESTING, MOST_OPERATIONS
from qnet.language.syntax import quoted

Value = Any
LISTS = (list, range)
NUMBERS = (float, int, bool)

# What a Term reads, as bits. PARTIAL marks an operation that is not defined everywhere.
ANSWERS, SIGNALS, ACTION, REWARD, EARLIER, PARTIAL = (1 << bit for bit in range(6))
CONTINUOUS = ANSWERS | SIGNALS | REWARD

COMPARISONS = ("less", "less_equal", "equal")
_PARTIAL_OPERATIONS = ("pow", "log", "sqrt", "exp")
_INDICATORS = ("observation", "previous_observation", "action", *COMPARISONS)


class Term:
    """A number that is known only during the run, with its measures, so that limits cost nothing to check."""

    __slots__ = ("depth", "expr", "reads", "size")

    def __init__(self, expr: Expr, reads: int = 0, size: int = 1, depth: int = 1) -> None:
        self.expr, self.reads, self.size, self.depth = expr, reads, size, depth


Number = float | Term


class Signal(str):
    """The name of a signal, where an observation may have the same name."""


class Word(Enum):
    ACTION = "action"
    OBSERVATION = "observation"
    BEHAVIOUR = "behaviour"


class Option(NamedTuple):
    """Acting by `policy` until `stop`."""

    policy: "Policy"
    stop: Number


class Policy:
    """The chance of each action, by its number, and of each option."""

    __slots__ = ("as_number", "chances")

    def __init__(self, chances: dict[int | Option, Number], as_number: Number | None = None) -> None:
        self.chances = chances
        self.as_number = as_number
        """The other meaning of a choice between symbols that are both actions and observations."""


def finite(number: float) -> float:
    if not math.isfinite(number):
        raise Refusal("number", "this is not a finite number")
    return number


def expr_of(number: Number) -> Expr:
    return number.expr if isinstance(number, Term) else constant(number + 0.0)


def combine(op: str, *operands: Number) -> Number:
    is_partial = op in _PARTIAL_OPERATIONS or (op == "div" and isinstance(operands[1], Term))
    size, depth, reads = 1, 0, PARTIAL if is_partial else 0
    exprs = []
    for operand in operands:
        if isinstance(operand, Term):
            exprs.append(operand.expr)
            size += operand.size
            reads |= operand.reads
            depth = max(depth, operand.depth)
        else:
            exprs.append(constant(operand))
            size += 1
    if size > MOST_OPERATIONS:
        raise Refusal("limit", f"written out, this expression passes the limit of {MOST_OPERATIONS:,} operations")
    if depth >= MOST_NESTING:
        raise Refusal("limit", f"written out, this expression passes the limit of {MOST_NESTING} levels of nesting")
    expr = apply(op, *exprs)
    if expr.op == "constant":
        return finite(expr.value)
    if expr.args:  # folding leaves its constant at one end
        finite(expr.args[0].value + expr.args[-1].value * 0)
    return Term(expr, reads, size, depth + 1)


def balanced(op: str, operands: Sequence[Number]) -> Number:
    """A product of many factors as a shallow tree."""
    if len(operands) == 1:
        return operands[0]
    half = (len(operands) + 1) // 2
    return combine(op, balanced(op, operands[:half]), balanced(op, operands[half:]))


def negated(condition: Number) -> Number:
    if not isinstance(condition, Term):
        return not condition
    if inner := complement_of(condition.expr):
        return Term(inner, condition.reads, condition.size, condition.depth)
    return combine("sum", 1.0, combine("mul", -1.0, condition))


def complement_of(expr: Expr) -> Expr | None:
    """x, if this is 1 − x."""
    match expr:
        case Expr("sum", (Expr("mul", (Expr("constant", _, -1), inner)), Expr("constant", _, 1))):
            return inner
    return None


def is_condition(expr: Expr) -> bool:
    """Whether its form alone shows that it is 0 or 1."""
    if expr.op in _INDICATORS or expr.op == "constant":
        return expr.op != "constant" or expr.value in (0, 1)
    if expr.op in ("mul", "weigh", "min", "max", "if"):
        return all(map(is_condition, expr.args[expr.op == "if" :]))
    inner = complement_of(expr)
    return inner is not None and is_condition(inner)


def is_probability(expr: Expr) -> bool:
    """Whether its form alone shows that it lies between 0 and 1."""
    low, high = _extent(expr)
    return low >= 0 and high <= 1


def _extent(expr: Expr) -> tuple[float, float]:
    if expr.op == "constant":
        return expr.value, expr.value
    if expr.op in _INDICATORS:
        return 0, 1
    if expr.op not in ("sum", "min", "max", "if", "mul", "weigh"):
        return -math.inf, math.inf
    lows, highs = zip(*map(_extent, expr.args[expr.op == "if" :]))
    if expr.op in ("mul", "weigh"):
        lows = highs = tuple(a * b if a and b else 0 for a in (lows[0], highs[0]) for b in (lows[1], highs[1]))
    if expr.op == "sum":
        return sum(lows), sum(highs)
    return max(lows) if expr.op == "max" else min(lows), min(highs) if expr.op == "min" else max(highs)


def with_leaves(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    return Expr(expr.op, tuple([with_leaves(arg, change) for arg in expr.args])) if expr.args else change(expr)


def earlier(expr: Expr) -> Expr:
    """The same expression, read at t."""
    return with_leaves(expr, lambda leaf: leaf if leaf.op == "constant" else leaf._replace(op=f"previous_{leaf.op}"))


def check_items(count: float, what: str = "this list") -> None:
    if count > MOST_ITEMS:
        raise Refusal("limit", f"{what} would have more than the limit of {MOST_ITEMS:,} items")


def index_text(value: Value, spellings: Mapping[str, str], depth: int = 0) -> str:
    """A value as it stands in the name of a family's member. Fifteen digits let `0.1 + 0.2` find `0.3`."""
    kind = type(value)
    if kind is float or kind is int:
        return f"{value + 0.0:.15g}"
    if isinstance(value, str):
        return spellings.get(value) or quoted(value)
    if kind is bool:
        return str(value).lower()
    if kind not in LISTS:
        raise Refusal("type", f"expected a number, a symbol or a list of them, found {described(value)}")
    parts, length = [], 0
    for item in value:
        if length > MOST_NAME_LENGTH or depth > MOST_NESTING:
            raise Refusal("limit", f"written out, this list passes the limit of {MOST_NAME_LENGTH:,} characters")
        parts.append(index_text(item, spellings, depth + 1))
        length += len(parts[-1]) + 2
    return f"[{', '.join(parts)}]"


def described(value: Value) -> str:
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, NUMBERS):
        return f"the number {value:g}"
    if isinstance(value, str):
        return f"the name `{value[:60]}`"
    if isinstance(value, LISTS):
        return "a list"
    if isinstance(value, Term):
        return "a question's answer" if value.expr.op == "answer" else "a value that changes from step to step"
    return "action probabilities" if isinstance(value, Policy) else f"`{value.value}`"


def listed(value: Value) -> Sequence[Value]:
    if not isinstance(value, LISTS):
        raise Refusal("type", f"expected a list, found {described(value)}")
    return value


def whole(value: Value) -> int:
    if type(value) not in (float, int) or value != int(value):
        raise Refusal("type", f"expected a whole number, found {described(value)}")
    return int(value)
