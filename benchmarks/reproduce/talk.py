"""The rest of White's talk on GVF networks: the ring world, traces, and GVFs as auxiliary tasks."""

from dataclasses import replace

import numpy as np
from compass import ACTION_RNN, AUXILIARY, AUXILIARY_STEPS, GVF_STEPS, LAMBDA, RNN_STEPS, STEP, TRUNCATION
from compass import compass as in_compass
from compass import default as default_in_compass
from lab import Lab, Result, Task, number, stepwise
from page import DEFAULT, Claim, Section, draw_curves, method, panels, with_legend

RING = Task("examples/ring_chains.qnet", 100_000, stepwise(1 / 10))
# As in the authors' code.
RING_HEAD = {"answers.head": "relu", "answers.head_units": 16}
RING_STEPS = {STEP: (0.225, 0.45, 0.9), "learn.head_step": (0.25, 1)}
RULES = {"Recurrent TD": "recurrent_td", "Recurrent gradient TD": "gradient_td"}


def ring(lab: Lab, page: Section) -> None:
    """Talk: ring world"""
    runs, tuning = lab.pick((2, 1), (30, 3))
    over = {TRUNCATION: lab.pick((1, 2), (1, 2, 4))}
    lines = {
        name: lab.tuned(RING.using(RING_HEAD | {"learn.rule": rule}), over, RING_STEPS, runs, tuning)
        for name, rule in RULES.items()
    }
    default = lab.measure(replace(RING, bare=True), runs)

    page.say(f"""A ring of six states, with a chain of questions in each direction. Two one-step outputs are answered
        from 16 ReLU units, and scored over the last tenth. The published values are those of Schlegel et al.
        {method(RING.steps, runs, tuning, "three step sizes, and two for the outputs,")}""")
    figure, row = panels(*lines, error="mean RMSE")
    for axes, results in zip(row, lines.values()):
        draw_curves(axes, {f"truncation {p}": each for p, each in results.items()} | {DEFAULT: default}, "mean_rmse")
    page.figure(with_legend(figure), "Learning curves in the 6-ring")
    claims = []
    for name, found in lines.items():
        stalls, learns = abs(found[1].error - 0.23) < 0.03, found[2].error < 2 * 0.0016
        reached = f"{found[2]}; median {number(np.median(found[2].errors))}, worst {number(found[2].errors.max())}"
        claims += [
            Claim(f"{name} stays at 0.23 at truncation 1", stalls, str(found[1]), str(default)),
            Claim("It reaches 0.0016 at truncation 2 (within a factor of 2)", learns, reached),
        ]
    page.judge(*claims)
    errors = np.concatenate([found[2].errors for found in lines.values()])
    if not all(claim.holds for claim in claims) and np.median(errors) < 0.0016:
        page.say(f"""**Why it differs.** The usual run gets there, but those that are stuck above 0.05 raise the mean:
            {(errors > 0.05).sum()} of {len(errors)}.""")


def traces(lab: Lab, page: Section) -> None:
    """Talk: traces"""
    steps, runs, tuning = lab.pick((50_000, 1, 1), (300_000, 2, 1), (300_000, 100, 10))
    lambdas = lab.pick((0, 0.9), (0, 0.9), (0, 0.5, 0.75, 0.9, 1))
    networks = {"expert": "64", "horizons": "horizons", "random": "random"}
    lines = {
        name: lab.tuned(in_compass(network, steps), {LAMBDA: lambdas}, {STEP: GVF_STEPS[1:]}, runs, tuning)
        for name, network in networks.items()
    }
    defaults = {
        name: default_in_compass(lab, network, steps, lab.pick(2, 10, 100)) for name, network in networks.items()
    }

    page.say(f"""The compass world at truncation 1, so that no gradient goes back through time.
        {method(steps, runs, tuning, "two step sizes")}""")
    figure, row = panels(*(f"{name} network" for name in networks), error="mean RMSE")
    for axes, (name, results) in zip(row, lines.items()):
        curves = {f"λ = {trace}": each for trace, each in results.items()}
        draw_curves(axes, curves | {DEFAULT: defaults[name]}, "mean_rmse")
    page.figure(with_legend(figure), "Learning curves of GVF networks with traces")
    page.table(["λ", *lambdas, DEFAULT], [[name, *results.values(), defaults[name]] for name, results in lines.items()])

    def overall(result: Result) -> float:
        return result.curve("mean_rmse")[1].mean()

    page.judge(
        *(
            Claim(
                f"Traces speed up the {name} network (error over the whole run, λ = 0.9 against 0)",
                overall(found[0.9]) < overall(found[0]),
                f"{number(overall(found[0.9]))} against {number(overall(found[0]))}",
                number(overall(defaults[name])),
            )
            for name, found in lines.items()
        )
    )


def auxiliary(lab: Lab, page: Section) -> None:
    """Talk: GVFs as auxiliary tasks"""
    steps, runs, tuning = lab.pick((30_000, 1, 1), (300_000, 2, 1), (300_000, 100, 10))
    lambdas = (0, 0.9)
    agents = {
        "GVF network": (in_compass("horizons", steps), GVF_STEPS),
        "RNN with auxiliary GVFs": (in_compass("horizons", steps, AUXILIARY), AUXILIARY_STEPS[:2]),
        "RNN alone": (in_compass("gru", steps, ACTION_RNN), RNN_STEPS),
    }
    lines = {
        name: lab.tuned(task, {LAMBDA: lambdas}, {STEP: sizes}, runs, tuning) for name, (task, sizes) in agents.items()
    }
    network, helped, alone = lines.values()
    default = default_in_compass(lab, "horizons", steps, lab.pick(2, 10, 100))

    page.say(f"""The horizons questions either make up the state, or only add their errors to those of an action RNN of
        40 units. Truncation is 1. {method(steps, runs, tuning, "two or three step sizes")}""")
    figure, row = panels(*(f"λ = {trace}" for trace in lambdas), error="mean RMSE")
    for axes, trace in zip(row, lambdas):
        draw_curves(axes, {name: results[trace] for name, results in lines.items()} | {DEFAULT: default}, "mean_rmse")
    page.figure(with_legend(figure), "Learning curves with questions as the state and as auxiliary tasks")
    page.table(["λ", *lambdas], [[name, *results.values()] for name, results in lines.items()])
    page.judge(
        Claim(
            "Traces are not effective where the GVFs are auxiliary tasks (they do not halve the error)",
            helped[0.9].error > helped[0].error / 2,
            f"{helped[0.9]} with traces against {helped[0]} without",
            str(default),
        ),
        Claim(
            "They are less effective there than in a GVF network (twice its error or more)",
            helped[0.9].error > 2 * network[0.9].error,
            f"{helped[0.9]} against {network[0.9]}",
        ),
    )
    if not page.claims[0].holds:
        page.say(f"""**Why it differs.** The talk calls its result preliminary and gives no set-up, so the cause is not
            known. Here a trace holds the gradient for all of the cell's weights, and the outputs have traces too. With
            traces and no auxiliary GVFs, the RNN's error is {alone[0.9]}.""")
