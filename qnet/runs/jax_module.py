"""A network's generated JAX module, apart from its step sizes, so that settings can share it. This needs no JAX."""

import dataclasses
import math
from typing import Any

from qnet.diagnostics import fault
from qnet.graph.settings import LearnSettings
from qnet.learners.build import build_program
from qnet.printers.standalone import module_source
from qnet.runs.folder import digest
from qnet.runs.setup import Setup

_MOST_RUNS, _BATCH_BYTES, _COPIES = 4096, 1 << 31, 4
# What a run's experience and scoring hold beside its learner.
_WORLD_BYTES, _RECORDING_BYTES = 1 << 18, 1 << 22
_MOST_STEPS = 2**31 - 2


class JaxModule:
    def __init__(self, setup: Setup, steps: int | None) -> None:
        if steps and steps > _MOST_STEPS:
            raise fault("limit", f"the `jax` target counts at most {_MOST_STEPS:,} steps in a run")
        network, program = setup.network, build_program(setup.network)
        self.settings: dict[str, Any] = {
            name: each.initial for name, each in program.buffers.items() if each.role == "setting"
        }
        self.saved = {name for name, each in program.buffers.items() if each.role == "state"}
        for name in self.settings:
            program.buffers[name].initial = 0.0
        self.source = module_source(program, dataclasses.replace(network, learn=LearnSettings()), "jax")
        self.structure = digest(self.source, repr((steps, network.columns)))
        """Runs that agree in this can be one batch."""
        size = 4 * sum(math.prod(each.shape) for each in program.buffers.values() if each.role != "table")
        each_run = _COPIES * size + (_WORLD_BYTES if network.world else _RECORDING_BYTES)
        self.most_runs = max(1, min(_MOST_RUNS, _BATCH_BYTES // each_run))
