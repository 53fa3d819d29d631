"""What all runs of one network share: its kernel, its exact answers and the questions to score."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from qnet.analysis.truth import Truth, exact_answers
from qnet.diagnostics import Diagnostic, QnetError, fault
from qnet.experience.chunk import Chunk
from qnet.experience.simulation import Simulation
from qnet.learners.learner import Learner
from qnet.runs.batches import Target
from qnet.runs.exact import ExactScorer
from qnet.runs.scores import scored_questions
from qnet.runs.setup import Setup
from qnet.runs.trials import NO_ROWS, Learning, Recording, SharedReading, Trial, TrialAgainstReturns, TrialAgainstTruth

WORLD_STEPS, GYM_STEPS = 1_000_000, 100_000


class Trainer:
    def __init__(
        self, setup: Setup, steps: int | None, score: str | Sequence[str] = (), target: Target = "numba"
    ) -> None:
        self.setup = setup
        self.findings = setup.findings
        self.scored = scored_questions(setup.network, score)
        self.steps = planned_steps(setup, steps)
        if setup.log and steps and self.steps != steps:
            self.findings += (Diagnostic("data", f"the log ends after {self.steps:,} steps", severity="note"),)
        self.truth: Truth | None = None
        if setup.network.world:
            self._solve()
        self.module = None
        if target == "jax":
            from qnet.runs.jax_module import JaxModule

            self.module = JaxModule(setup, self.steps)
        self._warm_up()

    @functools.cached_property
    def learner(self) -> Learner:
        return Learner(self.setup.network, 0)

    def _solve(self) -> None:
        try:
            self.truth = exact_answers(self.setup.network)
        except QnetError as error:
            if (why := error.diagnostics[0]).code != "no-exact-answers":
                raise
            advice = "training goes on, and errors are measured against observed returns"
            self.findings += (dataclasses.replace(why, severity="note", help=advice),)

    def _warm_up(self) -> None:
        """Compile or load the kernel, the world and the scoring now, so that no run's clock counts it."""
        network = self.setup.network if self.module else self.learner.network
        answers = np.zeros((2, len(network.questions)), np.float32)
        chunk, exact = Chunk.blank(2, len(network.symbols.signals)), np.zeros((2, len(self.scored)))
        if network.world:
            self._simulation(0).advance(2, NO_ROWS)
        if self.truth:
            ExactScorer(self.scored, 2).add(np.arange(2), answers, exact)
        else:
            from qnet.runs.returns import ReturnScorer

            scorer = ReturnScorer(network, [*self.scored.values()])
            scorer.update(chunk, answers)
            scorer.scores()

    def trial(self, seed: int, learner: Learning | None = None, log: SharedReading | None = None) -> Trial:
        network, learner = self.setup.network, learner or self.learner.fresh(seed)
        if self.truth and self.steps:
            return TrialAgainstTruth(network, learner, seed, self.steps, self.scored, self._simulation(seed))
        experience = Recording(log) if log else self._experience(seed)
        return TrialAgainstReturns(network, learner, seed, self.steps, self.scored, experience)

    def _simulation(self, seed: int) -> Simulation:
        return Simulation(self.setup.network, seed, self.truth, np.array([*self.scored.values()]))

    def _experience(self, seed: int) -> Simulation | Recording:
        if self.setup.log:
            return Recording(functools.partial(self.setup.log.chunks, self.setup.network))
        if self.setup.gym:
            from qnet.experience.gym import Environment

            return Recording(functools.partial(Environment(self.setup.gym, seed).chunks, self.setup.network))
        return self._simulation(seed)


def planned_steps(setup: Setup, steps: int | None) -> int | None:
    """Transitions after the first row. None means all of a stream."""
    if setup.log:
        if setup.log.rows is None:
            return steps
        if setup.log.rows < 2:
            raise fault("bad-log", "a log needs at least two rows to learn from", file=setup.log.name)
        return min(steps or setup.log.rows, setup.log.rows - 1)
    if setup.gym:
        return steps or GYM_STEPS
    if setup.network.world is None:
        raise fault(
            "no-world",
            "there is nothing to learn from: the file names no world",
            file=setup.network.source.name,
            help="give a log with --data, or a world with --world",
        )
    return steps or WORLD_STEPS
