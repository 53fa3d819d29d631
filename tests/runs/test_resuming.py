"""Real processes are killed, and what they leave is carried on."""

import json
import signal
import subprocess
import sys
import time

import pytest
from training_helpers import RING, SENSORS, command, csv_text, sensor_columns, wait_until, write

import qnet

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Runs the command, which gets SIGKILL when a file has been written for the Nth time but not yet moved into place.
KILLED_WHILE_WRITING = """
import itertools, os, signal, sys
from qnet.cli import main
writes, last, sync = itertools.count(1), int(sys.argv.pop(1)), os.fsync
os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL) if next(writes) == last else sync(file)
main()
"""
# Runs the command on a slow disk, so that it is still training when a signal comes.
SLOWED = """
import os, signal, time
from qnet.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs inherit one that ignores it
os.fsync = lambda file: time.sleep(0.15)
main()
"""


@pytest.fixture(scope="module", params=["world", "log"])
def unbroken(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "world":
        arguments = [write(folder / "ring.qnet", RING), "--steps", 600_000]
    else:
        log = write(folder / "log.csv", csv_text(sensor_columns(80_000)))
        arguments = [write(folder / "sensors.qnet", SENSORS), "--data", log]
    arguments = ["train", *map(str, arguments), "--runs", "2", "--seed", "3"]
    command(*arguments, "--out", folder / "run")
    return arguments, contents(folder / "run")


def contents(folder):
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return files | {"results.json": json.loads(files["results.json"]) | {"steps_per_second": None, "checksum": None}}


def start(launcher, arguments, folder):
    options = ["--out", str(folder), "--checkpoint-every", "0", "--resume"]
    return subprocess.Popen([*launcher, *arguments, *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_kills_before_and_while_checkpoints_are_written(unbroken, tmp_path):
    arguments, expected = unbroken
    # The first kill comes before the manifest, the second before the first checkpoint, the third during a later one.
    for write_number in (2, 4 if "--steps" in arguments else 3, 7):
        with start([sys.executable, "-c", KILLED_WHILE_WRITING, str(write_number)], arguments, tmp_path) as process:
            assert process.wait() == -signal.SIGKILL, process.stderr.read()
    assert not qnet.open_run(tmp_path).finished
    command(*arguments, "--out", tmp_path, "--resume")
    assert contents(tmp_path) == expected


@pytest.mark.parametrize(("sent", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_signal_from_outside_during_training(unbroken, tmp_path, sent, status):
    arguments, expected = unbroken
    # The two gentle signals share their code, so each kind of experience tries one.
    sent = "SIGTERM" if sent == "SIGINT" and "--data" in arguments else sent
    with start([sys.executable, "-c", SLOWED], arguments, tmp_path) as process:
        wait_until((tmp_path / "weights-0.npz").exists, process)
        for _ in range(2):
            process.send_signal(getattr(signal, sent))
            time.sleep(0.02)
        _, messages = process.communicate()
    assert process.returncode == status
    assert b"Traceback" not in messages
    assert qnet.load(tmp_path).learner.events > 0
    if sent != "SIGKILL":
        assert qnet.open_run(tmp_path).scores[0].steps == qnet.load(tmp_path).learner.events - 1
    command("train", tmp_path, "--resume")
    assert contents(tmp_path) == expected


def test_a_changed_log_is_not_resumed_but_a_moved_one_is(tmp_path):
    file, log = write(tmp_path / "s.qnet", SENSORS), write(tmp_path / "log.csv", csv_text(sensor_columns(300)))
    run = qnet.train(file, data=log, out=tmp_path / "run")
    moved = log.rename(tmp_path / "moved.csv")
    assert qnet.train(run.folder, data=moved, resume=True).rmse == run.rmse
    write(moved, csv_text(sensor_columns(300, seed=1)))
    with pytest.raises(qnet.QnetError, match="`data` has changed"):
        qnet.train(file, data=moved, out=run.folder, resume=True)
