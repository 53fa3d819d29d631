"""What each question reads, and the words that go on its links."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from qnet.analysis.notation import condition_text, readable
from qnet.graph.algebra import affine
from qnet.graph.expressions import ONE, ZERO, Expr, apply, leaves
from qnet.graph.network import Network, Question

Kind = Literal["target", "cumulant", "reads"]


class Datum(NamedTuple):
    """Something that is not an answer: an observation, a signal, the reward, the action or a constant."""

    kind: str
    value: float


class Read(NamedTuple):
    source: int | Datum
    kind: Kind
    clause: str


def reads_of(question: Question) -> list[Read]:
    """Each thing that each clause reads. A clause that is one number reads that number."""
    found: dict[Read, None] = {}
    for clause, expr in question.clauses():
        paying = clause == "cumulant" or (clause == "target" and question.until != ZERO)
        if expr.op == "constant" and not (paying and expr.value):
            continue
        kind: Kind = "reads" if not paying else "target" if clause == "target" else "cumulant"
        for part in leaves(expr):
            if part.op != "constant" or part is expr:
                found[Read(_source(part), kind, clause)] = None
    return list(found)


def _source(part: Expr) -> int | Datum:
    kind = part.op.removeprefix("previous_")
    return part.value if kind == "answer" else Datum(kind, part.value)


def datum_text(datum: Datum, network: Network) -> str:
    if datum.kind == "constant":
        return f"{datum.value:g}"
    if datum.kind == "reward":
        return "reward"
    name = getattr(network.symbols, f"{datum.kind}s")[int(datum.value)]
    return f"action {name}" if datum.kind == "action" else name


def action_text(question: Question, network: Network) -> str:
    if question.when is None:
        return ""
    text = condition_text(question.when, network)
    return text[1:-1].replace(", ", "\n").replace(": ", " ") if text.startswith("{") else text


def labelled_reads(question: Question, reads: list[Read], network: Network) -> Iterator[tuple[Read, str]]:
    """Each read with what is done to it: a factor, or else the whole clause on the first of its links."""
    for clause in dict.fromkeys(read.clause for read in reads):
        own = [read for read in reads if read.clause == clause]
        if own[0].kind == "reads":
            yield from ((read, clause) for read in own)
            continue
        expr = getattr(question, clause)
        factors = _factors(expr)
        for number, read in enumerate(own):
            if factors is None:
                yield read, "" if number else readable(expr, network)
            elif read.source not in factors:
                # It is part of a factor, whose words are enough for data.
                if isinstance(read.source, int):
                    yield read._replace(kind="reads"), ""
            else:
                factor = factors[read.source]
                text = f"{factor.value:.4g}" if factor.op == "constant" else readable(factor, network)
                yield read, "" if factor == ONE else f"× ({text})" if factor.op == "sum" else f"× {text}"


def _factors(expr: Expr) -> dict[int | Datum, Expr] | None:
    """The weight of each source, if `expr` is a weighted sum of them."""
    if expr.op == "constant":
        return {_source(expr): ONE}
    base, links = affine(expr)
    factors: dict[int | Datum, Expr] = dict(links.items())
    for term in base.args if base.op == "sum" else () if base == ZERO else (base,):
        weight, part = term.args if term.op == "mul" and term.args[0].op == "constant" else (ONE, term)
        if term.op == "div" and term.args[1].op == "constant":
            weight, part = apply("div", ONE, term.args[1]), term.args[0]
        if part.args or part.op == "constant" or part.op.startswith("previous_") or _source(part) in factors:
            return None
        factors[_source(part)] = weight
    return factors


def loop_text(questions: list[Question], network: Network) -> str | None:
    """The label of the continuations of questions that are drawn as one, or None if they have none."""
    lasting = [question for question in questions if question.until != ONE and question.discount != ZERO]
    if not lasting:
        return None
    untils = list(dict.fromkeys(question.until for question in lasting))
    discounts = list(dict.fromkeys(question.discount for question in lasting))
    lines = []
    if untils != [ZERO]:
        lines.append(f"until {_summary(untils, network)}")
    if discounts != [ONE] or not lines:
        lines.append(f"γ {_summary(discounts, network)}")
    return "\n".join(lines)


def _summary(exprs: list[Expr], network: Network) -> str:
    if all(expr.op == "constant" for expr in exprs):
        return " to ".join(readable(end, network) for end in dict.fromkeys([min(exprs), max(exprs)]))
    return readable(exprs[0], network) if len(exprs) == 1 else "…"
