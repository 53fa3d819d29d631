"""The level and scale of unbounded answers, so that raw units need no tuning.

A question about signals starts from the forecast that they stay as they are, and five weights of its own slide it
through ever slower averages of that forecast, down to the running mean. A shared layer could not learn that in the
few thousand rows of a typical log. Any other unbounded question starts from its running mean. The answer network
adds the rest, in units of how far the answer usually strays.
"""

import numpy as np

from qnet.arrays.program import Buffer
from qnet.arrays.values import Value, absolute, clip, is_finite, maximum, minimum, real, where
from qnet.graph.expressions import leaves
from qnet.learners.columns import Lowering, Step
from qnet.learners.features import DEVIATION_PER_MEAN_DISTANCE, averaging_rate
from qnet.learners.memory import Frame
from qnet.learners.optimizers import Updater, falling
from qnet.learners.questions import Transition, finite_or_zero
from qnet.learners.setup import Setup
from qnet.learners.units import choose
from qnet.learners.weights import Weights, WeightStore

_AVERAGING_STEPS = (2.0, 5.0, 16.0, 40.0)
_STEP, _DECAY = 0.05, 200.0


class Forecast:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.program, self.axis = setup, setup.model.program, setup.model.question
        network, program, units = setup.network, self.program, setup.model.units
        adaptive, forecasts, stays = units.adaptive, units.forecasts, units.adaptive & units.can_stay
        self.stays = program.vector("can_stay", stays, self.axis)
        self.all_stay, self.staying = (
            (stays == adaptive).all(),
            Lowering(program, network.symbols).column("stay", forecasts, self.axis),
        )
        at_once = [all(leaf.op in ("constant", "signal", "observation") for leaf in leaves(each)) for each in forecasts]
        self.needs_no_past = program.vector("needs_no_past", np.array(at_once), self.axis)
        gaps = len(_AVERAGING_STEPS) + 1 if stays.any() else 0
        self.store = WeightStore(program, "zero")
        self.weights = [program.buffer(f"weights_of_gap_{k + 1}", self.axis) for k in range(gaps)]
        self.store.weights = {each: Weights(each, None, self.store.layer("gap", self.axis)) for each in self.weights}
        self.updater = Updater(self.store, "rmsprop", lambda layer: _STEP * falling(setup.age, _DECAY))

    def _state(self, name: str) -> Buffer:
        return self.program.buffers.get(f"forecast_{name}") or self.program.buffer(f"forecast_{name}", self.axis)

    def _towards(self, name: str, goal: Value, rate: Value | float, afresh: Value | None = None) -> Value:
        average = self._state(name)
        moved = average[()] + rate * (goal - average[()])
        average[()] = moved if afresh is None else where(afresh, goal, moved)
        return average[()]

    def record(self, now: Frame) -> None:
        self.program.append("Follow the level and scale of the unbounded answers.")
        sample, is_seen, ending = self._sample(now)
        count, mean, held = (self._state(name) for name in ("count", "mean", "held"))
        afresh = maximum(real(now["first"]), count[()].equals(0.0)).named("afresh")
        held[()] = sample = where(is_seen, sample, where(afresh, mean[()], held[()])).named("sample")
        # Counting starts when the samples first vary, so that a late cumulant is met as quickly as an early one.
        count[()] = where(self._state("error")[()] > 0.0, count[()], minimum(count[()], 1.0))
        count.add((), is_seen * self.setup.learning)
        now["error_bound"] = 8.0 + 0.008 * count[()]
        rate = (is_seen * self.setup.learning * averaging_rate(count[()], self.setup.network)).named("rate")

        def distance(name: str, a: Value, b: Value) -> Value:
            return DEVIATION_PER_MEAN_DISTANCE * self._towards(
                name, where(afresh, self._state(name)[()], absolute(a - b)), rate
            )

        # With signals, errors are as large as a sample's distance from the recent ones, and answers stray as far as
        # one average over the question's time scale lies from the next. Other samples are returns already.
        error_size = distance("error", sample, choose(self.stays, self._state("recent")[()], mean[()]))
        self._towards("recent", sample, ending, afresh)
        pace = maximum(ending, rate).named("pace")
        smooth = self._towards("smooth", sample, pace, afresh)
        span = choose(self.stays, distance("stray", smooth, self._state("smoother")[()]), error_size)
        self._towards("smoother", smooth, pace, afresh)
        level = self._towards("mean", choose(self.stays, smooth, sample), rate)
        now["per_error"] = 1.0 / (error_size + 1e-6 * absolute(sample) + 1e-30)

        if not self.all_stay:
            # A level or span that trembled would move every answer, so each moves only when it is well off.
            kept_level, kept_span = self._state("level")[()], self._state("span")[()]
            is_off = (maximum(absolute(level - kept_level), absolute(span - kept_span)) > 0.25 * kept_span).named(
                "is_off"
            )
            level = choose(self.stays, level, self._towards("level", level, 0.0, is_off))
            span = choose(self.stays, span, self._towards("span", span, 0.0, is_off))
        now["span"] = span
        if self.weights:
            averages = [self._towards(f"over_{steps:g}", sample, 1 / steps, afresh) for steps in _AVERAGING_STEPS]
            # A signal that trends is far from its mean, where the least step of that weight would swamp the error.
            far = distance("far", averages[-1], level)
            near = averages[-1] + (level - averages[-1]) * minimum(4.0 * error_size / (far + 1e-30), 1.0)
            slid = sample
            for k, (quicker, slower) in enumerate(zip([sample, *averages], [*averages, near])):
                now[f"gap_{k + 1}"] = gap = (self.stays * (slower - quicker)).named("gap")
                slid += self.weights[k][()] * gap
            level = choose(self.stays, slid, level)
        now["low"] = level.expand(self.axis)

    def _sample(self, now: Frame) -> tuple[Value, Value, Value]:
        """A noisy sample of each answer's level, whether there is one, and the share of a return that ends now."""
        questions, step = self.setup.questions, Step(now.earlier(), now)
        stayed = self.staying(step).named("stayed")
        is_seen = real(is_finite(stayed)) * where(now["first"], self.needs_no_past, 1.0)
        ending = 1.0 - finite_or_zero(questions.continuation(step))
        if not self.all_stay:
            backwards, is_followed = self._backwards(self.setup.transition(now.earlier()))
            stayed, is_seen = choose(self.stays, stayed, backwards), choose(self.stays, is_seen, is_followed)
        return stayed, is_seen.expand(self.axis), maximum(ending, 1e-6)

    def _backwards(self, last: Transition) -> tuple[Value, Value]:
        """The return summed backwards in time, which has the mean and spread of a true one, and whether it moved."""
        questions, step, filled = self.setup.questions, last.step, self._state("filled")
        follows = real(questions.conditions(step) > 0.0) * real(is_finite(last.target))
        is_followed = (step.after["offered"] * follows).named("is_followed")
        # A slow sum is scaled up by the share of its weight that the steps so far could fill.
        went_on = where(step.after["terminal"], 0.0, finite_or_zero(questions.continuation(step)))
        before = where(filled[()] > 0.0, filled[()], 1.0).named("filled_before")
        filled.add((), is_followed * (1.0 - went_on) * (1.0 - filled[()]))
        total = finite_or_zero(questions.base(step)) + last.follow(self._state("held")[()] * before)
        return total / where(filled[()] > 0.0, filled[()], 1.0), is_followed

    def note(self, error: Value, frame: Frame) -> None:
        """On the backward pass, with the normalised error of the answers at `frame`."""
        for k, weights in enumerate(self.weights):
            self.updater.add(
                weights, (), error * clip(frame[f"gap_{k + 1}"] * frame.earlier(-1)["per_error"], -4.0, 4.0)
            )
