"""The built-in functions."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from qnet.language.findings import Refusal
from qnet.language.operators import arithmetic, junction, mixture, total
from qnet.language.values import (
    ACTION,
    EARLIER,
    LISTS,
    REWARD,
    Number,
    Policy,
    Term,
    Value,
    Word,
    balanced,
    check_items,
    combine,
    earlier,
    finite,
    listed,
    whole,
)

if TYPE_CHECKING:
    from qnet.language.evaluator import Evaluator


class Function(NamedTuple):
    usage: str
    work_out: Callable[..., Value]
    fewest: int = 1
    most: float = 1


def call(evaluator: "Evaluator", name: str, arguments: list[Value]) -> Value:
    function = FUNCTIONS[name]
    if not function.fewest <= len(arguments) <= function.most:
        count = f"{len(arguments)} argument{'' if len(arguments) == 1 else 's'}"
        raise Refusal("type", f"`{name}` cannot take {count}", help=f"write `{function.usage}`")
    return function.work_out(evaluator, *arguments)


def _elementwise(op: str, evaluator: "Evaluator", x: Value) -> Number:
    evaluator.spend(10)
    return combine(op, evaluator.vocabulary.number(x))


def _items(evaluator: "Evaluator", arguments: Sequence[Value]) -> Sequence[Value]:
    items = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], LISTS) else arguments
    evaluator.spend(len(items))
    return items


def _reduce(name: str, evaluator: "Evaluator", *arguments: Value) -> Number:
    numbers = list(map(evaluator.vocabulary.number, _items(evaluator, arguments)))
    if name == "sum":
        return total(numbers)
    if not numbers and name != "product":
        raise Refusal("type", f"an empty list has no `{name}`")
    if name == "mean":
        return arithmetic("/", total(numbers), float(len(numbers)))
    if Term not in map(type, numbers):
        return finite(float({"min": min, "max": max, "product": math.prod}[name](numbers)))  # type: ignore[operator]
    return balanced("mul", numbers) if name == "product" or len(numbers) == 1 else combine(name, *numbers)


def _junction(any_of: bool, evaluator: "Evaluator", *arguments: Value) -> Number:
    return junction(list(map(evaluator.vocabulary.condition, _items(evaluator, arguments))), any_of=any_of)


def _clip(evaluator: "Evaluator", x: Value, low: Value, high: Value) -> Number:
    return _reduce("min", evaluator, _reduce("max", evaluator, x, low), high)


def _ceil(evaluator: "Evaluator", x: Value) -> Number:
    return arithmetic("*", -1.0, combine("floor", arithmetic("*", -1.0, evaluator.vocabulary.number(x))))


def _round(evaluator: "Evaluator", x: Value) -> Number:
    return combine("floor", total([evaluator.vocabulary.number(x), 0.5]))


def _previous(evaluator: "Evaluator", x: Value) -> Number:
    number = Term(None, ACTION) if x is Word.ACTION else evaluator.vocabulary.number(x)  # type: ignore[arg-type]
    if not isinstance(number, Term):
        return number
    if number.reads & (ACTION | REWARD):
        name = "action" if number.reads & ACTION else "reward"
        help = "a question sees one step: only observations, signals and answers have a value before it"
        raise Refusal("time", f"`prev` cannot read `{name}`", help=help)
    if number.reads & EARLIER:
        raise Refusal("time", "`prev` cannot be nested", help="a question sees one step, from t to t+1")
    evaluator.spend(number.size)
    return Term(earlier(number.expr), number.reads | EARLIER, number.size, number.depth)


def _paths(evaluator: "Evaluator", items: Value, *ends: Value) -> list:
    steps, shortest, longest = listed(items), whole(ends[0]) if len(ends) == 2 else 1, whole(ends[-1])
    if min(shortest, longest) < 0:
        raise Refusal("number", "the length of a path cannot be negative")
    lengths = range(shortest, (longest if steps else 0) + 1)
    count = 0
    for length in lengths:
        paths = len(steps) ** min(length, 64)
        check_items(count := count + paths, "this list of paths")
        evaluator.spend(paths * length / 4)
    return [list(path) for length in lengths for path in itertools.product(steps, repeat=length)]


def _reverse(evaluator: "Evaluator", items: Value) -> Value:
    evaluator.spend(len(listed(items)))
    return items[::-1]


def _uniform(evaluator: "Evaluator", *arguments: Value) -> Policy:
    actions = _items(evaluator, arguments)
    if not actions:
        raise Refusal("type", "`uniform` needs at least one action")
    return mixture([Policy({evaluator.vocabulary.action(action): 1 / len(actions)}) for action in actions])


FUNCTIONS = {
    **{
        op: Function(f"{op}(x)", partial(_elementwise, op))
        for op in ("abs", "exp", "log", "sqrt", "tanh", "sin", "cos", "floor")
    },
    **{
        name: Function(f"{name}(list)", partial(_reduce, name), most=math.inf)
        for name in ("sum", "product", "mean", "min", "max")
    },
    "all": Function("all(list)", partial(_junction, False), most=math.inf),
    "any": Function("any(list)", partial(_junction, True), most=math.inf),
    "ceil": Function("ceil(x)", _ceil),
    "round": Function("round(x)", _round),
    "clip": Function("clip(x, low, high)", _clip, 3, 3),
    "prev": Function("prev(x)", _previous),
    "len": Function("len(list)", lambda evaluator, items: float(len(listed(items)))),
    "reverse": Function("reverse(list)", _reverse),
    "paths": Function("paths(list, longest)", _paths, 2, 3),
    "uniform": Function("uniform(actions)", _uniform, most=math.inf),
}
