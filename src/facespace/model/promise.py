"""The thresholds that keep a model's promise on the camera that people were enrolled with.

A calibration describes strangers in photos like the training set's. On another camera all faces
have something in common, and strangers score higher. Different enrolled people are strangers to
each other on that very camera, so their scores show by how much. While they are too few to show
it, the thresholds allow for the worst camera whose photos would still be enrolled.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from facespace.arrays import Array
from facespace.matching.matcher import Matcher
from facespace.method import Method
from facespace.model.audit import person_pair_means, robust_deviation
from facespace.model.calibration import Calibration
from facespace.model.tail import tail_shape

# Thresholds are checked on so many people at most, so the time is the same in any larger gallery.
PANEL_PEOPLE = 60
PANEL_PHOTOS = 4

# A margin is a share of the way from a threshold to the score of a photo against itself. Each kind
# of method has three: for good photos, for photos that are only just usable, and for a probe that
# enrolment would refuse against such photos.
_MARGINS_OF_NETWORKS = 0.1, 0.38, 0.42
_MARGINS_OF_ROBUST_CODES = 0.26, 0.5, 0.7
_MARGINS_OF_OTHERS = 0.35, 0.6, 0.7
# The margin for an unknown camera fades out between these numbers of people.
_FEW, ENOUGH_PEOPLE = 5, 10
# From this doubt on, photos keep a margin in a gallery of any size.
_TELLING_DOUBT = 0.35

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


@dataclass(frozen=True, eq=False)
class Promise:
    """A model's calibration, and what the enrolled people show about it."""

    calibration: Calibration
    people: int  # how many people it was checked on
    checked: Array  # the thresholds at the calibration's rates, after that check
    to_perfect: Array  # how far each calibrated threshold lies under a perfect match
    margins: tuple[float, float, float]

    @classmethod
    def checked_on(
        cls, templates: Array, people: Array, matcher: Matcher, calibration: Calibration
    ) -> Self:
        """The promise of `calibration`, given some enrolled `templates` (n, k) of `people` (n,)."""
        thresholds = np.array(calibration.thresholds)
        margins = _margins(matcher.method)
        if not len(people):
            return cls(calibration, 0, thresholds, np.zeros_like(thresholds), margins)
        people = np.unique(people, return_inverse=True)[1]
        scores = matcher.each_against_each(templates)
        perfect = float(np.median(scores.diagonal()))
        to_perfect = np.maximum(perfect - thresholds, 0)

        measured = _measured(scores, people, calibration, perfect)
        if measured is not None:
            # Thresholds never fall. Enrolled people may be further apart than strangers are, as
            # they are when the model was trained on them.
            thresholds = np.maximum(thresholds, measured)
        return cls(calibration, int(people.max()) + 1, thresholds, to_perfect, margins)

    def thresholds(self, probe: float = 0, enrolled: float = 0) -> Calibration:
        """The thresholds as they stand, given the judge's doubts about a probe and a person.

        A person's doubt is the highest of their photos'. Strangers are lifted only by a fault
        that is on both sides, so the lower of the two doubts counts.
        """
        if_good, if_doubtful, if_poor = self.margins
        shared = min(probe, enrolled)
        left = np.interp(self.people, [_FEW, ENOUGH_PEOPLE], [1, 0])
        margin = float(left * np.interp(shared, [0, 1], [if_good, if_doubtful]))
        # A fault that few enrolled photos have does not show in the gallery's own scores.
        margin = max(margin, float(np.interp(shared, [_TELLING_DOUBT, 1], [0, if_doubtful])))
        if probe > 1:
            margin = max(margin, if_poor * min(shared, 1))
        if margin == 0:
            return self.calibration.moved_to(self.checked)
        cautious = np.array(self.calibration.thresholds) + margin * self.to_perfect
        return self.calibration.moved_to(np.maximum(self.checked, cautious))

    def explain(self) -> str:
        """A sentence on how the thresholds now differ from the model's own."""
        if not self.people:
            return f"Thresholds will be stricter until {ENOUGH_PEOPLE} people are enrolled."
        far = self.calibration.far
        now, then = self.thresholds().threshold(far), self.calibration.threshold(far)
        values = f"the threshold for one photo is {now:.4g}, against the model's {then:.4g}"
        if self.people < ENOUGH_PEOPLE:
            return (
                f"Until {ENOUGH_PEOPLE} people are enrolled, the gallery cannot check itself on "
                f"this camera and errs towards no: {values}. Enroll three photos or more of each."
            )
        return f"Checked on {self.people} enrolled people as strangers to each other, {values}."


def _margins(method: Method) -> tuple[float, float, float]:
    if method.uses_network:
        return _MARGINS_OF_NETWORKS
    is_robust = method.features == "codes" and method.robust
    return _MARGINS_OF_ROBUST_CODES if is_robust else _MARGINS_OF_OTHERS


def _measured(
    scores: Array, people: Array, calibration: Calibration, perfect: float
) -> Array | None:
    """Thresholds at the calibration's rates by the enrolled people's scores, if there are any."""
    expected_median = calibration.threshold(0.5)
    strangers = _strangers(scores, people, calibration)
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


def _strangers(scores: Array, people: Array, calibration: Calibration) -> Array:
    """(people, people): true for two people who are neither twins nor one person twice."""
    means = person_pair_means(scores, people)
    different = ~np.eye(len(means), dtype=bool)
    expected_median = calibration.threshold(0.5)
    # The calibration's median has a vote too, so that a lone pair can stand out.
    votes = np.append(means[np.triu(different)], expected_median)
    median = np.quantile(votes, 0.5, method="lower")
    one_deviation_up = math.erfc(math.sqrt(0.5)) / 2
    deviation = calibration.threshold(one_deviation_up) - expected_median
    if len(means) >= ENOUGH_PEOPLE:
        deviation = max(deviation, robust_deviation(votes))
    return different & (means < median + _LOOKALIKE_DEVIATIONS * deviation)
