"""The default learner, against a naive reference written from the equations in docs/learners.md."""

from pathlib import Path

import numpy as np
import pytest

import qnet
from qnet.diagnostics import Source
from qnet.experience.simulation import Simulation
from qnet.language.elaborate import elaborate
from qnet.learners.build import standalone_source
from qnet.learners.learner import Learner

NETWORK = """
world ring(4)
behaviour { next: 0.7, previous: 0.3 }
question near[a in actions] { when a; target on }
question far { when previous; target near[next] }
question wanders { when {next: 0.4, previous: 0.6}; until on; discount 0.8; target 1 }
answers { spare 3; belief 4 }
"""
POLICIES = np.array([[1, 0], [0, 1], [0, 1], [0.4, 0.6]])
BEHAVIOUR = np.array([0.7, 0.3])
COUNT, BLOCK, WINDOW = 4, 16, 23


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def terms(action, on):
    """base and links of target = base + links @ next answers, and each error's weight."""
    links = np.zeros((COUNT, COUNT))
    links[2, 0], links[3, 3] = 1, 0.8 * (1 - on)
    weight = POLICIES[:, action].copy()
    ratios = POLICIES[3] / BEHAVIOUR
    weight[3] = ratios[action] / ratios.max()
    return np.array([on, on, 0, on]), links, weight


def whiten(inverse, x, ridge, turn):
    """By inverting the covariance outright."""
    x = x + np.sqrt(len(x) * ridge) * np.eye(len(x))[turn % len(x)]
    return np.linalg.inv(0.998 * np.linalg.inv(inverse) + 0.002 * np.outer(x, x))


