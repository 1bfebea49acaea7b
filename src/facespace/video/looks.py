"""Finding the subject in a short video, and choosing the few frames that are worth embedding."""

from collections.abc import Sequence

import numpy as np

from facespace.arrays import Array
from facespace.errors import CrowdError, NoFaceError, PoorPhotoError
from facespace.images import FaceFinder, FoundFace, Picture
from facespace.model.model import Model
from facespace.parallel import parallel_stream
from facespace.video.video import Video

# A decision rests on at most so many frames, and an enrolment keeps as many.
MOST_LOOKS = 5
_RATE, _LONGEST_SIDE = 5, 1024
_LONGEST_SECONDS, _CAMERA_SECONDS = 30, 3
# An enrolment chooses among so many frames, of which more than this share must show one person.
_CANDIDATES, _MAJORITY = 16, 0.6
# Frames with a doubt over this are enrolled only if there are no better ones.
_FAIR_DOUBT = 0.35
# A frame adds nothing if its score against a chosen one is this far from the threshold to perfect.
_SAME_LOOK = 0.95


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


def to_decide_on(faces: Sequence[FoundFace], model: Model) -> list[FoundFace]:
    """A few usable frames from start to end. No score has a say in the choice."""
    faults, _ = _assess(faces, model)
    usable = [face for face, fault in zip(faces, faults, strict=True) if fault is None] or faces
    return [usable[place] for place in evenly(len(usable), MOST_LOOKS)]


def to_enroll(faces: Sequence[FoundFace], model: Model, name: str) -> list[Picture]:
    """A few good frames of the one who is seen most, as unlike each other as can be."""
    faults, doubts = _assess(faces, model)
    usable = np.flatnonzero([fault is None for fault in faults])
    if not len(usable):
        raise PoorPhotoError(f"{name}: no frame can be enrolled: {faults[doubts.argmin()]}")
    places = usable[evenly(len(usable), _CANDIDATES)]
    probes = model.probes([faces[place] for place in places])
    scores = model.chain.matcher.each_against_each(np.stack([p.embedding for p in probes]))
    threshold = model.calibration.threshold(model.calibration.far)
    typical = int(np.median(scores, axis=1).argmax())
    is_same = scores[typical] >= threshold
    if is_same.mean() <= _MAJORITY:
        raise CrowdError(f"{name}: seems to show several people. Film one, who faces the camera.")

    doubts = doubts[places]
    (fair,) = np.nonzero(is_same & (doubts <= max(_FAIR_DOUBT, doubts[is_same].min())))
    chosen = [fair[scores[typical, fair].argmax()]]
    same_look = threshold + _SAME_LOOK * (scores[typical, typical] - threshold)
    while len(chosen) < MOST_LOOKS:
        nearest = scores[np.ix_(chosen, fair)].max(axis=0)
        nearest[np.isin(fair, chosen)] = np.inf
        if nearest.min() >= same_look:
            break
        chosen.append(fair[nearest.argmin()])
    return [faces[place].picture for place in places[sorted(chosen)]]


def evenly(count: int, most: int) -> list[int]:
    """At most so many of the places from 0 to `count` - 1, with the first and the last."""
    return [round(place) for place in np.linspace(0, count - 1, min(count, most))]


def _assess(faces: Sequence[FoundFace], model: Model) -> tuple[list[str | None], Array]:
    return model.judge.assess(np.stack([model.judge.cut(face) for face in faces]))
