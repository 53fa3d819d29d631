"""Runs that advance together: one on the Numba kernel, or many in step through the generated JAX module."""

import importlib.util
import math
from collections.abc import Iterator, Sequence
from threading import Event
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar

from qnet.diagnostics import fault

if TYPE_CHECKING:
    from qnet.learners.learner import Diverged
    from qnet.runs.trainer import Trainer
    from qnet.runs.trials import Trial

Target = Literal["numba", "jax"]
Member = tuple["Trainer", int]
"""A run: its trainer and its seed."""
Item = TypeVar("Item")


class Batch(Protocol):
    trials: list["Trial"]
    diverged: dict[int, "Diverged"]
    """By position in `trials`. These have stopped, and the others go on."""

    def proceed(self, stop: Event) -> Iterator[None]:
        """Learn until the end or until `stop` is set, yielding after each chunk."""


def require_target(target: str, *, here: bool = True) -> None:
    if target not in ("numba", "jax"):
        raise fault("usage", f"there is no target `{target}` for training", help="choose numba or jax")
    if target == "jax" and here and not importlib.util.find_spec("jax"):
        advice = "install qnet with its `jax` extra: pip install '.[jax]'"
        raise fault("missing-extra", "the `jax` target needs JAX", help=advice)


def open_batch(members: Sequence[Member]) -> Batch:
    trainer, seed = members[0]
    if trainer.module is None:
        return _Alone(trainer, seed)
    require_target("jax")
    from qnet.runs.jax_batch import JaxBatch

    return JaxBatch(members)


def evenly(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """As few batches of at most `most` as can be, of one size where possible, since each size is compiled anew."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


class _Alone:
    def __init__(self, trainer: "Trainer", seed: int) -> None:
        self._learner = trainer.learner.fresh(seed)
        self.trials = [trainer.trial(seed, self._learner)]
        self.diverged: dict[int, Diverged] = {}

    def proceed(self, stop: Event) -> Iterator[None]:
        from qnet.learners.learner import Diverged
        from qnet.runs.trials import paced

        try:
            yield from paced(self._advance, stop)
        except Diverged as error:
            self.diverged[0] = error
            yield

    def _advance(self, rows: int) -> int:
        [trial] = self.trials
        if rows := trial.room(rows):
            chunk, wanted, score = trial.draw(rows)
            score(self._learner.run(chunk, wanted))
        return rows
