from pathlib import Path

import numpy as np
import pytest
from small_worlds import TIGER, certain_world, network, noisy_world, pomdp

from qnet.analysis.checks import check_network
from qnet.analysis.core_tests import core_tests
from qnet.analysis.suggest import suggest_source
from qnet.analysis.truth import exact_answers
from qnet.diagnostics import QnetError
from qnet.worlds.catalog import make_world, read_world


def suggested(world):
    net = network(suggest_source(world), world)
    assert {finding.code for finding in check_network(net)} <= {"constant", "redundant"}
    assert all(question.declared for question in net.questions)
    return net


def test_the_maze_needs_fewer_questions_than_the_full_tree():
    net = suggested(make_world("maze", [], Path()))
    assert len(net.questions) < 50
    assert len(np.unique(exact_answers(net).answers, axis=0)) == 104


@pytest.mark.parametrize(("name", "size"), [("cycle", 1), ("cycle", 10), ("ring", 8), ("walk", 7), ("compass", 4)])
def test_built_in_worlds(name, size):
    world = make_world(name, [size], Path())
    assert len(suggested(world).questions) <= len(world.states) + 2
    assert network(suggest_source(world)).world.states == world.states


@pytest.mark.parametrize("seed", range(12))
def test_random_worlds(seed):
    assert suggested(certain_world(seed)).questions
    assert np.linalg.matrix_rank(exact_answers(suggested(noisy_world(seed))).answers) == 4


def test_awkward_names_and_paths_survive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = TIGER.replace("listen", "if").replace("open", 'say-"hi"').replace("growl_left", "test1")
    path = tmp_path / "a tiger.POMDP"
    path.write_text(text)
    (tmp_path / "map.txt").write_text("..\n.#\n")
    for world in read_world(path), read_world(tmp_path / "map.txt"), make_world("maze", ["map.txt"], tmp_path):
        net = network(suggest_source(world, world.name))
        assert net.world.actions == world.actions
        assert all(finding.severity == "note" for finding in check_network(net))
    assert suggested(pomdp("states: 2 actions: path observations: 3 start: 0 T: * 0 1 1 0 O: * 1 0 0 0 0 1"))


def test_core_tests_number_the_linear_dimension(public_data):
    dimensions = {"tiger.95": 2, "paint.95": 2, "floatreset": 5, "cheese.95": 11, "shuttle.95": 7, "4x3.95": 10}
    for name, dimension in dimensions.items():
        world = read_world(public_data / "pomdp" / f"{name}.POMDP")
        tests = core_tests(world, np.arange(len(world.next_state)))
        assert len(tests) + 1 == dimension
        answers = exact_answers(suggested(world)).answers
        assert np.linalg.matrix_rank(answers, tol=1e-9) == dimension
        assert all(np.isclose(answers.T, test.chances).all(axis=1).any() for test in tests)


def test_a_huge_world_is_refused():
    with pytest.raises(QnetError, match="too large to suggest"):
        suggest_source(make_world("ring", [5000], Path()))
