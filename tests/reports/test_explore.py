import json
import os
import select
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from training_helpers import COMMAND, RING, command, command_json, write

import qnet
from qnet.reports.strip import strip

MAZE = "world maze()\nquestion blocked[path in paths(actions, 2)] { when path; target on }\n"
COIN = """discount: 0.9
values: reward
states: 2
actions: next previous
observations: off on
T: * uniform
O: *
0.9 0.1
0.1 0.9
"""


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    return qnet.train(qnet.Source("maze.qnet", MAZE), steps=5000, out=tmp_path_factory.mktemp("maze"))


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    return qnet.train(qnet.Source("ring.qnet", RING), steps=30_000, runs=2, out=tmp_path_factory.mktemp("ring"))


def test_the_agent_knows_where_it_is_from_the_first_step(ring):
    truth = qnet.truth(ring.folder)
    steps = command_json("explore", ring.folder, "--actions", "next * 2, previous", "--start", "3", "--run", 1)["steps"]
    assert [(s["step"], s["action"], s["state"]) for s in steps] == [
        (0, None, "3"),
        (1, "next", "4"),
        (2, "next", "0"),
        (3, "previous", "4"),
    ]
    for step in steps:
        assert step["exact"] == {name: row[int(step["state"])] for name, row in truth.answers.items()}
        assert step["answers"] == pytest.approx(step["exact"], abs=0.1)


def test_the_weights_are_frozen_and_undo_restores_the_memory(maze):
    agent, tour = maze.agent(), qnet.explore(maze, "forward*2,turn", wander=200)
    agent.learner.restore(tour._beginning[1])
    for frame in tour.frames[1:]:
        action, seen = agent.actions.index(frame.action), agent.observations.index(frame.observation)
        np.testing.assert_allclose(agent.learner.step(action, seen, learn=False), frame.answers, atol=1e-6)
    last = tour.frames[-1]
    tour.undo()
    tour.act("turn")
    tour.undo()
    np.testing.assert_array_equal(tour.act().answers, last.answers)


def test_a_saved_agent_begins_at_the_start(maze, tmp_path):
    tour = qnet.explore(maze.agent().save(tmp_path / "saved"), ["forward"])
    assert [tour.world.states[frame.state] for frame in tour.frames] == ["r5c4-west", "r5c3-west"]


def test_a_noisy_world_follows_the_seed(tmp_path):
    run = qnet.train(qnet.Source("ring.qnet", RING), world=write(tmp_path / "coin.POMDP", COIN), steps=100)
    one, same, other = ([frame.state for frame in qnet.explore(run, wander=60, seed=k).frames] for k in (1, 1, 2))
    assert one == same != other
    with pytest.raises(qnet.QnetError, match="chance"):
        qnet.explore(run, start="1")


def test_a_network_without_exact_answers(tmp_path):
    text = MAZE + "output question square { target blocked[[turn]] * blocked[[forward]] }\nlearn td"
    run = qnet.train(qnet.Source("square.qnet", text), steps=500, out=tmp_path / "run")
    assert run.against == "returns"
    printed = command("explore", run.folder, "--wander", 2, "-o", tmp_path / "strip.png").stdout
    assert "predicted" in printed and "exact" not in printed
    assert command_json("explore", run.folder, "--actions", "")["steps"][0]["exact"] is None
    assert "Predictions against returns" in qnet.report(run)


def test_printed_steps_have_the_maps_and_the_table(maze):
    text = command("explore", maze.folder, "--actions", "forward*4,turn", "--at", "4,5").stdout
    assert "t = 4  forward, sees on  (state r5c0-west)" in text and "t = 3" not in text
    assert "██◀ · · · · ████" in text and "██▲ · · · · ████" in text
    assert "predicted" in text and "━━━" in text and "blocked[[turn, forward]]" in text


def test_strips(maze, ring, tmp_path):
    for name in ("strip.png", "strip.svg", "strip.pdf"):
        command("explore", maze.folder, "--wander", 20, "--at", "0,3,20", "-o", tmp_path / name)
    assert imread(tmp_path / "strip.png").std() > 0.1
    assert ElementTree.parse(tmp_path / "strip.svg").getroot().tag.endswith("svg")
    assert (tmp_path / "strip.pdf").read_bytes().startswith(b"%PDF")
    tour = qnet.explore(maze, wander=70)
    titles = [text.get_text() for text in strip(tour).texts if text.get_text().startswith("t =")]
    assert titles == [f"t = {step}" for step in range(0, 71, 10)]
    assert len(strip(tour, [1, 2], exact=False).axes) == 4
    qnet.explore(ring, out=tmp_path / "traces.png", wander=20)
    assert imread(tmp_path / "traces.png").std() > 0.05


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--actions", "forwrd"], 1, "did you mean `forward`"),
        (["--actions", "turn*999999999999"], 1, "at most 100,000 steps"),
        (["--actions", "turn", "--at", "2"], 2, "there is no step 2"),
        (["--actions", "turn", "--at", "x"], 2, "step numbers"),
        (["--actions", "turn", "--start", "r1c2-north"], 1, "there is no state"),
        (["--actions", "turn", "--run", "1"], 1, "there is no run 1"),
        (["--actions", "turn", "-o", "strip.gif"], 1, ".png, .svg or .pdf"),
        ([], 2, "keys need a terminal"),
    ],
)
def test_mistakes(maze, options, status, message):
    assert message in command("explore", maze.folder, *options, status=status).stderr


@pytest.mark.parametrize("leave", [b"q", b"\x03"])
def test_keys_in_a_terminal(maze, tmp_path, leave):
    termios, fcntl = pytest.importorskip("termios"), pytest.importorskip("fcntl")
    ours, theirs = os.openpty()
    settings, screen = termios.tcgetattr(theirs), bytearray()

    def wait_for(text):
        deadline = time.monotonic() + 180
        while text.encode() not in screen:
            assert time.monotonic() < deadline, screen.decode()
            if select.select([ours], [], [], 0.1)[0]:
                screen.extend(os.read(ours, 1 << 16))
            else:
                assert process.poll() is None, screen.decode()
        del screen[: screen.index(text.encode()) + len(text.encode())]

    with subprocess.Popen(
        [*COMMAND, "explore", maze.folder, "--json", "-o", tmp_path / "keys.png"],
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.PIPE,
        env=os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            wait_for("r5c4-west")
            os.write(ours, b"\x1b[A1m\x1b[D?\t]")
            wait_for("r5c2-west")
            os.write(ours, b"\x1b[C\x1b[Au2m")
            wait_for("r5c2-east")
            os.write(ours, leave)
            wait_for("--actions 'forward*2,turn*2' --at 2,4")
            steps = json.loads(process.communicate(timeout=180)[0])["steps"]
        finally:
            process.kill()
    assert process.returncode == 0 and (tmp_path / "keys.png").exists()
    assert steps == qnet.explore(maze, "forward*2,turn*2").as_json([2, 4])["steps"]
    assert termios.tcgetattr(ours) == settings
    os.close(ours)
    os.close(theirs)
