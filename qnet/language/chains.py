"""Turning chains into one-step questions, sharing every link that some question already answers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from qnet.graph.expressions import ONE, ZERO, Expr, leaf
from qnet.graph.network import Question, Symbols
from qnet.language.findings import Refusal
from qnet.language.limits import MOST_QUESTIONS
from qnet.language.syntax import spelled

When = tuple[Expr, ...] | None
_LONGEST_NAMED_PATH = 8


class Draft(NamedTuple):
    """A question, and the steps between its own and its target: their conditions, or how many there are."""

    question: Question
    further: int | list[When] = 0

    @property
    def links(self) -> int:
        return self.further if isinstance(self.further, int) else len(self.further)


def check_count(count: float) -> None:
    if count > MOST_QUESTIONS:
        raise Refusal("limit", f"this would take the network past the limit of {MOST_QUESTIONS:,} questions")


def link_chains(drafts: list[Draft], symbols: Symbols, spend: Callable[[float], None]) -> list[Question]:
    """The drafts' questions in their order, and then the links that they need."""
    if not any(draft.further for draft in drafts):
        return [draft.question for draft in drafts]
    return _Linker(drafts, symbols, spend).link()


class _Linker:
    """A meaning is a number that one-step questions share exactly when their conditions and targets mean the same."""

    def __init__(self, drafts: list[Draft], symbols: Symbols, spend: Callable[[float], None]) -> None:
        self.drafts, self.symbols, self.spend = drafts, symbols, spend
        self.questions = [draft.question for draft in drafts]
        self.names = {question.name for question in self.questions}
        self.meanings: dict[object, int] = {}
        self.conditions: dict[int, int] = {}
        self.delays: dict[int, list[int]] = {}
        self.declared: dict[int, int] = {}
        for position in range(len(drafts)):
            self._find_meaning(position)
            check_count(len(self.meanings) - 2 * len(self.declared) - len(self.conditions))  # the rest are all steps

    def link(self) -> list[Question]:
        holders: dict[int, int] = {}
        for output in (False, True):  # an output may lean on the state, but the state keeps links of its own
            group = [i for i, draft in enumerate(self.drafts) if draft.question.output == output]
            for position in group:
                holders.setdefault(self.declared[position], position)
            reached: dict[int, int] = {}
            for position in group:
                if self.drafts[position].further:
                    self._link(position, holders, reached)
        return self.questions

    def _link(self, position: int, holders: dict[int, int], reached: dict[int, int]) -> None:
        draft = self.drafts[position]
        question, further = draft
        base, done, target = self._target_meaning(question.target), 0, question.target
        if isinstance(further, int):  # chains of every length to one target cost no more than the longest
            done = min(further, reached.get(base, 0))
            reached[base] = max(further, reached.get(base, 0))
            base = self.delays[base][done]
            target = leaf("answer", holders[base]) if done else target
        for length, (when, meaning) in enumerate(self._steps(further, base, done), done + 1):
            if meaning not in holders:
                holders[meaning] = len(self.questions)
                check_count(len(self.questions) + 1)
                name = self._name(draft, length)
                self.questions.append(question._replace(name=name, when=when, target=target, declared=False))
            target = leaf("answer", holders[meaning])
        self.questions[position] = question._replace(target=target)

    def _steps(self, further: int | list[When], meaning: int, done: int = 0) -> Iterator[tuple[When, int]]:
        """The links from the target backwards."""
        self.spend((further - done if isinstance(further, int) else len(further)) / 2)
        for when in [None] * (further - done) if isinstance(further, int) else reversed(further):
            meaning = self._step(when, meaning)
            yield when, meaning

    def _number(self, key: object) -> int:
        return self.meanings.setdefault(key, len(self.meanings))

    def _step(self, when: When, meaning: int) -> int:
        if id(when) not in self.conditions:  # hashing a condition is slow, and most are the same few objects
            self.conditions[id(when)] = self._number(when)
        return self._number((self.conditions[id(when)], meaning))

    def _target_meaning(self, target: Expr) -> int:
        return self.declared[target.value] if target.op == "answer" else self._number(target)

    def _find_meaning(self, position: int) -> None:
        trail = []
        while position not in self.declared:
            question = self.questions[position]
            self.declared[position] = self._number(position)  # stands, for a question that is more than one step
            if question.cumulant != ZERO or question.until != ONE:
                break
            trail.append(position)
            if question.target.op == "answer":
                position = question.target.value
        for member in reversed(trail):
            question, further = self.drafts[member]
            meaning = self._target_meaning(question.target)
            if isinstance(further, int):
                delays = self.delays.setdefault(meaning, [meaning])
                delays += [later for _, later in self._steps(max(0, further + 1 - len(delays)), delays[-1])]
                meaning = delays[further]
            else:
                meaning = [meaning, *(later for _, later in self._steps(further, meaning))][-1]
            if member != position or question.target.op != "answer":  # a loop of targets is cut where it closes
                self.declared[member] = self._step(question.when, meaning)

    def _name(self, draft: Draft, length: int) -> str:
        """`on after 2` or `on after [left, right]` where that is short, and otherwise `far link 2`."""
        question, further = draft
        subject = self._subject(question.target)
        steps = str(length) if isinstance(further, int) else ""
        if not isinstance(further, int) and length <= _LONGEST_NAMED_PATH:
            actions = [when.index(ONE) for when in further[-length:] if when and ONE in when]
            if len(actions) == length:
                steps = f"[{', '.join(spelled(self.symbols.actions[action]) for action in actions)}]"
        name = f"{subject} after {steps}" if subject and steps else f"{question.name} link {length}"
        while name in self.names:
            name += "'"
        self.names.add(name)
        return name

    def _subject(self, target: Expr) -> str:
        if target.op == "answer":
            return self.questions[target.value].name
        names = {"observation": self.symbols.observations, "signal": self.symbols.signals}.get(target.op)
        return spelled(names[target.value]) if names else "reward" if target.op == "reward" else ""
