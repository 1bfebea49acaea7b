"""The exact equal error rate.

FRR − FAR rises with the threshold, so bisection finds where it crosses zero. The bisection runs
over a sample of the scores, and ends between two neighbours in the sample. Only the scores between
those two are then sorted. The sample affects the time that this takes, and never the answer.
"""

import math
from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from facespace.arrays import Array
from facespace.metrics.rates import (
    OperatingPoint,
    between,
    blocks,
    checked,
    count_accepted,
    highest_below,
    spread_sample,
)

# Doubling the sample costs one more pass over the scores, and halves what is left to sort.
_SAMPLE_SIZE = 63


def equal_error_rate(*, genuine: ArrayLike, impostor: ArrayLike) -> OperatingPoint:
    """Find the threshold at which FAR and FRR are closest.

    Parameters
    ----------
    genuine : array_like
        The scores of comparisons of a person with themselves. Higher means more alike, and NaN
        is a failure to acquire, which is counted and never accepted.
    impostor : array_like
        The scores of comparisons of two different people.

    Returns
    -------
    OperatingPoint
        Its `rate` is the equal error rate. Its `threshold` is the midpoint between two distinct
        scores at which |FAR − FRR| is least, and the stricter one if two are equally good.

    Examples
    --------
    >>> point = equal_error_rate(genuine=[2, 5, 6, 7], impostor=[0, 1, 3, 4])
    >>> point.rate, point.threshold
    (0.25, 3.5)
    """
    genuine, impostor = checked(genuine, impostor)
    return equal_error_point(genuine, impostor)


def equal_error_point(genuine: Array, others: Array, *, mixed: bool = False) -> OperatingPoint:
    """The equal error point of two flat arrays of scores.

    `others` holds the impostor scores. If `mixed`, it holds the genuine scores as well, and they
    are subtracted from its counts. That lets a score matrix be read in place, with no copy.
    """
    impostor_count = others.size - genuine.size if mixed else others.size

    # These two take counts of accepted scores, at one threshold or at an array of thresholds.
    def errors(genuine_accepted: Any, others_accepted: Any) -> tuple[Any, Any]:
        false_accepts = others_accepted - genuine_accepted if mixed else others_accepted
        return false_accepts, genuine.size - genuine_accepted

    def gap(genuine_accepted: Any, others_accepted: Any) -> Any:
        """FRR − FAR, scaled to a whole number so that ties are exact."""
        false_accepts, false_rejects = errors(genuine_accepted, others_accepted)
        return false_rejects * impostor_count - false_accepts * genuine.size

    counted: dict[float, tuple[int, int]] = {}

    def accepted_at(score: Any) -> tuple[int, int]:
        if score not in counted:
            counted[score] = count_accepted(genuine, score), count_accepted(others, score)
        return counted[score]

    marks = _sampled_marks(genuine, others)
    place = bisect_left(marks, 0, 1, marks.size - 1, key=lambda mark: gap(*accepted_at(mark)))
    low, high = marks[place - 1], marks[place]

    # A cut is the lowest score that a threshold accepts. Weigh every cut above `low`, up to `high`.
    genuine_inside = _sorted_between(genuine, low, high)
    others_inside = _sorted_between(others, low, high)
    cuts = np.unique(np.concatenate((genuine_inside, others_inside, [high])))
    genuine_above, others_above = accepted_at(high)
    genuine_accepted = genuine_above + genuine_inside.size - genuine_inside.searchsorted(cuts)
    others_accepted = others_above + others_inside.size - others_inside.searchsorted(cuts)
    distances = np.abs(gap(genuine_accepted, others_accepted))
    best = cuts.size - 1 - int(distances[::-1].argmin())  # the strictest of equals

    if low > -math.inf and abs(gap(*accepted_at(low))) < distances[best]:
        cut, accepted = low, accepted_at(low)
        below = highest_below(low, genuine, others)
    else:
        cut, accepted = cuts[best], (int(genuine_accepted[best]), int(others_accepted[best]))
        below = cuts[best - 1] if best > 0 else low
    threshold = between(float(below), float(cut), genuine.dtype, others.dtype)
    false_accepts, false_rejects = errors(*accepted)
    return OperatingPoint(threshold, false_accepts, impostor_count, false_rejects, genuine.size)


def _sampled_marks(genuine: Array, others: Array) -> Array:
    """A sorted sample of both kinds of scores, from −∞ to ∞.

    It has the wider of their two types, so comparing a mark with any score is exact.
    """
    ends = np.array([-math.inf, math.inf], genuine.dtype)
    samples = [spread_sample(scores, _SAMPLE_SIZE) for scores in (genuine, others)]
    marks = np.concatenate([*samples, ends])
    return np.unique(marks[~np.isnan(marks)])


def _sorted_between(scores: Array, low: Any, high: Any) -> Array:
    inside = np.concatenate([block[(block > low) & (block < high)] for block in blocks(scores)])
    inside.sort()
    return inside
