"""What docs/logs.md promises about missing values, from the log through to the default learner."""

import numpy as np
import pytest

import qnet

ROWS = 30_000
SOURCE = """signals x, pushed, unseen
data { action "move"; observation "light"; reward "pay"; probability "chance" }
output question next_x { target x }
output question paid { target reward }
output question lit { target on }
output question after[a in actions] { when a; target pushed }
output question hidden { target unseen }
"""


@pytest.fixture(scope="module")
def learned():
    """Each gap is placed so that learning from it, as 0 or as the last reading, would move an answer far."""
    up, no_x, no_pay, no_light, no_move, no_chance = np.random.default_rng(0).random((6, ROWS)) < 0.35
    x, last = np.zeros(ROWS), 0.0
    for row in range(ROWS):
        x[row] = np.nan if no_x[row] and last else (last := 1 - last)
    no_chance &= ~no_move
    log = {
        "x": x,
        "pushed": np.roll(np.where(no_move, 5.0, up), 1),
        "unseen": np.roll(no_chance, 1).astype(float),
        "move": np.where(no_move, "NA", np.where(up, "up", "down")),
        "light": np.where(no_light, "", np.where(np.arange(ROWS) == 0, "off", "on")),
        "pay": np.where(no_pay, np.nan, np.random.default_rng(1).choice([1.0, 3.0], ROWS)),
        "chance": np.where(no_chance, np.nan, np.where(up, 0.35, 0.65)),
    }
    agent = qnet.load(qnet.Source("gaps.qnet", SOURCE), data=log)
    return agent, x[-5000:], {name: column[-5000:] for name, column in agent.predict(log, learn=True).items()}


@pytest.mark.parametrize(
    ("name", "answer"), [("paid", 2), ("lit", 1), ("after[up]", 1), ("after[down]", 0), ("hidden", 0)]
)
def test_a_question_does_not_learn_from_a_gap_that_it_reads(learned, name, answer):
    assert learned[2][name].mean() == pytest.approx(answer, abs=0.06)


def test_a_missing_signal_teaches_nothing_and_its_last_reading_is_held(learned):
    _, x, answers = learned
    for rows, answer in ((x == 0, 1), (x == 1, 0), (np.isnan(x), 0)):
        assert answers["next_x"][rows].mean() == pytest.approx(answer, abs=0.06)
    assert all(np.isfinite(column).all() for column in answers.values())
