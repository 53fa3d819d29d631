"""Random worlds and short networks for the tests of worlds, exact answers and the checks against a world."""

import numpy as np

from qnet.diagnostics import Source
from qnet.language.elaborate import elaborate
from qnet.worlds.pomdp import parse_pomdp
from qnet.worlds.world import deterministic_world

TREE = "question sees[path in paths(actions, {})] {{ when path; target on }}\n"
ANY = """
question next[a in actions, o in observations] { when a; target o }
question later[a in actions, b in actions, o in observations] { when [a, b]; target o }
"""
TIGER = """
states: left right
actions: listen open
observations: growl_left growl_right
T: listen identity
T: open uniform
O: listen
0.85 0.15
0.15 0.85
O: open uniform
R: listen : * : * : * -1
R: open : left : * : * -100
R: open : right : * : * 10
"""


def network(text, world=None):
    return elaborate(Source("test.qnet", text), world=world)


def pomdp(text):
    return parse_pomdp(Source("test.POMDP", text))


def noisy_world(seed, states=4):
    """Actions `a` and `b`, observations `off` and `on`, sparse moves and a reward for every outcome."""
    random = np.random.default_rng(seed)

    def rows(count, length, sparse):
        chances = random.random((count, length)) * (random.random((count, length)) > sparse)
        chances[np.arange(count), random.integers(length, size=count)] += 0.3
        return numbers(chances / chances.sum(axis=1, keepdims=True))

    def numbers(table):
        return " ".join(map(repr, table.ravel().tolist()))

    lines = [f"states: {states}", "actions: a b", "observations: off on", f"start: {rows(1, states, 0)}"]
    for action in "ab":
        lines += [f"T: {action} {rows(states, states, 0.5)}", f"O: {action} {rows(states, 2, 0)}"]
        lines += [f"R: {action} : {state} {numbers(random.normal(size=2 * states))}" for state in range(states)]
    return pomdp("\n".join(lines))


def certain_world(seed):
    """A deterministic world of 3 to 7 states and one or two actions."""
    random = np.random.default_rng(seed)
    states = random.integers(3, 8)
    moves = {"a": np.roll(np.arange(states), -1) if seed % 2 else random.integers(states, size=states)}
    if seed % 3:
        moves["b"] = random.integers(states, size=states)
    return deterministic_world("random", moves, random.random(states) < 0.35)


def outcomes(world, state, action):
    """(next state, observation, probability, reward) for each outcome."""
    row = state * len(world.actions) + action
    part = slice(world.offsets[row], world.offsets[row + 1])
    columns = world.next_state, world.observation, world.probability, world.reward
    return list(zip(*(column[part].tolist() for column in columns)))
