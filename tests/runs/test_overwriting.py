"""An earlier result survives until its replacement has something to keep."""

import itertools
import os
import shutil

import pytest
from training_helpers import LINEAR, RING, SENSORS, csv_text, sensor_columns, write

import qnet

ring, sensors = qnet.Source("ring.qnet", RING), qnet.Source("s.qnet", SENSORS)
linear, RUNAWAY = qnet.Source("linear.qnet", LINEAR), {"learn.step": 100}


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("qnet.reports.plots.draw_run", lambda *_: None)


@pytest.fixture
def bad_log(tmp_path):
    return write(tmp_path / "bad.csv", csv_text(sensor_columns(50)) + "oops,1,up,0\n")


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_training_that_fails_leaves_the_earlier_run(tmp_path, bad_log):
    before = contents(folder := qnet.train(ring, steps=10, out=tmp_path / "run").folder)
    with pytest.raises(qnet.Diverged):
        qnet.train(linear, set=RUNAWAY, out=folder, overwrite=True)
    with pytest.raises(qnet.QnetError, match="oops"):
        qnet.train(sensors, data=bad_log, out=folder, overwrite=True)
    assert contents(folder) == before


def test_a_sweep_that_fails_leaves_the_earlier_one(tmp_path, bad_log):
    before = contents(folder := qnet.sweep(ring, {}, steps=10, out=tmp_path / "sweep").folder)
    with pytest.raises(qnet.QnetError, match="oops"):
        qnet.sweep(sensors, {}, data=bad_log, out=folder, overwrite=True)
    assert contents(folder) == before
    assert qnet.sweep(ring, {}, steps=20, out=folder, overwrite=True).folder == folder
    assert len(contents(folder)) == len(before) and contents(folder) != before


def test_an_agent_that_diverged_does_not_replace_its_last_save(tmp_path):
    agent = qnet.load(linear, set=RUNAWAY)
    before = contents(agent.save(tmp_path))
    with pytest.raises(qnet.Diverged):
        for _ in range(1000):
            agent.step("next", "on")
    with pytest.raises(qnet.QnetError, match="not saved"):
        agent.save(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_kill_at_any_write_leaves_a_whole_run(tmp_path, monkeypatch):
    earlier, folder = qnet.train(ring, steps=10, out=tmp_path / "earlier").folder, tmp_path / "run"
    unbroken = qnet.train(ring, steps=20, out=tmp_path / "unbroken")
    for last in range(3, 16, 2):
        shutil.copytree(earlier, folder)
        with monkeypatch.context() as patch, pytest.raises(Killed):

            def sync(file, writes=itertools.count(1), last=last):  # noqa: B008
                if next(writes) == last:
                    raise Killed

            patch.setattr(os, "fsync", sync)
            qnet.train(ring, steps=20, out=folder, overwrite=True)
            raise Killed
        if last < 8:
            assert qnet.open_run(folder).plan.steps == 10
        if last > 3:
            run = qnet.train(folder, resume=True)
            assert (run.folder, run.rmse) == (folder, unbroken.rmse)
            assert contents(folder).keys() == contents(unbroken.folder).keys()
        shutil.rmtree(folder)


def test_a_replacement_is_kept_while_it_is_an_input_or_the_only_whole_run(tmp_path):
    earlier, folder = qnet.train(ring, steps=10, out=tmp_path / "earlier").folder, tmp_path / "run"
    before = contents(inner := shutil.copytree(earlier, folder / "qnet-replacement"))
    (folder / ".qnet-starting").touch()
    with pytest.raises(qnet.QnetError, match="overwrite this input"):
        qnet.train(inner, steps=10, out=folder, overwrite=True)
    assert contents(inner) == before
    with pytest.raises(qnet.Diverged):
        qnet.train(linear, set=RUNAWAY, out=folder, overwrite=True)
    assert contents(folder) == before
