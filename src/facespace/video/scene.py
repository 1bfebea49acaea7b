"""Finding the subject of a video: whoever comes nearest to the camera, and never a picture."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from facespace import limits
from facespace.arrays import Array, unit_rows
from facespace.decision.rule import Rule
from facespace.errors import CrowdError, NoFaceError
from facespace.images import Box, FaceFinder, FoundFace, Picture
from facespace.images.detect import RIVAL_SIZE
from facespace.images.geometry import box_centre
from facespace.model.model import samples_of
from facespace.parallel import parallel_stream
from facespace.video.moves import is_facing
from facespace.video.selection import ProbeCache, spread

# A decision rests on at most so many frames that show something new.
_MOST_FRAMES = 150
# A frame is new until each of its faces has been seen unchanged this many times.
_REPEATS = 2
# A face is unchanged if the pixels in its box correlate so well with the earlier ones. A shift of
# a hundredth of its width is a change.
_UNCHANGED, _PATCH_SIDE = 0.97, 32
# So many faces are embedded to see whether somebody else was there.
_MOST_OTHERS = 16


@dataclass(eq=False)
class _Still:
    """A face as it was first seen, and the `count` of frames that have shown it unchanged.

    A living face changes from frame to frame, and a portrait on the wall does not.
    """

    box: Box
    patch: Array
    first_frame: int
    count: int = 0


@dataclass
class Scene:
    """The faces in the frames of the video of this `name`, the largest first in each."""

    name: str
    frames: list[list[FoundFace]] = field(default_factory=list)
    is_whole: bool = True  # False if reading stopped at a limit
    _stills: dict[FoundFace, _Still] = field(default_factory=dict)

    @classmethod
    def read(
        cls, pictures: Iterable[Picture], finder: FaceFinder, name: str, *, every: bool = False
    ) -> Scene:
        """Search the frames. Unless `every` one is wanted, those that show nothing new are dropped.

        So a visitor is found however long the room was empty, or showed only a portrait.
        """

        def find(picture: Picture) -> list[FoundFace] | NoFaceError:
            try:
                return finder.everyone(picture)
            except NoFaceError as error:
                return error.with_traceback(None)

        scene, count, found = cls(name), 0, None
        pictures = iter(pictures)
        searched = itertools.islice(pictures, limits.MAX_VIDEO_FRAMES)
        for found in parallel_stream(find, searched):
            count += 1
            if isinstance(found, NoFaceError):
                continue
            if len(scene.frames) == _MOST_FRAMES:
                scene.is_whole = False
                break
            # Ready crops are all in one place, so none can be told for a picture.
            if every or finder.mode == "none" or scene._note_changes(found):
                scene.frames.append(found)
        scene.is_whole = scene.is_whole and next(pictures, None) is None
        if scene.frames:
            return scene
        if count == 1 and isinstance(found, NoFaceError):
            raise found
        if not scene.is_whole:
            raise NoFaceError(
                f"{name}: its first {count:,} frames show no face, and a decision searches no "
                "more. Trim it to the visit, or use `watch`."
            )
        cause = "no frame shows a face" if count else "there is not one frame"
        raise NoFaceError(f"{name}: {cause}. Move closer, and face the camera.")

    def subject(self) -> list[FoundFace]:
        """The nearest person's face, in each frame that has no other of about its size."""
        near_side = self._near_side
        faces = [
            first
            for first, *others in self.frames
            if first.side >= near_side
            and not any(other.side >= RIVAL_SIZE * first.side for other in others)
        ]
        if not faces:
            raise CrowdError(f"{self.name}: shows nobody alone in front. Step up one at a time.")
        return faces

    def require_no_other(
        self, chosen: Sequence[FoundFace], probe_cache: ProbeCache, rule: Rule
    ) -> None:
        """Raise `CrowdError` if somebody else than the `chosen` frames show may be the visitor."""
        if not self._stills:  # a challenge's frames and ready crops are not checked for portraits
            return
        commonest, count = Counter(self._stills[face] for face in chosen).most_common(1)[0]
        is_still = commonest.count > 1 and count > len(chosen) / 2
        if is_still and not self.is_whole:
            raise CrowdError(
                f"{self.name}: the face at its start never moves, as in a picture, and a decision "
                "reads no further. Trim it to the visit, or use `watch`."
            )
        if is_still:
            # The subject may be a picture, so anybody else who was seen at all casts doubt.
            others = [face for face in self._visitors() if self._stills[face] is not commonest]
            others, allowed = spread(others, _MOST_OTHERS), 0
        else:
            # A blurred or turned frame of the subject may match nobody. Such frames are left out,
            # and one mismatch is allowed among the rest.
            others = [face for face in self._rivals() if is_facing(face)]
            others, allowed = probe_cache.usable(spread(others, _MOST_OTHERS)), 1
        if others and _strangers(chosen, others, probe_cache, rule) > allowed:
            raise CrowdError(
                f"{self.name}: shows several people, or a person and a portrait, and it is not "
                "clear who came to the camera. Step up closer, and one at a time."
            )

    @property
    def _near_side(self) -> float:
        """Smaller faces than this are in the background."""
        return RIVAL_SIZE * max(frame[0].side for frame in self.frames)

    def _visitors(self) -> list[FoundFace]:
        """All faces but those that have been unchanged in the background from the start."""
        near_side = self._near_side
        return [
            face
            for face in itertools.chain.from_iterable(self.frames)
            if face.side >= near_side
            or self._stills[face].count == 1
            or self._stills[face].first_frame > 0
        ]

    def _rivals(self) -> list[FoundFace]:
        """The faces that are near, or that move and are the nearest in their frame."""
        near_side = self._near_side
        return [
            face
            for frame in self.frames
            for face in frame
            if face.side >= near_side or (face is frame[0] and self._stills[face].count == 1)
        ]

    def _note_changes(self, faces: Sequence[FoundFace]) -> bool:
        """Note which of a frame's faces are unchanged, and say whether any is new."""
        known = list(dict.fromkeys(self._stills.values()))
        stills = {face: _still_of(face, known, len(self.frames)) for face in faces}
        for still in stills.values():
            still.count += 1
        is_new = any(still.count <= _REPEATS for still in stills.values())
        if is_new:
            self._stills |= stills
        return is_new


