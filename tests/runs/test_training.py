import math

import numpy as np
import pytest
from training_helpers import LINEAR, RING, SENSORS, assert_same_arrays, sensor_columns

import qnet
from qnet.experience.chunk import ACTION
from qnet.experience.simulation import Simulation
from qnet.learners.learner import Learner
from qnet.runs import trials
from qnet.runs.scores import scored_questions

ring, sensors = qnet.Source("ring.qnet", RING), qnet.Source("sensors.qnet", SENSORS)


def test_rmse_is_the_error_over_the_last_tenth_by_a_direct_count():
    network = qnet.check(ring).network
    chunk, _ = Simulation(network, 4, None, np.arange(0)).advance(2001, np.arange(0))
    answers = Learner(network, 4).run(chunk, np.arange(2001))
    places = np.cumsum(np.append(0, 1 - 2 * chunk.codes[1:, ACTION]))
    moves = [question.name.count("next") - question.name.count("previous") for question in network.questions]
    squares = (answers - ((places[:, None] + moves) % 5 == 0))[1801:] ** 2
    run = qnet.train(ring, steps=2000, seed=4)
    assert run.rmse == pytest.approx([np.sqrt(squares.mean())], rel=1e-5)
    assert run.mean_rmse == pytest.approx([np.sqrt(squares.mean(axis=1)).mean()], rel=1e-5)
    assert run.scores[0].steps == 2000


def test_the_ring_is_learned():
    run = qnet.train(ring, steps=50_000, runs=3)
    assert np.median(run.rmse) < 0.01
    assert run.scores[0].curve["rmse"][0] > 0.1
    assert run.steps_per_second > 0


@pytest.mark.parametrize(("file", "data"), [(ring, None), (sensors, sensor_columns(4000))])
def test_a_run_depends_on_its_seed_alone(file, data, monkeypatch):
    together = qnet.train(file, data=data, steps=3000, runs=3, seed=5)
    monkeypatch.setattr(trials, "_MOST_ROWS", 37)
    alone = qnet.train(file, data=data, steps=3000, seed=7)
    assert alone.rmse == together.rmse[2:]
    assert_same_arrays(alone.weights(), together.weights(2))
    assert_same_arrays(alone.scores[0].curve, together.scores[2].curve)


def test_which_questions_are_scored():
    text = "world ring(5)\nquestion far { after 3; target on }\nquestion near[a in actions] { when a; target on }\n"
    network = qnet.check(qnet.Source("f", text)).network
    assert sorted(scored_questions(network)) == ["far", "near[next]", "near[previous]"]
    assert list(scored_questions(network, "near")) == ["near[next]", "near[previous]"]
    assert list(scored_questions(network, ["near[ next ]", "far"])) == ["near[next]", "far"]
    with pytest.raises(qnet.QnetError, match="did you mean `near`"):
        scored_questions(network, "naer")
    with_output = qnet.check(qnet.Source("f", text + "output question goal { after 2; target off }")).network
    assert list(scored_questions(with_output)) == ["goal"]


def test_without_exact_answers_returns_are_used_and_it_is_said():
    text = "world ring(5)\nlearn td\nquestion near[a in actions] { when a; target on }\n"
    run = qnet.train(qnet.Source("f", text + "question either { target max(near[next], near[previous]) }"), steps=3000)
    assert run.against == "returns"
    assert "no-exact-answers" in [found.code for found in run.findings]
    assert math.isfinite(run.rmse[0])


def test_a_log_is_scored_against_the_returns_that_followed():
    log = sensor_columns(2560)
    scores = qnet.train(sensors, data=log, score="soon[0.5]").scores[0]
    predictions = qnet.load(sensors, data=log).predict(log, learn=True)["soon[0.5]"]
    steps = np.arange(2540)
    returns = sum(0.5**ahead * log["Wave"][steps + ahead] for ahead in range(1, 20))
    assert scores.steps == 2559
    for column, start in (("", 2304), ("_last_third", 1707)):
        for name, forecast in (("rmse", predictions), ("stays", log["Wave"])):
            expected = np.sqrt(np.mean((forecast[steps] - returns)[start:] ** 2))
            assert scores.questions[name + column][0] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("rows", [1200, 1250])
def test_changing_the_future_moves_no_earlier_prediction(rows):
    past, future = sensor_columns(1200), sensor_columns(rows)
    for name in past:
        future[name][:700] = past[name][:700]
    future["Wave"][700:] *= -1000
    one, other = (qnet.load(sensors, data=past).predict(log, learn=True) for log in (past, future))
    for name in one:
        assert np.array_equal(one[name][:700], other[name][:700])
    assert one["soon[0.9]"][720] != other["soon[0.9]"][720]
    one, other = (qnet.train(sensors, data=log).scores[0].trace for log in (past, future))
    one, other = (trace["prediction"][(trace["step"] >= 650) & (trace["step"] < 700)] for trace in (one, other))
    assert len(one) == 3 * 50 and np.array_equal(one, other)


def test_divergence_names_the_step_the_question_and_the_seed():
    with pytest.raises(qnet.Diverged, match="total") as caught:
        qnet.train(qnet.Source("f", LINEAR), set={"learn.step": 100}, steps=5000, runs=2, jobs=1, seed=3)
    assert 0 < caught.value.step < 5000
    assert "seed 3" in str(caught.value)


def test_a_gymnasium_environment_is_scored_against_returns():
    pytest.importorskip("gymnasium")
    text = "output question ends { cumulant reward; discount 0.9 }"
    run = qnet.train(qnet.Source("f", text), world="gym:CartPole-v1", steps=2000)
    assert (run.against, run.scores[0].steps) == ("returns", 2000)
    assert math.isfinite(run.rmse[0])


@pytest.mark.parametrize("wrong", [{"steps": 0}, {"steps": 2.5}, {"runs": 10**9}, {"seed": -1}])
def test_counts_out_of_range_are_refused(wrong):
    with pytest.raises(qnet.QnetError, match="whole number"):
        qnet.train(ring, **wrong)
