"""The agent's own map of a grid world: a bar at each wall position that some question's actions would face.

After Figure 8 of Tanner and Sutton, "Temporal-Difference Networks with History" (IJCAI 2005). The agent stands in
cell (0, 0) and faces up, and a bar is placed as if every move before it had succeeded.
"""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnet.graph.expressions import Expr, evaluate, leaves
from qnet.graph.network import Network, Question
from qnet.worlds.world import STRIDES, Layout, World

MOST_MOVES = 16
LEAP = -1
"""Among a route's actions: forward until a wall is ahead."""

INK = "#111111"
_PAINTS = {"orange": "#f28e1c", "yellow": "#f2d00f", "red": "#d62728", "blue": "#1f5fd0", "green": "#1e9e45"}

Route = tuple[int, ...]
Place = tuple[int, int]
"""A row and a column, in half cells: a cell has two even numbers, and a side of a cell has one odd."""
Leap = tuple[Place, Place]


class Reading(NamedTuple):
    """A question whose answer is the chance of seeing one of some walls, or with `negated` of not seeing one."""

    position: int
    walls: frozenset[int]
    negated: bool


class Bar(NamedTuple):
    place: Place
    route: Route
    readings: tuple[Reading, ...]
    paints: tuple[str, ...]
    """The colour of each reading's walls."""
    leaps: tuple[Leap, ...]
    """The stretches of unknown length on the way."""
    through: frozenset[Place]
    """Where a wall would block one of the single steps on the way."""

    @property
    def upright(self) -> bool:
        return self.place[1] % 2 == 1

    def likeliest(self, answers: NDArray[Any]) -> tuple[int, float]:
        """Which of the readings is likeliest, and its chance. A blend of red and yellow would pass for orange."""
        chances = [1 - answers[at] if negated else answers[at] for at, _, negated in self.readings]
        best = int(np.argmax(chances))
        return best, float(np.clip(np.nan_to_num(chances[best], nan=0.5), 0, 1))

    def colour(self, answers: NDArray[Any]) -> str:
        """From white, for a clear way, to the full colour of a certain wall."""
        best, chance = self.likeliest(answers)
        return "#" + bytes(round(255 + chance * (full - 255)) for full in bytes.fromhex(self.paints[best][1:])).hex()


def paint(observation: str) -> str:
    return _PAINTS.get(observation, INK)


def sights(world: World, layout: Layout) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """For each state, whether a wall is ahead, and what is seen."""
    ahead = layout.position + STRIDES[layout.heading] + 1
    seen = np.zeros(len(world.states), np.int32)
    seen[world.next_state] = world.observation
    return np.pad(layout.walls, 1, constant_values=True)[tuple(ahead.T)], seen


def quarter_turns(world: World, layout: Layout) -> list[int]:
    """How far each action turns the agent clockwise. One that does not turn it goes forward."""
    return ((layout.heading[world.next_state[: len(world.actions)]] - layout.heading[0]) % 4).tolist()


def wall_bars(network: Network) -> list[Bar]:
    """Where several routes face one place, the one with the fewest moves that can be blocked speaks for it."""
    world = network.world
    if world is None or world.layout is None:
        return []
    turns = quarter_turns(world, world.layout)
    asked = _Meanings(network, world, world.layout).by_route()

    def strides(route: Route) -> int:
        return sum(action != LEAP and not turns[action] for action in route)

    far = 2 * (2 + max(map(strides, asked), default=0))
    bars: dict[Place, Bar] = {}
    for route in sorted(asked, key=lambda route: (route.count(LEAP), strides(route), len(route), route)):
        place, leaps, through = _follow(route, turns, far)
        if place and place not in bars:
            # A question about one colour says more than one about several.
            fewest = min(len(reading.walls) for reading in asked[route])
            readings = tuple(reading for reading in asked[route] if len(reading.walls) == fewest)
            paints = (paint(world.observations[min(r.walls)]) if fewest == 1 else INK for r in readings)
            bars[place] = Bar(place, route, readings, tuple(paints), leaps, through)
    return list(bars.values())


