"""What the questions ask of one transition: targets, the links between them, and how much each error counts."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qnet.arrays.program import Program
from qnet.arrays.values import UNITS, Axis, Value, is_finite, join, where
from qnet.graph.expressions import ONE, ZERO, Expr, apply, constant, leaf
from qnet.graph.network import Network
from qnet.learners.columns import Column, Lowering, Step, gather, is_complete

Policy = tuple[Expr, ...] | None


def finite_or_zero(value: Value) -> Value:
    return value if is_complete(value) else where(is_finite(value), value, 0.0)


class Link(NamedTuple):
    """The target of `owner` holds `coefficient` times the next answer of `source`."""

    owner: int
    source: int
    coefficient: Expr


class Questions:
    def __init__(self, program: Program, network: Network, axis: Axis) -> None:
        self.program, self.network, self.axis = program, network, axis
        lowering = Lowering(program, network.symbols)

        # Each question's own continuation and first link are whole vectors; any further links are listed.
        bases: list[Expr] = []
        self.continuations: list[Link] = []
        self.first_links: list[Link] = []
        self.other_links: list[Link] = []
        for position, question in enumerate(network.questions):
            base, coefficients = question.payment
            bases.append(base)
            own = apply("sum", question.continuation, coefficients.get(position, ZERO))
            self.continuations.append(Link(position, position, own))
            links = [Link(position, *link) for link in coefficients.items() if link[0] != position]
            self.first_links.append(links[0] if links else Link(position, position, ZERO))
            self.other_links += links[1:]

        self.base = lowering.column("base", bases, axis)
        self.continuation = lowering.column("continuation", [link.coefficient for link in self.continuations], axis)
        self.first_link = lowering.column("link", [link.coefficient for link in self.first_links], axis)
        self.pick_first = gather(program, "link_source", np.array([link.source for link in self.first_links]), axis)
        self.other_axis = Axis(UNITS, "other link", len(self.other_links))
        if self.other_links:
            owners, sources, factors = zip(*self.other_links)
            self.other_link = lowering.column("other_link", factors, self.other_axis)
            self.pick_others = gather(program, "other_source", np.array(sources), self.other_axis)
            self.other_owners = program.table("other_owner", np.array(owners), self.other_axis)
        self.conditions = _Conditions(program, network, lowering, axis)

    @property
    def links(self) -> list[Link]:
        """In the order of `Transition.coefficients`."""
        return self.continuations + self.first_links + self.other_links


class Transition:
    """Targets and errors are in the user's units."""

    def __init__(self, questions: Questions, step: Step) -> None:
        self.questions, self.step = questions, step

    def follow(self, following: Value, clean: Callable[[Value], Value] = finite_or_zero) -> Value:
        """Σ_j ∂target_i/∂y_j · following_j, without the links whose coefficients are missing."""
        questions, step = self.questions, self.step
        total = clean(questions.continuation(step)) * following
        total += clean(questions.first_link(step)) * questions.pick_first(following)
        if questions.other_links:
            terms = clean(questions.other_link(step)) * questions.pick_others(following)
            total += terms.scatter(questions.other_owners[()], questions.axis)
        return total if total.is_constant(0) else where(step.after["terminal"], 0.0, total)

    def coefficients(self) -> Value:
        """The coefficient of each of `Questions.links`, and then a 0."""
        questions, step = self.questions, self.step
        parts = [(questions.continuation(step), questions.axis), (questions.first_link(step), questions.axis)]
        if questions.other_links:
            parts.append((questions.other_link(step), questions.other_axis))
        joined = join([*parts, (0.0, Axis(UNITS, "no link", 1))], Axis(UNITS, "link", len(questions.links) + 1))
        return where(step.after["terminal"], 0.0, finite_or_zero(joined))

    @cached_property
    def target(self) -> Value:
        """NaN where it needs a missing value."""
        linked = self.follow(self.step.after[self.step.answers], clean=lambda coefficient: coefficient)
        return (self.questions.base(self.step) + linked).named("target")

    @cached_property
    def _usable(self) -> Value:
        return is_finite(self.target).named("usable")

    @cached_property
    def error(self) -> Value:
        """δ, or 0 where it needs a missing value. That is its mean once learned, so later errors still pass through."""
        return where(self._usable, self.target - self.step.before[self.step.answers], 0.0).named("error")

    @property
    def counts(self) -> Value:
        """Whether each question's error was seen at all."""
        return where(self._usable, self.step.after["teaches"], 0.0)

    @cached_property
    def weight(self) -> Value:
        """How much each error counts, and how much of it passes on to earlier predictions: ρ, or a multiple of it."""
        return (self.questions.conditions(self.step) * self.step.after["teaches"]).named("weight")


