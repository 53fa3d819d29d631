"""Arguments and options that several commands share."""

import re
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

File = Annotated[Path, Argument(metavar="FILE", help="A .qnet file, or a run folder.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
World = Annotated[
    str | None,
    Option("--world", metavar="WORLD", help="Replace the file's world: ring(8), a .POMDP file, a map, or gym:ID."),
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change a param, or a setting such as learn.step. Repeatable."),
]
Score = Annotated[
    list[str] | None, Option("--score", metavar="FAMILY", help="Only this family or question. Repeatable.")
]
TextOut = Annotated[Path | None, Option("--out", "-o", help="The file to write, instead of standard output.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out already holds.")]


def _steps(text: str) -> int:
    with suppress(ValueError, OverflowError):
        if (steps := float(text)) == int(steps) > 0:
            return int(steps)
    raise BadParameter(f"expected a whole number from 1 on, such as 50000 or 5e6, not {text!r}")


Steps = Annotated[
    int | None,
    Option(
        "--steps",
        parser=_steps,
        metavar="N",
        help="Steps of each run. Default: 1,000,000 in a world, 100,000 in gym, all of a log.",
    ),
]
Seed = Annotated[int | None, Option("--seed", min=0, help="Seed of the first run; run r has seed + r. Default: 0.")]
Jobs = Annotated[
    int | None,
    Option("--jobs", min=1, help="Runs at a time. Default: one per core, or a batch of up to 4,096 with JAX."),
]


class Engine(StrEnum):
    numba = "numba"
    jax = "jax"


Target = Annotated[Engine, Option("--target", help="A run on each core, or batches of runs on JAX's device.")]


def _of_log(flag: str, meaning: str, metavar: str = "COLUMN") -> Any:
    return Option(flag, metavar=metavar, help=meaning, rich_help_panel="Logs")


Data = Annotated[str | None, _of_log("--data", "A CSV, TSV, text or Parquet log, in place of the world.", "LOG")]
Signal = Annotated[list[str] | None, _of_log("--signal", "A column to read as a signal. Repeatable.", "[NAME=]COLUMN")]
Action = Annotated[str | None, _of_log("--action", "The action taken after each row.")]
Observation = Annotated[str | None, _of_log("--observation", "The observation symbol of each row.")]
Reward = Annotated[str | None, _of_log("--reward", "The reward that came with each row.")]
Episode = Annotated[str | None, _of_log("--episode", "A column that changes when an episode begins.")]
Probability = Annotated[str | None, _of_log("--probability", "The chance that the behaviour gave the action.")]
Missing = Annotated[
    list[str] | None, _of_log("--missing", "A further value that marks a missing cell. Repeatable.", "VALUE")
]


def assignments(pairs: list[str] | None, flag: str = "--set") -> dict[str, Any]:
    found = {}
    for pair in pairs or ():
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and value):
            raise BadParameter(f"expected NAME=VALUE, not {pair!r}", param_hint=flag)
        found[name] = value
    return found


def grid(pairs: list[str]) -> dict[str, list[str]]:
    """Commas inside brackets or quotes belong to a value, and `1..5` is five values."""
    found: dict[str, list[str]] = {}
    for pair in pairs:
        ((name, text),) = assignments([pair], "--grid").items()
        values, depth = [""], 0
        for token in re.findall(r'"[^"]*"|.', text):
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            if token == "," and depth == 0:
                values.append("")
            else:
                values[-1] += token
        for value in filter(None, map(str.strip, values)):
            ends = re.fullmatch(r"(-?[0-9]{1,5})\.\.(-?[0-9]{1,5})", value)
            found.setdefault(name, []).extend(map(str, range(int(ends[1]), int(ends[2]) + 1)) if ends else [value])
        found.setdefault(name, [])
    return found


def columns(
    signal: list[str] | None,
    action: str | None,
    observation: str | None,
    reward: str | None,
    episode: str | None,
    probability: str | None,
    missing: list[str] | None,
) -> dict[str, Any]:
    """The flags that describe a log, as entries of a `data` block."""
    signals = {item.split("=", 1)[0]: item.split("=", 1)[-1] for item in signal or ()}
    roles = {"action": action, "observation": observation, "reward": reward, "episode": episode}
    given = roles | {"probability": probability, "signals": signals, "missing": tuple(missing or ())}
    return {name: value for name, value in given.items() if value}


def column_overrides(entries: dict[str, Any]) -> dict[str, Any]:
    return {f"data.{name}": value for name, value in entries.items()}
