"""Summaries of strangers' scores, which calibration and a gallery's check both use."""

from collections.abc import Iterable
from statistics import NormalDist

import numpy as np

from facespace.arrays import Array

_NORMAL = NormalDist()


def tail_shape(rates: Iterable[float], heaviness: float) -> Array:
    """The values of z + heaviness · z², for a normal z, that are passed at these rates."""
    deviates = np.array([-_NORMAL.inv_cdf(min(rate, 0.5)) for rate in rates])
    return deviates + heaviness * deviates**2


def person_pair_means(scores: Array, people: Array) -> Array:
    """The mean of `scores` (n, n) for each pair of `people` (n,), who are numbered from 0."""
    members = np.eye(people.max() + 1, dtype=np.float32)[people]
    shares = members / members.sum(axis=0)
    means = shares.T @ scores @ shares
    return (means + means.T) / 2


def robust_deviation(values: Array) -> float:
    """The standard deviation that normal values with these quartiles would have."""
    low, high = np.quantile(values, [0.25, 0.75])
    return max(float(high - low) / 1.349, 1e-9)
