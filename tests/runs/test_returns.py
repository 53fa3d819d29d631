import numpy as np
import pytest
from log_tools import joined, open_log
from numpy.testing import assert_allclose, assert_equal

from qnet.analysis.truth import exact_answers
from qnet.diagnostics import Source
from qnet.experience.chunk import BOUNDARY, FIRST, SIGNALS, TERMINAL, Chunk
from qnet.experience.simulation import Simulation
from qnet.language.elaborate import elaborate
from qnet.learners.learner import Learner
from qnet.runs import returns
from qnet.runs.returns import ReturnScorer


def network_of(text):
    return elaborate(Source("test.qnet", text))


def stream(x, boundaries=()):
    chunk = Chunk.blank(len(x), 1)
    chunk.values[:, SIGNALS], chunk.codes[0, BOUNDARY] = x, FIRST
    for row, kind in boundaries:
        chunk.codes[row, BOUNDARY] = kind
    return chunk


def scored(network, chunk, answers=0.0, names=("q",)):
    scorer = ReturnScorer(network, [network.positions[name] for name in names])
    scorer.update(chunk, np.broadcast_to(np.float32(answers), (chunk.size, len(network.questions))))
    return scorer.scores()


def discounted(cumulants, discount):
    """Entry t sums the cumulants after row t."""
    return np.array([cumulants[t + 1 :] @ discount ** np.arange(len(cumulants) - t - 1) for t in range(len(cumulants))])


X = np.random.default_rng(0).normal(size=600).astype(np.float32)
ANSWERS = np.random.default_rng(1).normal(size=(600, 1))


def steps_until_high(t):
    return np.argmax(X[t + 1 :] > 1) + 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("question q { target x - prev(x) }", lambda: np.diff(X)),
        ("question q { after 3; target x }", lambda: X[3:]),
        ("question q { cumulant x; discount 0.8 }", lambda: discounted(X, 0.8)),
        ("question q { target x + 0.8 * q }", lambda: discounted(X, 0.8)),
        ("question q { cumulant 1; until x > 1 }", lambda: [steps_until_high(t) for t in range(400)]),
        (
            "question q { until x > 1; discount 0.9; target x }",
            lambda: [0.9 ** (steps_until_high(t) - 1) * X[t + steps_until_high(t)] for t in range(400)],
        ),
        (
            "question p { cumulant x; discount 0.5 }\nquestion q { cumulant 2 * p - x; discount 0.8 }",
            lambda: discounted(2 * discounted(X, 0.5) - X, 0.8),
        ),
        (
            "question p { target 0.5 * q }\nquestion q { target x + 0.5 * p }",
            lambda: [X[t + 1 :: 2][:50] @ 0.25 ** np.arange(50) for t in range(400)],
        ),
        ("question p { target x }\nquestion q { target max(p, x) }", lambda: np.maximum(ANSWERS[1:, 0], X[1:])),
    ],
)
def test_returns_and_errors_match_their_definition(text, expected):
    scores = scored(network_of("signals x\n" + text), stream(X), ANSWERS)
    assert_allclose(scores.recent_returns[:400, 0], expected()[:400], atol=1e-5)
    assert scores.rmse(1) == pytest.approx(np.sqrt(np.nanmean((scores.recent_returns - ANSWERS) ** 2)))


def test_the_naive_forecasts():
    scores = scored(network_of("signals x\nquestion q { cumulant x; discount 0.5 }"), stream(X))
    truth, horizon = scores.recent_returns[:, 0], 7
    mean = np.array([truth[: t - horizon + 1].mean() if t >= horizon else 2 * X[t] for t in range(600)])
    for tail in (1, 1 / 3):
        errors, rows = scores.errors(tail), slice(600 - round(600 * tail), None)
        assert errors.mean[0] == pytest.approx(np.sqrt(np.nanmean((mean - truth)[rows] ** 2)))
        assert errors.stays[0] == pytest.approx(np.sqrt(np.nanmean((2 * X - truth)[rows] ** 2)))
    assert scores.counts(1)[:, 0].tolist() == [600 - horizon, horizon]


def test_no_return_crosses_a_boundary():
    chunk = stream([0, 1, 2, 100, 3, 4, 100, 100], [(2, TERMINAL), (3, FIRST), (6, FIRST)])
    scores = scored(network_of("signals x\nquestion q { cumulant x; discount 0.5 }"), chunk)
    assert_equal(scores.recent_returns[:, 0], [2, 2, 0, *[np.nan] * 5])
    assert scores.counts(1)[0, 0] == 2


