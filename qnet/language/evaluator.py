"""Working out expressions: completely where that is possible before the run, and into Terms where it is not."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from qnet.graph.expressions import leaf
from qnet.graph.network import Symbols
from qnet.language import operators
from qnet.language.findings import AlreadyReported, Findings, Refusal, nearest
from qnet.language.functions import FUNCTIONS, call
from qnet.language.limits import MOST_WORK
from qnet.language.names import Names, Use, loops_of
from qnet.language.nests import Nest, Scope
from qnet.language.syntax import BUILT_IN_NAMES, TRUTH_VALUES, Node, spelled
from qnet.language.values import (
    ANSWERS,
    LISTS,
    Number,
    Option,
    Policy,
    Term,
    Value,
    Word,
    check_items,
    finite,
    index_text,
    listed,
    negated,
    whole,
)
from qnet.language.vocabulary import Vocabulary

T = TypeVar("T")
_FAIR_SAMPLE = 100_000


class Evaluator:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.names = Names(findings)
        self.vocabulary = Vocabulary(Symbols())
        self.known: Scope = {}
        """The value of each param, let and single question that has been worked out."""
        self.members: dict[str, int] = {}
        """A provisional number for each question, by its name."""
        self.work = 0
        self._repeats = 1
        """How often the enclosing loops will still do what is being done now."""
        self._loops: dict[Node, Nest] = {}

    def value(self, node: Node, scope: Scope) -> Value:
        self.work += 1
        try:
            return _RULES[node.type](self, node, scope)
        except Refusal as refusal:
            refusal.node = refusal.node or node
            raise

    def read(self, convert: Callable[[Value], T], node: Node, scope: Scope) -> T:
        """The value of `node` as a certain type, blaming that node if it has another."""
        try:
            return convert(self.value(node, scope))
        except Refusal as refusal:
            refusal.node = refusal.node or node
            raise

    def spend(self, work: float, still_to_come: float = 0) -> None:
        if self.work + work + still_to_come > MOST_WORK:
            raise Refusal("limit", f"working this out would take more than the limit of {MOST_WORK:,} operations")
        self.work += int(work)

    def paced(self, items: Sequence[T]) -> Iterator[T]:
        """The items, refusing as soon as the work so far shows that the rest would pass the limit."""
        start, repeats, count = self.work, self._repeats, len(items)
        try:
            for done, item in enumerate(items):
                spent = self.work - start
                self.spend(1, spent / done * (count * repeats - done) if spent > _FAIR_SAMPLE else 0)
                self._repeats = repeats * (count - done)
                yield item
        finally:
            self._repeats = repeats

    def member_name(self, family: str, indices: Sequence[Value]) -> str:
        name = family + index_text(list(indices), self.vocabulary.spellings)
        self.spend(len(name) // 16)
        return name

    def check_uses(self, found: list[Use], variables: Iterable[str] = ()) -> None:
        """Report every unknown name, even in a branch that is never taken."""
        for use in found:
            try:
                self._check_use(use, variables)
            except Refusal as refusal:
                self.findings.add(refusal, use.name)
            except AlreadyReported:
                pass

    def _check_use(self, use: Use, variables: Iterable[str] = ()) -> None:
        name = use.name.text
        if use.how == "call":
            if name not in FUNCTIONS:
                help = f"a member of a family is written `{name}[…]`" if self.names.kind(name) == "family" else ""
                help = help or "a range is written `1..5`, and includes both ends" * (name == "range")
                raise Refusal("unknown-name", f"there is no function `{name}`", help=help or nearest(name, FUNCTIONS))
        elif not (
            name in self.names.definitions
            or name in self.vocabulary.spellings
            or name in BUILT_IN_NAMES
            or name in TRUTH_VALUES
            or name in self.names.broken
        ):
            raise self.unknown(name, sorted(variables))

    def unknown(self, name: str, variables: Sequence[str]) -> Exception:
        spellings = self.vocabulary.spellings
        parts = (spellings[symbol] for symbol in spellings if symbol.startswith(name + "-"))
        help = next((f"a name that is not an identifier is quoted: `{symbol}`" for symbol in parts), "")
        known = itertools.chain(variables, sorted(BUILT_IN_NAMES), spellings.values(), self.names.definitions)
        return self.vocabulary.unknown(f"unknown name `{name[:60]}`", help or (nearest(name, known) if name else ""))

    def _name(self, node: Node, scope: Scope) -> Value:
        name = node.text
        if name in scope:
            return scope[name]
        if name in self.known and name not in BUILT_IN_NAMES:
            return self.known[name]
        if name in BUILT_IN_NAMES:
            if name in self.vocabulary.lists:
                return self.vocabulary.all(name)
            return self.vocabulary.reward if name == "reward" else Word(name)
        kind = self.names.kind(name)
        if kind and kind != "family":
            self.names.settle(name)
            return self.known[name]
        if name in self.vocabulary.spellings:
            return name
        if name in TRUTH_VALUES:
            return TRUTH_VALUES[name]
        if name in self.names.broken or not self.vocabulary.complete:
            raise AlreadyReported
        if kind:
            raise Refusal("type", f"`{name}` is a family of questions", help=f"name one member, as in `{name}[…]`")
        raise self.unknown(name, list(scope))

    def _number(self, node: Node, scope: Scope) -> Value:
        return finite(float(node.text))

    def _string(self, node: Node, scope: Scope) -> Value:
        name = node.label
        if name not in self.vocabulary.spellings and self.names.kind(name) == "question":
            self.names.settle(name)
            return self.known[name]
        return name

    def _choice(self, node: Node, scope: Scope) -> Value:
        test = self.read(self.vocabulary.condition, node.parts[0], scope)
        if not isinstance(test, Term):
            return self.value(node.parts[1 if test else 2], scope)
        return operators.choose(self, test, *(self.value(part, scope) for part in node.parts[1:]))

    def _junction(self, node: Node, scope: Scope) -> Value:
        decisive = node.type == "disjunction"
        open_tests = []
        for part in node.parts:
            test = self.read(self.vocabulary.condition, part, scope)
            if isinstance(test, Term):
                open_tests.append(test)
            elif test == decisive:
                return decisive
        return operators.junction(open_tests, any_of=decisive)

    def _complement(self, node: Node, scope: Scope) -> Value:
        return negated(self.read(self.vocabulary.condition, node.parts[0], scope))

    def _comparison(self, node: Node, scope: Scope) -> Value:
        operands = node.parts[::2]
        values = [self.value(operand, scope) for operand in operands]
        tests = []
        for i, sign in enumerate(node.parts[1::2]):
            by_name = any(part.type == "subscript" or part.text in scope for part in operands[i : i + 2])
            # A param may hold a word of the user's own, such as "all", in place of a symbol.
            if not any(self.names.kind(part.text) == "param" for part in operands[i : i + 2]):
                self.vocabulary.check_spelling(values[i], values[i + 1])
            tests.append(operators.compare(self, sign.text or "not in", values[i], values[i + 1], by_name))
        return operators.junction(tests, any_of=False)

    def _range(self, node: Node, scope: Scope) -> Value:
        first, last = (self.read(whole, part, scope) for part in node.parts)
        check_items(last - first + 1)
        return range(first, max(first, last + 1))

    def _sum(self, node: Node, scope: Scope) -> Value:
        parts, number = node.parts, self.vocabulary.number
        first = self.value(parts[0], scope)
        if type(first) in LISTS and all(sign.text == "+" for sign in parts[1::2]):
            lists = [first, *(self.read(listed, part, scope) for part in parts[2::2])]
            check_items(count := sum(map(len, lists)))
            self.spend(count)
            return list(itertools.chain(*lists))
        terms = [self._as_number(first, parts[0])]
        for i in range(2, len(parts), 2):
            term = self.read(number, parts[i], scope)
            terms.append(term if parts[i - 1].text == "+" else operators.arithmetic("*", -1.0, term))
        return operators.total(terms)

    def _product(self, node: Node, scope: Scope) -> Value:
        parts = node.parts
        first = self.value(parts[0], scope)
        if type(first) in LISTS and len(parts) == 3 and parts[1].text == "*":
            times = max(0, self.read(whole, parts[2], scope)) if first else 0
            check_items(len(first) * times)
            self.spend(len(first) * times)
            return list(first) * times
        result = self._as_number(first, parts[0])
        for i in range(2, len(parts), 2):
            result = operators.arithmetic(parts[i - 1].text, result, self.read(self.vocabulary.number, parts[i], scope))
        return result

    def _as_number(self, value: Value, node: Node) -> Number:
        try:
            return self.vocabulary.number(value)
        except Refusal as refusal:
            refusal.node = node
            raise

    def _power(self, node: Node, scope: Scope) -> Value:
        return operators.arithmetic("**", *(self.read(self.vocabulary.number, part, scope) for part in node.parts))

    def _sign(self, node: Node, scope: Scope) -> Value:
        number = self.read(self.vocabulary.number, node.parts[1], scope)
        return number if node.parts[0].text == "+" else operators.arithmetic("*", -1.0, number)

    def _call(self, node: Node, scope: Scope) -> Value:
        name, *arguments = node.parts
        try:
            self._check_use(Use(name, "call"))
        except Refusal as refusal:
            refusal.node = name
            raise
        return call(self, name.text, [self.value(argument, scope) for argument in arguments])

    def _subscript(self, node: Node, scope: Scope) -> Value:
        base, *indices = node.parts
        if base.type in ("NAME", "STRING") and base.text not in scope and self.names.kind(base.label) == "family":
            self.names.settle(base.label)
            family = base.text if base.type == "NAME" else spelled(base.label)
            name = self.member_name(family, [self.value(index, scope) for index in indices])
            if name not in self.members:
                help = nearest(name, (other for other in self.members if other.startswith(family + "[")))
                raise Refusal("unknown-name", f"the family `{family}` has no member `{name[:200]}`", help=help)
            return Term(leaf("answer", self.members[name]), ANSWERS)
        items = self.read(listed, base, scope)
        if len(indices) > 1:
            raise Refusal("type", "a list takes one index", help="index a list of lists with `[i][j]`")
        index = self.read(whole, indices[0], scope)
        if not -len(items) <= index < len(items):
            message = f"a list of length {len(items)} has no item {index:g}"
            raise Refusal("index", message, indices[0], help="the first item is 0, and the last is -1")
        return items[index]

    def _slice(self, node: Node, scope: Scope) -> Value:
        items = self.read(listed, node.parts[0], scope)
        ends = [None if part.text == ":" else self.read(whole, part, scope) for part in node.parts[1:]]
        colon = ends.index(None)
        part = items[ends[0] if colon else None : ends[-1]]
        self.spend(len(part) if isinstance(part, list) else 0)
        return part

    def _list(self, node: Node, scope: Scope) -> Value:
        return [self.value(part, scope) for part in node.parts]

    def _comprehension(self, node: Node, scope: Scope) -> Value:
        if node not in self._loops:
            self._loops[node] = Nest(self, loops_of(node.parts[1]))
        loops = self._loops[node]
        return [self.value(node.parts[0], inner) for inner in loops.scopes(loops.rows(scope), scope)]

    def _chance(self, node: Node, scope: Scope) -> Value:
        policy = self.read(self.vocabulary.policy, node.parts[0], scope)
        if len(node.parts) == 4:
            policy = Policy({Option(policy, self.read(self.vocabulary.number, node.parts[1], scope)): 1.0})
        weight = self.read(self.vocabulary.number, node.parts[-1], scope)
        if not isinstance(weight, Term) and not 0 <= weight <= 1:
            raise Refusal(
                "probability", f"a probability must be between 0 and 1, but this is {weight:g}", node.parts[-1]
            )
        self.spend(len(policy.chances))
        return Policy({key: operators.arithmetic("*", weight, chance) for key, chance in policy.chances.items()})


_RULES: dict[str, Callable[[Evaluator, Node, Scope], Value]] = {
    "NAME": Evaluator._name,
    "NUMBER": Evaluator._number,
    "STRING": Evaluator._string,
    "choice": Evaluator._choice,
    "disjunction": Evaluator._junction,
    "conjunction": Evaluator._junction,
    "complement": Evaluator._complement,
    "comparison": Evaluator._comparison,
    "range": Evaluator._range,
    "sum": Evaluator._sum,
    "product": Evaluator._product,
    "power": Evaluator._power,
    "sign": Evaluator._sign,
    "call": Evaluator._call,
    "subscript": Evaluator._subscript,
    "slice": Evaluator._slice,
    "list": Evaluator._list,
    "comprehension": Evaluator._comprehension,
    "chance": Evaluator._chance,
    "map": lambda self, node, scope: operators.mixture(self._list(node, scope)),
    "map_comprehension": lambda self, node, scope: operators.mixture(self._comprehension(node, scope)),
}
