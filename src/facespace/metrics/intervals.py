"""Intervals by resampling people, since the claims of one person are not independent.

Each draw gives every person a random weight of mean 1 (the Bayesian bootstrap). A genuine claim
takes its owner's weight, and an impostor claim the product of its two people's weights.

Resampling alone cannot show errors that were not seen, so each draw also adds a few unseen claims.
Draws come as twins with the same weights: the unseen claims are all wrong in the first half of the
draws and all right in the second. For independent claims this is the mid-p binomial interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from facespace.arrays import Array
from facespace.errors import RequestError
from facespace.metrics.claims import Claims

Verdict = Literal["holds", "does not hold", "too close to call"]

# Beyond this many, people are dealt into groups that are drawn whole. That bounds the cost, and
# the groups are as independent as their members.
_MAX_GROUPS = 320
_LEVELS = 25
_SAMPLE = 2**16


class Interval(NamedTuple):
    """The ends of a confidence interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """First minus second: the mean over the draws, and the ends of its interval."""

    mean: float
    low: float
    high: float

    def verdict(self, expected: Literal["higher", "lower"]) -> Verdict:
        """Judge the claim that the first is higher, or lower, than the second."""
        if self.low <= 0 <= self.high:
            return "too close to call"
        return "holds" if (self.low > 0) == (expected == "higher") else "does not hold"


class _Draws(NamedTuple):
    """(twins, groups) weights of people, and (twins,) weights of the unseen claims of each kind."""

    people: Array
    unseen_genuine: Array
    unseen_impostor: Array


def resample(
    claims: Sequence[Claims],
    *,
    thresholds: Sequence[float | Array] | None = None,
    seed: int = 0,
    draws: int = 1000,
) -> dict[str, Array]:
    """(draws,) values of `rank1` and `eer`, each the mean over the splits in `claims`.

    With a threshold for each split, also `far`, `frr` and `hter` at those thresholds. The weights
    depend only on `seed` and the people, so two methods' draws suit `paired_difference`.
    """
    if not claims or (thresholds is not None and len(thresholds) != len(claims)):
        raise RequestError("Resampling takes at least one split, and one threshold a split if any.")
    if draws < 2 or draws % 2:
        raise RequestError(f"The number of draws must be even and at least 2, not {draws}.")
    people = np.unique(np.concatenate([split.identity for split in claims]))
    groups = min(people.size, _MAX_GROUPS)
    rng, twins = np.random.default_rng(seed), 1 + draws // 2
    # Exponential weights (shape 1) spread too little among few people. This shape widens them
    # by about what Bessel's correction and Student's t would.
    shape = groups / (groups + 5)
    weights = rng.standard_gamma(shape, (twins, groups)) / shape
    unseen = rng.standard_exponential((2, twins))
    # The first twins are the sample as it is, which anchors the interpolated EER.
    weights[0], unseen[:, 0] = 1, 0
    drawn = _Draws(weights, *unseen)
    splits = [
        _resample_split(
            split,
            people.searchsorted(split.identity) % groups,
            drawn,
            None if thresholds is None else thresholds[index],
        )
        for index, split in enumerate(claims)
    ]
    return {
        key: np.mean([split[key] for split in splits], axis=0)[:, 1:].ravel() for key in splits[0]
    }


def interval(draws: Array, *, level: float = 0.95) -> Interval:
    """The central interval of one measure's draws."""
    if not 0 < level < 1:
        raise RequestError(f"The level must be between 0 and 1, such as 0.95, not {level:g}.")
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
    return Interval(float(low), float(high))


