"""The checks against a world: can these questions be answered at all, and can the chosen rule get there?"""

from collections.abc import Iterator

import numpy as np

from qnet.analysis.aliasing import insufficient
from qnet.analysis.findings import counted, label, listed
from qnet.analysis.information import information_cycle
from qnet.analysis.machine import Reachable, TooLarge, kinds, reachable
from qnet.analysis.rank import rank_finding
from qnet.analysis.truth import Truth, exact_answers
from qnet.diagnostics import Diagnostic, Label, QnetError
from qnet.graph.expressions import ONE
from qnet.graph.network import Network
from qnet.worlds.world import World

MOST_QUESTIONS = 10_000
MOST_WORK = 20_000_000
"""Questions times the world's outcomes, and an allowance for each linear solve."""

_WORK_OF_A_SOLVE = 200
"""For each outcome."""


def check_against_world(network: Network) -> list[Diagnostic]:
    """Warnings and notes about a network without errors. There are none without a finite world."""
    found: list[Diagnostic] = []
    if network.world is not None and network.questions:
        try:
            for finding in _findings(network, network.world):
                found += [finding] if finding else []
        except TooLarge as error:
            found.append(_skipped(network, str(error)))
    return found


def _findings(network: Network, world: World) -> Iterator[Diagnostic | None]:
    _check_budget(network, world)
    try:
        truth = exact_answers(network)
    except QnetError as error:
        yield _skipped(network, error.diagnostics[0].message)
        return
    if truth.index.shape[2] > 1:
        yield _skipped(network, "the answers depend on the behaviour's hidden mode")
        return
    reach = reachable(network, world, truth)
    yield from _notes(reach)
    # A free cell can remember whatever the questions leave out.
    if network.answers.cell == "none":
        yield _representation(reach, truth)


def _check_budget(network: Network, world: World) -> None:
    if len(network.questions) > MOST_QUESTIONS:
        raise TooLarge(f"they take up to {MOST_QUESTIONS:,} questions")
    solves = len({(each.when, each.until, each.discount) for each in network.questions if each.until != ONE})
    if (len(network.questions) + _WORK_OF_A_SOLVE * solves) * len(world.next_state) > MOST_WORK:
        size = f"{counted(len(network.questions), 'question')} in {counted(len(world.states), 'state')}"
        raise TooLarge(f"solving {size} would pass the budget")


def _representation(reach: Reachable, truth: Truth) -> Diagnostic | None:
    if not reach.world.known_state:
        return rank_finding(reach, truth)
    if finding := insufficient(reach):
        return finding
    learn = reach.network.learn
    one_step = learn.rule == "td" and learn.lambda_ == 0 and learn.truncation == 1
    return information_cycle(reach) if one_step else None


def _skipped(network: Network, reason: str) -> Diagnostic:
    labels = (Label(network.spans["world"]),) if "world" in network.spans else ()
    message = f"checks against the world were skipped: {reason}"
    return Diagnostic("skipped", message, network.source, labels, severity="note")


def _notes(reach: Reachable) -> Iterator[Diagnostic]:
    network, questions = reach.network, reach.network.questions
    varies = np.ptp(reach.levels, axis=0) > 0
    constant = [k for k, question in enumerate(questions) if question.declared and not varies[k]]
    if constant:
        names = [f"`{questions[k].name}` (always {reach.answers[0, k] + 0:.6g})" for k in constant]
        message = f"in this world, {counted(len(constant), 'question')} cannot change: {listed(names, most=4)}"
        yield Diagnostic("constant", message, network.source, (label(questions[constant[0]], "name"),), severity="note")

    kind = kinds(reach.levels.T[: network.state_size])
    first = np.unique(kind, return_index=True)[1][kind]
    copies = [k for k, original in enumerate(first) if original != k and varies[k] and questions[k].declared]
    if copies:
        names = [f"`{questions[k].name}` (as `{questions[first[k]].name}`)" for k in copies]
        message = (
            f"in this world, {counted(len(copies), 'question')} cannot differ from another: {listed(names, most=3)}"
        )
        yield Diagnostic("redundant", message, network.source, (label(questions[copies[0]], "name"),), severity="note")
