"""Deterministic principal component analysis that knows the data's rank."""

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
# A float32 Gram matrix is off by about 1e-7 of its largest eigenvalue; this keeps 3 digits.
_SINGLE_PRECISION_FLOOR = 1e-4
_RANK_FLOOR = 1e-12
_PIECES = 8


@dataclass(frozen=True)
class PrincipalAxes:
    """The leading axes of n samples of d values. No axis has zero variance."""

    mean: Array  # (d,)
    axes: Array  # (m, d), orthonormal rows, each with its largest entry positive
    variances: Array  # (m,), falling, with divisor n - 1
    total_variance: float
    coordinates: Array  # (n, m), the centred samples on the axes

    def leading(self, count: int) -> "PrincipalAxes":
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
        mean = _total(lambda rows: data[rows].sum(axis=0, dtype=np.float64), _pieces(n)) / n
        if not np.isfinite(mean).all():
            raise RequestError("The data hold NaN or infinity.")
        if n * d * min(n, d) > _SMALL_WORK:
            found = _decompose(data, mean.astype(np.float32), count)
            if len(found.variances) == count and (
                found.variances[-1] > _SINGLE_PRECISION_FLOOR * found.variances[0]
            ):
                return found
        return _decompose(data, mean, count)


def count_from_spectrum(variances: Array, total: float) -> int:
    """Liu and Wechsler's balance: 95% of the energy, but no eigenvalue under 1% of the first."""
    for_energy = int(np.searchsorted(np.cumsum(variances), 0.95 * total)) + 1
    return min(for_energy, int(np.count_nonzero(variances >= 0.01 * variances[0])))


def largest_entry_signs(rows: Array) -> Array:
    """The sign, for each row, that makes its largest entry positive."""
    return np.where(rows.max(axis=1) >= -rows.min(axis=1), 1, -1).astype(rows.dtype)


def _decompose(data: Array, mean: Array, count: int) -> PrincipalAxes:
    n, d = data.shape
    centred = spillable(data.shape, mean.dtype)

    def centre(rows: slice) -> Array:
        block = np.subtract(data[rows], mean, out=centred[rows], casting="same_kind")
        return np.vecdot(block, block).sum(dtype=np.float64)

    energy = float(_total(centre, _pieces(n)))
    # The scatter of the shorter side has the same eigenvalues and is the smaller matrix.
    tall = centred if n >= d else centred.T
    values, vectors = _scatter_eigenpairs(tall, count)

    # Rounding of the input itself leaves this much in a null direction.
    precision = np.finfo(np.float64 if data.dtype.kind != "f" else data.dtype).eps
    rounding = float(precision) ** 2 * (energy + n * float(mean @ mean))
    rank = int(np.count_nonzero(values > max(_RANK_FLOOR * values[0], rounding)))
    values, vectors = values[:rank].astype(np.float64), np.ascontiguousarray(vectors[:, :rank])

    other = np.concatenate(list(parallel_map(lambda s: tall[s] @ vectors, _pieces(len(tall)))))
    lengths = np.sqrt(values).astype(mean.dtype)
    axes, coordinates = (vectors.T, other) if n >= d else ((other / lengths).T, vectors * lengths)
    signs = largest_entry_signs(axes)
    divisor = max(n - 1, 1)
    return PrincipalAxes(
        mean,
        np.multiply(axes, signs[:, None], order="C"),
        values / divisor,
        energy / divisor,
        coordinates * signs,
    )


def _scatter_eigenpairs(tall: Array, count: int) -> tuple[Array, Array]:
    """Leading eigenpairs of tallᵀ tall, by the route that takes the fewest operations."""
    side = tall.shape[1]
    pieces = _pieces(len(tall))
    # Krylov needs about this many products with the scatter; without the matrix in hand, each
    # costs as much as four of the matrix's columns.
    products = 2 * count + 160

    def scatter_times(block: Array) -> Array:
        return _total(lambda s: (tall[s] @ block).T @ tall[s], pieces).T

    if 4 * products < side and (found := krylov_eigenpairs(scatter_times, side, count, tall.dtype)):
        return found
    scatter = _total(lambda s: tall[s].T @ tall[s], pieces)
    if 2 * products < side and (
        found := krylov_eigenpairs(lambda block: scatter @ block, side, count, tall.dtype)
    ):
        return found
    return dense_eigenpairs(scatter, count)


def _pieces(count: int) -> list[slice]:
    return list(spans(count, max(512, -(-count // _PIECES))))


def _total(function: Callable[[slice], Array], pieces: Iterable[slice]) -> Array:
    return reduce(iadd, parallel_map(function, list(pieces)))
