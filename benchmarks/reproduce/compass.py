"""The compass world: GVF networks against recurrent cells, in White's talk and in Schlegel et al. (2021)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from lab import Lab, Result, Task, number, stepwise
from page import (
    DEFAULT,
    Claim,
    Section,
    draw_curves,
    draw_level,
    draw_lines,
    listed,
    method,
    panels,
    with_legend,
)

STEP, TRUNCATION, LAMBDA = "learn.step", "learn.truncation", "learn.lambda"
LAST_FIFTH = stepwise(1 / 5)
CLOSE = 2

ADAM = {"learn.optimizer": "adam", "learn.head_step": 1}
# The rivals get the GVF networks' ReLU layer, and linear outputs as in the authors' code.
RIVAL = {"answers.head": "relu", "answers.activation": "identity"}
ACTION_RNN = RIVAL | {"answers.cell": "rnn", "answers.weights": "action", "answers.history": 0}
AUXILIARY = RIVAL | {"answers.cell": "rnn", "answers.hidden": 40, "answers.recurrent": False}
AUXILIARY |= {"answers.head_gradient": True, "learn.head_step": 1}

GVF_STEPS, GATED_STEPS, RNN_STEPS = (0.02, 0.06, 0.13), (0.015, 0.045, 0.1), (0.003, 0.01, 0.03)
AUXILIARY_STEPS, ADAM_STEPS = (0.003, 0.01, 0.03), (1.7e-4, 3.9e-4, 9e-4)


def compass(network: str, steps: int, settings: dict | None = None) -> Task:
    return Task(f"examples/compass_{network}.qnet", steps, LAST_FIFTH, settings or {})


def default(lab: Lab, network: str, steps: int, runs: int) -> Result:
    return lab.measure(replace(compass(network, steps), bare=True), runs)


def talk(lab: Lab, page: Section) -> None:
    """Talk: compass world"""
    steps, runs, tuning = lab.pick((100_000, 2, 1), (300_000, 10, 1), (300_000, 100, 10))
    truncations, sizes = lab.pick((1, 8), (1, 4, 8, 32)), lab.pick((40,), (16, 40), (16, 40, 64, 128))
    over = {TRUNCATION: truncations}
    gru = {"answers.hidden": sizes}
    lines = {
        "expert network": lab.tuned(compass("64", steps), over, {STEP: GVF_STEPS}, runs, tuning),
        "random network": lab.tuned(compass("random", steps), over, {STEP: GVF_STEPS}, runs, tuning),
        "GRU, SGD": lab.tuned(compass("gru", steps, RIVAL), over, gru | {STEP: GATED_STEPS}, runs, tuning),
        "GRU, Adam": lab.tuned(compass("gru", steps, RIVAL | ADAM), over, gru | {STEP: ADAM_STEPS[1:]}, runs, tuning),
    }
    expert, drawn, sgd, adam = lines.values()
    defaults = {network: default(lab, network, steps, runs) for network in ("64", "random")}
    draws = [lab.measure(drawn[1].task.using({"draw": k}), 1).error for k in range(lab.pick(2, 10, 100))]
    larger = lab.tuned(compass("random", steps), {"size": (256,)}, {STEP: GVF_STEPS[:2]}, min(runs, 3), 1)[256]

    page.say(f"""Five outputs give the colour of the wall that going forward would reach. The expert network is
        `compass_64.qnet`, which has the talk's size but not its questions, since it lists none. The random one is
        `compass_random.qnet`. The talk names no optimizer, so the GRU gets two.
        {method(steps, runs, tuning, f"two or three step sizes and of the GRU sizes {listed(sizes)}")}
        The talk has 100 runs.""")
    figure, (left, right) = panels("error at the end", "learning at truncation 1", error="mean RMSE")
    draw_lines(left, lines, "truncation", doubling=True)
    draw_level(left, defaults["64"], f"{DEFAULT}, expert")
    curves = {label: results[1] for label, results in lines.items()}
    draw_curves(right, curves | {f"{DEFAULT}, expert": defaults["64"]}, "mean_rmse")
    page.figure(with_legend(figure), "Errors of GVF networks and GRUs over truncations")

    def cell(result: Result) -> str:
        units = result.task.set.get("answers.hidden")
        return f"{result}" + (f" ({units} units)" if units else "")

    rows = [[label, *map(cell, results.values())] for label, results in lines.items()]
    page.table(["truncation", *truncations], rows)

    rival = {p: min(sgd[p], adam[p], key=lambda each: each.error) for p in truncations}
    beaten = [p for p in truncations if expert[p].error < rival[p].error]
    page.judge(
        Claim(
            "GVF networks are much more effective: at truncation 1, the expert has under half of a GRU's error",
            expert[1].error < rival[1].error / 2,
            f"{expert[1]} against {rival[1]}",
            str(defaults["64"]),
        ),
        Claim(
            "So has the random network",
            drawn[1].error < rival[1].error / 2,
            f"{drawn[1]}; {len(draws)} draws of its questions give {number(min(draws))} to {number(max(draws))}",
            str(defaults["random"]),
        ),
        Claim(
            "The expert is ahead of the GRU at every truncation",
            len(beaten) == len(truncations),
            f"ahead at {listed(beaten) or 'none'}",
        ),
    )
    if drawn[1].error > 2 * expert[1].error:
        page.say(f"""**Why it differs.** The talk does not list the pool that its random questions came from, so this
            pool is a guess. A draw of 64 from it is too thin for one-step TD: with 256 questions, the error at
            truncation 1 is {larger}. [Traces](#talk-traces) help too, and a longer truncation does not.""")


class Row(NamedTuple):
    network: str
    settings: dict
    steps: tuple[float, ...]
    published: dict[int, float]


def _by_truncation(*errors: float) -> dict[int, float]:
    return dict(zip((1, 4, 8, 32), errors))


TABLE = {
    "expert, SGD": Row("expert", {}, GVF_STEPS, {1: 0.0123, 8: 0.0090}),
    "horizons, SGD": Row("horizons", {}, (0.02, 0.04, 0.06), _by_truncation(0.0167, 0.0155, 0.0145, 0.0149)),
    "action RNN, SGD": Row("gru", ACTION_RNN, RNN_STEPS, _by_truncation(0.218, 0.047, 0.020, 0.009)),
    "GRU, SGD": Row("gru", RIVAL, GATED_STEPS, _by_truncation(0.224, 0.200, 0.134, 0.096)),
    "LSTM, SGD": Row("gru", RIVAL | {"answers.cell": "lstm"}, GATED_STEPS, _by_truncation(0.222, 0.201, 0.120, 0.112)),
    "RNN with auxiliary GVFs, SGD": Row(
        "horizons", AUXILIARY, AUXILIARY_STEPS, _by_truncation(0.210, 0.018, 0.018, 0.029)
    ),
    "expert, Adam": Row("expert", ADAM, ADAM_STEPS[:2], {1: 0.0180, 8: 0.0075}),
    "action RNN, Adam": Row("gru", ACTION_RNN | ADAM, ADAM_STEPS[:2], _by_truncation(0.175, 0.012, 0.008, 0.007)),
    "GRU, Adam": Row("gru", RIVAL | ADAM, ADAM_STEPS[:2], _by_truncation(0.164, 0.036, 0.014, 0.010)),
}


def table(lab: Lab, page: Section) -> None:
    """Schlegel et al.: the compass table"""
    steps, runs, tuning = lab.pick((200_000, 1, 1), (1_000_000, 5, 1), (1_000_000, 30, 5))
    truncations = lab.pick((1,), (1, 4, 8, 32))
    found = {}
    for label, row in TABLE.items():
        over = {TRUNCATION: [p for p in truncations if p in row.published]}
        found[label] = lab.tuned(compass(row.network, steps, row.settings), over, {STEP: row.steps}, runs, tuning)
    defaults = {network: default(lab, network, steps, runs) for network in ("expert", "horizons")}
    # The published step for the GRU at truncation 8, under three ways of reading its outputs.
    gru = compass("gru", steps, {TRUNCATION: 8, STEP: 0.225 / 5})
    heads = {
        "a ReLU layer and linear outputs": RIVAL,
        "linear outputs alone": {"answers.activation": "identity"},
        "logistic outputs alone, as in `compass_gru.qnet`": {},
    }
    by_head = {label: lab.measure(gru.using(head), runs) for label, head in heads.items()}

    page.say(f"""From Schlegel et al., "General Value Function Networks" (JAIR 2021), with values read from Schlegel's
        thesis. The error is each step's RMSE over the five outputs, averaged over the last fifth of a run.
        {method(steps, runs, tuning, "two or three step sizes")} The paper has 30 runs. Cells have 40 units. That they
        too answer from 32 ReLU units is a guess, and so is the choice of the horizons questions on an action RNN as
        auxiliary GVFs. Each entry is **qnet** / published.""")

    def entry(label: str, p: int) -> str:
        return f"**{found[label][p]}** / {TABLE[label].published[p]}" if p in found[label] else ""

    rows = [[label, *(entry(label, p) for p in truncations)] for label in TABLE]
    rows += [[f"{name}, {DEFAULT}", *[""] * len(truncations), each] for name, each in defaults.items()]
    page.table(["truncation", *truncations, "no settings"], [(*row, "")[: len(truncations) + 2] for row in rows])

    figure, (axes,) = panels("one dot for each entry", error="qnet")
    for (label, results), marker in zip(found.items(), "osD^v<P*X"):
        axes.plot(
            [TABLE[label].published[p] for p in results], [r.error for r in results.values()], marker, label=label
        )
    ends = np.array([0.003, 0.3])
    axes.fill_between(ends, ends / CLOSE, ends * CLOSE, color="0.92", zorder=0, label=f"within a factor of {CLOSE}")
    axes.set(xscale="log", xlabel="published", xlim=ends)
    page.figure(with_legend(figure), "qnet's errors against the published ones")

    def row_claim(label: str) -> Claim:
        ratios = [result.error / TABLE[label].published[p] for p, result in found[label].items()]
        close = all(1 / CLOSE <= ratio <= CLOSE for ratio in ratios)
        return Claim(f"{label}, within a factor of {CLOSE}", close, listed(f"×{ratio:.2f}" for ratio in ratios))

    networks = [found[label][1].error for label, row in TABLE.items() if "answers.activation" not in row.settings]
    cells = [found[label][1].error for label, row in TABLE.items() if "answers.activation" in row.settings]
    page.judge(
        Claim(
            "At truncation 1, every GVF network has under a fifth of any cell's error",
            max(networks) < min(cells) / 5,
            f"at most {number(max(networks))}, against at least {number(min(cells))}",
            f"at most {number(max(each.error for each in defaults.values()))}",
        ),
        *map(row_claim, TABLE),
    )
    spread = max(
        np.ptp(np.log(each.errors)) for results in found.values() for each in results.values() if each.finished
    )
    page.say(f"""**Why entries differ.** A cell's error drops steeply once it finds a way to remember, and when that
        happens is a matter of chance: runs of one entry differ by up to a factor of {np.exp(spread):.0f}, so a mean of
        {runs} is rough. Two differences from the authors' code are systematic. qnet's GVF networks have logistic
        outputs, which settle near 0 and 1 where their linear ones keep jittering; this is the likely cause of the
        expert's lower errors, but it was not tested. qnet's Adam has ε = 1e-4 and moves only the rows of weights that a
        step touched. The outputs matter for a cell too, as the GRU shows at truncation 8 and the published step
        size:""")
    page.table(["outputs from", "error"], [["(published)", TABLE["GRU, SGD"].published[8]], *by_head.items()])
