"""Lowers one expression per question to one array expression.

Whatever reads only the action and observations becomes a table. The rest is grouped by shape, so the size of the
code follows the number of shapes and not the number of questions.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.arrays.program import Program
from qnet.arrays.values import ROWS, UNITS, Axis, Value, elementwise, join, lift, real, stop_gradient, where
from qnet.graph.algebra import Shape, shapes
from qnet.graph.expressions import Expr, evaluate, leaves
from qnet.graph.network import Symbols
from qnet.learners.memory import Frame

_LARGEST_TABLE = 1 << 18
_LONGEST_PRINTED_SUM = 8
_SYMBOL_LEAVES = ("previous_observation", "action", "observation")


class Step(NamedTuple):
    """A transition, from t to t+1."""

    before: Frame
    after: Frame
    answers: str = "answers"
    """The name under which the frames hold the answers."""

    def read(self, leaf: str) -> Value:
        name = leaf.removeprefix("previous_")
        frame = self.after if name == leaf else self.before
        if name == "answer":
            answers = stop_gradient(frame[self.answers])
            return where(frame["terminal"], 0.0, answers) if name == leaf else answers
        return frame["signals" if name == "signal" else name]


Column = Callable[[Step], Value]


def gather(program: Program, name: str, positions: NDArray[np.int64], axis: Axis) -> Callable[[Value], Value]:
    """The cheapest way to pick fixed positions from a vector."""
    if (positions == positions[0]).all():
        return lambda vector: vector.take(lift(int(positions[0])))
    if (np.diff(positions) == 1).all():
        return lambda vector: vector.part(int(positions[0]), axis)
    table = program.table(name, positions, axis)
    return lambda vector: vector.take(table[()])


class Lowering:
    def __init__(self, program: Program, symbols: Symbols) -> None:
        self.program = program
        self._counts = dict(
            zip(_SYMBOL_LEAVES, map(len, (symbols.observations, symbols.actions, symbols.observations)))
        )

    def column(self, name: str, exprs: Sequence[Expr], axis: Axis) -> Column:
        groups = shapes(exprs)
        tabled = [group for group in groups if self._reads_symbols_alone(group.template)]
        if not self._fits_a_table(self._symbols_read(tabled), axis):
            tabled = [group for group in tabled if not self._symbols_read([group])]
        in_table = set(map(id, tabled))
        table, groups = self._table(name, tabled, axis), [group for group in groups if id(group) not in in_table]
        if not groups:
            return table

        axes = [Axis(UNITS, f"{name} {k}", len(group.members)) for k, group in enumerate(groups)]
        parts = [(self._template(name, group.template, own), own) for group, own in zip(groups, axes)]
        members = np.concatenate([group.members for group in groups])
        if np.array_equal(members, np.arange(axis.size)):
            return lambda step: join([(part(step), own) for part, own in parts], axis)
        joined = Axis(UNITS, f"{name} computed", len(members))
        places = self.program.table(f"{name}_places", members, joined)
        return lambda step: (
            table(step) + join([(part(step), own) for part, own in parts], joined).scatter(places[()], axis)
        )

    @staticmethod
    def _reads_symbols_alone(template: Expr) -> bool:
        return all(leaf.op in (*_SYMBOL_LEAVES, "constant") for leaf in leaves(template))

    @staticmethod
    def _symbols_read(groups: Sequence[Shape]) -> list[str]:
        found = {leaf.op for group in groups for leaf in leaves(group.template)}
        return [leaf for leaf in _SYMBOL_LEAVES if leaf in found]

    def _fits_a_table(self, read: list[str], axis: Axis) -> bool:
        return not read or math.prod(self._counts[leaf] + 1 for leaf in read) * axis.size <= _LARGEST_TABLE

    def _table(self, name: str, groups: Sequence[Shape], axis: Axis) -> Column:
        """Row 0 of each symbol's axis stands for a missing symbol, and holds NaN for whatever needs it."""
        read = self._symbols_read(groups)
        rows = [Axis(ROWS, leaf, self._counts[leaf] + 1) for leaf in read]
        codes = dict(zip(read, np.indices([row.size for row in rows], sparse=True)))

        def indicator(leaf: Expr) -> Any:
            code = codes[leaf.op][..., None]
            return np.where(code == 0, np.nan, code == leaf.value + 1)

        numbers = np.zeros([each.size for each in (*rows, axis)])
        for group in groups:
            numbers[..., group.members] = evaluate(group.template, indicator)
        if not read and (numbers == numbers[0]).all() and numbers[0] in (0, 1):
            return lambda step: lift(float(numbers[0]))
        table = self.program.table(name, numbers, *rows, axis)
        return lambda step: table[tuple(step.read(leaf) + 1 for leaf in read)]

    def _template(self, name: str, template: Expr, axis: Axis) -> Column:
        whole = Shape(template, np.arange(axis.size))
        if self._reads_symbols_alone(template) and self._fits_a_table(self._symbols_read([whole]), axis):
            return self._table(name, [whole], axis)
        if not template.args:
            return self._leaf(name, template, axis)
        if template.op == "sum" and len(template.args) > _LONGEST_PRINTED_SUM:
            each_term = Axis(UNITS, f"{axis.name} terms", axis.size * len(template.args))
            terms = self.column(name, [_member(term, k) for term in template.args for k in range(axis.size)], each_term)
            owners = self.program.table(f"{name}_owners", np.tile(whole.members, len(template.args)), each_term)
            return lambda step: terms(step).scatter(owners[()], axis)
        args = [self._template(name, arg, axis) for arg in template.args]
        return lambda step: _operation(template.op, [arg(step) for arg in args])

    def _leaf(self, name: str, leaf: Expr, axis: Axis) -> Column:
        if leaf.op == "reward":
            return lambda step: step.read("reward")
        if leaf.op in _SYMBOL_LEAVES:
            symbols = self.program.table(f"{name}_symbols", leaf.value.astype(float), axis)
            return lambda step: where(step.read(leaf.op) < 0, math.nan, real(symbols[()].equals(step.read(leaf.op))))
        pick = gather(self.program, f"{name}_reads", leaf.value, axis)
        return lambda step: pick(step.read(leaf.op))


def _member(template: Expr, k: int) -> Expr:
    if template.args:
        return Expr(template.op, tuple(_member(arg, k) for arg in template.args))
    return Expr(template.op, (), template.value[k])


def _operation(op: str, args: list[Value]) -> Value:
    """As `graph.expressions.OPERATIONS`: the result is NaN exactly when it needs a missing value."""
    if op == "weigh":
        return where(args[0].equals(0.0), 0.0, args[0] * args[1])
    if op == "if":
        return _unless_missing(where(*args), args[:1])
    if op in ("sum", "min", "max"):
        result = args[0]
        for arg in args[1:]:
            result = elementwise("add" if op == "sum" else op, result, arg)
        return result if op == "sum" else _unless_missing(result, args[1:])
    result = real(elementwise(op, *args))
    return _unless_missing(result, args) if op in ("less", "less_equal", "equal") else result


def _unless_missing(result: Value, needs: list[Value]) -> Value:
    for need in needs:
        if not is_complete(need):
            result = where(need.equals(need), result, math.nan)
    return result


def is_complete(value: Value) -> bool:
    """Whether a value is known never to be missing."""
    is_table = value.op == "load" and value.detail.role == "table"
    return value.op == "constant" or (is_table and bool(np.isfinite(value.detail.initial).all()))
