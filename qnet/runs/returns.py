"""Scores without an oracle: each answer against the return that followed it, beside two naive forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.experience.chunk import BOUNDARY, PROBABILITY, Chunk
from qnet.experience.probabilities import EstimatedBehaviour, probability_origin
from qnet.graph.network import Network
from qnet.runs import return_passes as passes
from qnet.runs.return_passes import CENSORED, COUNTED, LEARNED, MEAN, STAYS, SUMS, WEIGHT, Floats
from qnet.runs.return_terms import ReturnTerms

_BINS = 256
_BLOCK_CELLS, _LOOKAHEAD_CELLS, _EXCERPT_CELLS = 1 << 18, 1 << 21, 1 << 18
_LEAST_LOOKAHEAD, _MOST_LOOKAHEAD = 1024, 1 << 18
_MOST_BLOCK_ROWS, _MOST_EXCERPT_ROWS = 1 << 15, 2000


class Errors(NamedTuple):
    """Root mean squared errors, NaN where no return was seen."""

    learned: Floats
    mean: Floats
    """Of the running mean of the returns known so far."""
    stays: Floats
    """Of "the signal stays as it is"."""


@dataclass(frozen=True)
class ReturnScores:
    """A `tail` is a share of the rows, counted back from the end, to the nearest bin: 0.1 is the last tenth."""

    steps: NDArray[np.int64]
    """[bin]: the number of rows up to the end of each bin. There are 129 to 256 bins, or one per row."""
    sums: Floats
    """[bin, kind of sum, question]"""
    recent_steps: NDArray[np.int64]
    """[row]: the numbers, from 0, of the last rows."""
    recent_answers: Floats
    """[row, question]"""
    recent_returns: Floats
    """[row, question], NaN where censored or where the behaviour left the condition."""

    def errors(self, tail: float = 0.1) -> Errors:
        """Each question's errors, as arrays [question]."""
        return Errors(*np.sqrt(_mean_squares(self._total(tail))))

    def rmse(self, tail: float = 0.1) -> float:
        """The learned answers' error, pooled with equal weight over the questions that have one."""
        return float(_pool(_mean_squares(self._total(tail)))[LEARNED])

    def curve(self) -> Errors:
        """Pooled errors as arrays [bin], to plot against `steps`."""
        return Errors(*_pool(_mean_squares(self.sums)).T)

    def counts(self, tail: float = 0.1) -> NDArray[np.int64]:
        """[2, question]: how many of its returns were scored, and how many were left out."""
        return self._total(tail)[[COUNTED, CENSORED]].astype(np.int64)

    def _total(self, tail: float) -> Floats:
        starts = np.append(0, self.steps[:-1])
        return self.sums[np.abs(starts - (1 - tail) * self.steps.max(initial=0)).argmin() :].sum(axis=0)


