"""Choosing the few frames of a video that are worth embedding."""

from collections.abc import Iterable, Sequence

import numpy as np

from facespace.decision.rule import Rule
from facespace.errors import CrowdError, PoorPhotoError
from facespace.images import FoundFace
from facespace.model.model import Model, Probe, Quality, samples_of

# A decision rests on at most so many frames, and an enrolment keeps as many.
MOST_FRAMES = 5
# An enrolment embeds this many frames, and chooses among them.
_CANDIDATES = 16
# More than this share of them must show one person.
_MAJORITY = 0.6
# Frames with a degradation over this are enrolled only if there are no better ones.
_FAIR_DEGRADATION = 0.35
# A frame that nearly repeats a chosen one is not enrolled. On a scale from the threshold (0) to a
# frame's score against itself (1), a repeat scores at least this.
_REPEAT_SHARE = 0.95


class ProbeCache:
    """Checks and embeds faces when they are first asked for, so that none is done twice."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._qualities: dict[FoundFace, Quality] = {}
        self._probes: dict[FoundFace, Probe] = {}

    def qualities(self, faces: Sequence[FoundFace]) -> list[Quality]:
        if new := [face for face in faces if face not in self._qualities]:
            self._qualities.update(zip(new, self._model.qualities(new), strict=True))
        return [self._qualities[face] for face in faces]

    def usable(self, faces: Sequence[FoundFace]) -> list[FoundFace]:
        """Those of the faces that are fit to be enrolled."""
        qualities = zip(faces, self.qualities(faces), strict=True)
        return [face for face, quality in qualities if quality.fault is None]

    def probes(self, faces: Sequence[FoundFace]) -> list[Probe]:
        if new := [face for face in faces if face not in self._probes]:
            self._probes.update(zip(new, self._model.probes(new, self.qualities(new)), strict=True))
        return [self._probes[face] for face in faces]


def to_decide_on(faces: Sequence[FoundFace], probe_cache: ProbeCache) -> list[FoundFace]:
    """A few usable frames from start to end. No score has a say in the choice."""
    return spread(probe_cache.usable(faces) or faces, MOST_FRAMES)


def to_enroll(
    faces: Sequence[FoundFace], probe_cache: ProbeCache, rule: Rule, name: str
) -> list[FoundFace]:
    """A few good frames of the one who is seen most, as unlike each other as can be."""
    candidates = spread(probe_cache.usable(faces), _CANDIDATES)
    if not candidates:
        best = min(probe_cache.qualities(faces), key=lambda quality: quality.degradation)
        raise PoorPhotoError(f"{name}: no frame can be enrolled: {best.fault}")
    samples = samples_of(probe_cache.probes(candidates))
    pairs = rule.same_person(samples, samples)
    scores = pairs.scores
    typical = int(np.median(scores, axis=1).argmax())
    is_same = pairs.accepted[typical]
    if is_same.mean() <= _MAJORITY:
        raise CrowdError(f"{name}: seems to show several people. Film one, who faces the camera.")

    most_degradation = max(_FAIR_DEGRADATION, samples.degradations[is_same].min())
    (fair,) = np.nonzero(is_same & (samples.degradations <= most_degradation))
    chosen = [fair[scores[typical, fair].argmax()]]
    threshold = pairs.thresholds[typical, typical]
    repeat_score = threshold + _REPEAT_SHARE * (scores[typical, typical] - threshold)
    while len(chosen) < MOST_FRAMES:
        nearest = scores[np.ix_(chosen, fair)].max(axis=0)
        nearest[np.isin(fair, chosen)] = np.inf
        if nearest.min() >= repeat_score:
            break
        chosen.append(fair[nearest.argmin()])
    return [candidates[place] for place in sorted(map(int, chosen))]


def spread[T](items: Sequence[T], most: int) -> list[T]:
    """At most so many of the items, evenly spaced, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most))
    return [items[round(place)] for place in places]


def thinned[T](items: Iterable[T], most: int) -> list[T]:
    """As `spread`, for a stream of unknown length. It never holds more than `most` + 1 items."""
    kept: list[T] = []
    last: list[T] = []
    stride = 1
    for place, item in enumerate(items):
        if place % stride == 0 and len(kept) == most:
            kept, stride = kept[::2], 2 * stride
        if place % stride == 0:
            kept.append(item)
        last = [item] if place % stride else []
    return kept + last