def paired_difference(first: Array, second: Array, *, level: float = 0.95) -> Difference:
    """Compare one measure's draws for two methods, made with the same seed and people.

    Each draw meets the other's twin, so the unseen claims count against one method at a time.
    Otherwise they would cancel, and a lead of a single probe would look certain.
    """
    if first.shape != second.shape:
        raise RequestError("Paired draws must come from `resample` with the same settings.")
    differences = first - np.roll(second, second.size // 2)
    return Difference(float(differences.mean()), *interval(differences, level=level))


def _resample_split(
    claims: Claims, group: Array, drawn: _Draws, threshold: float | Array | None
) -> dict[str, Array]:
    """Each measure as (2, twins)."""
    point = claims.equal_error()
    levels = _levels(claims, point.threshold, point.rate)
    bounds = None if threshold is None else claims.column_bounds(threshold)
    genuine, owner = claims.genuine, claims.owner[claims.genuine_rows]
    ranks = claims.ranks()
    right = [ranks == 1, *(genuine >= level for level in levels)]
    if bounds is not None:
        right.append(genuine >= bounds[owner])
    wrong = _genuine_rates(~np.array(right), group[owner], drawn)
    far = _impostor_rates(claims, group, levels, bounds, drawn)
    eer = _crossings(wrong[..., 1 : 1 + levels.size], far[..., : levels.size])
    rates = {
        "rank1": np.clip(1 - wrong[..., 0] - _rival_shift(claims, ranks, group, drawn), 0, 1),
        "eer": np.clip(eer + (point.rate - eer[0, 0]), 0, 1),
    }
    if bounds is not None:
        rates |= {"far": far[..., -1], "frr": wrong[..., -1]}
        rates["hter"] = (rates["far"] + rates["frr"]) / 2
    return rates


def _levels(claims: Claims, threshold: float, eer: float) -> Array:
    """Rising thresholds that span the crossing of any likely draw, closest around the sample's."""
    values, frr, far = _rates_at_every_score(claims.genuine, claims.sample(_SAMPLE))
    people = np.unique(claims.owner[claims.genuine_rows]).size
    # FRR − FAR varies most if each person's claims are all right or all wrong.
    reach = min(5 * math.sqrt((eer + 1 / people) / people), 1)
    gaps = reach * np.sinh(np.linspace(-4, 4, _LEVELS)) / math.sinh(4)
    places = (frr - far).searchsorted(gaps)
    places = np.where(gaps < 0, places - 1, places).clip(0, values.size - 1)
    marks = values[places] if values.size else values
    return np.unique(np.append(marks, marks.dtype.type(threshold)))


def _rates_at_every_score(genuine: Array, impostor: Array) -> tuple[Array, Array, Array]:
    """Every finite score in rising order, and the FRR and FAR with each as the threshold."""
    scores = np.sort(np.concatenate((genuine, impostor)))
    scores = scores[np.isfinite(scores)]

    def share_accepted(claims: Array) -> Array:
        ordered = np.sort(claims[~np.isnan(claims)])
        return (ordered.size - ordered.searchsorted(scores)) / claims.size

    return scores, 1 - share_accepted(genuine), share_accepted(impostor)


def _genuine_rates(wrong: Array, group: Array, drawn: _Draws) -> Array:
    """(2, twins, tests) error rates from (tests, claims) errors."""
    groups = drawn.people.shape[1]
    errors = np.array([np.bincount(group[test], minlength=groups) for test in wrong])
    trials = np.bincount(group, minlength=groups)
    unseen = drawn.unseen_genuine * _unseen_claims(trials)
    return _twins(drawn.people @ errors.T, drawn.people @ trials, unseen)


def _rival_shift(claims: Claims, ranks: Array, group: Array, drawn: _Draws) -> Array:
    """(twins,): the change in rank-1 error from drawing the enrolled people as rivals.

    Someone who resembles many causes many misses. To first order, a rival's weight scales the
    misses that they alone cause. The owners' weights already vary each single pair of people, so
    only the spread between rivals beyond that is added.
    """
    groups = drawn.people.shape[1]
    pairs = np.zeros((groups, groups))
    for rows, block in claims.row_blocks(claims.genuine_rows[ranks == 2]):
        owner = claims.owner[rows]
        rival = ((block >= claims.scores[rows, owner][:, None]) & claims.others(rows)).argmax(
            axis=1
        )
        np.add.at(pairs, (group[owner], group[rival]), 1.0)
    columns = np.bincount(group[: claims.people], minlength=groups)
    caused = pairs.sum(axis=0) - columns * pairs.sum() / claims.people
    spread, noise = (caused**2).sum(), (pairs**2).sum()
    share = math.sqrt(1 - noise / spread) if spread > noise else 0.0
    return share * (drawn.people @ caused) / claims.genuine_count


def _impostor_rates(
    claims: Claims, group: Array, levels: Array, bounds: Array | None, drawn: _Draws
) -> Array:
    """(2, twins, tests): the FAR at each level and then, if given, at the columns' bounds."""
    groups = drawn.people.shape[1]
    owners, columns = group[claims.owner], group[: claims.people]
    # counts[k, a, b]: the claims of a to be b that are accepted at level k and no higher.
    counts = np.zeros((levels.size + (bounds is not None), groups, groups))
    for rows, block in claims.row_blocks(claims.impostor_rows):
        others = claims.others(rows)
        row, column = np.nonzero((block >= levels[0]) & others)
        level = levels.searchsorted(block[row, column], "right") - 1
        cells = (level * groups + owners[rows][row]) * groups + columns[column]
        np.add.at(counts.reshape(-1), cells, 1.0)
        if bounds is not None:
            row, column = np.nonzero((block >= bounds) & others)
            np.add.at(counts[-1], (owners[rows][row], columns[column]), 1.0)
    weights = drawn.people.astype(np.float32)
    errors = np.stack(
        [np.vecdot(weights @ pairs.astype(np.float32), weights) for pairs in counts], axis=1
    ).astype(np.float64)
    errors[:, : levels.size] = errors[:, levels.size - 1 :: -1].cumsum(axis=1)[:, ::-1]
    probes = np.bincount(owners[claims.impostor_rows], minlength=groups)
    trials = (drawn.people @ probes) * (drawn.people @ np.bincount(columns, minlength=groups))
    if claims.cross:
        trials -= drawn.people**2 @ np.bincount(owners[claims.genuine_rows], minlength=groups)
    unseen = drawn.unseen_impostor * _unseen_claims(probes)
    return _twins(errors, trials, unseen).clip(0, 1)


def _unseen_claims(probes: Array) -> float:
    """How many claims go wrong together: between one and all of a person's probes."""
    return math.sqrt(probes.sum() / np.count_nonzero(probes))


def _twins(errors: Array, trials: Array, unseen: Array) -> Array:
    return np.stack((errors + unseen[:, None], errors)) / (trials + unseen)[:, None]


def _crossings(frr: Array, far: Array) -> Array:
    """Where each draw's FRR and FAR meet, on straight lines between levels (the last axis)."""
    ends = np.ones_like(frr[..., :1])
    frr = np.concatenate((frr[..., :1], frr, ends), axis=-1)
    far = np.concatenate((ends, far, far[..., -1:]), axis=-1)
    gaps = frr - far
    after = (gaps < 0).sum(axis=-1, keepdims=True).clip(1, gaps.shape[-1] - 1)
    low, high, start, stop = (
        np.take_along_axis(values, place, axis=-1)[..., 0]
        for values in (gaps, frr)
        for place in (after - 1, after)
    )
    return start + (stop - start) * -low / np.maximum(high - low, 1e-300)
