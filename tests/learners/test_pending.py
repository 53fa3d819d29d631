"""Held-back updates must give the answers of updates written at once."""

import numpy as np
import pytest

from qnet.diagnostics import Source
from qnet.experience.chunk import ACTION, BOUNDARY, FIRST, OBSERVATION, PROBABILITY, SIGNALS, TERMINAL, Chunk
from qnet.language.elaborate import elaborate
from qnet.learners.build import standalone_source
from qnet.learners.learner import Learner
from qnet.learners.rules import td

SYMBOLS = "actions a, b\nobservations off, on\nsignals x, y, z\n"
TREE = "question sees[path in paths(actions, 6)] { when path; target on }\n"
NEXTING = """
output question free[k in 1..20, g in [0, 0.8, 0.95]] { cumulant k * x; discount g }
output question steered[k in 1..20] { when {a: 0.8, b: 0.2}; cumulant y + k; until on; discount 0.9 }
output question tested[k in 1..20] { when b; cumulant k * z; until x > 0.7; discount 0.9 }
"""
CASES = {
    "tree": TREE + "answers { history 2; complement; scale false }\nlearn td { step 0.05 }",
    "tree with a head": TREE + "output question soon { cumulant x; discount 0.5 }\nlearn td { step 0.01 }",
    "tiles": NEXTING + "answers { tilings 3; tiles 4; scale false }\nlearn td { step 0.02 }",
    "tiles with traces": NEXTING
    + "answers { tilings 3; tiles_only false; scale false }\nlearn td { step 0.005; lambda 0.9 }",
    "full ratios": NEXTING + "answers { lags 2; history 2 }\nlearn td { step 0.002; lambda 0.5; ratios full }",
}


def experience(rows=200):
    random = np.random.default_rng(0)
    chunk = Chunk.blank(rows, 3)
    chunk.codes[:, [ACTION, OBSERVATION]] = random.integers(2, size=(rows, 2))
    chunk.codes[[40, 41, 90], BOUNDARY] = TERMINAL, FIRST, FIRST
    chunk.values[:, PROBABILITY] = 0.5
    chunk.values[:, SIGNALS:] = np.where(random.random((rows, 3)) < 0.05, np.nan, random.random((rows, 3)))
    return chunk


def answers_in_float64(network, chunk):
    module = {}
    exec(standalone_source(network), module)
    state = module["initialise"](dtype=np.float64)
    holds_back = hasattr(state, "pending_errors")
    answers = [
        module["step"](state, action, seen, values[SIGNALS:], boundary=boundary)
        for (action, seen, _, boundary), values in zip(*chunk)
    ]
    return np.array(answers), holds_back


@pytest.mark.parametrize("name", CASES)
def test_answers_do_not_change(name, monkeypatch):
    network, chunk = elaborate(Source(name, SYMBOLS + CASES[name])), experience()
    held_back, is_held_back = answers_in_float64(network, chunk)
    on_the_kernel = Learner(network, 0).run(chunk, np.arange(chunk.size))
    monkeypatch.setattr(td, "pending_updates", lambda setup: None)
    at_once, still_held_back = answers_in_float64(network, chunk)

    assert is_held_back and not still_held_back
    assert np.ptp(at_once[-1]) > 0.01
    np.testing.assert_allclose(held_back, at_once, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(on_the_kernel, at_once, rtol=1e-3, atol=1e-3)
