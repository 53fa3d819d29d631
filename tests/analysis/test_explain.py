from pathlib import Path

import pytest

from qnet.analysis.explain import explain
from qnet.diagnostics import QnetError, Source
from qnet.language.elaborate import elaborate, load_source

ROOT = Path(__file__).parents[2]
RING, ARM = "world ring(5)\n", "signals angle, torque\n"


def network_of(text):
    return elaborate(Source("test.qnet", text))


def example(name):
    return elaborate(load_source(ROOT / "examples" / f"{name}.qnet"))


def flat(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("text", "sentence", "time_scale"),
    [
        (RING + "question q { when next; target on }", "If the next action is next, how likely is `on`?", "1 step"),
        (
            RING + "question q { when [next, previous]; target on }",
            "If the next two actions are next, then previous, how likely is `on`?",
            "2 steps",
        ),
        (
            RING + "question q { after 3000; target on }",
            "Whatever the actions, how likely is `on` 3,000 steps from now?",
            "3,000 steps",
        ),
        (
            RING + "question p { when previous; target on }\nquestion q { when next; target off * p }",
            "If the next two actions are next, then previous, how likely is it to see `off`, then `on`?",
            "2 steps",
        ),
        (
            RING + "question q { when {next: 0.7, previous: 0.3}; target on }",
            "If the agent takes next (70%) or previous (30%), how likely is `on`?",
            "1 step",
        ),
        (
            RING + "question q { when if on then next else previous; target on }",
            "If the agent acts by `if on then next else previous`, how likely is `on`?",
            "1 step",
        ),
        (
            RING + "question q { when next; cumulant 1; until on }",
            "If the agent keeps taking next, how many steps will pass until `on`?",
            "until `on`",
        ),
        (
            RING + "question q { when next; cumulant on; until on }",
            "If the agent keeps taking next, how likely is it that `on` ever comes?",
            "until `on`",
        ),
        (
            RING + "question q { target on + 0.9 * q }",
            "As the agent goes on as usual, how many times will `on` hold from now on, discounted by 0.9 per step?",
            "about 10 steps",
        ),
        (
            ARM + "question q { cumulant (1 - 0.95) * torque; discount 0.95 }",
            "What will `torque` average over about the next 20 steps?",
            "about 20 steps",
        ),
        (
            ARM + "question q { after 2; target torque }",
            "What is the expected value of `torque` two steps from now?",
            "2 steps",
        ),
        (
            ARM + "question q { until abs(angle) > 1.2; discount 0.99; target 1 }",
            "How likely is it that `abs(angle) > 1.2` comes soon, discounted by 0.99 per step of waiting?",
            "until `abs(angle) > 1.2` (fading over about 100 steps)",
        ),
        (
            RING + "question p { target q }\nquestion q { target p }",
            "Whatever the actions, what is the expected answer to `q` two steps from now?",
            "2 steps, then as far as the answers that it reads",
        ),
    ],
)
def test_sentence_and_time_scale(text, sentence, time_scale):
    explanation = flat(explain(network_of(text), "q"))
    assert explanation.startswith(f"q {sentence} equation")
    assert explanation.endswith(f"time scale {time_scale}")


def test_the_manual_shows_what_a_composition_gives():
    explanation = explain(example("compass"), "corner[left, red]")
    assert "until `not white`, then takes left, then keeps taking forward" in flat(explanation)
    assert explanation in (ROOT / "docs" / "checks.md").read_text(encoding="utf-8")


def test_numbers_are_rounded_but_never_to_one():
    explanation = explain(network_of(ARM + "question q { cumulant (1 - 0.8) * torque; discount 0.99999999 }"), "q")
    assert "0.2 * torque" in explanation and "0.99999999·y(t+1)" in explanation


def test_a_name_may_leave_out_spaces():
    assert explain(example("compass"), "turn[left,red]").startswith("turn[left, red]\n")


def test_families_and_files_are_capped():
    assert explain(example("compass"), "leap").count("equation") == 5
    assert explain(example("compass"), None).count("equation") == 12
    text = explain(network_of(RING + "question ahead[k in 1..500] { after k; target on }"), "ahead")
    assert text.count("equation") == 20 and text.endswith("… and 480 more members of `ahead`")


@pytest.mark.parametrize(
    ("name", "nearest"), [("leep", "leap"), ("leap[read]", "leap[red]"), ("lep[red]", "leap[red]")]
)
def test_an_unknown_name_gets_the_nearest(name, nearest):
    with pytest.raises(QnetError) as caught:
        explain(example("compass"), name)
    assert caught.value.diagnostics[0].help == f"did you mean `{nearest}`?"
