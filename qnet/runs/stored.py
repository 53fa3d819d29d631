"""A network in a run folder, kept whole so that it opens the same when defaults change or the first files move."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qnet import __version__
from qnet.diagnostics import Source, did_you_mean, fault
from qnet.files import write_text
from qnet.graph.network import Columns, Network, Symbols
from qnet.graph.settings import AnswerSettings, LearnSettings
from qnet.language.elaborate import elaborate, load_source
from qnet.runs.folder import Arrays, Format, digest, nested, read_arrays, reading, regular, within, write_arrays
from qnet.runs.scores import plain
from qnet.worlds.world import Layout, World

RUN = Format(
    "run",
    1,
    r"network\.qnet|world|world\.npz|weights-[0-9]+\.npz|results\.json|(curve|questions)\.csv|(curve|predictions)\.png",
)
TRIAL = "run"
"""The group of a weights file's arrays that are not the learner's."""
BEHAVIOUR = "behaviour"
"""The group within TRIAL that holds what is known of how actions were chosen."""
FIRST_EVENT = f"{TRIAL}.first_event"
"""How many events the learner had taken in before this run."""
RESULTS = "results.json"
_NAMES = f"{TRIAL}.names"
_SOURCE, _TABLES, _WORLD_FILES = "network.qnet", "world.npz", "world"


def weights_path(folder: Path, run: int) -> Path:
    return folder / f"weights-{run}.npz"


def learner_state(state: Arrays) -> dict[str, Any]:
    return {name: array for name, array in state.items() if not name.startswith(f"{TRIAL}.")}


def starting_state(state: Arrays, *, with_world: bool) -> Arrays:
    """What a further run takes over from a weights file: all that was learned, perhaps the world, and no scores."""
    groups = (BEHAVIOUR, "world", "experience") if with_world else (BEHAVIOUR,)
    prefixes = (_NAMES, *(f"{TRIAL}.{group}." for group in groups))
    kept = {name: array for name, array in state.items() if name.startswith(prefixes)}
    # Where the episode goes on, its latest event serves as the first.
    return learner_state(state) | kept | {FIRST_EVENT: np.array(max(0, int(state["events"]) - with_world))}


def label(network: Network) -> Arrays:
    """What a standalone module compares, to refuse weights of the same shape whose rows mean something else."""
    return {_NAMES: np.array(network.names_checksum)}


def world_digest(world: World) -> str:
    return _tables_digest(_tables(world))


def _tables_digest(tables: Arrays) -> str:
    return digest(*(table.tobytes() for table in tables.values()))


def describe(network: Network, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """All that decides what `network` is and how it learns."""
    return plain(
        {
            "source_digest": digest(network.source.text),
            "world_digest": network.world and world_digest(network.world),
            "symbols": dataclasses.asdict(network.symbols),
            "answers": dataclasses.asdict(network.answers),
            "learn": dataclasses.asdict(network.learn),
            "set": overrides,
        }
    )


def store(folder: Path, network: Network, overrides: Mapping[str, Any], **more: Any) -> None:
    """Fill a claimed folder. Its manifest also takes `more`."""
    write_text(folder / _SOURCE, network.source.text)
    world = None
    if network.world:
        tables = _tables(network.world)
        write_arrays(folder / _TABLES, tables)
        world = {name: value for name, value in _fields(network.world).items() if name not in {*tables, "layout"}}
        for name, text in network.world.files.items():
            write_text(folder / _WORLD_FILES / Path(name).name, text)
        world["files"] = list(network.world.files)
    about = {"qnet": __version__, "file": network.source.name, "network": describe(network, overrides)}
    RUN.write(folder, about | more | {"world": world})


def amended(columns: Columns, entries: Mapping[str, Any]) -> Columns:
    """Entries of a `data` block, laid over `columns`. Signals and markers of missing values join those that it has."""
    signals, missing = {**columns.signals, **entries.get("signals", {})}, entries.get("missing", ())
    missing = (*columns.missing, *(missing if isinstance(missing, list | tuple) else [missing]))
    return dataclasses.replace(columns, **{**entries, "signals": signals, "missing": missing})


def elaborate_with_columns(
    source: Source, world: Any, overrides: Mapping[str, Any], supply: Callable[[Columns], Symbols] | None = None
) -> Network:
    """Like `elaborate`, where a mapping for `data.signals` and a list for `data.missing` add to the file's own."""
    overrides = dict(overrides)
    added = {
        name: overrides.pop(f"data.{name}")
        for name, kinds in (("signals", Mapping), ("missing", list | tuple))
        if isinstance(overrides.get(f"data.{name}"), kinds)
    }
    network = elaborate(
        source, world=world, overrides=overrides, supply=supply and (lambda columns: supply(amended(columns, added)))
    )
    for name in added.get("signals", ()):
        if name not in network.symbols.signals:
            advice = did_you_mean(name, network.symbols.signals) or "add it to the file's `signals` line"
            raise fault("unknown-name", f"the file declares no signal `{name}`", file=source.name, help=advice)
    return dataclasses.replace(network, columns=amended(network.columns, added))


def reopen(folder: Path) -> tuple[Network, dict[str, Any]]:
    """The network of a run folder, and its manifest."""
    manifest = RUN.read(folder)
    text = load_source(regular(folder / _SOURCE)).text
    with reading(RUN.manifest(folder)):
        saved = manifest["network"]
        if digest(text) != saved["source_digest"]:
            message = "this file has changed since the run was made, so the weights may not fit it"
            raise fault("run-folder", message, file=folder / _SOURCE, help="undo the change, and train on a copy")
        source, overrides = Source(str(manifest["file"]), text), dict(saved["set"])
        symbols = Symbols(**{kind: tuple(names) for kind, names in saved["symbols"].items()})
        answers, learn = AnswerSettings(**saved["answers"]), LearnSettings(**saved["learn"])
        world = manifest["world"] and _world(folder, manifest["world"], saved["world_digest"])
    network = elaborate_with_columns(source, world, overrides, None if world else lambda _: symbols)
    return dataclasses.replace(network, answers=answers, learn=learn), manifest


def _fields(world: World) -> dict[str, Any]:
    return {field.name: getattr(world, field.name) for field in dataclasses.fields(world)}


def _tables(world: World) -> dict[str, Any]:
    tables = {name: value for name, value in _fields(world).items() if isinstance(value, np.ndarray)}
    return tables | (nested("layout", world.layout._asdict()) if world.layout else {})


def _world(folder: Path, saved: Mapping[str, Any], expected_digest: str) -> World:
    tables = read_arrays(folder / _TABLES)
    if _tables_digest(tables) != expected_digest:
        raise fault("run-folder", "this file is not the world that the run was made with", file=folder / _TABLES)
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}
    fields["files"] = {}
    for name in saved["files"]:
        with reading(path := folder / _WORLD_FILES / Path(name).name):
            fields["files"][name] = regular(path).read_text(encoding="utf-8")
    if layout := within("layout", tables):
        fields["layout"] = Layout(**layout)
    fields |= {name: table for name, table in tables.items() if not name.startswith("layout.")}
    return World(**fields)
