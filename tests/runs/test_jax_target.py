import shutil
import sys

import numpy as np
import pytest
from training_helpers import LINEAR, RING, SENSORS, assert_same_arrays, command, command_json, sensor_columns, write

import qnet
from qnet.runs import batches, bench

pytest.importorskip("jax")

ring, linear = qnet.Source("ring.qnet", RING), qnet.Source("linear.qnet", LINEAR)


def assert_close(one, other, tolerance=2e-3):
    assert set(one) == set(other)
    for name, expected in other.items():
        assert one[name].dtype == expected.dtype, name
        if expected.dtype.kind == "f":
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
            np.testing.assert_allclose(one[name], expected, 0, tolerance * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(one[name], expected, err_msg=name)


def test_a_batch_learns_what_the_kernel_does_and_its_folder_serves_the_kernel(tmp_path):
    options = {"steps": 600, "runs": 3, "seed": 5}
    kernel, batch = qnet.train(ring, **options), qnet.train(ring, target="jax", out=tmp_path, **options)
    assert_close(batch.curve, kernel.curve)
    assert len(set(batch.rmse)) == 3
    for run in range(3):
        assert_close(batch.weights(run), kernel.weights(run))
    answers = qnet.load(tmp_path, run=2).step("next", "off").array
    assert answers == pytest.approx(kernel.agent(2).step("next", "off").array, abs=1e-3)


def test_runs_share_one_reading_of_a_log():
    sensors, log = qnet.Source("s.qnet", SENSORS), sensor_columns(1700)
    kernel, batch = (qnet.train(sensors, data=log, runs=2, target=target) for target in ("numba", "jax"))
    assert_close(batch.questions, kernel.questions, 0.02)
    assert [scores.steps for scores in batch.scores] == [1699, 1699]


def test_step_sizes_share_a_batch_that_a_diverged_run_does_not_spoil(monkeypatch):
    sizes = []
    monkeypatch.setattr(bench, "open_batch", lambda runs: sizes.append(len(runs)) or batches.open_batch(runs))
    grid = {"answers.history": [1, 2], "learn.step": [0.01, 100, 0.02]}
    batch = qnet.sweep(linear, grid, runs=2, steps=1500, target="jax")
    assert sizes == [6, 6]
    assert batch.table["status"].tolist() == ["ok", "ok", "diverged", "diverged", "ok", "ok"] * 2
    assert_close(batch.table, qnet.sweep(linear, grid, runs=2, steps=1500).table)


def test_divergence_stops_training_at_the_kernels_step():
    def failure(target):
        with pytest.raises(qnet.Diverged) as raised:
            qnet.train(linear, set={"learn.step": 100}, steps=1500, target=target)
        return str(raised.value)

    assert failure("jax") == failure("numba")


def test_checkpoints_of_different_ages_resume_bit_identically(tmp_path, monkeypatch):
    from qnet.runs import training

    options, write_arrays = {"steps": 600, "runs": 3, "seed": 5, "target": "jax"}, training.write_arrays

    def keep_a_copy(path, arrays):
        write_arrays(path, arrays)
        write_arrays(tmp_path / f"{path.name}-{int(arrays['events']):04}.npz", arrays)

    monkeypatch.setattr(training, "write_arrays", keep_a_copy)
    whole = qnet.train(ring, out=tmp_path / "whole", checkpoint_every=0, **options)
    broken = shutil.copytree(whole.folder, tmp_path / "broken")
    (broken / "weights-0.npz").unlink()
    shutil.copy(min(tmp_path.glob("weights-1.npz-*")), broken / "weights-1.npz")
    mixed = shutil.copytree(broken, tmp_path / "mixed")
    resumed = qnet.train(ring, out=broken, resume=True, **options)
    for run in range(3):
        assert_same_arrays(dict(sorted(resumed.weights(run).items())), dict(sorted(whole.weights(run).items())))
    assert_close(qnet.train(mixed, resume=True).curve, whole.curve)


def test_the_commands_take_the_target_and_name_a_missing_extra(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "f.qnet", LINEAR)
    assert command_json("train", "f.qnet", "--steps", 50, "--runs", 2, "--jobs", 1, "--target", "jax")["seeds"] == [
        0,
        1,
    ]
    monkeypatch.setitem(sys.modules, "jax", None)
    for name, *more in (["train"], ["sweep", "--grid", "learn.step=0.1"]):
        assert "[jax]" in command(name, "f.qnet", *more, "--target", "jax", "-o", "new", status=1).stderr
    assert not (tmp_path / "new").exists()
