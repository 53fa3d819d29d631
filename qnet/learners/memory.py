"""What a learner remembers of its last few steps."""

from typing import Literal

from qnet.arrays.program import Buffer, Program
from qnet.arrays.values import BATCH, Axis, Kind, Operand, Value, known, lift


class Ring:
    """Named values for each recent step. Those that no rule reads back take no memory."""

    def __init__(self, program: Program, steps: int) -> None:
        self.program = program
        self.places = Axis(BATCH, "recent", 1 << (steps - 1).bit_length())
        self.buffers: dict[str, Buffer] = {}

    def buffer(self, name: str, axes: tuple[Axis, ...] = (), kind: Kind = "real") -> Buffer:
        if name not in self.buffers:
            self.buffers[name] = self.program.buffer(f"recent_{name}", self.places, *axes, kind=kind)
        return self.buffers[name]


class Frame:
    """One step's place in the ring."""

    def __init__(self, ring: Ring, time: Value, mode: Literal["record", "replay", "pass"] = "record") -> None:
        self.ring, self.time, self.mode = ring, time, mode
        self.place = (time % ring.places.size).named("place")

    def earlier(self, steps: Operand = 1) -> "Frame":
        return Frame(self.ring, self.time - steps)

    def replayed(self) -> "Frame":
        return Frame(self.ring, self.time, "replay")

    def unrecorded(self) -> "Frame":
        return Frame(self.ring, self.time, "pass")

    def __getitem__(self, name: str) -> Value:
        return self.ring.buffers[name][self.place].named(f"{name}_then")

    def __setitem__(self, name: str, operand: Operand) -> None:
        value = lift(operand)
        self.ring.buffer(name, value.axes, "real" if value.kind == "real" else "whole")[self.place] = value

    def keep(self, name: str, value: Value) -> Value:
        """Store an activation on the way forward; on a replay, read it back in place of computing it."""
        if self.mode == "replay":
            return known(self[name], value)
        if self.mode == "record":
            self[name] = value
        return value.named(name)
