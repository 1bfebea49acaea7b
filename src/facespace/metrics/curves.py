"""Measures that weigh every threshold: the least HTER, a threshold for a FAR, AUC and DET."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from facespace.arrays import Array, spans
from facespace.errors import RequestError
from facespace.metrics.rates import (
    OperatingPoint,
    between,
    checked,
    highest_below,
    rates_at,
    spread_sample,
)

_SORTED_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class DetCurve:
    """The exact FAR and FRR at rising thresholds, each of shape (points,)."""

    thresholds: Array
    far: Array
    frr: Array


def supports_far(far: float, trials: int) -> bool:
    """Whether one false acceptance among `trials` impostor claims is within `far`."""
    return _errors_allowed(far, trials) >= 1


def threshold_at_far(far: float, *, genuine: ArrayLike, impostor: ArrayLike) -> OperatingPoint:
    """Find the lowest impostor score that, as the threshold, keeps the FAR within a target.

    Parameters
    ----------
    far : float
        The highest acceptable false acceptance rate, as a fraction. A FAR of 1/n takes at least
        n impostor scores.
    genuine : array_like
        The scores of comparisons of a person with themselves. Higher means more alike, and NaN
        is a failure to acquire, which is counted and never accepted.
    impostor : array_like
        The scores of comparisons of two different people.

    Returns
    -------
    OperatingPoint
        The `threshold`, with the `far` and `frr` that it gives.

    Examples
    --------
    >>> point = threshold_at_far(0.25, genuine=[2, 5, 6, 7], impostor=[0, 1, 3, 4])
    >>> point.threshold, point.frr
    (4.0, 0.25)
    """
    genuine, impostor = checked(genuine, impostor)
    require_rate(far, "FAR")
    if not supports_far(far, impostor.size):
        raise RequestError(
            f"A FAR of {far:g} is too small for {impostor.size:,} impostor scores: it takes at "
            f"least {np.ceil(1 / far):,.0f}. Set `far` to 1/{impostor.size} or more."
        )
    return rates_at(tail_threshold(impostor, far), genuine=genuine, impostor=impostor)


def require_rate(rate: float, name: str) -> None:
    """Refuse a rate that is not a fraction. `name`, in lower case, is the argument's name."""
    if not 0 < rate < 1:
        raise RequestError(
            f"`{name.lower()}` must be a fraction between 0 and 1, such as 0.01 for 1%, "
            f"not {rate:g}."
        )


def tail_threshold(scores: Array, share: float) -> float:
    """The lowest of the flat `scores` that, as the threshold, accepts at most `share` of them.

    If even the highest score accepts too many, the threshold lies just above it.
    """
    # Only the scores that may be accepted matter, and the highest one that may not.
    keep = _errors_allowed(share, scores.size) + 1
    top = scores[:0]
    for span in spans(scores.size, max(_SORTED_AT_ONCE, keep)):
        top = np.concatenate((top, _nan_as_lowest(scores[span])))
        if top.size > keep:
            top.partition(top.size - keep)
            top = top[-keep:]
    rejected = float(top.min())
    if rejected == math.inf:  # no finite threshold is strict enough
        return float(np.finfo(scores.dtype).max)
    higher = top[(top > rejected) & (top < math.inf)]
    if higher.size:
        return float(higher.min())
    return between(rejected, math.inf, scores.dtype)


def min_hter(*, genuine: ArrayLike, impostor: ArrayLike) -> OperatingPoint:
    """Find the threshold with the least half total error rate, (FAR + FRR)/2.

    The result is optimistic, since the threshold is chosen on the scores that measure it.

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
        Its `rate` is the least HTER. Its `threshold` is a midpoint between two distinct scores,
        and the strictest one if several are equally good.

    Examples
    --------
    >>> point = min_hter(genuine=[2, 5, 6, 7], impostor=[0, 1, 3, 4])
    >>> point.rate, point.threshold
    (0.125, 4.5)
    """
    genuine, impostor = checked(genuine, impostor)
    # Raising a threshold as far as the next genuine score costs nothing, so only those compete.
    candidates = np.concatenate([np.unique(genuine[np.isfinite(genuine)]), [math.inf]])
    false_accepts = accepted_counts(impostor, candidates)
    false_rejects = genuine.size - accepted_counts(genuine, candidates)
    # FAR + FRR is scaled to a whole number, so that ties are exact.
    errors = false_accepts * genuine.size + false_rejects * impostor.size
    best = candidates[errors == errors.min()].max()
    below = highest_below(best, genuine, impostor)
    threshold = between(below, float(best), genuine.dtype, impostor.dtype)
    return rates_at(threshold, genuine=genuine, impostor=impostor)


