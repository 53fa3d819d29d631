"""Writes a small network that is sufficient for a world."""

import itertools

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.core_tests import core_tests
from qnet.analysis.findings import counted
from qnet.analysis.situations import reachable_states
from qnet.analysis.telling import telling_tests
from qnet.diagnostics import fault
from qnet.language.expand import world_expression
from qnet.language.syntax import spelled
from qnet.worlds.world import World

MOST_STATES = 1024
MOST_EVENTS = 1000
"""Actions times observations."""


def suggest_source(world: World, world_file: str | None = None) -> str:
    """The text of a .qnet file, which finds its world's file at `world_file`."""
    if len(world.states) > MOST_STATES or len(world.actions) * len(world.observations) > MOST_EVENTS:
        limits = f"{MOST_STATES:,} states and {MOST_EVENTS:,} pairs of an action and an observation"
        raise fault("limit", f"`{world.name}` is too large to suggest a network for: the limits are {limits}")
    reached = reachable_states(world)
    named = [f"world {expression}"] if (expression := world_expression(world, world_file)) else []
    purpose, questions = (_path_questions if world.known_state else _core_questions)(world, reached)
    return "\n".join([f"# {purpose}", *named, "", *questions, ""])


def _path_questions(world: World, reached: NDArray[np.bool_]) -> tuple[str, list[str]]:
    following, seen = (x.reshape(len(reached), -1)[reached] for x in (world.next_state, world.observation))
    tests = telling_tests((np.cumsum(reached) - 1)[following], seen, len(world.observations))
    tests.sort(key=lambda test: (test.observation, len(test.path), test.path))
    taken = {*world.actions, *world.observations}
    path, lines = _unused("path", taken), []
    for observation, group in itertools.groupby(tests, key=lambda test: test.observation):
        symbol = world.observations[observation]
        suffix = "" if len(world.observations) == 2 else f"_{symbol if symbol.isidentifier() else observation}"
        paths, family = _unused(f"sequences{suffix}", taken), _unused(f"sees{suffix}", taken)
        lines += [
            f"let {paths} = [",
            *(f"  [{', '.join(spelled(world.actions[action]) for action in test.path)}]," for test in group),
            "]",
            f"question {family}[{path} in {paths}] {{ when {path}; target {spelled(symbol)} }}",
            "",
        ]
    return (
        f"What will be seen after each sequence of actions? {counted(len(tests), 'answer')} can carry the state.",
        lines[:-1],
    )


def _core_questions(world: World, reached: NDArray[np.bool_]) -> tuple[str, list[str]]:
    """All the one-step tests, without which a logistic layer fits the update poorly, and the longer core tests."""
    tests = core_tests(world, np.flatnonzero(reached[world.origin[0]]))
    taken = {*world.actions, *world.observations}
    family, a, o = (_unused(name, taken) for name in ("next", "a", "o"))
    lines = [f"question {family}[{a} in actions, {o} in observations] {{ when {a}; target {o} }}"]
    names: list[str] = []
    for test in tests:
        action, observation = spelled(world.actions[test.action]), spelled(world.observations[test.observation])
        if test.rest is None:
            names.append(f"{family}[{action}, {observation}]")
        else:
            names.append(_unused(f"test{len(lines)}", taken))
            lines.append(f"question {names[-1]} {{ when {action}; target {observation} * {names[test.rest]} }}")
    return (
        f"With a constant, the answers to these tests span this world's {counted(len(tests) + 1, 'dimension')}.",
        lines,
    )


def _unused(name: str, taken: set[str]) -> str:
    """A name that shadows no symbol of the world, which is then taken too."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name
