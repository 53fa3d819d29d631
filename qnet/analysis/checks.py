"""Every static check of a network, in one pass."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.combinations import check_combinations
from qnet.analysis.coverage import uncovered_findings
from qnet.analysis.cycles import cycle_findings, diverging_cycles
from qnet.analysis.findings import and_others, by_declaration, counted, label, range_text
from qnet.analysis.grounding import ungrounded_findings
from qnet.analysis.ranges import answer_ranges, survey
from qnet.diagnostics import Diagnostic, Label, QnetError
from qnet.graph.network import Network
from qnet.language.elaborate import GRAPH_CHECKS, Faulty, without_collections
from qnet.language.findings import file_order

_MOST_OF_A_KIND = 50


@without_collections()
def check_network(network: Network, *, deep: bool = True) -> list[Diagnostic]:
    """The findings that the file does not `allow`. Without `deep`, the slower study of the world is left out."""
    cycles = diverging_cycles(network)
    looping = {position for cycle in cycles for position in cycle.members}
    endless, suspects = ([i for i in positions if i not in looping] for positions in _undiscounted(network))
    collecting = _collecting(network, suspects)
    checks: list[Iterable[Diagnostic]] = [
        cycle_findings(network, cycles),
        ungrounded_findings(network),
        _endless_findings(network, endless),
        _collecting_findings(network, collecting),
        uncovered_findings(network),
        _range_findings(network, diverging=bool(looping or endless or collecting)),
        check_combinations(network),
    ]
    found = [finding for findings in checks for finding in _capped(findings) if finding.code not in network.allowed]
    found.sort(key=lambda finding: finding.labels[0].span.line if finding.labels else 0)
    if deep and network.world and not any(finding.severity == "error" for finding in found):
        from qnet.analysis.sufficiency import check_against_world

        found += [finding for finding in check_against_world(network) if finding.code not in network.allowed]
    return found


def all_errors(error: QnetError) -> tuple[Diagnostic, ...]:
    """The errors that stopped a file, and those that the checks on the graph find in the rest of it."""
    if not isinstance(error, Faulty) or error.sound_part is None:
        return error.diagnostics
    more = [found for found in check_network(error.sound_part, deep=False) if found.code in GRAPH_CHECKS]
    return tuple(sorted([*error.diagnostics, *more], key=file_order))


def _capped(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
    findings = iter(findings)
    shown = list(itertools.islice(findings, _MOST_OF_A_KIND))
    if rest := sum(1 for _ in findings):
        note = f"{counted(rest, 'more finding')} of this kind will show once these are mended"
        shown[-1] = dataclasses.replace(shown[-1], notes=(*shown[-1].notes, note))
    return shown


def _without_bound(network: Network) -> NDArray[np.int64]:
    low, high = answer_ranges(network)
    return np.flatnonzero(np.isinf(low) | np.isinf(high))


def _undiscounted(network: Network) -> tuple[list[int], list[int]]:
    """The questions without a bound whose continuation is always 1, and those where it is 1 only at times."""
    answers, forms, _ = survey(network)
    always, at_times = [], []
    with np.errstate(all="ignore"):
        for members, step in forms.steps(answers, _without_bound(network)):
            least, most = step.continuation.low.min(axis=0), step.continuation.high.max(axis=0)
            always += members[least >= 1].tolist()
            at_times += members[(least < 1) & (most >= 1)].tolist()
    return sorted(always), sorted(at_times)


def _collecting(network: Network, suspects: list[int]) -> list[int]:
    """Those of the suspects that a loop of the world pays for ever."""
    if network.world is None or not suspects:
        return []
    from qnet.analysis.truth import unbounded_questions

    return sorted(set(suspects).intersection(unbounded_questions(network)))


def _endless_findings(network: Network, positions: list[int]) -> Iterator[Diagnostic]:
    help = "give it a discount below 1, or an `until` that ends it"
    if network.world is None:
        help += "; if every episode ends, write `allow unbounded`"
    for group in by_declaration(network, positions):
        question = network.questions[group[0]]
        yield Diagnostic(
            "unbounded",
            f"`{question.name}` adds up its cumulant for ever, so its answer need not be finite",
            network.source,
            (label(question, "discount" if "discount" in question.spans else "until", "it never ends or fades"),),
            help,
            notes=and_others(network, group),
        )


def _collecting_findings(network: Network, positions: list[int]) -> Iterator[Diagnostic]:
    for group in by_declaration(network, positions):
        question = network.questions[group[0]]
        clause = "until" if "until" in question.spans else "discount"
        yield Diagnostic(
            "unbounded",
            f"`{question.name}` can collect its cumulant for ever in this world, so its answer need not be finite",
            network.source,
            (label(question, clause, "on some loop of the world this never ends it"),),
            "give it a discount below 1, or an `until` that is sure to come",
            notes=and_others(network, group),
        )


def _range_findings(network: Network, diverging: bool) -> Iterator[Diagnostic]:
    if network.answers.activation != "logistic":
        return
    low, high = answer_ranges(network)
    outside = (low < 0) | (high > 1)
    if diverging:
        # These may lack a bound only through a fault that is already reported.
        outside[_without_bound(network)] = False
    chosen = network.spans.get("answers.activation")
    for group in by_declaration(network, np.flatnonzero(outside)):
        question, bounds = network.questions[group[0]], range_text(low[group[0]], high[group[0]])
        labels = [label(question, "name", f"its range is {bounds}")]
        labels += [Label(chosen, "a logistic answer stays within [0, 1]")] if chosen else []
        yield Diagnostic(
            "range",
            f"the answer of `{question.name}` can lie outside [0, 1], which `activation logistic` cannot give",
            network.source,
            tuple(labels),
            "leave `activation` out, so that each question gets one that fits, or scale the question into [0, 1]",
            notes=and_others(network, group),
        )
