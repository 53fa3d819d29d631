"""Worlds by name and from files. A new built-in world is a function and a line of `_SIZED`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qnet.diagnostics import Source, did_you_mean, fault
from qnet.files import read_source
from qnet.worlds.grids import compass, maze, published_maze
from qnet.worlds.pomdp import looks_like_pomdp, parse_pomdp
from qnet.worlds.world import MOST_STATES, World, deterministic_world

MOST_POMDP_BYTES = 32_000_000
MOST_MAP_BYTES = 1_000_000


def cycle(size: int) -> World:
    state = np.arange(size)
    return deterministic_world(f"cycle({size})", {"tick": (state + 1) % size}, state == 0)


def ring(size: int) -> World:
    state = np.arange(size)
    moves = {"next": (state + 1) % size, "previous": (state - 1) % size}
    return deterministic_world(f"ring({size})", moves, state == 0)


def walk(size: int) -> World:
    state = np.arange(size)
    moves = {"left": np.maximum(state - 1, 0), "right": np.minimum(state + 1, size - 1)}
    return deterministic_world(f"walk({size})", moves, (state == 0) | (state == size - 1), start=size // 2)


# Each with its largest size.
_SIZED: dict[str, tuple[Callable[[int], World], int]] = {
    "cycle": (cycle, MOST_STATES),
    "ring": (ring, MOST_STATES),
    "walk": (walk, MOST_STATES),
    "compass": (compass, math.isqrt(MOST_STATES // 4)),
}
WORLD_NAMES = (*_SIZED, "maze")


def make_world(name: str, arguments: Sequence[int | float | str], folder: Path) -> World:
    """The built-in world `name(arguments)`. The path of a map is taken from `folder`."""
    if name not in WORLD_NAMES:
        known = f'the worlds are {", ".join(WORLD_NAMES)}, or a file such as "tiger.POMDP"'
        raise fault("unknown-name", f"there is no world called `{name}`", help=did_you_mean(name, WORLD_NAMES) or known)
    match name, list(arguments):
        case "maze", []:
            return published_maze()
        case "maze", [str(path)]:
            source = read_source(folder / path, most_bytes=MOST_MAP_BYTES)
            return replace(maze(source), name=Path(path).name, files={path: source.text})
        case "maze", _:
            raise fault("world", "`maze` takes nothing, or the name of a map", help='write maze() or maze("map.txt")')
        case _, [int(size) | float(size)] if size >= 1:
            build, largest = _SIZED[name]
            if size > largest:
                raise fault("limit", f"this world is too large: the limit is {name}({largest})")
            if size == int(size):
                return build(int(size))
    raise fault("world", f"`{name}` takes one size, a whole number from 1", help=f"write {name}(8), for example")


def read_world(path: Path, folder: Path = Path()) -> World:
    """The world in a .POMDP file or a map in `folder`. A file with another suffix is told by what it holds."""
    source = read_source(folder / path, most_bytes=MOST_POMDP_BYTES)
    world = parse_pomdp(source) if path.suffix.lower() == ".pomdp" or looks_like_pomdp(source) else _map(source)
    return replace(world, name=path.name, files={str(path): source.text})


def _map(source: Source) -> World:
    if len(source.text) > MOST_MAP_BYTES:
        raise fault("limit", f"this file is larger than a map's limit of {MOST_MAP_BYTES:,} bytes", file=source.name)
    return maze(source)
