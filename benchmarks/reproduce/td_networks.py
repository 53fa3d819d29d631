"""The random walk of Sutton and Tanner (NIPS 2004), and the TD(λ) networks of Tanner and Sutton (ICML 2005)."""

import math
from typing import NamedTuple

import numpy as np
from history import CYCLE, PER_PAIR, RING, SOLVED, STEP, STEPS, TD
from lab import Lab, Result, Task, pooled
from page import DEFAULT, Claim, Section, count, draw_curves, listed, method, panels, with_legend

import qnet

LAMBDA, LAMBDAS = "learn.lambda", (0, 0.25, 0.5, 0.75, 1)
TRACE_STEPS = (0.0625, 0.125, 0.25, 0.5)
GOAL = 0.05


def walk(lab: Lab, page: Section) -> None:
    """TD networks: the walk, seen through one bit"""
    task, runs = Task("examples/walk.qnet", 1_000_000, pooled(0.1)), lab.pick(1, 10, 50)
    found = lab.tuned(task.using(TD), {"depth": (2, 3, 4)}, {STEP: STEPS}, runs, 1)
    defaults = {depth: lab.measure(task.using({"depth": depth}), runs) for depth in lab.pick((3,), found)}

    page.say(f"""Seven states, with a bit that is on at both ends. {method(task.steps, runs, 1, "three step sizes")}
        The error is over all questions in the last tenth.""")
    figure, (axes,) = panels("7-state walk")
    curves = {f"depth {depth}": result for depth, result in found.items()}
    draw_curves(axes, curves | {f"{DEFAULT}, depth 3": defaults[3]})
    page.figure(with_legend(figure), "Learning curves in the walk")
    page.judge(
        *(
            Claim(
                f"A tree of depth {d} approaches zero error", each.error < SOLVED, str(each), str(defaults.get(d, ""))
            )
            for d, each in found.items()
        )
    )


def steps_to_goal(scores: qnet.Scores) -> float:
    reached = scores.curve["step"][scores.curve["rmse"] < GOAL]
    return float(reached[0]) if len(reached) else math.inf


def median_steps(result: Result) -> float:
    return float(np.median(result.errors))


class World(NamedTuple):
    task: Task
    answers: dict


WORLDS = {
    "5-ring": World(Task(RING.file, 400_000, steps_to_goal), PER_PAIR),
    "6-cycle": World(Task(CYCLE.file, 400_000, steps_to_goal), {}),
    "8-ring": World(Task("benchmarks/networks/two_chains.qnet", 2_000_000, steps_to_goal), PER_PAIR),
}


def traces(lab: Lab, page: Section) -> None:
    """TD(λ) networks"""
    runs, tuning = lab.pick((1, 1), (10, 2), (50, 10))
    sizes = lab.pick(TRACE_STEPS[-1:], TRACE_STEPS)
    found = {
        name: lab.tuned(task.using(TD | answers), {LAMBDA: LAMBDAS}, {STEP: sizes}, runs, tuning)
        for name, (task, answers) in WORLDS.items()
    }
    defaults = {name: lab.measure(world.task, runs) for name, world in WORLDS.items()}
    steps = {name: {trace: median_steps(each) for trace, each in results.items()} for name, results in found.items()}
    default_steps = {name: count(median_steps(result)) for name, result in defaults.items()}

    lengths = listed(f"{count(world.task.steps)} in the {name}" for name, world in WORLDS.items())
    page.say(f"""Steps until the RMSE over all questions is under {GOAL}: the median of {runs} runs, at the best of the
        step sizes {listed(sizes)} on {tuning} other seeds. The 5-ring has a tree of depth 3, the cycle a chain of 5,
        and the 8-ring a chain of 8 in each direction; the rings have a matrix per action and observation. *Never* means
        not within the run ({lengths}), and a count is rounded up to a 200th of that. The published counts are
        second-hand, from the btanner/td-networks repository.""")
    figure, row = panels(*WORLDS)
    for axes, (name, results) in zip(row, found.items()):
        draw_curves(axes, {f"λ = {trace}": each for trace, each in results.items()} | {DEFAULT: defaults[name]})
    page.figure(with_legend(figure), "Learning curves of TD(λ) networks")
    page.table(
        ["λ", *LAMBDAS, DEFAULT], [[name, *map(count, steps[name].values()), default_steps[name]] for name in WORLDS]
    )

    def claim(name: str, trace: float, published: str, least: float, most: float) -> Claim:
        taken = steps[name][trace]
        return Claim(f"{name}, λ = {trace}: {published}", least <= taken <= most, count(taken), default_steps[name])

    page.judge(
        claim("5-ring", 1, "under 10k", 0, 10_000),
        claim("5-ring", 0, "over 150k", 150_000, math.inf),
        claim("6-cycle", 0, "never", math.inf, math.inf),
        claim("6-cycle", 0.25, "189k (to a factor of 2)", 189_000 / 2, 189_000 * 2),
        claim("6-cycle", 0.5, "32k (to a factor of 2)", 32_000 / 2, 32_000 * 2),
        claim("8-ring", 0, "never", math.inf, math.inf),
        *(claim("8-ring", trace, "solved", 0, WORLDS["8-ring"].task.steps) for trace in (0.5, 1)),
    )
    if not all(each.holds for each in page.claims):
        page.say("""**Why it differs.** The cause is not known. The port in btanner/td-networks misses the published
            counts in the same way: it reports 45k for the 5-ring at λ = 0, and for the cycle no solution at λ = 0.25
            and 100k at λ = 0.5. It also notes that the 2005 program took the logistic's slope at the previous link's
            answer, where the paper's equation, which qnet follows, takes it at the answer being corrected.""")
