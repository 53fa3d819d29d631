"""What the value of each clause becomes."""

from collections.abc import Callable
from typing import Any

from qnet.graph.expressions import Expr
from qnet.language import probabilities
from qnet.language.chains import When, check_count
from qnet.language.evaluator import Evaluator
from qnet.language.findings import Refusal
from qnet.language.values import LISTS, Term, Value, Word, described, whole


class Clauses:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self._conditions: dict[Value, When] = {Word.BEHAVIOUR: None}
        self.readers: dict[str, Callable[[Value], Any]] = {
            "when": self.when,
            "cumulant": self.amount,
            "target": self.amount,
            "until": self.until,
            "discount": self.discount,
            "timescale": self.timescale,
            "after": self.after,
        }

    def when(self, value: Value) -> When | list[When]:
        if not isinstance(value, LISTS):
            return self.condition(value)
        if not value:
            raise Refusal("chain", "`when` needs at least one action, but this list is empty")
        self.evaluator.spend(len(value))
        return list(map(self.condition, value))

    def condition(self, value: Value) -> When:
        if isinstance(value, LISTS) or value not in self._conditions:
            policy = self.evaluator.vocabulary.policy(value)
            self._conditions[value] = probabilities.condition(self.evaluator, policy)
        return self._conditions[value]

    def amount(self, value: Value) -> Expr:
        return probabilities.amount(self.evaluator, value)

    def until(self, value: Value) -> Expr:
        return probabilities.probability(self.evaluator, self.evaluator.vocabulary.number(value), "`until`")

    def discount(self, value: Value) -> Expr:
        return probabilities.probability(self.evaluator, self.evaluator.vocabulary.number(value), "a discount")

    def timescale(self, value: Value) -> Expr:
        steps = self.evaluator.vocabulary.number(value)
        if isinstance(steps, Term) or steps < 1:
            raise Refusal(
                "number", f"a time scale is a fixed number of steps, at least 1, but this is {described(steps)}"
            )
        return self.discount(1 - 1 / steps)

    def after(self, value: Value) -> int:
        steps = whole(value)
        if steps < 1:
            raise Refusal("chain", f"`after` needs at least 1 step, but this is {steps:g}")
        check_count(steps)
        return steps