def _still_of(face: FoundFace, known: Sequence[_Still], frame: int) -> _Still:
    """The earlier face that this one repeats in the very same place, or else a new one."""
    centre = box_centre(face.box)
    nearby = [still for still in known if abs(box_centre(still.box) - centre) < face.side / 8]
    # To save time, only the few that were seen most often, or else last, are compared.
    for still in heapq.nlargest(4, nearby, key=lambda still: (still.count, still.first_frame)):
        if still.patch @ _patch(face.picture, still.box) >= _UNCHANGED:
            return still
    return _Still(face.box, _patch(face.picture, face.box), frame)


def _patch(picture: Picture, box: Box) -> Array:
    """The detail inside a box, without its shading, as a vector of length 1."""
    x, y, width, height = np.divide(box, np.tile(picture.reduction, 2)).tolist()
    size = max(1, round(width)), max(1, round(height))
    inside = cv2.getRectSubPix(picture.pixels, size, (x + width / 2, y + height / 2))
    small = cv2.resize(inside.astype(np.float32), (_PATCH_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return unit_rows((small - cv2.GaussianBlur(small, (0, 0), 2)).ravel())


def _strangers(
    chosen: Sequence[FoundFace], others: Sequence[FoundFace], probe_cache: ProbeCache, rule: Rule
) -> int:
    """How many of the `others` are not the person whom most of the `chosen` frames show."""
    own = samples_of(probe_cache.probes(chosen))
    among = rule.same_person(own, own)
    typical = np.median(among.scores, axis=1).argmax()
    (same,) = np.nonzero(among.accepted[typical] | (np.arange(len(own)) == typical))
    matches = rule.same_person(samples_of(probe_cache.probes(others)), own.take(same)).accepted
    return int((~matches.any(axis=1)).sum())
