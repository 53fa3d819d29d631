"""What the published rules are known to learn, and to fail at."""

from pathlib import Path

import numpy as np
import pytest
from reference_runs import Event, as_chunk, module, network

from qnet.analysis.truth import exact_answers
from qnet.experience.simulation import Simulation
from qnet.learners.learner import Diverged, Learner

CYCLE = "world cycle(6)\nquestion ahead[k in 1..5] { after k; target on }"
STAR = """actions dashed, solid
signals x1, x2, x3, x4, x5, x6, x7, x8
behaviour {dashed: 6 / 7, solid: 1 / 7}
output question value { when solid; cumulant reward; discount 0.99 }"""


def rmse(net, steps):
    scored = np.arange(len(net.questions))
    wanted = np.arange(steps - steps // 10, steps)
    chunk, exact = Simulation(net, 0, exact_answers(net), scored).advance(steps, wanted)
    return np.sqrt(np.mean((Learner(net, 0).run(chunk, wanted) - exact) ** 2))


def test_td_stalls_on_the_cycle_without_history_or_traces():
    assert rmse(network(CYCLE, rule="td"), 200_000) > 0.3


@pytest.mark.parametrize("remedy", [{"history": 3}, {"lambda_": 1}], ids=["history", "traces"])
def test_td_solves_the_cycle(remedy):
    assert rmse(network(CYCLE, rule="td", **remedy), 200_000) < 0.01


def test_two_chains_on_the_ring_need_two_steps_of_gradient():
    text = (Path(__file__).parents[2] / "examples" / "ring_chains.qnet").read_text(encoding="utf-8")
    assert rmse(network(text, truncation=1), 100_000) > 0.2
    assert rmse(network(text), 100_000) < 0.05


@pytest.mark.parametrize(
    ("behaviour", "settings"),
    [
        ("{next: 0.8, previous: 0.2}", {"ratios": "scaled", "lambda_": 0.6}),
        ("if on then {next: 0.2, previous: 0.8} else {next: 0.7, previous: 0.3}", {"ratios": "full", "lambda_": 0.6}),
        ("{next until on: 0.3, {next: 0.6, previous: 0.4}: 0.7}", {"ratios": "scaled"}),
        ("{next until on: 0.3, {next: 0.6, previous: 0.4}: 0.7}", {"ratios": "full"}),
    ],
)
def test_stochastic_conditions_converge_whatever_the_behaviour(behaviour, settings):
    text = f"""world ring(3)
    behaviour {behaviour}
    question sees[a in actions] {{ when a; target on }}
    output question soon {{ when {{next: 0.3, previous: 0.7}}; until on; target 1; discount 0.7 }}
    output question lit {{ when {{next: 0.5, previous: 0.5}}; target on }}
    output question drift {{ when {{next: 0.1, previous: 0.9}}; target soon }}"""
    net = network(text, rule="td", weights="action_observation", loss="cross_entropy", head_step=0.004, **settings)
    assert rmse(net, 1_000_000) < 0.012


def star(steps):
    """Baird's counterexample, as in Sutton and Barto (2018), section 11.2."""
    features = np.hstack([np.diag([2.0] * 6 + [1]), [[1]] * 6 + [[2]]])
    random = np.random.default_rng(0)
    return features, [Event(int(place == 6), 0, features[place]) for place in random.integers(7, size=steps)]


def on_the_star(**settings):
    learner = Learner(network(STAR, weights="shared", history=0, ratios="full", **settings), 0)
    state = learner.state()
    state["weights_signals_to_output"][:, 0] = [1, 1, 1, 1, 1, 1, 10, 1]
    learner.restore(state)
    return learner.run(as_chunk(star(60_000)[1]), np.arange(60_000))


def test_td_diverges_on_bairds_star_and_says_so():
    with pytest.raises(Diverged, match="gradient_td") as caught:
        on_the_star(rule="td", step=0.01)
    assert caught.value.question == "value"


def test_gradient_td_stays_bounded_on_bairds_star():
    answers = np.abs(on_the_star(rule="gradient_td", step=0.005, correction_step=0.02))
    assert answers.max() < 100
    assert answers[-1000:].max() < 3


def test_gradient_td_with_linear_answers_is_tdc():
    net = network(STAR, rule="gradient_td", weights="shared", initial="zero", step=0.01, correction_step=0.02)
    compiled, (_, stream) = module(net), star(200)
    state = compiled.initialise(dtype=np.float64)
    compiled.start(state, 0, stream[0].signals)
    theta, w = np.zeros((2, 9))
    for before, after, reward in zip(stream, stream[1:], np.random.default_rng(0).normal(size=200)):
        x, x_next, rho = np.append(before.signals, 1), np.append(after.signals, 1), 7 * after.action
        answers = compiled.step(state, after.action, 0, after.signals, reward=reward)
        np.testing.assert_allclose(answers, [theta @ x_next], atol=1e-12)
        delta = reward + 0.99 * theta @ x_next - theta @ x
        theta = theta + 0.01 * rho * (delta * x - 0.99 * (x @ w) * x_next)
        w = w + 0.02 * rho * (delta - x @ w) * x
    assert np.abs(theta).max() > 0.1
