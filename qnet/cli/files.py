"""Commands that work on a file before any training."""

import shlex
import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import qnet
from qnet.cli import options
from qnet.cli.options import assignments
from qnet.cli.output import FAULT, count, print_json, print_table, reporting, say, show, show_pressing


class Target(StrEnum):
    numpy = "numpy"
    jax = "jax"
    numba = "numba"


def check(
    file: options.File,
    world: options.World = None,
    set: options.Set = None,
    data: options.Data = None,
    json: options.Json = False,
) -> None:
    """Run every static check."""
    checked = qnet.check(file, world=world, set=assignments(set), data=data)
    if json:
        print_json(checked.as_json())
    else:
        show(*checked.diagnostics)
        severities = Counter(found.severity for found in checked.diagnostics)
        size = [count(checked.questions, "question")] if checked.network else []
        print(f"{file}:", ", ".join(size + ([count(n, kind) for kind, n in severities.items()] or ["no problems"])))
    raise Exit(0 if checked.ok else FAULT)


def compile(
    file: options.File,
    out: options.TextOut = None,
    target: Annotated[Target, Option("--target", help="The library that the module uses.")] = Target.numpy,
    world: options.World = None,
    set: options.Set = None,
    data: options.Data = None,
    json: options.Json = False,
) -> None:
    """Write the update code as a standalone Python module."""
    with reporting(json):
        source = qnet.compile(file, out, target=target.value, world=world, set=assignments(set), data=data)
    _deliver(source, out, json)


def truth(
    file: options.File,
    world: options.World = None,
    set: options.Set = None,
    score: options.Score = None,
    json: options.Json = False,
) -> None:
    """Print the exact answers in each state of a finite world."""
    with reporting(json):
        exact = qnet.truth(file, world=world, set=assignments(set), score=score or ())
    if json:
        print_json(exact.as_json())
        return
    # Adding 0 turns a rounded −0 into 0.
    answers = {name: (values.round(12) + 0).tolist() for name, values in exact.answers.items()}
    if len(exact.states) * (6 + max(map(len, exact.states))) <= sum(2 + max(6, len(name)) for name in answers):
        print_table(["question", *exact.states], ([name, *values] for name, values in answers.items()))
    else:
        print_table(["state", *answers], zip(exact.states, *answers.values()))


def render(
    file: options.File,
    out: Annotated[
        Path | None, Option("--out", "-o", help="An .svg, .png, .pdf or .dot file. Default: FILE's name with .svg.")
    ] = None,
    world: options.World = None,
    set: options.Set = None,
    data: options.Data = None,
    json: options.Json = False,
) -> None:
    """Draw the question graph, with any cycle in red."""
    out = out or Path(f"{file.absolute().stem}.svg")
    with reporting(json):
        checked = qnet.render(file, out, world=world, set=assignments(set), data=data)
    show_pressing(*checked.diagnostics)
    say(f"wrote {out}")
    if json:
        print_json({"out": str(out), **checked.as_json()})


def explain(
    file: options.File,
    question: Annotated[str | None, Argument(help="A question or a family. Default: every declared question.")] = None,
    world: options.World = None,
    set: options.Set = None,
    data: options.Data = None,
    json: options.Json = False,
) -> None:
    """Say in plain English what questions ask."""
    with reporting(json):
        explained = qnet.explain(file, question, world=world, set=assignments(set), data=data)
    if json:
        print_json({"explanations": explained})
    else:
        print("\n\n".join(text.rstrip() for text in explained.values()))


def expand(
    file: options.File,
    out: options.TextOut = None,
    world: options.World = None,
    set: options.Set = None,
    data: options.Data = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write out families, chains and random draws as single questions."""
    with reporting(json):
        _deliver(qnet.expand(file, out, world=world, set=assignments(set), data=data, overwrite=overwrite), out, json)


def suggest(
    world: Annotated[str, Option("--world", metavar="WORLD", help="A world such as ring(8), a .POMDP file or a map.")],
    out: options.TextOut = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write a small network that is sufficient for a world."""
    with reporting(json):
        _deliver(qnet.suggest(world, out, overwrite=overwrite), out, json)


def init(
    log: Annotated[Path, Argument(metavar="LOG", help="A CSV, TSV, text or Parquet log.")],
    out: options.TextOut = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write a starter network for a log."""
    with reporting(json):
        _deliver(qnet.init(log, out, overwrite=overwrite), out, json)
    if out:
        say(f"this trains it: {shlex.join(['qnet', 'train', str(out), '--data', str(log)])}")
    elif sys.stdout.isatty():
        say("to keep this in a file, add -o NAME.qnet")


def fmt(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="The .qnet files to rewrite.")],
    check: Annotated[bool, Option("--check", help="Change nothing, and exit with 1 if a file would change.")] = False,
    json: options.Json = False,
) -> None:
    """Rewrite files in the standard layout."""
    changed: list[str] = []
    faults: list[qnet.Diagnostic] = []
    for file in files:
        try:
            if qnet.fmt(file, check=check):
                changed.append(str(file))
                say(f"{'would reformat' if check else 'reformatted'} {file}")
        except qnet.QnetError as error:
            faults += error.diagnostics
    show(*faults)
    if json:
        print_json({"changed": changed, "diagnostics": [found.as_json() for found in faults]})
    raise Exit(FAULT if faults or (check and changed) else 0)


def lsp(stdio: Annotated[bool, Option("--stdio", hidden=True)] = True) -> None:
    """Serve an editor over standard input and output."""
    from qnet.editor.server import serve

    serve()


def _deliver(source: str, out: Path | None, as_json: bool) -> None:
    if out:
        say(f"wrote {out}")
    if as_json:
        print_json({"out": str(out)} if out else {"source": source})
    elif not out:
        print(source, end="")
