"""What the answer network sees of the data: the history window, observation bits, and the signals."""

from typing import NamedTuple

import numpy as np

from qnet.arrays.program import Program
from qnet.arrays.values import (
    INPUTS,
    ROWS,
    UNITS,
    Axis,
    Value,
    absolute,
    clip,
    floor,
    is_finite,
    join,
    maximum,
    real,
    where,
)
from qnet.graph.network import Network
from qnet.learners.events import signal_axis
from qnet.learners.memory import Frame
from qnet.learners.weights import Row

_TILED_DEVIATIONS = 3.0
_CLIPPED_DEVIATIONS = 4.0

DEVIATION_PER_MEAN_DISTANCE = 1.25
"""Of a normal distribution. Spreads are measured by mean distance, which an outlier moves far less than a variance."""


def averaging_rate(count: Value, network: Network) -> Value:
    """Forgets a bad first row as count⁻⁴. Signals drift, so their averages never span more than 10,000 steps."""
    return maximum(4.0 / (maximum(count, 1.0) + 3.0), 1e-4 if network.symbols.signals else 0.0)


class Seen(NamedTuple):
    dense: dict[str, Value]
    slot: Row | None
    """Which weight matrix applies."""
    tables: dict[str, Row]


class Features:
    def __init__(self, program: Program, network: Network) -> None:
        self.program, self.settings, self.signal = program, network.answers, signal_axis(network)
        self.actions, self.observations = network.input_symbols
        self.network = network
        pairs = self.actions * self.observations
        self.slots = Axis(ROWS, "slot", network.weight_matrices)
        self.windows = Axis(ROWS, "window", pairs**self.settings.history)
        self.tiles = Axis(ROWS, "tile", self.signal.size * self.settings.tilings * (self.settings.tiles + 1))
        self.active = Axis(INPUTS, "active tile", self.signal.size * self.settings.tilings)
        self.has_bits = self.settings.bits and bool(network.symbols.observations)
        if self.has_bits:
            count = len(network.symbols.observations)
            one_hot = np.eye(count + 1, count, -1)
            axes = Axis(ROWS, "seen", count + 1), Axis(UNITS, "bit", 2 * count)
            self.bits = program.table("bits", np.hstack([one_hot, 1 - one_hot]), *axes)

    def symbols(self, frame: Frame) -> tuple[Value, Value]:
        """The action and observation as inputs. Where a log may lack one, the last number stands for that."""
        action, observation = frame["action"], frame["observation"]
        return where(action < 0, self.actions - 1, action), where(observation < 0, self.observations - 1, observation)

    def record(self, now: Frame, learning: Value) -> None:
        action, observation = self.symbols(now)
        pair = (action * self.observations + observation).named("pair")
        now["slot"] = action if self.slots.size == self.actions else pair
        now["window"] = pair
        if self.settings.history > 1:
            earlier = where(now["first"], 0, now.earlier()["window"]) % (
                self.windows.size // self.actions // self.observations
            )
            now["window"] = earlier * (self.actions * self.observations) + pair
        if self.signal.size:
            self._record_signals(now, learning)

    def at(self, frame: Frame) -> Seen:
        seen = Seen({}, Row(self.slots, frame["slot"]) if self.slots.size > 1 else None, {})
        # With a matrix per pair, the bias already tells one-step windows apart.
        if self.windows.size > (self.slots.size if self.network.learn.rule == "default" else 1):
            seen.tables["window"] = Row(self.windows, frame["window"])
        if self.has_bits:
            seen.dense["bits"] = self.bits[frame["observation"] + 1]
        if self.signal.size and self.tiles.size:
            seen.tables["tiles"] = Row(self.tiles, frame["tiles"].rename(self.active.at(UNITS), self.active))
        if self.signal.size and not (self.tiles.size and self.settings.tiles_only):
            seen.dense["signals"] = frame["lagged"]
        return seen

    def _record_signals(self, now: Frame, learning: Value) -> None:
        program, signals = self.program, now["signals"]
        present = is_finite(signals).named("present")
        held = program.buffer("held_signals", self.signal)
        held[()] = current = where(
            present, self._scaled(signals, present, learning), where(now["first"], 0.0, held[()])
        )
        self._record_lags(now, current.named("scaled"))
        if self.tiles.size:
            self._record_tiles(now, current)

    def _scaled(self, signals: Value, present: Value, learning: Value) -> Value:
        if not self.settings.scale:
            return signals
        names = ("count", "mean", "distance")
        count, mean, distance = (self.program.buffer(f"signal_{name}", self.signal) for name in names)
        with self.program.when(learning):
            count.add((), real(present))
            rate = (real(present) * averaging_rate(count[()], self.network)).named("rate")
            mean.add((), rate * where(present, signals - mean[()], 0.0))
            distance.add((), rate * (where(present, absolute(signals - mean[()]), 0.0) - distance[()]))
        deviations = (signals - mean[()]) / (DEVIATION_PER_MEAN_DISTANCE * distance[()] + 1e-30)
        return clip(deviations, -_CLIPPED_DEVIATIONS, _CLIPPED_DEVIATIONS)

    def _record_lags(self, now: Frame, current: Value) -> None:
        lags = self.settings.lags
        if not lags:
            now["lagged"] = current
            return
        lagged, earlier = (
            Axis(UNITS, name, self.signal.size * k) for name, k in (("lagged", lags + 1), ("earlier", lags))
        )
        now.ring.buffer("lagged", (lagged,))
        # An episode begins as if its first values had always been there.
        repeated = current.take(
            self.program.table("lag_signal", np.arange(earlier.size) % self.signal.size, earlier)[()]
        )
        past = where(now["first"], repeated, now.earlier()["lagged"].part(0, earlier))
        now["lagged"] = join([(current, self.signal), (past, earlier)], lagged)

    def _record_tiles(self, now: Frame, current: Value) -> None:
        tilings, tiles, each = self.settings.tilings, self.settings.tiles, self.active.at(UNITS)
        number = np.arange(each.size)
        position = (current / _TILED_DEVIATIONS + 1.0) * 0.5 if self.settings.scale else current
        spread = clip(position, 0.0, 1.0).take(self.program.table("tile_signal", number // tilings, each)[()])
        shift = self.program.vector("tile_shift", number % tilings / tilings, each)
        now["tiles"] = floor(spread * float(tiles) + shift) + self.program.vector(
            "tile_start", number * (tiles + 1), each
        )
