from pathlib import Path

import numpy as np
import pytest
from small_worlds import TIGER, outcomes

from qnet.diagnostics import QnetError
from qnet.worlds.catalog import make_world, read_world
from qnet.worlds.grids import PUBLISHED_MAP


def built(name, *arguments):
    return make_world(name, arguments, Path())


def drive(world, actions):
    """The state that the actions lead to from the start, and what is seen on the way."""
    state, seen = int(world.start.argmax()), []
    for action in actions.split():
        [(state, observation, _, _)] = outcomes(world, state, world.actions.index(action))
        seen.append(world.observations[observation])
    return world.states[state], " ".join(seen)


def test_cycle_and_ring_start_in_their_lit_state():
    assert drive(built("cycle", 3), "tick tick tick tick") == ("1", "off off on off")
    assert drive(built("ring", 5), "previous next next next") == ("2", "off on off off")
    assert built("ring", 5).start_observation == 1


def test_walk_starts_in_the_centre_and_stays_put_at_its_lit_ends():
    assert drive(built("walk", 7), "left left left left right") == ("1", "off off on on off")
    assert drive(built("walk", 7), "right right right right") == ("6", "off off on on")


def test_compass_has_green_at_the_west_end_of_the_top_row():
    world = built("compass", 2)
    assert drive(world, "left left forward right right") == ("r1c0-north", "green white red blue white")
    assert drive(world, "right forward forward") == ("r0c1-east", "white yellow yellow")
    assert len(built("compass", 8).states) == 256


def test_maze_turns_clockwise_and_senses_the_wall_ahead():
    world = built("maze")
    assert len(world.states) == 104
    assert drive(world, "turn turn forward") == ("r5c4-east", "off on on")
    assert drive(world, "forward forward forward forward") == ("r5c0-west", "off off off on")


def test_layout_places_every_state_on_an_open_cell():
    world = built("maze")
    walls, position, heading = world.layout
    assert walls.shape == (6, 6) and not walls[tuple(position.T)].any()
    start = world.start.argmax()
    assert (*position[start], heading[start]) == (5, 4, 3)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n\n" + "".join(f"    {row} \t\n" for row in text.split()) + "\n",
        lambda text: text.strip(),
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(tmp_path, save):
    (tmp_path / "map.txt").write_bytes(save(PUBLISHED_MAP).encode())
    for world in make_world("maze", ["map.txt"], tmp_path), read_world(tmp_path / "map.txt"):
        assert np.array_equal(world.next_state, built("maze").next_state)
        assert np.array_equal(world.start, built("maze").start)
        assert [text.split()[-1] for text in world.files.values()] == ["....<#"]


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("...\n.x.\n", "'x' has no meaning", 2),
        ("...\n\n..\n", "this row has 2 cells, but the first has 3", 3),
        (">.\n.<\n", "more than one start", 1),
        ("##\n", "no open cell", None),
        ("", "no open cell", None),
        (("." * 200 + "\n") * 200, "the limit is 25,000", None),
    ],
)
def test_a_wrong_map_is_refused_with_its_line(tmp_path, text, message, line):
    (tmp_path / "map.txt").write_text(text)
    with pytest.raises(QnetError, match=message) as caught:
        read_world(tmp_path / "map.txt")
    assert caught.value.diagnostics[0].as_json()["line"] == line


def test_a_pomdp_is_known_by_what_it_holds(tmp_path):
    (tmp_path / "tiger.txt").write_text(TIGER)
    assert read_world(tmp_path / "tiger.txt").actions == ("listen", "open")


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ring", [10**12], r"the limit is ring\(100000\)"),
        ("compass", [float("inf")], r"the limit is compass\(158\)"),
        ("rink", [5], "did you mean `ring`"),
        ("maze", [3], "the name of a map"),
        ("maze", ["absent.txt"], "cannot read this file"),
        *[("cycle", wrong, "a whole number from 1") for wrong in ([], [0], [2.5], ["6"], [1, 2], [float("nan")])],
    ],
)
def test_wrong_arguments_are_refused(name, arguments, message):
    with pytest.raises(QnetError, match=message):
        built(name, *arguments)
