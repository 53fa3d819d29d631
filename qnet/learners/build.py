"""From a question network to the array program of one step, and to standalone source."""

from typing import Literal

from qnet.arrays.program import Program
from qnet.arrays.values import absolute, is_finite, real, where
from qnet.graph.network import Network
from qnet.learners.events import receive
from qnet.learners.memory import Frame, Ring
from qnet.learners.model import Model
from qnet.learners.questions import Questions
from qnet.learners.rules.default import default
from qnet.learners.rules.forward import rtrl, uoro
from qnet.learners.rules.gradient_td import gradient_td
from qnet.learners.rules.recurrent_td import recurrent_td
from qnet.learners.rules.td import td
from qnet.learners.setup import Setup

RULES = {rule.__name__: rule for rule in (default, td, recurrent_td, rtrl, uoro, gradient_td)}

_LARGEST_ACTIVATION = 1e12


def build_program(network: Network) -> Program:
    program = Program()
    events = program.buffer("events", kind="whole")
    lessons = program.buffer("lessons", kind="whole")
    learning = program.buffer("learning", role="input", kind="whole")[()]
    ring = Ring(program, network.learn.block + network.learn.truncation + 1)
    now = Frame(ring, events[()].named("time"))
    model = Model(program, network, ring)

    receive(program, network, now, learning)
    model.features.record(now, learning)
    questions, age = Questions(program, network, model.question), lessons[()].named("age")
    RULES[network.learn.rule](Setup(network, model, questions, now, learning, age))

    program.append("Publish the answers, and mark any that have run away.")
    answers, diverged = (program.buffer(name, model.question) for name in ("answers", "diverged"))
    answers[()] = where(now["terminal"], 0.0, now["reported" if "reported" in ring.buffers else "answers"])
    is_lost = where(is_finite(now["reported"]), 0.0, 1.0) if "reported" in ring.buffers else 0.0
    diverged[()] = marks = where(absolute(now["activation"]) < _LARGEST_ACTIVATION, is_lost, 1.0).named("marks")
    divergences = program.buffer("divergences")
    divergences[()] = real(marks.sum(model.question))
    events[()], lessons[()] = now.time + 1, age + learning
    program.results += [events, answers, diverged, divergences]
    return program


def standalone_source(network: Network, target: Literal["numpy", "jax", "numba"] = "numpy") -> str:
    """The module that `qnet compile` writes."""
    if target == "numba":
        from qnet.printers.kernel import KernelSource

        return KernelSource(build_program(network), network).text
    from qnet.printers.standalone import module_source

    return module_source(build_program(network), network, target)
