"""Takes in one event: the action just taken and what was then seen."""

import numpy as np

from qnet.arrays.program import Program
from qnet.arrays.values import ROWS, UNITS, Axis, Value, maximum, where
from qnet.experience.chunk import FIRST, TERMINAL
from qnet.graph.network import Network
from qnet.learners.glitches import without_glitches
from qnet.learners.memory import Frame


def signal_axis(network: Network) -> Axis:
    return Axis(UNITS, "signal", len(network.symbols.signals))


def receive(program: Program, network: Network, now: Frame, learning: Value) -> None:
    def whole(name: str) -> Value:
        return program.buffer(name, role="input", kind="whole")[()]

    program.append("Remember the event.")
    boundary = where(now.time.equals(0), FIRST, whole("boundary")).named("event_kind")
    now["first"], now["terminal"] = boundary.equals(FIRST).named("first"), boundary.equals(TERMINAL)
    now["action"] = action = where(boundary.equals(FIRST), 0, whole("action")).named("taken")
    now["observation"] = whole("observation")
    now["mode"] = mode = whole("mode")
    now["reward"] = program.buffer("reward", role="input")[()]
    if network.symbols.signals:
        signals = program.buffer("signals", signal_axis(network), role="input")[()]
        now["signals"] = without_glitches(program, signals, now["first"], learning) if network.adapts else signals

    # A transition teaches unless it begins an episode or the caller withholds it with probability 0.
    given = program.buffer("probability", role="input")[()]
    now["offered"] = offered = where(boundary.equals(FIRST), 0.0, where(given.equals(0.0), 0.0, 1.0)).named("offered")
    now["teaches"] = where(learning, offered, 0.0)
    act = network.behaviour.act
    axes = [Axis(ROWS, name, size) for name, size in zip(("mode", "seen", "taken"), act.shape)]
    seen = maximum(now.earlier()["observation"], 0)
    declared = program.table("behaviour", np.where(act > 0, act, 1.0), *axes)[mode, seen, maximum(action, 0)]
    now["probability"] = where(given > 0.0, given, declared)
