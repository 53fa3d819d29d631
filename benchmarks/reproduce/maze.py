"""Figure 8 of the history paper, and what it says that the agent knows, tested by driving trained agents."""

from typing import NamedTuple

import numpy as np
from history import HISTORY, HISTORY_ONLY, PER_PAIR, STEP, TD
from lab import Lab, Task, number, pooled
from page import DEFAULT, Claim, Section, count, listed

import qnet

MAZE = "examples/maze.qnet"
ROUTE, SHOWN = "forward*4,turn,forward*3,turn", (0, 3, 8, 9)
TRIALS, WANDER = 300, 25
UNCHANGED, REMEMBERED = 1 / 4, 0.9


class Knowledge(NamedTuple):
    """Changes are root mean squares over questions and trials."""

    one_turn: float
    four_turns: float
    into_wall: float
    after_two_turns: float
    after_six_turns: float
    """The shares of trials in which it expects the wall that it left, and none where it left none."""


def probe(run: qnet.Run) -> Knowledge:
    tour = qnet.explore(run)
    ahead = tour.shown["blocked[[forward]]"]

    def take(*actions: str):
        return [tour.act(action) for action in actions][-1]

    def change(*actions: str) -> np.ndarray:
        before = tour.frames[-1].answers
        return take(*actions).answers - before

    one_turn, four_turns, into_wall, right = [], [], [], {True: [], False: []}
    while min(len(into_wall), *map(len, right.values())) < TRIALS:
        take(*[None] * WANDER)
        one_turn.append(change("turn"))
        four_turns.append(change(*["turn"] * 4))
        at_wall = tour.frames[-1].observation == "on"
        if at_wall:
            into_wall.append(change("forward"))
        if take("turn", "turn").observation == "off":
            # It faces the way it came twice: with what it saw there still in a window of 6, and no longer.
            looks = take("forward", "turn", "turn"), take(*["turn"] * 4)
            right[at_wall].append([(look.answers[ahead] > 0.5) == at_wall for look in looks])
    changes = (np.sqrt(np.mean(np.square(each))) for each in (one_turn, four_turns, into_wall))
    return Knowledge(*changes, *np.mean([np.mean(each, axis=0) for each in right.values()], axis=0))


def states_told_apart(depth: int) -> int:
    answers = qnet.truth(Task(MAZE, 0, pooled(1)).source, set={"depth": depth}).answers
    return len(np.unique(np.array(list(answers.values())).round(6), axis=1).T)


def maze(lab: Lab, page: Section) -> None:
    """History paper, Figure 8: the maze"""
    steps, default_steps = lab.pick((2_000_000, 1_000_000), (50_000_000, 5_000_000), (50_000_000, 50_000_000))
    paper = Task(MAZE, steps, pooled(0.1), TD | {HISTORY: 6, STEP: 0.1})
    sizes = lab.pick((0.1,), (0.03, 0.1, 0.5))
    variants = {
        "published rule": paper,
        "the same, a matrix per pair": paper.using(PER_PAIR),
        "history only": paper.using(HISTORY_ONLY | {"depth": 5}),
    }
    runs = {label: lab.train(lab.chosen(task, {}, {STEP: sizes}, 1)[()]) for label, task in variants.items()}
    runs[DEFAULT] = lab.train(Task(MAZE, default_steps, pooled(0.1)))
    knows = {label: probe(run) for label, run in runs.items()}
    published, default = knows["published rule"], knows[DEFAULT]

    page.say(f"""A tree of depth 5 with history 6, after one run of {count(steps)} steps, at the best of the step sizes
        {listed(sizes)} on another seed. The agent is led along the route that the paper describes. A black bar predicts
        a wall, a white one a clear way, and a grey one is doubt; [Reports](reports.md#the-agents-own-map) has the full
        key.""")
    qnet.explore(runs["published rule"], ROUTE, page.image("The published rule's map of the maze"), at=SHOWN)
    page.say(f"The default learner, with history 1, after {count(default_steps)} steps:")
    qnet.explore(runs[DEFAULT], ROUTE, page.image("The default learner's map of the maze", "-default"), at=SHOWN)

    page.say(f"""The paper judged the agent's knowledge by inspection. Here each agent is driven through at least
        {TRIALS} trials of each kind, with frozen weights. A change is the root mean square over the 62 answers. To test
        its memory, the agent turns its back on a wall or on a clear way, steps away, turns until it faces back, and
        must say which it left. After six turns that sight has left its window. Guessing scores 50%.""")
    header = ["agent", "RMSE", "change by one turn", "by four turns", "by a step into a wall"]
    header += ["remembers after 2 turns", "after 6"]
    rows = [
        [label, number(runs[label].rmse[0]), *map(number, known[:3]), *(f"{share:.0%}" for share in known[3:])]
        for label, known in knows.items()
    ]
    page.table(header, rows)

    def unchanged(what: str, kind: str) -> Claim:
        share, default_share = (getattr(known, kind) / known.one_turn for known in (published, default))
        return Claim(
            f"{what} the predictions unchanged (by under {UNCHANGED:.0%} of what one turn does)",
            share < UNCHANGED,
            f"{share:.1%}",
            f"{default_share:.2%}",
        )

    apart = [states_told_apart(depth) for depth in range(1, 6)]
    error = lab.train(paper).rmse[0]
    page.judge(
        unchanged("Four turns leave", "four_turns"),
        unchanged("A step into a wall leaves", "into_wall"),
        Claim(
            f"A wall is remembered after walking away and six turns (in {REMEMBERED:.0%} of trials)",
            published.after_six_turns >= REMEMBERED,
            f"{published.after_six_turns:.0%}",
            f"{default.after_six_turns:.0%}",
        ),
        Claim(
            "The maze is only partly learned; an independent implementation ends at 0.34 with step size 0.1",
            abs(error - 0.34) < 0.03,
            number(error),
            number(runs[DEFAULT].rmse[0]),
        ),
        Claim(
            "The maze has 104 states, and depth 5 tells them apart", apart[-1] == 104, f"depths 1 to 5: {listed(apart)}"
        ),
    )
    if published.after_six_turns < REMEMBERED:
        paired, window = knows["the same, a matrix per pair"], knows["history only"]
        page.say(f"""**Why it differs.** With the one matrix that the paper describes, the agent knows little more than
            its window: history alone remembers in {window.after_six_turns:.0%} of trials. As in the ring, the paper's
            results fit a matrix per action and observation better. That agent remembers in {paired.after_six_turns:.0%}
            of trials, and four turns change its answers by {paired.four_turns / paired.one_turn:.0%} of what one
            does.""")
