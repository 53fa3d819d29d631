"""The symbols of the world or log, and what they mean where a number, a condition or an action is expected."""

from qnet.graph.expressions import leaf
from qnet.graph.network import Symbols
from qnet.language.findings import AlreadyReported, Refusal, listing, nearest
from qnet.language.syntax import spelled
from qnet.language.values import (
    ANSWERS,
    NUMBERS,
    REWARD,
    SIGNALS,
    Number,
    Policy,
    Signal,
    Term,
    Value,
    Word,
    combine,
    described,
    is_condition,
    negated,
)

NO_SYMBOLS_HELP = "name a world in the file or with `--world`, give a log with `--data`, or declare the symbols"


class Vocabulary:
    def __init__(self, symbols: Symbols, *, complete: bool = True, reward_column: bool = False) -> None:
        self.symbols = symbols
        self.complete = complete
        """False after a fault in the world, when any name might have been one of its symbols."""
        self.actions = {name: number for number, name in enumerate(symbols.actions)}
        self.observations = {name: Term(leaf("observation", i)) for i, name in enumerate(symbols.observations)}
        self.signals = {name: Term(leaf("signal", i), SIGNALS) for i, name in enumerate(symbols.signals)}
        is_signal = "reward" in self.signals and not reward_column  # else the built-in name would silently read 0
        self.reward = Signal("reward") if is_signal else Term(leaf("reward"), REWARD)
        self.namesakes: dict[Value, str] = {}
        """Answers of questions that have the name of an action, as in `question left { when left … }`."""
        self.spellings = {name: spelled(name) for name in (*self.actions, *self.observations, *self.signals)}
        self.lists: dict[str, list] = {
            "actions": list(self.actions),
            "observations": list(self.observations),
            "signals": list(map(Signal, self.signals)),
        }

    def unknown(self, message: str, help: str) -> Exception:
        if not self.complete:
            return AlreadyReported()
        if not self.spellings and help != NO_SYMBOLS_HELP:
            help = f"{help} If not, {NO_SYMBOLS_HELP}" if help else NO_SYMBOLS_HELP
        return Refusal("unknown-name", message, help=help)

    def all(self, kind: str) -> list:
        if not self.lists[kind]:
            raise self.unknown(f"nothing says what the {kind} are", NO_SYMBOLS_HELP)
        return self.lists[kind]

    def number(self, value: Value) -> Number:
        if type(value) is float or type(value) is Term:
            return value
        if isinstance(value, NUMBERS):
            return float(value)
        if isinstance(value, str):
            if value in self.signals and (type(value) is Signal or value not in self.observations):
                return self.signals[value]
            if value in self.observations:
                return self.observations[value]
            if value in self.actions:
                help = f"`action == {spelled(value)}` is 1 when it was just taken"
                raise Refusal("type", f"expected a number, found the action `{value}`", help=help)
            known = [*self.observations, *self.signals]
            raise self.unknown(f"there is no observation or signal `{value[:60]}`", nearest(value, known))
        if isinstance(value, Policy) and value.as_number is not None:
            return value.as_number
        help = f"compare it, as in `{value.value} == …`" if value in (Word.ACTION, Word.OBSERVATION) else ""
        raise Refusal("type", f"expected a number, found {described(value)}", help=help)

    def condition(self, value: Value) -> Number:
        """0 or 1. Any number but 0 is true, except those that look like probabilities, which are surely slips."""
        number = self.number(value)
        if not isinstance(number, Term):
            if number != int(number):
                help = "to mix a condition with a probability, write `if … then 1 else 0.1`"
                raise Refusal("type", f"expected a condition, found {described(number)}", help=help)
            return number != 0
        if is_condition(number.expr):
            return number
        if number.reads & ANSWERS:
            help = "compare it, as in `… > 0.5`, or use arithmetic, as in `1 - …`"
            raise Refusal("type", "expected a condition, but an answer is seldom exactly 0 or 1", help=help)
        return negated(combine("equal", number, 0.0))

    def check_spelling(self, one: Value, others: Value) -> None:
        """A symbol never equals a name that is none, so that is a slip, except in asking `"name" in actions`."""
        if not isinstance(one, str) or any(others is symbols for symbols in self.lists.values()):
            return
        for other in others if type(others) is list else [others]:
            if isinstance(other, str) and (one in self.spellings) != (other in self.spellings):
                name = other if one in self.spellings else one
                raise self.unknown(f"there is no symbol `{name[:60]}`", nearest(name, self.spellings))

    def is_action(self, value: Value) -> bool:
        return isinstance(value, (str, Term)) and self.namesakes.get(value, value) in self.actions

    def action(self, value: Value) -> int:
        if self.is_action(value):
            return self.actions[self.namesakes[value] if isinstance(value, Term) else value]
        known = f"the actions are {listing(self.spellings[name] for name in self.actions)}" if self.actions else ""
        if isinstance(value, str) and value not in self.spellings:
            raise self.unknown(f"there is no action `{value[:60]}`", nearest(value, self.actions) or known)
        found = described(value)
        if isinstance(value, str):
            found = f"the {'observation' if value in self.observations else 'signal'} `{value}`"
        raise Refusal("type", f"expected an action, found {found}", help=known)

    def policy(self, value: Value) -> Policy:
        return value if isinstance(value, Policy) else Policy({self.action(value): 1.0})