def network_answers(weights, bias, events):
    size = weights.shape[1]
    square, mean, scale = np.zeros((3, 4, size))
    touches, visits, inverse = np.zeros(4), np.zeros(4), 10 * np.eye(size)
    average_weights, average_bias = np.zeros_like(weights), np.zeros_like(bias)
    slots, xs, ys, averaged = [2 * action + on for action, on in events], [], [], []
    for t, slot in enumerate(slots):
        xs.append(ys[-1] - 0.5 if t else np.zeros(size))
        ys.append(sigmoid(xs[t] @ weights[slot] + bias[slot]))
        averaged.append(sigmoid((averaged[-1] - 0.5 if t else xs[0]) @ average_weights[slot] + average_bias[slot]))
        if t == 0 or t % BLOCK:
            continue
        window = range(t - 1, max(t - 1 - WINDOW, -1), -1)
        later, into_state, gradients = np.zeros(COUNT), np.zeros(size), {}
        for u in window:
            base, links, weight = terms(*events[u + 1])
            error = (u >= t - BLOCK) * (base + links @ ys[u + 1][:COUNT] - ys[u][:COUNT]) + links @ later
            later = weight * error
            gradients[u] = np.pad(weight * error, (0, size - COUNT)) + into_state * ys[u] * (1 - ys[u])
            into_state = weights[slots[u]] @ gradients[u]
        for s in {slots[u] for u in window}:
            touches[s] += 1
            total = sum(gradients[u] ** 2 for u in window if slots[u] == s)
            scale[s] = square[s] + max(1 / touches[s], 0.01 / (1 + touches[s] / 1000)) * (total - square[s])
            square[s] += max(1 / touches[s], 0.01) * (total - square[s])
        for u in window:
            s, deviation = slots[u], xs[u] - mean[slots[u]]
            direction = inverse @ deviation / (3 + deviation @ inverse @ deviation)
            change = 0.1 / np.sqrt(1 + t / 30_000) * gradients[u] / (np.sqrt(scale[s]) + 0.01)
            weights[s] += np.outer(direction, change)
            bias[s] += change * (0.5 - mean[s] @ direction)
            if u >= t - BLOCK:
                visits[s] += 1
                mean[s] += max(1 / visits[s], 0.0006) * deviation
        sampled = t - t // BLOCK % BLOCK
        inverse = whiten(inverse, xs[sampled] - mean[slots[sampled]], 0.01, t // BLOCK)
        if t < 1024 or t % 1024 == 0:
            rate = min(1, 4 / (t // 1024 + 3))
            average_weights += rate * (weights - average_weights)
            average_bias += rate * (bias - average_bias)
    return np.array(averaged)[:, :COUNT], np.array(ys)[:, :COUNT]


def mixed_answers(counts, events, own, unaveraged):
    def model(counts):
        moves, sights = counts.sum(axis=1, keepdims=True), counts.sum(axis=2, keepdims=True)
        return moves / moves.sum(axis=3, keepdims=True) * sights / sights.sum(axis=1, keepdims=True) + 1e-7

    def filtered(belief, matrix):
        return belief @ matrix / (belief @ matrix).sum()

    counts = counts * np.where(np.arange(4) % 2 == np.arange(2)[:, None, None], 1, 0.3)
    steady_counts, evidence, inverse = counts.copy(), np.zeros_like(counts), 10 * np.eye(4)
    readout, (samples, agreement, spread), noise = np.zeros((4, COUNT)), np.zeros((3, COUNT)), np.full(COUNT, 0.1)
    quick, steady, opinions, mixed, lead = [], [], [], [], np.zeros(COUNT)
    for t, event in enumerate(events):
        quick.append(filtered(quick[-1] if t else np.ones(4), model(counts)[event]))
        steady.append(filtered(steady[-1] if t else np.ones(4), model(steady_counts)[event]))
        opinions.append(steady[t] @ readout)
        trust = np.where(lead > 0, 1, np.clip((agreement + 1e-12) / (spread + 1e-12), 0, 1))
        mixed.append(np.clip(opinions[t] + trust * (own[t] - opinions[t]), 0, 1))
        if t == 0:
            continue
        if t % BLOCK == 0:
            later = np.zeros(COUNT)
            for u in range(t - 1, t - 1 - BLOCK, -1):
                base, links, weight = terms(*events[u + 1])
                target, gap = base + links @ (mixed[u + 1] + later), own[u] - opinions[u]
                later = weight * (target - mixed[u])
                samples += weight
                direction = inverse @ steady[u] / (1 + BLOCK * 3 / (t + 300) * steady[u] @ inverse @ steady[u])
                readout += np.outer(direction, 3 * weight * (target - opinions[u]) / (samples + 300))
                agreement += 3 / (t + 3) * (weight * (target - opinions[u]) * gap / noise - agreement)
                spread += 3 / (t + 3) * (weight * gap**2 / noise - spread)
                noise += 1e-3 * weight * ((target - mixed[u]) ** 2 - noise)
                squares = [(base + links @ side[u + 1] - side[u]) ** 2 for side in (opinions, unaveraged)]
                lead += min(12 / (t + 3), 1) * (weight * (squares[0] / 2 - squares[1]) - lead)
            future = np.ones(4)
            for u in range(t, max(t - WINDOW, 0), -1):
                joint = quick[u - 1][:, None] * model(counts)[events[u]] * future
                evidence[events[u]] += (u <= t - 7) * joint / joint.sum()
                future = model(counts)[events[u]] @ future
            inverse = whiten(inverse, steady[t - t // BLOCK % BLOCK], 3e-4, t // BLOCK)
        if t % 256 == 0:
            counts += 0.8 * (1 + t / 40_000) ** -0.7 * (evidence - counts)
            steady_counts += 6 / (t // 256 + 5) * (evidence - steady_counts)
            evidence[...] = 0
    return np.array(mixed)


def test_both_targets_follow_the_reference():
    network = elaborate(Source("ring.qnet", NETWORK))
    chunk, _ = Simulation(network, 1, None, np.arange(0)).advance(2200, np.arange(0))
    events = [(int(action), int(on)) for action, on in chunk.codes[:, :2]]
    module = {}
    exec(standalone_source(network), module)
    state = module["initialise"](3, dtype=np.float64)

    own, unaveraged = network_answers(state.weights_state_to_state.copy(), state.weights_bias_to_state.copy(), events)
    expected = mixed_answers(state.belief_counts.copy(), events, own, unaveraged)
    assert np.abs(expected - own).max() > 0.05
    np.testing.assert_allclose([module["step"](state, *event) for event in events], expected, atol=1e-7)
    np.testing.assert_allclose(Learner(network, 3).run(chunk, np.arange(chunk.size)), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("text", "steps", "most"),
    [
        ("world cycle(6)\nquestion ahead[k in 1..5] { after k; target on }", 50_000, 0.01),
        ("world ring(5)\nquestion sees[path in paths(actions, 3)] { when path; target on }", 50_000, 0.01),
        (NETWORK.replace("answers { spare 3; belief 4 }", ""), 300_000, 0.01),
        # The range is [0, 10,000] and the answers are near 1,666. This is 1% of them, after two time scales.
        ("world cycle(6)\noutput question value { cumulant on; discount 0.9999 }", 20_000, 16.0),
        pytest.param("world cycle(6)\noutput question value { cumulant on; discount 0.9999 }", 200_000, 3.0,
                     marks=pytest.mark.xfail(reason="the level still wanders, by about 8", strict=False)),
        # Unbounded: up to 400 in the user's units, so this is ½% of the range.
        ("world ring(5)\nquestion sees[p in paths(actions, 2)] { when p; target on }\n"
         "output question cost { when next; cumulant 80; until on }", 100_000, 2.0),
    ],
)  # fmt: skip
def test_it_learns_untuned(text, steps, most):
    assert max(qnet.train(Source("network.qnet", text), steps=steps, runs=2).rmse) < most


def test_the_belief_neither_runs_away_nor_holds_on_to_a_wrong_answer():
    cycle = Source("cycle.qnet", "world cycle(4)\nquestion ahead[k in 1..3] { after k; target on }")
    assert max(qnet.train(cycle, steps=150_000, runs=6).rmse) < 0.001
    compass = Path(__file__).parents[2] / "examples" / "compass.qnet"
    assert max(qnet.train(compass, world="compass(10)", steps=300_000, seed=7, runs=2, score="leap").rmse) < 0.003


def test_a_folded_state_still_learns(monkeypatch):
    monkeypatch.setattr("qnet.graph.network._MOST_UNFOLDED_WEIGHTS", 0)
    text = "world ring(5)\nquestion sees[path in paths(actions, 6)] { when path; target on }"
    run = qnet.train(Source("network.qnet", text), steps=30_000)
    assert run.weights()["weights_state_to_state"].shape == (4, 64, 134)
    assert run.rmse[0] < 0.01
