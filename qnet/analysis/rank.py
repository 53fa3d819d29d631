"""`rank`: whether the answers hold all of the belief that matters in a world whose state is uncertain.

Answers of full rank can be updated exactly. Fewer may still do, since the window adds to them and an update need not
be linear. So a short rank is a warning only when two histories turn up that show the harm.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.core_tests import core_tests
from qnet.analysis.findings import label
from qnet.analysis.machine import Reachable, TooLarge, Window, scales
from qnet.analysis.truth import Truth
from qnet.diagnostics import Diagnostic, Label

MOST_STATES = 200
MOST_QUESTIONS = 2000
MOST_CANDIDATES = 20_000_000
"""Entries that the search for core tests looks through: states² · actions · observations."""

_EPISODES, _EPISODE_LENGTH = 60, 40
_MOST_ALIKE = 500
# Answers within _ALIKE of each other must not lead to answers _APART, as shares of their range.
_ALIKE, _APART = 0.002, 0.05
_INDEPENDENT = 1e-9


class _Samples(NamedTuple):
    """Transitions of a random walk through beliefs."""

    windows: list[tuple[int, ...]]
    before: NDArray[np.float64]
    after: NDArray[np.float64]


def rank_finding(reach: Reachable, truth: Truth) -> Diagnostic | None:
    network, world = reach.network, reach.world
    candidates = len(world.states) ** 2 * len(world.actions) * len(world.observations)
    if len(world.states) > MOST_STATES or len(network.questions) > MOST_QUESTIONS or candidates > MOST_CANDIDATES:
        size = f"{MOST_STATES:,} states, {MOST_QUESTIONS:,} questions and {MOST_CANDIDATES:,} entries of tests"
        raise TooLarge(f"the rank test takes up to {size}")
    one = np.ones((len(reach.state), 1))
    answers = reach.answers / scales(reach.answers)
    tests = [test.chances[reach.state] for test in core_tests(world, np.unique(reach.outcome))]
    core = np.linalg.qr(np.column_stack([one, *tests]))[0]
    needed, held = _rank(np.hstack([core, answers])), _rank(np.hstack([one, answers[:, : reach.fed_back]]))
    if held >= needed:
        return None

    ranks = f"with a constant, the answers that are fed back have rank {held}, and this world needs {needed}"
    harm = _harm(reach, _sample(reach, truth))
    if harm is None:
        note = "no two sampled histories were confused, so the window or a nonlinear update may make up the rest"
        where = (Label(network.spans["world"]),) if "world" in network.spans else ()
        return Diagnostic("rank", ranks, network.source, where, severity="note", notes=(note,))
    position, values = harm
    question = network.questions[position]
    return Diagnostic(
        "rank",
        f"the answers hold too little of this world's state to answer `{question.name}` exactly",
        network.source,
        (label(question, "name"),),
        "add longer questions or raise `history`; `qnet suggest` writes a network of full rank",
        "warning",
        (
            ranks,
            f"two histories give the same window and answers, yet next need {values[0]:.3g} and {values[1]:.3g}",
            *reach.other_memory,
        ),
    )


def _rank(columns: NDArray[np.float64]) -> int:
    return int(np.linalg.matrix_rank(columns, tol=_INDEPENDENT))


def _sample(reach: Reachable, truth: Truth) -> _Samples:
    """Episodes of random actions, restarted so that an absorbing state cannot hide the rest of the world."""
    world, window = reach.world, Window.of(reach.network.answers)
    random = np.random.default_rng(0)
    takes = [np.flatnonzero(row) for row in reach.network.behaviour.act.sum(axis=0)]
    tables = []
    for action in range(len(world.actions)):
        own = world.origin[1] == action
        tables.append((world.origin[0][own], world.next_state[own], world.observation[own], world.probability[own]))
    by_observation = [truth.answers[rows] for rows in truth.index[:, :, 0].T]
    windows, before, after = [], [], []
    for _ in range(_EPISODES):
        belief: NDArray = world.start
        seen = world.start_observation
        shown: tuple[int, ...] = ()
        answers = belief @ by_observation[seen % len(by_observation)]
        for step, (choice, luck) in enumerate(random.random((window.history + _EPISODE_LENGTH, 2)).tolist(), 1):
            action = int(takes[seen][int(choice * len(takes[seen]))])
            state, following, observation, probability = tables[action]
            chance = belief[state] * probability
            edges = np.cumsum(np.bincount(observation, chance))
            seen = int(np.searchsorted(edges, luck * edges[-1], "right"))
            belief = np.bincount(following, chance * (observation == seen), len(belief))
            belief = belief / belief.sum()
            shown, previous = window.after(shown, action, seen), answers
            answers = belief @ by_observation[seen % len(by_observation)]
            # The learner cannot know the start, so the first step is not held against it.
            if step > max(window.history, 1):
                windows.append(shown)
                before.append(previous)
                after.append(answers)
    return _Samples(windows, np.array(before), np.array(after))


def _harm(reach: Reachable, samples: _Samples) -> tuple[int, NDArray[np.float64]] | None:
    """A question, and two answers that it needs after transitions that look the same."""
    network, scale = reach.network, scales(reach.answers)
    before, after = samples.before / scale, samples.after / scale
    head_windows = samples.windows if network.answers.head_features or not reach.fed_back else [()] * len(before)
    for windows, read, first, end in (
        (samples.windows, before, 0, network.state_size),
        (head_windows, after, network.state_size, len(network.questions)),
    ):
        groups = defaultdict(list)
        for k, shown in enumerate(windows):
            groups[shown].append(k)
        for group in groups.values() if end > first else ():
            members = group[:_MOST_ALIKE]
            alike = _distances(read[members, : reach.fed_back]) < _ALIKE
            worst = np.unravel_index((_distances(after[members, first:end]) * alike).argmax(), alike.shape)
            pair = np.take(members, worst)
            gaps = np.ptp(after[pair, first:end], axis=0)
            if gaps.max() > _APART:
                position = first + int(gaps.argmax())
                return position, samples.after[pair, position]
    return None


def _distances(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    squares = (rows**2).sum(axis=1)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * rows @ rows.T, 0))