def area_under_curve(*, genuine: ArrayLike, impostor: ArrayLike) -> float:
    """Measure the area under the ROC curve (AUC).

    Parameters
    ----------
    genuine : array_like
        The scores of comparisons of a person with themselves. Higher means more alike, and NaN
        is a failure to acquire, which is counted and never accepted.
    impostor : array_like
        The scores of comparisons of two different people.

    Returns
    -------
    float
        The chance that a genuine score beats an impostor score. A tie counts half, and NaN is
        lower than any number.

    Examples
    --------
    >>> area_under_curve(genuine=[2, 5, 6, 7], impostor=[0, 1, 3, 4])
    0.875
    """
    genuine, impostor = checked(genuine, impostor)
    ordered = np.sort(_nan_as_lowest(genuine))
    wins, wins_and_ties = 0, 0
    for span in spans(impostor.size, max(_SORTED_AT_ONCE, genuine.size)):
        block = np.sort(_nan_as_lowest(impostor[span]))
        wins += int(block.searchsorted(ordered, "left").sum())
        wins_and_ties += int(block.searchsorted(ordered, "right").sum())
    return (wins + wins_and_ties) / (2 * genuine.size * impostor.size)


def det_curve(*, genuine: ArrayLike, impostor: ArrayLike, points: int = 400) -> DetCurve:
    """Trace the detection error trade-off (DET): the FAR and FRR at a range of thresholds.

    Parameters
    ----------
    genuine : array_like
        The scores of comparisons of a person with themselves. Higher means more alike, and NaN
        is a failure to acquire, which is counted and never accepted.
    impostor : array_like
        The scores of comparisons of two different people.
    points : int, default 400
        The largest number of thresholds, at least 5. They are spaced evenly in the log-odds of
        each rate, so that the tails of the curve are well covered.

    Returns
    -------
    DetCurve
        Arrays of rising `thresholds`, and of the exact `far` and `frr` at each.

    Examples
    --------
    >>> curve = det_curve(genuine=[2, 5], impostor=[0, 3])
    >>> curve.far.tolist(), curve.frr.tolist()
    ([1.0, 0.5, 0.5, 0.0, 0.0], [0.0, 0.0, 0.5, 0.5, 1.0])
    """
    genuine, impostor = checked(genuine, impostor)
    if points < 5:
        raise RequestError(f"`points` must be at least 5, not {points}.")
    marks = [_tail_marks(scores, (points - 1) // 2) for scores in (genuine, impostor)]
    thresholds = np.unique(np.concatenate(marks)).astype(np.float64)
    highest = float(thresholds.max(initial=-math.inf))
    above_all = between(highest, math.inf, genuine.dtype, impostor.dtype)
    thresholds = np.concatenate([thresholds, [above_all]])
    far = accepted_counts(impostor, thresholds) / impostor.size
    frr = (genuine.size - accepted_counts(genuine, thresholds)) / genuine.size
    return DetCurve(thresholds, far, frr)


def _tail_marks(scores: Array, count: int) -> Array:
    """At most `count` of the scores, at quantiles that are evenly spaced in log-odds."""
    sample = spread_sample(scores, _SORTED_AT_ONCE)
    ordered = np.sort(sample[np.isfinite(sample)])
    if ordered.size <= count:
        return ordered
    reach = math.log(2 * ordered.size)
    shares = 1 / (1 + np.exp(np.linspace(reach, -reach, count)))
    return ordered[(shares * ordered.size).astype(np.intp)]


def accepted_counts(scores: Array, thresholds: Array) -> Array:
    """How many scores are ≥ each of the rising thresholds."""
    counts = np.zeros(thresholds.size, np.int64)
    for span in spans(scores.size, max(_SORTED_AT_ONCE, thresholds.size)):
        block = np.sort(_nan_as_lowest(scores[span]))
        counts += block.size - block.searchsorted(thresholds)
    return counts


def _nan_as_lowest(scores: Array) -> Array:
    return np.fmax(scores, -math.inf)


def _errors_allowed(rate: float, claims: int) -> int:
    # In floating point 0.29 × 100 is just under 29. The slack keeps it from being floored to 28.
    return math.floor(rate * claims * (1 + 1e-12))
