"""Searching a picture again where the usual search has found no plain face, or small ones."""

import itertools
import threading
from contextlib import nullcontext

import numpy as np

from facespace.arrays import Array
from facespace.images.decode import Picture
from facespace.images.detect import Detector
from facespace.images.geometry import Detection

# Up to this many pixels a side, the usual search sees every face that could be recognised.
_LARGE_SIDE = 2800
# A face under this share of a large photo's longer side needs all the photo's pixels.
_SMALL_SHARE = 0.06
# Nearly all upright faces score above this. YuNet also finds some that lie down, with their
# landmarks in the wrong places, and those score about 0.75.
_PLAIN = 0.85
# Of a video's frames without a plain face, only one in so many is tried in other ways up: before
# any plain face has been seen, and after. Both are odd, since every other frame may be unlit.
_UNSURE_EVERY, _SURE_EVERY = 3, 15


def second_look(
    detector: Detector, picture: Picture, found: list[Detection], *, background: bool
) -> tuple[Picture, list[Detection]]:
    """The faces, given those that were `found` at first, and the picture to cut them from.

    `background` is as in `Detector.find`.
    """
    if _best_score(found) < _PLAIN:
        found = _lying_down(detector, picture, background) or found
    longest = max(picture.size)
    wanted = found if background else found[:1]
    all_are_large = bool(found) and wanted[-1].side >= _SMALL_SHARE * longest
    if longest <= _LARGE_SIDE or all_are_large:
        return picture, found
    full = picture.at_full_size()
    return full, detector.look_closer(full, found, search=background or not found)


class Mounting:
    """Which way up a camera hangs, as learned from its frames. Threads may share one.

    Frames are often empty, so turning each one over and over would cost too much.
    """

    def __init__(self) -> None:
        self._quarters: int | None = None  # the quarter turns that put a frame upright
        self._misses = itertools.count()
        self._learning = threading.Lock()

    def search(
        self, detector: Detector, frame: Picture, *, background: bool
    ) -> tuple[Picture, list[Detection]]:
        """The frame turned upright, and its faces. `background` is as in `Detector.find`."""

        def view(quarters: int) -> tuple[int, Picture, list[Detection]]:
            picture = _turned(frame, quarters) if quarters else frame
            return quarters, picture, detector.find(picture, background=background)

        # Until the way up is known, frames wait for each other, so that none is searched in vain.
        with self._learning if self._quarters is None else nullcontext():
            usual = best = view(self._quarters or 0)
            if _best_score(usual[2]) < _PLAIN:
                is_unsure = self._quarters is None
                is_due = next(self._misses) % (_UNSURE_EVERY if is_unsure else _SURE_EVERY) == 0
                # A doubtful face may be one that lies down, with its landmarks in the wrong places.
                if is_due or (is_unsure and usual[2]):
                    others = [view(quarters) for quarters in range(4) if quarters != usual[0]]
                    best = max(others, key=lambda view: _best_score(view[2]))
            if _best_score(best[2]) < _PLAIN:
                return usual[1:]
            self._quarters = best[0]
            return best[1:]


def _lying_down(detector: Detector, picture: Picture, background: bool) -> list[Detection]:
    """The faces of a photo that lies on its side or its head, with no tag to say so."""
    right, bottom = picture.size[0] - 1, picture.size[1] - 1
    # For each number of quarter turns, the turn and the shift that lead back to the photo.
    ways_back = {1: (1j, right), 3: (-1j, 1j * bottom), 2: (-1, complex(right, bottom))}
    views = []
    for quarters, (turn, shift) in ways_back.items():
        faces = detector.find(_turned(picture, quarters), background=background)
        views.append([face.moved(turn, shift) for face in faces])
    best = max(views, key=_best_score)
    return best if _best_score(best) >= _PLAIN else []


def _best_score(faces: list[Detection]) -> float:
    return max((face.score for face in faces), default=0)


def _turned(picture: Picture, quarters: int) -> Picture:
    pixels = np.ascontiguousarray(np.rot90(picture.pixels, quarters))
    size = picture.size[::-1] if quarters % 2 else picture.size

    def colour() -> Array:
        return np.ascontiguousarray(np.rot90(picture.colour, quarters))

    changes = None if picture.changes is None else np.rot90(picture.changes, quarters)
    return Picture(pixels, size, picture.name, colour, is_frame=picture.is_frame, changes=changes)
