"""Error rates at a given threshold, and where a threshold goes between two scores.

A NaN score is a failure to acquire. It is never accepted, and it counts among the claims.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from facespace.arrays import Array, spans
from facespace.errors import RequestError

# A block of this size and its masks fit in the processor's second-level cache.
BLOCK_BYTES = 2**19

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class OperatingPoint:
    """The errors made by accepting scores ≥ `threshold`, which is NaN if it varies by client."""

    threshold: float
    false_accepts: int
    impostor_count: int
    false_rejects: int
    genuine_count: int

    @property
    def far(self) -> float:
        """The share of impostor claims accepted."""
        return self.false_accepts / self.impostor_count

    @property
    def frr(self) -> float:
        """The share of genuine claims rejected."""
        return self.false_rejects / self.genuine_count

    @property
    def rate(self) -> float:
        """(FAR + FRR)/2: the EER at the equal error threshold, and the HTER at any other."""
        return (self.far + self.frr) / 2


def rates_at(threshold: float, *, genuine: ArrayLike, impostor: ArrayLike) -> OperatingPoint:
    """Measure FAR and FRR at a threshold that was fixed elsewhere.

    Parameters
    ----------
    threshold : float
        A claim is accepted if its score is at least this.
    genuine : array_like
        The scores of comparisons of a person with themselves. Higher means more alike, and NaN
        is a failure to acquire, which is counted and never accepted.
    impostor : array_like
        The scores of comparisons of two different people.

    Returns
    -------
    OperatingPoint
        The counts of errors, with `far`, `frr` and their mean `rate`, which is the HTER.

    Examples
    --------
    >>> point = rates_at(4.5, genuine=[2, 5, 6, 7], impostor=[0, 1, 3, 4])
    >>> point.far, point.frr
    (0.0, 0.25)
    """
    genuine, impostor = checked(genuine, impostor)
    require_number(threshold)
    return OperatingPoint(
        float(threshold),
        count_accepted(impostor, threshold),
        impostor.size,
        genuine.size - count_accepted(genuine, threshold),
        genuine.size,
    )


def checked(genuine: ArrayLike, impostor: ArrayLike) -> tuple[Array, Array]:
    """Both kinds of scores as flat float arrays, copied only if they need converting."""
    genuine, impostor = floats(genuine), floats(impostor)
    require_both(genuine.size, impostor.size)
    return _flat(genuine), _flat(impostor)


def floats(scores: ArrayLike) -> Array:
    """Scores as float32 or float64."""
    array = np.asarray(scores)
    if array.dtype in (np.float32, np.float64):
        return array
    if array.dtype.kind not in "biuf":
        raise RequestError(f"Scores must be real numbers, not values of type {array.dtype}.")
    return array.astype(np.float64)


def require_both(genuine_count: int, impostor_count: int) -> None:
    """Error rates need both kinds of claim."""
    if not genuine_count:
        raise RequestError(
            "There are no genuine scores: no probe is compared with its own person. "
            "Error rates need both genuine and impostor scores."
        )
    if not impostor_count:
        raise RequestError(
            "There are no impostor scores: no probe is compared with another person. "
            "Error rates need both genuine and impostor scores."
        )


def require_number(threshold: float | Array) -> None:
    """Refuse a NaN threshold, which would silently reject every claim."""
    if np.isnan(threshold).any():
        raise RequestError("`threshold` is NaN. Give a number.")


def blocks(scores: Array) -> list[Array]:
    """Views of a flat array that each fit in the cache."""
    size = BLOCK_BYTES // scores.itemsize
    return [scores[span] for span in spans(scores.size, size)]


def spread_indices(count: int, size: int) -> Array:
    """One index from each of `size` equal parts of `range(count)`.

    The offset within each part never repeats, since a fixed stride could land on the same column
    of a score matrix every time.
    """
    parts = np.arange(size)
    offsets = (parts * _GOLDEN_RATIO) % 1
    indices = ((parts + offsets) * (count / size)).astype(np.intp)
    return np.minimum(indices, count - 1)


def spread_sample(scores: Array, size: int) -> Array:
    """`size` scores from all over a flat array, or all of them if there are no more."""
    return scores if scores.size <= size else scores[spread_indices(scores.size, size)]


def highest_below(limit: np.floating[Any], *arrays: Array) -> float:
    """The highest score under `limit` in any of the flat `arrays`, or −∞ if there is none."""
    return max(
        float(block[block < limit].max(initial=-math.inf))
        for scores in arrays
        for block in blocks(scores)
    )


def count_accepted(scores: Array, threshold: float) -> int:
    """How many of the flat `scores` are ≥ `threshold`."""
    bound = round_up(threshold, scores.dtype)
    return sum(int(np.count_nonzero(block >= bound)) for block in blocks(scores))


def round_up(threshold: float, dtype: np.dtype[Any]) -> float:
    """The least value of `dtype` that is ≥ `threshold`, and so accepts the same scores.

    NumPy rounds a Python float to the nearest float32 before comparing it with float32 scores,
    which can accept a score just below it. Widening the scores instead would cost a pass.
    """
    threshold = float(threshold)
    if dtype.itemsize == 8 or math.isinf(threshold):
        return threshold
    if abs(threshold) > _FLOAT32_MAX:
        return math.inf if threshold > 0 else -_FLOAT32_MAX
    nearest = np.float32(threshold)
    if float(nearest) >= threshold:
        return float(nearest)
    return float(np.nextafter(nearest, math.inf))


def between(rejected: float, accepted: float, *dtypes: np.dtype[Any]) -> float:
    """A threshold midway between the highest rejected score and the lowest accepted one.

    An infinite argument means that there is no such score. Where it can be, the threshold is a
    value of the narrowest of `dtypes`, so that it separates the two scores in either precision.
    """
    narrow = min(dtypes, key=lambda dtype: dtype.itemsize)
    if math.isinf(accepted):
        return 0.0 if math.isinf(rejected) else _just_above(rejected, narrow)
    if math.isinf(rejected):
        return accepted
    middle = round_up(rejected / 2 + accepted / 2, narrow)
    return middle if rejected < middle <= accepted else accepted


def _just_above(score: float, dtype: np.dtype[Any]) -> float:
    above = math.nextafter(score, math.inf)
    return round_up(above, dtype) if abs(above) <= _FLOAT32_MAX else above


def _flat(scores: Array) -> Array:
    return scores if scores.ndim == 1 else scores.ravel("K")
