"""Leading eigenpairs of a symmetric matrix with no negative eigenvalue, largest first."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from facespace.arrays import Array

_BLOCK = 32
# An eigenvalue's error is about the square of its relative residual.
_RESIDUAL = 5e-3


def dense_eigenpairs(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """Values (count,) and vectors (side, count), by LAPACK in double precision."""
    values, vectors = np.linalg.eigh(matrix.astype(np.float64, copy=False))
    return values[::-1][:count], vectors[:, ::-1][:, :count].astype(matrix.dtype)


def krylov_eigenpairs(
    times: Callable[[Array], Array], side: int, count: int, dtype: DTypeLike
) -> tuple[Array, Array] | None:
    """The same by block Lanczos, given only `times(block) = matrix @ block`.

    It stops when every pair's residual is small, and gives None if the spectrum is so flat, or
    the rank so low, that a dense solver is the better tool.
    """
    most = side // 2
    basis = np.empty((most + _BLOCK, side), dtype)
    projected = np.zeros((most + _BLOCK, most + _BLOCK))
    block = np.linalg.qr(np.random.default_rng(0).standard_normal((side, _BLOCK)))[0].T
    check_at = count + 2 * _BLOCK
    for size in range(_BLOCK, most + 1, _BLOCK):
        newest = slice(size - _BLOCK, size)
        basis[newest] = block
        known = basis[:size]
        image = times(basis[newest].T).T
        for _ in range(2):  # twice, since once leaves rounding errors that grow
            overlap = image @ known.T
            projected[newest, :size] += overlap
            image = image - overlap @ known
        rest = image.astype(np.float64)
        spread, turn = np.linalg.eigh(rest @ rest.T)
        if spread[0] <= 1e-10 * spread[-1] or spread[0] <= (1e-6 * projected[0, 0]) ** 2:
            return None
        coupling = np.sqrt(spread)[:, None] * turn.T
        block = (turn / np.sqrt(spread)).T @ rest
        if size >= check_at:
            values, vectors = dense_eigenpairs(projected[:size, :size], count)
            worst = (np.linalg.norm(coupling @ vectors[newest], axis=0) / np.abs(values)).max()
            if worst <= _RESIDUAL:
                return values, known.T @ vectors.astype(dtype)
            check_at = size + _BLOCK * (1 + int(worst > 0.1) * (count // 64))
    return None
