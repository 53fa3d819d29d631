"""Prints a program as whole-array statements, for NumPy and JAX."""

import ast
import math
import string
from collections.abc import Sequence
from typing import cast

from qnet.arrays.program import Block, Program, Statement, Store
from qnet.arrays.schedule import TRANSPARENT, schedule, walk
from qnet.arrays.values import Axis, Value, lift
from qnet.printers.source import SourceWriter

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "floor_div": "//", "mod": "%"},
    **{"less": "<", "less_equal": "<=", "equal": "=="},
}
_FUNCTIONS = {"min": "{}.minimum", "max": "{}.maximum", "sigmoid": "_sigmoid", "real": "real", "whole": "{}.int32"}
# What to call a value that no rule has named.
_RESULTS = {
    **{"add": "total", "sum": "total", "sub": "difference", "mul": "product", "div": "quotient", "where": "chosen"},
    **{"join": "joined", "take": "picked", "scatter": "gathered", "min": "bounded", "max": "bounded"},
    **{"real": "number"},
}
_BUILT_IN = ("s", "real", "range", "int", "min", "max", "inf", "nan")
_WIDTH = 110


def _fuses(value: Value, user: Statement) -> bool:
    return not value.name


def tidy(number: float) -> str:
    """Without the noise of binary arithmetic: 1 − 0.9 is 0.1."""
    return f"{number:.15g}"


def _is_view(value: Value) -> bool:
    return bool(value.axes) and (value.op in ("load", "expand") or (value.op == "take" and not value.args[1].axes))


def _wrapped(node: ast.expr, width: int) -> list[str]:
    """An expression on as many lines as it needs, broken between the arguments of a call or before operators."""
    code = ast.unparse(node)
    if len(code) <= width:
        return [code]
    if isinstance(node, ast.Call) and not node.keywords:
        parts = [line for arg in node.args for line in ("\n".join(_wrapped(arg, width - 5)) + ",").split("\n")]
        return [f"{ast.unparse(node.func)}(", *(f"    {line}" for line in parts), ")"]
    if not isinstance(node, ast.BinOp):
        return [code]
    terms, hole = [], ast.Name("_")
    while True:
        terms.append(ast.unparse(ast.BinOp(hole, node.op, node.right)).removeprefix("_ "))
        if not all(
            isinstance(each, ast.BinOp) and isinstance(each.op, ast.Add | ast.Sub) for each in (node, node.left)
        ):
            break
        node = cast(ast.BinOp, node.left)
    first = ast.unparse(ast.BinOp(node.left, node.op, hole)).rsplit(" ", 2)[0]
    return ["(", *(f"    {term}" for term in [first, *terms[::-1]]), ")"]


class NumPyPrinter:
    """The body of a `step` function in which `s` holds the state, `real` casts to its type and inputs are arguments."""

    library = "np"

    def __init__(self, program: Program, reserved: Sequence[str]) -> None:
        body, self.buffers = schedule(program, _fuses)
        inputs = [buffer.name for buffer in self.buffers if buffer.role == "input"]
        self.out = SourceWriter([*reserved, *inputs, *_BUILT_IN, self.library], depth=1)
        self._names: dict[Value, str] = {}
        self._stored_as = {
            each.value: each.buffer.name.removeprefix("recent_")
            for each in walk(body)
            if isinstance(each, Store) and not each.adds
        }
        self._statements(body)

    def _line(self, code: str) -> None:
        # A round trip through Python's own parser drops the brackets that are not needed.
        [statement] = ast.parse(code).body
        code = ast.unparse(statement)
        if len(code) > _WIDTH and isinstance(statement, ast.Assign | ast.AugAssign):
            head = code.partition("= ")[0] + "= "
            code = head + "\n".join(_wrapped(statement.value, _WIDTH - len(head)))
        for line in code.split("\n"):
            self.out.line(line)

    def _statements(self, body: list[Statement]) -> None:
        for statement in body:
            if isinstance(statement, str):
                if self.out.lines and self.out.lines[-1] and not self.out.lines[-1].endswith(":"):
                    self.out.line("")
                self.out.line(f"# {statement}")
            elif isinstance(statement, Block):
                if statement.counter:
                    self._names[statement.counter] = self.out.fresh(statement.counter.name)
                self._block(statement, ast.unparse(ast.parse(self._code(statement.control))))
            elif isinstance(statement, Store):
                self._store(statement)
            else:
                code = self._snapshot(statement) if _is_view(statement) else self._code(statement)
                self._names[statement] = self.out.fresh(self._stem(statement))
                self._line(f"{self._names[statement]} = {code}")

    def _stem(self, value: Value) -> str:
        if name := value.name or self._stored_as.get(value):
            return name
        if value.op == "load":
            return value.detail.name
        if value.kind == "whole":
            return (
                f"{value.args[0].name.removesuffix('_then')}_row" if value.args[0].name.endswith("_then") else "index"
            )
        return "test" if value.kind == "flag" else _RESULTS.get(value.op, f"{value.op}_result")

    def _snapshot(self, view: Value) -> str:
        return f"{self._code(view)}.copy()"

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
        code = f"real{self._code(value)}" if value.op == "constant" else self._aligned(value, axes)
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
            return f"({value.detail if value.kind == 'whole' else float(tidy(value.detail))})"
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
        return self._elementwise(value)

    def _elementwise(self, value: Value) -> str:
        op, args = value.op, [self._aligned(arg, value.axes) for arg in value.args]
        if op in _OPERATORS:
            return self._operator(value, args)
        if op == "where" and value.kind == "real" and all(arg.op == "constant" for arg in value.args[1:]):
            args[1] = f"real({args[1]})"  # two bare numbers would make a float64
        return self._plain(value, args) or f"{_FUNCTIONS.get(op, '{}.' + op).format(self.library)}({', '.join(args)})"

    def _operator(self, value: Value, args: list[str]) -> str:
        op, (a, b) = value.op, value.args
        if op == "mul" and b.is_constant(-1):
            return f"(-{args[0]})"
        if op in ("add", "sub") and b.op == "constant" and b.detail < 0:
            return f"({args[0]} {'-' if op == 'add' else '+'} {self._code(lift(-b.detail))})"
        if op == "less" and a.op == "abs" and a not in self._names and b.is_constant(math.inf):
            return f"{self.library}.isfinite({self._code(a.args[0])})"
        if op == "less" and a.op == "constant":
            return f"({args[1]} > {args[0]})"
        return f"({args[0]} {_OPERATORS[op]} {args[1]})"

    def _plain(self, value: Value, args: list[str]) -> str | None:
        """Python's own way with single whole numbers, which is clearer and faster than NumPy's."""
        if value.kind != "whole" or value.axes:
            return None
        if value.op == "where":
            return f"({args[1]} if {args[0]} else {args[2]})"
        return f"{'int' if value.op == 'whole' else value.op}({', '.join(args)})"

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

    def _snapshot(self, view: Value) -> str:
        return self._code(view)

    def _plain(self, value: Value, args: list[str]) -> str | None:
        return None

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
