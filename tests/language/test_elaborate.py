from pathlib import Path

import numpy as np
import pytest

from qnet.analysis.checks import check_network
from qnet.analysis.truth import exact_answers
from qnet.diagnostics import QnetError, Source
from qnet.editor.formatter import format_source
from qnet.graph.expressions import ONE, ZERO, constant, evaluate, leaf, leaves
from qnet.graph.network import Columns, Symbols
from qnet.language.elaborate import elaborate, load_source
from qnet.language.expand import expanded_source, expression_text

EXAMPLES = Path(__file__).parents[2] / "examples"
RING = "world ring(5)\n"


def network_of(text, **options):
    return elaborate(Source("test.qnet", text), **options)


def example(name, **options):
    return elaborate(load_source(EXAMPLES / f"{name}.qnet"), **options)


def targets(network):
    return {question.name: expression_text(question.target, network) for question in network.questions}


@pytest.mark.parametrize(
    ("name", "count"), [("ring", 14), ("cycle", 5), ("compass", 40), ("arm", 4), ("maze", 62), ("compass_64", 69)]
)
def test_examples_have_their_sizes(name, count):
    assert len(example(name).questions) == count


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.qnet")), ids=lambda path: path.stem)
def test_examples_pass_the_checks_and_survive_expansion(path):
    network = example(path.stem, world=EXAMPLES / "rooms.txt" if path.stem == "any" else None)
    assert [found for found in check_network(network, deep=False) if found.severity == "error"] == []
    expanded = expanded_source(network)
    assert format_source(Source("", expanded)) == expanded
    again = network_of(expanded)
    assert [question[:9] for question in again.questions] == [question[:9] for question in network.questions]
    for part in ("symbols", "answers", "learn", "columns", "allowed"):
        assert getattr(again, part) == getattr(network, part)
    for table in ("pick", "act", "stop"):
        np.testing.assert_allclose(getattr(again.behaviour, table), getattr(network.behaviour, table))


def test_chains_share_links_with_each_other_and_with_declared_questions():
    network = network_of(
        RING
        + """question far { when [next, next, previous, next]; target on }
        question two { when previous; target twin }
        question one { when next; target on }
        question twin { when next; target on }
        question other { when [previous, next]; target two }"""
    )
    assert targets(network) == {
        "far": '"on after [next, previous, next]"',
        "two": "twin",
        "one": "on",
        "twin": "on",
        "other": '"on after [next, previous, next]"',
        "on after [next, previous, next]": "two",
    }


def test_outputs_may_lean_on_the_state_but_not_the_reverse():
    network = network_of(
        RING
        + """output question soon { after 1; target on }
        output question late { after 4; target on }
        question middle { after 2; target on }"""
    )
    assert [(q.name, q.output, q.declared) for q in network.questions] == [
        ("middle", False, True),
        ("on after 1", False, False),
        ("soon", True, True),
        ("late", True, True),
        ("on after 3", True, False),
    ]
    assert targets(network)["late"] == '"on after 3"' and targets(network)["on after 3"] == "middle"


def test_long_chains_of_links_and_lets_need_no_recursion():
    lets = "".join(f"let x{i} = x{i + 1} + 1\n" for i in range(3000)) + "let x3000 = 17000\n"
    assert len(network_of(RING + lets + "question q[k in 1..x0] { after k; target on }").questions) == 20_000
    assert len(network_of(RING + "output question q { after 100000; target on }").questions) == 100_000


def test_work_done_once_is_not_charged_to_every_member():
    text = "let big = sum(i for i in 1..60000)\n"
    text += "question q[k in 1..5000] { target on * k / big; until mean(1 / i for i in 1..60000) }"
    assert len(network_of(RING + text).questions) == 5000


