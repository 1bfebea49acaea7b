"""Checking a model's thresholds on the camera that people were enrolled with.

A calibration describes strangers in photos like the training set's. On another camera all faces
have something in common, and strangers score higher. Different enrolled people are strangers to
each other on that very camera, so their scores show by how much.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from facespace.arrays import Array, place_in_group
from facespace.decision.calibration import Calibration
from facespace.decision.margins import ENOUGH_PEOPLE
from facespace.decision.statistics import person_pair_means, robust_deviation, tail_shape

# The check takes a sample of so many people and photos, so it is as quick in any larger gallery.
SAMPLE_PEOPLE = 60
SAMPLE_PHOTOS = 4

# Evidence is counted as pairs of people times photos a person.
# The tail is extended from the score that about this much of the evidence reaches.
_TAIL_EVIDENCE = 8
_TAIL_SHARES = 0.01, 0.1
_HEAVINESS = 0.1
# The calibration's median counts as so many pairs of people, and its spread as so much evidence.
_PRIOR_PAIRS_FOR_MEDIAN, _PRIOR_FOR_SPREAD = 2, 40
# A camera that raises strangers' scores also spreads them. Where few people show the spread, it is
# assumed to grow with the median, up to the first factor. That factor applies once the median has
# risen by the second share of its distance from a perfect score.
_MOST_WIDENING, _PLAIN_LIFT = 1.55, 0.08
# Two people whose mean score is this many deviations high are twins, or one person.
_LOOKALIKE_DEVIATIONS = 5.5
# So are two whose mean score is this share of the way to a perfect match.
_NEARLY_PERFECT = 0.85


def checked_thresholds(
    scores: Array, people: Array, calibration: Calibration, perfect: float
) -> Calibration:
    """The calibration, raised wherever the `scores` (n, n) of enrolled `people` (n,) demand it."""
    measured = _measured(scores, people, calibration, perfect)
    if measured is None:
        return calibration
    # Thresholds never fall. Enrolled people may be further apart than strangers are, as they are
    # when the model was trained on them.
    return calibration.moved_to(np.maximum(calibration.thresholds, measured))


def sample_of_people(
    first: Sequence[int], last: int, at_or_after: Callable[[list[int]], Sequence[int]]
) -> list[int]:
    """The ids of the people on whom a gallery is checked, spread evenly over its history.

    `first` are the lowest SAMPLE_PEOPLE + 1 ids, and `last` is the highest. `at_or_after` gives
    the next id from each of some numbers. So a database need not list everybody.
    """
    if len(first) <= SAMPLE_PEOPLE:
        return list(first)
    marks = np.linspace(first[0], last, SAMPLE_PEOPLE).round().astype(int).tolist()
    # Several marks may fall into one gap between ids. The first people make up for that.
    return list(dict.fromkeys([*at_or_after(marks), *first]))[:SAMPLE_PEOPLE]


def sample_of(owners: Array) -> Array:
    """The places of the templates on which a gallery is checked, given each one's owner."""
    if not len(owners):
        return np.empty(0, int)
    # As in a stored gallery, photos count from 1, and a person's id is that of their first photo.
    ids = np.sort(np.unique(owners, return_index=True)[1]) + 1
    first = ids[: SAMPLE_PEOPLE + 1].tolist()
    chosen = sample_of_people(first, int(ids[-1]), lambda at: ids[ids.searchsorted(at)].tolist())
    newest_first = np.lexsort((-np.arange(len(owners)), owners))
    is_new = place_in_group(owners[newest_first]) < SAMPLE_PHOTOS
    is_chosen = np.isin(owners[newest_first], owners[np.array(chosen) - 1])
    return np.sort(newest_first[is_new & is_chosen])


def _measured(
    scores: Array, people: Array, calibration: Calibration, perfect: float
) -> Array | None:
    """Thresholds at the calibration's rates by the enrolled people's scores, if there are any."""
    expected_median = calibration.threshold(0.5)
    strangers = _strangers(scores, people, calibration, perfect)
    pairs = np.count_nonzero(strangers) / 2
    if not pairs:
        return None
    evidence = pairs * len(people) / len(strangers)
    impostor = scores[strangers[people][:, people]]
    share = float(np.clip(_TAIL_EVIDENCE / evidence, *_TAIL_SHARES))
    own_median, own_high = np.quantile(impostor, [0.5, 1 - share])

    weight = pairs / (pairs + _PRIOR_PAIRS_FOR_MEDIAN)
    median = weight * own_median + (1 - weight) * expected_median
    lift = (median - expected_median) / max(perfect - expected_median, 1e-9)
    calibrated_spread = calibration.threshold(share) - expected_median
    expected_spread = calibrated_spread * np.interp(lift, [0, _PLAIN_LIFT], [1, _MOST_WIDENING])
    weight = evidence / (evidence + _PRIOR_FOR_SPREAD)
    spread = weight * (own_high - own_median) + (1 - weight) * expected_spread

    # The tail has the calibration's shape, but without the allowance that was made there for
    # having few people.
    calibrated_shape = (np.array(calibration.thresholds) - expected_median) / calibrated_spread
    usual_shape = tail_shape(calibration.rates, _HEAVINESS) / tail_shape([share], _HEAVINESS)
    return median + spread * np.minimum(calibrated_shape, usual_shape)


def _strangers(scores: Array, people: Array, calibration: Calibration, perfect: float) -> Array:
    """(people, people): true for two people who are neither twins nor one person twice."""
    means = person_pair_means(scores, people)
    different = ~np.eye(len(means), dtype=bool)
    expected_median = calibration.threshold(0.5)
    # The calibration's median has a vote too, so that a lone pair can stand out.
    votes = np.concatenate([means[np.triu(different)], [expected_median]])
    median = np.quantile(votes, 0.5, method="lower")
    one_deviation_up = math.erfc(math.sqrt(0.5)) / 2
    deviation = calibration.threshold(one_deviation_up) - expected_median
    lead = _LOOKALIKE_DEVIATIONS * deviation
    if len(means) >= ENOUGH_PEOPLE:
        # Many doubled people would widen the spread until they passed for strangers.
        half_way = (perfect - median) / 2
        lead = max(lead, min(_LOOKALIKE_DEVIATIONS * robust_deviation(votes), half_way))
    # Under a weak method, not even a photo and its copy stand out by so many deviations.
    return different & (means < median + min(lead, _NEARLY_PERFECT * (perfect - median)))
