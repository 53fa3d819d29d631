"""From what a user names, a file and its options, to a network and the experience that it will learn from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qnet.analysis.checks import check_network
from qnet.diagnostics import Diagnostic, QnetError, Source, fault
from qnet.graph.network import Columns, Network, Symbols
from qnet.language.elaborate import load_source
from qnet.runs.stored import elaborate_with_columns, reopen
from qnet.worlds.world import World

if TYPE_CHECKING:
    from qnet.experience.logs import Log

File = str | os.PathLike[str] | Source
"""A .qnet file, a run folder, or text in memory."""
WorldChoice = str | Path | World | None
Data = Any
"""A log's path, `-` for standard input, a data frame, or a mapping of column names to arrays."""

GYM = "gym:"


@dataclass(frozen=True, eq=False)
class Setup:
    network: Network
    overrides: Mapping[str, Any] = field(default_factory=dict)
    data: Data = None
    log: "Log | None" = None
    gym: str | None = None
    """The id of a Gymnasium environment."""
    deep: bool = True
    """Whether the findings include the slower study of the world, which gives no errors."""

    @cached_property
    def findings(self) -> tuple[Diagnostic, ...]:
        found = check_network(self.network, deep=self.deep)
        return tuple(dict.fromkeys([*found, *(self.log.findings(self.network) if self.log else ())]))

    def reading(self, data: Data) -> "Setup":
        """The same network on a log, whose symbols must be among the network's."""
        if data is None:
            return self
        from qnet.experience.logs import Log

        return replace(self, data=data, log=Log(data, self.network.columns), gym=None)

    def checked(self, *, deep: bool = True) -> "Setup":
        setup = replace(self, deep=deep)
        if any(found.severity == "error" for found in setup.findings):
            raise QnetError(*setup.findings)
        return setup

    @property
    def is_stream(self) -> bool:
        return self.log is not None and self.log.rows is None

    @property
    def stem(self) -> str:
        return Path(self.network.source.name).stem

    @property
    def data_path(self) -> str | None:
        return os.path.abspath(self.data) if isinstance(self.data, str | Path) and self.data != "-" else None


def run_folder(file: File) -> Path | None:
    return Path(file) if not isinstance(file, Source) and os.path.isdir(file) else None


def prepare(
    file: File, world: WorldChoice = None, overrides: Mapping[str, Any] | None = None, data: Data = None
) -> Setup:
    overrides = dict(overrides or {})
    if world is not None and data is not None:
        raise fault("usage", "a log replaces the world, so give a world or data but not both")
    if folder := run_folder(file):
        if world is not None or overrides:
            advice = f"to vary it, start from {folder / 'network.qnet'}"
            raise fault("usage", "a run folder has its own world and settings", file=folder, help=advice)
        network, manifest = reopen(folder)
        return Setup(network, manifest["network"]["set"]).reading(data)
    source = file if isinstance(file, Source) else load_source(os.fspath(file))
    if data is not None:
        return _prepare_with_log(source, overrides, data)
    if isinstance(world, str) and world.startswith(GYM):
        from qnet.experience.gym import Environment

        gym = world.removeprefix(GYM)
        symbols = Environment(gym, 0).symbols
        return Setup(elaborate_with_columns(source, None, overrides, lambda _: symbols), overrides, gym=gym)
    return Setup(elaborate_with_columns(source, world, overrides), overrides)


def _prepare_with_log(source: Source, overrides: Mapping[str, Any], data: Data) -> Setup:
    from qnet.experience.logs import Log

    opened: list[Log] = []

    def supply(columns: Columns) -> Symbols:
        opened.append(Log(data, columns))
        return opened[-1].symbols

    return Setup(elaborate_with_columns(source, None, overrides, supply), overrides, data, opened[-1])
