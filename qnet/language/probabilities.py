"""Checking clauses whose values depend on the step, by trying them on every kind of step."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qnet.graph.expressions import ONE, ZERO, Expr, apply, evaluate, leaves
from qnet.graph.network import Behaviour
from qnet.language.evaluator import Evaluator
from qnet.language.findings import Refusal
from qnet.language.limits import MOST_MODES
from qnet.language.operators import total
from qnet.language.values import (
    ACTION,
    COMPARISONS,
    CONTINUOUS,
    EARLIER,
    PARTIAL,
    REWARD,
    Number,
    Option,
    Policy,
    Term,
    Value,
    earlier,
    expr_of,
    is_probability,
)

_TOLERANCE = 1e-6
_SAMPLES = 64
_DISCRETE = ("action", "previous_observation", "observation")


class _Trial:
    """An expression's values for each action and observation that it tells apart, and for samples of the rest."""

    def __init__(self, evaluator: Evaluator, expr: Expr) -> None:
        found = list(leaves(expr))
        symbols = evaluator.vocabulary.symbols
        self.names = dict(zip(_DISCRETE, (symbols.actions, symbols.observations, symbols.observations)))
        self.cases: dict[str, list[int]] = {}
        for kind, names in self.names.items():
            if mentioned := {leaf.value for leaf in found if leaf.op == kind}:
                other = next((i for i in range(len(names)) if i not in mentioned), min(mentioned))
                self.cases[kind] = sorted(mentioned | {other})
        continuous = dict.fromkeys(leaf for leaf in found if leaf.op not in ("constant", *_DISCRETE))
        shape = [*map(len, self.cases.values()), _SAMPLES if continuous else 1]
        evaluator.spend(50 + len(found) * (5 + np.prod(shape, dtype=float) / 50) + np.prod(shape, dtype=float))
        marks = [0.0, 0.5, 1.0] + [leaf.value + d for leaf in found if leaf.op == "constant" for d in (-1, 0, 1)]
        draw = random.Random(0).random
        samples = {leaf: np.array([marks[int(draw() * len(marks))] for _ in range(_SAMPLES)]) for leaf in continuous}
        grids = dict(zip(self.cases, np.ix_(*self.cases.values(), [0])))
        result = evaluate(expr, lambda leaf: samples[leaf] if leaf in samples else grids[leaf.op] == leaf.value)
        self.values = np.broadcast_to(result, shape)

    def example(self, wrong: NDArray[np.bool_]) -> str:
        """The first wrong value, and when it comes."""
        where = np.unravel_index(np.argmax(wrong), wrong.shape)
        phrases = {"action": "after", "previous_observation": "from", "observation": "on seeing"}
        case = [f"{phrases[kind]} `{self.names[kind][self.cases[kind][i]]}`" for kind, i in zip(self.cases, where)]
        return " ".join([f"{self.values[where]:.7g}", *case])


def _is_stepwise(expr: Expr) -> bool:
    """Whether signals, rewards and answers reach it only through comparisons."""
    if expr.args:
        return expr.op in COMPARISONS or all(map(_is_stepwise, expr.args))
    return expr.op == "constant" or expr.op in _DISCRETE


def probability(evaluator: Evaluator, number: Number, what: str) -> Expr:
    """Refuse what can be seen to leave [0, 1], and clip what only the run can tell."""
    expr = expr_of(number)
    if not isinstance(number, Term):
        if not 0 <= number <= 1:
            raise Refusal("probability", f"{what} must be between 0 and 1, but this is {number:.15g}")
        return expr
    evaluator.spend(number.size)
    if is_probability(expr):
        return expr
    trial, exact = _Trial(evaluator, expr), _is_stepwise(expr)
    wrong = ~(np.abs(trial.values - 0.5) <= 0.5 + 1e-12)
    if exact and wrong.any():
        raise Refusal("probability", f"{what} must be between 0 and 1, but this can be {trial.example(wrong)}")
    return expr if exact else apply("min", apply("max", expr, ZERO), ONE)


