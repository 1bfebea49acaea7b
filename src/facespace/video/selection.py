"""Finding the subject in a short video, and choosing the few frames that are worth embedding."""

from collections.abc import Sequence

import numpy as np

from facespace.decision.rule import Rule
from facespace.errors import CrowdError, NoFaceError, PoorPhotoError
from facespace.images import FaceFinder, FoundFace, Picture
from facespace.model.model import Model, Probe, samples_of
from facespace.parallel import parallel_stream
from facespace.video.video import Video

# A decision rests on at most so many frames, and an enrolment keeps as many.
MOST_FRAMES = 5
_RATE, _LONGEST_SIDE = 5, 1024
_LONGEST_SECONDS, _CAMERA_SECONDS = 30, 3
# An enrolment embeds this many frames, and chooses among them.
_CANDIDATES = 16
# More than this share of them must show one person.
_MAJORITY = 0.6
# Frames with a degradation over this are enrolled only if there are no better ones.
_FAIR_DEGRADATION = 0.35
# A frame that nearly repeats a chosen one is not enrolled. On a scale from the threshold (0) to a
# frame's score against itself (1), a repeat scores at least this.
_REPEAT_SHARE = 0.95


def pictures_of(video: Video, seconds: float | None = None) -> list[Picture]:
    """The frames of a short video. A camera is read for so many `seconds`, unless it says."""
    if video.is_camera:
        seconds = video.seconds or seconds or _CAMERA_SECONDS
    seconds = min(seconds, _LONGEST_SECONDS) if video.is_camera and seconds else _LONGEST_SECONDS
    pictures = [picture for _, picture in video.frames(_RATE, _LONGEST_SIDE, seconds)]
    if not pictures:
        raise NoFaceError(f"{video.name}: there is not one frame.")
    return pictures


def subjects_in(pictures: Sequence[Picture], finder: FaceFinder, name: str) -> list[FoundFace]:
    """The subject of each frame that has one. If none has, that is an error."""

    def find(picture: Picture) -> FoundFace | bool:
        """The face, or else whether there was a crowd."""
        try:
            return finder.subject(picture)
        except NoFaceError as error:
            return isinstance(error, CrowdError)

    found = list(parallel_stream(find, pictures))
    if faces := [face for face in found if isinstance(face, FoundFace)]:
        return faces
    if any(found):
        raise CrowdError(f"{name}: no frame shows one person alone. Step up one at a time.")
    raise NoFaceError(f"{name}: no frame shows a face. Move closer, and face the camera.")


def to_decide_on(faces: Sequence[FoundFace], model: Model) -> list[Probe]:
    """A few usable frames from start to end, embedded. No score has a say in the choice."""
    qualities = model.qualities(faces)
    usable = [place for place, quality in enumerate(qualities) if quality.fault is None]
    usable = usable or list(range(len(faces)))
    places = [usable[place] for place in evenly(len(usable), MOST_FRAMES)]
    return model.probes([faces[place] for place in places], [qualities[place] for place in places])


def to_enroll(
    faces: Sequence[FoundFace], model: Model, rule: Rule, name: str
) -> list[tuple[FoundFace, Probe]]:
    """A few good frames of the one who is seen most, as unlike each other as can be."""
    qualities = model.qualities(faces)
    usable = [place for place, quality in enumerate(qualities) if quality.fault is None]
    if not usable:
        best = min(qualities, key=lambda quality: quality.degradation)
        raise PoorPhotoError(f"{name}: no frame can be enrolled: {best.fault}")
    places = [usable[place] for place in evenly(len(usable), _CANDIDATES)]
    candidates = [faces[place] for place in places]
    probes = model.probes(candidates, [qualities[place] for place in places])
    samples = samples_of(probes)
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
    return [(candidates[place], probes[place]) for place in sorted(map(int, chosen))]


def evenly(count: int, most: int) -> list[int]:
    """At most `most` evenly spaced indices below `count`, with the first and the last."""
    return [round(place) for place in np.linspace(0, count - 1, min(count, most))]
