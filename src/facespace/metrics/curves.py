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
    """Whether one false acceptance in so many trials is within `far`."""
    return _allowed(far, trials) >= 1


def threshold_at_far(far: float, *, genuine: ArrayLike, impostor: ArrayLike) -> OperatingPoint:
    """The rates at the lowest impostor score that, as threshold, keeps the FAR within `far`."""
    genuine, impostor = checked(genuine, impostor)
    require_rate(far, "FAR")
    if not supports_far(far, impostor.size):
        raise RequestError(
            f"A FAR of {far:g} is too small for {impostor.size:,} impostor scores: it takes at "
            f"least {np.ceil(1 / far):,.0f}. Ask for 1/{impostor.size} or more (--far, or far=)."
        )
    return rates_at(tail_threshold(impostor, far), genuine=genuine, impostor=impostor)


def require_rate(rate: float, name: str) -> None:
    """Rates are fractions, though people often think of them as percentages."""
    if not 0 < rate < 1:
        raise RequestError(
            f"The {name} must be a fraction between 0 and 1, such as 0.01 for 1%, not {rate:g} "
            f"(--{name.lower()}, or {name.lower()}=)."
        )


def tail_threshold(scores: Array, share: float) -> float:
    """The lowest of the flat `scores` that accepts at most `share` of them, or just above all."""
    keep = _allowed(share, scores.size) + 1
    top = scores[:0]
    for span in spans(scores.size, max(_SORTED_AT_ONCE, keep)):
        top = np.concatenate((top, np.fmax(scores[span], -math.inf)))
        if top.size > keep:
            top.partition(top.size - keep)
            top = top[-keep:]
    rejected = float(top.min())
    if rejected == math.inf:  # no finite threshold is strict enough
        return float(np.finfo(scores.dtype).max)
    higher = top[(top > rejected) & (top < math.inf)]
    return float(higher.min()) if higher.size else between(rejected, math.inf, scores.dtype)


def min_hter(*, genuine: ArrayLike, impostor: ArrayLike) -> OperatingPoint:
    """The strictest midpoint between distinct scores that has the least (FAR + FRR)/2."""
    genuine, impostor = checked(genuine, impostor)
    # Raising a threshold as far as the next genuine score costs nothing, so only those compete.
    candidates = np.append(np.unique(genuine[np.isfinite(genuine)]), math.inf)
    errors = _accepted(impostor, candidates) * genuine.size
    errors -= _accepted(genuine, candidates) * impostor.size
    best = candidates[::-1][errors[::-1].argmin()]
    below = highest_below(best, genuine, impostor)
    threshold = between(below, float(best), genuine.dtype, impostor.dtype)
    return rates_at(threshold, genuine=genuine, impostor=impostor)


def area_under_curve(*, genuine: ArrayLike, impostor: ArrayLike) -> float:
    """The chance that a genuine score beats an impostor score. A tie counts half; NaN is lowest."""
    genuine, impostor = checked(genuine, impostor)
    ordered = np.sort(np.fmax(genuine, -math.inf))
    halves = 0
    for span in spans(impostor.size, max(_SORTED_AT_ONCE, genuine.size)):
        block = np.sort(np.fmax(impostor[span], -math.inf))
        halves += int(block.searchsorted(ordered).sum())
        halves += int(block.searchsorted(ordered, "right").sum())
    return halves / (2 * genuine.size * impostor.size)


def det_curve(*, genuine: ArrayLike, impostor: ArrayLike, points: int = 400) -> DetCurve:
    """At most `points` thresholds, spaced evenly in the log-odds of each rate to fill the tails."""
    genuine, impostor = checked(genuine, impostor)
    if points < 5:
        raise RequestError(f"A DET curve takes at least 5 points, not {points}.")
    marks = [_tail_marks(scores, (points - 1) // 2) for scores in (genuine, impostor)]
    thresholds = np.unique(np.concatenate(marks)).astype(np.float64)
    top = float(thresholds.max(initial=-math.inf))
    thresholds = np.append(thresholds, between(top, math.inf, genuine.dtype, impostor.dtype))
    far = _accepted(impostor, thresholds) / impostor.size
    frr = (genuine.size - _accepted(genuine, thresholds)) / genuine.size
    return DetCurve(thresholds, far, frr)


def _tail_marks(scores: Array, count: int) -> Array:
    sample = spread_sample(scores, _SORTED_AT_ONCE)
    ordered = np.sort(sample[np.isfinite(sample)])
    if ordered.size <= count:
        return ordered
    reach = math.log(2 * ordered.size)
    shares = 1 / (1 + np.exp(np.linspace(reach, -reach, count)))
    return ordered[(shares * ordered.size).astype(np.intp)]


def _accepted(scores: Array, thresholds: Array) -> Array:
    """How many scores are ≥ each of the rising thresholds."""
    counts = np.zeros(thresholds.size, np.int64)
    for span in spans(scores.size, max(_SORTED_AT_ONCE, thresholds.size)):
        block = np.sort(np.fmax(scores[span], -math.inf))
        counts += block.size - block.searchsorted(thresholds)
    return counts


def _allowed(share: float, trials: int) -> int:
    # The slack keeps 0.29 × 100 from being read as 28.
    return math.floor(share * trials * (1 + 1e-12))
