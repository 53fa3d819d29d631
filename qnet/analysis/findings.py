"""What the checks share in saying what they found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from qnet.diagnostics import Label, Span
from qnet.graph.expressions import ANSWER_LEAVES, ZERO, leaves
from qnet.graph.network import Network, Question


def by_declaration(network: Network, positions: Iterable[int]) -> list[list[int]]:
    """Group questions by the declaration that they come from, each group's declared members first."""
    groups = defaultdict(list)
    for position in positions:
        groups[family_of(network.questions[position])].append(int(position))
    return [sorted(group, key=lambda position: not network.questions[position].declared) for group in groups.values()]


def family_of(question: Question) -> str:
    return question.family or question.name


def label(question: Question, clause: str, text: str = "") -> Label:
    return Label(question.spans.get(clause) or question.spans.get("name") or Span(1, 1), text)


def and_others(network: Network, group: Sequence[int]) -> tuple[str, ...]:
    """A note that counts the members of a declaration beyond the first."""
    others = sum(network.questions[position].declared for position in group[1:])
    if not others:
        return ()
    return (f"the same goes for {counted(others, 'more member')} of `{family_of(network.questions[group[0]])}`",)


def paid_answers(question: Question) -> dict[int, str]:
    """The answers that a question's return is made of, each with the first clause that reads it."""
    clauses = ["cumulant"] if question.until == ZERO else ["target", "cumulant"]
    return {
        found.value: clause
        for clause in clauses
        for found in leaves(getattr(question, clause))
        if found.op in ANSWER_LEAVES
    }


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(words: Sequence[str], conjunction: str = "and", most: int = 6) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)


def range_text(low: float, high: float) -> str:
    start = "(-∞" if low == -float("inf") else f"[{low:.6g}"
    return f"{start}, " + ("∞)" if high == float("inf") else f"{high:.6g}]")
