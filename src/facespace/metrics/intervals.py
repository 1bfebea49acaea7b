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
from facespace.metrics.curves import accepted_counts
from facespace.metrics.rates import OperatingPoint

Verdict = Literal["holds", "does not hold", "too close to call"]

_CONFIDENCE = 0.95
# With more people than this, they are dealt into groups whose members share a weight. That bounds
# the cost, and the groups are as independent of each other as the people are.
MAX_GROUPS = 320
# Each draw's EER is interpolated between its rates at this many thresholds, called levels.
_LEVELS = 25
# The levels are placed by looking at this many impostor scores.
_SAMPLE = 2**16
# The share of unseen claims on which two methods differ. It was chosen by simulation, on other
# seeds than those of benchmarks/interval_coverage.py.
_UNSHARED = 0.3


class Interval(NamedTuple):
    """The ends of a confidence interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """First minus second: the difference, the ends of its interval, and its two-sided p-value."""

    mean: float
    low: float
    high: float
    p: float

    def verdict(self, expected: Literal["higher", "lower"]) -> Verdict:
        """Judge the claim that the first is higher, or lower, than the second."""
        if self.low <= 0 <= self.high:
            return "too close to call"
        return "holds" if (self.low > 0) == (expected == "higher") else "does not hold"


class Draws(NamedTuple):
    """The random weights, with one row for each pair of twin draws."""

    people: Array  # (twins, groups)
    unseen_genuine: Array  # (twins,)
    unseen_impostor: Array  # (twins,)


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
        raise RequestError("`claims` needs a split or more, and `thresholds` one for each split.")
    if draws < 2 or draws % 2:
        raise RequestError(f"`draws` must be even and at least 2, not {draws}.")
    people = np.unique(np.concatenate([split.identity for split in claims]))
    groups = min(people.size, MAX_GROUPS)
    drawn = draw_weights(groups, seed, draws)

    by_split = []
    for index, split in enumerate(claims):
        group = people.searchsorted(split.identity) % groups
        threshold = None if thresholds is None else thresholds[index]
        # Folds of different people share the unseen claims, as one split of them all would.
        share = np.unique(split.identity).size / people.size
        own = Draws(drawn.people, share * drawn.unseen_genuine, share * drawn.unseen_impostor)
        rates = _resample_split(split, group, own, threshold)
        by_split.append(_widened(rates, np.unique(group).size, groups) if share < 1 else rates)
    measures = {}
    for name in by_split[0]:
        mean = np.mean([rates[name] for rates in by_split], axis=0)
        measures[name] = mean[:, 1:].ravel()
    return measures


def draw_weights(groups: int, seed: int, draws: int = 1000) -> Draws:
    """The weights of so many groups of people, and of the unseen claims.

    One extra pair of twins comes first, and is the unweighted sample. It anchors the interpolated
    EER, and is left out of every result.
    """
    rng = np.random.default_rng(seed)
    twins = 1 + draws // 2
    shape = _gamma_shape(groups)
    weights = rng.standard_gamma(shape, (twins, groups)) / shape
    unseen = rng.standard_exponential((2, twins))
    weights[0] = 1
    unseen[:, 0] = 0
    return Draws(weights, *unseen)


def _gamma_shape(groups: int) -> float:
    """The shape of the weights' gamma distribution.

    Exponential weights (shape 1) spread too little among few people. This shape widens them by
    about what Bessel's correction and Student's t would.
    """
    return groups / (groups + 5)


def _widened(rates: dict[str, Array], in_fold: int, groups: int) -> dict[str, Array]:
    """A fold's draws, spread out for its having only some of the groups of people.

    A weighted mean of m values shows (m - 1) / (m × shape + 1) of the variance that their mean
    really has. A fold's draws are widened until they show as much as those of all the people would.
    """

    def shown(count: int) -> float:
        return max(count - 1, 1) / (count * _gamma_shape(groups) + 1)

    factor = math.sqrt(shown(groups) / shown(in_fold))
    return {
        name: np.clip(draws.mean() + factor * (draws - draws.mean()), 0, 1)
        for name, draws in rates.items()
    }


def interval(draws: Array) -> Interval:
    """The central 95% interval of one measure's draws."""
    low, high = np.quantile(draws, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2])
    return Interval(float(low), float(high))


