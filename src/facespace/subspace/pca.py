"""Deterministic principal component analysis that knows the data's rank."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np

from facespace.arrays import Array, spans, spillable
from facespace.errors import RequestError
from facespace.parallel import parallel_map, single_threaded_blas
from facespace.subspace.eigen import dense_eigenpairs, krylov_eigenpairs

# Below this many multiply-adds, double precision costs next to nothing.
_SMALL_WORK = 4e8
# A float32 Gram matrix is off by about 1e-7 of its largest eigenvalue. An eigenvalue above
# this share of the largest therefore still has three good digits.
_SINGLE_PRECISION_FLOOR = 1e-4
# An eigenvalue under this share of the largest counts as zero.
_RANK_FLOOR = 1e-12
# Rows are cut into at most this many pieces, however many workers there are.
_PIECES = 8


@dataclass(frozen=True)
class PrincipalAxes:
    """The leading axes of n samples of d values. No axis has zero variance."""

    mean: Array  # (d,)
    axes: Array  # (m, d), orthonormal rows, each with its largest entry positive
    variances: Array  # (m,), falling, with divisor n - 1
    total_variance: float
    coordinates: Array  # (n, m), the centred samples on the axes

    def leading(self, count: int) -> PrincipalAxes:
        return PrincipalAxes(
            self.mean,
            self.axes[:count],
            self.variances[:count],
            self.total_variance,
            self.coordinates[:, :count],
        )


def principal_axes(data: Array, count: int) -> PrincipalAxes:
    """The `count` leading axes of `data` (n, d), or fewer if its rank is lower.

    `data` is read in blocks and may be a memory map. Large problems run in single precision,
    and again in double if the smallest eigenvalue asked for would be lost in rounding.
    """
    n, d = data.shape
    count = min(count, max(n - 1, 1), d)
    with single_threaded_blas():
        column_sums = _total(lambda rows: data[rows].sum(axis=0, dtype=np.float64), _pieces(n))
        mean = column_sums / n
        if not np.isfinite(mean).all():
            raise RequestError("The data hold NaN or infinity.")
        if n * d * min(n, d) > _SMALL_WORK:
            found = _decompose(data, mean.astype(np.float32), count)
            variances = found.variances
            if len(variances) == count and variances[-1] > _SINGLE_PRECISION_FLOOR * variances[0]:
                return found
        return _decompose(data, mean, count)


def count_from_spectrum(variances: Array, total: float) -> int:
    """How many axes to keep, by Liu and Wechsler's rule.

    They should hold 95% of the `total` variance, but none may have under 1% of the first's.
    """
    enough_variance = int(np.searchsorted(np.cumsum(variances), 0.95 * total)) + 1
    large_enough = int(np.count_nonzero(variances >= 0.01 * variances[0]))
    return min(enough_variance, large_enough)


def largest_entry_signs(rows: Array) -> Array:
    """The sign, for each row, that makes its largest entry positive."""
    return np.where(rows.max(axis=1) >= -rows.min(axis=1), 1, -1).astype(rows.dtype)


def _decompose(data: Array, mean: Array, count: int) -> PrincipalAxes:
    """PCA in the precision of `mean`."""
    n, d = data.shape
    centred = spillable(data.shape, mean.dtype)

    def centre(rows: slice) -> Array:
        """Fill these rows of `centred`, and return their sum of squares."""
        block = np.subtract(data[rows], mean, out=centred[rows], casting="same_kind")
        return np.vecdot(block, block).sum(dtype=np.float64)

    energy = float(_total(centre, _pieces(n)))
    # XᵀX and XXᵀ have the same nonzero eigenvalues, so decompose whichever is smaller.
    tall = centred if n >= d else centred.T
    values, vectors = _scatter_eigenpairs(tall, count)

    # A direction with no true variance still gets some from the rounding of the input.
    precision = np.finfo(data.dtype if data.dtype.kind == "f" else np.float64).eps
    uncentred_energy = energy + n * float(mean @ mean)
    rounding = float(precision) ** 2 * uncentred_energy
    rank = int(np.count_nonzero(values > max(_RANK_FLOOR * values[0], rounding)))
    values = values[:rank].astype(np.float64)
    vectors = np.ascontiguousarray(vectors[:, :rank])

    projected = np.empty((len(tall), rank), mean.dtype)

    def project(rows: slice) -> None:
        np.matmul(tall[rows], vectors, out=projected[rows])

    list(parallel_map(project, _pieces(len(tall))))
    if n >= d:
        axes = vectors.T
        coordinates = projected
    else:  # the eigenvectors are over the samples, and projecting onto them gives the axes
        singular_values = np.sqrt(values).astype(mean.dtype)
        axes = (projected / singular_values).T
        coordinates = vectors * singular_values
    signs = largest_entry_signs(axes)
    coordinates *= signs
    divisor = max(n - 1, 1)
    return PrincipalAxes(
        mean,
        np.multiply(axes, signs[:, None], order="C"),
        values / divisor,
        energy / divisor,
        coordinates,
    )


def _scatter_eigenpairs(tall: Array, count: int) -> tuple[Array, Array]:
    """Leading eigenpairs of tallᵀ tall, by the route that takes the fewest operations."""
    side = tall.shape[1]
    pieces = _pieces(len(tall))
    # The Krylov solver multiplies the scatter matrix by about this many vectors.
    products = 2 * count + 160

    def scatter_times(block: Array) -> Array:
        return _total(lambda rows: (tall[rows] @ block).T @ tall[rows], pieces).T

    # Without the scatter matrix, one product costs as much as computing four of its columns.
    if 4 * products < side:
        found = krylov_eigenpairs(scatter_times, side, count, tall.dtype)
        if found is not None:
            return found
    scatter = _total(lambda rows: tall[rows].T @ tall[rows], pieces)
    if 2 * products < side:
        found = krylov_eigenpairs(lambda block: scatter @ block, side, count, tall.dtype)
        if found is not None:
            return found
    return dense_eigenpairs(scatter, count)


def _pieces(count: int) -> list[slice]:
    rows_per_piece = max(512, math.ceil(count / _PIECES))
    return list(spans(count, rows_per_piece))


def _total(function: Callable[[slice], Array], pieces: Iterable[slice]) -> Array:
    """The sum of `function` over the pieces, computed in parallel and added in a fixed order."""
    return reduce(iadd, parallel_map(function, list(pieces)))
