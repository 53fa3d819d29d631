"""Reverse-mode differentiation. Its results are ordinary values, so they can be differentiated again."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from qnet.arrays.values import UNITS, Axis, Value, join, lift, make, real, split, where

# The part of the cotangent g that goes to each operand, given the result y.
_ELEMENTWISE: dict[str, Callable[..., Sequence[Value | None]]] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, g * -1.0),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, g * y / b * -1.0),
    "max": lambda g, y, a, b: (where(a > b, g, 0.0), where(a > b, 0.0, g)),
    "min": lambda g, y, a, b: (where(a < b, g, 0.0), where(a < b, 0.0, g)),
    "where": lambda g, y, test, a, b: (None, where(test, g, 0.0), where(test, 0.0, g)),
    "sigmoid": lambda g, y, a: (g * (y * (1.0 - y)),),
    "tanh": lambda g, y, a: (g * (1.0 - y * y),),
    "expand": lambda g, y, a: (g,),
    "known": lambda g, y, stored, derivation: (None, g),
}


def _padded(g: Value, y: Value, whole: Value) -> Sequence[Value]:
    start, inner, outer = y.detail, y.axes[-1], whole.axes[-1]
    before, after = Axis(UNITS, "before", start), Axis(UNITS, "after", outer.size - start - inner.size)
    parts = [(lift(0.0), before), (g, inner), (lift(0.0), after)]
    return (join([part for part in parts if part[1].size], outer),)


def _put_back(g: Value, y: Value, whole: Value, index: Value) -> Sequence[Value | None]:
    axis = whole.axes[-1]
    if index.axes or not y.program:
        return g.scatter(index, axis), None
    positions = y.program.table("position", np.arange(axis.size, dtype=float), axis)[()]
    return where(positions.equals(index), g, 0.0), None


def _unjoined(g: Value, y: Value, *parts: Value) -> Sequence[Value]:
    shares = split(g.expand(y.axes[-1]), y.detail)
    return [
        share.sum(*(axis for axis in (*y.axes[:-1], own) if axis not in part.axes))
        for share, own, part in zip(shares, y.detail, parts)
    ]


_STRUCTURAL: dict[str, Callable[..., Sequence[Value | None]]] = {
    "sum": lambda g, y, a: (g,),
    "rename": lambda g, y, a: (g.rename(*y.detail[::-1]),),
    "take": _put_back,
    "scatter": lambda g, y, a, index: (g.expand(y.axes[-1]).take(index), None),
    "part": _padded,
    "join": _unjoined,
}


def _differentiable_args(value: Value) -> tuple[Value, ...]:
    if value.kind != "real" or value.op in ("stop", "load"):
        return ()
    return value.args[1:] if value.op in ("known", "where") else value.args


def ancestors(outputs: Iterable[Value], stops: Collection[Value] = ()) -> list[Value]:
    """Everything that a gradient can reach from the outputs, operands first."""
    order: dict[Value, None] = {}
    pending = [(output, False) for output in outputs]
    while pending:
        value, expanded = pending.pop()
        if expanded or value in stops:
            order[value] = None
        elif value not in order:
            pending += [(value, True), *((arg, False) for arg in _differentiable_args(value))]
    return list(order)


def pull_back(seeds: Sequence[tuple[Value, Value]], inputs: Collection[Value]) -> dict[Value, Value]:
    """The cotangent of each input that the outputs depend on, given (output, cotangent) pairs.

    An axis that a cotangent has and its output lacks is carried along, so one pass can give a whole Jacobian.
    """
    stops = set(inputs)
    order = ancestors((output for output, _ in seeds), stops)
    active = set(stops)
    for value in order:
        if not active.isdisjoint(_differentiable_args(value)):
            active.add(value)

    cotangents: dict[Value, Value] = {}
    stand_ins: dict[Value, Value] = {}
    for output, seed in seeds:
        cotangents[output] = cotangents.get(output, 0.0) + real(seed)
    for value in reversed(order):
        if value in stops or value not in active or value not in cotangents:
            continue
        if value.op == "known":
            stand_ins[value.args[1]] = value
        if value.op in _ELEMENTWISE:
            parts = _ELEMENTWISE[value.op](cotangents[value], stand_ins.get(value, value), *value.args)
        else:
            parts = _STRUCTURAL[value.op](cotangents[value], value, *value.args)
        for arg, part in zip(value.args, parts):
            if part is not None and arg in active:
                spread = [axis for axis in value.axes if axis not in arg.axes] if value.op in _ELEMENTWISE else []
                cotangents[arg] = cotangents.get(arg, 0.0) + part.sum(*spread)
    return {value: cotangents[value] for value in inputs if value in cotangents}


def push_forward(outputs: Sequence[Value], tangents: Mapping[Value, Value]) -> list[Value]:
    """How the outputs change when the inputs move along their tangents: the transpose of `pull_back`."""
    probes = [make("probe", (output,), output.axes, "whole", object()) for output in outputs]
    probes = [real(probe) for probe in probes]
    cotangents = pull_back(list(zip(outputs, probes)), tangents)
    changes = pull_back([(each.expand(*value.axes), tangents[value]) for value, each in cotangents.items()], probes)
    return [changes.get(probe, lift(0.0)) for probe in probes]
