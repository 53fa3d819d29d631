import itertools
import sys

import numpy as np
import pytest
from log_tools import ANY, joined

from qnet.diagnostics import QnetError, Source
from qnet.experience.chunk import ACTION, BOUNDARY, FIRST, OBSERVATION, PROBABILITY, REWARD, SIGNALS, TERMINAL
from qnet.experience.gym import Environment
from qnet.language.elaborate import elaborate

gymnasium = pytest.importorskip("gymnasium")


def played(id, text=ANY, seed=0, start_row=0):
    environment = Environment(id, seed)
    network = elaborate(Source("test.qnet", text), supply=lambda _: environment.symbols)
    return joined(itertools.islice(environment.chunks(network, start_row), 2))


def test_events_replay_in_gymnasium_itself():
    env, chunk = gymnasium.make("CartPole-v1"), played("CartPole-v1", seed=3)
    over = True
    for row, (codes, values) in enumerate(zip(*chunk)):
        assert (codes[BOUNDARY] == FIRST) == over
        if over:
            (seen, _), over = env.reset(seed=None if row else 3), False
        else:
            seen, reward, over, _, _ = env.step(int(codes[ACTION]))
            assert (values[REWARD], values[PROBABILITY], codes[BOUNDARY] == TERMINAL) == (reward, 0.5, over)
        assert values[SIGNALS:].tolist() == seen.tolist()


def test_truncation_is_not_termination():
    boundary = played("MountainCar-v0").codes[:, BOUNDARY]
    assert TERMINAL not in boundary
    assert np.flatnonzero(boundary == FIRST)[:3].tolist() == [0, 201, 402]


def test_discrete_observations_and_a_declared_behaviour():
    codes, values = played("FrozenLake-v1", 'behaviour {"1": 0.75, "2": 0.25}\nquestion q { target "15" }')
    acted = codes[:, BOUNDARY] != FIRST
    assert (codes[acted, ACTION] == 1).mean() == pytest.approx(0.75, abs=0.04)
    assert (values[acted, PROBABILITY] == np.where(codes[acted, ACTION] == 1, 0.75, 0.25)).all()
    assert set(codes[codes[:, BOUNDARY] == TERMINAL, OBSERVATION]) == {5, 7, 11, 12, 15}


def test_seeds_resuming_and_named_signals():
    whole = played("CartPole-v1")
    np.testing.assert_equal(played("CartPole-v1", start_row=700), whole.rows(700, None))
    assert not np.array_equal(played("CartPole-v1", seed=1).codes, whole.codes)
    angle = played("CartPole-v1", 'signals angle = "x2"\n' + ANY).values[:, SIGNALS:]
    np.testing.assert_equal(angle, whole.values[:, [SIGNALS + 2]])


@pytest.mark.parametrize(
    ("id", "expected"), [("CartPol-v1", "did you mean `CartPole-v1`"), ("Pendulum-v1", "Discrete")]
)
def test_unsuitable_environments(id, expected):
    with pytest.raises(QnetError, match=expected):
        Environment(id, 0)


def test_without_gymnasium(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(QnetError, match="pip install gymnasium"):
        Environment("CartPole-v1", 0)
