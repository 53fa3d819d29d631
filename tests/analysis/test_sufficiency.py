import itertools
import re
from collections import defaultdict

import pytest
from small_worlds import ANY, TIGER, TREE, certain_world, network, outcomes, pomdp

from qnet.analysis import aliasing, information
from qnet.analysis.checks import check_network
from qnet.analysis.sufficiency import check_against_world
from qnet.analysis.truth import exact_answers
from qnet.worlds.catalog import read_world

CHAIN = "world cycle({})\nquestion ahead[k in 1..{}] {{ after k; target on }}\n"


def findings(text, world=None):
    return {finding.code: finding for finding in check_against_world(network(text, world))}


def least_history(found):
    """What the findings say: 1 if they are silent, and None if no history will do."""
    if "insufficient" not in found:
        return 1
    mend = re.search(r"smallest history that mends this is (\d+)|no `history` mends this", str(found["insufficient"]))
    return mend[1] and int(mend[1])


def test_the_six_cycle_needs_the_published_histories():
    assert [least_history(findings(CHAIN.format(6, depth))) for depth in range(1, 6)] == [5, 4, 3, 2, 1]


def test_the_two_situations_are_shown():
    assert "insufficient" not in findings(CHAIN.format(6, 2) + "answers { history 4 }")
    notes = findings(CHAIN.format(6, 2) + "answers { history 3 }")["insufficient"].notes
    assert notes[:2] == (
        "from state `0`, (tick → off, tick → off, tick → off) leads to `3`, where `ahead[2]` is 0",
        "from state `1`, (tick → off, tick → off, tick → off) leads to `4`, where `ahead[2]` is 1",
    )


@pytest.mark.parametrize(("world", "depth"), [("ring(5)", 2), ("maze()", 5)])
def test_the_depth_that_a_world_needs(world, depth):
    assert least_history(findings(f"world {world}\n" + TREE.format(depth))) == 1
    assert least_history(findings(f"world {world}\n" + TREE.format(depth - 1))) is None


def test_answers_that_fade_below_rounding_are_not_a_clash():
    assert not findings("world cycle(100)\nquestion v { cumulant on; discount 0.5 }")


def test_a_history_past_the_limit_is_not_offered():
    assert "up to the limit of 64" in str(findings(CHAIN.format(100, 1))["insufficient"])


def test_settings_change_what_is_enough():
    full = CHAIN.format(6, 5)
    assert least_history(findings(full + "answers { recurrent false }")) == 5
    assert least_history(findings(full.replace("question", "output question"))) == 5
    assert least_history(findings(full + "output question far { after 9; target on }")) == 1
    assert least_history(findings(CHAIN.format(6, 1) + "answers { cell gru }")) == 1
    ring = "world ring(5)\n" + TREE.format(3)
    assert "insufficient" not in findings(ring + "answers { history 0; weights action; bits true }")
    assert "insufficient" in findings(ring + "answers { history 0; weights shared; bits true }")


def test_outputs_are_read_from_the_present_state():
    text = """
        world walk(5)
        question sure { target on + off }
        output question lit { target prev(on) }
    """
    assert "insufficient" not in findings(text)
    assert "`lit`" in findings(text + "answers { head_features false }")["insufficient"].message


def test_families_that_are_not_affected_are_named():
    found = findings("""
        world compass(4)
        question next[c in observations] { when forward; target c }
        question leap[c in [orange, yellow, red]] { when forward; until not white; target c }
    """)
    assert found["insufficient"].notes[-1] == "`leap` can still be exact"


def test_actions_that_are_never_taken_do_not_count():
    text = "world ring(4)\nquestion q[k in 1..1] { after k; target on }\n"
    assert least_history(findings(text + "behaviour next")) == 3
    assert least_history(findings(text)) != 3


class BruteForce:
    """Every reachable (state, window) of a deterministic world, spelled out."""

    def __init__(self, net, history):
        self.net, self.world, self.history = net, net.world, history
        self.answers = [tuple(row) for row in exact_answers(net).answers.round(9).tolist()]
        self.actions = range(len(net.world.actions))
        found = [(int(net.world.start.argmax()), ())]
        seen = set(found)
        for situation in found:
            for following in (self.step(situation, action) for action in self.actions):
                if following not in seen:
                    seen.add(following)
                    found.append(following)
        self.transitions = [(each, self.step(each, action)) for each in found for action in self.actions]

    def step(self, situation, action):
        [(state, observation, _, _)] = outcomes(self.world, situation[0], action)
        return state, (*situation[1], (action, observation))[-self.history :]

    def sufficient(self):
        needs = defaultdict(set)
        for source, end in self.transitions:
            needs[end[1], self.answers[source[0]]].add(self.answers[end[0]])
        return all(len(need) == 1 for need in needs.values())

    def has_target(self, known, situation, position):
        question = self.net.questions[position]
        following = self.step(situation, [p.value for p in question.when].index(1))
        return question.target.op != "answer" or (following, question.target.value) in known

    def can_stall(self):
        full = [(source, end) for source, end in self.transitions if len(source[1]) == self.history]
        questions = range(len(self.net.questions))
        unknown, known = {(source, q) for source, _ in full for q in questions}, set()

        def told_apart(one, other):
            return one[1][1] != other[1][1] or any(
                {(one[0], q), (other[0], q)} <= known and self.answers[one[0][0]][q] != self.answers[other[0][0]][q]
                for q in questions
            )

        while learned := {
            (situation, q)
            for situation, q in unknown
            if all(
                self.answers[other[1][0]][q] == self.answers[situation[0]][q] and self.has_target(known, other[1], q)
                for one in full
                if one[1] == situation
                for other in full
                if not told_apart(one, other)
            )
        }:
            known |= learned
            unknown -= learned
        return bool(unknown)


