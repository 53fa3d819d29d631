"""Ranges of typical questions, and valid files that come close to a fault. The faults are in tests/wrong."""

from math import inf
from pathlib import Path

import pytest

from qnet.analysis.checks import check_network
from qnet.analysis.ranges import answer_ranges
from qnet.diagnostics import Source
from qnet.language.elaborate import elaborate

RING, COMPASS, ARM = "world ring(5)\n", "world compass(4)\n", "signals angle, torque\n"
WRONG = Path(__file__).parent.parent / "wrong"


def network_of(text):
    return elaborate(Source("test.qnet", text))


def codes(text):
    return [finding.code for finding in check_network(network_of(text), deep=False)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (RING + "question q { when [next, next, previous]; target on }", (0, 1)),
        (RING + "question p { target on }\nquestion q { when next; target off * p }", (0, 1)),
        (RING + "question p { target on }\nquestion q { target on * p + off * (1 - p) }", (0, 1)),
        (RING + "question q { cumulant on; discount 0.9 }", (0, 10)),
        (RING + "question q { cumulant 0.1 * on; discount 0.9 }", (0, 1)),
        (RING + "question q { cumulant (1 - 0.99999) * on; discount 0.99999 }", (0, 1)),
        (RING + "question q { cumulant on; until 0.25 }", (0, 4)),
        (RING + "question q { target on + 0.9 * q }", (0, 10)),
        (RING + "question q { target on + 0.9999 * q }", (0, 10_000)),
        (RING + "question q { target q + 0.1 * (on - q) }", (0, 1)),
        (RING + "question q { target if on then 1 else 0.99 * q }", (0, 1)),
        (RING + "question q { target on - prev(on) }", (-1, 1)),
        (RING + "question q { target 20 + on + off }", (21, 21)),
        (RING + "question q { cumulant 1; until on }", (1, inf)),
        (RING + "question q { cumulant -off; until on }", (-inf, 0)),
        (RING + "question q { cumulant action == next; until action == next }", (0, 1)),
        (COMPASS + "question q { when forward; until not white; target red }", (0, 1)),
        (COMPASS + "question q { when forward; cumulant red; until red }", (0, 1)),
        (COMPASS + "question q { when forward; cumulant red; until not white; discount 0.9 }", (0, 1)),
        (COMPASS + "question q { target sum(o for o in observations if o != white) }", (0, 1)),
        (ARM + "question q { until abs(angle) > 1.2; discount 0.99; target 1 }", (0, 1)),
        (ARM + "question q { cumulant angle > 1; until angle > 1 }", (0, 1)),
        (ARM + "question q { cumulant angle > 1; until angle > 2 }", (0, inf)),
        (ARM + "question q { cumulant 0.1 * torque; discount 0.9 }", (-inf, inf)),
        (ARM + "question q { target torque ** 2 }", (0, inf)),
        (ARM + "question q { target tanh(torque) }", (-1, 1)),
        (ARM + "question q { target reward }", (-inf, inf)),
        # An episode of a log can end, and then every answer is 0.
        (ARM + "question p { target 5 }\nquestion q { target p }", (0, 5)),
    ],
)
def test_range(text, expected):
    network = network_of(text)
    assert tuple(side[network.positions["q"]] for side in answer_ranges(network)) == expected


def test_a_world_bounds_its_reward(public_data):
    source = Source("test.qnet", "question q { cumulant reward; discount 0.5 }")
    low, high = answer_ranges(elaborate(source, world=public_data / "pomdp" / "tiger.95.POMDP"))
    assert (low[0], high[0]) == (-200, 20)


