"""Damaged .POMDP files and maps are read as a sound world, or refused by name."""

import numpy as np
import pytest
from fuzzing import SCALE, capped, damaged, draws
from small_worlds import TIGER

from qnet.diagnostics import QnetError, Source
from qnet.worlds.grids import PUBLISHED_MAP, maze
from qnet.worlds.pomdp import parse_pomdp

COUNTED = """discount: 0.9
values: cost
states: 3 actions: 2 observations: 2
start include: 0 2
T: * : * reset
T: 0 : 1 : * 0
T: 0 : 1 : 2 1.0
O: * uniform
OO: 1 : 0 : * 0.25 0.75
R: 0 : * : 2 -1 1e2
"""
ODD = ["\n", "\r", "\0", "\t", " ", "#", "é", "💡", "٣", "²", "\u2028", "\x1c", "\ufeff"]
WORDS = ["start:", "include", "exclude", "reset", "identity", "uniform", "OO:", "values:", "*", ":", "-", ","]
WORDS += ["0", "1", "0.5", "1e400", "1e308", "nan", "1e-320", "2000", "100000", "9" * 5000]


@pytest.mark.parametrize(
    ("parse", "texts", "words"),
    [
        (parse_pomdp, [TIGER, COUNTED], ODD + WORDS),
        (maze, [PUBLISHED_MAP, "^", ".#\n#v"], [*ODD, *".#^>v<", "." * 30000]),
    ],
    ids=["pomdp", "map"],
)
def test_damaged_worlds(parse, texts, words):
    read = 0
    for rng in draws(1000):
        text = damaged(rng, rng.choice(texts), words)
        with capped(text):
            try:
                world = parse(Source("damaged.txt", text))
            except QnetError as error:
                assert "damaged.txt" in str(error)
            else:
                read += 1
                assert np.allclose(np.add.reduceat(world.probability, world.offsets[:-1]), 1)
                assert world.start.sum() == pytest.approx(1) and np.isfinite(world.reward).all()
    assert read > 50 * SCALE
