"""The loops that NumPy cannot fuse. Importing Numba is slow, so import this only for long work."""

import numpy as np
from numba import njit

from facespace.arrays import Array

# Sums may be reordered, but NaN and infinity keep their meaning.
_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@_kernel
def quantise(vectors: Array) -> tuple[Array, Array, Array]:
    """Int8 codes (n, k) and scales (n,), and bounds on |vector - scale · code|."""
    count, width = vectors.shape
    codes = np.empty((count, width), np.int8)
    scales, errors = np.empty(count, np.float32), np.empty(count, np.float32)
    for row in range(count):
        largest = np.float32(1e-30)
        for column in range(width):
            largest = max(largest, abs(vectors[row, column]))
        scale, lost = largest / np.float32(127), np.float32(0)
        for column in range(width):
            code = np.rint(vectors[row, column] / scale)
            codes[row, column] = np.int8(code)
            lost += (vectors[row, column] - scale * code) ** 2
        # The second term covers the rounding of float32 sums.
        scales[row], errors[row] = scale, np.sqrt(lost) + 1e-5 * largest * np.sqrt(width)
    return codes, scales, errors


@_kernel
def upper_bounds(codes: Array, scales: Array, errors: Array, probe: Array, out: Array) -> None:
    """vector · probe ≤ scale · (code · probe) + error · |probe|, by Cauchy and Schwarz."""
    length = np.sqrt((probe * probe).sum())
    for row in range(len(codes)):
        total = np.float32(0)
        for column in range(len(probe)):
            total += np.float32(codes[row, column]) * probe[column]
        out[row] = scales[row] * total + errors[row] * length


@_kernel
def add_component(sums: Array, left: Array, right: Array, angle: bool) -> None:
    """Add one component's products, or else its negated squared differences, to `sums` (r, p)."""
    for row in range(len(left)):
        line, value = sums[row], left[row]
        if angle:
            for probe in range(len(right)):
                line[probe] += value * right[probe]
        else:
            for probe in range(len(right)):
                line[probe] -= (value - right[probe]) * (value - right[probe])


@_kernel
def best_weighted(sums: Array, weights: Array, owner: Array, best: Array) -> None:
    """For each person and probe, the highest of that person's rows of `sums`, times `weights`."""
    best[:] = -np.inf
    for row in range(len(sums)):
        line, weight, top = sums[row], weights[row], best[owner[row]]
        for probe in range(len(line)):
            top[probe] = max(top[probe], weight * line[probe])
