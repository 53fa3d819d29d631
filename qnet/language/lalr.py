"""Stepping through Lark's parse table. Lark's own stepper is much slower, as most moves here only rename a value."""

from collections.abc import Callable, Container
from functools import cache
from typing import Any, NamedTuple

from lark.parsers.lalr_analysis import Shift

from qnet.language.syntax import Node, grammar


class Unexpected(Exception):
    """The token cannot stand here."""


class _Reduction(NamedTuple):
    size: int
    rule: str
    build: Callable[[list], Any] | None
    """None where the one value stays as it is."""


@cache
def _table() -> tuple[dict[int, dict[str, Any]], int, int]:
    """For each state and symbol the next state or a reduction; the first state; and the last."""
    parser: Any = grammar().parse_interactive().parser_state.parse_conf

    def reduction(rule: Any) -> _Reduction:
        renames = len(rule.expansion) == 1 and rule.options.expand1 and not rule.alias
        return _Reduction(len(rule.expansion), str(rule.origin.name), None if renames else parser.callbacks[rule])

    moves = {
        state: {str(symbol): to if action is Shift else reduction(to) for symbol, (action, to) in row.items()}
        for state, row in parser.states.items()
    }
    return moves, parser.start_state, parser.end_state


class Parser:
    def __init__(self) -> None:
        self._moves, first, self._last = _table()
        self.states = [first]
        self._values: list[Any] = []

    def feed(self, token: Node) -> Any:
        """Take one token. `$END` gives the tree."""
        moves, states, values, kind = self._moves, self.states, self._values, token.type
        while (move := moves[states[-1]].get(kind)) is not None:
            if type(move) is int:
                states.append(move)
                return values.append(token)
            size, rule, build = move
            if build:
                start = len(values) - size
                values[start:] = [build(values[start:])]
                states[start + 1 :] = [moves[states[start]][rule]]
            else:
                states[-1] = moves[states[-2]][rule]
            if kind == "$END" and states[-1] == self._last:
                return values[-1]
        raise Unexpected

    def choices(self) -> Container[str]:
        """The terminals that may be able to come next."""
        return self._moves[self.states[-1]]

    def accepts(self) -> set[str]:
        """Those that surely can."""
        return {kind for kind in self._moves[self.states[-1]] if kind.isupper() and self._accepts(kind)}

    def _accepts(self, kind: str) -> bool:
        states = list(self.states)
        while isinstance(move := self._moves[states[-1]].get(kind), _Reduction):
            del states[len(states) - move.size :]
            states.append(self._moves[states[-1]][move.rule])
            if states[-1] == self._last:
                return True
        return move is not None
