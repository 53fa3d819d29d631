"""What a question asks, in plain English and as an equation."""

import textwrap

from qnet.analysis.findings import by_declaration, counted, family_of, range_text
from qnet.analysis.notation import condition_text, readable
from qnet.analysis.ranges import answer_ranges
from qnet.analysis.sentences import Wording, unroll
from qnet.diagnostics import did_you_mean, fault
from qnet.graph.expressions import ONE, ZERO, Expr
from qnet.graph.network import Network, Question

_MEMBERS_OF_A_FAMILY = 20
_MEMBERS_IN_A_FILE = 3
_DECLARATIONS = 20
_WIDTH = 100
_MOST_SUGGESTIONS = 2000


def explain(network: Network, name: str | None = None) -> str:
    """Explain one question, the members of a family, or, without a name, some of every declaration."""
    families = _families(network)
    if name is None:
        shown = list(families.items())[:_DECLARATIONS]
        most = _MEMBERS_IN_A_FILE if len(shown) > 1 else _MEMBERS_OF_A_FAMILY
        parts = [_family(network, family, names, most) for family, names in shown]
        if len(families) > len(shown):
            parts.append(f"… and {counted(len(families) - len(shown), 'more declaration')}")
        return "\n\n".join(parts)
    if name in network.positions:
        return _question(network, name)
    if name in families:
        return _family(network, name, families[name], _MEMBERS_OF_A_FAMILY)
    for known in network.positions:
        if _bare(known) == _bare(name):
            return _question(network, known)
    members = families.get(name.partition("[")[0].strip())
    help = did_you_mean(name, (members or list(families))[:_MOST_SUGGESTIONS])
    if not members and "[" in name:
        help = did_you_mean(name, list(network.positions)[:_MOST_SUGGESTIONS]) or help
    raise fault("unknown-name", f"there is no question `{name}`", file=network.source.name, help=help)


def _bare(name: str) -> str:
    """A name without the spaces and quotes that are awkward to type in a shell."""
    return name.replace(" ", "").replace('"', "")


def _families(network: Network) -> dict[str, list[str]]:
    """The declared names of each declaration, in the order of the file."""
    questions = network.questions
    groups = by_declaration(network, (i for i, question in enumerate(questions) if question.declared))
    groups.sort(key=lambda group: questions[group[0]].spans.get("name", (0,)))
    families = {family_of(questions[group[0]]): [questions[i].name for i in group] for group in groups}
    return families


def _family(network: Network, family: str, names: list[str], most: int) -> str:
    if len(names) <= most:
        return "\n\n".join(_question(network, name) for name in names)
    parts = [_question(network, name) for name in (*names[: most - 1], names[-1])]
    return "\n\n".join([*parts, f"… and {counted(len(names) - most, 'more member')} of `{family}`"])


def _question(network: Network, name: str) -> str:
    position = network.positions[name]
    question = network.questions[position]
    wording = Wording(network, unroll(network, position))
    low, high = answer_ranges(network)
    remarks = ["output"] * question.output + [f"the same as {question.name}"] * (question.name != name)
    equation, definitions = _equation(network, question)
    rows = [("equation", equation), ("", definitions)]
    rows += [("range", range_text(low[position], high[position])), ("time scale", wording.time_scale())]
    lines = [name + (f" ({', '.join(remarks)})" if remarks else ""), _wrapped("  ", wording.sentence())]
    return "\n".join(lines + [_wrapped(f"    {heading:<12}", text) for heading, text in rows if text])


def _wrapped(start: str, text: str) -> str:
    indent = " " * len(start)
    return textwrap.fill(
        text, _WIDTH + len(start), initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )


def _equation(network: Network, question: Question) -> tuple[str, str]:
    """The recursion without the terms that are 0, and the meaning of the letters that stand for long parts."""
    definitions = {}

    def part(letter: str, expr: Expr) -> str:
        text = readable(expr, network)
        if expr.op == "answer" and not network.questions[expr.value].declared:
            text = f"the answer to “{network.questions[expr.value].name}”"
        elif expr.op in ("answer", "observation", "signal", "reward"):
            return f"{text}(t+1)"
        if expr.op == "constant":
            return text
        definitions[letter] = text
        return letter

    def product(*factors: str) -> str:
        return "·".join(factor for factor in factors if factor != "1") or "1"

    terms = [] if question.cumulant == ZERO else [part("c", question.cumulant)]
    until = part("β", question.until)
    if ZERO not in (question.until, question.target):
        terms.append(product(until, part("z", question.target)))
    if question.continuation != ZERO:
        going_on = "1" if question.until == ZERO else f"(1 − {until})"
        terms.append(product(going_on, "1" if question.discount == ONE else part("γ", question.discount), "y(t+1)"))
    given = f" | {condition_text(question.when, network)}" if question.when else ""
    where = ", ".join(f"{letter} = {text}" for letter, text in definitions.items())
    return f"y(t) = E[{' + '.join(terms) or '0'}{given}]", where and f"where {where}, read at t+1"