def paired_difference(first: Array, second: Array) -> Difference:
    """Compare one measure's draws for two methods, made with the same seed and people.

    Two methods would mostly fail on the same unseen claims, which then cancel. A share of them is
    counted against one method at a time, by comparing a draw of the first with the twin of that
    draw for the second. Otherwise a lead of a single probe would look certain.
    """
    if first.shape != second.shape:
        raise RequestError("Paired draws must come from `resample` with the same settings.")
    twin = np.roll(second, second.size // 2)
    differences = first - ((1 - _UNSHARED) * second + _UNSHARED * twin)
    return Difference(float(differences.mean()), *interval(differences), _p_value(differences))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for their number, by Holm's step-down method.

    If every corrected value under some level is called a difference, then the chance of even one
    false call is at most that level, however the tests depend on each other.
    """
    order = np.argsort(p_values, kind="stable")
    tests_left = np.arange(len(order), 0, -1)
    rising = np.maximum.accumulate(np.asarray(p_values)[order] * tests_left)
    corrected = np.empty(len(order))
    corrected[order] = np.minimum(rising, 1)
    return corrected.tolist()


def _p_value(differences: Array) -> float:
    """The two-sided p-value of a difference of zero: the larger of two estimates.

    One counts the draws beyond zero. That cannot measure the small shares that Holm's correction
    needs, and it is too bold where a few people make most of the difference. The other is the tail
    of a normal distribution with the draws' mean and deviation.
    """
    beyond = min(np.mean(differences <= 0), np.mean(differences >= 0))
    counted = min(2 * float(beyond), 1.0)
    mean, deviation = float(differences.mean()), float(differences.std())
    if deviation == 0:
        return counted
    return max(counted, math.erfc(abs(mean) / deviation / math.sqrt(2)))


def _resample_split(
    claims: Claims, group: Array, drawn: Draws, threshold: float | Array | None
) -> dict[str, Array]:
    """The draws of each measure, as (2, twins). `group` gives each person's group."""
    point = claims.equal_error()
    people = np.unique(claims.owner[claims.genuine_rows]).size
    levels = levels_around(point, claims.genuine, claims.sample(_SAMPLE), people)
    bounds = None if threshold is None else claims.column_bounds(threshold)
    genuine = claims.genuine
    owner = claims.owner[claims.genuine_rows]
    ranks = claims.ranks()

    # A genuine claim faces these tests: ranking first, each level, and the given threshold if any.
    passed = [ranks == 1, *(genuine >= level for level in levels)]
    if bounds is not None:
        passed.append(genuine >= bounds[owner])
    failure_rates = _genuine_rates(~np.array(passed), group[owner], drawn)
    miss_rate, frr = failure_rates[..., 0], failure_rates[..., 1:]
    far = _impostor_rates(claims, group, levels, bounds, drawn)

    rank1 = 1 - miss_rate - _rival_shift(claims, ranks, group, drawn)
    eer = crossings(frr[..., : levels.size], far[..., : levels.size])
    correction = point.rate - eer[0, 0]  # what interpolation misses on the unweighted sample
    rates = {"rank1": np.clip(rank1, 0, 1), "eer": np.clip(eer + correction, 0, 1)}
    if bounds is not None:
        rates |= {"far": far[..., -1], "frr": frr[..., -1]}
        rates["hter"] = (rates["far"] + rates["frr"]) / 2
    return rates


def levels_around(point: OperatingPoint, genuine: Array, impostor: Array, people: int) -> Array:
    """Rising thresholds, over a range that holds the equal error threshold of any likely draw.

    They lie closest together around `point`, the equal error point of the unweighted sample, whose
    `genuine` scores come from so many `people`.
    """
    scores = np.sort(np.concatenate((genuine, impostor)))
    scores = scores[np.isfinite(scores)]
    frr = 1 - accepted_counts(genuine, scores) / genuine.size
    far = accepted_counts(impostor, scores) / impostor.size
    # FRR − FAR varies most if each person's claims are all right or all wrong. The levels reach
    # five standard errors of that case to either side.
    reach = min(5 * math.sqrt((point.rate + 1 / people) / people), 1)
    gaps = reach * np.sinh(np.linspace(-4, 4, _LEVELS)) / math.sinh(4)
    places = (frr - far).searchsorted(gaps)
    places[gaps < 0] -= 1  # round outward on both sides
    marks = scores[places.clip(0, scores.size - 1)] if scores.size else scores
    return np.unique(np.concatenate([marks, [marks.dtype.type(point.threshold)]]))


def _genuine_rates(wrong: Array, group: Array, drawn: Draws) -> Array:
    """Weighted error rates, (2, twins, tests). `wrong` marks the errors, as (tests, claims)."""
    groups = drawn.people.shape[1]
    errors = np.array([np.bincount(group[test], minlength=groups) for test in wrong])
    totals = np.bincount(group, minlength=groups)
    unseen = drawn.unseen_genuine * unseen_claims(totals)
    return twin_rates(drawn.people @ errors.T, drawn.people @ totals, unseen)


def _rival_shift(claims: Claims, ranks: Array, group: Array, drawn: Draws) -> Array:
    """(twins,): the change in the rank-1 error that comes from weighting the rivals too.

    A rival is an enrolled person who outscores a probe's owner. Someone who resembles many people
    is a rival often. To first order, a rival's weight scales the misses that they alone cause,
    which are those at rank 2. The owners' weights already account for chance variation in single
    pairs of people, so only the spread between rivals beyond that is added.
    """
    groups = drawn.people.shape[1]
    misses = np.zeros((groups, groups))  # by the owner's group and the rival's
    for rows, block in claims.row_blocks(claims.genuine_rows[ranks == 2]):
        owner = claims.owner[rows]
        own_scores = claims.scores[rows, owner]
        is_rival = (block >= own_scores[:, None]) & claims.others(rows)
        rival = is_rival.argmax(axis=1)
        np.add.at(misses, (group[owner], group[rival]), 1.0)
    enrolled = np.bincount(group[: claims.people], minlength=groups)
    expected = enrolled * misses.sum() / claims.people
    excess = misses.sum(axis=0) - expected
    spread = (excess**2).sum()
    noise = (misses**2).sum()
    share = math.sqrt(1 - noise / spread) if spread > noise else 0.0
    return share * (drawn.people @ excess) / claims.genuine_count


def _impostor_rates(
    claims: Claims, group: Array, levels: Array, bounds: Array | None, drawn: Draws
) -> Array:
    """(2, twins, tests): the FAR at each level and then, if given, at the columns' bounds."""
    groups = drawn.people.shape[1]
    row_group = group[claims.owner]
    column_group = group[: claims.people]
    tests = levels.size if bounds is None else levels.size + 1

    # counts[k, a, b] is the number of claims by group a to be someone in group b that are accepted
    # at level k and at no higher level.
    counts = np.zeros((tests, groups, groups))
    for rows, block in claims.row_blocks(claims.impostor_rows):
        is_impostor = claims.others(rows)
        claimant = row_group[rows]
        row, column = np.nonzero((block >= levels[0]) & is_impostor)
        level = levels.searchsorted(block[row, column], "right") - 1
        cells = (level * groups + claimant[row]) * groups + column_group[column]
        np.add.at(counts.reshape(-1), cells, 1.0)  # much quicker with one index than with three
        if bounds is not None:
            row, column = np.nonzero((block >= bounds) & is_impostor)
            np.add.at(counts[-1], (claimant[row], column_group[column]), 1.0)

    weights = drawn.people.astype(np.float32)
    weighted = [np.vecdot(weights @ pairs.astype(np.float32), weights) for pairs in counts]
    errors = np.stack(weighted, axis=1).astype(np.float64)
    # A claim that is accepted at one level is accepted at all lower ones too.
    falling_levels = errors[:, : levels.size][:, ::-1]
    falling_levels[:] = falling_levels.cumsum(axis=1)

    probes = np.bincount(row_group[claims.impostor_rows], minlength=groups)
    enrolled = np.bincount(column_group, minlength=groups)
    totals = (drawn.people @ probes) * (drawn.people @ enrolled)
    if claims.cross:  # then that product includes the genuine claims
        genuine = np.bincount(row_group[claims.genuine_rows], minlength=groups)
        totals -= drawn.people**2 @ genuine
    unseen = drawn.unseen_impostor * unseen_claims(probes)
    return twin_rates(errors, totals, unseen).clip(0, 1)


def unseen_claims(probes: Array) -> float:
    """How many claims go wrong together: the geometric mean of one and a person's probe count."""
    return math.sqrt(probes.sum() / np.count_nonzero(probes))


def twin_rates(errors: Array, totals: Array, unseen: Array) -> Array:
    """The error rates if the unseen claims are all wrong, stacked on those if all are right."""
    if_wrong = errors + unseen[:, None]
    return np.stack((if_wrong, errors)) / (totals + unseen)[:, None]


def crossings(frr: Array, far: Array) -> Array:
    """Where each draw's FRR and FAR meet, on straight lines between levels (the last axis)."""
    # Add a level at each end, with a FAR of 1 below and an FRR of 1 above, so that they must meet.
    ones = np.ones_like(frr[..., :1])
    frr = np.concatenate((frr[..., :1], frr, ones), axis=-1)
    far = np.concatenate((ones, far, far[..., -1:]), axis=-1)
    gaps = frr - far
    after = np.count_nonzero(gaps < 0, axis=-1, keepdims=True).clip(1, gaps.shape[-1] - 1)

    def at(values: Array, level: Array) -> Array:
        return np.take_along_axis(values, level, axis=-1)[..., 0]

    gap_before, gap_after = at(gaps, after - 1), at(gaps, after)
    frr_before, frr_after = at(frr, after - 1), at(frr, after)
    gap_change = np.maximum(gap_after - gap_before, 1e-300)
    return frr_before + (frr_after - frr_before) * -gap_before / gap_change
