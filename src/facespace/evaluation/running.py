"""The rates at every Q, each Q's scores made from the last by a rank-one update.

Through NumPy, a cell is dozens of short calls that threads cannot share out; here it is one
compiled call. Tests hold it to the rates of `Matcher` and `Claims`.
"""

from collections.abc import Iterator

import numpy as np

from facespace.arrays import Array
from facespace.subspace.kernels import kernel


def running_rates(
    enrolled: Array, person: Array, probes: Array, owner: Array, *, angle: bool, cross: bool
) -> Iterator[tuple[float, float]]:
    """EER and rank-1 by the nearest image, on the first 1, 2, ... k components.

    `enrolled` (r, k) are images of `person`; `probes` (p, k) are of `owner`, as in `Claims`, with
    the clients first. A probe of NaN is a failure to acquire.
    """
    people = int(person.max()) + 1
    clients = int(np.count_nonzero(owner < people))
    trials = (len(owner) - clients) * people + cross * clients * (people - 1)
    left, right = (np.ascontiguousarray(side.T, np.float32) for side in (enrolled, probes))
    left_scale, right_scale = (
        (np.cumsum(side**2, axis=0) + 1e-24) ** -0.5 if angle else 1 + 0 * side
        for side in (left, right)
    )
    sums = np.zeros((len(person), len(owner)), np.float32)
    scores, genuine = np.empty((people, len(owner)), np.float32), np.empty(clients, np.float32)
    rivals = np.empty(clients, np.int32)
    for q in range(len(left)):
        _update(sums, left[q], right[q], left_scale[q], right_scale[q], person, angle, scores)
        hits = _take_genuine(scores, owner, cross, genuine, rivals)
        yield _equal_error(genuine, scores.ravel(), trials), hits / clients


@kernel
def _update(
    sums: Array,
    left: Array,
    right: Array,
    left_scale: Array,
    right_scale: Array,
    person: Array,
    angle: bool,
    scores: Array,
) -> None:
    """Sums are of products, or of negated squared differences, whose root would change no order."""
    for top in scores:
        for probe in range(len(right)):
            top[probe] = -np.inf
    for row in range(len(left)):
        line, value, weight, top = sums[row], left[row], left_scale[row], scores[person[row]]
        for probe in range(len(right)):
            other = right[probe]
            line[probe] += value * other if angle else (value - other) * (other - value)
        for probe in range(len(right)):
            score = weight * line[probe]
            top[probe] = score if score > top[probe] else top[probe]
    for top in scores:
        for probe in range(len(right)):
            top[probe] *= right_scale[probe]


@kernel
def _take_genuine(scores: Array, owner: Array, cross: bool, genuine: Array, rivals: Array) -> int:
    """Leave only impostor claims in `scores`, and count the probes that are ranked first."""
    for probe in range(len(genuine)):
        genuine[probe], scores[owner[probe], probe] = scores[owner[probe], probe], np.nan
        rivals[probe] = genuine[probe] != genuine[probe]
    for line in scores:
        for probe in range(len(genuine)):
            rivals[probe] += line[probe] >= genuine[probe]
            line[probe] = line[probe] if cross else np.float32(np.nan)
    hits = 0
    for count in rivals:
        hits += count == 0
    return hits


@kernel
def _equal_error(genuine: Array, impostor: Array, trials: int) -> float:
    """Close in on the crossing as quickselect does, with each score still in play as the pivot."""
    claims, low, high = len(genuine), np.float32(-np.inf), np.float32(np.inf)
    low_gap, low_rate, high_gap, high_rate = np.inf, 0.5, float(claims * trials), 0.5
    for pivots in genuine, impostor:
        for pivot in pivots:
            if (pivot > low) & (pivot < high):
                rejected, accepted = claims - _at_least(genuine, pivot), _at_least(impostor, pivot)
                gap = float(rejected * trials - accepted * claims)
                rate = (rejected / claims + accepted / trials) / 2
                if gap < 0:
                    low, low_gap, low_rate = pivot, -gap, rate
                else:
                    high, high_gap, high_rate = pivot, gap, rate
    return high_rate if high_gap <= low_gap else low_rate


@kernel
def _at_least(scores: Array, threshold: float) -> int:
    count = np.int32(0)
    for index in range(len(scores)):
        count = np.int32(count + (scores[index] >= threshold))
    return int(count)
