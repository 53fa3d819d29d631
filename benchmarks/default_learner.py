"""The default learner's table: every task with no `answers` or `learn` block.

    python benchmarks/default_learner.py [--unseen] [--runs 10] [--only WORD,WORD] [--set NAME=VALUE]

`--unseen` runs further worlds, some of them drawn at random; docs/results.md says which had a part in tuning. The rows
of named POMDPs need Cassandra's collection (--pomdp FOLDER), and are left out without it.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import qnet

ROOT = Path(__file__).parent.parent
CHAIN, TREE, ANY = ROOT / "benchmarks/networks/chain.qnet", ROOT / "examples/ring.qnet", ROOT / "examples/any.qnet"


class Task(NamedTuple):
    name: str
    file: Path
    world: str | Path | None
    steps: int
    depth: int | None = None
    score: str | tuple[()] = ()
    target: float = 0.01


def cycle(size, steps):
    return Task(f"{size}-cycle, chain {size - 1}", CHAIN, f"cycle({size})", steps, size - 1)


def ring(size, depth, steps):
    return Task(f"{size}-ring, depth {depth}", TREE, f"ring({size})", steps, depth)


def pomdps(folder, names):
    for name in names.split():
        if (path := folder / f"{name}.POMDP").exists():
            yield Task(f"{name.removesuffix('.95')}, `next`", ANY, path, 1_000_000, score="next")


def main_tasks(collection, _):
    yield from (cycle(6, 50_000), cycle(10, 100_000), ring(5, 3, 50_000), ring(8, 4, 300_000), ring(10, 5, 500_000))
    yield Task("compass, `leap`", ROOT / "examples/compass.qnet", None, 300_000, score="leap", target=0.003)
    yield Task("maze, depth 5", TREE, "maze()", 2_000_000, 5)
    yield from pomdps(collection, "tiger.95 paint.95 cheese.95 network shuttle.95 4x3.95 bridge-repair")


def random_maze(random, path):
    """A connected 6 × 6 maze for which a tree of depth 5 is enough."""
    while True:
        cells = np.where(random.random((6, 6)) < 0.28, "#", ".")
        cells[5, 0] = "^"
        path.write_text("\n".join(map("".join, cells)) + "\n")
        found = qnet.check(TREE, world=path, set={"depth": 5}).diagnostics
        reached = len(qnet.truth(TREE, world=path).states)
        if reached >= 96 and all(each.severity == "note" for each in found):
            return path


def random_pomdp(random, path, states, actions, observations):
    lines = [f"states: {states}", f"actions: {actions}", f"observations: {observations}"]
    for action in range(actions):
        for kind, size in ("T", states), ("O", observations):
            rows = random.dirichlet(np.full(size, 0.2), states)
            lines += [f"{kind}: {action}", *(" ".join(f"{chance:.9f}" for chance in row) for row in rows)]
    path.write_text("\n".join(lines) + "\n")
    return path


def unseen_tasks(collection, scratch):
    random = np.random.default_rng(2027)
    yield from (cycle(8, 100_000), cycle(17, 200_000), ring(7, 4, 200_000), ring(13, 6, 1_000_000))
    yield Task("walk(9), depth 4", TREE, "walk(9)", 300_000, 4)
    yield Task(
        "compass(10), `leap`", ROOT / "examples/compass.qnet", "compass(10)", 300_000, score="leap", target=0.003
    )
    for k in 1, 2, 3:
        yield Task(f"random maze {k}, depth 5", TREE, random_maze(random, scratch / f"{k}.txt"), 2_000_000, 5)
    for sizes in (5, 2, 2), (10, 3, 3), (20, 2, 5):
        path = random_pomdp(random, scratch / f"{sizes[0]}.POMDP", *sizes)
        name = "random POMDP, {} states, {} actions, {} observations".format(*sizes)
        yield Task(name, ANY, path, 1_000_000, score="next")
    yield from pomdps(collection, "1d 4x4.95 concert floatreset heavenhell_1 parr95.95 hallway")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pomdp", type=Path, default=ROOT.parent / "shared" / "data" / "pomdp")
    parser.add_argument("--unseen", action="store_true")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", default="", help="words, one of which a task's name must hold")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    print("| task | steps | target | median `rmse` | reached by 9 in 10 |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for task in (unseen_tasks if options.unseen else main_tasks)(options.pomdp, Path(scratch)):
            if not any(word in task.name for word in options.only.split(",")):
                continue
            settings = dict(each.split("=") for each in options.set) | ({"depth": task.depth} if task.depth else {})
            how = {"steps": task.steps, "runs": options.runs, "jobs": options.jobs, "score": task.score}
            run = qnet.train(task.file, world=task.world, set=settings, **how)
            errors = (f"{np.quantile(run.rmse, share, method=method):.2g}" for share, method in QUANTILES)
            cells = task.name, f"{task.steps:,}", str(task.target), *errors
            print(f"| {' | '.join(cells)} |", flush=True)


QUANTILES = (0.5, "linear"), (0.9, "inverted_cdf")

if __name__ == "__main__":
    main()
