"""A second opinion for noisy worlds: a belief over hidden states of its own making, learned by online EM.

Gradients are slow to make a recurrent state average out noise exactly, and counting is fast. So beside the answer
network a small hidden Markov model filters the actions and observations, every question is also read off its belief,
and each question reports the mixture of the two answers that has lately been closest to its targets.
"""

import math

import numpy as np

from qnet.arrays.program import Buffer, Random
from qnet.arrays.values import INPUTS, ROWS, UNITS, Axis, Value, clip, elementwise, maximum, minimum, real, where
from qnet.learners.memory import Frame
from qnet.learners.setup import Setup
from qnet.learners.weights import outer, product
from qnet.learners.whitening import InverseCovariance

_BLOCKS_PER_ACTION = 4
_NOISE_RATE = 1e-3
# Keeps every event possible. EM counts it as evidence, so any more would blur a sparse model.
_LEAST_CHANCE = 1e-7


def _readout_rate(samples: Value) -> Value:
    return 3.0 / (samples + 300.0)


def _shares(counts: Value, axis: Axis) -> Value:
    return (counts * (1.0 / (counts.sum(axis) + 1e-30))).named("shares")


class Belief:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.program = setup, setup.model.program
        program, features, question = self.program, setup.model.features, setup.model.question
        self.axis = Axis(UNITS, "cause", setup.network.answers.belief)
        self.pair = Axis(ROWS, "action", features.actions), Axis(ROWS, "observation", features.observations)
        matrix = (*self.pair, self.axis.at(INPUTS), self.axis)
        # The quick model explores with a large step. The steady one, its running average, answers.
        self.counts = program.buffer("belief_counts", *matrix, initial=Random("lognormal", math.log(0.01), 1.2))
        names = ("steady_counts", "quick_model", "steady_model", "evidence")
        self.steady_counts, self.quick, self.steady, self.evidence = (
            program.buffer(f"belief_{n}", *matrix) for n in names
        )
        self.readout = program.buffer("belief_readout", self.axis.at(INPUTS), question)
        self.whitener = InverseCovariance(program, "belief", self.axis, ridge=3e-4)
        self.samples, self.agreement, self.spread, self.lead = (
            program.buffer(f"belief_{name}", question) for name in ("samples", "agreement", "spread", "lead")
        )
        self.noise = program.buffer("belief_noise", question, initial=0.1)

    def _begin(self) -> None:
        """Each hidden state starts out favouring one observation, which spares EM its slowest phase."""
        observation, cause = np.indices((self.pair[1].size, self.axis.size))
        tied = (cause % self.pair[1].size == observation) | (observation % self.axis.size == cause)
        favour = self.program.table(
            "belief_favour", np.where(tied, 1.0, 0.6 / self.pair[1].size), self.pair[1], self.axis
        )
        self.counts[()] = self.steady_counts[()] = self.counts[()] * favour[()]
        self._estimate()

    def _estimate(self) -> None:
        """A move to a hidden state, and then a sight that depends on that state and the action, as in a POMDP."""
        observation = self.pair[1]
        for model, counts in ((self.quick, self.counts), (self.steady, self.steady_counts)):
            moves = _shares(counts[()].sum(observation).named("moves"), self.axis)
            sights = _shares(counts[()].sum(self.axis.at(INPUTS)).named("sights"), observation)
            model[()] = moves * sights + _LEAST_CHANCE

    def _before(self, name: str, frame: Frame) -> Value:
        frame.ring.buffer(name, (self.axis,))
        return where(frame["first"], 1 / self.axis.size, frame.earlier()[name])

    def _filter(self, name: str, model: Buffer, now: Frame) -> Value:
        chances = product(self._before(name, now), model[self.setup.model.features.symbols(now)]).named("chances")
        now[name] = belief = (chances * (1.0 / chances.sum(self.axis))).named(name)
        return belief

    def mixed_with(self, own: Value, now: Frame) -> Value:
        with self.program.when(now.time.equals(0)):
            self._begin()
        self.program.append("Filter the event into the belief, and mix its answers with the network's.")
        self._filter("quick_belief", self.quick, now)
        now["opinion"] = opinion = product(self._filter("belief", self.steady, now), self.readout[()]).named("opinion")
        trust = clip((self.agreement[()] + 1e-12) / (self.spread[()] + 1e-12), 0.0, 1.0)
        trust = where(self.lead[()] > 0.0, 1.0, trust).named("trust")
        now["opined"] = self.setup.model.units.answers(opinion, now)
        now["gap"] = gap = (own - opinion).named("gap")
        now["mixture"] = mixture = self.setup.model.units.within_range(opinion + trust * gap).named("mixture")
        return mixture

    def learn(self, now: Frame) -> None:
        """Once a block."""
        self.program.append("Move the belief's answers, and the mixture, towards the mixture's λ-returns.")
        program, question = self.program, self.setup.model.question
        steps = Axis(ROWS, "step of the block", self.setup.network.learn.block)
        later = program.scratch("later_mixture_error", question)
        directions, changes = (
            program.scratch("directions", steps, self.axis),
            program.scratch("changes", steps, question),
        )
        later[()] = 0.0
        with program.loop(steps.size, "back") as k:
            changes[k] = self._judge(now.earlier(k), later)
            belief = now.earlier(k).earlier()["belief"]
            direction = self.whitener.times(belief).named("direction")
            # As in recursive least squares, so that a block of beliefs unlike all earlier ones cannot overshoot.
            leverage = maximum((belief * direction).sum(self.axis), 0.0) * _readout_rate(real(self.setup.age))
            directions[k] = direction * (1.0 / (1.0 + leverage * float(steps.size)))
        self.readout.add((), outer(directions[()], changes[()]).sum(steps))
        self._learn_model(now)

    def _judge(self, after: Frame, later: Buffer) -> Value:
        """Updates the mixture, and returns the change that the belief's answers need."""
        before, transition = after.earlier(), self.setup.transition(after, answers="reported")
        lambda_error = (transition.error + transition.follow(later[()])).named("lambda_error")
        later[()] = transition.weight * lambda_error * self.setup.setting("lambda_")
        weight = transition.weight * transition.counts
        mixture_error = self.setup.model.units.normalised(lambda_error, after)
        error = (weight * (mixture_error + before["mixture"] - before["opinion"])).named("opinion_error")
        self.samples.add((), weight)

        # Least squares, weighted by precision so that a network that has become exact soon has the whole say.
        gap = before["gap"]
        rate, weighted_gap = 3.0 / (real(self.setup.age) + 3.0), (gap / (self.noise[()] + 1e-10)).named("weighted_gap")
        self.agreement.add((), rate * (error * weighted_gap - self.agreement[()]))
        self.spread.add((), rate * (weight * gap * weighted_gap - self.spread[()]))
        self.noise.add((), _NOISE_RATE * weight * (mixture_error * mixture_error - self.noise[()]))

        # Targets that lean on the mixture can confirm a wrong opinion, so each side is also held to its own.
        own, other = (
            self.setup.model.units.normalised(self.setup.transition(after, side).error, after).named(f"{side}_error")
            for side in ("answers", "opined")
        )
        self.lead.add((), minimum(4.0 * rate, 1.0) * (weight * (0.5 * other * other - own * own) - self.lead[()]))
        return error * _readout_rate(self.samples[()])

    def _learn_model(self, now: Frame) -> None:
        """Baum and Welch's backward pass, counting the steps that have enough future behind them."""
        program, learn = self.program, self.setup.network.learn
        program.append("Count the hidden transitions that explain the block.")
        future, rows = program.scratch("future", self.axis), self.axis.at(INPUTS)
        future[()] = 1.0
        with program.loop(minimum(learn.block + learn.truncation - 1, now.time), "back") as k:
            frame = now.earlier(k)
            pair, before = self.setup.model.features.symbols(frame), self._before("quick_belief", frame)
            earlier = (self.quick[pair] * future[()]).sum(self.axis).rename(rows, self.axis).named("likelihood")
            per_chance = (1.0 / (earlier * before).sum(self.axis)).named("per_chance")
            with program.when(where(k < learn.truncation - 1, 0.0, frame["teaches"])):
                self.evidence.add(pair, outer(before, future[()] * per_chance))
            future[()] = where(frame["first"], 1.0, earlier * per_chance)
        turn = self.setup.age // learn.block
        self.whitener.add(now.earlier(turn % learn.block)["belief"], turn)

        period = learn.block * _BLOCKS_PER_ACTION * max(4, self.pair[0].size)
        with program.when((self.setup.age % period).equals(0)):
            quick_rate = (0.8 * elementwise("pow", 1.0 + real(self.setup.age) * 2.5e-5, -0.7)).named("quick_rate")
            steady_rate = (6.0 / (real(self.setup.age // period) + 5.0)).named("steady_rate")
            self.evidence[()] = self.evidence[()] * self.quick[()]
            self.counts.add((), quick_rate * (self.evidence[()] - self.counts[()]))
            self.steady_counts.add((), steady_rate * (self.evidence[()] - self.steady_counts[()]))
            self.evidence[()] = 0.0
            self._estimate()
