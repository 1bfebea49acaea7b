"""Following faces from frame to frame, while embedding as few of them as will do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from facespace.arrays import Array, unit_rows
from facespace.decision.rule import Rule
from facespace.images import FoundFace, Frame
from facespace.images.geometry import box_centre
from facespace.model.model import Model, Probe, samples_of
from facespace.video.selection import MOST_FRAMES

# A visit is over once its face has not been seen for this long.
GAP_SECONDS = 2.0
# A face that looks unchanged is still embedded again after this many seconds.
_LATER_SECONDS = 1.0
# A decision needs a few good frames. Until a track has them, the pause is shorter.
_FEW_FRAMES, _EARLY_SECONDS = 3, 0.4
_THUMBNAIL = Frame(40, 48, eye_gap=0.45, eye_height=0.4)
# Two thumbnails with this correlation show the same face, unchanged.
_UNCHANGED = 0.85
# With this correlation they probably show the same face.
_SIMILAR = 0.6


@dataclass(eq=False)
class Track:
    """One face, from its coming to its going. It takes the same memory however long that is."""

    start: float
    end: float
    face: FoundFace  # where it was last seen
    frames: int = 0
    best_frames: list[tuple[FoundFace, Probe]] = field(default_factory=list)
    # These three are of the frame that was embedded last.
    embedded_at: float = 0.0
    probe: Probe = field(init=False)
    thumbnail: Array = field(init=False)

    def see(self, time: float, face: FoundFace) -> None:
        self.end, self.face = time, face
        self.frames += 1

    def keep(self, time: float, face: FoundFace, probe: Probe, thumbnail: Array) -> None:
        """Note an embedded frame, and keep it if it is among the best few."""
        self.embedded_at, self.probe, self.thumbnail = time, probe, thumbnail
        self.best_frames.append((face.close_up(), probe))
        self.best_frames.sort(key=lambda frame: round(frame[1].degradation, 1))
        del self.best_frames[MOST_FRAMES:]

    def is_due(self, time: float) -> bool:
        good = sum(probe.fault is None for _, probe in self.best_frames)
        pause = _EARLY_SECONDS if good < _FEW_FRAMES else _LATER_SECONDS
        return time - self.embedded_at >= pause


class Tracker:
    """Sorts the faces of successive frames into tracks. The `rule` says which are one person."""

    def __init__(self, model: Model, rule: Rule) -> None:
        self.model, self._rule = model, rule
        self.tracks: list[Track] = []

    def ended(self, time: float) -> list[Track]:
        """Take out the tracks that are over by this time."""
        over = [track for track in self.tracks if time - track.end > GAP_SECONDS]
        self.tracks = [track for track in self.tracks if track not in over]
        return over

    def update(self, time: float, faces: Sequence[FoundFace]) -> None:
        """Take in the faces of the next frame."""
        free, changed = list(self.tracks), []
        for face in faces:
            thumbnail = _thumbnail(face)
            track, correlation = _in_same_place(free, face, thumbnail)
            # Somebody else may step into the same place, so the place alone is not enough.
            if track and correlation >= _UNCHANGED and not track.is_due(time):
                free.remove(track)
                track.see(time, face)
            else:
                changed.append((face, thumbnail))
        if not changed:
            return
        probes = self.model.probes([face for face, _ in changed])
        for (face, thumbnail), probe in zip(changed, probes, strict=True):
            track = self._of_same_person(free, probe)
            if track is None and probe.fault:
                # A turned or blurred face matches nobody, and would start a visit of its own.
                track, correlation = _in_same_place(free, face, thumbnail)
                track = track if correlation >= _SIMILAR else None
            track = track or Track(time, time, face)
            track.see(time, face)
            track.keep(time, face, probe, thumbnail)
            if track in free:
                free.remove(track)
            else:
                self.tracks.append(track)

    def _of_same_person(self, tracks: Sequence[Track], probe: Probe) -> Track | None:
        best, best_score = None, -np.inf
        for track in tracks:
            known = samples_of([track.probe, track.best_frames[0][1]])
            found = self._rule.same_person(samples_of([probe]), known)
            if found.accepted.any() and found.scores.max() >= best_score:
                best, best_score = track, found.scores.max()
        return best


def _in_same_place(
    tracks: Sequence[Track], face: FoundFace, thumbnail: Array
) -> tuple[Track | None, float]:
    """The most alike of the tracks that were last seen about here, and its correlation."""
    centre = box_centre(face.box)
    near = [track for track in tracks if abs(box_centre(track.face.box) - centre) < face.side]
    found = [(track, float(track.thumbnail @ thumbnail)) for track in near]
    return max(found, key=lambda pair: pair[1], default=(None, 0.0))


def _thumbnail(face: FoundFace) -> Array:
    """The face's detail without its shading, as a vector of length 1."""
    small = face.crop(_THUMBNAIL).astype(np.float32)
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 2)
    return unit_rows(detail.ravel())
