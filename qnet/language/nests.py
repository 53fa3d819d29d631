"""The nested loops of a family or a comprehension."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from qnet.language.findings import Refusal
from qnet.language.names import Loop, uses, variables
from qnet.language.values import Term, Value, check_items, listed

if TYPE_CHECKING:
    from qnet.language.evaluator import Evaluator

Scope = dict[str, Value]
Check = Callable[[float], None]
"""Refuses a count that is too high."""

_WORTH_SAMPLING = 20_000
_SAMPLES, _SAMPLE_SIZE = 3, 400
# A sample counts for less than it stands for, so that luck alone refuses nothing.
_CAUTION = 0.85


class Nest:
    def __init__(self, evaluator: "Evaluator", loops: list[Loop]) -> None:
        self.evaluator, self.loops = evaluator, loops

    def rows(self, scope: Scope, check: Check = check_items) -> list[tuple]:
        """Every combination of the loops' values that passes the filters, counted before it is made."""
        rows: list[tuple] = [()]
        for level in range(len(self.loops)):
            choices, count = self._choices(level, rows, scope, self._check(level, check))
            if count > _WORTH_SAMPLING and level + 1 < len(self.loops):
                self._rehearse(level, rows, choices, scope, check)
            rows = self._filtered(level, self._joined(rows, choices), scope)
        return rows

    def scopes(self, rows: list[tuple], outer: Scope) -> Iterator[Scope]:
        """One scope, holding each row in turn."""
        scope = dict(outer)
        names = [loop.variable.text if loop.variable else "" for loop in self.loops]
        for row in self.evaluator.paced(rows):
            scope.update(zip(names, row))
            yield scope

    @cached_property
    def _depends(self) -> list[bool]:
        """For each loop, whether it reads the variable of an earlier one."""
        return [
            any(use.name.text in variables(self.loops[:level]) for use in uses(loop.source))
            for level, loop in enumerate(self.loops)
        ]

    def _check(self, level: int, check: Check) -> Check:
        is_filtered = any(loop.filter for loop in self.loops[level:])
        return partial(check_items, what="before the filter, this") if is_filtered else check

    def _choices(self, level: int, rows: list[tuple], scope: Scope, check: Check) -> tuple[list[Sequence], int]:
        """The values of this loop for each row, and how many there are in all."""
        variable, source, _ = self.loops[level]
        read = partial(self.evaluator.read, listed if variable else lambda value: [value], source)
        choices, count = [], 0
        if self._depends[level]:
            for inner in self.scopes(rows, scope):
                choices.append(read(inner))
                check(count := count + len(choices[-1]))
        elif rows:
            choices = [read(scope)] * len(rows)
            check(count := len(rows) * len(choices[0]))
        self.evaluator.spend(count * (1 + level // 4))
        return choices, count

    @staticmethod
    def _joined(rows: list[tuple], choices: list[Sequence]) -> list[tuple]:
        return [(*row, item) for row, items in zip(rows, choices) for item in items]

    def _filtered(self, level: int, rows: list[tuple], scope: Scope) -> list[tuple]:
        if not (condition := self.loops[level].filter):
            return rows
        passes = [self.evaluator.read(self._passes, condition, inner) for inner in self.scopes(rows, scope)]
        return list(itertools.compress(rows, passes))

    def _passes(self, value: Value) -> bool:
        passes = self.evaluator.vocabulary.condition(value)
        if isinstance(passes, Term):
            help = "to choose during the run, write `if … then … else …`"
            raise Refusal("type", "a filter must be known before the run", help=help)
        return bool(passes)

    def _rehearse(self, level: int, rows: list[tuple], choices: list[Sequence], scope: Scope, check: Check) -> None:
        """Refuse at once if each of a few samples of this level's combinations shows that the rest pass the limit."""
        draw, ends = random.Random(0), list(itertools.accumulate(map(len, choices)))
        scale = _CAUTION * ends[-1] / _SAMPLE_SIZE
        for attempt in range(1, _SAMPLES + 1):
            picks = draw.choices(range(len(rows)), cum_weights=ends, k=_SAMPLE_SIZE)
            try:
                sample = self._filtered(level, [(*rows[k], draw.choice(choices[k])) for k in picks], scope)
                for later in range(level + 1, len(self.loops)):
                    scaled = partial(_scaled, self._check(later, check), scale)
                    further, _ = self._choices(later, sample, scope, scaled)
                    sample = self._filtered(later, self._joined(sample, further), scope)
            except Refusal as refusal:
                if refusal.code != "limit":
                    return  # the full pass finds the first such fault
                if attempt == _SAMPLES:
                    raise
            else:
                return


def _scaled(check: Check, scale: float, count: float) -> None:
    check(scale * count)
