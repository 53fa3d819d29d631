"""The limit of x ← b + M·x from zero, for a sparse M that may leave I − M singular."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 1e-12
# Up to this size a dense solve is as quick as a sparse one, and spares importing SciPy.
_DENSE_SIZE = 500
# Past this size a factorisation can fill in ruinously, so a matrix that contracts fast enough is iterated.
_ITERATED_SIZE = 3000


class Matrix(NamedTuple):
    """The entries of a square matrix. Entries in the same place add."""

    row: NDArray[np.int64]
    column: NDArray[np.int64]
    value: NDArray[np.float64]


def limit(matrix: Matrix, paid: NDArray[np.float64]) -> NDArray[np.float64]:
    """The limit for each row b of `paid`, or a row of infinity where it need not be finite."""
    size = paid.shape[1]
    matrix = Matrix(*(part[matrix.value != 0] for part in matrix))
    kept = np.bincount(matrix.row, np.abs(matrix.value), size)
    if kept.max() < 1 - _ROUNDING:
        return _solve(matrix, paid, kept.max())

    # Where nothing can ever be paid the limit is 0, and leaving those places out removes every harmless singularity.
    magnitude = np.abs(paid)
    live = reaching(matrix, (magnitude > _ROUNDING * magnitude.max(axis=1, keepdims=True)).any(axis=0))
    result = np.zeros_like(paid)
    if not live.any():
        return result
    inside = live[matrix.row] & live[matrix.column]
    number = np.cumsum(live) - 1
    core = Matrix(number[matrix.row[inside]], number[matrix.column[inside]], matrix.value[inside])
    if _contracts(core, int(live.sum())):
        result[:, live] = _solve(core, paid[:, live], 1)
    elif len(paid) == 1:
        result[:] = np.inf
    else:
        result[:] = np.vstack([limit(matrix, half) for half in np.array_split(paid, 2)])
    return result


def reaching(matrix: Matrix, goals: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows from which a path of entries leads to one of `goals`, themselves included."""
    order = np.argsort(matrix.column, kind="stable")
    bounds = np.searchsorted(matrix.column[order], np.arange(len(goals) + 1)).tolist()
    rows = matrix.row[order].tolist()
    found, pending = goals.tolist(), np.flatnonzero(goals).tolist()
    for column in pending:
        for row in rows[bounds[column] : bounds[column + 1]]:
            if not found[row]:
                found[row] = True
                pending.append(row)
    return np.array(found)


def _contracts(matrix: Matrix, size: int) -> bool:
    """Whether the spectral radius of |M| is below 1."""
    bound = matrix._replace(value=np.abs(matrix.value))
    kept = np.bincount(bound.row, bound.value, size)
    if kept.max() <= 1 + _ROUNDING:
        return bool(reaching(bound, kept < 1 - _ROUNDING).all())
    try:
        visits = _solve(bound, np.ones((1, size)), 1)
    except (np.linalg.LinAlgError, RuntimeError):  # NumPy's and SuperLU's words for a singular matrix.
        return False
    return bool(((visits > 0) & (visits < 1 / _ROUNDING)).all())


def _solve(matrix: Matrix, paid: NDArray[np.float64], contraction: float) -> NDArray[np.float64]:
    size = paid.shape[1]
    if size <= _DENSE_SIZE:
        dense = np.bincount(matrix.row * size + matrix.column, matrix.value, size * size).reshape(size, size)
        return np.asarray(np.linalg.solve(np.eye(size) - dense, paid.T).T, float)

    from scipy import sparse
    from scipy.sparse.linalg import splu

    step = sparse.csc_array((matrix.value, (matrix.row, matrix.column)), shape=(size, size))
    if size > _ITERATED_SIZE and 0 < contraction <= 0.99:
        total = paid.T
        for _ in range(int(np.log(np.finfo(float).eps) / np.log(contraction))):
            total = paid.T + step @ total
        return total.T
    return splu(sparse.eye_array(size, format="csc") - step).solve(paid.T).T
