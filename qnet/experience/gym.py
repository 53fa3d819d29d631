"""Experience from a Gymnasium environment with discrete actions."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from qnet.diagnostics import did_you_mean, fault
from qnet.experience.chunk import FIRST, PROBABILITY, REWARD, SIGNALS, TERMINAL, WITHIN, Chunk
from qnet.experience.layout import MOST_COLUMNS
from qnet.experience.logs import from_row
from qnet.graph.network import Network, Symbols

_MOST_ROWS, _MOST_CELLS = 1024, 1 << 16
_MOST_PAIRS = 1 << 20


class Environment:
    """An endless stream of episodes, under the network's behaviour. It depends on `id` and `seed` alone.

    Actions and `Discrete` observations are symbols named by their numbers. Any other observation is flattened into
    the signals x0, x1 and so on.
    """

    rows = None

    def __init__(self, id: str, seed: int) -> None:
        self.id, self.seed, self.name = id, seed, f"gym:{id}"
        with closing(self._make()) as env:
            self.symbols = self._symbols(env.action_space, env.observation_space)

    def chunks(self, network: Network, start_row: int = 0) -> Iterator[Chunk]:
        """The events from `start_row` on. Earlier ones are played again to get there."""
        symbols = network.symbols
        for kind in ("actions", "observations"):
            if set(getattr(symbols, kind)) != set(known := getattr(self.symbols, kind)):
                raise fault("symbols", f"the network's {kind} are not those of {self.name}, which has {len(known)}")
        known = {name: position for position, name in enumerate(self.symbols.signals)}
        wanted = [network.columns.signals.get(name, name) for name in symbols.signals]
        if unknown := [name for name in wanted if name not in known]:
            help = f"it has {len(known):,}, named x0, x1 and so on" if known else ""
            raise fault("unknown-column", f"{self.name} has no signal `{unknown[0]}`", help=help)
        return from_row(self._play(network, np.array([known[name] for name in wanted], int)), start_row)

    def _make(self) -> Any:
        try:
            import gymnasium
        except ImportError:
            help = "install the `gym` extra, or run `pip install gymnasium`"
            raise fault("missing-extra", f"{self.name} needs Gymnasium, which is not installed", help=help) from None
        try:
            return gymnasium.make(self.id)
        except (gymnasium.error.Error, ImportError, ValueError) as error:
            help = "" if self.id in gymnasium.registry else did_you_mean(self.id, gymnasium.registry)
            raise fault("world", f"Gymnasium cannot make `{self.id}`: {error}", help=help) from None

    def _symbols(self, actions: Any, observations: Any) -> Symbols:
        from gymnasium.spaces import Discrete, flatdim

        def numbered(space: Any) -> tuple[str, ...]:
            return tuple(map(str, range(space.start, space.start + space.n)))

        if not isinstance(actions, Discrete):
            raise fault("world", f"{self.name} has {type(actions).__name__} actions, and qnet needs Discrete ones")
        if isinstance(observations, Discrete):
            if int(actions.n) * int(observations.n) > _MOST_PAIRS:
                raise fault("limit", f"{self.name} has more than {_MOST_PAIRS:,} pairs of action and observation")
            return Symbols(numbered(actions), numbered(observations))
        if not observations.is_np_flattenable or flatdim(observations) > MOST_COLUMNS:
            raise fault("limit", f"the observations of {self.name} are not a list of at most {MOST_COLUMNS:,} numbers")
        return Symbols(numbered(actions), (), tuple(f"x{index}" for index in range(flatdim(observations))))

    def _play(self, network: Network, signals: Any) -> Iterator[Chunk]:
        from gymnasium.spaces import flatten

        behaviour, symbols = network.behaviour, network.symbols
        actions = [int(name) for name in symbols.actions]
        observations = {int(name): code for code, name in enumerate(symbols.observations)}
        pick, act = _cumulative(behaviour.pick), _cumulative(behaviour.act)
        # Gymnasium seeds the same generator as NumPy, so the behaviour needs a stream of its own.
        random = np.random.default_rng([self.seed, 1])
        rows = max(1, min(_MOST_ROWS, _MOST_CELLS // max(len(signals), 1)))
        seed: int | None = self.seed
        over, running, mode, seen = True, False, 0, 0
        with closing(self._make()) as env:
            while True:
                chunk = Chunk.blank(rows, len(signals))
                for row, (picked, acted, stopped) in enumerate(random.random((rows, 3)).tolist()):
                    if over:
                        shown, _ = env.reset(seed=seed)
                        seed, over, running, mode, action, boundary = None, False, False, 0, 0, FIRST
                    else:
                        mode = mode if running else bisect_right(pick[seen], picked)
                        action = bisect_right(act[mode][seen], acted)
                        shown, reward, terminated, truncated, _ = env.step(actions[action])
                        chunk.values[row, PROBABILITY] = behaviour.act[mode, seen, action]
                        chunk.values[row, REWARD] = reward
                        over, boundary = terminated or truncated, TERMINAL if terminated else WITHIN
                    if observations:
                        seen = observations[int(shown)]
                    else:
                        chunk.values[row, SIGNALS:] = np.asarray(flatten(env.observation_space, shown))[signals]
                    running = boundary != FIRST and stopped >= behaviour.stop[mode, seen]
                    chunk.codes[row] = action, seen, mode, boundary
                chunk.values[np.isinf(chunk.values)] = np.nan
                yield chunk


def _cumulative(chances: Any) -> Any:
    totals = chances.cumsum(axis=-1)
    return (totals / totals[..., -1:]).tolist()
