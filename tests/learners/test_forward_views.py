"""With a tiny step, the weights move by the sum of gradients that the forward view gives at fixed weights."""

import numpy as np
import pytest
import reference
from reference_runs import events, module, network, run, shaken, weights

TINY = 1e-9


def change_of_weights(compiled, stream, seed=0):
    state = shaken(compiled, seed)
    before = weights(state)
    run(compiled, state, stream)
    return np.concatenate([(array - before[name]).ravel() for name, array in weights(state).items()]) / TINY


def assert_is_forward_view(net, truncation, **stream):
    compiled, stream = module(net), events(net, 24, **stream)
    expected = reference.forward_view(net, weights(shaken(compiled)), stream, truncation)
    assert np.abs(expected).max() > 0.05
    np.testing.assert_allclose(change_of_weights(compiled, stream), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["chains", "gvfs", "mixed"])
@pytest.mark.parametrize(
    ("settings", "truncation"),
    [
        ({"rule": "td", "lambda_": 1.0}, 1),
        ({"rule": "td", "lambda_": 0.7, "ratios": "full", "weights": "action"}, 1),
        ({"rule": "recurrent_td", "lambda_": 0.7, "truncation": 3}, 3),
        ({"rule": "rtrl", "lambda_": 0.7}, 100),
    ],
    ids=["td", "td with full ratios", "bptt", "rtrl"],
)
def test_traces_give_the_lambda_return(name, settings, truncation):
    assert_is_forward_view(network(name, step=TINY, **settings), truncation, seed=3)


def test_the_gvf_trace_takes_gamma_from_the_way_in_and_rho_once():
    text = """actions a, b; observations off, on
    output question v { when {a: 0.2, b: 0.8}; cumulant on; discount if on then 0.9 else 0.3 }"""
    net = network(text, rule="td", lambda_=0.8, step=0.1, ratios="full", activation="identity")
    compiled = module(net)
    state, w, e = compiled.initialise(dtype=np.float64), np.zeros(5), np.zeros(5)
    x, gamma = np.array([1.0, 1, 0, 0, 0]), 0
    compiled.start(state, 0)
    for action, on in np.random.default_rng(0).integers(2, size=(100, 2)):
        x_next, gamma_next = np.array([1, *np.eye(4)[2 * action + on]]), 0.9 if on else 0.3
        e = (0.2, 0.8)[action] / 0.5 * (gamma * 0.8 * e + x)
        w += 0.1 * (on + gamma_next * w @ x_next - w @ x) * e
        x, gamma = x_next, gamma_next
        np.testing.assert_allclose(compiled.step(state, action, on), [w @ x], atol=1e-12)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("chains", {"complement": True, "history": 1}),
        ("mixed", {"loss": "cross_entropy"}),
        ("gvfs", {"head": "relu", "head_units": 3, "head_gradient": False}),
        ("outputs", {"cell": "rnn", "hidden": 3}),
        ("outputs", {"cell": "lstm", "hidden": 2, "weights": "shared"}),
        ("gvfs", {"cell": "gru", "hidden": 2, "weights": "shared"}),
        ("gvfs", {"cell": "rnn", "hidden": 2, "recurrent": False, "lambda_": 0.5}),
    ],
)
def test_rtrl_is_the_untruncated_gradient(name, settings):
    assert_is_forward_view(network(name, rule="rtrl", step=TINY, **settings), 100, seed=1)


@pytest.mark.parametrize("rule", ["rtrl", "uoro"])
def test_no_influence_crosses_steps_without_learning(rule):
    net = network("chains", rule=rule)
    compiled, stream = module(net), events(net, 14, episodes=False, gaps=False)
    states = [shaken(compiled), shaken(compiled)]
    for state in states:
        run(compiled, state, stream[:6])
        run(compiled, state, stream[6:9], learning=False)
    for name, array in vars(states[1]).items():
        if name.startswith(("influence_of", "influence_on")):
            array[...] = 0
    np.testing.assert_array_equal(*(run(compiled, state, stream[9:]) for state in states))


@pytest.mark.parametrize(
    ("name", "settings"), [("chains", {}), ("outputs", {"cell": "lstm", "hidden": 2})], ids=["questions", "lstm"]
)
def test_the_mean_of_uoro_is_rtrl(name, settings):
    def compiled(rule):
        return module(network(name, rule=rule, step=TINY, weights="shared", **settings))

    stream = events(network(name), 6, episodes=False, gaps=False)
    exact, truncated = (change_of_weights(compiled(rule), stream) for rule in ("rtrl", "recurrent_td"))
    uoro = compiled("uoro")
    samples = np.array([change_of_weights(uoro, stream, seed) for seed in range(400)])
    margin = 4.5 * samples.std(axis=0) / np.sqrt(len(samples)) + 1e-6
    assert (np.abs(samples.mean(axis=0) - exact) < margin).all()
    assert (np.abs(samples.mean(axis=0) - truncated) > 2 * margin).any(), "the test could not tell"
