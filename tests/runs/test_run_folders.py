import json
import shutil

import numpy as np
import pytest
from training_helpers import RING, SENSORS, assert_same_arrays, sensor_columns, write

import qnet
from qnet.graph import settings

ring = qnet.Source("ring.qnet", RING)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return qnet.train(ring, steps=2000, runs=2, out=tmp_path_factory.mktemp("trained") / "run")


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "run")


def test_a_folder_opens_as_it_was_trained(trained, folder):
    run = qnet.open_run(folder)
    assert (run.rmse, run.errors, run.plan) == (trained.rmse, trained.errors, trained.plan)
    assert_same_arrays(run.curve, trained.curve)
    assert (folder / "network.qnet").read_text() == RING
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert (folder / "curve.csv").read_text().startswith("run,seed,step,rmse,mean_rmse\n0,0,10,")


def test_a_folder_outlives_its_world_file_and_the_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "map.txt", "..\n.<\n")
    file = write(tmp_path / "m.qnet", RING.replace("ring(5)", 'maze("map.txt")'))
    run = qnet.train(file, steps=500, out="run", set={"learn.step": 0.01})
    expected = run.agent().step("turn", "on").array
    file.unlink()
    (tmp_path / "map.txt").unlink()
    monkeypatch.setitem(settings.RULE_DEFAULTS["default"], "history", 3)
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    agent = qnet.load(moved)
    assert np.array_equal(agent.step("turn", "on").array, expected)
    assert agent.network.world.files == {"map.txt": "..\n.<\n"}
    assert agent.network.world.layout.walls.shape == (2, 2)


def test_finished_weights_hold_no_copy_of_the_log(tmp_path):
    log = sensor_columns(3000)
    run = qnet.train(qnet.Source("s.qnet", SENSORS), data=log, out=tmp_path)
    assert not any(array.shape[:1] == (3000,) for array in run.weights().values())
    assert qnet.train(tmp_path, data=log, resume=True).errors == run.errors


def test_new_folders_get_fresh_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [str(qnet.train(ring, steps=10, out=True).folder) for _ in range(2)] == ["runs/ring-1", "runs/ring-2"]


def test_an_earlier_run_is_replaced_only_when_asked(folder):
    notes = write(folder / "notes.txt", "mine")
    with pytest.raises(qnet.QnetError, match="earlier run"):
        qnet.train(ring, steps=10, out=folder)
    assert qnet.open_run(folder).plan.steps == 2000
    qnet.train(ring, steps=10, out=folder, overwrite=True)
    assert qnet.open_run(folder).plan.steps == 10
    assert notes.exists() and not (folder / "weights-1.npz").exists()


@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"resume": True}])
def test_a_users_files_are_never_overwritten(tmp_path, options):
    mine = write(tmp_path / "curve.csv", "mine")
    with pytest.raises(qnet.QnetError, match="would overwrite"):
        qnet.train(ring, steps=10, out=tmp_path, **options)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 3000}, "`steps` was 2000 and is now 3000"),
        ({"seed": 1}, "`seed` was 0"),
        ({"set": {"learn.step": 0.011}}, "`learn.step` was"),
        ({"world": "ring(6)"}, "`world` has changed"),
    ],
)
def test_resuming_something_else_is_refused(folder, change, message):
    with pytest.raises(qnet.QnetError, match=message):
        qnet.train(ring, out=folder, resume=True, **change)


def test_resuming_a_finished_run_changes_nothing(folder):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    qnet.train(folder, resume=True)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("name", ["run.json", "network.qnet", "world.npz", "weights-0.npz", "results.json"])
@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b"[]", lambda b: b"\xff" * 99])
def test_a_damaged_file_is_named(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(qnet.QnetError, match=name):
        qnet.load(folder)


def test_no_wrong_entry_of_the_manifest_gives_a_traceback(folder):
    text = (folder / "run.json").read_text()

    def places(entry):
        for key, value in entry.items():
            yield (key,)
            yield from ((key, *rest) for rest in places(value)) if isinstance(value, dict) else ()

    for *path, key in places(json.loads(text)):
        for wrong in (None, "x", -1, [[]], {"x": 1}):
            entry = manifest = json.loads(text)
            for step in path:
                entry = entry[step]
            entry[key] = wrong
            write(folder / "run.json", json.dumps(manifest))
            if json.loads(text) != manifest:
                with pytest.raises(qnet.QnetError):
                    qnet.open_run(folder)


def test_weights_of_another_network_are_named(folder):
    np.savez(folder / "weights-0.npz", weights=np.zeros(3))
    for use in (qnet.load, lambda folder: qnet.train(folder, resume=True)):
        with pytest.raises(qnet.QnetError, match=r"weights-0\.npz"):
            use(folder)


def test_pickles_are_not_loaded(folder):
    np.savez(folder / "weights-0.npz", weights=np.array([{"a": 1}]))
    with pytest.raises(qnet.QnetError, match="damaged"):
        qnet.load(folder)


def test_foreign_and_newer_folders(folder, tmp_path):
    with pytest.raises(qnet.QnetError, match="not a qnet run folder"):
        qnet.open_run(tmp_path)
    write(folder / "run.json", json.dumps(json.loads((folder / "run.json").read_text()) | {"version": 99}))
    with pytest.raises(qnet.QnetError, match="upgrade qnet"):
        qnet.open_run(folder)