def test_an_offset_is_not_cut_off_with_the_tail():
    scores = scored(network_of("signals x\nquestion q { cumulant x / 20; timescale 20 }"), stream([1e4] * 300), 1e4)
    assert scores.rmse(1) < 1e-6


def test_missing_values_censor_only_returns_that_rest_on_them():
    x = np.full(400, 5.0)
    x[100], x[200:230] = np.nan, np.nan
    network = network_of("signals x\nquestion p { target x }\nquestion q { cumulant x / 10; timescale 10 }")
    one_step, lasting = scored(network, stream(x), names="pq").recent_returns.T
    assert np.flatnonzero(np.isnan(one_step)).tolist() == [99, *range(199, 229), 399]
    assert_allclose(lasting[:180], 5)
    assert np.isnan(lasting[190:225]).all()


OFF_POLICY = """world ring(3)
behaviour {next: 0.7, previous: 0.3}
question chain { when [next, previous, previous]; target on }
question option { when previous; until on; cumulant 1 }
question lasting { when {next: 0.5, previous: 0.5}; cumulant on; discount 0.6 }
question composed { when next; cumulant chain; until on; discount 0.8 }
"""
NAMES = ("chain", "option", "lasting", "composed")


def test_off_policy_errors_exceed_their_least_by_the_squared_distance_from_the_truth():
    network, rows = network_of(OFF_POLICY), 200_000
    everything = np.arange(len(network.questions))
    chunk, exact = Simulation(network, 0, exact_answers(network), everything).advance(rows, np.arange(rows))
    least, above, below = (scored(network, chunk, exact + shift, NAMES).errors(1).learned for shift in (0, 0.5, -0.5))
    assert_allclose(least[:2], 0, atol=1e-6)
    assert_allclose([above**2 - least**2, below**2 - least**2], 0.25, atol=0.015)


def test_short_returns_do_not_count_too_often_in_a_log_without_probabilities():
    random = np.random.default_rng(0)
    data = {"x": random.random(200_000) < 0.7, "act": random.choice(["go", "wait"], 200_000, p=[0.6, 0.4])}
    log, network = open_log(data, 'signals x\ndata { action "act" }\nquestion q { when go; until x; cumulant 1 }')
    mean_square = scored(network, joined(log.chunks(network))).rmse(1) ** 2
    assert mean_square == pytest.approx((2 - 0.7) / 0.7**2, rel=0.04)


def test_chunking_peeking_and_resuming_change_nothing(monkeypatch):
    monkeypatch.setattr(returns, "_BLOCK_CELLS", 1)
    random, rows = np.random.default_rng(0), 5000
    data = {"x": random.normal(size=rows), "act": random.choice(["a", "b"], rows), "run": np.arange(rows) // 700}
    text = "question p { when a; target x - prev(x) }\nquestion q { cumulant p; discount 0.7 }"
    log, network = open_log(data, 'signals x\ndata { action "act"; episode "run" }\n' + text)
    chunk, answers = joined(log.chunks(network)), random.normal(size=(rows, 2)).astype(np.float32)
    scorer, cuts = ReturnScorer(network, [0, 1]), [0, 1, 2, *sorted(random.integers(2, rows, 30)), rows]
    for start, stop in zip(cuts, cuts[1:]):  # noqa: RUF007
        scorer.update(chunk.rows(start, stop), answers[start:stop])
        scorer.scores()
        state, scorer = scorer.state(), ReturnScorer(network, [0, 1])
        scorer.restore(state)
    whole = scored(network, chunk, answers, "pq")
    assert_equal(vars(scorer.scores()), vars(whole))
    assert 128 < len(whole.steps) <= 256 and whole.steps[-1] == rows
    assert len(state["codes"]) < 200

    monkeypatch.undo()
    assert_allclose(scored(network, chunk, answers, "pq").errors(1), whole.errors(1), rtol=1e-3)


def test_before_any_event_there_are_no_scores():
    scores = scored(network_of("signals x\nquestion q { target x }"), Chunk.blank(0, 1))
    assert np.isnan(scores.rmse()) and not len(scores.steps)


def test_a_changed_future_moves_no_earlier_answer_or_naive_forecast():
    def run(x):
        log, network = open_log({"x": x}, "signals x\noutput question q { target x }")
        chunk = joined(log.chunks(network))
        return scored(network, chunk, Learner(network, 0).run(chunk, np.arange(chunk.size)))

    before, after = run(X[:200]), run(np.append(X[:150], 1000 * X[150:200]))
    assert_equal(after.recent_answers[:150], before.recent_answers[:150])
    assert_equal(after.sums[:149], before.sums[:149])
    assert (after.recent_answers[150:] != before.recent_answers[150:]).any()
