import numpy as np
import pytest

import qnet
from qnet.analysis.truth import exact_answers
from qnet.reports.bars import LEAP, behind_walls, paint, wall_bars

TREE = "world maze()\nquestion q[path in paths(actions, 5)] { when path; target on }\n"
UP, RIGHT, DOWN, LEFT = (-1, 0), (0, 1), (1, 0), (0, -1)


def network_of(text):
    return qnet.check(qnet.Source("bars.qnet", text)).network


def colours(text, state):
    network = network_of(text)
    answers = exact_answers(network).answers[network.world.states.index(state)]
    return {bar.place: bar.colour(answers) for bar in wall_bars(network)}


def test_exact_answers_draw_the_walls_of_the_map_from_every_state():
    network = network_of(TREE)
    bars, layout, compared = wall_bars(network), network.world.layout, 0
    walls = np.pad(layout.walls, 8, constant_values=True)
    for state, answers in enumerate(exact_answers(network).answers):
        for bar, hidden in zip(bars, behind_walls(bars, answers)):
            down, right = bar.place
            for _ in range(layout.heading[state]):
                down, right = right, -down
            row, column = 2 * (layout.position[state] + 8) + (down, right)
            either_side = walls[row // 2, column // 2] or walls[(row + 1) // 2, (column + 1) // 2]
            if not hidden:
                assert bar.likeliest(answers)[1] == either_side, (network.world.states[state], bar)
                compared += 1
    assert len({bar.place for bar in bars}) == len(bars)
    assert compared > 104 * 10


def test_the_first_picture_of_the_paper():
    drawn = colours(TREE, "r5c4-west")
    assert [drawn[row, 0] for row in (-1, -3, -5, -7, -9)] == ["#ffffff"] * 4 + ["#111111"]
    assert [drawn[side] for side in (LEFT, DOWN, RIGHT)] == ["#111111", "#111111", "#ffffff"]


@pytest.mark.parametrize("target", ["on", "off", "not on", "1 - off"])
def test_bars_follow_meaning_and_not_names(target):
    text = f"""world maze()
        question turn {{ when forward; target {target} }}
        question forward {{ when turn; target turn }}
        question sideways {{ when turn; target {target} }}"""
    assert colours(text, "r0c1-north") == {(-3, 0): "#111111", (0, 3): "#ffffff", RIGHT: "#ffffff"}


@pytest.mark.parametrize(
    "clauses",
    [
        "target on",
        "when {forward: 0.5, turn: 0.5}; target on",
        "when forward; target 0.5 * on",
        "when forward; cumulant on; discount 0.9",
        "when turn; until on; target on",
        "when forward; until on; discount 0.9; target on",
        "when forward; target reward",
    ],
)
def test_other_questions_have_no_bar(clauses):
    assert wall_bars(network_of(f"world maze()\nquestion q {{ {clauses} }}")) == []


def test_doubt_is_grey_and_never_a_third_colour():
    (bar,) = wall_bars(network_of("world maze()\nquestion q { when turn; target on }"))
    assert [bar.colour([chance]) for chance in (-1, 0.5, np.nan, 2)] == ["#ffffff", "#888888", "#888888", "#111111"]
    (bar,) = wall_bars(network_of("world compass(4)\nquestion q[c in [red, yellow]] { when left; target c }"))
    assert bar.colour([0.5, 0.49]) == bar.colour([0.5, 0]) != bar.colour([0, 0.5])


def test_leaps_and_their_compositions_show_the_colours_of_the_compass_world():
    text = """world compass(6)
        let colours = [orange, yellow, red, blue, green]
        question a[m in actions, c in colours] { when m; target c }
        question b[c in colours] { when forward; until not white; target c }
        question d[m in [left, right], c in colours] { when m; target b[c] }
        question e[m in [left, right], c in colours] { when forward; until not white; target d[m, c] }"""
    far = {(-7, 0): "orange", (0, -7): "blue", (0, 7): "yellow", (-6, -7): "green", (-6, 7): "yellow"}
    near = {LEFT: paint("blue"), RIGHT: "#ffffff", (-3, 0): "#ffffff"}
    assert colours(text, "r3c0-north") == {place: paint(name) for place, name in far.items()} | near
    assert (LEAP, 1, LEAP) in [bar.route for bar in wall_bars(network_of(text))]