class _Conditions:
    """Importance weights.

    With `ratios scaled`, a condition that names one action weighs 1 when it is met, whatever the behaviour, since
    weights may depend on the situation. A stochastic one needs ρ, scaled so that the declared behaviour gives at
    most 1.
    """

    def __init__(self, program: Program, network: Network, lowering: Lowering, axis: Axis) -> None:
        policies = [question.when for question in network.questions]
        distinct = dict.fromkeys(policies)
        scaled = network.learn.ratios == "scaled"

        def per_question(of_policy: dict) -> list:
            return [of_policy[policy] for policy in policies]

        self.chance = lowering.column("condition", per_question({each: _chance(each) for each in distinct}), axis)
        exempt = {each: each is None or (scaled and all(map(_is_certain, each))) for each in distinct}
        self.exempt = program.vector("needs_no_ratio", np.array(per_question(exempt), float), axis)
        act = network.behaviour.act
        rarest = np.where(act > 0, act, 1.0).min(axis=(0, 1))
        bounds = {each: 1.0 if exempt[each] or not scaled else _largest_ratio(each, rarest) for each in distinct}
        self.inverse_bound = program.vector("inverse_bound", 1 / np.array(per_question(bounds)), axis)

        # A mode that never takes one of a condition's actions would show only the others, which no ratio can mend.
        self.uncovered: list[tuple[int, Column]] = []
        for mode, chances in enumerate(act if len(act) > 1 else ()):
            missed = {each: _uncovered(each, chances) for each in distinct}
            if any(mass != ZERO for mass in missed.values()):
                self.uncovered.append((mode, lowering.column("uncovered", per_question(missed), axis)))

    def __call__(self, step: Step) -> Value:
        chance = finite_or_zero(self.chance(step)).named("condition")
        for mode, uncovered in self.uncovered:
            chance = where(step.after["mode"].equals(mode), where(uncovered(step).equals(0.0), chance, 0.0), chance)
        if self.exempt.is_constant(1):
            return chance
        ratio = chance / step.after["probability"]
        return (ratio if self.exempt.is_constant(0) else where(self.exempt, chance, ratio)) * self.inverse_bound


def _chance(policy: Policy) -> Expr:
    if policy is None:
        return ONE
    return apply("sum", *(apply("weigh", leaf("action", a), chance) for a, chance in enumerate(policy)))


def _is_certain(chance: Expr) -> bool:
    return chance in (ZERO, ONE) or (chance.op == "if" and all(map(_is_certain, chance.args[1:])))


def _largest_ratio(policy: Policy, rarest: np.ndarray) -> float:
    return max((chance.value if chance.op == "constant" else 1) / least for chance, least in zip(policy or (), rarest))


def _uncovered(policy: Policy, chances: np.ndarray) -> Expr:
    if policy is None or all(map(_is_certain, policy)):
        return ZERO
    never = [np.flatnonzero(column == 0).tolist() for column in chances.T]
    where_never = [
        constant(1) if len(seen) == len(chances) else apply("sum", *(leaf("previous_observation", o) for o in seen))
        for seen in never
    ]
    return apply("sum", *(apply("weigh", test, chance) for test, chance in zip(where_never, policy)))