@pytest.mark.parametrize(
    "text",
    [
        RING + "question v { target on + 0.999 * v }",
        RING + "question v { target on + 0.9 * prev(v) }",
        RING + "question v { target on + 0.5 * tanh(v) + 0.4 * abs(v) }",
        RING + "question v { target 0.5 * on + 0.2 * v * v }",
        RING + "question a { cumulant on + 0.04 * b; discount 0.95 }\nquestion b { cumulant 0.04 * a; discount 0.95 }",
        # One row is above 1, but the spectral radius is not.
        RING + "question a { target on + 3 * b }\nquestion b { target 0.3 * a }",
        RING + "question a { until on; discount 0.9; target b }\nquestion b { target on + 0.5 * a }",
        RING + "question q[a in actions] { when a; target on + 0.9 * max(q[next], q[previous]) }",
        RING + "question q[o in observations] { target o + 0.9 * (on * q[on] + off * q[off]) }",
        RING + "question a { until b > 0.5; target on }\nquestion b { target a }",
        RING + "question a { when if a > 0.5 then next else previous; target on }",
        RING + "question one { target 1 }\nquestion two { target one }",
        RING + "question both[a in observations, b in observations] { target a * b }",
        RING + "question paid { target reward }",
        RING + "question wait { when next; cumulant 1; until on }",
        COMPASS + "question q { when forward; cumulant red; until red }",
        COMPASS + "behaviour { forward: 0.5, left: 0.5 }\nquestion q { when { left: 1, right: 0 }; target red }",
        "world maze()\nbehaviour if on then turn else { forward: 0.5, turn: 0.5 }\n"
        "question q { when if on then turn else forward; target on }",
        "actions a, b\nobservations x, y\nquestion q { when b; target x }",
        RING + "question q { cumulant 0.3 * on; discount 0.7 }\nanswers { activation logistic }",
        RING + "question q { cumulant on; discount 0.7 }\nlearn td",
    ],
)
def test_near_misses_are_accepted(text):
    assert codes(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "question a { cumulant 0.001 * (on + b); discount 0.999 }\nquestion b { target a }",
        "question a { until on; target b }\nquestion b { until off; target on * a + off }",
        "question a { target on + 3 * b }\nquestion b { target 0.34 * a }",
        "question v { target on + 0.3 * v * v }",
        "question v { target on - 1.1 * v }",
        "question a { target on + a }\nquestion fine { target on + 0.5 * fine }",
    ],
)
def test_loops_just_past_the_limit_are_refused(text):
    assert codes(RING + text) == ["cycle"]


@pytest.mark.parametrize(
    "name", ["cycle_of_cumulants", "ungrounded_loop", "unbounded_sum", "uncovered_action", "range_below_zero"]
)
def test_allow_waives_only_its_check(name):
    text, code = (WRONG / f"{name}.qnet").read_text(), name.partition("_")[0]
    assert codes(f"{text}allow {code}") == []
    assert codes(f"{text}allow {'range' if code == 'cycle' else 'cycle'}") == [code]


def test_a_mode_covers_only_where_it_can_run():
    behaviour = "world maze()\nbehaviour if on then turn else { forward until STOP: 0.5, turn: 0.5 }\n"
    question = "question q { when forward; target on }"
    assert codes(behaviour.replace("STOP", "on") + question) == ["uncovered"]
    assert codes(behaviour.replace("STOP", "0.5") + question) == []


def test_many_faulty_declarations_are_counted():
    found = check_network(network_of(RING + "\n".join(f"question q{i} {{ target {i + 1} * 0 }}" for i in range(80))))
    assert len(found) == 50
    assert "30 more findings" in found[-1].notes[-1]


def test_deep_adds_the_study_of_the_world():
    network = network_of("world cycle(6)\nquestion q { target on }\nlearn td")
    assert "insufficient" in [finding.code for finding in check_network(network)]
    assert check_network(network, deep=False) == []


def test_a_loop_that_cannot_be_reached_is_not_unbounded():
    text = "world compass(3)\nquestion q { when left; cumulant 1; until orange }\n"
    assert codes(text) == ["unbounded"]
    assert codes(text + "behaviour {left: 0.5, right: 0.5}") == []
