import itertools

import numpy as np
import pytest
from small_worlds import TIGER, TREE, network, noisy_world, outcomes, pomdp

import qnet
from qnet.analysis import recursion, truth
from qnet.analysis.truth import exact_answers, unbounded_questions
from qnet.diagnostics import QnetError, Source
from qnet.graph.expressions import evaluate

MIXED = """
question next { when a; target on }
question both { when [a, b]; target on * next }
question gain { cumulant reward; discount 0.6 }
question option { when { a: 0.3, b: 0.7 }; until if on then 1 else 0.3; cumulant 1; target 2 * next - 1 }
question itself { target on + 0.5 * itself }
question ping { when b; cumulant 0.2 * pong + on; discount 0.4 }
question pong { when a; target (if on then 0.5 * ping else -0.4 * pong) + (action == a) }
question change { when b; target next - prev(next) }
question echo { when a; target on + 0.3 * prev(echo) }
"""
RECALLING = """
question reflex { when if on then a else b; cumulant on * prev(off); discount 0.5 }
question drift { cumulant reflex; discount 0.5 }
"""
BEHAVIOURS = [
    "",
    "behaviour { a: 0.8, b: 0.2 }",
    "behaviour if on then { a: 0.9, b: 0.1 } else { a: 0.2, b: 0.8 }",
    "behaviour { a until on: 0.3, a: 0.2, b: 0.5 }",
]


def value_iteration(net, sweeps=80):
    """[state, last observation, mode, question], by the defining recursion from zero."""
    world, behaviour = net.world, net.behaviour
    modes = len(behaviour.act)
    shape = len(world.states), len(world.observations), modes
    rows = [
        (s, o, m, a, *outcome, m2)
        for s, o, m, a, m2 in itertools.product(*map(range, (*shape, len(world.actions), modes)))
        for outcome in outcomes(world, s, a)
    ]
    s, o, m, a, s2, o2, chance, reward, m2 = map(np.array, zip(*rows))
    chance = chance * (behaviour.stop[m, o2] * behaviour.pick[o2, m2] + (1 - behaviour.stop[m, o2]) * (m == m2))
    y = np.zeros((*shape, len(net.questions)))

    def read(leaf):
        if "answer" in leaf.op:
            return y[s2, o2, m2, leaf.value] if leaf.op == "answer" else y[s, o, m, leaf.value]
        events = {"action": a, "observation": o2, "previous_observation": o}
        return reward if leaf.op == "reward" else events[leaf.op] == leaf.value

    for _ in range(sweeps):
        new = np.zeros_like(y)
        for k, q in enumerate(net.questions):
            policy = (
                sum((a == b) * evaluate(p, read) for b, p in enumerate(q.when)) if q.when else behaviour.act[m, o, a]
            )
            c, z, beta, gamma = (evaluate(expr, read) for expr in (q.cumulant, q.target, q.until, q.discount))
            np.add.at(new[..., k], (s, o, m), policy * chance * (c + beta * z + (1 - beta) * gamma * y[s2, o2, m2, k]))
        y = new
    return y


def answers(text, world=None):
    net = network(text, world)
    found = exact_answers(net).answers
    return {name: found[:, position] for name, position in net.positions.items()}


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
@pytest.mark.parametrize("questions", [MIXED, MIXED + RECALLING])
@pytest.mark.parametrize("seed", range(2))
def test_answers_agree_with_value_iteration(seed, questions, behaviour):
    net = network(questions + behaviour, noisy_world(seed))
    found, expected = exact_answers(net), value_iteration(net)
    for state, seen in set(zip(net.world.next_state, net.world.observation)):
        rows = np.broadcast_to(found.index, expected.shape[:3])[state, seen]
        assert found.answers[rows] == pytest.approx(expected[state, seen], abs=1e-9)


def test_sparse_and_iterated_solves_agree_with_the_dense_one(monkeypatch):
    net = network(MIXED, noisy_world(5, states=9))
    dense = exact_answers(net).answers
    for name in "_DENSE_SIZE", "_ITERATED_SIZE":
        monkeypatch.setattr(recursion, name, 0)
        assert exact_answers(net).answers == pytest.approx(dense, abs=1e-11)


def test_trees_tell_apart_the_published_numbers_of_maze_states():
    found = [exact_answers(network("world maze()\n" + TREE.format(depth))).answers for depth in range(1, 6)]
    assert [len(np.unique(each, axis=0)) for each in found] == [4, 27, 74, 98, 104]


