"""Intervals, ranges and the cycle check against plain evaluation and naive iteration."""

import itertools

import numpy as np
import pytest

from qnet.analysis.checks import check_network
from qnet.analysis.cycles import diverging_cycles
from qnet.analysis.intervals import Interval, interval
from qnet.analysis.ranges import answer_ranges
from qnet.diagnostics import Source
from qnet.graph.expressions import ONE, OPERATIONS, ZERO, Expr, apply, constant, evaluate, leaf
from qnet.graph.network import Behaviour, Network, Question, Symbols

ARITY = dict.fromkeys(["sum", "mul", "weigh", "div", "pow", "less", "less_equal", "equal", "min", "max"], 2) | {"if": 3}
STATES, ACTIONS, OBSERVATIONS = 5, 2, 3


def network_of(questions):
    symbols = Symbols(("a", "b"), ("x", "y", "z"), ("s",))
    return Network(Source("made.qnet", ""), tuple(questions), symbols, Behaviour.uniform(ACTIONS, OBSERVATIONS))


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_expression(rng, depth, atoms, operations):
    if depth == 0 or rng.random() < 0.2:
        return pick(rng, atoms)
    op = pick(rng, operations)
    return Expr(op, tuple(random_expression(rng, depth - 1, atoms, operations) for _ in range(ARITY.get(op, 1))))


def test_intervals_hold_every_value_and_every_change():
    rng = np.random.default_rng(0)
    atoms = [leaf("answer", 0), leaf("answer", 1), *map(constant, [-2, -1, 0, 0.5, 1, 2, 3])]
    finite_slopes = 0
    for _ in range(1500):
        expr = random_expression(rng, 3, atoms, list(OPERATIONS))
        box = np.sort(rng.choice([-3, -1, -0.5, 0, 0.25, 1, 2.0], (2, 2)))
        points = np.hstack([rng.uniform(box[:, :1], box[:, 1:], (2, 40)), box])

        def read(part, box=box):
            if part.op == "constant":
                return Interval(np.float64(part.value), np.float64(part.value))
            return Interval(*box[part.value], {part.value: 1.0})

        def values_of(part, points=points):
            return evaluate(part, lambda found: points[found.value]) + np.zeros(points.shape[1])

        def defined(part):
            return np.all([np.isfinite(values_of(part)), *map(defined, part.args)], axis=0)

        with np.errstate(all="ignore"):
            bounds = interval(expr, read)
        values, points = values_of(expr)[defined(expr)], points[:, defined(expr)]
        slack = 1e-9 * (1 + np.abs(values))
        assert np.all((bounds.low <= values + slack) & (values - slack <= bounds.high)), (expr, box)
        slope = sum(bounds.moves.values())
        if np.isfinite(slope) and len(values) == 42:
            finite_slopes += 1
            assert np.all(np.abs(np.diff(values)) <= slope * np.abs(np.diff(points)).max(axis=0) + slack[1:]), expr
    assert finite_slopes > 500


def random_network(rng):
    size = rng.integers(1, 5)
    hit = apply("less", constant(0.5), leaf("signal"))
    events = [hit, leaf("action", 1), leaf("previous_observation", 0), *(leaf("observation", o) for o in range(3))]
    answers = [leaf(pick(rng, ["answer", "answer", "previous_answer"]), j) for j in range(size)]
    atoms = [*events, *answers, *answers, *map(constant, [-1, 0.3, 1])]

    def paid():
        expr = random_expression(rng, 2, atoms, ["sum", "sum", "mul", "max", "min", "abs", "tanh"])
        return apply("mul", constant(pick(rng, [0, 0.1, 0.4, -0.4, 0.9, 1])), expr)

    return network_of(
        Question(
            f"q{i}",
            cumulant=pick(rng, [ZERO, paid(), pick(rng, events)]),
            target=paid(),
            until=pick(rng, [ONE, ONE, ZERO, constant(0.3), pick(rng, events)]),
            discount=constant(pick(rng, [0.5, 0.8, 1])),
        )
        for i in range(size)
    )


