import random

import numpy as np
import pytest
from small_worlds import TIGER, outcomes, pomdp

from qnet.diagnostics import QnetError
from qnet.worlds.catalog import read_world
from qnet.worlds.rules import ANY, Rules

HEAD = "states: x y z\nactions: go\nobservations: dark light\n"
BODY = "T: go identity\nO: go uniform\n"


def tables(world):
    return [outcomes(world, s, a) for s in range(len(world.states)) for a in range(len(world.actions))]


def test_outcomes_join_moves_observations_and_rewards():
    world = pomdp(TIGER)
    assert outcomes(world, 1, 0) == [(1, 0, 0.15, -1), (1, 1, 0.85, -1)]
    assert outcomes(world, 0, 1) == [(s, o, 0.25, -100) for s in (0, 1) for o in (0, 1)]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", " "),
        lambda text: text.replace(" ", "\n"),
        lambda text: text.replace(":", " : ").replace("\n", " # states: 7\n"),
        lambda text: text.replace("T:", "t:").replace("states", "States").replace("uniform", "UNIFORM"),
        lambda text: text.replace("* -1\n", "* : -1e0\n").replace("0.85", "+.85"),
        lambda text: text.replace("T: listen", "T: 0").replace(": right :", ": 1 :"),
        lambda text: text.replace("T: open uniform", "T: open : * reset"),
        lambda text: text.replace("T: open uniform", "T: * : * : * 0.5 T: listen : 0 1 0 T: listen : 1 0 1"),
        lambda text: text.replace("R: open : left : * : * -100", "R: open : left -100 -100 -100 -100"),
        lambda text: text.replace("R: open : left : * : * -100", "R: open : left : * -100 -100"),
        lambda text: text.replace("states: left right", "") + "states: left right discount: 0.9 values: rewards",
    ],
)
def test_other_spellings_give_the_same_world(change):
    assert tables(pomdp(change(TIGER))) == tables(pomdp(TIGER))


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: 0.5 0 0.5", [1, 0, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: 0.333333 0.333333 0.333333", [1, 1, 1]),
        ("start: y", [0, 1, 0]),
        ("start: 0", [1, 0, 0]),
        ("start: x 2", [1, 0, 1]),
        ("start include: 0 1", [1, 1, 0]),
        ("start exclude: x", [0, 1, 1]),
        ("start: x start include: z", [0, 0, 1]),
    ],
)
def test_forms_of_start(start, expected):
    assert pomdp(f"{HEAD}{start}\n{BODY}").start == pytest.approx(np.divide(expected, sum(expected)))


def test_costs_are_negative_rewards():
    assert set(pomdp(f"values: cost\n{HEAD}{BODY}R: * : * : * : * 3").reward) == {-3}


def test_an_observation_may_depend_on_the_state_before():
    world = pomdp(f"{HEAD}T: go : * : x 1\nO: * : * 1 0\nOO: go : y : x 0 1")
    assert [outcomes(world, state, 0)[0][1] for state in range(3)] == [0, 1, 0]


def test_names_may_be_keywords_or_numbers():
    world = pomdp("states: T start states\nactions: O\nobservations: 1 0\nT: O : * : states 1\nO: O : states : 0 1\n")
    assert outcomes(world, 0, 0) == [(2, 1, 1, 0)]


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        (HEAD + BODY + "T: go : y : x 0.5", "action `go` from state `y` sum to 1.5", 6),
        (HEAD + BODY + "O: go : z : dark 0", "action `go` into state `z` sum to 0.5", 6),
        (HEAD + "T: go : * : x 1\nO: go uniform\nO: go : z 0.2 0.2", "into state `z` sum to 0.4", 6),
        (HEAD + "O: go uniform", "no transition probabilities for action `go` from state `x`", None),
        (HEAD + "T: go identity", "no observation probabilities", None),
        (HEAD + "T: goo identity", "did you mean `go`", 4),
        (HEAD + "T: go : 3 : 0 1", "a number from 0 to 2", 4),
        (HEAD + "T: go : x\n0.5 0.5\nO: go uniform", "expected the 3 numbers of a row, but found `O`", 6),
        (HEAD + "T: go : x\n1 0 0 0", "too many numbers", 5),
        (HEAD + "T: go : x 0,5 0,5 0", "decimals with a point", 4),
        (HEAD + "T: go : x -1 1 1", "from 0 to 1", 4),
        (HEAD + BODY + "R: * : * : * : * nan", "expected a reward", 6),
        (HEAD + BODY + "R: * : * : * : * 1e999", "expected a reward", 6),
        (HEAD + "T: go :", "the end of the file", 4),
        (HEAD + "start: 0.5 0.5", "2 probabilities, but there are 3 states", 4),
        (HEAD + "start: 0.5 0.4 0", "sum to 0.9", 4),
        (HEAD + "start: 1 1 0", "sum to 2", 4),
        (HEAD + "start exclude: *", "no state to start in", 4),
        (HEAD + "T: go reset\nstart: x", "before any `reset`", 5),
        (HEAD + "states: 3", "declared twice", 4),
        (HEAD + "start: x\n" * 101, "at most 100 times", 104),
        ("states: a, b", "only spaces between names", 1),
        ("states: a b a", "among the states twice", 1),
        ("states: 2 a b", "a count or names, not both", 1),
        ("states: 2 actions: 1", "does not declare its observations", None),
        ("states: 999999999", "at most 100,000 states", 1),
        ("states: " + "9" * 5000, "at most 100,000 states", 1),
        ("states: 100000 actions: 10000 observations: 1", "limit of 5,000,000", None),
        ("states: 50000 actions: 2 observations: 1 T: * uniform", "limit of 5,000,000", None),
        ("states: 1000 actions: 2 observations: 100 T: * uniform O: * uniform", "limit of 5,000,000", None),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(text, message, line):
    with pytest.raises(QnetError, match=message) as caught:
        pomdp(text)
    assert caught.value.diagnostics[0].as_json()["line"] == line


@pytest.mark.parametrize("seed", range(30))
def test_rules_agree_with_a_dense_table(seed):
    generator, shape = random.Random(seed), (2, 3, 4)
    rules, dense = Rules(shape), np.zeros(shape)
    for place in range(generator.randrange(12)):
        cell = tuple(generator.choice([ANY, generator.randrange(size)]) for size in shape)
        rules.write(cell, value := generator.choice([0, place + 1]), place)
        dense[tuple(slice(None) if index == ANY else index for index in cell)] = value
    support = rules.support((0, 1, 2), 100)
    found = np.zeros(shape)
    found[support] = rules.read(*support)
    assert np.array_equal(found, dense)


def test_public_models(public_data):
    folder = public_data / "pomdp"
    with pytest.raises(QnetError, match=r"sum to 1\.1, not 1(.|\n)*multistart\.POMDP:41"):
        read_world(folder / "parr95.multistart.POMDP")
    worlds = {path.stem: read_world(path) for path in folder.iterdir() if "multistart" not in path.name}
    assert len(worlds["tag_avoid"].states) == 870
    assert outcomes(worlds["floatreset"], 0, 1) == [(0, 1, 1, 0)]
    assert outcomes(worlds["floatreset"], 2, 1) == [(0, 0, 1, 2)]
    for dialect in "tiger.reset", "tiger.symbolic":
        assert np.concatenate(tables(worlds[dialect])) == pytest.approx(np.concatenate(tables(worlds["tiger.95"])))
