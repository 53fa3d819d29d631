"""A trained agent, with its weights frozen, led through its world beside the exact answers."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.truth import exact_answers
from qnet.diagnostics import QnetError, did_you_mean, fault
from qnet.experience.chunk import ACTION, OBSERVATION
from qnet.experience.simulation import Simulation
from qnet.reports.bars import Bar, wall_bars
from qnet.runs.folder import within
from qnet.runs.run import Run
from qnet.runs.scores import plain
from qnet.runs.stored import TRIAL

MOST_STEPS, MOST_ANSWERS = 100_000, 60_000_000

_ONE_ROW = np.zeros(1, np.int64)


class Frame(NamedTuple):
    step: int
    action: str | None
    """None at step 0."""
    observation: str
    state: int
    """A position in the world's `states`."""
    answers: NDArray[np.float32]
    """Of all of the network's questions, in its order."""
    exact: NDArray[np.float64] | None
    """Given all that the agent has done and seen; None where the network has no exact answers."""


class Tour:
    """It carries on where training stopped, since an agent that is put down anywhere else does not know where it is.

    Where the actions alone tell the state, the agent first walks to `start`, or else to the world's own start.
    """

    def __init__(
        self, run: Run, number: int = 0, *, start: str | None = None, seed: int = 0, score: str | Sequence[str] = ()
    ) -> None:
        self.network = network = run.network
        if network.world is None:
            advice = "`qnet predict` answers the rows of a log, and `qnet report` draws predictions over returns"
            raise fault("no-world", "this run was not trained in a finite world", file=run.folder, help=advice)
        self.world = network.world
        agent = run.agent(number)
        # The outputs are what the file is for, and the many questions of the state would push them off the screen.
        self.shown = dict(sorted(agent.shown(score).items(), key=lambda item: item[1] < agent.network.state_size))
        """The positions of the questions to list, by name."""
        try:
            truth = exact_answers(network)
        except QnetError:
            truth = None
        self._learner, self._has_truth = agent.learner, truth is not None
        self.extremes = np.array([truth.answers.min(axis=0), truth.answers.max(axis=0)]) if truth else None
        """[least or greatest, question]: of the exact answers in all states."""
        self._simulation = Simulation(network, seed, truth, np.arange(len(network.questions)))
        self.most_steps = min(MOST_STEPS, MOST_ANSWERS // len(network.questions))
        self._chosen: list[int | None] = []

        weights = run.weights(number)
        if place := within(f"{TRIAL}.world", weights) or within(f"{TRIAL}.experience", weights):
            self._simulation.restore(place | {"random": self._simulation.state()["random"]})
        frame = self._advance(None, 0)
        for action in self._way(frame.state, start):
            frame = self._advance(action, 0)
        self.frames = [frame._replace(action=None)]
        self._beginning = self._simulation.state(), self._learner.state()

    def act(self, action: str | None = None) -> Frame:
        """Take the named action, or one that the behaviour chooses."""
        self.require_room(1)
        self._chosen.append(None if action is None else self._find("action", action, self.world.actions))
        self.frames.append(self._advance(self._chosen[-1], len(self.frames)))
        return self.frames[-1]

    def undo(self) -> None:
        """Take back the last step, for the agent's memory too."""
        if self._chosen:
            del self._chosen[-1], self.frames[-1]
            self._simulation.restore(self._beginning[0])
            self._learner.restore(self._beginning[1])
            for action in self._chosen:
                self._advance(action, 0)

    def require_room(self, steps: int) -> None:
        if len(self._chosen) + steps > self.most_steps:
            raise fault("limit", f"a tour of this network can have at most {self.most_steps:,} steps")

    def frames_at(self, steps: Sequence[int] | None) -> list[Frame]:
        for step in steps or ():
            if not 0 <= step < len(self.frames):
                raise fault("usage", f"there is no step {step}: they go from 0 to {len(self.frames) - 1}")
        return [self.frames[step] for step in steps] if steps else self.frames

    def caption(self, frame: Frame) -> str:
        return f"{f'{frame.action}, ' if frame.action else ''}sees {frame.observation}"

    @cached_property
    def bars(self) -> list[Bar]:
        """The agent's own map. It is empty outside grid worlds."""
        return wall_bars(self.network)

    def draw(self, out: str | Path, at: Sequence[int] | None = None) -> None:
        """Write a PNG, SVG or PDF: a strip of maps in a grid world, and elsewhere the answers over time."""
        from qnet.reports.strip import save_tour

        save_tour(self, Path(out), at)

    def as_json(self, at: Sequence[int] | None = None) -> dict[str, Any]:
        positions = list(self.shown.values())

        def by_name(values: NDArray[Any] | None) -> dict[str, float] | None:
            return None if values is None else dict(zip(self.shown, plain(values[positions])))

        named = (
            {"state": self.world.states[frame.state], "answers": by_name(frame.answers), "exact": by_name(frame.exact)}
            for frame in self.frames_at(at)
        )
        return {"steps": [frame._asdict() | names for frame, names in zip(self.frames_at(at), named)]}

    def _advance(self, action: int | None, step: int) -> Frame:
        chunk, exact, state = self._simulation.act(action)
        answers = self._learner.run(chunk, _ONE_ROW, learn=False)[0]
        taken, seen = self.world.actions[chunk.codes[0, ACTION]], self.world.observations[chunk.codes[0, OBSERVATION]]
        return Frame(step, taken, seen, state, answers, exact if self._has_truth else None)

    def _way(self, state: int, start: str | None) -> list[int]:
        """The fewest actions from `state` to `start`, among those that the agent has met in training."""
        world = self.world
        if not world.known_state:
            if start is not None:
                raise fault("usage", "chance has a say in this world, so the agent cannot be led to a chosen state")
            return []
        goal = int(world.start.argmax()) if start is None else self._find("state", start, world.states)
        moves = world.next_state.reshape(len(world.states), -1)
        familiar = np.flatnonzero(self.network.behaviour.act.any(axis=(0, 1))).tolist()
        came_by, queue = {state: (state, 0)}, [state]
        for here in queue:
            for action, there in zip(familiar, moves[here, familiar].tolist()):
                if there not in came_by:
                    came_by[there] = here, action
                    queue.append(there)
        if goal not in came_by and start is not None:
            raise fault("usage", f"the agent cannot reach `{start}` from `{world.states[state]}`, where it stands")
        way = []
        while goal in came_by and goal != state:
            goal, action = came_by[goal]
            way.append(action)
        return way[::-1]

    @staticmethod
    def _find(kind: str, name: str, names: tuple[str, ...]) -> int:
        if name not in names:
            listed = f"the {kind}s are {', '.join(names[:12])}{', ...' if names[12:] else ''}"
            nearest = did_you_mean(str(name), names[:2000])
            raise fault("unknown-name", f"there is no {kind} `{name}`", help=nearest or listed)
        return names.index(name)
