"""How much stricter a decision must be where the gallery's own scores cannot show a danger.

A margin is a share of the way from a threshold to the score of a photo against itself.
docs/thresholds.md says how the numbers here were chosen.
"""

from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array
from facespace.method import Method

# The margin for an unknown camera fades out between these numbers of people.
_FEW, ENOUGH_PEOPLE = 5, 10


@dataclass(frozen=True)
class Margins:
    """The margins of one kind of method."""

    unknown_camera: float  # for good photos, while few people are enrolled
    degraded: float  # for photos that are only just usable
    poor: float  # for a probe that enrolment would refuse, against such photos
    alone: float  # for a match with one photo of a person that none of their others backs up
    # A second photo backs a match up with a score that strangers reach at most this often.
    backing_rate: float = 0.02
    # From this degradation on, photos keep a margin in a gallery of any size.
    telling_degradation: float = 0.35

    def for_camera(self, people: int) -> float:
        """The margin of every claim, in a gallery of so many people."""
        return self.unknown_camera * _unchecked(people)

    def for_one_match(self, people: int) -> float:
        """A further margin for a match that no second photo backs up."""
        # In a small gallery, the camera's margin allows for this already.
        return self.alone * (1 - _unchecked(people))

    def for_degradations(self, people: int, probe: Array, photo: Array) -> Array:
        """A further margin, given the degradations of a probe and an enrolled photo.

        Strangers are lifted only by a fault that is on both sides, so the lower degradation counts.
        """
        shared = np.minimum(probe, photo)
        # A larger gallery shows a slight fault in its own scores, if its camera has one.
        least = self.telling_degradation * (1 - _unchecked(people))
        for_photo = np.interp(shared, [least, 1], [0, self.degraded])
        for_probe = np.where(probe > 1, self.poor * np.minimum(shared, 1), 0)
        return np.asarray(np.maximum(for_photo, for_probe))


_FOR_NETWORKS = Margins(unknown_camera=0.1, degraded=0.3, poor=0.36, alone=0.1)
_FOR_ROBUST_CODES = Margins(unknown_camera=0.3, degraded=0.32, poor=0.6, alone=0.3)
_FOR_OTHERS = Margins(unknown_camera=0.36, degraded=0.38, poor=0.54, alone=0.36)


def margins_for(method: Method) -> Margins:
    """The margins that suit a method: the more a camera sways its scores, the wider they are."""
    if method.uses_network:
        return _FOR_NETWORKS
    is_robust = method.features == "codes" and method.robust
    return _FOR_ROBUST_CODES if is_robust else _FOR_OTHERS


def _unchecked(people: int) -> float:
    """1 while a gallery is too small to check itself, falling to 0 once it can."""
    return float(np.interp(people, [_FEW, ENOUGH_PEOPLE], [1, 0]))