def behind_walls(bars: list[Bar], answers: NDArray[Any]) -> list[bool]:
    """Whether the same answers put a wall on the way to each bar, which then tells of some other place."""
    walls = {bar.place for bar in bars if bar.likeliest(answers)[1] > 0.5}
    return [not walls.isdisjoint(bar.through) for bar in bars]


def extent(bars: list[Bar]) -> tuple[int, int, int, int]:
    """The top, left, bottom and right of the cells that hold the agent and its bars, as places."""
    rows, columns = zip((-1, -1), (1, 1), *(bar.place for bar in bars))
    return (min(rows) - 1) | 1, (min(columns) - 1) | 1, max(rows) | 1, max(columns) | 1


def _follow(route: Route, turns: list[int], far: int) -> tuple[Place | None, tuple[Leap, ...], frozenset[Place]]:
    """The place that a route ends up facing, or None if it came through there, and its way. Leaps go to `far`."""
    row = column = heading = 0
    crossed, leaps = {}, []
    for action in route:
        if action != LEAP and turns[action]:
            heading = (heading + turns[action]) % 4
            continue
        (down, right), began = STRIDES[heading].tolist(), (row, column)
        for _ in range(far if action == LEAP else 1):
            if row * down + column * right < far:
                crossed[row + down, column + right] = action
                row, column = row + 2 * down, column + 2 * right
        if action == LEAP:
            leaps.append((began, (row, column)))
    down, right = STRIDES[heading].tolist()
    place = row + down, column + right
    through = frozenset(side for side, action in crossed.items() if action != LEAP)
    return None if place in crossed else place, tuple(leaps), through


class _Meanings:
    """Reads questions by the values that their clauses take on each observation, whatever their names or spelling."""

    def __init__(self, network: Network, world: World, layout: Layout) -> None:
        self._questions, self._turns = network.questions, quarter_turns(world, layout)
        blocked, seen = sights(world, layout)
        self._wall = np.isin(np.arange(len(world.observations)), seen[blocked])
        self._values = functools.cache(self._evaluate)

    def by_route(self) -> dict[Route, list[Reading]]:
        stages = [self._stage(question) for question in self._questions]
        found = defaultdict(list)
        for position, stage in enumerate(stages):
            route: list[int] = []
            while stage and len(route) < MOST_MOVES:
                move, then = stage
                route.append(move)
                if not isinstance(then, int):
                    found[tuple(route)].append(Reading(position, *then))
                    break
                stage = stages[then]
        return found

    def _stage(self, question: Question) -> tuple[int, int | tuple[frozenset[int], bool]] | None:
        """A question's one move, and then the question that it hands on to or the walls that it asks about."""
        chances = [chance.value if chance.op == "constant" else None for chance in question.when or ()]
        if 1 not in chances:
            return None
        action, payment = chances.index(1), question.payment
        going_on, paid = self._values(question.continuation, action), self._values(payment.base, action)
        leap = bool(going_on.any())
        if leap and (self._turns[action] or not np.array_equal(going_on, ~self._wall)):
            return None
        move, ending = LEAP if leap else action, going_on == 0
        if payment.links:
            (position, weight), *others = payment.links.items()
            hands_on = not others and not paid.any() and np.array_equal(self._values(weight, action), ending)
            return (move, int(position)) if hands_on else None
        if not np.isin(paid, (0, 1)).all() or paid[~ending].any():
            return None
        negated = bool(paid[~self._wall].any())
        walls = frozenset(np.flatnonzero((paid == 1) != negated).tolist())
        return (move, (walls, negated)) if walls else None

    def _evaluate(self, expr: Expr, action: int) -> NDArray[np.float64]:
        """The value on each observation after `action`; NaN if anything else matters."""
        observations = np.arange(len(self._wall))
        if any(found.op not in ("constant", "observation", "action") for found in leaves(expr)):
            return np.full(len(observations), np.nan)
        values = evaluate(expr, lambda found: found.value == (action if found.op == "action" else observations))
        return np.broadcast_to(values, observations.shape)
