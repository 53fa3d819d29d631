"""Prints a program as whole-array statements, for NumPy and JAX."""

import ast
import math
import string
from collections.abc import Sequence

from qnet.arrays.program import Block, Program, Statement, Store
from qnet.arrays.schedule import TRANSPARENT, schedule, walk
from qnet.arrays.values import Axis, Value
from qnet.printers.source import SourceWriter

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "floor_div": "//", "mod": "%"},
    **{"less": "<", "less_equal": "<=", "equal": "=="},
}
_FUNCTIONS = {"min": "{}.minimum", "max": "{}.maximum", "sigmoid": "_sigmoid"}


def _fuses(value: Value, user: Statement) -> bool:
    return not value.name


class NumPyPrinter:
    """The body of a `step` function in which `s` holds the state, `real` casts to its type and inputs are arguments."""

    library = "np"

    def __init__(self, program: Program, reserved: Sequence[str]) -> None:
        body, self.buffers = schedule(program, _fuses)
        inputs = [buffer.name for buffer in self.buffers if buffer.role == "input"]
        self.out = SourceWriter([*reserved, *inputs, "s", "real", "range", "int", "float", self.library], depth=1)
        self._names: dict[Value, str] = {}
        self._statements(body)

    def _line(self, code: str) -> None:
        # A round trip through Python's own parser drops the brackets that are not needed.
        self.out.line(ast.unparse(ast.parse(code)))

    def _statements(self, body: list[Statement]) -> None:
        for statement in body:
            if isinstance(statement, str):
                self.out.line("")
                self.out.line(f"# {statement}")
            elif isinstance(statement, Block):
                if statement.counter:
                    self._names[statement.counter] = self.out.fresh(statement.counter.name)
                self._block(statement, ast.unparse(ast.parse(self._code(statement.control))))
            elif isinstance(statement, Store):
                self._store(statement)
            else:
                code = self._snapshot(statement) if statement.op == "load" else self._code(statement)
                self._names[statement] = self.out.fresh(statement.name or "x")
                self._line(f"{self._names[statement]} = {code}")

    def _snapshot(self, load: Value) -> str:
        return self._code(load) + (".copy()" if load.axes else "")

    def _block(self, block: Block, control: str) -> None:
        with self.out.block(
            f"for {self._names[block.counter]} in range({control})" if block.counter else f"if {control}"
        ):
            self._statements(block.body)

    def _store(self, store: Store) -> None:
        target, index = f"s.{store.buffer.name}", ", ".join(map(self._code, store.index))
        value = self._aligned(store.value, store.buffer.axes_at(store.index))
        if store.buffer.axes:
            self._line(f"{target}[{index or '...'}] {'+=' if store.adds else '='} {value}")
        else:
            number = "real" if store.buffer.kind == "real" else "int"
            self._line(f"{target} = {number}({f'{target} + ' if store.adds else ''}{value})")

    def _aligned(self, value: Value, axes: Sequence[Axis]) -> str:
        """The value's code, with the new axes it needs to broadcast against `axes`."""
        relevant = axes[axes.index(value.axes[0]) :] if value.axes else ()
        if len(relevant) == len(value.axes):
            return self._code(value)
        return f"{self._code(value)}[{', '.join(':' if axis in value.axes else 'None' for axis in relevant)}]"

    def _filled(self, value: Value, axes: Sequence[Axis]) -> str:
        if tuple(axes) == value.axes:
            return self._code(value)
        code = f"real({value.detail})" if value.op == "constant" else self._aligned(value, axes)
        return f"{self.library}.broadcast_to({code}, {tuple(axis.size for axis in axes)})"

    def _load(self, value: Value) -> str:
        buffer = value.detail
        name = buffer.name if buffer.role == "input" else f"s.{buffer.name}"
        return f"{name}[{', '.join(map(self._code, value.args))}]" if value.args else name

    def _code(self, value: Value) -> str:
        if value in self._names:
            return self._names[value]
        xp, op = self.library, value.op
        if op == "constant":
            return f"({value.detail!r})" if math.isfinite(value.detail) else f"float('{value.detail}')"
        if op == "span":
            return ":"
        if op == "load":
            return self._load(value)
        if op == "sum":
            return self._sum(value)
        if op == "join":
            parts = [self._filled(part, (*value.axes[:-1], axis)) for part, axis in zip(value.args, value.detail)]
            return f"{xp}.concatenate([{', '.join(parts)}], axis=-1)"
        source = value.args[0]
        if op in TRANSPARENT:
            return self._code(source)
        if op == "expand":
            return self._filled(source, value.axes)
        if op == "rename":
            order = tuple(
                source.axes.index(value.detail[0] if axis == value.detail[1] else axis) for axis in value.axes
            )
            return self._code(source) + ("" if order == tuple(sorted(order)) else f".transpose{order}")
        leading = "..., " if len(source.axes) > 1 else ""
        if op == "part":
            return f"{self._code(source)}[{leading}{value.detail}:{value.detail + value.axes[-1].size}]"
        if op == "take":
            return f"{self._code(source)}[{leading}{self._code(value.args[1])}]"
        if op == "scatter":
            return f"_scatter({self._code(source)}, {self._code(value.args[1])}, {value.axes[-1].size})"
        args = [self._aligned(arg, value.axes) for arg in value.args]
        if op in _OPERATORS:
            return f"({args[0]} {_OPERATORS[op]} {args[1]})"
        if op == "where" and value.kind == "real" and source.op != "constant" and value.args[1].op == "constant":
            args[1] = f"real({args[1]})"  # two bare numbers would make a float64
        function = {"real": "real", "whole": "{}.int32"}.get(op) or _FUNCTIONS.get(op, "{}." + op)
        return f"{function.format(xp)}({', '.join(args)})"

    def _sum(self, value: Value) -> str:
        [body], axis = value.args, value.detail
        if body.op != "mul" or body in self._names:
            return f"{self._code(body)}.sum(axis={body.axes.index(axis)})"
        a, b = sorted(body.args, key=lambda factor: len(factor.axes))
        if a.axes == (axis,) and len(b.axes) <= 2:
            left, right = (a, b) if b.axes[0] == axis else (b, a)
            return f"({self._code(left)} @ {self._code(right)})"
        letters = dict(zip(body.axes, string.ascii_lowercase))
        left_axes, right_axes, kept = ("".join(map(letters.__getitem__, each.axes)) for each in (a, b, value))
        return f"{self.library}.einsum('{left_axes},{right_axes}->{kept}', {self._code(a)}, {self._code(b)})"


