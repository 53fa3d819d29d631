"""Treats a wild reading as missing, since one would otherwise distort a signal's mean and scale for thousands of steps.

A reading is wild if it jumps far further than its signal ever has. One that lasts is believed, and so are spikes that
keep coming, because each raises the record.
"""

import math

from qnet.arrays.program import Program
from qnet.arrays.values import Value, absolute, is_finite, maximum, minimum, real, where

_WILD = 100.0
_MOST_DOUBTED_IN_A_ROW = 2.0


def without_glitches(program: Program, signals: Value, first: Value, learning: Value) -> Value:
    last, patience, record = (
        program.buffer(name, *signals.axes) for name in ("last_reading", "patience", "largest_jump")
    )
    # 0 where there is no reading to compare with, and 1 where the next must be believed.
    left, present = where(first, 0.0, patience[()]).named("left"), is_finite(signals)
    jump = where(present, where(left > 0.0, absolute(signals - last[()]), 0.0), 0.0).named("jump")
    bound = where(real(left > 1.0) * record[()] > 0.0, _WILD * record[()], jump).named("bound")
    is_wild = real(jump > bound).named("is_wild")
    believed = (real(present) - is_wild).named("believed")
    last[()] = where(believed, signals, last[()])
    patience[()] = where(believed, _MOST_DOUBTED_IN_A_ROW + 1.0, left - is_wild)
    record[()] = maximum(record[()], where(learning, minimum(jump, bound), 0.0))
    return where(is_wild, math.nan, signals)
