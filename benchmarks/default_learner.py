"""The default learner's table: every task with no `answers` or `learn` block.

    python benchmarks/default_learner.py [--pomdp FOLDER] [--runs 10] [--only WORD] [--set NAME=VALUE ...]

The POMDP rows need Cassandra's collection of .POMDP files, and are skipped without it.
"""

import argparse
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

import qnet

ROOT = Path(__file__).parent.parent


class Task(NamedTuple):
    name: str
    file: str
    world: str | None
    steps: int
    target: float | None
    score: str | tuple[()] = ()
    params: tuple[tuple[str, int], ...] = ()


def tasks(pomdp):
    yield Task("6-cycle, chain 5", "benchmarks/networks/chain.qnet", "cycle(6)", 50_000, 0.01, (), (("depth", 5),))
    yield Task("10-cycle, chain 9", "benchmarks/networks/chain.qnet", "cycle(10)", 100_000, 0.01, (), (("depth", 9),))
    for size, depth, steps in (5, 3, 50_000), (8, 4, 300_000), (10, 5, 500_000):
        yield Task(
            f"{size}-ring, depth {depth}", "examples/ring.qnet", f"ring({size})", steps, 0.01, (), (("depth", depth),)
        )
    yield Task("compass, `leap`", "examples/compass.qnet", None, 300_000, 0.003, "leap")
    yield Task("maze, depth 5", "examples/maze.qnet", None, 2_000_000, 0.01)
    for name in "tiger.95", "paint.95", "cheese.95", "network", "shuttle.95", "4x3.95", "bridge-repair":
        if (path := pomdp / f"{name}.POMDP").exists():
            yield Task(f"{name.removesuffix('.95')}, `next`", "examples/any.qnet", str(path), 1_000_000, 0.01, "next")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pomdp", type=Path, default=ROOT.parent / "shared" / "data" / "pomdp")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", default="", help="comma-separated words, one of which a task's name must hold")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    print("| task | steps | target | median `rmse` | reached by 9 of 10 | seconds a run |\n|---|---|---|---|---|---|")
    for task in tasks(options.pomdp):
        if any(word in task.name for word in options.only.split(",")):
            settings = dict(task.params) | dict(each.split("=") for each in options.set)
            run = qnet.train(
                ROOT / task.file, world=task.world, steps=task.steps, runs=options.runs, score=task.score, set=settings
            )
            median, most = np.median(run.rmse), np.quantile(run.rmse, 0.9, method="inverted_cdf")
            seconds = task.steps * min(options.runs, os.cpu_count()) / run.steps_per_second
            print(
                f"| {task.name} | {task.steps:,} | {task.target} | {median:.2g} | {most:.2g} | {seconds:.2g} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
