"""A network that answers, and learns, in its user's own loop."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qnet.diagnostics import did_you_mean, fault
from qnet.experience.cells import Markers, matcher, number
from qnet.experience.chunk import ACTION, BOUNDARY, FIRST, OBSERVATION, PROBABILITY, TERMINAL, WITHIN, Chunk
from qnet.graph.network import Network
from qnet.runs.folder import Arrays, nested, within, write_arrays
from qnet.runs.scores import Table, declared_questions, scored_questions
from qnet.runs.setup import Data, Setup
from qnet.runs.stored import BEHAVIOUR, RUN, TRIAL, describe, label, learner_state, store, weights_path

if TYPE_CHECKING:
    import networkx

    from qnet.experience.probabilities import DeclaredBehaviour, EstimatedBehaviour
    from qnet.learners.learner import Learner

Symbol = str | int | float | None
Signals = Mapping[str, float | str | None] | ArrayLike | None

_UNDER_WAY, _BEHAVIOUR = f"{TRIAL}.under_way", f"{TRIAL}.{BEHAVIOUR}"
_DECLARED_PROBABILITY, _MISSING = -1.0, -1


class Answers(Mapping[str, float]):
    """The answers at one step: by name, or as `array`, in the order of `Agent.questions`."""

    __slots__ = ("_positions", "array")

    array: NDArray[np.float32]
    _positions: Mapping[str, int]

    def __getitem__(self, name: str) -> float:
        try:
            return self.array.item(self._positions[name])
        except KeyError:
            raise KeyError(
                f"there is no question `{name}`; {did_you_mean(str(name), self._positions)}".rstrip("; ")
            ) from None

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.array, dtype, copy=copy)

    def __repr__(self) -> str:
        shown = [f"{name!r}: {self[name]:.4g}" for name, _ in zip(self, range(20))]
        return f"Answers({{{', '.join(shown)}{', ...' if len(self) > len(shown) else ''}}})"


class Agent:
    """`qnet.load` makes one. Nothing is compiled until it first answers."""

    def __init__(self, network: Network, overrides: Mapping[str, Any] | None = None, *, seed: int = 0) -> None:
        self.network = network
        self.actions, self.observations, self.signals = dataclasses.astuple(network.symbols)
        self.questions = tuple(question.name for question in network.questions)
        self._overrides, self._seed = dict(overrides or {}), seed
        self._positions = network.positions
        self._action_codes, self._observation_codes = _codes(self.actions), _codes(self.observations)
        # As in training, a log's actions count once each where every condition names one action.
        unweighted = network.columns.action is not None and "behaviour" not in network.spans
        self._probability = 1.0 if unweighted else _DECLARED_PROBABILITY
        self._markers = Markers(network.columns.missing)
        self._missing = np.array(self._markers.numbers, np.float32).tolist()
        self._under_way = False
        self._event = Chunk.blank(1).codes

    @cached_property
    def learner(self) -> "Learner":
        Setup(self.network).checked(deep=False)
        from qnet.learners.learner import Learner

        return Learner(self.network, self._seed)

    @cached_property
    def _behaviour(self) -> "EstimatedBehaviour | DeclaredBehaviour | None":
        from qnet.experience.probabilities import live_behaviour

        return live_behaviour(self.network)

    @property
    def graph(self) -> "networkx.MultiDiGraph":
        return self.network.graph

    def start(self, observation: Symbol = None, signals: Signals = None, *, learn: bool = True) -> Answers:
        """Begin an episode with what is first seen. In a world, that is by default what its start shows."""
        world = self.network.world
        if observation is None and world:
            observation = world.observations[world.start_observation]
        seen = self._code("observation", observation)
        answers = Answers()
        answers.array = self.learner.step(0, seen, self._readings(signals), boundary=FIRST, learn=learn)
        answers._positions, self._under_way = self._positions, True
        self._chance(0, seen, FIRST)
        return answers

    def step(
        self,
        action: Symbol = None,
        observation: Symbol = None,
        signals: Signals = None,
        *,
        reward: float | str | None = 0.0,
        probability: float | None = None,
        terminal: bool = False,
        learn: bool = True,
    ) -> Answers:
        """Take in the action just taken and what was then seen, and answer.

        `probability` is the chance that the behaviour gave the action. After a `terminal` step all answers are 0 and
        the episode is over. Where none is under way, a world's begins at its start, and any other with this step.
        """
        if not self._under_way:
            if self.network.world is None or (action is None and len(self.actions) > 1):
                return self.start(observation, signals, learn=learn)
            self.start(learn=learn)
        try:
            taken, seen = self._action_codes[action], self._observation_codes[observation]
        except (KeyError, TypeError):
            taken, seen = self._code("action", action), self._code("observation", observation)
        if probability is not None and not 0 <= probability <= 1:
            raise fault("bad-step", f"a probability is between 0 and 1, not {probability}")
        if signals is not None or self.signals:
            signals = self._readings(signals)
        reward = 0.0 if reward == 0 else self._reward(reward)
        chance = self._chance(taken, seen, WITHIN) if self._behaviour else self._probability
        answers = Answers()
        answers.array = self.learner.step(
            taken,
            seen,
            signals,
            reward=reward,
            probability=chance if probability is None else probability,
            boundary=TERMINAL if terminal else WITHIN,
            learn=learn,
        )
        answers._positions, self._under_way = self._positions, not terminal
        return answers

    def fit(self, data: Data) -> "Agent":
        """Learn from a log: a path, a data frame, a mapping of columns or an array. `step` carries on from its end."""
        for _ in self.answer_blocks(data, None, learn=True):
            pass
        return self

    def predict(self, data: Data, *, learn: bool = False, score: str | Sequence[str] = ()) -> Table:
        """The answers after each row of a log, by question. Without `learn`, the agent is left just as it was."""
        shown = self.shown(score)
        answers = np.concatenate(list(self.answer_blocks(data, list(shown.values()), learn=learn)))
        return dict(zip(shown, answers.T))

    def shown(self, score: str | Sequence[str] = ()) -> dict[str, int]:
        """The positions of the families that `score` names, or else of all declared questions."""
        return scored_questions(self.network, score) if score else declared_questions(self.network)

    def answer_blocks(
        self, data: Data, positions: Sequence[int] | None, *, learn: bool
    ) -> Iterator[NDArray[np.float32]]:
        """Answers [row, position] in flat memory, each block as soon as its rows have been read."""
        from qnet.experience.logs import Log
        from qnet.runs.trials import NO_ROWS, rows_at_most

        log = data if isinstance(data, Log) else Log(data, self.network.columns)
        learner, most = self.learner, rows_at_most(self.network)
        if not learn:
            learner = learner.fresh(self._seed)
            learner.restore(self.learner.state())
        for chunk in log.chunks(self.network):
            for start in range(0, chunk.size, most):
                part = chunk.rows(start, start + most)
                if learn and self._behaviour:
                    chances = self._behaviour.probabilities(part.codes)
                    if log.columns.probability is None:
                        part.values[:, PROBABILITY] = chances
                answers = learner.run(part, np.arange(part.size) if positions else NO_ROWS, learn=learn)
                self._under_way |= learn
                yield answers[:, positions or []]

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write a run folder that `qnet.load` and `qnet predict` open. Saving over an earlier save is atomic."""
        state, folder = self.state(), Path(folder)
        if state["divergences"]:
            raise fault("diverged", "this agent has diverged, so it is not saved", file=folder)
        earlier = RUN.read(folder) if overwrite and RUN.manifest(folder).exists() else {}
        now = {"network": describe(self.network, self._overrides), "plan": None}
        if earlier and earlier | now == earlier:
            write_arrays(weights_path(folder, 0), state)
        else:
            claimed = RUN.claim(folder, "", overwrite=overwrite)
            write_arrays(weights_path(claimed, 0), state)
            store(claimed, self.network, self._overrides, plan=None)
            RUN.settle(claimed)
        return folder

    def state(self) -> Arrays:
        behaviour = nested(_BEHAVIOUR, self._behaviour.state()) if self._behaviour else {}
        return {**self.learner.state(), **label(self.network), **behaviour, _UNDER_WAY: np.array(self._under_way)}

    def restore(self, state: Arrays) -> None:
        """A saved agent carries on in its episode; one that comes from training begins a new one."""
        self.learner.restore(learner_state(state))
        self._under_way = bool(state.get(_UNDER_WAY, False))
        if self._behaviour and (saved := within(_BEHAVIOUR, state)):
            self._behaviour.restore(saved)

    def _chance(self, action: int, observation: int, boundary: int) -> float:
        """Follow one event, and give the probability that its action had."""
        if not self._behaviour:
            return self._probability
        event = self._event[0]
        event[ACTION], event[OBSERVATION], event[BOUNDARY] = action, observation, boundary
        return self._behaviour.probabilities(self._event).item()

    def _code(self, kind: str, symbol: Any) -> int:
        names = self.actions if kind == "action" else self.observations
        codes = self._action_codes if kind == "action" else self._observation_codes
        with suppress(KeyError, TypeError):
            return codes[symbol.item() if isinstance(symbol, np.ndarray) and symbol.size == 1 else symbol]
        if isinstance(symbol, str) and (code := matcher(names)(symbol)) is not None:
            return code
        if names and symbol is not None and str(symbol) in self._markers:
            return _MISSING
        if not names:
            raise fault("bad-step", f"this network has no {kind}s", help="give readings as `signals=...`")
        listed = f"the {kind}s are {', '.join(names[:20])}{', ...' if names[20:] else ''}"
        if symbol is None:
            raise fault("bad-step", f"this step needs an {kind}", help=listed)
        raise fault("bad-step", f"there is no {kind} {symbol!r}", help=did_you_mean(str(symbol), names) or listed)

    def _readings(self, signals: Any) -> NDArray[np.float32] | None:
        if signals is None and not self.signals:
            return None
        if hasattr(signals, "keys"):
            try:
                signals = [signals[name] for name in self.signals]
            except KeyError:
                signals = [self._reading(signals, name) for name in self.signals]
        try:
            readings = np.array(signals, np.float32, ndmin=1)
        except (TypeError, ValueError):
            readings = np.array([self._read(cell) for cell in np.array(signals, object, ndmin=1)], np.float32)
        if signals is None or readings.shape != (len(self.signals),):
            given = "none" if signals is None else f"shape {readings.shape}"
            raise fault("bad-step", f"a step needs {len(self.signals)} signals, but got {given}", help=self._order())
        for marker in self._missing:
            readings[readings == marker] = np.nan
        readings[np.isinf(readings)] = np.nan
        return readings

    def _reward(self, given: Any) -> float:
        try:
            reward = float(given)
        except (TypeError, ValueError):
            reward = self._read(given, "the reward")
        return math.nan if math.isinf(reward) or reward in self._markers.numbers else reward

    def _read(self, cell: Any, what: str = "a signal") -> float:
        """A reading that is given as a log would spell it."""
        if cell is None or (text := str(cell)) in self._markers:
            return math.nan
        if (value := number(text, ".")) is None:
            raise fault("bad-step", f"{what} must be a number, or None where missing, and this one is {cell!r}")
        return value

    def _reading(self, signals: Any, name: str) -> Any:
        for key in (name, self.network.columns.signals.get(name, name)):
            if key in signals:
                return signals[key]
        nearest = did_you_mean(name, map(str, signals.keys()))
        raise fault("bad-step", f"the signal `{name}` is not given", help=nearest or "give None for a missing reading")

    def _order(self) -> str:
        return f"the signals are {', '.join(self.signals[:20])}" if self.signals else ""

    def __getstate__(self) -> tuple[Any, ...]:
        """Copies and pickles leave the compiled kernel behind."""
        return self.network, self._overrides, self._seed, self.state() if "learner" in vars(self) else None

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        network, overrides, seed, state = pickled
        Agent.__init__(self, network, overrides, seed=seed)
        if state:
            self.restore(state)

    def _repr_svg_(self) -> str:
        from qnet.diagrams.render import to_svg

        return to_svg(self.network, diagnostics=Setup(self.network).findings)

    def __repr__(self) -> str:
        return f"<qnet.Agent for {self.network.source.name}, with {len(self.questions):,} questions>"


def _codes(names: tuple[str, ...]) -> dict[Any, int]:
    """Codes by name and by number. A number is a position, unless the names are themselves numbers."""
    numerals: dict[Any, int] = {}
    for code, name in enumerate(names):
        with suppress(ValueError):
            numerals[float(name)] = code
    by_number = numerals if len(numerals) == len(names) else {code: code for code in range(len(names))}
    only: dict[Any, int] = {None: 0} if len(names) <= 1 else {}
    return (by_number or {0: 0}) | {name: code for code, name in enumerate(names)} | only
