"""Interval arithmetic on arrays, which also bounds how far a value moves when the answers in it do."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qnet.graph.expressions import Expr

COMPARISONS = frozenset({"less", "less_equal", "equal"})


class Interval(NamedTuple):
    low: Any
    high: Any
    moves: Mapping[int, Any] = {}
    """The most that the value changes is the sum of these shares, one for each leaf that is being varied."""

    @property
    def size(self) -> Any:
        return np.maximum(-self.low, self.high)


UNKNOWN = Interval(-np.inf, np.inf)
CHANCE = Interval(0.0, 1.0)


def interval(expr: Expr, read: Callable[[Expr], Interval], outcomes: Mapping[int, Any] = {}) -> Interval:
    """Bounds of `expr`, given those of its leaves and, by `id`, the outcomes to assume for open comparisons."""
    if not expr.args:
        return read(expr)
    result = _RULES[expr.op](*[interval(arg, read, outcomes) for arg in expr.args])
    if id(expr) in outcomes:
        outcome = np.clip(outcomes[id(expr)], result.low, result.high)
        return Interval(outcome, outcome, result.moves)
    return result


def times(a: Any, b: Any) -> Any:
    """A product in which 0 · ∞ is 0, since an infinite bound stands for some finite number."""
    product = np.multiply(a, b)
    return np.where(np.isnan(product), 0.0, product)


def scaled(moves: Mapping[int, Any], slope: Any) -> dict[int, Any]:
    return {key: times(share, slope) for key, share in moves.items()}


def added(*parts: Mapping[int, Any]) -> dict[int, Any]:
    total: dict[int, Any] = {}
    for part in parts:
        for key, share in part.items():
            total[key] = total[key] + share if key in total else share
    return total


def _largest(parts: Sequence[Mapping[int, Any]]) -> dict[int, Any]:
    """The moves of a value that is always one of several: those of whichever moves most."""
    if not any(parts):
        return {}
    winner = np.argmax(np.broadcast_arrays(*[sum(part.values()) for part in parts]), axis=0)
    return added(*[scaled(part, winner == position) for position, part in enumerate(parts)])


def _hull(values: Sequence[Any], moves: Mapping[int, Any]) -> Interval:
    return Interval(functools.reduce(np.minimum, values), functools.reduce(np.maximum, values), moves)


def _either(test: Any, yes: Interval, no: Interval) -> Interval:
    moves = added(scaled(yes.moves, test), scaled(no.moves, np.logical_not(test)))
    return Interval(np.where(test, yes.low, no.low), np.where(test, yes.high, no.high), moves)


def _jumps(low: Any, high: Any, *args: Interval) -> Interval:
    """A step function has no finite slope, unless it stays on one step."""
    return Interval(low, high, scaled(added(*[arg.moves for arg in args]), np.where(low == high, 0.0, np.inf)))


def _sum(*terms: Interval) -> Interval:
    low, high = sum(term.low for term in terms), sum(term.high for term in terms)
    return Interval(np.fmax(low, -np.inf), np.fmin(high, np.inf), added(*[term.moves for term in terms]))


def _mul(a: Interval, b: Interval) -> Interval:
    moves = added(scaled(a.moves, b.size), scaled(b.moves, a.size)) if a.moves or b.moves else {}
    return _hull([times(x, y) for x in _ends(a) for y in _ends(b)], moves)


def _ends(x: Interval) -> tuple[Any, ...]:
    return (x.low,) if x.low is x.high else (x.low, x.high)


def _reciprocal(x: Interval) -> Interval:
    one_sided = ((x.low >= 0) & (x.high > 0)) | ((x.high <= 0) & (x.low < 0))
    low = np.where(one_sided & (x.high != 0), np.divide(1, x.high), -np.inf)
    high = np.where(one_sided & (x.low != 0), np.divide(1, x.low), np.inf)
    return Interval(low, high, scaled(x.moves, np.maximum(-low, high) ** 2))


def _abs(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0.0), x.size, x.moves)


def _pow(x: Interval, power: Interval) -> Interval:
    whole = (power.low == power.high) & (power.low == np.floor(power.low))
    odd = whole & (power.low % 2 == 1)
    # A negative number has only whole powers: an odd one keeps its sign, and one that varies may or may not.
    magnitude = _abs(x)
    bases, powers = (magnitude.low, magnitude.high), _ends(power)
    plain = _hull([np.power(base, exponent) for base in bases for exponent in powers], {})
    rising = Interval(np.power(x.low, power.low), np.power(x.high, power.low))
    signed = (x.low < 0) & (odd | (power.low != power.high))
    result = _either(signed, _either(odd & (power.low > 0), rising, Interval(-plain.high, plain.high)), plain)
    if not (x.moves or power.moves):
        return result
    by_base = times(power.size, _hull([np.power(base, exponent - 1) for base in bases for exponent in powers], {}).high)
    by_power = np.where(x.low < 0, np.inf, times(plain.high, _log(magnitude).size))
    return result._replace(moves=added(scaled(x.moves, by_base), scaled(power.moves, by_power)))


def _rising(function: Callable[[Any], Any], slope: Callable[[Interval], Any], least: float = -np.inf) -> Any:
    def rule(x: Interval) -> Interval:
        x = Interval(np.maximum(x.low, least), np.maximum(x.high, least), x.moves)
        return Interval(function(x.low), function(x.high), scaled(x.moves, slope(x)))

    return rule


_log = _rising(np.log, lambda x: 1 / x.low, least=0.0)


def _sin(x: Interval) -> Interval:
    def passes(angle: float) -> Any:
        return np.ceil((x.low - angle) / (2 * np.pi)) <= np.floor((x.high - angle) / (2 * np.pi))

    ends = _hull([np.sin(x.low), np.sin(x.high)], {})
    return Interval(np.where(passes(-np.pi / 2), -1.0, ends.low), np.where(passes(np.pi / 2), 1.0, ends.high), x.moves)


def _equal(a: Interval, b: Interval) -> Interval:
    return _jumps(1.0 * ((a.low == b.high) & (a.high == b.low)), 1.0 * ((a.low <= b.high) & (b.low <= a.high)), a, b)


def _if(test: Interval, yes: Interval, no: Interval) -> Interval:
    both = _hull(
        [yes.low, yes.high, no.low, no.high], added(_largest([yes.moves, no.moves]), scaled(test.moves, np.inf))
    )
    return _either((test.low > 0) | (test.high < 0), yes, _either(test.size == 0, no, both))


def _extreme(pick: Callable[[Any, Any], Any]) -> Any:
    def rule(*terms: Interval) -> Interval:
        lows, highs, moves = zip(*terms)
        return Interval(functools.reduce(pick, lows), functools.reduce(pick, highs), _largest(moves))

    return rule


_RULES: dict[str, Callable[..., Interval]] = {
    "sum": _sum,
    "mul": _mul,
    "weigh": _mul,
    "div": lambda a, b: _mul(a, _reciprocal(b)),
    "pow": _pow,
    "less": lambda a, b: _jumps(1.0 * (a.high < b.low), 1.0 * (a.low < b.high), a, b),
    "less_equal": lambda a, b: _jumps(1.0 * (a.high <= b.low), 1.0 * (a.low <= b.high), a, b),
    "equal": _equal,
    "if": _if,
    "min": _extreme(np.minimum),
    "max": _extreme(np.maximum),
    "abs": _abs,
    "exp": _rising(np.exp, lambda x: np.exp(x.high)),
    "log": _log,
    "sqrt": _rising(np.sqrt, lambda x: 0.5 / np.sqrt(x.low), least=0.0),
    "tanh": _rising(np.tanh, lambda x: 1 - np.tanh(_abs(x).low) ** 2),
    "sin": _sin,
    "cos": lambda x: _sin(Interval(x.low + np.pi / 2, x.high + np.pi / 2, x.moves)),
    "floor": lambda x: _jumps(np.floor(x.low), np.floor(x.high), x),
}