@pytest.mark.parametrize("size", [4, 12])
def test_a_singular_system_gives_zero_where_nothing_is_ever_paid(size):
    found = answers(f"world compass({size})\nquestion q {{ when forward; cumulant red; until red }}")
    assert found["q"] == pytest.approx(np.tile([0, 0, 1, 0], size**2), abs=1e-12)


def test_the_time_to_the_end_of_a_walk_is_quadratic():
    inner = np.arange(1, 700)
    found = answers("world walk(701)\nquestion time { cumulant 1; until on }")
    assert found["time"][inner] == pytest.approx(inner * (700 - inner))


def test_unbounded_returns_are_named():
    net = network("""
        world compass(3)
        question fine { when forward; cumulant red; until red }
        question endless { when forward; cumulant 1; until red }
        question built_on_it { when left; target endless }
        question inexact { when forward; cumulant max(fine, built_on_it); until red }
    """)
    assert unbounded_questions(net) == [net.positions["endless"]]
    with pytest.raises(QnetError, match="`q` has no exact answer: its return is unbounded"):
        answers("world compass(3)\nquestion q { when forward; cumulant 1; until red }")


def test_a_return_may_be_unbounded_where_no_actions_lead():
    world = pomdp("states: 3 actions: go observations: off on start: 0 T: go 0 1 0 1 0 0 0 0 1 O: go 0 1 1 0 1 0")
    text = "question wait { cumulant 1; until on }\nquestion then_ { target wait }\nquestion dark { target off }"
    found = qnet.truth(Source("", text), world=world).as_json()["answers"]
    assert found == {"wait": [2, 1, None], "then_": [1, 2, None], "dark": [1, 0, 1]}
    assert np.isfinite(exact_answers(network(text, world)).answers).all()


def test_a_loop_is_solved_only_if_it_contracts():
    loop = "world cycle(3)\nquestion p {{ target on + 4 * q }}\nquestion q {{ target {} * p }}"
    assert answers(loop.format(0.125))["p"] == pytest.approx(np.array([4, 2, 8]) / 7)
    with pytest.raises(QnetError, match="unbounded"):
        answers(loop.format(0.3))


def test_rows_are_states_unless_more_matters():
    reflex = "question q { when if on then next else previous; target on }"
    assert exact_answers(network("world ring(3)\n" + reflex)).states == ("0", "1", "2")
    assert answers("world ring(3)\n" + reflex)["q"].tolist() == [0, 1, 0]
    tiger = pomdp(TIGER)
    assert (
        exact_answers(network("question q { target prev(growl_left) + prev(growl_right) }", tiger)).states
        == tiger.states
    )
    found = exact_answers(network("question q { target prev(growl_left) }", tiger))
    assert found.states[:2] == ("left, saw growl_left", "left, saw growl_right")
    assert found.answers[:2, 0] == pytest.approx([1, 0])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("question q { target max(p, on) }", "`target` is not affine"),
        ("question q { cumulant p * p; discount 0.5 }", "`cumulant` is not affine"),
        ("question q { until p > 0.5; target on }", "`until` reads an answer"),
        ("question q { when if p > 0.5 then a else b; target on }", "`when` reads an answer"),
        ("question q { target on * prev(p) }", "scales a previous answer"),
        ("question q { target reward / on }", "not a finite number"),
        ("question q { when b; target p }\n" + BEHAVIOURS[-1], "hidden modes"),
    ],
)
def test_what_has_no_exact_answer_says_why(text, reason):
    with pytest.raises(QnetError, match=reason) as caught:
        answers("question p { target on }\n" + text, noisy_world(0))
    [found] = caught.value.diagnostics
    assert (found.code, found.labels[0].span.line) == ("no-exact-answers", 2)


def test_refusal_without_a_world_and_past_the_budget(monkeypatch):
    with pytest.raises(QnetError, match="need a finite world"):
        answers("observations on\nquestion q { target on }")
    with pytest.raises(QnetError, match=r"2,046 questions in 100,000 states take 1\.6 GB"):
        answers("world ring(100000)\n" + TREE.format(10))
    monkeypatch.setattr(truth, "MOST_TRANSITIONS", 9)
    with pytest.raises(QnetError, match="a table of 10 entries"):
        answers("world ring(5)\n" + TREE.format(1))
