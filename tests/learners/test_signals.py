"""The default learner on real-valued signals."""

import numpy as np
import pytest

import qnet
from qnet.diagnostics import Source
from qnet.experience.chunk import BOUNDARY, FIRST, SIGNALS, Chunk
from qnet.language.elaborate import elaborate
from qnet.learners.build import standalone_source
from qnet.learners.learner import Learner

TEXT = """
signals x, y
question soon { after 2; target y }
output question level[s in signals] { cumulant 0.2 * s; discount 0.8 }
output question later { after 4; target x }
answers { lags 2 }
"""
NETWORK = elaborate(Source("waves.qnet", TEXT))
LEVEL_X, LEVEL_Y, LATER = (NETWORK.positions[name] for name in ("level[x]", "level[y]", "later"))


def waves(rows):
    time, noise = np.arange(rows), np.random.default_rng(0).normal(size=(rows, 2))
    return np.column_stack([np.sin(time / 3), np.cos(time / 7)]) + 0.01 * noise


def events(signals):
    chunk = Chunk.blank(len(signals), 2)
    chunk.values[:, SIGNALS:] = signals
    return chunk


def answers(chunk, learner=None, **options):
    return (learner or Learner(NETWORK, 0)).run(chunk, np.arange(chunk.size), **options)


def test_a_wave_is_predicted_far_better_than_by_staying_put():
    signals = waves(20_000)
    predicted, actual = answers(events(signals))[-1004:-4, LATER], signals[-1000:, 0]
    assert np.std(predicted - actual) < 0.1 * np.std(signals[-1004:-4, 0] - actual)


def test_answers_come_back_in_the_users_units():
    signals = waves(3000)
    plain, raw = answers(events(signals)), answers(events(signals * [5000, 1e-4] + [20_000, 0]))
    np.testing.assert_allclose((raw[-500:, LEVEL_X] - 20_000) / 5000, plain[-500:, LEVEL_X], atol=0.03)
    np.testing.assert_allclose(raw[-500:, LEVEL_Y] / 1e-4, plain[-500:, LEVEL_Y], atol=0.03)


def test_missing_values_poison_nothing_and_withhold_only_their_own_questions():
    signals = waves(4000)
    signals[:, 1] = np.nan
    signals[::50, 0] = np.nan
    learner = Learner(NETWORK, 0)
    found = answers(events(signals), learner)
    kept = {name: array for name, array in learner.state().items() if name != "recent_signals"}
    assert all(np.isfinite(array).all() for array in kept.values())
    assert not found[:, LEVEL_Y].any()
    assert np.nanstd(found[-504:-4, LATER] - signals[-500:, 0]) < 0.3


def test_nothing_crosses_an_episode_boundary():
    trained = Learner(NETWORK, 0)
    answers(events(waves(1000)), trained)
    found = []
    for before in (waves(50), 3 - waves(50)):
        learner, chunk = trained.fresh(0), events(np.vstack([before, waves(30)]))
        learner.restore(trained.state())
        chunk.codes[50, BOUNDARY] = FIRST
        found.append(answers(chunk, learner, learn=False))
    assert not np.allclose(found[0][49], found[1][49])
    np.testing.assert_array_equal(found[0][50:], found[1][50:])


@pytest.mark.parametrize("extra", ["", "; tilings 4; cell gru; hidden 3"])
def test_the_kernel_agrees_with_the_numpy_module(extra):
    text = TEXT.replace("lags 2", f"lags 2{extra}") + "output question wait { cumulant y; until x > 0.9 }"
    network, signals, module = elaborate(Source("waves.qnet", text)), waves(200).astype(np.float32), {}
    signals[[20, 21, 90], [0, 1, 1]] = np.nan
    exec(standalone_source(network), module)
    state = module["initialise"](dtype=np.float64)
    expected = [module["step"](state, signals=row) for row in signals]
    np.testing.assert_allclose(answers(events(signals), Learner(network, 0)), expected, rtol=1e-2, atol=1e-2)


def test_a_trend_does_not_swamp_the_forecast():
    signals = waves(20_000) + np.arange(20_000)[:, None] * [0.5, 0]
    predicted, actual = answers(events(signals))[-1004:-4, LATER], signals[-1000:, 0]
    assert np.sqrt(np.mean((predicted - actual) ** 2)) < 0.3 * np.sqrt(np.mean((signals[-1004:-4, 0] - actual) ** 2))


def test_frozen_steps_do_not_age_the_schedules():
    fresh, rested = Learner(NETWORK, 0), Learner(NETWORK, 0)
    answers(events(waves(100_000)), rested, learn=False)
    chunk = events(waves(2000))
    chunk.codes[0, BOUNDARY] = FIRST
    np.testing.assert_allclose(answers(chunk, rested)[-100:], answers(chunk, fresh)[-100:], atol=0.05)


