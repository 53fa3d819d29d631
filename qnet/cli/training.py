"""Commands that train a network or use a trained one."""

import logging
from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

import qnet
from qnet.cli import options
from qnet.cli.options import assignments, column_overrides
from qnet.cli.output import INTERRUPTED, count, print_json, say, show, show_pressing, working


def train(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A .qnet file, or a run folder whose weights to train further.")
    ],
    steps: options.Steps = None,
    runs: Annotated[int | None, Option("--runs", min=1, help="Independent runs. Default: 1.")] = None,
    seed: options.Seed = None,
    out: Annotated[Path | None, Option("--out", "-o", help="The run folder. Default: a new one under runs/.")] = None,
    world: options.World = None,
    set: options.Set = None,
    score: options.Score = None,
    resume: Annotated[bool, Option("--resume", help="Carry on from the last checkpoint.")] = False,
    overwrite: options.Overwrite = False,
    checkpoint_every: Annotated[
        float, Option("--checkpoint-every", min=0, metavar="SECONDS", help="Time between checkpoints.")
    ] = 10.0,
    target: options.Target = options.Engine.numba,
    jobs: options.Jobs = None,
    json: options.Json = False,
    data: options.Data = None,
    signal: options.Signal = None,
    action: options.Action = None,
    observation: options.Observation = None,
    reward: options.Reward = None,
    episode: options.Episode = None,
    probability: options.Probability = None,
    missing: options.Missing = None,
) -> None:
    """Learn the answers in a world or from a log, and write a run folder."""
    columns = options.columns(signal, action, observation, reward, episode, probability, missing)
    try:
        with working("training", "steps", json) as progress:
            run = qnet.train(
                file,
                steps=steps,
                runs=runs,
                seed=seed,
                out=out or True,
                world=world,
                set=assignments(set) | column_overrides(columns),
                data=data,
                score=score or (),
                resume=resume,
                overwrite=overwrite,
                target=target.value,
                jobs=jobs,
                checkpoint_every=checkpoint_every,
                progress=progress,
                notify=show_pressing,
            )
    except qnet.Interrupted as stopped:
        run = stopped.result
    from qnet.cli.summaries import print_run

    print_json(run.as_json()) if json else print_run(run)
    if not run.finished:
        again = "" if data == "-" else f", and this carries on: qnet train {quote(str(run.folder))} --resume"
        say(f"interrupted; what was learned is kept{again}")
        raise Exit(INTERRUPTED)


def predict(
    folder: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    data: Annotated[str, Option("--data", metavar="LOG", help="The log, or - to answer each line as it arrives.")],
    out: Annotated[
        str, Option("--out", "-o", metavar="PATH", help="A .csv, .tsv or .parquet file, or - for standard output.")
    ] = "-",
    learn: Annotated[bool, Option("--learn", help="Go on learning: predict each row, then learn from it.")] = False,
    save: Annotated[Path | None, Option("--save", help="A run folder that keeps what --learn learned.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what --save already holds.")] = False,
    run: Annotated[int, Option("--run", min=0, help="Which of the folder's runs to use.")] = 0,
    score: options.Score = None,
    json: options.Json = False,
    signal: options.Signal = None,
    action: options.Action = None,
    observation: options.Observation = None,
    reward: options.Reward = None,
    episode: options.Episode = None,
    probability: options.Probability = None,
    missing: options.Missing = None,
) -> None:
    """Write a trained network's answers after each row of a log."""
    if json and out == "-":
        raise BadParameter("the answers and the JSON cannot share standard output; add -o", param_hint="--json")
    with working("predicting", "rows", json) as progress:
        rows = qnet.predict(
            folder,
            data,
            out,
            learn=learn,
            save=save,
            overwrite=overwrite,
            run=run,
            score=score or (),
            columns=options.columns(signal, action, observation, reward, episode, probability, missing),
            progress=None if "-" in (out, data) else progress,
            notify=show,
        )
    if out != "-":
        say(f"wrote {count(rows, 'row')} to {out}")
    if save:
        say(f"saved what was learned to {save}")
    if json:
        print_json({"rows": rows, "out": out, "saved": save and str(save)})


def sweep(
    file: Annotated[Path, Argument(metavar="FILE", help="A .qnet file.")],
    grid: Annotated[
        list[str],
        Option("--grid", metavar="NAME=V1,V2,...", help="Values of a param, a setting or `world`. Repeatable."),
    ],
    runs: Annotated[int, Option("--runs", min=1, help="Runs of each setting.")] = 1,
    steps: options.Steps = None,
    seed: options.Seed = None,
    out: Annotated[Path | None, Option("--out", "-o", help="The folder. Default: a new one under runs/.")] = None,
    table: Annotated[Path | None, Option("--table", help="Also write the table of runs here: CSV or Parquet.")] = None,
    world: options.World = None,
    set: options.Set = None,
    score: options.Score = None,
    resume: Annotated[bool, Option("--resume", help="Carry on in the file's last sweep under runs/.")] = False,
    overwrite: options.Overwrite = False,
    target: options.Target = options.Engine.numba,
    jobs: options.Jobs = None,
    cluster: Annotated[str | None, Option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    json: options.Json = False,
    data: options.Data = None,
    signal: options.Signal = None,
    action: options.Action = None,
    observation: options.Observation = None,
    reward: options.Reward = None,
    episode: options.Episode = None,
    probability: options.Probability = None,
    missing: options.Missing = None,
) -> None:
    """Train every setting of a grid several times, and rank the settings."""
    from qnet.experience.tables import TABLE_SUFFIXES

    columns = options.columns(signal, action, observation, reward, episode, probability, missing)
    if cluster:
        # Dask logs a traceback for each lost connection, which the sweep survives or reports itself.
        logging.disable(logging.ERROR)
    if out and out.suffix.lower() in TABLE_SUFFIXES and not table:
        out, table = out.with_suffix(".sweep"), out
    try:
        with working("sweeping", "runs", json) as progress:
            result = qnet.sweep(
                file,
                options.grid(grid),
                runs=runs,
                steps=steps,
                seed=seed or 0,
                out=out or True,
                table=table,
                world=world,
                set=assignments(set) | column_overrides(columns),
                data=data,
                score=score or (),
                resume=resume,
                overwrite=overwrite,
                target=target.value,
                jobs=jobs,
                cluster=cluster,
                progress=progress,
                notify=show_pressing,
            )
    except qnet.Interrupted as stopped:
        result = stopped.result
    from qnet.cli.summaries import print_sweep

    print_json(result.as_json()) if json else print_sweep(result)
    if not result.finished:
        change = "--resume in place of --overwrite" if overwrite else "--resume"
        say(f"interrupted; the finished runs are kept, and the same command with {change} carries on")
        raise Exit(INTERRUPTED)
