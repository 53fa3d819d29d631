"""From `question` declarations to the network's questions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from qnet.graph.expressions import ANSWER_LEAVES, ONE, ZERO, Expr, leaf, leaves
from qnet.graph.network import Question
from qnet.graph.order import with_readers
from qnet.language.chains import Draft, check_count, link_chains
from qnet.language.clauses import Clauses
from qnet.language.evaluator import Evaluator
from qnet.language.findings import AlreadyReported, Refusal
from qnet.language.names import duplicate, loops_of, uses, uses_in_loops, variables
from qnet.language.nests import Nest, Scope
from qnet.language.random_networks import draw, pool_readers
from qnet.language.syntax import Node, spelled
from qnet.language.values import ANSWERS, Term, listed, with_leaves

_LASTING = ("cumulant", "until", "discount", "timescale")


class Declaration:
    def __init__(self, node: Node) -> None:
        modifiers, self.name, self.indices, self.block = node.parts
        self.modifiers = {modifier.text for modifier in modifiers.parts}
        self.loops = loops_of(self.indices)
        self.size = 0
        self.rows: list[tuple] = []
        self.members: list[str] = []


class Questions:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.findings = evaluator, evaluator.findings
        self.clauses = Clauses(evaluator)
        self.declarations: list[Declaration] = []
        self._owners: list[Node] = []
        self._drafts: dict[int, Draft] = {}
        self._longest_chains: dict[Expr, int] = {}
        self._count = self._fewest_links = 0

    def declare(self, node: Node) -> None:
        declaration = Declaration(node)
        kind = "family" if declaration.loops else "question"
        needs = list(uses_in_loops(declaration.loops))
        self.declarations.append(declaration)
        self.evaluator.names.define(declaration.name, kind, needs, partial(self._enrol, declaration))

    def enrol(self, *, fully: bool) -> None:
        """Count every family, so that too many questions are refused at once, or `fully`, name their members too."""
        for declaration in sorted(self.declarations, key=lambda declaration: "output" in declaration.modifiers):
            with self.findings.at(declaration.name):
                self.evaluator.names.settle(declaration.name.label, fully=fully)

    def blanks(self) -> tuple[Question, ...]:
        """A stand-in for each question that the state is known to need so far."""
        state = [each for each in self.declarations if "output" not in each.modifiers]
        if not state:
            return ()
        name = self.findings.span(max(state, key=lambda declaration: declaration.size).name)
        chains = (draft.links + 1 for draft in self._drafts.values() if draft.further and not draft.question.output)
        return (Question("", spans={"name": name}),) * max([sum(declaration.size for declaration in state), *chains])

    def fill_in(self) -> None:
        for declaration in self.declarations:
            with self.findings.at(declaration.name):
                self._fill_in(declaration)

    def finished(self) -> tuple[Question, ...]:
        """The state and then the outputs; within each, the declared questions in file order and then the links."""
        members = self.evaluator.members
        drafts = [self._drafts[number] for number in range(len(members))]
        questions = link_chains(drafts, self.evaluator.vocabulary.symbols, self.evaluator.spend)
        order = [members[name] for declaration in self.declarations for name in declaration.members]
        order += range(len(order), len(questions))
        order.sort(key=lambda number: questions[number].output)
        moved = {old: new for new, old in enumerate(order) if old != new}
        return tuple(_renumbered(questions[number], moved) for number in order) if moved else tuple(questions)

    def sound(self) -> tuple[Question, ...]:
        """The questions, where those that have an error or need one that has are replaced by a constant."""
        members, drafts = self.evaluator.members, self._drafts
        reads = {
            number: [
                found.value for _, expr in question.clauses() for found in leaves(expr) if found.op in ANSWER_LEAVES
            ]
            for number, (question, _) in drafts.items()
        }
        lost = with_readers(reads, (number for number in members.values() if number not in drafts))
        kept = [Draft(Question(name, target=ONE)) if k in lost else drafts[k] for name, k in members.items()]
        return tuple(link_chains(kept, self.evaluator.vocabulary.symbols, self.evaluator.spend))

    def _enrol(self, declaration: Declaration) -> None:
        evaluator, name = self.evaluator, declaration.name
        rows: list[tuple] = [()]
        if "random" in declaration.modifiers:
            if len(declaration.loops) != 1 or declaration.loops[0].variable or declaration.loops[0].filter:
                help = f"write `random question {name.text}[1..40]`"
                raise Refusal("random", "a random question needs the range of its members", help=help)
            indices = evaluator.read(listed, declaration.loops[0].source, {})
            rows = [(index,) for index in indices]
        elif declaration.loops:
            rows = Nest(evaluator, declaration.loops).rows({}, lambda count: check_count(self._count + count))
        check_count(self._count + len(rows))
        self._count += len(rows)
        declaration.size = len(rows)
        evaluator.names.postpone(name.label, partial(self._name_members, declaration, rows))

    def _name_members(self, declaration: Declaration, rows: list[tuple]) -> None:
        evaluator, members, name = self.evaluator, self.evaluator.members, declaration.name
        if declaration.loops:
            family = name.text if name.type == "NAME" else spelled(name.label)
            names = [evaluator.member_name(family, row) for row in evaluator.paced(rows)]
        else:
            names = [name.label]
            evaluator.known[name.label] = Term(leaf("answer", len(members)), ANSWERS)
            if name.label in evaluator.vocabulary.actions:
                evaluator.vocabulary.namesakes[evaluator.known[name.label]] = name.label
        for member in names:
            if member in members:
                first = self._owners[members[member]]
                if first is name:
                    raise Refusal("duplicate-name", f"`{member[:200]}` comes twice in this family", declaration.indices)
                raise duplicate(member[:200], name, first)
            members[member] = len(members)
            self._owners.append(name)
        declaration.rows, declaration.members = rows, names

    def _fill_in(self, declaration: Declaration) -> None:
        evaluator = self.evaluator
        is_random = "random" in declaration.modifiers
        readers = pool_readers(self.clauses) if is_random else self.clauses.readers
        given = self._given(declaration, readers)
        spans = {"name": self.findings.span(declaration.name)}
        for keyword, clause in given.items():
            spans["discount" if keyword == "timescale" else keyword] = self.findings.span(clause.parts[-1])
        if "after" in spans:
            spans.setdefault("target", spans["after"])
        about = (declaration.name.label, "output" in declaration.modifiers, "link" not in declaration.modifiers, spans)
        numbers = [evaluator.members[name] for name in declaration.members]
        if is_random:
            pools = next(self._values(declaration, given, readers, [()]), None)
            if pools is not None:
                for name, number, drawn in zip(declaration.members, numbers, draw(pools, numbers, evaluator.spend)):
                    self._drafts[number] = Draft(Question(name, *drawn[1:6], *about))
            return
        rows = self._values(declaration, given, readers, declaration.rows)
        for name, number, values in zip(declaration.members, numbers, rows):
            if values is not None:
                self._drafts[number] = self._draft(name, values, given, about)

    def _given(self, declaration: Declaration, readers: dict[str, Callable]) -> dict[str, Node]:
        """The clauses by keyword, after the checks that need no values."""
        given: dict[str, Node] = {}
        for clause in declaration.block.parts:
            with self.findings.at(_keyword(clause)):
                if clause.text in given:
                    raise duplicate(clause.text, _keyword(clause), _keyword(given[clause.text]), "given")
                if clause.text not in readers:
                    kind = "a random question" if clause.text == "after" else "a question that is not `random`"
                    raise Refusal("clause", f"{kind} cannot have `{clause.text}`")
                given[clause.text] = clause
        for first, second, help in (
            ("discount", "timescale", "`timescale T` is another way to say `discount 1 - 1/T`"),
            ("when", "after", "list the actions instead, as in `when [a, b, c]`"),
        ):
            if first in given and second in given:
                message = f"a question cannot have both `{first}` and `{second}`"
                self.findings.add(Refusal("clause", message, _keyword(given[second]), help=help))
        return given

    def _values(
        self, declaration: Declaration, given: dict[str, Node], readers: dict[str, Callable], rows: list[tuple]
    ) -> Iterator[dict[str, Any] | None]:
        """Each member's clauses, or None once one has failed. A clause that reads no index is worked out once."""
        evaluator, bound = self.evaluator, variables(declaration.loops)
        values: dict[str, Any] = {}
        nodes = {keyword: clause.parts[-1] for keyword, clause in given.items()}
        varying = {}
        for keyword, node in nodes.items():
            found = list(uses(node))
            if any(use.name.text in bound for use in found):
                varying[keyword] = node
            evaluator.check_uses([use for use in found if use.how == "call" or use.name.text not in bound], bound)
        failed = False

        def read(keyword: str, scope: Scope, member: str = "") -> None:
            nonlocal failed
            try:
                values[keyword] = evaluator.read(readers[keyword], nodes[keyword], scope)
            except (Refusal, AlreadyReported) as fault:
                if isinstance(fault, Refusal):
                    named = member and fault.code not in ("unknown-name", "limit")
                    self.findings.add(fault, note=f"in `{member[:200]}`" if named else "")
                varying.pop(keyword, None)
                failed = True

        for keyword in [keyword for keyword in nodes if rows and keyword not in varying]:
            read(keyword, {})
        if len(rows) > 1:  # later stages pay for each copy
            evaluator.spend(len(rows) * sum(map(_size, values.values())))
        for member, scope in zip(declaration.members, Nest(evaluator, declaration.loops).scopes(rows, {})):
            for keyword in list(varying):
                read(keyword, scope, member)
            yield None if failed else values
            if failed and not varying:
                return

    def _draft(self, name: str, values: dict[str, Any], given: dict[str, Node], about: tuple) -> Draft:
        when, target = values.get("when"), values.get("target", ZERO)
        discount = values.get("discount") or values.get("timescale")
        if "after" in values or type(when) is list:
            for keyword in _LASTING:
                if keyword in values:
                    cause = (given["after" if "after" in values else "when"], "this makes it a chain")
                    help = f"give the `{keyword}` to another question, and make that one the `target` here"
                    raise Refusal(
                        "chain", f"a chain cannot have `{keyword}`", _keyword(given[keyword]), help=help, see=cause
                    )
            when, further = (when[0], when[1:] or 0) if type(when) is list else (None, values["after"] - 1)
            draft = Draft(Question(name, when, ZERO, target, ONE, ONE, *about), further)
            self._count_links(draft)
            return draft
        until = values.get("until", ZERO if discount else ONE)
        if "target" in values and "until" not in values and discount:
            help = "add `until`, or make it a `cumulant`"
            message = "this target can never be paid, because a question with a discount and no `until` never ends"
            raise Refusal("unpaid-target", message, given["target"], help=help)
        if until == ZERO and target != ZERO:
            raise Refusal("unpaid-target", "this target can never be paid, because `until` is 0", given["target"])
        return Draft(Question(name, when, values.get("cumulant", ZERO), target, until, discount or ONE, *about))

    def _count_links(self, draft: Draft) -> None:
        """Chains to different data share nothing, which bounds the number of links before any is made."""
        target = draft.question.target
        key = ZERO if target.op == "answer" else target
        if (more := draft.links + 1 - self._longest_chains.get(key, 0)) > 0:
            self._longest_chains[key] = draft.links + 1
            self._fewest_links += more
            check_count(self._fewest_links)


def _keyword(clause: Node) -> Node:
    return Node("NAME", clause.text, clause.start, clause.start + len(clause.text))


def _size(value: Any) -> int:
    if isinstance(value, Expr):
        return 1 + sum(map(_size, value.args))
    return len(value) if isinstance(value, list) else sum(map(_size, value)) if isinstance(value, tuple) else 0


def _renumbered(question: Question, moved: dict[int, int]) -> Question:
    def move(found: Expr) -> Expr:
        return leaf(found.op, moved[found.value]) if found.op in ANSWER_LEAVES and found.value in moved else found

    when = question.when
    if when and any(chance.op != "constant" for chance in when):
        when = tuple(with_leaves(chance, move) for chance in when)
    return Question._make((question.name, when, *[with_leaves(expr, move) for expr in question[2:6]], *question[6:]))
