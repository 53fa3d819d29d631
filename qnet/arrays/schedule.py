"""Drops what a program never uses, and decides which values get a variable and which are computed where used."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from qnet.arrays.program import Block, Buffer, Program, Statement, Store
from qnet.arrays.values import Value

TRANSPARENT = frozenset({"stop", "known"})
VIEWS = TRANSPARENT | {"load", "rename", "part"}
_DEEPEST_EXPRESSION = 24


class Schedule(NamedTuple):
    body: list[Statement]
    """Values appear here only if they get a variable."""
    buffers: list[Buffer]


def operands(statement: Statement) -> tuple[Value, ...]:
    if isinstance(statement, Value):
        return statement.args[:1] if statement.op in TRANSPARENT else statement.args
    if isinstance(statement, Store):
        return (*statement.index, statement.value)
    return (statement.control,) if isinstance(statement, Block) else ()


def walk(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Block):
            yield from walk(statement.body)


def schedule(program: Program, fuses: Callable[[Value, Statement], bool]) -> Schedule:
    """`fuses(value, user)` says whether a target wants a value that is used once to be computed inside its user."""
    buffers = set(program.results)
    while True:
        body = _needed(program.body, buffers, set())
        read = {value.detail for value in walk(body) if isinstance(value, Value) and value.op == "load"}
        if read <= buffers:
            break
        buffers |= read
    variables = _Placement(body).variables(fuses)
    return Schedule(_without_fused(body, variables), [each for each in program.buffers.values() if each in buffers])


def _needed(body: list[Statement], buffers: set[Buffer], used: set[Value]) -> list[Statement]:
    kept: list[Statement] = []
    for statement in reversed(body):
        if isinstance(statement, Block):
            statement = Block(statement.control, statement.counter, _needed(statement.body, buffers, used))
            needed = any(not isinstance(inner, str) for inner in statement.body)
        elif isinstance(statement, Store):
            needed = statement.buffer in buffers
        else:
            needed = isinstance(statement, str) or statement in used
        if needed:
            kept.append(statement)
            used.update(operands(statement))
    return kept[::-1]


def _without_fused(body: list[Statement], variables: set[Value]) -> list[Statement]:
    return [
        Block(each.control, each.counter, _without_fused(each.body, variables)) if isinstance(each, Block) else each
        for each in body
        if not isinstance(each, Value) or each in variables
    ]


class _Use(NamedTuple):
    user: Statement
    position: int
    """Of the statement that finally computes it."""
    depth: int


class _Placement:
    def __init__(self, body: list[Statement]) -> None:
        self.statements = list(walk(body))
        self.loops: list[range] = []
        self.writes: dict[Buffer, list[int]] = defaultdict(list)
        for position, statement in enumerate(self.statements):
            if isinstance(statement, Store):
                self.writes[statement.buffer].append(position)
            elif isinstance(statement, Block) and statement.counter:
                self.loops.append(range(position + 1, position + 1 + sum(1 for _ in walk(statement.body))))

    def variables(self, fuses: Callable[[Value, Statement], bool]) -> set[Value]:
        uses: dict[Value, list[_Use]] = defaultdict(list)
        variables = set()
        for position, statement in reversed(list(enumerate(self.statements))):
            passed_on = [_Use(statement, position, 0)]
            if isinstance(statement, Value):
                if self._is_fused(statement, position, uses[statement], fuses):
                    passed_on = [
                        _Use(use.user if statement.op in TRANSPARENT else statement, use.position, use.depth + 1)
                        for use in uses[statement]
                    ]
                else:
                    variables.add(statement)
            for operand in operands(statement):
                uses[operand] += passed_on
        return variables

    def _is_fused(self, value: Value, made: int, uses: list[_Use], fuses: Callable[[Value, Statement], bool]) -> bool:
        if value.op == "load":
            # A read that a write would overtake needs a copy.
            writes = self.writes[value.detail]
            following = writes[bisect_right(writes, made) :][:1]
            overtaken = any(write < self._last_needed(made, use.position) for write in following for use in uses)
            return not overtaken and (bool(value.axes) or len(uses) == 1 or not value.name)
        if value.op in VIEWS or (value.op == "whole" and value.axes):
            return True
        [use, *others] = uses
        repeated = self._last_needed(made, use.position) != use.position
        return not others and not repeated and use.depth < _DEEPEST_EXPRESSION and fuses(value, use.user)

    def _last_needed(self, made: int, used: int) -> int:
        return max((loop.stop for loop in self.loops if used in loop and made not in loop), default=used)
