"""The loops that NumPy cannot fuse. Importing Numba is slow, so import this only for long work."""

import numpy as np
from numba import njit

from facespace.arrays import Array

# Sums may be reordered, but NaN and infinity keep their meaning. Numba's cache is made of pickles,
# so it stays off; kernels are plain loops, which compile in a fraction of a second.
kernel = njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@kernel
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


@kernel
def upper_bounds(codes: Array, scales: Array, errors: Array, probe: Array, out: Array) -> None:
    """vector · probe ≤ scale · (code · probe) + error · |probe|, by Cauchy and Schwarz."""
    length = np.sqrt((probe * probe).sum())
    for row in range(len(codes)):
        total = np.float32(0)
        for column in range(len(probe)):
            total += np.float32(codes[row, column]) * probe[column]
        out[row] = scales[row] * total + errors[row] * length