def test_sufficiency_agrees_with_brute_force_on_random_worlds():
    verdicts = set()
    for seed, depth in itertools.product(range(100), (1, 2)):
        world = certain_world(seed)
        enough = [BruteForce(network(TREE.format(depth), world), history).sufficient() for history in range(1, 8)]
        least = least_history(findings(TREE.format(depth), world))
        assert enough == [least is not None and history >= least for history in range(1, 8)], seed
        for history in 2, 3:
            found = findings(TREE.format(depth) + f"answers {{ history {history} }}", world)
            assert ("insufficient" not in found) == enough[history - 1], seed
        verdicts.add(least)
    assert verdicts >= {None, 1, 2, 3}


def test_information_cycles_agree_with_brute_force_on_random_worlds():
    verdicts = []
    for seed, (depth, history) in itertools.product(range(60), [(2, 1), (3, 1), (2, 2)]):
        net = network(TREE.format(depth) + f"learn td\nanswers {{ history {history} }}", certain_world(seed))
        if (reference := BruteForce(net, history)).sufficient():
            verdicts.append(reference.can_stall())
            assert ("information-cycle" in {each.code for each in check_against_world(net)}) == verdicts[-1], seed
    assert 5 < sum(verdicts) < len(verdicts) - 5


def test_the_published_counterexample_stalls_one_step_td_only():
    figure = CHAIN.format(4, 3)
    found = findings(figure + "learn td")["information-cycle"]
    assert (found.severity, found.loop) == ("warning", ("ahead[1]", "ahead[2]"))
    assert "can stall" in found.message
    for remedy in "", "learn td { lambda 0.5 }", "learn td\nanswers { history 3 }":
        assert not findings(figure + remedy)


def test_bootstrapping_on_a_continuation_is_no_information_cycle():
    assert not findings("world cycle(2)\nquestion v { cumulant on; discount 0.9 }\nlearn td")


def test_constant_and_redundant_questions_are_one_note_each():
    found = findings("world ring(2)\nquestion sure[k in 1..9] { target k * (on + off) }\n" + TREE.format(2))
    assert [finding.severity for finding in found.values()] == ["note", "note"]
    assert "9 questions cannot change: `sure[1]` (always 1)" in found["constant"].message
    assert (
        "4 questions cannot differ from another: `sees[[previous]]` (as `sees[[next]]`)" in found["redundant"].message
    )


def test_rank_warns_only_when_histories_are_confused():
    tiger = pomdp(TIGER)
    listen = "question q { when listen; target growl_left }\n"
    assert "rank" not in findings(listen, tiger)
    assert findings(listen + "answers { recurrent false }", tiger)["rank"].severity == "warning"
    assert findings("output " + listen, tiger)["rank"].severity == "warning"
    assert findings("question q { when open; target growl_left }", tiger)["rank"].severity == "note"
    visible = pomdp("states: 2 actions: go observations: off on T: go 0.9 0.1 0.4 0.6 O: go identity")
    assert findings("output question q { target on }", visible)["rank"].severity == "note"


def test_rank_on_public_models(public_data):
    def rank(name):
        return findings(ANY, read_world(public_data / "pomdp" / f"{name}.POMDP")).get("rank")

    assert not any(map(rank, ["tiger.95", "paint.95", "cheese.95", "network", "shuttle.95", "4x3.95", "bridge-repair"]))
    assert rank("heavenhell_1").severity == "warning"
    assert "skipped" in findings(ANY, read_world(public_data / "pomdp" / "tag_avoid.POMDP"))


def test_what_cannot_be_studied_is_said_to_be_skipped(monkeypatch):
    assert "budget" in findings("world ring(100000)\n" + TREE.format(7))["skipped"].message
    assert "not affine" in findings(CHAIN.format(4, 3) + "question q { target ahead[1] ** 2 }")["skipped"].message
    monkeypatch.setattr(information, "MOST_SITUATIONS", 3)
    assert list(findings(CHAIN.format(4, 3) + "learn td")) == ["skipped"]
    monkeypatch.setattr(aliasing, "MOST_PAIRS", 3)
    assert "too large to find the history" in str(findings(CHAIN.format(6, 1))["insufficient"])
    assert list(findings(CHAIN.format(6, 1) + "answers { history 2 }")) == ["skipped"]


def test_check_reports_these_findings_unless_they_are_allowed():
    assert [finding.code for finding in check_network(network(CHAIN.format(6, 2)))] == ["insufficient"]
    assert not check_network(network(CHAIN.format(6, 2) + "allow insufficient"))
    assert not check_network(network("world ring(2)\nquestion q { until q; target on }\nallow skipped"))


def test_only_a_learner_without_other_memory_is_said_to_fail():
    default, plain = (findings(CHAIN.format(6, 2) + rule)["insufficient"] for rule in ("", "learn td"))
    assert default.severity == plain.severity == "warning"
    assert "spare units and belief" in str(default) and "no weights" not in default.message
    assert plain.message.startswith("no weights") and plain.message.endswith("below history 4")