def sweeps(network, rng, count):
    """The recursion from zero in a random world whose state fixes the observation and the signal."""
    seen, signal = rng.integers(OBSERVATIONS, size=STATES), rng.normal(size=STATES)
    chance = rng.dirichlet(np.full(ACTIONS * STATES, pick(rng, [0.02, 1])), STATES).reshape(STATES, ACTIONS, STATES)
    before, action, after = np.indices(chance.shape)
    y = np.zeros((len(network.questions), STATES))

    def read(part):
        state = before if part.op.startswith("previous_") else after
        if part.op.endswith("answer"):
            return y[part.value, state]
        if part.op.endswith("observation"):
            return seen[state] == part.value
        return action == part.value if part.op == "action" else signal[state]

    for _ in range(count):
        swept = []
        for own, question in zip(y, network.questions):
            c, z, beta, gamma = (evaluate(expr, read) for _, expr in question.clauses())
            swept.append((chance * (c + beta * z + (1 - beta) * gamma * own[after])).sum(axis=(1, 2)))
        y, earlier = np.array(swept), y
    return y, np.abs(y - earlier).max()


def test_accepted_networks_converge_inside_their_ranges():
    rng = np.random.default_rng(1)
    tried = 0
    for _ in range(250):
        network = random_network(rng)
        low, high = answer_ranges(network)
        assert np.all(low <= high)
        if diverging_cycles(network) or not np.isfinite([low, high]).all():
            continue
        y, change = sweeps(network, rng, 60)
        assert np.all((np.minimum(low, 0)[:, None] - 1e-6 <= y) & (y <= np.maximum(high, 0)[:, None] + 1e-6))
        if change < 1e-9:
            tried += 1
            assert np.all((low[:, None] - 1e-6 <= y) & (y <= high[:, None] + 1e-6))
    assert tried > 50


def linear_network(cumulant_links, target_links, until, discount):
    def weighted(row, *more):
        return apply("sum", *more, *(apply("mul", constant(w), leaf("answer", j)) for j, w in enumerate(row)))

    return network_of(
        Question(f"q{i}", None, weighted(c, leaf("observation")), weighted(z), constant(beta), constant(gamma))
        for i, (c, z, beta, gamma) in enumerate(zip(cumulant_links, target_links, until, discount))
    )


@pytest.mark.parametrize("seed", range(4))
def test_linear_loops_are_refused_exactly_when_their_spectral_radius_reaches_one(seed):
    rng = np.random.default_rng(seed)
    verdicts = set()
    for _ in range(40):
        size = rng.integers(1, 6)
        c, z = rng.exponential(0.5, (2, size, size)) * (rng.random((2, size, size)) < 0.35)
        until, discount = rng.choice([0, 0.5, 1, 1], size), rng.choice([0.2, 0.9], size)
        matrix = c + until[:, None] * z + np.diag((1 - until) * discount)
        network = linear_network(c, z, until, discount)
        diverges = np.abs(np.linalg.eigvals(matrix)).max() >= 1
        verdicts.add(diverges)
        found = [finding for finding in check_network(network) if finding.code == "cycle"]
        assert bool(found) == diverges
        for finding in found:
            loop = [network.positions[name] for name in finding.loop]
            assert all(matrix[i, j] > 0 for i, j in itertools.pairwise([*loop, loop[0]]))
        if not diverges:
            low, high = answer_ranges(network)
            assert np.all(low == 0)
            np.testing.assert_allclose(high, np.linalg.solve(np.eye(size) - matrix, np.ones(size)), rtol=1e-6)


def test_a_chain_far_deeper_than_the_call_stack():
    links = [Question(f"q{i}", target=leaf("answer", i + 1), output=True) for i in range(20_000)]
    network = network_of([*links, Question("last", target=leaf("observation"), output=True)])
    low, high = answer_ranges(network)
    assert set(low) == {0} and set(high) == {1}
    assert check_network(network) == []
