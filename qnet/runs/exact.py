"""Scoring against exact answers, at steps drawn at random."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnet.machine_code import compiled
from qnet.runs.scores import Scores

CURVE_POINTS = 200

# The least share of the steps to score, and the number that a shorter run scores instead, if it has so many.
_EARLY_SHARE, _EARLY_SAMPLES = 1 / 128, 30_000
_LATE_SHARE, _LATE_SAMPLES = 1 / 8, 20_000
_STRETCH = 1 << 16
# Keeps the draws of steps apart from those that the world and the learner make from the same seed.
_STREAM = 0x5C02E


class StepSampler:
    """A random choice among steps 1 to `steps`, denser in the last tenth, that depends on the seed alone."""

    def __init__(self, steps: int, seed: int) -> None:
        self._steps, self._seed, self._late = steps, seed, steps * 9 // 10 + 1
        self._latest = -1, np.empty(0, np.int64)

    def between(self, start: int, stop: int) -> NDArray[np.int64]:
        drawn = np.concatenate([self._stretch(k) for k in range(start // _STRETCH, (stop - 1) // _STRETCH + 1)])
        return drawn[drawn.searchsorted(start) : drawn.searchsorted(stop)]

    def _stretch(self, number: int) -> NDArray[np.int64]:
        if self._latest[0] != number:
            random = np.random.default_rng([_STREAM, self._seed, number])
            parts = []
            for first, end, least_share, samples in (
                (1, self._late, _EARLY_SHARE, _EARLY_SAMPLES),
                (self._late, self._steps + 1, _LATE_SHARE, _LATE_SAMPLES),
            ):
                share = min(1, max(least_share, samples / max(1, end - first)))
                start = max(first, number * _STRETCH)
                length = max(0, min(end, (number + 1) * _STRETCH) - start)
                if share > _LATE_SHARE:
                    parts.append(start + np.flatnonzero(random.random(length) < share))
                else:
                    parts.append(start + np.sort(random.choice(length, round(share * length), replace=False)))
            self._latest = number, np.concatenate(parts).astype(np.int64)
        return self._latest[1]


class ExactScorer:
    """Sums of errors, added strictly in the order of the steps so that no chunking changes a bit of them."""

    def __init__(self, scored: Mapping[str, int], steps: int) -> None:
        self._names, self._positions = list(scored), np.array(list(scored.values()), np.int64)
        self._ends = np.arange(1, CURVE_POINTS + 1) * steps // CURVE_POINTS
        self._sums = {
            "samples": np.zeros(CURVE_POINTS),
            "squares": np.zeros(CURVE_POINTS),
            "roots": np.zeros(CURVE_POINTS),
            "by_tenth": np.zeros((10, len(scored))),
        }

    def add(self, steps: NDArray[np.int64], answers: NDArray[np.float32], exact: NDArray[np.float64]) -> None:
        """`answers` are those of all questions, and `exact` those of the scored ones."""
        _add(steps, answers, self._positions, exact, self._ends, *self._sums.values())

    def scores(self, seed: int, steps: int) -> Scores:
        """A run that stopped short is scored on the tenth of its planned steps that it had reached."""
        samples, squares, roots, by_tenth = self._sums.values()
        filled = np.flatnonzero(samples)
        tenth = filled[-1] // (CURVE_POINTS // 10) if len(filled) else 0
        late_samples, late_squares, late_roots = (x.reshape(10, -1)[tenth].sum() for x in (samples, squares, roots))
        curve = {
            "step": np.minimum(self._ends[filled], steps),
            "rmse": np.sqrt(squares[filled] / samples[filled]),
            "mean_rmse": roots[filled] / samples[filled],
        }
        with np.errstate(invalid="ignore"):
            questions = {"question": np.array(self._names), "rmse": np.sqrt(by_tenth[tenth] / late_samples)}
            rmse, mean_rmse = np.sqrt(late_squares / late_samples), late_roots / late_samples
        return Scores(seed, steps, float(rmse), float(mean_rmse), questions, curve)

    def state(self) -> dict[str, NDArray[Any]]:
        return dict(self._sums)

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._sums = {name: state[name].reshape(sums.shape).astype(float) for name, sums in self._sums.items()}


@compiled
def _add(
    steps: NDArray[np.int64],
    answers: NDArray[np.float32],
    positions: NDArray[np.int64],
    exact: NDArray[np.float64],
    ends: NDArray[np.int64],
    samples: NDArray[np.float64],
    squares: NDArray[np.float64],
    roots: NDArray[np.float64],
    by_tenth: NDArray[np.float64],
) -> None:
    point = 0
    for row in range(len(steps)):
        while ends[point] < steps[row]:
            point += 1
        tenth, total = point // (CURVE_POINTS // 10), 0.0
        for question in range(len(positions)):
            square = (answers[row, positions[question]] - exact[row, question]) ** 2
            by_tenth[tenth, question] += square
            total += square
        samples[point] += 1
        squares[point] += total / len(positions)
        roots[point] += np.sqrt(total / len(positions))
