"""Finding what in a data set would make a calibration untrue.

One person in two folders, or a photo in the wrong folder, counts true matches among the
strangers' and so makes thresholds too strict. Bursts of frames make false rejections look rare.
People whom the model was trained on make thresholds too lax.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np

from facespace.arrays import Array, unit_rows
from facespace.decision.statistics import person_pair_means, robust_deviation

# Photos show one person if they score this many of the strangers' deviations above their median,
# and also this share of the way to the lower quartile of true matches.
_SAME_DEVIATIONS, _SAME_SHARE = 4.5, 0.7
# A photo that scores under this many deviations matches nobody in its folder.
_STRANGER_DEVIATIONS = 3.0
# Frames whose detail correlates better than this are of one moment.
_SAME_MOMENT = 0.98
_THUMBNAIL = 48, 56


@dataclass
class Findings:
    """What an audit found. People and images are given by their numbers."""

    doubles: list[tuple[int, int]] = field(default_factory=list)  # two people who seem to be one
    # Each of these images, with the other person whom it shows, or None for nobody in the set.
    mislabelled: dict[int, int | None] = field(default_factory=dict)
    repeats: list[tuple[int, int]] = field(default_factory=list)  # a frame, and an earlier one

    @property
    def misplaced(self) -> list[int]:
        """The images that show another person of the set than their label says."""
        return [image for image, shows in self.mislabelled.items() if shows is not None]


def find_mix_ups(scores: Array, people: Array, images: Array) -> Findings:
    """Wrong labels, from the `scores` (n, n) of these `images` (n,) of these `people` (n,)."""
    names, owner = np.unique(people, return_inverse=True)
    same = owner[:, None] == owner
    impostor = scores[~same]
    standard = (scores - np.median(impostor)) / robust_deviation(impostor)
    np.fill_diagonal(same, False)
    genuine = np.quantile(standard[same], 0.25) if same.any() else 0
    level = max(_SAME_DEVIATIONS, _SAME_SHARE * genuine)

    findings = Findings()
    members = np.eye(len(names), dtype=np.float32)[owner]
    by_person = standard @ (members / members.sum(axis=0))
    by_person[members > 0] = -np.inf
    best_own = np.where(same, standard, -np.inf).max(axis=1)
    for row in np.flatnonzero(same.any(axis=1)):
        best_other = by_person[row].max()
        # Only where true matches are strong does it mean anything that a photo has none.
        others_agree = min(genuine, np.median(best_own[same[row]])) >= level
        # A fit that saw the wrong label has drawn the photo somewhat towards its folder.
        if best_other >= max(level, 2 * best_own[row]):
            findings.mislabelled[int(images[row])] = int(names[by_person[row].argmax()])
        elif best_own[row] < _STRANGER_DEVIATIONS and others_agree:
            findings.mislabelled[int(images[row])] = None

    kept = ~np.isin(images, list(findings.mislabelled))
    names, owner = np.unique(people[kept], return_inverse=True)
    means = person_pair_means(standard[np.ix_(kept, kept)], owner)
    for first, second in np.argwhere(np.triu(means >= level, 1)):
        findings.doubles.append((int(names[first]), int(names[second])))
    return findings


def first_frames(faces: Array, people: Array) -> Array:
    """For each aligned grey face, the place of its burst's first frame. Mostly that is its own."""
    details = np.stack([_detail(face) for face in faces])
    rows = unit_rows(details.reshape(len(faces), -1))
    first = np.arange(len(faces))
    for frame in range(len(faces)):
        earlier = np.flatnonzero(people[:frame] == people[frame])
        if len(earlier):
            nearest = earlier[np.argmax(rows[earlier] @ rows[frame])]
            if _is_same_moment(details[frame], details[nearest]):
                first[frame] = first[nearest]
    return first


def _detail(face: Array) -> Array:
    """A thumbnail without its shading, and with little of the camera's noise."""
    small = cv2.resize(face.astype(np.float32), _THUMBNAIL, interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 2)
    return np.ascontiguousarray(detail[4:-4, 4:-4])


def _is_same_moment(first: Array, second: Array) -> bool:
    """Whether two thumbnails are all but equal, once one is shifted and turned onto the other."""
    start, steps = np.eye(2, 3, dtype=np.float32), (cv2.TERM_CRITERIA_COUNT, 5, 0)
    try:
        correlation, _ = cv2.findTransformECC(first, second, start, cv2.MOTION_EUCLIDEAN, steps)
    except cv2.error:  # they are too unlike for the search even to start
        return False
    return correlation > _SAME_MOMENT