def test_psr_tests_match_products_of_the_models_matrices():
    network = example("boiler", overrides={"depth": 3})
    run, descale = [[0.8, 0.2, 0], [0, 0.7, 0.3], [0, 0, 1]], [[1, 0, 0], [0.9, 0.1, 0], [0.2, 0.6, 0.2]]
    knocking = np.diag([0.05, 0.5, 0.9])
    expected = run @ knocking @ descale @ (np.eye(3) - knocking) @ run @ knocking @ np.ones(3)
    position = network.positions["test[[[run, knocking], [descale, steady], [run, knocking]]]"]
    np.testing.assert_allclose(exact_answers(network).answers[:, position], expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2 ** 2 + 2 ** -1 * 3 + 2 ** 3 ** 2", 509.5),
        ("7 // 2 + 7 % 4 + 1_000 + .5e1", 1011),
        ("(1 < 2 <= 2) + (3 in 1..2) + (next not in [previous]) + (0.1 + 0.2 == 0.3)", 3),
        ("sum(i * j for i in 1..3 for j in 1..i if j != 2)", 15),
        ("product(2..4) + mean([1, 2]) + min(3, 1) + max(1..4) + clip(7, 0, 5)", 35.5),
        ("len(paths(actions, 3)) + len(paths(actions, 0, 1)) + len([1] * 3 + [2])", 21),
        ("(1..9)[2:-1][-1] + reverse([1, 2])[0] + ceil(0.2) + round(2.5)", 14),
        ("if [] == [] or 1 / 0 then 1 else [][0]", 1),
        ("all(k > 0 for k in 1..3) + any([]) + (not 3)", 1),
    ],
)
def test_what_is_known_before_the_run_is_worked_out(text, expected):
    assert network_of(f"{RING}question q {{ target {text} }}").questions[0].target == constant(expected)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("not x", lambda x, y: x == 0),
        ("x and y", lambda x, y: (x != 0) & (y != 0)),
        ("x or not y", lambda x, y: (x != 0) | (y == 0)),
        ("x == y", lambda x, y: x == y),
        ("sum(s for s in signals if s != x)", lambda x, y: y),
        ("if x then y % 2 else -1 < y < 1", lambda x, y: np.where(x != 0, y % 2, abs(y) < 1)),
    ],
)
def test_any_number_but_zero_is_true(text, meaning):
    signals = np.meshgrid([-2, 0, 0.5, 1], [-2, 0, 0.5, 3])
    target = network_of(f"signals x, y\nquestion q {{ target {text} }}").questions[0].target
    np.testing.assert_allclose(evaluate(target, lambda found: signals[found.value]), meaning(*signals))


def test_a_probability_that_only_the_run_can_tell_is_clipped():
    until = network_of("signals x\nquestion q { until x / 2; target 1 }").questions[0].until
    np.testing.assert_allclose(evaluate(until, lambda _: [-1, 1, 5]), [0, 0.5, 1])


def test_when_reads_the_step_before():
    network = network_of(
        RING + "question p { target on }\nquestion q { when if on or p > 0.5 then next else previous; target on }"
    )
    read = {found.op for chance in network.questions[1].when for found in leaves(chance)}
    assert read == {"constant", "previous_observation", "previous_answer"}


def test_a_symbol_can_be_both_an_action_and_an_observation():
    text = 'actions "a-1", b\nobservations b, "a-1"\nquestion q[s in actions] { when s; target s * (action == s) }'
    first = network_of(text).questions[0]
    assert (first.name, first.when) == ('q["a-1"]', (ONE, ZERO))
    assert first.target.args == (leaf("observation", 1), leaf("action", 0))


def test_keywords_are_names_elsewhere_and_lines_may_break():
    text = "\ufeffquestion data\r\n{\r\n when {\r\n when: 0.5\r\n until: 0.5\r\n }\r\n"
    text += " target if target\r\n then 1\r\n else 2 +\r\n 3 }\r\n"
    network = network_of(text + "actions when, until; observations target, world")
    assert targets(network) == {"data": "if target then 1 else 5"}


def test_the_leap_behaviour_has_two_modes():
    behaviour = example("compass_expert").behaviour
    white = np.array(example("compass_expert").symbols.observations) == "white"
    np.testing.assert_allclose(behaviour.pick, [[0.9, 0.1]] * 6)
    np.testing.assert_allclose(behaviour.act, [[[0.6, 0.2, 0.2]] * 6, [[1, 0, 0]] * 6])
    np.testing.assert_allclose(behaviour.stop, [np.ones(6), ~white])


def test_a_behaviour_can_follow_the_observation():
    behaviour = network_of(RING + "behaviour if on then next else uniform(actions)\nquestion q { target on }").behaviour
    np.testing.assert_allclose(behaviour.act, [[[0.5, 0.5], [1, 0]]])


