"""The Markov process that answers depend on: the world's, widened by what questions and the behaviour recall."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qnet.analysis.recursion import Matrix, reaching
from qnet.graph.network import Behaviour
from qnet.worlds.world import World, ranges


@dataclass(frozen=True, eq=False)
class Situations:
    """Situations are a state and, only where they matter, the last observation and the mode that acts next.

    The other arrays have an entry per transition, sorted by `source`.
    """

    world: World
    index: NDArray[np.int32]
    """[state, last observation, mode]: the situation. An axis that does not matter has length 1."""
    state: NDArray[np.int64]
    """[situation]"""
    seen: NDArray[np.int64]
    """[situation]: the last observation."""
    mode: NDArray[np.int64]
    """[situation]"""
    source: NDArray[np.int64]
    destination: NDArray[np.int64]
    outcome: NDArray[np.int64]
    """Its entry in the world's tables."""
    chance: NDArray[np.float64]
    """Its probability, given the action."""

    @cached_property
    def action(self) -> NDArray[np.int64]:
        return self.world.origin[1][self.outcome]

    @cached_property
    def first_transition(self) -> NDArray[np.int64]:
        return np.searchsorted(self.source, np.arange(len(self.state)))

    def travelled(self, behaviour: Behaviour) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The situations, and the transitions, that the behaviour can reach from the start."""
        world, takes = self.world, behaviour.act.sum(axis=0) > 0
        # Where the last observation was left out, it may be any.
        taken = takes[self.seen[self.source], self.action] if self.seen.any() else takes.any(axis=0)[self.action]
        starts = np.zeros(len(self.state), bool)
        starts[self.index[world.start > 0, world.start_observation * (self.index.shape[1] > 1)]] = True
        reached = reaching(Matrix(self.destination[taken], self.source[taken], self.chance[taken]), starts)
        return reached, taken & reached[self.source]

    def names(self) -> tuple[str, ...]:
        _, observations, modes = self.index.shape
        return tuple(
            self.world.states[state]
            + (f", saw {self.world.observations[seen]}" if observations > 1 else "")
            + (f", mode {mode + 1}" if modes > 1 else "")
            for state, seen, mode in zip(self.state.tolist(), self.seen.tolist(), self.mode.tolist())
        )


def reachable_states(world: World) -> NDArray[np.bool_]:
    """The states to which some actions lead from the start."""
    return reaching(Matrix(world.next_state.astype(np.int64), world.origin[0], world.probability), world.start > 0)


def size_bound(world: World, *, observation: bool, modes: int) -> int:
    """At least the number of transitions, and of entries in the index, without building either."""
    if not observation or _seen_in_each_state(world) is not None:
        return len(world.next_state) * modes**2
    state, _ = _sightings(world)
    outcomes = np.diff(world.offsets[:: len(world.actions)])[state].sum()
    return max(int(outcomes) * modes, len(world.states) * len(world.observations)) * modes


def situations(world: World, behaviour: Behaviour, *, observation: bool, modes: int) -> Situations:
    """`observation` says whether the last observation matters. `modes` is 1, or the number that the behaviour has."""
    states = len(world.states)
    seen = _seen_in_each_state(world) if observation else np.zeros(states, np.int64)
    if seen is None:
        state, seen = _sightings(world)
        # A pair that cannot happen stands for any situation of its state.
        place = np.repeat(np.searchsorted(state, np.arange(states))[:, None], len(world.observations), axis=1)
        place[state, seen] = np.arange(len(state))
    else:
        state = np.arange(states)
        place = state[:, None]
    index = (place[:, :, None] * modes + np.arange(modes)).astype(np.int32)
    state, seen, mode = np.repeat(state, modes), np.repeat(seen, modes), np.tile(np.arange(modes), len(state))

    bounds = world.offsets[:: len(world.actions)]
    source, outcome = ranges(bounds[state], bounds[state + 1])
    sight = world.observation[outcome]
    switch = np.ones((len(source), 1))
    if modes > 1:
        stop = behaviour.stop[mode[source], sight][:, None]
        switch = stop * behaviour.pick[sight] + (1 - stop) * (mode[source, None] == np.arange(modes))
    kept, next_mode = np.nonzero(switch)
    source, outcome, sight = source[kept], outcome[kept], sight[kept]
    destination = index[world.next_state[outcome], sight * (index.shape[1] > 1), next_mode].astype(np.int64)
    chance = world.probability[outcome] * switch[kept, next_mode]
    return Situations(world, index, state, seen, mode, source, destination, outcome, chance)


def _seen_in_each_state(world: World) -> NDArray[np.int64] | None:
    """The observation on entering each state, if the state alone decides it."""
    seen = np.full(len(world.states), world.start_observation)
    seen[world.next_state] = world.observation
    return seen if (seen[world.next_state] == world.observation).all() else None


def _sightings(world: World) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each (state, last observation) that can happen, sorted, with at least one for every state."""
    possible = np.zeros((len(world.states), len(world.observations)), bool)
    possible[world.next_state, world.observation] = True
    possible[(world.start > 0) | ~possible.any(axis=1), world.start_observation] = True
    state, seen = np.nonzero(possible)
    return state, seen
