from itertools import pairwise

import numpy as np
import pytest
from training_helpers import assert_same_arrays

from qnet.runs.exact import ExactScorer, StepSampler


def scored_in_pieces(errors, cuts):
    steps = np.arange(1, len(errors) + 1)
    scorer = ExactScorer({f"q{k}": k for k in range(errors.shape[1])}, len(errors))
    for part in np.split(np.arange(len(errors)), cuts):
        scorer.add(steps[part], errors[part], np.zeros(errors[part].shape))
    return scorer


@pytest.mark.parametrize(("steps", "questions"), [(1, 3), (7, 1), (199, 2), (1234, 37), (5000, 1)])
def test_scores_follow_their_definitions(steps, questions):
    errors = np.random.default_rng(steps).normal(size=(steps, questions)).astype(np.float32)
    scores = scored_in_pieces(errors, []).scores(0, steps)
    late = errors[steps * 9 // 10 :].astype(float) ** 2
    assert scores.rmse == pytest.approx(np.sqrt(late.mean()))
    assert scores.mean_rmse == pytest.approx(np.sqrt(late.mean(axis=1)).mean())
    assert scores.questions["rmse"] == pytest.approx(np.sqrt(late.mean(axis=0)))
    parts = np.split(errors.astype(float), scores.curve["step"][:-1])
    assert scores.curve["rmse"] == pytest.approx([np.sqrt((part**2).mean()) for part in parts])
    assert scores.curve["step"][-1] == steps


@pytest.mark.parametrize("questions", [1, 5, 300])
def test_no_chunking_changes_a_bit(questions):
    random = np.random.default_rng(0)
    errors = random.normal(size=(3000, questions)).astype(np.float32)
    whole = scored_in_pieces(errors, []).state()
    assert_same_arrays(whole, scored_in_pieces(errors, np.sort(random.integers(0, 3000, 400))).state())


def test_short_runs_are_scored_at_every_step():
    assert StepSampler(20_000, 3).between(0, 20_001).tolist() == list(range(1, 20_001))


def test_samples_ignore_chunking_and_favour_no_phase_of_a_cycle():
    steps = 3_000_000
    whole = StepSampler(steps, 1).between(0, steps + 1)
    sampler, cuts = StepSampler(steps, 1), [0, 1, 77, 65_536, 65_537, 1_000_000, 2_700_001, steps + 1]
    assert np.array_equal(whole, np.concatenate([sampler.between(a, b) for a, b in pairwise(cuts)]))
    assert not np.array_equal(whole, StepSampler(steps, 2).between(0, steps + 1))
    late = whole[whole > steps * 0.9]
    assert 20_000 <= len(late) < len(whole) < steps / 20
    for period in (2, 6, 8, 10):
        assert np.bincount(late % period) / len(late) == pytest.approx(1 / period, abs=0.01)