def test_settings_come_from_the_rule_then_the_file_then_the_overrides():
    text = RING + 'param h = 2; param kind = "rnn"; question q { target on }\n'
    text += "answers { history h + 1; complement; cell kind }; learn td { lambda 0.3 }"
    network = network_of(text, overrides={"h": "2 * 2", "kind": "gru", "learn.step": np.float32(0.25)})
    assert (network.answers.history, network.answers.complement, network.answers.cell) == (5, True, "gru")
    assert (network.answers.weights, network.learn.lambda_, network.learn.step) == ("shared", 0.3, 0.25)
    other = network_of(text, overrides={"learn.rule": "rtrl", "answers.complement": "false", "learn.lambda": "1"})
    assert (other.answers.weights, other.answers.complement, other.learn.lambda_) == ("action", False, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overrides": {"dept": 2}}, "did you mean `depth`"),
        ({"overrides": {"history": 2}}, "did you mean `answers.history`"),
        ({"overrides": {"learn.step": "fast"}}, "in `--set learn.step=fast`"),
        ({"overrides": {"depth": "2 +"}}, "expected a value"),
        ({"overrides": {"depth": float("nan")}}, "not a finite number"),
        ({"world": "rign(5)"}, "did you mean `ring`"),
        ({"world": "absent.POMDP"}, "cannot read"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(QnetError, match=message):
        example("ring", **options)


def test_a_log_supplies_what_the_file_does_not_declare():
    told = []

    def supply(columns):
        told.append(columns)
        return Symbols(("go", "stop"), (), ("a", "b"))

    text = 'signals a = "Column", b\ndata { action "Command"; missing -200, "n/a" }\n'
    network = network_of(
        text + "question q[s in signals] { when go; target s }", supply=supply, overrides={"data.episode": "Run 1"}
    )
    assert told == [Columns({"a": "Column", "b": "b"}, action="Command", episode="Run 1", missing=(-200, "n/a"))]
    assert targets(network) == {"q[a]": "a", "q[b]": "b"} and network.world is None


@pytest.mark.parametrize("seed", range(20))
def test_random_networks_are_acyclic_and_pass_the_checks(seed):
    network = example("compass_random", overrides={"draw": seed, "size": 30})
    for position, question in enumerate(network.questions):
        assert all(f.value < position for _, expr in question.clauses() for f in leaves(expr) if f.op == "answer")
    assert [found for found in check_network(network, deep=False) if found.severity == "error"] == []


def test_a_seed_always_draws_the_same_network():
    lines = expanded_source(example("compass_random")).splitlines()
    assert "question drawn[7] { when right; target drawn[4] }" in lines
    assert expanded_source(example("compass_random", overrides={"draw": 1})).splitlines() != lines


def test_symbols_named_like_built_ins_are_not_silently_lost():
    text = "signals reward\nobservations true, false\nquestion q { cumulant reward; until true; discount 0.5 }"
    question = network_of(text).questions[0]
    assert (question.cumulant, question.until) == (leaf("signal", 0), leaf("observation", 0))
    assert network_of(text, overrides={"data.reward": "R"}).questions[0].cumulant == leaf("reward")


@pytest.mark.parametrize(
    "text",
    [
        "question a[k in 1..900000] { target on }; question b[k in 1..900000] { target on }",
        "question q[a in 1..5000, b in 1..a] { target on }",
        "question q { target " + "-" * 2_000_000 + "on }",
        "question q { target sum(sum(sum(i + j + k for i in 1..999) for j in 1..999) for k in 1..999) }",
        "question q[p in paths([next], 10 ** 9)] { when p; target on }",
        "let x0 = [1]\n" + "".join(f"let x{i + 1} = [x{i}, x{i}]\n" for i in range(80)) + "question q[x80] {}",
        "let x0 = on\n" + "".join(f"let x{i + 1} = abs(x{i})\n" for i in range(5000)) + "question q { target x5000 }",
    ],
    ids=["families", "triangle", "signs", "loops", "one-action", "doubling-list", "deep-lets"],
)
def test_limits_are_refused_before_the_work_is_done(text):
    with pytest.raises(QnetError) as caught:
        network_of(RING + text)
    assert [found.code for found in caught.value.diagnostics] == ["limit"]


def test_a_question_may_have_the_name_of_its_action():
    text = "question next { when next; target on }\nquestion q { when if on then next else previous; target next }"
    first, second = network_of(RING + text).questions
    assert first.when == (ONE, ZERO) and second.target == leaf("answer", 0)
    assert [evaluate(chance, lambda _: 1) for chance in second.when] == [1, 0]


def test_words_that_are_not_symbols_can_be_compared_on_purpose():
    network = network_of(
        RING
        + """
        param only = on
        question q[o in observations, k in ["x", "y"] if (only == "all" or o == only) and k != "y"] {
          target if "goal" in observations then 0 else o
        }
    """
    )
    assert targets(network) == {'q[on, "x"]': "on"}


def test_a_large_family_whose_first_rows_are_long_is_not_refused():
    network = network_of(RING + "question q { target len([1 for i in 1..25000 for j in 1..50000 // i]) }")
    assert network.questions[0].target.value == sum(50000 // i for i in range(1, 25001))


def test_a_long_written_out_sum_is_refused():
    with pytest.raises(QnetError, match="100,000 operations in one expression"):
        network_of(RING + "question q { target " + " +\n".join(["on"] * 110_000) + " }")
