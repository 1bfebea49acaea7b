"""Searching a photo again where the usual search has found no plain face, or small ones."""

import numpy as np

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
    return Picture(pixels, size, picture.name, lambda: np.rot90(picture.colour, quarters))
