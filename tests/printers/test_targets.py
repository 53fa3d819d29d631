"""NumPy, JAX and Numba compute the same learner, however its events are cut up."""

from itertools import pairwise

import numpy as np
import pytest
from reference_runs import as_chunk, events, module, network, run

from qnet.learners.learner import Learner

CASES = {
    "td on nonlinear questions": ("curved", {"rule": "td", "history": 2, "step": 0.1}),
    "td with traces and tiles": ("mixed", {"rule": "td", "lambda_": 0.8, "tilings": 3, "step": 0.02}),
    "bptt": ("gvfs", {"rule": "recurrent_td", "truncation": 3, "cell": "gru", "hidden": 17, "head": "relu"}),
    "rtrl": ("chains", {"rule": "rtrl", "optimizer": "adam", "step": 0.01}),
    "uoro": ("outputs", {"rule": "uoro", "cell": "rnn", "hidden": 5, "optimizer": "rmsprop", "step": 0.003}),
    "gradient td": (
        "signals u\nquestion p { target u > 0 }\nquestion q { target p }",
        {"rule": "gradient_td", "truncation": 2, "tilings": 2, "correction_step": 0.1},
    ),
    "default": ("gvfs", {}),
}
STEPS = 70


@pytest.fixture(params=CASES, scope="module")
def case(request):
    text, settings = CASES[request.param]
    net = network(text, **settings)
    compiled, stream = module(net), events(net, STEPS)
    return net, stream, run(compiled, compiled.initialise(5, dtype=np.float64), stream)


def assert_close(actual, expected):
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=3e-4)


def test_numpy_stays_in_float32(case):
    net, stream, expected = case
    compiled = module(net)
    assert_close(run(compiled, compiled.initialise(5), stream), expected)


def test_numba_agrees(case):
    net, stream, expected = case
    assert_close(Learner(net, 5).run(as_chunk(stream), np.arange(STEPS)), expected)


def test_jax_agrees_under_jit_vmap_and_scan(case):
    jax = pytest.importorskip("jax")
    net, stream, expected = case
    compiled = module(net, "jax")
    columns = {name: np.array(column) for name, column in zip(stream[0]._fields, zip(*stream))}

    def whole_run(state):
        return jax.lax.scan(lambda state, event: compiled.step(state, **event), state, columns)[1]

    states = compiled.stack([compiled.initialise(seed) for seed in (4, 5)])
    assert_close(np.asarray(jax.jit(jax.vmap(whole_run, (compiled.AXES,)))(states))[1], expected)


def test_chunks_single_steps_and_resuming_change_no_bit(case):
    net, stream, _ = case
    whole, chunk = Learner(net, 5), as_chunk(stream)
    expected, learner, pieces = whole.run(chunk, np.arange(STEPS)), whole.fresh(5), []
    cuts = [0, 1, 2, 9, 16, 17, 33, 50]
    for start, stop in pairwise(cuts):
        pieces.append(learner.run(chunk.rows(start, stop), np.arange(stop - start)))
        state, learner = learner.state(), whole.fresh(99)
        learner.restore(state)
    pieces += [[learner.step(**event._asdict())] for event in stream[cuts[-1] :]]
    np.testing.assert_array_equal(np.vstack(pieces), expected)
    for name, array in whole.state().items():
        np.testing.assert_array_equal(learner.state()[name], array, err_msg=name)


def test_the_module_carries_on_from_the_kernel(case, tmp_path):
    net, stream, expected = case
    learner, compiled = Learner(net, 5), module(net)
    learner.run(as_chunk(stream[:37]), np.arange(0))
    np.savez(tmp_path / "weights.npz", **learner.state())
    assert_close(run(compiled, compiled.load(tmp_path / "weights.npz"), stream[37:]), expected[37:])
