"""The `uncovered` check: conditions that need an action which the behaviour never takes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.cases import Answers
from qnet.analysis.findings import and_others, by_declaration, label, listed
from qnet.analysis.intervals import Interval, interval
from qnet.analysis.ranges import survey
from qnet.diagnostics import Diagnostic, Label
from qnet.graph.algebra import shapes
from qnet.graph.expressions import Expr
from qnet.graph.network import Network

Flags = NDArray[np.bool_]


def _occurring_and_taken(network: Network) -> tuple[Flags, Flags]:
    """Which observations occur, and [observation, action] where some mode that can be running takes the action."""
    behaviour, world = network.behaviour, network.world
    occurs = np.ones(len(behaviour.pick), bool)
    if world:
        occurs = np.isin(np.arange(len(occurs)), [world.start_observation, *np.unique(world.observation)])
    starts = (behaviour.pick.T > 0) & occurs
    runs = starts | (starts.any(axis=1, keepdims=True) & (behaviour.stop < 1))
    return occurs, ((runs & occurs)[:, :, None] * behaviour.act).sum(axis=0) > 0


def _needed(probabilities: list[Expr], observations: NDArray[np.int64], answers: Answers) -> Flags:
    """[probability, observation]: where it can be above 0."""

    def read(leaf: Expr) -> Interval:
        if leaf.op != "previous_observation":
            return answers.read(leaf)
        bit = 1.0 * (observations[:, None] == leaf.value)
        return Interval(bit, bit)

    needed = np.zeros((len(observations), len(probabilities)), bool)
    with np.errstate(all="ignore"):
        for template, members in shapes(probabilities):
            needed[:, members] = interval(template, read).high > 0
    return needed.T


def uncovered_findings(network: Network) -> Iterator[Diagnostic]:
    occurs, taken = _occurring_and_taken(network)
    never = occurs[:, None] & ~taken
    if not never.any():
        return
    numbers: dict[tuple[Expr, ...], int] = {}
    conditions = {i: numbers.setdefault(q.when, len(numbers)) for i, q in enumerate(network.questions) if q.when}
    lacking: dict[int, dict[int, NDArray[np.int64]]] = {}
    for action in np.flatnonzero(never.any(axis=0)).tolist():
        observations = np.flatnonzero(never[:, action])
        needed = _needed([when[action] for when in numbers], observations, survey(network).answers)
        for number in np.flatnonzero(needed.any(axis=1)).tolist():
            lacking.setdefault(number, {})[action] = observations[needed[number]]
    for group in by_declaration(network, (i for i, number in conditions.items() if number in lacking)):
        action, observations = next(iter(lacking[conditions[group[0]]].items()))
        yield _finding(network, group, action, observations.tolist() if taken[:, action].any() else [])


def _finding(network: Network, group: list[int], action: int, observations: list[int]) -> Diagnostic:
    question, name = network.questions[group[0]], f"`{network.symbols.actions[action]}`"
    where = listed([f"`{network.symbols.observations[observation]}`" for observation in observations], "or")
    never = f"never takes on seeing {where}" if where else "never takes"
    subject = question.name if question.declared else question.family
    labels = [label(question, "when", f"this needs {name}")]
    if "behaviour" in network.spans:
        labels.append(Label(network.spans["behaviour"], f"this {never.replace('takes', 'takes it', 1)}"))
    return Diagnostic(
        "uncovered",
        f"`{subject}` needs the action {name}, which the behaviour {never}",
        network.source,
        tuple(labels),
        f"give {name} some probability in the behaviour, or leave it out of the condition",
        notes=and_others(network, group),
    )
