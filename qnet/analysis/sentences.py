"""A question unrolled, through the questions that it targets, into one English sentence."""

import itertools
import math
from typing import NamedTuple

from qnet.analysis.findings import counted, listed
from qnet.analysis.intervals import COMPARISONS
from qnet.analysis.notation import condition_text, readable, sole_action
from qnet.graph.algebra import affine
from qnet.graph.expressions import ONE, ZERO, Expr, apply, complement, constant, leaf, leaves, reads_answers
from qnet.graph.network import Network, Question

_MOST_PHRASES = 8
_NUMBERS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]


class Stage(NamedTuple):
    """One question on the way, without what it hands on to."""

    when: tuple[Expr, ...] | None
    until: Expr = ONE
    discount: Expr = ONE
    seen: Expr = ONE
    """What must be observed as it ends, as in a PSR test."""


class Unrolled(NamedTuple):
    runs: list[tuple[Stage, int]]
    """The stages before the last question, each with how often it repeats."""
    last: Question


def unroll(network: Network, position: int) -> Unrolled:
    runs: list[tuple[Stage, int]] = []
    visited = {position}
    question = _as_return(network.questions[position], position)
    while question.cumulant == ZERO and len(runs) < _MOST_PHRASES:
        seen, position = _handing_on(question.target)
        if position < 0 or position in visited:
            break
        stage = Stage(question.when, question.until, question.discount, seen)
        repeats = runs.pop()[1] if runs and runs[-1][0] == stage else 0
        runs.append((stage, repeats + 1))
        visited.add(position)
        question = _as_return(network.questions[position], position)
    return Unrolled(runs, question)


def _handing_on(target: Expr) -> tuple[Expr, int]:
    """The condition and the question of a target `question` or `condition * question`, or else −1."""
    if target.op == "answer":
        return ONE, target.value
    if target.op in ("mul", "weigh"):
        for seen, rest in (target.args, target.args[::-1]):
            if rest.op == "answer" and _is_event(seen):
                return seen, rest.value
    return ONE, -1


def _as_return(question: Question, position: int) -> Question:
    """`target on + 0.9 * itself` means `cumulant on; discount 0.9`."""
    if question.until != ONE or question.target.op == "answer":
        return question
    base, links = affine(apply("sum", question.cumulant, question.target))
    own = links.pop(position, ZERO)
    if own.op != "constant" or not 0 < own.value < 1 or reads_answers(base):
        return question
    cumulant = apply("sum", base, *(apply("mul", weight, leaf("answer", j)) for j, weight in links.items()))
    return question._replace(cumulant=cumulant, target=ZERO, until=ZERO, discount=own)


def _is_event(expr: Expr) -> bool:
    """Whether `expr` is always 0 or 1."""
    if expr.op == "sum":
        negated = expr.args[0].args[1:]
        return len(negated) == 1 and expr == complement(negated[0]) and _is_event(negated[0])
    if expr.op in ("mul", "weigh", "min", "max"):
        return all(map(_is_event, expr.args))
    return expr.op in COMPARISONS or expr.op in ("observation", "previous_observation", "action")


def _spelled(number: int) -> str:
    return _NUMBERS[number] if number < len(_NUMBERS) else f"{number:,}"


def _steps(continuation: float) -> str:
    steps = 1 / (1 - continuation)
    return f"{steps:,.0f} steps" if steps >= 100 else "1 step" if steps == 1 else f"{steps:.3g} steps"