def test_a_missing_observation_is_not_taken_for_the_first_one():
    text = 'observations a, b\ndata { observation "seen" }\nquestion next { target b }'
    seen = np.tile(["a", "b"], 10_000).astype(object)
    seen[np.random.default_rng(0).random(len(seen)) < 0.3] = "NA"
    predicted = qnet.load(Source("log.qnet", text)).predict({"seen": seen}, learn=True)["next"]
    assert predicted[-1000:][seen[-1000:] == "a"].min() > 0.99


LIMIT = "signals x, y\noutput question hits { until abs(x) > 0.9; discount 0.9; target 1 }"


def test_an_event_at_both_ends_of_a_signals_range_is_foreseen():
    signals = waves(6000)
    signals[:, 0] = np.sin(np.arange(6000) / 15)
    returns = np.zeros(6000)
    for row in reversed(range(5999)):
        returns[row] = 1 if abs(signals[row + 1, 0]) > 0.9 else 0.9 * returns[row + 1]
    found = answers(events(signals), Learner(elaborate(Source("limit.qnet", LIMIT)), 0))[:, 0]
    assert found.min() >= 0 and found.max() <= 1
    assert np.sqrt(np.mean((found - returns)[-1100:-100] ** 2)) < 0.6 * returns.std()


def test_an_event_that_is_happening_is_expected_before_anything_is_learned():
    signals = np.repeat([[0.0, 0.0], [1.0, 0.0], [0.0, 0.0]], 5, axis=0)
    found = answers(events(signals), Learner(elaborate(Source("limit.qnet", LIMIT)), 0))
    np.testing.assert_allclose(found[:, 0], signals[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("count", "block", "expected"),
    [(16, "", (3, 4)), (17, "", (0, 0)), (2, "answers { tilings 0 }", (3, 0)), (2, "learn td", (0, 0))],
)
def test_few_signals_get_lags_and_tiles(count, block, expected):
    text = f"signals {', '.join(f's{k}' for k in range(count))}\noutput question next {{ target s0 }}\n{block}"
    for source in (text, qnet.expand(Source("few.qnet", text))):
        settings = elaborate(Source("few.qnet", source)).answers
        assert (settings.lags, settings.tilings) == expected


@pytest.mark.parametrize(("wild", "rows"), [(-9999, 1), (1e30, 2)])
def test_a_glitch_is_treated_as_a_missing_reading(wild, rows):
    glitched, gapped = waves(1000), waves(1000)
    glitched[500 : 500 + rows, 0], gapped[500 : 500 + rows, 0] = wild, np.nan
    np.testing.assert_array_equal(answers(events(glitched)), answers(events(gapped)))


def test_a_jump_that_lasts_and_spikes_that_recur_are_believed():
    shifted, spiked = waves(1000), waves(1000)
    shifted[500:, 0] += 1e4
    assert answers(events(shifted), learn=False)[502, LEVEL_X] > 9e3
    assert answers(events(shifted))[502, LEVEL_X] > 5e3
    spiked[[300, 400, 500], 0] = 1e4
    assert np.abs(answers(events(spiked))[[300, 500], LEVEL_X]).tolist() == [
        pytest.approx(0, abs=2),
        pytest.approx(1e4, rel=0.9),
    ]


def test_the_time_to_an_event_that_lasts_is_learned_at_its_own_scale():
    phase = np.arange(20_000) % 400
    signals = np.column_stack([1 - phase / 400, waves(20_000)[:, 1]])
    network = elaborate(Source("battery.qnet", "signals x, y\noutput question left { cumulant 1; until x < 0.099 }"))
    returns = np.where(phase == 399, 362, np.maximum(361 - phase, 1))
    found = answers(events(signals), Learner(network, 0))[:, 0]
    assert np.sqrt(np.mean((found - returns)[-2000:] ** 2)) < 0.5 * returns.std()


def test_learning_on_every_other_step_finds_the_level_of_a_return():
    agent = qnet.load(Source("paid.qnet", "signals x\noutput question value { cumulant reward; discount 0.8 }"))
    for step, reward in enumerate(np.random.default_rng(0).normal(100, 10, 2000)):
        value = agent.step(signals=[0.0], reward=reward, learn=step % 2 == 0)["value"]
    assert value == pytest.approx(500, rel=0.05)


def test_withheld_steps_do_not_move_the_level_of_a_return():
    agent = qnet.load(Source("paid.qnet", "signals x\noutput question value { cumulant reward; discount 0.8 }"))
    for reward in np.random.default_rng(0).random(1000):
        agent.step(signals=[0.0], reward=reward)
    for _ in range(200):
        value = agent.step(signals=[0.0], reward=100, probability=0)["value"]
    assert value == pytest.approx(2.5, abs=0.3)
