"""Array types, and arrays that may be larger than memory."""

import math
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

SPILL_BYTES = 512 * 2**20


def spillable(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array of zeros. A large one lives in a nameless temporary file, paged in as it is used."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= SPILL_BYTES:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype=dtype, mode="w+", shape=shape)


def spans(count: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover `range(count)`."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def take_rows(array: Array, rows: Array) -> Array:
    """`array[rows]`, spillable."""
    taken = spillable((len(rows), *array.shape[1:]), array.dtype)
    return np.take(array, rows, axis=0, out=taken, mode="clip")  # other modes buffer a whole copy
