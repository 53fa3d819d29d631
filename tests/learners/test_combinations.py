"""A combination of settings is either refused with a reason, or runs."""

import random

import numpy as np
import pytest
from reference_runs import NETWORKS, events, module, network, run

from qnet.analysis.combinations import check_combinations
from qnet.diagnostics import QnetError
from qnet.graph.settings import RULE_DEFAULTS
from qnet.learners.build import standalone_source


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("chains", "answers { hidden 8 }", "`hidden` has no effect without a free cell"),
        ("chains", "answers { head relu }", "`head` has no effect without `output` questions"),
        ("outputs", "answers { head_units 8 }", "without a ReLU head"),
        ("outputs", "answers { complement }", "without answers that are fed back"),
        ("chains", "answers { complement; recurrent false }", "without answers that are fed back"),
        ("chains", "answers { lags 2 }", "`lags` has no effect without signals"),
        ("chains", "answers { tilings 2 }", "`tilings` has no effect without signals"),
        ("mixed", "answers { tiles 4; tilings 0 }", "without tile coding"),
        ("chains", "learn td { block 4 }", "without the default rule"),
        ("chains", "learn td { correction_step 0.1 }", "without second weights"),
        ("chains", "learn rtrl { truncation 4 }", "a rule that goes back through time"),
        ("outputs", "answers { cell gru; head_gradient false }", "no error reaches this cell"),
        ("outputs", "learn rtrl", "this network has none"),
        ("chains", "answers { recurrent false }\nlearn uoro", "this network has none"),
        ("chains", "learn gradient_td { lambda 0.5 }", "no traces"),
        ("chains", "learn gradient_td { loss cross_entropy }", "a squared error"),
        ("curved", "learn gradient_td", "affine in the next answers, and `q` is not"),
        ("chains", "answers { history 30 }", "a history of 30 steps needs"),
        ("chains", "answers { cell lstm; hidden 60000 }", "a cell of 60,000 units needs"),
    ],
)
def test_a_refusal_says_why_and_points_at_the_setting(name, settings, reason):
    [found] = check_combinations(network(f"{settings}\n{NETWORKS[name]}"))
    assert reason in found.message
    assert found.help
    assert found.labels[0].span.line <= 2


def test_a_state_too_big_for_memory_is_refused_with_its_size():
    text = "observations on\nquestion q[k in 1..50000] { cumulant on; discount k / 60000 }\nlearn td"
    with pytest.raises(QnetError, match=r"a recurrent state of 50,000 questions needs 10\.0 GB"):
        network(text)
    assert not check_combinations(network(text.replace("question", "output question")))


@pytest.mark.parametrize("rule", RULE_DEFAULTS)
def test_each_rule_accepts_its_own_defaults(rule):
    assert not check_combinations(network("gvfs", rule=rule))


CHOICES = {
    "history": [0, 2],
    "weights": ["shared", "action", "action_observation"],
    "recurrent": [False],
    "complement": [True],
    "centre": [True, False],
    "bits": [True, False],
    "cell": ["rnn", "gru", "lstm"],
    "head": ["relu"],
    "head_gradient": [True, False],
    "head_features": [True, False],
    "scale": [True],
    "lags": [2],
    "tilings": [2],
    "lambda_": [0, 0.8],
    "truncation": [3],
    "optimizer": ["sgd", "adam", "rmsprop"],
    "loss": ["squared", "cross_entropy"],
}


@pytest.mark.parametrize("rule", RULE_DEFAULTS)
def test_accepted_combinations_run(rule):
    draw, ran = random.Random(rule), 0
    while ran < 6:
        settings = {name: draw.choice(choices) for name, choices in CHOICES.items() if draw.random() < 0.3}
        net = network(draw.choice(sorted(NETWORKS)), rule=rule, step=1e-3, **settings)
        if not check_combinations(net):
            compiled, ran = module(net), ran + 1
            assert np.isfinite(run(compiled, compiled.initialise(), events(net, 20))).all(), settings
            compile(standalone_source(net, "numba"), "kernel", "exec")
