"""Arrays that may be larger than memory, and ways to cut them up and group them."""

import math
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

SPILL_BYTES = 512 * 2**20
_TINY = 1e-12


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
    """`array[rows]`, on disk if it is large."""
    taken = spillable((len(rows), *array.shape[1:]), array.dtype)
    # In its other modes, `take` first builds a whole copy in memory.
    return np.take(array, rows, axis=0, out=taken, mode="clip")


def keep_rows(array: Array, rows: Array) -> Array:
    """`array[rows]` for rising `rows`, with no copy: they are moved to the front of `array`."""
    for span in spans(len(rows), 1024):
        array[span] = array[rows[span]]
    return array[: len(rows)]


def records(**fields: Array) -> Array:
    """One structured array out of some that have the same number of rows."""
    layout = [(name, field.dtype, field.shape[1:]) for name, field in fields.items()]
    joined = np.empty(len(next(iter(fields.values()))), layout)
    for name, field in fields.items():
        joined[name] = field
    return joined


def unit_rows(rows: Array) -> Array:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.vecdot(rows, rows))
    return rows / np.maximum(lengths, _TINY)[..., None]


def place_in_group(sorted_labels: Array) -> Array:
    """For each of these sorted labels, how many equal ones come before it."""
    first_of_group = np.searchsorted(sorted_labels, sorted_labels)
    return np.arange(len(sorted_labels)) - first_of_group


def linked_groups(links: Array) -> Array:
    """For each of n items, the lowest item to which a chain of the `links` (n, n) leads."""
    group = np.arange(len(links))
    while True:
        lowest = np.minimum(group, np.where(links, group, len(group)).min(axis=1))
        if np.array_equal(lowest, group):
            return group
        group = lowest


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The items in groups of equal `key`, in the order of their first appearance."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
