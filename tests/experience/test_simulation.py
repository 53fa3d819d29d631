import numpy as np
import pytest
from small_worlds import TIGER, TREE, network, noisy_world, outcomes, pomdp

from qnet.analysis.truth import exact_answers
from qnet.diagnostics import QnetError
from qnet.experience.chunk import ACTION, BOUNDARY, FIRST, MODE, OBSERVATION, PROBABILITY, REWARD, WITHIN
from qnet.experience.simulation import Simulation

QUESTIONS = """
question next { target on }
question gain { cumulant reward + prev(on); discount 0.5 }
"""
BEHAVIOURS = [
    "behaviour { a: 0.8, b: 0.2 }",
    "behaviour if on then { a: 0.9, b: 0.1 } else { a: 0.2, b: 0.8 }",
    "behaviour { a until on: 0.3, a: 0.2, b: 0.5 }",
]


def simulation(net, seed=0):
    return Simulation(net, seed, exact_answers(net), np.arange(len(net.questions)))


def run(net, rows, seed=0):
    chunk, exact = simulation(net, seed).advance(rows, np.arange(rows))
    return *chunk, exact


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
@pytest.mark.parametrize("states", [3, 9])
def test_truth_follows_a_dense_filter_over_states_and_modes(states, behaviour):
    net = network(QUESTIONS + behaviour, noisy_world(1, states))
    world, pick, act, stop, truth = (
        net.world,
        net.behaviour.pick,
        net.behaviour.act,
        net.behaviour.stop,
        exact_answers(net),
    )
    codes, _, exact = run(net, 150)
    moves = np.zeros((2, 2, states, states))
    for state, action in np.ndindex(states, 2):
        for following, seen, chance, _ in outcomes(world, state, action):
            moves[action, seen, state, following] = chance
    belief, before = np.outer(world.start, pick[world.start_observation]), world.start_observation
    for row, (action, seen) in enumerate(codes[:, [ACTION, OBSERVATION]]):
        if row:
            switch = np.diag(1 - stop[:, seen]) + np.outer(stop[:, seen], pick[seen])
            belief = moves[action, seen].T @ (belief * act[:, before, action]) @ switch
            belief, before = belief / belief.sum(), seen
        assert exact[row] == pytest.approx(np.einsum("sm,smq->q", belief, truth.answers[truth.index[:, seen]]))


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_monte_carlo_returns_have_the_truth_as_their_mean(behaviour):
    net = network(QUESTIONS + behaviour, noisy_world(2))
    codes, values, exact = run(net, 300_000)
    on = codes[:, OBSERVATION]
    returns = np.correlate(values[1:, REWARD] + on[:-1], 0.5 ** np.arange(30))
    for observed, truth in (on[1:], exact[:-1, 0]), (returns, exact[: len(returns), 1]):
        # In every fifth of the truth's range, so that a wrong belief cannot hide in the average.
        for part in np.array_split(truth.argsort(kind="stable"), 5):
            assert abs((observed - truth)[part].mean()) < 0.03 * observed.std()


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_rows_hold_the_probability_of_their_action(behaviour):
    net = network(QUESTIONS + behaviour, noisy_world(3))
    codes, values, _ = run(net, 100_000)
    assert codes[0, BOUNDARY] == FIRST and (codes[1:, BOUNDARY] == WITHIN).all()
    choices = net.behaviour.act[codes[1:, MODE], codes[:-1, OBSERVATION]]
    np.testing.assert_allclose(values[1:, PROBABILITY], choices[np.arange(len(choices)), codes[1:, ACTION]], 1e-6)
    assert values[:, PROBABILITY].min() > 0
    assert codes[1:, ACTION].mean() == pytest.approx(choices[:, 1].mean(), abs=0.006)


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_a_stream_depends_on_its_seed_alone(behaviour):
    net = network(QUESTIONS + behaviour, noisy_world(4))
    whole = run(net, 300, seed=7)
    pieces, current = [], simulation(net, 7)
    for rows in 0, 1, 1, 0, 17, 200, 81:
        chunk, exact = current.advance(rows, np.arange(rows))
        pieces.append((*chunk, exact))
        saved, current = current.state(), simulation(net, 99)
        current.restore(saved)
    for expected, parts in zip(whole, zip(*pieces)):
        assert np.array_equal(expected, np.concatenate(parts))
    assert not np.array_equal(run(net, 300, seed=8)[0], whole[0])

    chunk, exact = Simulation(net, 7, None, np.arange(2)).advance(300, np.array([5]))
    assert np.array_equal(chunk.codes, whole[0]) and exact.size == 0
    _, exact = Simulation(net, 7, exact_answers(net), np.array([1])).advance(300, np.array([0, 5, 5, 299]))
    assert np.array_equal(exact[:, 0], whole[2][[0, 5, 5, 299], 1])


def test_given_actions_drive_the_world():
    driven = simulation(network("world ring(5)\n" + TREE.format(1)))
    with pytest.raises(ValueError, match="no action first"):
        driven.act(0)
    assert driven.act().chunk.codes[0, BOUNDARY] == FIRST
    moments = [driven.act(action) for action in (0, 0, 1, 1, 1)]
    assert [moment.state for moment in moments] == [1, 2, 1, 0, 4]
    assert [moment.chunk.codes[0, OBSERVATION] for moment in moments] == [0, 0, 0, 1, 0]
    assert moments[-1].exact.tolist() == [1, 0]
    with pytest.raises(ValueError, match="from 0 to 1"):
        driven.act(2)


def test_a_belief_that_only_sharpens_stays_a_belief():
    _, _, exact = run(network("behaviour listen\nquestion q { target growl_left }", pomdp(TIGER)), 5000)
    assert exact[0, 0] == 0.5 and abs(exact[-1, 0] - 0.5) == pytest.approx(0.35)


def test_a_damaged_or_foreign_position_is_refused():
    own = simulation(network("world ring(5)\n" + TREE.format(1)))
    foreign = simulation(network("world ring(6)\n" + TREE.format(1))).state()
    for state in foreign, own.state() | {"cursor": np.array([5, 0, 0, 1])}, {}:
        with pytest.raises(QnetError, match="does not belong"):
            own.restore(state)