class Wording:
    def __init__(self, network: Network, unrolled: Unrolled) -> None:
        self._network, self._last = network, unrolled.last
        last = unrolled.last
        self._lasting = last.until != ONE
        self._paid = last.target if self._lasting else apply("sum", last.cumulant, last.target)
        self._runs = list(unrolled.runs)
        # A question with no sum to report is one more stage, after which its target is read.
        self._reads_target = not self._lasting or (last.cumulant == ZERO and last.target != ONE and last.until != ZERO)
        if self._reads_target:
            self._runs.append((Stage(last.when, last.until, last.discount), 1))

    def sentence(self) -> str:
        phrases = self._premises()
        if not self._reads_target and self._last.when:
            phrases.append(f"keeps {self._doing(self._last.when, 'taking', 'acting')}")
        asked = self._target_question() if self._reads_target else self._return_question()
        if self._reads_target and all(stage.until == ONE for stage, _ in self._runs):
            return self._about_steps(asked)
        if not self._reads_target and not self._last.when and phrases and self._runs[-1][0].when:
            phrases.append("goes on as usual")
        if not phrases:
            return f"{'As the agent goes on as usual, ' + asked if self._network.symbols.actions else _capital(asked)}?"
        return f"If the agent {', then '.join(phrases)}, {asked}?"

    def time_scale(self) -> str:
        stages = (
            self._runs if self._reads_target else [*self._runs, (Stage(None, self._last.until, self._last.discount), 1)]
        )
        parts = []
        for one_step, group in itertools.groupby(stages, lambda run: run[0].until == ONE):
            if one_step:
                parts.append(counted(sum(count for _, count in group), "step"))
            else:
                parts += [self._duration(stage) + _times(count) for stage, count in group]
        last = self._last
        onward = any(found.op == "answer" for expr in (last.cumulant, last.target) for found in leaves(expr))
        return ", then ".join([*parts, "as far as the answers that it reads"] if onward else parts)

    def _duration(self, stage: Stage) -> str:
        until, discount = stage.until, stage.discount
        if discount.op != "constant":
            return f"as long as the discount {self._code(discount)} lasts"
        if until.op == "constant":
            carried = (1 - until.value) * discount.value
            return f"about {_steps(carried)}" if carried < 1 else "for ever"
        return self._ending(until) + (f" (fading over about {_steps(discount.value)})" if discount.value < 1 else "")

    def _code(self, expr: Expr) -> str:
        text = readable(expr, self._network)
        return text if expr.op == "constant" else f"`{text}`"

    def _doing(self, when: tuple[Expr, ...], takes: str, acts: str) -> str:
        actions = self._network.symbols.actions
        if (action := sole_action(when)) is not None:
            return f"{takes} {actions[action]}"
        if all(probability.op == "constant" for probability in when):
            shares = [f"{name} ({100 * p.value:.3g}%)" for name, p in zip(actions, when) if p != ZERO]
            return f"{takes} {listed(shares, 'or')}"
        return f"{acts} by `{condition_text(when, self._network)}`"

    def _ending(self, until: Expr) -> str:
        if _is_event(until):
            return f"until {self._code(until)}"
        return f"until it is stopped, with chance {self._code(until)} at each step"

    def _premises(self) -> list[str]:
        phrases = []
        for (when, until, discount), group in itertools.groupby(self._runs, lambda run: run[0][:3]):
            count = sum(count for _, count in group)
            if until != ONE:
                doing = f"keeps {self._doing(when, 'taking', 'acting')}" if when else "goes on as usual"
                fading = "" if discount == ONE else f" (discounted by {self._code(discount)} per step)"
                phrases.append(f"{doing} {self._ending(until)}{fading}{_times(count)}")
            elif when:
                phrases.append(self._doing(when, "takes", "acts") + _times(count))
            else:
                phrases.append(f"acts as usual for {_spelled(count)} step{'s' * (count > 1)}")
        return phrases

    def _about_steps(self, asked: str) -> str:
        """The sentence for a fixed number of steps."""
        runs = [(when, sum(n for _, n in group)) for when, group in itertools.groupby(self._runs, lambda r: r[0].when)]
        total = sum(count for _, count in runs)
        actions = [None if when is None else sole_action(when) for when, _ in runs]
        if runs[0][0] is None and len(runs) == 1:
            if not self._is_test():
                asked += " on the next step" if total == 1 else f" {_spelled(total)} steps from now"
            return (
                f"Whatever the actions, {asked}?" if len(self._network.symbols.actions) > 1 else f"{_capital(asked)}?"
            )
        if None in actions:
            return f"If the agent {', then '.join(self._premises())}, {asked}?"
        names = [self._network.symbols.actions[action] for action in actions if action is not None]
        if total == 1:
            return f"If the next action is {names[0]}, {asked}?"
        taken = ", then ".join(name + _times(count) for name, (_, count) in zip(names, runs))
        if total <= 4:
            each = [name for name, (_, count) in zip(names, runs) for _ in range(count)]
            taken = f"{', '.join(each[:-1])}, then {each[-1]}"
        if len(runs) == 1:
            taken = f"{'both' if total == 2 else 'all'} {names[0]}"
        return f"If the next {_spelled(total)} actions are {taken}, {asked}?"

    def _is_test(self) -> bool:
        return any(stage.seen != ONE for stage, _ in self._runs)

    def _observed(self, runs: list[tuple[Stage, int]]) -> str:
        return ", then ".join(("anything" if s.seen == ONE else self._code(s.seen)) + _times(n) for s, n in runs)

    def _provided(self, runs: list[tuple[Stage, int]]) -> str:
        return f", counting 0 unless it first sees {self._observed(runs)}" if self._is_test() else ""

    def _target_question(self) -> str:
        paid = self._paid
        if not _is_event(paid):
            noun = "answer to" if paid.op == "answer" else "value of"
            return f"what is the expected {noun} {self._code(paid)}{self._provided(self._runs[:-1])}"
        if self._is_test():
            return f"how likely is it to see {self._observed(self._runs[:-1])}, then {self._code(paid)}"
        return f"how likely is {self._code(paid)}"

    def _return_question(self) -> str:
        return self._sum_question() + self._provided(self._runs)

    def _sum_question(self) -> str:
        cumulant, target, until, discount = (
            getattr(self._last, c) for c in ("cumulant", "target", "until", "discount")
        )
        fading = "" if discount == ONE else f", discounted by {self._code(discount)} per step"
        if _is_event(until) and (cumulant, target) in ((ZERO, ONE), (until, ZERO)):
            if discount == ONE:
                return f"how likely is it that {self._code(until)} ever comes"
            return f"how likely is it that {self._code(until)} comes soon{fading} of waiting"
        if until == ZERO and discount.op == "constant" and cumulant.op == "mul":
            weight, averaged = cumulant.args
            if weight.op == "constant" and math.isclose(weight.value, 1 - discount.value):
                return f"what will {self._code(averaged)} average over about the next {_steps(discount.value)}"
        span = "from then on" if self._runs else "from now on"
        span = span if until == ZERO else self._ending(until)
        ending = "" if ZERO in (target, until) else f", plus {self._code(target)} at the end"
        if cumulant == constant(1):
            return f"how many steps will pass {span}{ending}{fading}"
        if _is_event(cumulant):
            return f"how many times will {self._code(cumulant)} hold {span}{ending}{fading}"
        return f"what will {self._code(cumulant)} add up to {span}{ending}{fading}"


def _times(count: int) -> str:
    return "" if count == 1 else " twice" if count == 2 else f" {_spelled(count)} times"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
