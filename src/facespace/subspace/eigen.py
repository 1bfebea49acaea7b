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
    values, vectors = values[::-1], vectors[:, ::-1]  # LAPACK puts the smallest first
    return values[:count], vectors[:, :count].astype(matrix.dtype)


def krylov_eigenpairs(
    times: Callable[[Array], Array], side: int, count: int, dtype: DTypeLike
) -> tuple[Array, Array] | None:
    """Values (count,) and vectors (side, count), by the block Lanczos method.

    The matrix is known only through `times(block)`, which returns `matrix @ block`. The method
    stops when every pair's residual is small. It returns None if the spectrum is so flat, or the
    rank so low, that a dense solver is the better tool.
    """
    largest_size = side // 2
    basis = np.empty((largest_size + _BLOCK, side), dtype)  # orthonormal rows
    # The matrix as seen in that basis. Only the lower triangle is filled, which `eigh` reads.
    projected = np.zeros((largest_size + _BLOCK, largest_size + _BLOCK))
    start = np.random.default_rng(0).standard_normal((side, _BLOCK))
    block = np.linalg.qr(start).Q.T
    next_check = count + 2 * _BLOCK
    for size in range(_BLOCK, largest_size + 1, _BLOCK):
        newest = slice(size - _BLOCK, size)
        basis[newest] = block
        known = basis[:size]

        # Multiply the newest block by the matrix, and remove what the basis already spans.
        product = times(basis[newest].T).T
        for _ in range(2):  # a single pass leaves rounding errors that grow from block to block
            overlap = product @ known.T
            projected[newest, :size] += overlap
            product = product - overlap @ known

        # What remains, made orthonormal, is the next block.
        remainder = product.astype(np.float64)
        energies, directions = np.linalg.eigh(remainder @ remainder.T)
        is_singular = energies[0] <= 1e-10 * energies[-1]
        is_rounding_noise = energies[0] <= (1e-6 * projected[0, 0]) ** 2
        if is_singular or is_rounding_noise:
            return None
        lengths = np.sqrt(energies)
        coupling = lengths[:, None] * directions.T
        block = (directions / lengths).T @ remainder

        if size >= next_check:
            values, vectors = dense_eigenpairs(projected[:size, :size], count)
            residuals = np.linalg.norm(coupling @ vectors[newest], axis=0)
            worst = (residuals / np.abs(values)).max()
            if worst <= _RESIDUAL:
                return values, known.T @ vectors.astype(dtype)
            # A check is costly, so some are skipped while convergence is still far off.
            skipped = count // 64 if worst > 0.1 else 0
            next_check = size + _BLOCK * (1 + skipped)
    return None
