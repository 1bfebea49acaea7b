"""A matcher's scores on the first 1, 2, 3, ... components, each from the last by one update."""

from collections.abc import Iterator

import numpy as np

from facespace.arrays import Array
from facespace.method import Method

# Up to this many components, many scores tie, and must round just as the matcher's do.
FEW_COMPONENTS = 3
# Fewer pairs are not worth loading Numba for, and the sums of more would crowd memory.
_PAIRS = range(2**14, 2**26)


def has_running_sums(method: Method, pairs: int) -> bool:
    plain = method.match == "nearest" and method.cohort == "none"
    return plain and method.metric in ("angle", "euclidean") and pairs in _PAIRS


def nested_scores(
    method: Method, enrolled: Array, owner: Array, probes: Array
) -> Iterator[tuple[int, Array]]:
    """Each Q past the few, and its scores (p, people), for `enrolled` (r, k) and `probes` (p, k)."""
    from facespace.subspace import kernels

    angle = method.metric == "angle"
    left, right = (np.ascontiguousarray(side.T, np.float32) for side in (enrolled, probes))
    left_scale, right_scale = (
        1 / np.maximum(np.sqrt(np.cumsum(side**2, axis=0)), 1e-12) if angle else np.ones_like(side)
        for side in (left, right)
    )
    sums = np.zeros((len(enrolled), len(probes)), np.float32)
    for count in range(len(left)):
        kernels.add_component(sums, left[count], right[count], angle)
        if count < FEW_COMPONENTS:
            continue
        best = np.empty((owner.max() + 1, len(probes)), np.float32)
        kernels.best_weighted(sums, left_scale[count], owner, best)
        yield count + 1, (best * right_scale[count] if angle else -np.sqrt(-best)).T
