"""Sparing the detector those frames of a camera, and those parts of them, that have not changed."""

import math
from dataclasses import replace

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.images import Picture
from facespace.images.geometry import resize

# A frame is averaged in square cells, about so many along its longer side. That hides its noise.
_CELLS = 120
# A cell has changed if its mean has moved by more than so many grey levels.
_GREY_LEVELS = 4
# The detector needs to see so many cells around a change.
_CONTEXT = np.ones((7, 7), np.uint8)
# A whole frame is searched after so many seconds, in case somebody holds still: the first while
# there is a face in view, and the second while there is none.
_OCCUPIED_SECONDS, _EMPTY_SECONDS = 0.75, 10.0


class MotionFilter:
    """Follows one camera. Set `has_seen_face` whenever a search of its frames finds one."""

    def __init__(self) -> None:
        self.has_seen_face = False
        self._searched = np.empty((0, 0), np.uint8)  # the cells of the last frame that was searched
        self._whole_at = -math.inf

    def to_search(self, time: float, frame: Picture) -> Picture | None:
        """The frame with its `changes` marked, or None if it needs no search."""
        cells = _cells(frame.pixels)
        pause = _OCCUPIED_SECONDS if self.has_seen_face else _EMPTY_SECONDS
        if time - self._whole_at >= pause or cells.shape != self._searched.shape:
            self._searched, self._whole_at, self.has_seen_face = cells, time, False
            return frame
        is_changed = cv2.absdiff(cells, self._searched) > _GREY_LEVELS
        if not is_changed.any():
            return None
        self._searched = cells
        return replace(frame, changes=cv2.dilate(is_changed.astype(np.uint8), _CONTEXT))


def _cells(pixels: Array) -> Array:
    side = max(1, min(max(pixels.shape) // _CELLS, *pixels.shape))
    rows, columns = (length // side for length in pixels.shape)
    # Shrinking by a whole factor is several times as quick.
    return resize(pixels[: rows * side, : columns * side], columns, rows)
