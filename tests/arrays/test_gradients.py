"""Reverse mode, its transpose and second derivatives, against finite differences of random programs."""

import numpy as np
import pytest
from reference_programs import Recipe, execute, keep

from qnet.arrays.gradients import pull_back, push_forward
from qnet.arrays.program import Program
from qnet.arrays.values import UNITS, Axis, known, sigmoid, stop_gradient


def close(actual, expected):
    np.testing.assert_allclose(np.ravel(actual), np.ravel(expected), rtol=1e-4, atol=1e-5)


def assert_derivatives(seed, sizes):
    recipe, random = Recipe(seed, sizes, length=14, stores=False), np.random.default_rng(seed)
    program, scope = recipe.build()
    inputs, outputs = dict(zip(recipe.buffers, scope)), scope[-5:]

    def noise(value):
        numbers = random.normal(size=[axis.size for axis in value.axes])
        return numbers, program.table("noise", numbers, *value.axes)[()]

    first, second = ({name: noise(value) for name, value in inputs.items()} for _ in range(2))
    seeds = [noise(output) for output in outputs]

    def moved(a, b):
        memory = {name: np.array(x + a * first[name][0] + b * second[name][0]) for name, x in recipe.initial.items()}
        return recipe.evaluate(memory)[-5:]

    def loss(a, b):
        return sum(np.vdot(seed, output) for (seed, _), output in zip(seeds, moved(a, b)))

    def along(direction, cotangents):
        return sum(np.sum(results[cotangent] * direction[name][0]) for name, cotangent in cotangents.items())

    def gradients(outputs):
        cotangents = pull_back([(output, seed) for output, (_, seed) in zip(outputs, seeds)], inputs.values())
        return {name: keep(program, cotangents[x].expand(*x.axes)) for name, x in inputs.items() if x in cotangents}

    changes = push_forward(outputs, {value: first[name][1] for name, value in inputs.items()})
    slopes, curvatures = gradients(outputs), gradients([c.expand(*o.axes) for c, o in zip(changes, outputs)])
    changes = [keep(program, change.expand(*output.axes)) for change, output in zip(changes, outputs)]
    results, h = execute(program, "numpy"), 1e-5

    close(along(first, slopes), (loss(h, 0) - loss(-h, 0)) / (2 * h))
    for name, ahead, behind in zip(changes, moved(h, 0), moved(-h, 0)):
        close(results[name], (ahead - behind) / (2 * h))
    curvature = (loss(h, h) - loss(h, -h) - loss(-h, h) + loss(-h, -h)) / (4 * h * h)
    np.testing.assert_allclose(along(second, curvatures), curvature, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("sizes", [(1, 2), (3, 2), (3, 3)])
def test_random_programs(sizes):
    for seed in range(20):
        assert_derivatives(seed, sizes)


def test_stored_values_keep_their_derivative_and_stopped_ones_lose_it():
    program, axis = Program(), Axis(UNITS, "u", 2)
    x, stored = (program.table(name, np.array([0.2, 0.5]), axis)[()] for name in ("x", "stored"))
    output = known(stored, sigmoid(x)) + stop_gradient(x * x)
    name = keep(program, pull_back([(output, 1.0)], [x])[x])
    close(execute(program, "numpy")[name], [0.2 * 0.8, 0.25])
