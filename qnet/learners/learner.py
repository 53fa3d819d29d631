"""One run of a network on the compiled kernel."""

import copy
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qnet.arrays.program import initial_value
from qnet.diagnostics import Diagnostic, QnetError, fault
from qnet.experience.chunk import ACTION, BOUNDARY, MODE, OBSERVATION, PROBABILITY, REWARD, SIGNALS, WITHIN, Chunk
from qnet.graph.network import Network
from qnet.learners.build import build_program
from qnet.printers.kernel import BAD_CODE, KernelSource
from qnet.printers.kernel_cache import load_kernel

DECLARED = -1.0
"""A probability that stands for the one that the network's behaviour gives the action."""


class Diverged(QnetError):
    def __init__(self, network: Network, step: int, question: str) -> None:
        self.step, self.question = step, question
        remedy = f"lower the step size, as in `--set learn.step={network.learn.step / 10:g}`"
        if network.learn.rule != "default":
            remedy += ", or use the default learner or `learn gradient_td`"
        message = f"learning diverged at step {step:,}: the answer to `{question}` grew without bound"
        super().__init__(Diagnostic("diverged", message, network.source, help=remedy))

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets the error cross between processes without its network."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class Learner:
    def __init__(self, network: Network, seed: int) -> None:
        self.network = network
        source = KernelSource(build_program(network), network)
        self._layout = source.layout
        _refuse_past_memory(network, 4 * self._layout.sizes["real"] + 8 * self._layout.sizes["whole"])
        self._kernel = load_kernel(source.text)
        self._begin(seed)

    def fresh(self, seed: int) -> "Learner":
        """Another run of the same network, with nothing to build."""
        twin = copy.copy(self)
        twin._begin(seed)
        return twin

    def _begin(self, seed: int) -> None:
        self._floats, self._wholes = self._layout.allocate()
        views = {buffer: self._layout.view(buffer, self._floats, self._wholes) for buffer in self._layout.starts}
        generator = np.random.default_rng(seed)
        for buffer in sorted(views, key=lambda buffer: buffer.name):
            initial = initial_value(buffer, generator)
            if np.any(initial):  # untouched pages of zeros cost no memory
                views[buffer][...] = initial
        self._state = {buffer.name: view for buffer, view in views.items() if buffer.role == "state"}

        self._event = event = Chunk.blank(1, len(self.network.symbols.signals))
        self._codes, self._values = event.codes[0].data, event.values[0].data
        self._signals, self._answers = event.values[0, SIGNALS:], self._state["answers"]
        self._nothing_wanted = np.zeros(0, np.int64), np.zeros((0, 0), np.float32)
        self._step_arguments = (self._floats, self._wholes, *event, *self._nothing_wanted)

    @property
    def events(self) -> int:
        return int(self._state["events"])

    def run(self, chunk: Chunk, wanted: NDArray[np.int64], *, learn: bool = True) -> NDArray[np.float32]:
        """Take in a chunk, and return the answers just after each of the wanted rows, which are in order."""
        codes, values = np.require(chunk.codes, np.int32, ["C", "W"]), np.require(chunk.values, np.float32, ["C", "W"])
        if codes.shape[1:] != self._event.codes.shape[1:] or values.shape != (len(codes), self._event.values.shape[1]):
            raise fault("data", f"each event needs {len(self._signals)} signals")
        answers = np.zeros((len(wanted), len(self._answers)), np.float32)
        if status := self._kernel(
            self._floats, self._wholes, codes, values, np.require(wanted, np.int64, ["C", "W"]), answers, learn
        ):
            raise self._failure(status)
        return answers

    def step(
        self,
        action: int,
        observation: int,
        signals: ArrayLike | None = None,
        *,
        reward: float = 0.0,
        probability: float = DECLARED,
        mode: int = 0,
        boundary: int = WITHIN,
        learn: bool = True,
    ) -> NDArray[np.float32]:
        codes, values = self._codes, self._values
        codes[ACTION], codes[OBSERVATION], codes[MODE], codes[BOUNDARY] = action, observation, mode, boundary
        values[PROBABILITY], values[REWARD] = probability, reward
        if signals is not None or len(values) > SIGNALS:
            self._signals[:] = math.nan if signals is None else signals
        if status := self._kernel(*self._step_arguments, learn):
            raise self._failure(status)
        return self._answers.copy()

    def _failure(self, status: int) -> QnetError:
        if status == BAD_CODE:
            return fault("data", f"event {self.events:,} has an action, observation or mode that the network lacks")
        question = self.network.questions[int(np.argmax(self._state["diverged"]))]
        return Diverged(self.network, self.events - 1, question.name)

    def state(self) -> dict[str, NDArray[Any]]:
        return {name: view.copy() for name, view in self._state.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name, view in self._state.items():
            if (
                name not in state
                or np.shape(state[name]) != view.shape
                or not np.can_cast(state[name].dtype, view.dtype, "same_kind")
            ):
                raise fault(
                    "run", f"the stored weights do not fit this network: `{name}` is missing or has another shape"
                )
        for name, view in self._state.items():
            view[...] = state[name]


def _refuse_past_memory(network: Network, size: int) -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    if size > memory:
        message = f"this learner needs {size / 1e9:,.1f} GB, and this machine has {memory / 1e9:,.1f} GB"
        raise fault("limit", message, file=network.source.name, help="make questions `output`, or shorten `history`")
