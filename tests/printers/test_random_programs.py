"""Every printer against plain NumPy, on programs full of aliasing, stale reads, joins, parts and transposes."""

import numpy as np
import pytest
from reference_programs import Recipe, execute, keep


def assert_runs_like_numpy(seed, sizes, target, length=30):
    recipe = Recipe(seed, sizes, length)
    expected = {name: np.array(array) for name, array in recipe.initial.items()}
    program, scope = recipe.build()
    for value, array in list(zip(scope, recipe.evaluate(expected)))[len(recipe.buffers) :: 3]:
        expected[keep(program, value)] = array
    tolerance = 1e-11 if target == "numpy" else 1e-4
    for name, array in execute(program, target).items():
        scale = 1 + np.abs(expected[name]).max()
        np.testing.assert_allclose(array.ravel(), expected[name].ravel(), atol=tolerance * scale, err_msg=name)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 4), (3, 2), (5, 5)])
def test_numpy(sizes):
    for seed in range(30):
        assert_runs_like_numpy(seed, sizes, "numpy")


@pytest.mark.parametrize("seed", range(4))
def test_jax(seed):
    pytest.importorskip("jax")
    assert_runs_like_numpy(seed, (3, 1 + seed), "jax")


@pytest.mark.parametrize(("seed", "sizes"), list(enumerate([(1, 15), (16, 17), (17, 1), (130, 16), (15, 300)])))
def test_numba(seed, sizes):
    assert_runs_like_numpy(seed, sizes, "numba")
