"""Folders that released versions wrote keep opening, and answer, learn and resume as they did then.

`python tests/test_stored.py` adds the folders of the current format to tests/stored/. Earlier ones are never rewritten.
"""

import json
import shutil
from pathlib import Path

import pytest
from training_helpers import RING, SENSORS, sensor_columns

import qnet
from qnet.runs.stored import RUN

STORED = Path(__file__).with_name("stored")
FOLDERS = sorted(path.parent for path in STORED.glob("*/*/run.json"))


def behaviour(folder):
    """The stored scores, and the answers after learning from a fixed stream."""
    agent, log = qnet.load(folder), sensor_columns(40, seed=1)
    for row in range(40):
        if agent.signals:
            answers = agent.step(log["Move"][row - 1], signals=[log["Wave"][row], log["Drift"][row]])
        else:
            answers = agent.step(row // 3 % 2, "on" if row % 5 == 0 else "off")
    return {"rmse": list(qnet.open_run(folder).rmse), "answers": dict(zip(agent.questions, answers.array.tolist()))}


def test_the_current_format_has_folders():
    assert any(folder.parent.name == f"format-{RUN.version}" for folder in FOLDERS)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_stored_folder_behaves_as_it_did(folder):
    expected, found = json.loads(folder.with_suffix(".json").read_text()), behaviour(folder)
    assert found["rmse"] == expected["rmse"]
    assert found["answers"] == pytest.approx(expected["answers"], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("checkpoint", sorted(STORED.glob("*/checkpoint")), ids=lambda folder: folder.parent.name)
def test_a_stored_checkpoint_resumes(checkpoint, tmp_path):
    assert not qnet.open_run(checkpoint).finished
    run = qnet.train(shutil.copytree(checkpoint, tmp_path / "run"), resume=True)
    assert run.finished and run.scores[0].steps == 1_000_000 and run.rmse[0] < 0.001


def write_current_format():
    def interrupt(done, _):
        if done:
            raise KeyboardInterrupt

    home = STORED / f"format-{RUN.version}"
    home.mkdir(parents=True)
    ring = qnet.Source("ring.qnet", RING)
    with pytest.raises(qnet.Interrupted):
        qnet.train(ring, steps=1_000_000, out=home / "checkpoint", progress=interrupt)
    qnet.train(ring, steps=2000, set={"learn.rule": "td", "answers.history": 2}, out=home / "td")
    sensors = SENSORS + "output question waits { cumulant 1; until wave > 115 }"
    log = qnet.train(qnet.Source("sensors.qnet", sensors), data=sensor_columns(400), out=home / "log")
    log.agent().save(home / "agent")
    for plot in home.glob("*/*.png"):
        plot.unlink()
    for manifest in home.glob("*/run.json"):
        manifest.parent.with_suffix(".json").write_text(json.dumps(behaviour(manifest.parent), indent=1) + "\n")


if __name__ == "__main__":
    write_current_format()
