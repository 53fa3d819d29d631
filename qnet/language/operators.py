"""What the operators do to values."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from qnet.graph.expressions import leaf
from qnet.language.findings import Refusal, nearest
from qnet.language.values import (
    ACTION,
    LISTS,
    Number,
    Policy,
    Term,
    Value,
    Word,
    balanced,
    combine,
    described,
    finite,
    index_text,
    listed,
    negated,
)

if TYPE_CHECKING:
    from qnet.language.evaluator import Evaluator

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": math.pow,
}
_ORDERINGS = {"<": ("less", 1), "<=": ("less_equal", 1), ">": ("less", -1), ">=": ("less_equal", -1)}


def arithmetic(sign: str, a: Number, b: Number) -> Number:
    if sign in ("/", "//", "%") and b == 0:
        raise Refusal("number", "this divides by zero")
    if not isinstance(a, Term) and not isinstance(b, Term):
        try:
            return finite(_ARITHMETIC[sign](a, b))
        except OverflowError:
            raise Refusal("number", "this number is too large") from None
        except ValueError:
            return finite(math.nan)
    if sign == "//":
        return combine("floor", combine("div", a, b))
    if sign == "%":
        return total([a, arithmetic("*", arithmetic("*", -1.0, b), arithmetic("//", a, b))])
    return combine({"*": "mul", "/": "div", "**": "pow"}[sign], a, b)


def total(terms: Sequence[Number]) -> Number:
    if Term in map(type, terms):
        return combine("sum", *terms)
    return finite(sum(terms, 0.0))  # type: ignore[type-var, arg-type]


def junction(tests: Sequence[Number], *, any_of: bool) -> Number:
    open_tests = [test for test in tests if isinstance(test, Term)]
    if any_of in tests or not open_tests:
        return any_of if any_of in tests else not any_of
    return combine("max", *open_tests) if any_of and len(open_tests) > 1 else balanced("weigh", open_tests)


def compare(evaluator: "Evaluator", sign: str, a: Value, b: Value, by_name: bool) -> Number:
    """Symbols compare by name. So do two signals, but only `by_name`, which is when a loop supplies one of them."""
    if sign in ("!=", "not in"):
        return negated(compare(evaluator, "==" if sign == "!=" else "in", a, b, by_name))
    if sign == "in":
        return junction([_equal(evaluator, a, item, True) for item in evaluator.paced(listed(b))], any_of=True)
    if sign == "==":
        return _equal(evaluator, a, b, by_name)
    op, direction = _ORDERINGS[sign]
    low, high = [evaluator.vocabulary.number(side) for side in (a, b)[::direction]]
    if isinstance(low, Term) or isinstance(high, Term):
        return combine(op, low, high)
    return low < high if op == "less" else low <= high


def _equal(evaluator: "Evaluator", a: Value, b: Value, by_name: bool) -> Number:
    vocabulary = evaluator.vocabulary
    if isinstance(b, Word):
        a, b = b, a
    if a is Word.ACTION:
        return Term(leaf("action", vocabulary.action(b)), ACTION)
    if a is Word.OBSERVATION:
        if isinstance(b, str) and b in vocabulary.observations:
            return vocabulary.observations[b]
        help = nearest(b, vocabulary.observations) if isinstance(b, str) else ""
        raise Refusal("type", f"expected an observation, found {described(b)}", help=help)
    if isinstance(a, str) and isinstance(b, str):
        if by_name or a not in vocabulary.signals or b not in vocabulary.signals:
            return a == b
    elif isinstance(a, LISTS) and isinstance(b, LISTS):
        return len(a) == len(b) and evaluator.member_name("", a) == evaluator.member_name("", b)
    a, b = vocabulary.number(a), vocabulary.number(b)
    if isinstance(a, Term) or isinstance(b, Term):
        return combine("equal", a, b)
    return a == b or index_text(a, {}) == index_text(b, {})


def choose(evaluator: "Evaluator", test: Term, yes: Value, no: Value) -> Value:
    """An `if` whose test is known only during the run."""
    vocabulary = evaluator.vocabulary
    if isinstance(yes, LISTS) or isinstance(no, LISTS):
        raise Refusal("type", "an `if` that is decided during the run cannot choose a list")
    acts = [isinstance(side, Policy) or vocabulary.is_action(side) for side in (yes, no)]
    readable = [
        not act or isinstance(side, Term) or side in vocabulary.observations or side in vocabulary.signals
        for side, act in zip((yes, no), acts)
    ]
    number = combine("if", test, vocabulary.number(yes), vocabulary.number(no)) if all(readable) else None
    if number is not None and not all(acts):
        return number
    first, second = vocabulary.policy(yes).chances, vocabulary.policy(no).chances
    evaluator.spend(len(first) + len(second))
    chances = {key: combine("if", test, first.get(key, 0.0), second.get(key, 0.0)) for key in first | second}
    return Policy(chances, number)


def mixture(policies: Sequence[Policy]) -> Policy:
    parts = defaultdict(list)
    for policy in policies:
        for key, chance in policy.chances.items():
            parts[key].append(chance)
    return Policy({key: total(chances) if len(chances) > 1 else chances[0] for key, chances in parts.items()})