def _mean_squares(sums: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return sums[..., [LEARNED, MEAN, STAYS], :] / sums[..., [WEIGHT], :]


def _pool(squares: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.sqrt(np.nansum(squares, axis=-1) / (~np.isnan(squares)).sum(axis=-1))


class ReturnScorer:
    """Compares answers with returns as the events come, in flat memory. Any chunking gives identical scores.

    scorer = ReturnScorer(network, scored)  # positions in network.questions
    for chunk in log.chunks(network):
        scorer.update(chunk, learner.run(chunk, np.arange(chunk.size)))
    scores = scorer.scores()
    scores.rmse(0.1), scores.errors(1 / 3).stays, scores.curve().learned
    """

    def __init__(self, network: Network, scored: Sequence[int] | NDArray[np.int64]) -> None:
        scored = [int(position) for position in scored]
        self._terms = terms = ReturnTerms(network, scored)
        # Learning needs no probabilities for such conditions, but without them short returns would count too often.
        matched = network.world is None and probability_origin(network) == "matched"
        self._behaviour = EstimatedBehaviour(network.symbols) if matched else None

        # What one row costs in memory, counted in nodes.
        size = max(len(terms.nodes.base), terms.count // 3, len(network.symbols.signals) // 8, 1)
        self._questions = questions = len(scored)
        affordable = min(max(_LOOKAHEAD_CELLS // size, _LEAST_LOOKAHEAD), _MOST_LOOKAHEAD)
        lookahead = min(int(terms.nodes.horizon.max(initial=1)) * 3 // 2 + 1, affordable)
        self._block = max(min(max(_BLOCK_CELLS // size, 4 * lookahead), _MOST_BLOCK_ROWS, affordable), lookahead, 16)
        self._excerpt = min(max(_EXCERPT_CELLS // size, 200), _MOST_EXCERPT_ROWS)
        self._events = Chunk.blank(self._block + lookahead, len(network.symbols.signals))
        self._answers = np.zeros((self._events.size, len(terms.kept)), np.float32)
        self._held = 0
        self._tally: dict[str, NDArray[Any]] = {
            "rows": np.zeros((), np.int64),
            "width": np.ones((), np.int64),
            "bins": np.zeros((_BINS, SUMS, questions)),
            "due": np.zeros((lookahead + 1, 2, questions)),
            "seen": np.zeros((2, questions)),
            "still": np.full(len(terms.nodes.base), np.nan),
            "recent": np.zeros((0, 2, questions)),
        }

    def update(self, chunk: Chunk, answers: NDArray[np.float32]) -> None:
        """Take the next events, and the answers [row, question] to all of the network's questions just after each."""
        estimates = self._behaviour.probabilities(chunk.codes) if self._behaviour else None
        taken = 0
        while taken < chunk.size:
            count = min(chunk.size - taken, self._events.size - self._held)
            into, part = slice(self._held, self._held + count), slice(taken, taken + count)
            self._events.codes[into], self._events.values[into] = chunk.codes[part], chunk.values[part]
            self._answers[into] = answers[part, self._terms.kept]
            if estimates is not None:
                given = self._events.values[into, PROBABILITY]
                given[given == 1] = estimates[part][given == 1]
            self._held, taken = self._held + count, taken + count
            if self._held == self._events.size:
                self._score(self._tally, self._block)
                self._held -= self._block
                for array in (*self._events, self._answers):
                    array[: self._held] = array[self._block :]

    def scores(self) -> ReturnScores:
        """The scores if the data ended here. More events may still follow."""
        tally = {name: array.copy() for name, array in self._tally.items()}
        if self._held:
            self._score(tally, self._held)
        rows, width, recent = int(tally["rows"]), int(tally["width"]), tally["recent"]
        steps = np.arange(width, rows + width, width).clip(max=rows)
        recent_steps = np.arange(rows - len(recent), rows)
        return ReturnScores(steps, tally["bins"][: len(steps)], recent_steps, recent[:, 0], recent[:, 1])

    def close(self) -> None:
        """The data ends here. Afterwards, the state holds none of its rows."""
        if self._held:
            self._score(self._tally, self._held)
            self._held = 0

    def state(self) -> dict[str, NDArray[Any]]:
        held = {"codes": self._events.codes, "values": self._events.values, "answers": self._answers}
        state = self._tally | {name: array[: self._held] for name, array in held.items()}
        if self._behaviour:
            state |= self._behaviour.state()
        return {name: array.copy() for name, array in state.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._tally = {name: np.array(state[name]) for name in self._tally}
        self._held = held = len(state["codes"])
        self._events.codes[:held], self._events.values[:held] = state["codes"], state["values"]
        self._answers[:held] = state["answers"]
        if self._behaviour:
            self._behaviour.restore(state)

    def _score(self, tally: dict[str, NDArray[Any]], rows: int) -> None:
        """Score the first `rows` of the events held, looking ahead through the rest."""
        nodes, events, answers = self._terms.nodes, self._events.rows(0, self._held), self._answers[: self._held]
        boundary, probability = events.codes[:, BOUNDARY].copy(), events.values[:, PROBABILITY].copy()
        terms = self._terms.values(events, answers)
        still_terms = self._terms.values(events, answers, still=True) if self._terms.reads_past else terms
        still = np.empty((self._held, len(nodes.base)))
        passes.still_forecasts(nodes, still_terms[:rows], tally["still"], still[:rows])
        passes.still_forecasts(nodes, still_terms[rows:], tally["still"].copy(), still[rows:])

        shape = rows, self._questions
        returns, weights, delays = np.empty(shape), np.empty(shape), np.empty(shape, np.int32)
        passes.find_returns(nodes, terms, boundary, probability, still, returns, weights, delays)

        start, bins = int(tally["rows"]), tally["bins"]
        while start + rows > _BINS * tally["width"]:
            bins[: _BINS // 2], bins[_BINS // 2 :] = bins[::2] + bins[1::2], 0
            tally["width"] *= 2
        totals = tally["due"], tally["seen"], int(tally["width"]), bins
        passes.score_rows(start, boundary, answers, still, nodes.scored, returns, weights, delays, *totals)
        tally["rows"] += rows
        last = slice(max(0, rows - self._excerpt), rows)
        recent = np.stack([answers[last, : self._questions], returns[last]], axis=1)
        tally["recent"] = np.concatenate([tally["recent"], recent])[-self._excerpt :]
