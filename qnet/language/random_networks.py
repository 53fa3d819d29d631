"""`random question`: members drawn from pools of clauses, so that they are acyclic, grounded and bounded."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from qnet.graph.expressions import ONE, ZERO, Expr, apply, constant, leaf, reads_answers
from qnet.graph.network import Question
from qnet.language.clauses import Clauses
from qnet.language.findings import Refusal
from qnet.language.probabilities import probability
from qnet.language.values import LISTS, Term, Value, described, whole

T = TypeVar("T")
_ATTEMPTS = 20


def pool_readers(clauses: Clauses) -> dict[str, Callable[[Value], Any]]:
    evaluator = clauses.evaluator

    def pool(keyword: str) -> Callable[[Value], list]:
        def read(value: Value) -> list:
            convert = clauses.condition if keyword == "when" else clauses.readers[keyword]
            entries = [convert(item) for item in evaluator.paced(value if isinstance(value, LISTS) else [value])]
            if not entries:
                raise Refusal("random", "this pool is empty")
            exprs: list = [expr for entry in entries for expr in (entry or () if keyword == "when" else [entry])]
            if any(map(reads_answers, exprs)):
                help = "`compose` makes the drawn questions read each other, and never in a loop"
                raise Refusal("random", "a pool cannot read answers", help=help)
            if keyword in ("cumulant", "target") and ZERO in entries:
                raise Refusal("random", f"a `{keyword}` of 0 would leave a question with nothing to predict")
            return entries

        return read

    def compose(value: Value) -> float:
        if isinstance(chance := evaluator.vocabulary.number(value), Term):
            raise Refusal("type", f"expected a fixed probability, found {described(chance)}")
        return probability(evaluator, chance, "`compose`").value

    pools = {keyword: pool(keyword) for keyword in clauses.readers if keyword != "after"}
    return pools | {"seed": whole, "compose": compose}


def draw(pools: Mapping[str, Any], numbers: Sequence[int], spend: Callable[[float], None]) -> Iterator[Question]:
    """A nameless question for each of the provisional `numbers`. Each draw depends only on those before it."""
    # Python promises the sequence of `random()` for a seed, and that of no other method.
    uniform = random.Random(pools.get("seed", 0)).random

    def pick(items: Sequence[T]) -> T:
        return items[int(uniform() * len(items))]

    discounts = pools.get("discount") or pools.get("timescale")
    spend(len(pools.get("until", [0])) * len(discounts or [0]) * 10 + 20 * len(numbers))
    endings = {
        "target": [(u, g) for u in pools.get("until", [ONE]) if u != ZERO for g in discounts or [ONE]],
        "cumulant": [
            (u, g) for u in pools.get("until", [ZERO if discounts else ONE]) for g in discounts or [ONE] if _gap(u, g)
        ],
    }
    payments = [(keyword, expr) for keyword in endings for expr in pools.get(keyword, ())]
    if not payments:
        raise Refusal("random", "a random question needs a pool for `cumulant` or `target`")
    if "cumulant" in pools and not endings["cumulant"]:
        help = "add a `discount` below 1, or a fixed probability to `until`"
        raise Refusal("random", "nothing in the pools makes the sum of a cumulant sure to end", help=help)
    if "target" in pools and not endings["target"]:
        raise Refusal("random", "no `until` in the pool ever pays a target")

    def one(earlier: int) -> Question:
        keyword, payment = pick(payments)
        until, discount = pick(endings[keyword])
        if earlier and uniform() < pools.get("compose", 0):
            payment = leaf("answer", numbers[int(uniform() * earlier)])
            if keyword == "cumulant":  # an average, so that answers do not grow with each composition
                payment = apply("mul", constant(_gap(until, discount)), payment)
        question = Question(
            "", pick(pools.get("when", [None])), until=until, discount=ONE if until == ONE else discount
        )
        return question._replace(**{keyword: payment})

    drawn: set[tuple] = set()
    attempts = _ATTEMPTS
    for earlier in range(len(numbers)):
        for _ in range(attempts):
            question = one(earlier)
            if question[1:6] not in drawn:
                break
        else:
            attempts = 1  # the pools have run out of new questions
        drawn.add(question[1:6])
        yield question


def _gap(until: Expr, discount: Expr) -> float:
    """How far the continuation surely stays below 1."""
    least_until = until.value if until.op == "constant" else 0.0
    most_discount = discount.value if discount.op == "constant" else 1.0
    return round(1 - (1 - least_until) * most_discount, 12)
