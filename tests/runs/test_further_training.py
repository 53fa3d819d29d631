"""A run folder in place of a file gives a new run its starting weights."""

import shutil

import pytest
from training_helpers import RING, SENSORS, assert_same_arrays, command, csv_text, sensor_columns, write

import qnet


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return qnet.train(qnet.Source("ring.qnet", RING), steps=30_000, runs=2, out=tmp_path_factory.mktemp("first"))


def test_in_a_world_it_learns_what_one_longer_run_does(first):
    further, longer = qnet.train(first, steps=2000), qnet.train(first.network.source, steps=32_000, runs=2)
    assert [(scores.seed, scores.steps) for scores in further.scores] == [(0, 2000), (1, 2000)]
    assert further.plan.earlier_steps == 30_000 and further.curve["rmse"].max() < 0.05
    assert_same_arrays(further.agent(1).learner.state(), longer.agent(1).learner.state())


def test_another_seed_or_a_saved_agent_begins_an_episode(first, tmp_path):
    for further in (qnet.train(first, steps=2000, seed=9), qnet.train(first.agent().save(tmp_path), steps=2000)):
        assert further.agent().learner.events == 32_002 and further.rmse[0] < 0.05


def test_it_resumes_without_the_first_folder(first, tmp_path):
    def ctrl_c(found):
        raise KeyboardInterrupt

    copy = shutil.copytree(first.folder, tmp_path / "copy")
    with pytest.raises(KeyboardInterrupt):
        qnet.train(copy, steps=2000, out=tmp_path / "new", notify=ctrl_c)
    shutil.rmtree(copy)
    resumed, unbroken = qnet.train(tmp_path / "new", resume=True), qnet.train(first.folder, steps=2000)
    assert_same_arrays(resumed.weights(1), unbroken.weights(1))


def test_a_new_log_teaches_as_fit_does(tmp_path):
    logs = [write(tmp_path / f"{seed}.csv", csv_text(sensor_columns(300, seed))) for seed in (0, 1)]
    folder = qnet.train(qnet.Source("s.qnet", SENSORS), data=logs[0], out=tmp_path / "run").folder
    assert "same log" in qnet.train(folder).findings[-1].message
    fitted = qnet.load(folder).fit(logs[1])
    command("train", folder, "--data", logs[1], "--out", folder, "--overwrite")
    assert_same_arrays(qnet.load(folder).learner.state(), fitted.learner.state())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resume": True, "steps": 50_000}, "to train it further"),
        ({"runs": 3}, "3 runs cannot carry on from the weights of 2"),
        ({"data": {"x": [1, 2]}}, "its own world"),
    ],
)
def test_what_cannot_go_on_is_refused(first, options, message):
    with pytest.raises(qnet.QnetError, match=message):
        qnet.train(first.folder, **options)
