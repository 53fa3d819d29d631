"""The cycles and the ring of Tanner and Sutton, "Temporal-Difference Networks with History" (IJCAI 2005)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from lab import Lab, Result, Task, number, pooled
from page import (
    COLOURS,
    DEFAULT,
    Claim,
    Section,
    count,
    draw_curves,
    draw_level,
    draw_lines,
    label_steps,
    listed,
    method,
    panels,
    with_legend,
)

import qnet

STEP, HISTORY = "learn.step", "answers.history"
TD = {"learn.rule": "td"}
PER_PAIR = {"answers.weights": "action_observation"}
HISTORY_ONLY = TD | {"answers.recurrent": False, "depth": 1}
STEPS = (0.1, 0.5, 2)
SOLVED = 0.02

CYCLE = Task("benchmarks/networks/chain.qnet", 1_000_000, pooled(0.02), score=("ahead[1]",))
RING = Task("examples/ring.qnet", 1_000_000, pooled(0.02), score=("sees[[next]]", "sees[[previous]]"))


def findings(task: Task) -> set[str]:
    return {found.code for found in qnet.check(task.source, world=task.world, set=task.set).diagnostics}


def counterexample(lab: Lab, page: Section) -> None:
    """History paper, Figure 2: the counterexample"""
    cycle = replace(CYCLE, world="cycle(4)", set={"depth": 3})
    found = lab.tuned(cycle.using(TD | {"answers.complement": True}), {HISTORY: (1, 3)}, {STEP: STEPS}, 1, 1)
    plain = lab.tuned(cycle.using(TD), {}, {STEP: STEPS}, 1, 1)[()]
    default = lab.measure(cycle, lab.pick(2, 10))

    single = cycle.using(TD | {"depth": 1})
    trials = [lab.measure(single.using({STEP: step}), 1) for step in STEPS]
    node = min(trials, key=lambda each: each.curve("rmse")[1].min())
    steps, errors = node.curve("rmse")
    best = int(errors.argmin())
    tour = qnet.explore(lab.train(replace(node.task, steps=int(steps[best]))), "tick*3")
    answers = [float(frame.answers[0]) for frame in tour.frames]

    page.say(f"""A cycle of four states, and a chain of three questions. The world and `learn td` hold no chance, so one
        run of {count(cycle.steps)} steps tells all. The error is that of the one-step question over the last 20,000,
        at the best of the step sizes {listed(STEPS)}. The paper's experiments also fed back each answer's complement,
        1 − y, and it calls that unnecessary. Only the first two rows below have it.""")
    figure, (left, right) = panels("three questions", "a single question")
    curves = {f"history {k}": result for k, result in found.items()}
    draw_curves(left, curves | {"history 1, no complement": plain, DEFAULT: default})
    right.plot(steps, errors, color=COLOURS[2], lw=1.2)
    label_steps(right)
    page.figure(with_legend(figure), "Learning curves in the cycle of four states")
    codes = findings(found[1].task)
    page.judge(
        Claim(
            "Without history, the right weights exist but are never found",
            found[1].error > SOLVED and "insufficient" not in codes,
            f"{found[1]}; `qnet check` {'warns' if 'information-cycle' in codes else 'does not warn'} of it",
            str(default),
        ),
        Claim("A history of 3 mends this", found[3].error < SOLVED, str(found[3])),
        Claim("They are not found without the complement either", plain.error > SOLVED, str(plain)),
        Claim(
            "A single question comes close, by answering about .001, .01, .1, .99",
            answers == sorted(answers) and answers[2] < 0.25 and answers[3] > 0.75,
            f"{listed(map(number, answers))} after {count(steps[best])} steps",
        ),
        Claim(
            "That solution is unstable",
            errors[best:].max() > 2 * errors[best],
            f"the error goes from {number(errors[best])} to as much as {number(errors[best:].max())}",
        ),
    )
    if plain.error < SOLVED:
        steps, errors = plain.curve("rmse")
        page.say(f"""**Why it differs.** Nothing guides TD to the solution, but nothing bars it either. Without the
            complement, at step size {plain.step}, the weights wander for {count(steps[errors < SOLVED][0])} steps and
            then happen on it. The counterexample shows a lack of guidance, and is no proof of failure.""")


def _by_depth(
    lab: Lab, task: Task, depths: Sequence[int], histories: Sequence[int], runs: int
) -> dict[str, dict[int, Result]]:
    found = lab.tuned(task.using(TD), {"depth": depths, HISTORY: histories}, {STEP: STEPS}, runs, 1)
    return {f"depth {depth}": {k: found[depth, k] for k in histories} for depth in depths}


def _history_only(lab: Lab, task: Task, histories: Sequence[int], runs: int) -> dict[int, Result]:
    return lab.tuned(task.using(HISTORY_ONLY), {HISTORY: histories}, {STEP: (0.02, *STEPS)}, runs, 1)


def _shortest(results: Mapping[int, Result]) -> float:
    return min((k for k, result in results.items() if result.error < SOLVED), default=np.inf)


def _all_questions(lab: Lab, task: Task, name: str, at_one: float) -> Claim:
    whole = replace(task, steps=1_000_000, score=(), metric=pooled(0.1))
    found = lab.tuned(whole.using(TD), {HISTORY: (1, 2)}, {STEP: STEPS}, 1, 1)
    return Claim(
        f"An independent implementation, over all questions of {name} after 1M steps: {at_one} at history 1, and under"
        " 0.01 at history 2",
        abs(found[1].error - at_one) < 0.03 and found[2].error < 0.01,
        f"{found[1]} and {found[2]}",
        str(lab.measure(whole, 1)),
    )


def cycle(lab: Lab, page: Section) -> None:
    """History paper, Figure 4: the 6-cycle"""
    depths, histories = lab.pick(((2, 5), (1, 2, 3, 4, 5)), (range(1, 6), range(1, 7)))
    alone = _history_only(lab, CYCLE, histories, 1)
    lines = _by_depth(lab, CYCLE, depths, histories, 1)
    runs = lab.pick(1, 5, 25)
    defaults = {depth: lab.measure(CYCLE.using({"depth": depth}), runs) for depth in depths}

    page.say(f"""Chains of questions against the length of the history, measured as for Figure 2. *Solved* means an
        error under {SOLVED}. The default learner has history 1, and its value is the mean of {runs} runs. It solves
        chains that are too short to be a state because it has a memory beside the questions.""")
    figure, (axes,) = panels("6-cycle", error="one-step RMSE")
    draw_lines(axes, lines | {"history only": alone}, "history")
    draw_level(axes, defaults[5], f"{DEFAULT}, depth 5")
    page.figure(with_legend(figure), "Errors in the 6-cycle by depth and history")
    rows = [[label, *line.values(), default] for (label, line), default in zip(lines.items(), defaults.values())]
    page.table(["history", *histories, DEFAULT], [["history only", *alone.values(), ""], *rows])

    shortest = {depth: _shortest(line) for depth, line in zip(depths, lines.values())}
    two = lines["depth 2"]
    exact_from = min(k for k in range(1, 7) if "insufficient" not in findings(two[1].task.using({HISTORY: k})))
    page.judge(
        Claim(
            "History alone solves it only with a window that names every state, which takes 5",
            _shortest(alone) == 5,
            f"first solved at history {_shortest(alone)}",
        ),
        Claim(
            "With questions, a shorter window does",
            min(shortest.values()) < _shortest(alone),
            f"first solved at history {listed(shortest.values())} for depth {listed(depths)}",
            f"solves depth {listed(d for d in depths if defaults[d].error < SOLVED)}",
        ),
        Claim(
            "Without history, no depth solves it",
            min(shortest.values()) > 1,
            f"{number(min(line[1].error for line in lines.values()))} at best",
        ),
        Claim(
            "Depth 2 needs history 4 for an exact solution",
            exact_from == 4 and two[4].error < SOLVED,
            f"`qnet check` finds it sufficient from history {exact_from}; {two[4]} at history 4",
            str(defaults[2]),
        ),
        Claim(
            "At depth 2, history 2 does better than 3, by a lucky approximation",
            two[2].error < two[3].error,
            f"{two[2]} against {two[3]}",
        ),
        _all_questions(lab, CYCLE, "depth 5", 0.34),
    )


def ring(lab: Lab, page: Section) -> None:
    """History paper, Figure 6: the 5-ring"""
    steps, runs = lab.pick((1_000_000, 1), (10_000_000, 25))
    depths, histories, windows = lab.pick(((3,), (1, 2), (1, 2, 4, 6)), ((1, 2, 3), (1, 2, 3), range(1, 9)))
    task = replace(RING, steps=steps, metric=pooled(0.005))
    alone = _history_only(lab, task, windows, runs)
    shared = _by_depth(lab, task, depths, histories, runs)
    per_pair = _by_depth(lab, task.using(PER_PAIR), depths, histories, runs)
    defaults = {depth: lab.measure(RING.using({"depth": depth}), runs) for depth in depths}

    page.say(f"""Trees of questions against the length of the history.
        {method(steps, runs, 1, "three or four step sizes")} The error is that of the one-step
        questions over the last {count(steps / 200)} steps. The default learner has history 1 and
        {count(RING.steps)} steps.""")
    figure, row = panels("one matrix, as the paper says", "a matrix per action and observation", error="one-step RMSE")
    for axes, lines in zip(row, (shared, per_pair)):
        draw_lines(axes, lines | {"history only": alone}, "history")
        draw_level(axes, defaults[3], f"{DEFAULT}, depth 3")
    page.figure(with_legend(figure), "Errors in the 5-ring by depth and history")
    rows = [
        [f"{label}, {kind}", *line.values(), default]
        for kind, lines in (("one matrix", shared), ("per pair", per_pair))
        for (label, line), default in zip(lines.items(), defaults.values())
    ]
    page.table(["history", *histories, DEFAULT], [["history only", *(alone[k] for k in histories), ""], *rows])

    errors = np.array([result.error for result in alone.values()])
    gains = -np.diff(errors) / np.diff(windows)
    half = len(gains) // 2
    one, paired = shared["depth 3"][1], per_pair["depth 3"][1]
    page.judge(
        Claim(
            "History alone improves with diminishing returns, and never gets there",
            gains[:half].mean() > gains[half:].mean() > 0 and errors.min() > SOLVED,
            f"{listed(map(number, errors))} for history {listed(windows)}",
        ),
        Claim("Depth 3 solves it with one level of history", one.error < SOLVED, str(one), str(defaults[3])),
        Claim("The same, with a matrix per action and observation", paired.error < SOLVED, str(paired)),
        _all_questions(lab, RING, "depth 3", 0.36),
    )
    if paired.error < SOLVED <= one.error:
        page.say(f"""**Why it differs.** In a ring, the action decides which earlier answer each new one must copy. One
            matrix lets the action only shift a bias, which cannot do that. Tanner's own program keeps a matrix per
            action and observation, although the paper describes one, and with `weights action_observation` the claim
            holds. If "one level" means one more than the latest step, which is history 2 here, one matrix gives
            {shared["depth 3"][2]}.""")
