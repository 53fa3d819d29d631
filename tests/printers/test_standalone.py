"""The module that `qnet compile` writes, as its user meets it."""

import ast
import subprocess
import sys

import numpy as np
import pytest
from reference_runs import events, module, network, run

import qnet
from qnet.learners.build import standalone_source

RING = "world ring(5)\nquestion sees[path in paths(actions, 3)] { when path; target on }\nlearn td"
USE = """
import sys
import ring
state = ring.initialise()
ring.start(state, "on")
ring.step(state, "next", "off")
assert not {"qnet", "numba", "scipy", "jax"} & set(sys.modules)
print(len(ring.predict(state)))
"""


def test_it_needs_only_numpy(tmp_path):
    (tmp_path / "ring.py").write_text(standalone_source(network(RING)), encoding="utf-8")
    done = subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "14\n", done.stderr


@pytest.mark.parametrize(
    ("depths", "loops"),
    [((2, 4), []), ((5, 7), ["range(1)", "range(8)"])],
    ids=["updates written at once", "a loop over the eight held back"],
)
def test_its_code_does_not_grow_with_the_questions(depths, loops):
    def step(depth):
        tree = ast.parse(standalone_source(network(RING.replace("3)", f"{depth})"))))
        return next(node for node in tree.body if getattr(node, "name", "") == "_step")

    small, large = (list(ast.walk(step(depth))) for depth in depths)
    assert len(small) == len(large)
    assert [ast.unparse(node.iter) for node in large if isinstance(node, ast.For)] == loops


def test_its_arithmetic_reads_plainly():
    source = standalone_source(network("gvfs", rule="gradient_td", optimizer="adam"))
    assert not any(oddity in source for oddity in ("- -", "+ -1", "* -1.0", "99999999", "00000001", "float('"))


@pytest.mark.parametrize("rule", ["default", "uoro", "gradient_td"])
def test_saving_and_loading_change_no_bit(rule, tmp_path):
    net = network("gvfs", rule=rule)
    compiled, stream = module(net), events(net, 60)
    state = compiled.initialise(3)
    run(compiled, state, stream[:25])
    compiled.save(state, tmp_path / "saved.npz")
    loaded = compiled.load(tmp_path / "saved.npz")
    np.testing.assert_array_equal(run(compiled, loaded, stream[25:]), run(compiled, state, stream[25:]))
    with pytest.raises(ValueError, match="does not fit this network"):
        module(network("chains", rule=rule)).load(tmp_path / "saved.npz")


def test_a_later_format_is_refused(tmp_path):
    np.savez(tmp_path / "later.npz", format_version=2)
    with pytest.raises(ValueError, match="another format"):
        module(network(RING)).load(tmp_path / "later.npz")


def test_it_loads_the_weights_of_a_run(tmp_path):
    (tmp_path / "ring.qnet").write_text(RING + "\nanswers { history 2 }")
    trained = qnet.train(tmp_path / "ring.qnet", steps=20_000, out=tmp_path / "run")
    compiled = module(network(RING, history=2))
    [file] = (tmp_path / "run").glob("weights-*.npz")
    state = compiled.load(file)
    np.testing.assert_array_equal(state.weights_state_to_state, trained.weights()["weights_state_to_state"])
    assert state.events >= 20_000
    assert np.ptp(compiled.step(state, "next", "off")) > 0.1


def test_jax_saves_what_numpy_loads_and_steps_without_jit(tmp_path):
    pytest.importorskip("jax")
    plain, pure = module(network(RING)), module(network(RING), "jax")
    state, _ = pure.start(pure.initialise(), 1)
    pure.save(state, tmp_path / "saved.npz")
    state, answers = pure.step(pure.load(tmp_path / "saved.npz"), 1, 0)
    np.testing.assert_allclose(answers, plain.step(plain.load(tmp_path / "saved.npz"), 1, 0), atol=1e-6)
    assert list(pure.predict(state)) == list(plain.QUESTIONS)


@pytest.mark.parametrize("target", ["numpy", "jax", "numba"])
def test_names_stay_text(target):
    names = ['"""; raise SystemExit #', "'\\", "$step ${x} {0}", "名前"]
    quoted = [f'"{name.replace(chr(92), chr(92) * 2).replace(chr(34), chr(92) + chr(34))}"' for name in names]
    text = f"""actions {quoted[0]}, {quoted[1]}; observations {quoted[2]}; signals {quoted[3]}
    question {quoted[2]}[a in actions] {{ when a; target {quoted[3]} }}"""
    net = network(text, rule="td")
    if target == "numba":
        assert "SystemExit" not in standalone_source(net, target)
        return
    if target == "jax":
        pytest.importorskip("jax")
    compiled = module(net, target)
    assert [*compiled.ACTIONS, *compiled.OBSERVATIONS, *compiled.SIGNALS] == names
    assert list(compiled.QUESTIONS) == [question.name for question in net.questions]


@pytest.mark.parametrize(
    ("event", "complaint"),
    [
        ({"action": "jump"}, "'jump' is not one of"),
        ({"observation": 2}, "2 is not one of"),
        ({"action": 0.5}, "0.5 is not one of"),
        ({"signals": [1.0]}, "2 signals"),
        ({"mode": -1}, "mode"),
    ],
)
def test_a_bad_event_is_refused_before_it_changes_anything(event, complaint):
    compiled = module(network("mixed", rule="td"))
    state = compiled.initialise()
    with pytest.raises(ValueError, match=complaint):
        compiled.step(state, **event)
    assert state.events == 0


def test_divergence_names_the_question():
    net = network("signals u\noutput question load { cumulant u; discount 0.9 }", rule="td", step=50)
    compiled = module(net)
    with pytest.raises(FloatingPointError, match="load diverged at step"):
        run(compiled, compiled.initialise(), events(net, 200))
