"""Checking a model's thresholds on the camera that people were enrolled with.

A calibration describes strangers in photos like the training set's. On another camera all faces
have something in common, and strangers score higher. Different enrolled people are strangers to
each other on that very camera, so their scores show by how much.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from facespace.arrays import Array, linked_groups, place_in_group, unit_rows
from facespace.decision.calibration import Calibration
from facespace.decision.statistics import person_pair_means, robust_deviation, tail_shape
from facespace.embedders.matcher import Matcher

# The check takes a sample of so many people and photos, so it is as quick in any larger gallery.
SAMPLE_PEOPLE = 60
SAMPLE_PHOTOS = 4

# Evidence is counted as pairs of people times photos a person. The tail is extended from the score
# that about this much of the evidence reaches, as long as that is between these shares of it.
_TAIL_EVIDENCE = 8
_TAIL_SHARES = 0.01, 0.1
_HEAVINESS = 0.1
# The calibration's median counts as so many pairs of people, and its spread as so much evidence.
_PRIOR_PAIRS_FOR_MEDIAN, _PRIOR_FOR_SPREAD = 2, 40
# A camera that raises strangers' scores also spreads them. Where few people show the spread, it is
# assumed to grow with the median, up to the first factor. That factor applies once the median has
# risen by the second share of its distance from a perfect score.
_MOST_WIDENING, _PLAIN_LIFT = 1.55, 0.08
# Two people are taken for one if their mean score is as rare as this among strangers.
_DOUBLE_RATE = 1e-4
# The best of a cohort's faces lies further out by chance than any one face does.
_IN_COHORT_DEVIATIONS = 6.0


def measured_thresholds(scores: Array, people: Array, calibration: Calibration) -> Array:
    """Thresholds at the calibration's rates, by the `scores` (n, n) of enrolled `people` (n,)."""
    expected_median = calibration.threshold(0.5)
    faces = _distinct_faces(person_pair_means(scores, people), calibration)[people]
    count = len(np.unique(faces))
    if count < 2:
        return np.array(calibration.thresholds)
    pairs = math.comb(count, 2)
    evidence = pairs * min(len(people) / count, SAMPLE_PHOTOS)
    share = float(np.clip(_TAIL_EVIDENCE / evidence, *_TAIL_SHARES))
    own_median, own_high = np.quantile(scores[faces[:, None] != faces], [0.5, 1 - share])

    weight = pairs / (pairs + _PRIOR_PAIRS_FOR_MEDIAN)
    median = weight * own_median + (1 - weight) * expected_median
    lift = (median - expected_median) / max(np.median(scores.diagonal()) - expected_median, 1e-9)
    calibrated_spread = calibration.threshold(share) - expected_median
    expected_spread = calibrated_spread * np.interp(lift, [0, _PLAIN_LIFT], [1, _MOST_WIDENING])
    weight = evidence / (evidence + _PRIOR_FOR_SPREAD)
    spread = weight * (own_high - own_median) + (1 - weight) * expected_spread

    # The tail has the calibration's shape, but without the allowance that was made there for
    # having few people.
    calibrated_shape = (np.array(calibration.thresholds) - expected_median) / calibrated_spread
    usual_shape = tail_shape(calibration.rates, _HEAVINESS) / tail_shape([share], _HEAVINESS)
    return median + spread * np.minimum(calibrated_shape, usual_shape)


def people_in_cohort(matcher: Matcher, embeddings: Array, people: Array) -> Array:
    """Those of `people` whose `embeddings` match a training face in the matcher's cohort."""
    assert matcher.cohort is not None
    scores = unit_rows(embeddings) @ unit_rows(matcher.cohort).T
    best = (scores.max(axis=1) - np.median(scores)) / robust_deviation(scores)
    names = np.unique(people)
    return names[[np.median(best[people == name]) >= _IN_COHORT_DEVIATIONS for name in names]]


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


def _distinct_faces(means: Array, calibration: Calibration) -> Array:
    """A number for each enrolled person, which twins and one face under several names share.

    Their true matches would otherwise look like a camera on which strangers match, and lock
    everybody out. `means` (people, people) are the mean scores of each pair of people.
    """
    others = means[~np.eye(len(means), dtype=bool)].reshape(len(means), -1)
    # A camera lifts everybody's scores, and a doubled face only its own. So the person with the
    # lowest scores shows what the camera does. Two people alone cannot show it.
    expected_median = calibration.threshold(0.5)
    lift = np.median(others, axis=1).min() - expected_median if len(means) > 2 else 0
    match_score = calibration.threshold(_DOUBLE_RATE) + max(lift, 0)
    return linked_groups(means >= match_score)
