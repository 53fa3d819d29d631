"""Damaged run folders, opened in a process with caps on memory and time. QNET_FUZZ=N runs N times as many."""

import io
import json
import os
import random
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from training_helpers import RING, SENSORS, sensor_columns

import qnet

SCALE = int(os.environ.get("QNET_FUZZ", 1))
SPARE_MEMORY, SECONDS_EACH = 1 << 29, 20
WRONG = [None, "x", -1, 10**30, 1e308, True, [], [[]], {}, {"x": 1}, "\ud800", "../x"]
SHAPES = [(10**12,), (10**9, 10**9), (0, 10**30), (-1,), (-2, -2), (1,) * 100, (), (3,)]


def damage_bytes(draw, contents):
    at, size = draw.randrange(len(contents)), draw.choice([1, 2, 8, 200])
    at = draw.choice([at, at % 200, len(contents) - 1 - at % min(len(contents), 400)])
    filler = draw.choice([draw.randbytes(size), b"\0" * size, b"\xff" * size, b"[" * 100_000])
    before, after = contents[:at], contents[at:]
    return draw.choice([before, before + filler + after, before + after[size:], before + filler + after[len(filler) :]])


def damage_json(draw, contents):
    entry = whole = json.loads(contents)
    while True:
        key = draw.choice(list(entry) if isinstance(entry, dict) else range(len(entry)))
        if not (isinstance(entry[key], dict | list) and entry[key] and draw.random() < 0.8):
            break
        entry = entry[key]
    entry.pop(key) if draw.random() < 0.3 else entry.__setitem__(key, draw.choice(WRONG))
    return json.dumps(whole).encode()


def damage_archive(draw, contents):
    """A sound archive whose arrays are missing, changed, huge by declaration, or a bomb."""
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name, way, changed = draw.choice(list(members)), draw.randrange(5), io.BytesIO()
    if way == 0:
        del members[name]
    elif way == 1:
        members[name] = damage_bytes(draw, members[name])
    elif way == 2:
        np.save(changed, np.full_like(np.load(io.BytesIO(members[name])), draw.choice([100, 7])))
    else:
        shape = draw.choice(SHAPES) if way == 3 else (1 << 28,)
        kind = draw.choice(["<f8", "<i8", "|O", "|V0", "<U0", "x"]) if way == 3 else "<f8"
        np.lib.format.write_array_header_1_0(changed, {"descr": kind, "fortran_order": False, "shape": shape})
    members |= {name: changed.getvalue()} if way > 1 else {}
    with zipfile.ZipFile(result := io.BytesIO(), "w", zipfile.ZIP_DEFLATED if way == 4 else 0) as archive:
        for each, data in members.items():
            archive.writestr(each, data)
        if way == 4:
            archive.getinfo(name).file_size += 8 << 28
    return result.getvalue()


def damage(draw, path):
    contents, way = path.read_bytes(), draw.random()
    path.unlink()
    if way < 0.1:
        draw.choice([Path.mkdir, os.mkfifo, lambda path: path.symlink_to(path.name), lambda _: None])(path)
    else:
        structured = {".json": damage_json, ".npz": damage_archive}.get(path.suffix, damage_bytes)
        path.write_bytes((damage_bytes if way < 0.5 else structured)(draw, contents))


def use(folder):
    run = qnet.open_run(folder)
    agent = run.agent()
    event = (agent.actions[0], "on") if agent.observations else (agent.actions[0], None, [100.0, 1.0])
    return [agent.step(*event).array.tolist() for _ in range(40)], run.scores and json.dumps(run.as_json())


def fuzz(home, count):
    import resource
    import signal

    sound = {folder: use(folder) for folder in (home / "world", home / "log")}
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_MEMORY,) * 2)
    outcomes = Counter()
    for seed in range(count):
        print(f"case {seed}", flush=True)
        signal.alarm(SECONDS_EACH)
        draw = random.Random(seed)
        folder = draw.choice(list(sound))
        path = draw.choice(sorted(path for path in folder.iterdir() if path.suffix in (".json", ".npz", ".qnet")))
        contents = path.read_bytes()
        damage(draw, path)
        try:
            answers, results = use(folder)
            assert answers == sound[folder][0] and results in (sound[folder][1], ())
            outcomes["harmless"] += 1
        except qnet.QnetError as error:
            assert str(folder) in str(error)
            outcomes["refused"] += 1
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        path.write_bytes(contents)
    print(json.dumps(outcomes))


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")
def test_a_damaged_folder_is_refused_or_answers_as_before(tmp_path):
    qnet.train(qnet.Source("ring.qnet", RING), steps=300, out=tmp_path / "world")
    qnet.train(qnet.Source("s.qnet", SENSORS), data=sensor_columns(300), out=tmp_path / "log")
    paths = os.pathsep.join(str(folder) for folder in Path(__file__).parents[1:3])
    command = [sys.executable, __file__, tmp_path, str(200 * SCALE)]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    last = done.stdout.splitlines()[-1:]
    assert done.returncode == 0, (last, done.stderr)
    print(last)
    assert json.loads(last[0])["refused"] > 150 * SCALE


if __name__ == "__main__":
    fuzz(Path(sys.argv[1]), int(sys.argv[2]))
