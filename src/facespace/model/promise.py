"""The thresholds that keep a model's promise on the camera that people were enrolled with.

A calibration describes strangers in photos like the training set's. On another camera all faces
have something in common, and strangers score higher. Different enrolled people are strangers to
each other on that very camera, so their scores show by how much. While they are too few to show
it, the thresholds allow for the worst camera whose photos would still be enrolled.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from facespace.arrays import Array, place_in_group
from facespace.matching.matcher import Matcher
from facespace.model.audit import person_pair_means, robust_deviation
from facespace.model.calibration import Calibration
from facespace.model.caution import ENOUGH_PEOPLE, Caution, caution_for
from facespace.model.tail import tail_shape

# Thresholds are checked on so many people at most, so the time is the same in any larger gallery.
PANEL_PEOPLE = 60
PANEL_PHOTOS = 4

# Evidence is counted as pairs of people times photos a person.
# The tail is extended from the score that about this much of the evidence reaches.
_TAIL_EVIDENCE = 8
_TAIL_SHARES = 0.01, 0.1
_HEAVINESS = 0.1
# The calibration's median counts as so many pairs of people, and its spread as so much evidence.
_PRIOR_PAIRS_FOR_MEDIAN, _PRIOR_FOR_SPREAD = 2, 40
# Another camera widens the strangers' spread as well, by up to this factor. That is taken to be
# reached once it lifts their median by this share of the way to a perfect match.
_MOST_WIDENING, _PLAIN_LIFT = 1.55, 0.08
# Two people whose mean score is this many deviations high are twins, or one person.
_LOOKALIKE_DEVIATIONS = 5.5
# So are two whose mean score is this share of the way to a perfect match.
_NEARLY_PERFECT = 0.85


@dataclass(frozen=True, eq=False)
class Promise:
    """A model's calibration, and what the enrolled people show about it."""

    calibration: Calibration
    people: int  # how many people it was checked on
    checked: Calibration  # after that check
    perfect: float  # the score of a photo against itself
    caution: Caution

    @classmethod
    def checked_on(
        cls, templates: Array, people: Array, matcher: Matcher, calibration: Calibration
    ) -> Self:
        """The promise of `calibration`, given some enrolled `templates` (n, k) of `people` (n,)."""
        caution = caution_for(matcher.method)
        if not len(people):
            return cls(calibration, 0, calibration, calibration.thresholds[0], caution)
        people = np.unique(people, return_inverse=True)[1]
        scores = matcher.each_against_each(templates)
        perfect = float(np.median(scores.diagonal()))

        checked, measured = calibration, _measured(scores, people, calibration, perfect)
        if measured is not None:
            # Thresholds never fall. Enrolled people may be further apart than strangers are, as
            # they are when the model was trained on them.
            checked = calibration.moved_to(np.maximum(calibration.thresholds, measured))
        return cls(calibration, int(people.max()) + 1, checked, perfect, caution)

    @cached_property
    def standing(self) -> Calibration:
        """The thresholds as they stand for good photos."""
        margin = self.caution.for_camera(self.people)
        cautious = self._raised(np.array(self.calibration.thresholds), margin)
        return self.calibration.moved_to(np.maximum(self.checked.thresholds, cautious))

    def decide(
        self, scores: Array, probe: float, photos: Array, rate: float, comparisons: int
    ) -> tuple[float, float, float]:
        """One probe's best score, the threshold for it, and the chance of it for a stranger.

        `scores` is (n,), and the next three arguments are as in `margins`. The chance is that of
        the best of so many `comparisons`.
        """
        margins = self.margins(scores[None], np.array([probe]), photos, rate)
        score, margin = float(scores.max()), float(margins[0])
        without_margin = min(score, (score - margin * self.perfect) / (1 - margin))
        chance = self.standing.chance(without_margin, comparisons)
        return score, float(self.threshold(rate, margins)[0]), chance

    def accepts(self, scores: Array, probes: Array, photos: Array, rate: float) -> Array:
        """Whether each of many probes passes as one person. The arguments are as in `margins`."""
        margins = self.margins(scores, probes, photos, rate)
        return np.asarray(scores.max(axis=1) >= self.threshold(rate, margins))

    def margins(self, scores: Array, probes: Array, photos: Array, rate: float) -> Array:
        """The margin (p,) that each of p probes' best score must clear, to pass as one person.

        `scores` (p, n) are against each of the person's photos. `probes` (p,) and `photos` (n,) are
        the judge's doubts, and `rate` is the chance that one comparison may give a stranger.
        """
        if scores.shape[1] == 1:
            # A mean of several photos is as doubtful as the worst of them.
            photos = photos.max(keepdims=True)
        margins = self.caution.for_doubts(self.people, probes[:, None], photos)
        if scores.shape[1] > 1:
            # A stranger who shares a fault with one photo matches that photo alone.
            second_best = np.partition(scores, -2, axis=1)[:, -2]
            is_alone = second_best < self.checked.threshold(self.caution.backing_rate)
            is_alone &= scores.max(axis=1) >= self.standing.threshold(rate)
            margins[is_alone] = margins[is_alone].clip(min=self.caution.for_one_match(self.people))
        # Each photo has its own margin, and it is enough that one of them is cleared.
        counts = scores >= self.threshold(rate, margins)
        counts[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return np.asarray(np.where(counts, margins, np.inf).min(axis=1))

    def threshold(self, rate: float, margins: Array) -> Array:
        """The score to reach with each margin, where one comparison may have this `rate`."""
        return self._raised(np.array(self.standing.threshold(rate)), margins)

    def explain(self) -> str:
        """A sentence on how the thresholds now differ from the model's own."""
        if not self.people:
            return f"Thresholds will be stricter until {ENOUGH_PEOPLE} people are enrolled."
        far = self.calibration.far
        now, then = self.standing.threshold(far), self.calibration.threshold(far)
        values = f"the threshold for one photo is {now:.4g}, against the model's {then:.4g}"
        if self.people < ENOUGH_PEOPLE:
            return (
                f"Until {ENOUGH_PEOPLE} people are enrolled, the gallery cannot check itself on "
                f"this camera and errs towards no: {values}. Enroll three photos or more of each."
            )
        return f"Checked on {self.people} enrolled people as strangers to each other, {values}."

    def _raised(self, thresholds: Array, margins: Array | float) -> Array:
        return np.asarray(thresholds + margins * np.maximum(self.perfect - thresholds, 0))


def panel_of(owners: Array) -> Array:
    """The places of the newest few photos of some people, who are spread evenly over all."""
    people = np.unique(owners)
    chosen = people[np.linspace(0, len(people) - 1, PANEL_PEOPLE).round().astype(int)]
    newest_first = np.lexsort((-np.arange(len(owners)), owners))
    is_new = place_in_group(owners[newest_first]) < PANEL_PHOTOS
    return newest_first[is_new & np.isin(owners[newest_first], chosen)]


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