def amount(evaluator: Evaluator, value: Value) -> Expr:
    """A cumulant or a target."""
    number = evaluator.vocabulary.number(value)
    if isinstance(number, Term):
        evaluator.spend(number.size)
        if number.reads & PARTIAL and not number.reads & CONTINUOUS:
            trial = _Trial(evaluator, number.expr)
            if (wrong := ~np.isfinite(trial.values)).any():
                raise Refusal("number", f"this must be a finite number, but it is {trial.example(wrong)}")
    return expr_of(number)


def _chances(evaluator: Evaluator, chances: Sequence[Number]) -> list[Expr]:
    evaluator.spend(len(chances))
    exprs = [probability(evaluator, chance, "a probability") for chance in chances]
    whole = total(chances)
    if isinstance(whole, Term):
        trial = _Trial(evaluator, whole.expr)
        if (wrong := np.abs(trial.values - 1) > _TOLERANCE).any():
            raise Refusal("probability", f"these probabilities must add up to 1, but can give {trial.example(wrong)}")
    elif abs(whole - 1) > _TOLERANCE:
        help = "write a third as `1/3`" if abs(whole - 1) < 0.02 else ""
        raise Refusal("probability", f"these probabilities must add up to 1, but give {whole:.7g}", help=help)
    return exprs


def _reads(numbers: Sequence[Number], what: int) -> bool:
    return any(isinstance(number, Term) and number.reads & what for number in numbers)


def condition(evaluator: Evaluator, policy: Policy) -> tuple[Expr, ...]:
    """The `when` of a question."""
    if any(isinstance(key, Option) for key in policy.chances):
        help = "give the question an `until` clause"
        raise Refusal("type", "only the behaviour can have `until` among its probabilities", help=help)
    chances = [policy.chances.get(action, 0.0) for action in range(len(evaluator.vocabulary.actions))]
    for bit, name in ((ACTION, "action"), (REWARD, "reward"), (EARLIER, "prev")):
        if _reads(chances, bit):
            help = "`when` chooses the action, from the observation, signals and answers before it"
            raise Refusal("time", f"`when` cannot read `{name}`", help=help)
    return tuple(map(earlier, _chances(evaluator, chances)))


def behaviour(evaluator: Evaluator, value: Value) -> Behaviour:
    """Each option is a mode, and the single actions together are one more."""
    vocabulary = evaluator.vocabulary
    policy = vocabulary.policy(value)
    seen = np.arange(max(1, len(vocabulary.observations)))
    actions = range(len(vocabulary.actions))

    def table(numbers: Sequence[Number], check: bool = True) -> NDArray[np.float64]:
        if _reads(numbers, CONTINUOUS | ACTION | EARLIER):
            raise Refusal("time", "the behaviour can read only the latest observation")
        exprs = _chances(evaluator, numbers) if check else [probability(evaluator, numbers[0], "`until`")]
        evaluator.spend(len(exprs) * (10 + len(seen)))
        columns = [np.broadcast_to(evaluate(expr, lambda leaf: seen == leaf.value), seen.shape) for expr in exprs]
        return np.clip(np.stack(columns, axis=1), 0, 1)

    options = [key for key in policy.chances if isinstance(key, Option)]
    if len(options) > MOST_MODES:
        raise Refusal("limit", f"the behaviour passes the limit of {MOST_MODES:,} choices with `until`")
    if any(isinstance(key, Option) for option in options for key in option.policy.chances):
        raise Refusal("type", "one `until` of the behaviour cannot stand inside another")
    first = table([policy.chances.get(key, 0.0) for key in (*actions, *options)])
    single = first[:, : len(actions)]
    pick = np.column_stack([single.sum(axis=1), first[:, len(actions) :]])
    act = [np.where(pick[:, :1] > 0, single, 1.0)]
    stop = [np.ones(len(seen))]
    for option in options:
        act.append(table([option.policy.chances.get(action, 0.0) for action in actions]))
        stop.append(table([option.stop], check=False)[:, 0])
    used = pick.any(axis=0)
    pick, acts = pick[:, used], np.array(act)[used]
    return Behaviour(pick / pick.sum(1, keepdims=True), acts / acts.sum(2, keepdims=True), np.array(stop)[used])
