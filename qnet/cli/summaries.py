"""The short tables that end training and sweeps."""

import math
from typing import TYPE_CHECKING

import numpy as np

from qnet.cli.output import count, print_table

if TYPE_CHECKING:
    from qnet import Run, Sweep

_MOST_RUNS, _WORST_QUESTIONS, _MOST_QUESTIONS, _MOST_SETTINGS = 10, 5, 20, 15
_MUCH_CENSORED = 0.25


def print_run(run: "Run") -> None:
    if run.scores:
        _print_errors_of_runs(run)
        print()
        _print_worst_questions(run) if run.against == "truth" else _print_against_returns(run)
        print()
    rate = "" if math.isnan(run.steps_per_second) else f"{run.steps_per_second:,.0f} steps per second; "
    print(f"{rate}saved in {run.folder}")


def _print_errors_of_runs(run: "Run") -> None:
    against = "exact answers" if run.against == "truth" else "observed returns"
    stretch = "the last tenth of the steps" if run.finished else "the last steps"
    print(f"RMSE of {count(len(run.errors), 'question')} against {against}, over {stretch}")
    rows = [[str(scores.seed), f"{scores.steps:,}", scores.rmse, scores.mean_rmse] for scores in run.scores]
    if len(rows) > 1:
        best, median, worst = np.percentile([run.rmse, run.mean_rmse], [0, 50, 100], axis=1)
        many = len(rows) > _MOST_RUNS
        rows = [["best", "", *best], ["worst", "", *worst]] if many else rows
        rows.insert(1 if many else len(rows), ["median", "", *median])
    width = 4 if run.against == "truth" else 3
    print_table(["seed", "steps", "rmse", "mean rmse"][:width], (row[:width] for row in rows))


def _print_worst_questions(run: "Run") -> None:
    worst = sorted(run.errors.items(), key=lambda item: -item[1])[:_WORST_QUESTIONS]
    print_table(["worst questions" if len(run.errors) > len(worst) else "question", "rmse"], worst)


def _print_against_returns(run: "Run") -> None:
    table = run.pooled_questions
    shown = np.unique(np.linspace(0, len(table["question"]) - 1, _MOST_QUESTIONS).round().astype(int))
    header, columns = ["question"], [table["question"][shown].tolist()]
    stretches = ("tenth", ""), ("third", "_last_third")
    totals = {suffix: table[f"returns{suffix}"] + table[f"censored{suffix}"] for _, suffix in stretches}
    censored = any((table[f"censored{suffix}"] > _MUCH_CENSORED * total).any() for suffix, total in totals.items())
    for stretch, suffix in stretches:
        header += [f"last {stretch}", "running mean", "stays"]
        columns += [table[name + suffix][shown].tolist() for name in ("rmse", "running_mean", "stays")]
        if censored:
            header.append("returns scored")
            columns.append([f"{table[f'returns{suffix}'][at]:,} of {totals[suffix][at]:,}" for at in shown])
    print_table(header, zip(*columns))
    if len(shown) < len(table["question"]):
        print(f"({len(table['question']) - len(shown):,} more in questions.csv)")
    for stretch, suffix in stretches:
        learned, naive = table[f"rmse{suffix}"], np.fmin(table[f"running_mean{suffix}"], table[f"stays{suffix}"])
        wins, known = int((learned < naive).sum()), int(np.isfinite(learned).sum())
        unknown = f"; {len(learned) - known:,} had no complete return" if known < len(learned) else ""
        print(f"over the last {stretch}, {wins:,} of {count(known, 'question')} beat both naive forecasts{unknown}")


def print_sweep(sweep: "Sweep") -> None:
    if sweep.outcomes:
        ranking = {name: column.tolist() for name, column in sweep.ranking.items()}
        print("mean RMSE over the last tenth of the steps, with its 95% interval")
        print_table(list(ranking), list(zip(*ranking.values()))[:_MOST_SETTINGS])
        if len(ranking["rank"]) > _MOST_SETTINGS:
            print(f"({len(ranking['rank']) - _MOST_SETTINGS:,} more in ranking.csv)")
        print()
    reused = f", {sweep.reused:,} of them from before" if sweep.reused else ""
    print(f"{count(len(sweep.outcomes), 'run')}{reused}; saved in {sweep.folder}")
