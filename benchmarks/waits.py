"""What users wait for: whole commands, training against the bare kernel, two cores against one, and a live step.

python benchmarks/waits.py      on Linux or macOS, with nothing else running
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import qnet
from qnet.experience.simulation import Simulation

ROOT = Path(__file__).parent.parent
RING, MAZE, WIDE = (
    ROOT / name for name in ("examples/ring.qnet", "examples/maze.qnet", "benchmarks/networks/wide.qnet")
)
PUBLISHED = {"learn.rule": "td", "answers.history": 6, "learn.step": 0.1}
NOTHING = np.arange(0)


def seconds(work, rounds=3):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(rounds))


def command(*words, cache=None):
    """Runs qnet, and returns its peak memory in MB."""
    environment = os.environ | ({"QNET_CACHE": cache} if cache else {})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "qnet", *map(str, words)], env=environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def row(what, figure):
    print(f"| {what} | {figure} |", flush=True)


def commands():
    train = "train", RING, "--steps", 50_000, "--out", "run", "--overwrite"
    row(
        "`train` of the ring for 50,000 steps, nothing cached",
        f"{seconds(lambda: command(*train, cache=tempfile.mkdtemp(dir='.')), 1):.1f} s",
    )
    command(*train)
    row("the same, warm", f"{seconds(lambda: command(*train)):.2f} s")
    checks = {path.name: ("check", path) for path in sorted((ROOT / "examples").glob("*.qnet"))}
    checks["any.qnet"] += ("--world", "maze()")
    slowest, name = max((seconds(lambda words=words: command(*words), 2), name) for name, words in checks.items())
    row(f"`check` of the slowest example, {name}", f"{slowest:.2f} s")
    others = {
        "`truth` of the maze": ("truth", MAZE),
        "`render` of the maze": ("render", MAZE, "-o", "maze.svg"),
        "`compile` of the maze": ("compile", MAZE, "-o", "maze.py"),
        "`explain` of the maze": ("explain", MAZE),
        "`suggest` for the maze": ("suggest", "--world", "maze()"),
        "`report` of the ring": ("report", "run", "-o", "run.html"),
        "`explore` of the ring": ("explore", "run", "--actions", "next,next"),
    }
    for what, words in others.items():
        row(what, f"{seconds(lambda words=words: command(*words), 2):.2f} s")
    for words in ("check", WIDE), ("compile", WIDE, "-o", "wide.py"):
        times = [
            seconds(lambda n=n, words=words: command(*words, "--set", f"outputs={n}"), 1) for n in (100_000, 400_000)
        ]
        row(f"`{words[0]}` of 100,000 and 400,000 outputs", "{:.1f} s and {:.1f} s".format(*times))
    peaks = [command("train", RING, "--steps", steps, "--out", "run", "--overwrite") for steps in (10**6, 3 * 10**7)]
    row("peak memory of `train` for 1M and 30M steps", "{:.0f} MB and {:.0f} MB".format(*peaks))


def training(label, settings, steps):
    agent = qnet.load(MAZE, set=settings)
    events, _ = Simulation(agent.network, 0, None, NOTHING).advance(steps, NOTHING)
    kernel = steps / seconds(lambda: agent.learner.fresh(0).run(events, NOTHING))
    one, two = (
        max(qnet.train(MAZE, set=settings, steps=steps, runs=2 * jobs, jobs=jobs).steps_per_second for _ in range(3))
        for jobs in (1, 2)
    )
    row(
        f"maze, {label}: `train` on one core, and its share of the kernel's rate",
        f"{one / 1e6:.2f}M steps/s, {one / kernel:.0%}",
    )
    row(f"maze, {label}: two cores against one", f"{two / one:.2f}x")

    stream = events.codes[1:50_001, :2].tolist()
    live = seconds(lambda: [agent.step(action, observation) for action, observation in stream]) / len(stream)
    row(f"maze, {label}: one `step` from Python", f"{live * 1e6:.1f} µs")


def main():
    print("| what | figure |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        commands()
        os.chdir(ROOT)
    training("`td`", PUBLISHED, 3_000_000)
    training("default learner", {}, 1_000_000)


if __name__ == "__main__":
    main()
