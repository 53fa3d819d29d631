"""Each published rule, step by step, against the naive reference."""

import numpy as np
import pytest
import reference
from reference_runs import events, module, network, run, shaken, weights


def case(name, **settings):
    return pytest.param(name, settings, id=" ".join([name, *(f"{key}={value}" for key, value in settings.items())]))


def assert_follows_reference(net, count=40, tolerance=1e-9, **stream):
    compiled = module(net)
    state = shaken(compiled)
    naive = reference.Learner(net, weights(state))
    start = naive.theta
    stream = events(net, count, **stream)
    answers = [*run(compiled, state, stream[:1], learning=False), *run(compiled, state, stream[1:])]
    np.testing.assert_allclose(answers, [naive.step(event) for event in stream], atol=tolerance)
    np.testing.assert_allclose(naive.model.flatten(weights(state)), naive.theta, atol=tolerance)
    assert np.abs(naive.theta - start).max() > 1e-3


@pytest.mark.parametrize("history", [1, 2, 3])
def test_td_keeps_the_published_order(history):
    """Sutton and Tanner (2004), with nothing shared with the general reference."""
    net = network("world ring(5)\nquestion q[p in paths(actions, 2)] { when p; target on }", rule="td", history=history)
    paths = [name[3:-2].split(", ") for name in (question.name for question in net.questions)]
    compiled, random = module(net), np.random.default_rng(0)
    state = compiled.initialise(dtype=np.float64)
    matrix, place, window = np.zeros((6, 1 + 4**history + 6)), 0, [0] * history + [1]

    def inputs(previous):
        return np.concatenate(
            [[1], np.eye(4**history)[np.ravel_multi_index(window[-history:], [4] * history)], previous]
        )

    x = inputs(np.full(6, 0.5))
    y = reference.sigmoid(matrix @ x)
    np.testing.assert_allclose(compiled.start(state, "on"), y)
    for action in random.integers(2, size=300):
        place = (place + 1 - 2 * action) % 5
        window.append(2 * action + (place == 0))
        x_next = inputs(y)
        provisional = reference.sigmoid(matrix @ x_next)
        for i, (first, *rest) in enumerate(paths):
            z = provisional[paths.index(rest)] if rest else place == 0
            matrix[i] += 0.5 * (z - y[i]) * (first == net.symbols.actions[action]) * y[i] * (1 - y[i]) * x
        x, y = x_next, reference.sigmoid(matrix @ x_next)
        np.testing.assert_allclose(compiled.step(state, action, int(place == 0)), y, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        case("chains", history=3),
        case("chains", history=2, recurrent=False),
        case("chains", history=0, complement=True, weights="action"),
        case("chains", weights="action_observation", loss="cross_entropy"),
        case("chains", activation="identity", bits=True),
        case("gvfs"),
        case("gvfs", ratios="full", head_gradient=True, head_step=0.3),
        case("gvfs", head="relu", head_units=4, cell="gru", hidden=3),
        case("outputs", history=2),
        case("mixed", lags=2),
        case("mixed", weights="action", loss="cross_entropy", complement=True),
        case("mixed", tilings=2, tiles=3, tiles_only=False, lambda_=0.5),
        case("curved"),
        case("sums"),
        case("chains", lambda_=1.0),
        case("gvfs", lambda_=0.8),
        case("gvfs", lambda_=0.8, ratios="full", head_gradient=True, weights="action"),
        case("mixed", lambda_=0.7, loss="cross_entropy"),
        case("outputs", lambda_=0.9, head="relu", head_units=3),
    ],
)
def test_td(name, settings):
    assert_follows_reference(network(name, rule="td", step=0.1, **settings), 60)


@pytest.mark.parametrize("truncation", [1, 2, 3, 7, 50])
def test_truncated_back_propagation(truncation):
    assert_follows_reference(network("gvfs", rule="recurrent_td", truncation=truncation), 24, episodes=truncation < 7)


PLACES = {
    "alone": ("outputs", {"weights": "shared", "history": 1}),
    "gated by the action": ("outputs", {"head": "relu", "head_units": 4}),
    "beside the questions": ("gvfs", {"weights": "shared", "head_gradient": False, "loss": "cross_entropy"}),
    "with auxiliary questions": ("gvfs", {"recurrent": False, "weights": "shared", "lambda_": 0.8}),
}


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
@pytest.mark.parametrize("place", PLACES)
def test_cells(cell, place):
    name, settings = PLACES[place]
    assert_follows_reference(network(name, rule="recurrent_td", truncation=3, cell=cell, hidden=2, **settings), 20)


@pytest.mark.parametrize("head", [{"head": "linear"}, {"head": "relu", "head_units": 4}], ids=["linear", "relu"])
@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize("loss", ["squared", "cross_entropy"])
def test_heads(head, gradient, loss):
    settings = {"head_gradient": gradient, "head_features": loss == "squared", "loss": loss, "head_step": 0.5}
    assert_follows_reference(network("mixed", rule="recurrent_td", truncation=2, **head, **settings), 20)


@pytest.mark.parametrize("optimizer", ["rmsprop", "adam"])
@pytest.mark.parametrize(
    ("rule", "weights"),
    [("td", "shared"), ("recurrent_td", "shared"), ("recurrent_td", "action"), ("gradient_td", "shared")],
)
def test_optimizers(optimizer, rule, weights):
    net = network("gvfs", rule=rule, optimizer=optimizer, step=0.01, weights=weights, history=0)
    assert_follows_reference(net, 25, tolerance=1e-7)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        case("chains"),
        case("chains", truncation=3, history=1, complement=True),
        case("gvfs", truncation=2),
        case("gvfs", truncation=2, head="relu", head_units=3, cell="rnn", hidden=2, weights="shared"),
        case("mixed", truncation=2, step=0.03),
        case("mixed", tilings=2, tiles=3, step=0.03),
        case("outputs", truncation=3, cell="gru", hidden=2),
        case("outputs", truncation=2, cell="lstm", hidden=2, weights="shared"),
        case("outputs", history=1),
    ],
)
def test_gradient_td_with_its_hessian_term(name, settings):
    assert_follows_reference(network(name, rule="gradient_td", correction_step=0.1, **settings), 20, tolerance=1e-7)


@pytest.mark.parametrize("rule", ["td", "recurrent_td"])
def test_no_trace_crosses_steps_without_learning(rule):
    net = network("gvfs", rule=rule, lambda_=0.9)
    compiled = module(net)
    state = shaken(compiled)
    naive = reference.Learner(net, weights(state))
    for t, event in enumerate(events(net, 40, episodes=False, gaps=False)):
        learning = t % 9 < 5 or t % 9 == 6
        np.testing.assert_allclose(run(compiled, state, [event], learning=learning)[0], naive.step(event, learning))