class JaxPrinter(NumPyPrinter):
    """The same statements without mutation: `s` is a private namespace whose arrays are replaced, never changed."""

    library = "jnp"

    def _snapshot(self, load: Value) -> str:
        return self._code(load)

    def _block(self, block: Block, control: str) -> None:
        written = dict.fromkeys(f"s.{each.buffer.name}" for each in walk(block.body) if isinstance(each, Store))
        carried = f"({', '.join(written)},)"
        name = self.out.fresh("repeat" if block.counter else "branch")
        arguments = f"{self._names[block.counter]}, carried" if block.counter else "carried"
        with self.out.block(f"def {name}({arguments})"):
            self._line(f"{carried} = carried")
            self._statements(block.body)
            self._line(f"return {carried}")
        call = (
            f"fori_loop(0, {control}, {name}" if block.counter else f"cond(({control}) != 0, {name}, lambda same: same"
        )
        self._line(f"{carried} = jax.lax.{call}, {carried})")

    def _store(self, store: Store) -> None:
        target, index = f"s.{store.buffer.name}", ", ".join(map(self._code, store.index))
        value = self._aligned(store.value, store.buffer.axes_at(store.index))
        self._line(f"{target} = {target}.at[{index or '...'}].{'add' if store.adds else 'set'}({value})")
