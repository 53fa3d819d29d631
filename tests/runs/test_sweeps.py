import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from training_helpers import LINEAR, RING, SENSORS, assert_same_arrays, csv_text, sensor_columns, wait_until, write

import qnet
from qnet.runs.bench import Bench

ring = qnet.Source("ring.qnet", RING)
STEP_SIZES = {"learn.step": [0.001, 0.2]}


def test_each_row_is_the_run_that_train_gives():
    sweep = qnet.sweep(ring, STEP_SIZES | {"world": ["ring(5)", "ring(4)"]}, runs=2, steps=3000, seed=3)
    run = qnet.train(ring, world="ring(4)", set={"learn.step": 0.2}, runs=2, steps=3000, seed=3)
    assert sweep.table["learn.step"].tolist() == [0.001] * 4 + [0.2] * 4
    assert sweep.table["rmse"][-2:].tolist() == run.rmse
    assert_same_arrays(sweep.runs_of({"learn.step": 0.2, "world": "ring(4)"})[1].scores.curve, run.scores[1].curve)
    assert len(sweep.curves["rmse"]) == 8 * 200
    assert sweep.best["learn.step"] == 0.2


def test_a_diverged_run_is_a_row_that_ranks_last(tmp_path):
    sweep = qnet.sweep(qnet.Source("f", LINEAR), {"learn.step": [100, 0.01]}, runs=4, steps=3000, out=tmp_path)
    assert sweep.table["status"].tolist() == ["diverged"] * 4 + ["ok"] * 4
    assert sweep.table["question"][0] == "total"
    assert sweep.ranking["diverged"].tolist() == [0, 4]
    interval = stats.ttest_1samp(sweep.table["rmse"][4:], 0).confidence_interval()
    assert (sweep.ranking["low"][0], sweep.ranking["high"][0]) == pytest.approx(tuple(interval))
    assert (tmp_path / "sensitivity.png").exists()


def test_an_interrupted_sweep_repeats_no_finished_run(tmp_path, monkeypatch):
    done, record = [], Bench.records

    def three_and_then_ctrl_c(bench, jobs, stop):
        if len(done) == 3 and not (tmp_path / "runs.csv").exists():
            raise KeyboardInterrupt
        done.extend(jobs)
        return record(bench, jobs, stop)

    whole = qnet.sweep(ring, STEP_SIZES, runs=3, steps=2000)
    monkeypatch.setattr(Bench, "records", three_and_then_ctrl_c)
    with pytest.raises(qnet.Interrupted) as stopped:
        qnet.sweep(ring, STEP_SIZES, runs=3, steps=2000, out=tmp_path, jobs=1)
    assert len(stopped.value.result.outcomes) == 3
    resumed = qnet.sweep(ring, STEP_SIZES, runs=3, steps=2000, out=tmp_path)
    assert (len(done), len(set(done)), resumed.reused) == (6, 6, 3)
    assert_same_arrays(resumed.table, whole.table)
    assert qnet.sweep(ring, {"learn.step": [0.2, 0.3]}, runs=3, steps=2000, out=tmp_path).reused == 3
    with pytest.raises(qnet.QnetError, match="`steps` was 2000"):
        qnet.sweep(ring, STEP_SIZES, steps=10, out=tmp_path)


def test_runs_of_another_version_are_not_reused(tmp_path, monkeypatch):
    qnet.sweep(ring, {}, steps=10, out=tmp_path)
    monkeypatch.setattr("qnet.api.sweeps.__version__", "9.0")
    with pytest.raises(qnet.QnetError, match=f"made by qnet {qnet.__version__}, and this is qnet 9.0"):
        qnet.sweep(ring, {}, steps=10, out=tmp_path)
    assert qnet.sweep(ring, {}, steps=10, out=tmp_path, overwrite=True).reused == 0


def test_a_wrong_setting_is_refused_before_anything_runs(tmp_path):
    with pytest.raises(qnet.QnetError, match=r"in the setting learn\.lambda=7"):
        qnet.sweep(ring, {"learn.lambda": [0.5, 7]}, out=tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()
    with pytest.raises(qnet.QnetError, match="limit"):
        qnet.sweep(ring, {"depth": range(10**12)})


def test_a_param_may_be_named_like_a_column():
    sweep = qnet.sweep(qnet.Source("f", RING + "param seed = 1"), {"seed": np.array([8, 9])}, steps=100)
    assert (sweep.table["param.seed"].tolist(), sweep.table["seed"].tolist()) == ([8, 9], [0, 0])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler on loopback and two worker processes, which start in a folder of their own."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 0, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as scheduler:
        launch = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--nthreads", "1"]
        launch += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        folder = tmp_path_factory.mktemp("workers")
        workers = [subprocess.Popen(launch, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            wait_until(lambda: len(scheduler.scheduler.workers) == 2, workers[0])
            yield scheduler.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_log_travels_to_the_workers(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "s.qnet", SENSORS), write(tmp_path / "log.csv", csv_text(sensor_columns(1000)))
    local, remote = (qnet.sweep("s.qnet", STEP_SIZES, data="log.csv", runs=2, cluster=at) for at in (None, cluster[0]))
    assert_same_arrays(local.table, remote.table)


def test_a_cluster_gives_the_local_table_when_a_worker_is_killed_half_way(cluster, tmp_path, monkeypatch):
    address, workers = cluster
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "m.qnet", RING.replace("ring(5)", 'maze("map.txt")'))
    write(tmp_path / "map.txt", "..\n.<\n")
    options = {"runs": 6, "steps": 100_000}
    qnet.sweep("m.qnet", STEP_SIZES, out="local", **options)

    def kill_half_way(done, total):
        (tmp_path / "map.txt").unlink(missing_ok=True)
        if done == total // 2:
            workers[0].kill()

    qnet.sweep("m.qnet", STEP_SIZES, out="remote", cluster=address, progress=kill_half_way, **options)
    assert workers[0].wait(10) != 0
    for name in ("runs.csv", "ranking.csv", "curves.csv"):
        assert (tmp_path / "remote" / name).read_text() == (tmp_path / "local" / name).read_text()
