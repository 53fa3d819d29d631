"""What can be done with a file before any training."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.checks import all_errors
from qnet.diagnostics import Diagnostic, QnetError, Source, fault
from qnet.files import replacing, write_text
from qnet.graph.network import Network
from qnet.language.elaborate import elaborate, load_source
from qnet.runs.folder import protect
from qnet.runs.scores import declared_questions, plain, scored_questions
from qnet.runs.setup import GYM, Data, File, WorldChoice, prepare, run_folder

Overrides = Mapping[str, Any] | None


@dataclass(frozen=True)
class Checked:
    network: Network | None
    """None where the file's errors keep it from becoming a graph."""
    diagnostics: tuple[Diagnostic, ...]

    @property
    def questions(self) -> int:
        return len(self.network.questions) if self.network else 0

    @property
    def ok(self) -> bool:
        return all(found.severity != "error" for found in self.diagnostics)

    def as_json(self) -> dict[str, Any]:
        return {"questions": self.questions, "diagnostics": [found.as_json() for found in self.diagnostics]}


@dataclass(frozen=True, eq=False)
class ExactAnswers:
    states: tuple[str, ...]
    answers: Mapping[str, NDArray[np.float64]]
    """Each question's answer in each state, or NaN where it is left out because no actions lead there."""

    def as_json(self) -> dict[str, Any]:
        return plain(vars(self))


def check(file: File, *, world: WorldChoice = None, set: Overrides = None, data: Data = None) -> Checked:
    """Run every static check. Faults of the input are returned, not raised."""
    try:
        setup = prepare(file, world, set, data)
        return Checked(setup.network, setup.findings)
    except QnetError as error:
        return Checked(None, all_errors(error))


def compile(
    file: File,
    out: str | Path | None = None,
    *,
    target: Literal["numpy", "jax", "numba"] = "numpy",
    world: WorldChoice = None,
    set: Overrides = None,
    data: Data = None,
) -> str:
    """The source of a standalone module that learns the network, for `numpy`, `jax` or `numba`."""
    from qnet.learners.build import standalone_source

    if target not in ("numpy", "jax", "numba"):
        raise fault("usage", f"there is no target `{target}`", help="choose numpy, jax or numba")
    protect(out, file, world, data)
    if out is not None and Path(out).suffix.lower() == ".qnet":
        raise fault("format", "a module is Python, and not a network", file=out, help="end the name in .py")
    network = prepare(file, world, set, data).checked(deep=False).network
    protect(out, _world_file(network, file, world))
    return _written(standalone_source(network, target), out)


def truth(
    file: File, *, world: WorldChoice = None, set: Overrides = None, score: str | Sequence[str] = ()
) -> ExactAnswers:
    """Exact answers in a finite world: of every question, or of the families that `score` names."""
    from qnet.analysis.truth import exact_answers

    network = prepare(file, world, set).checked(deep=False).network
    shown = scored_questions(network, score) if score else network.positions
    exact = exact_answers(network)
    exact.answers[exact.undefined] = np.nan
    return ExactAnswers(exact.states, {name: exact.answers[:, position] for name, position in shown.items()})


def render(
    file: File, out: str | Path, *, world: WorldChoice = None, set: Overrides = None, data: Data = None
) -> Checked:
    """Draw the question graph with what the checks find, errors too. A run's questions are coloured by their error."""
    from qnet.diagrams.render import render as draw
    from qnet.runs.run import open_run

    protect(out, file, world, data)
    setup = prepare(file, world, set, data)
    errors = open_run(folder).errors if (folder := run_folder(file)) else None
    draw(setup.network, Path(out), diagnostics=setup.findings, errors=errors or None)
    return Checked(setup.network, setup.findings)


def explain(
    file: File, question: str | None = None, *, world: WorldChoice = None, set: Overrides = None, data: Data = None
) -> dict[str, str]:
    """In plain English, by name: one question, a family, or every declared question."""
    from qnet.analysis.explain import explain as put_in_words

    network = prepare(file, world, set, data).network
    if question in network.positions:
        names = [question]
    else:
        names = list(scored_questions(network, question) if question else declared_questions(network))
    return {name: put_in_words(network, name) for name in names}


def expand(
    file: File,
    out: str | Path | None = None,
    *,
    world: WorldChoice = None,
    set: Overrides = None,
    data: Data = None,
    overwrite: bool = False,
) -> str:
    """The file with its families, chains and random draws written out as single questions."""
    from qnet.language.expand import expanded_source

    protect(out, file, world, data)
    _keep_existing(out, overwrite)
    network = prepare(file, world, set, data).network
    protect(out, world_file := _world_file(network, file, world))
    return _written(expanded_source(network, _as_seen_from(out, world_file)), out)


def suggest(world: str | Path, out: str | Path | None = None, *, overwrite: bool = False) -> str:
    """The source of a small network that is sufficient for a finite world."""
    from qnet.analysis.suggest import suggest_source

    if isinstance(world, str) and world.startswith(GYM):
        raise fault("world", f"a suggestion needs the tables of a finite world, which `{world}` does not give")
    _keep_existing(out, overwrite)
    probe = Source("--world", "question next[o in observations] { target o }")
    network = elaborate(probe, world=world)
    assert network.world is not None
    protect(out, world_file := _world_file(network, probe, world))
    return _written(suggest_source(network.world, _as_seen_from(out, world_file)), out)


def init(log: str | Path, out: str | Path | None = None, *, overwrite: bool = False) -> str:
    """The source of a starter network for a log, which trains as it stands."""
    from qnet.experience.starter import starter_source

    protect(out, log)
    _keep_existing(out, overwrite)
    return _written(starter_source(log), out)


def fmt(file: str | Path, *, check: bool = False) -> bool:
    """Rewrite a file in the standard layout, or with `check` only look. Tells whether its layout differed."""
    from qnet.editor.formatter import format_source

    source = load_source(file)
    formatted = format_source(source)
    if formatted != source.text and not check:
        newline = "\r\n" if b"\r\n" in Path(file).read_bytes() else "\n"
        with replacing(file) as scratch:
            scratch.write_text(formatted, encoding="utf-8", newline=newline)
            shutil.copymode(file, scratch)
    return formatted != source.text


def _world_file(network: Network, file: File, world: WorldChoice) -> Path | None:
    """Where the network's world was read from, or a run's copy of that file."""
    if network.world is None or not network.world.files:
        return None
    [name] = network.world.files
    if folder := run_folder(file):
        return folder / "world" / Path(name).name
    return Path(name) if world is not None else Path(network.source.name).parent / name


def _as_seen_from(out: str | Path | None, path: Path | None) -> str | None:
    """`path` as the file `out` names it, so that the two can be moved together. Printed text gets the full path."""
    if path is None:
        return None
    path = path.parent.resolve() / path.name
    if out is not None and (folder := Path(out).parent.resolve()).anchor == path.anchor:
        path = Path(os.path.relpath(path, folder))
    return path.as_posix()


def _keep_existing(out: str | Path | None, overwrite: bool) -> None:
    if out is not None and os.path.exists(out) and not overwrite:
        raise fault("exists", "this file exists", file=out, help="choose another name, or replace it with --overwrite")


def _written(text: str, out: str | Path | None) -> str:
    if out is not None:
        write_text(out, text)
    return text
