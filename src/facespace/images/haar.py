"""Faces and eyes by the Haar cascades in OpenCV's wheel, which need no download.

The face cascade knows only upright faces and answers only yes or no. So a proposed face is shown
to it at several tilts, and the hits are counted as votes: their number confirms the face, and
their mean gives its place, size and tilt. The eye cascades vote in the same way.
"""

import cmath
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.errors import DetectorError
from facespace.images.geometry import (
    Detection,
    Eyes,
    Frame,
    box_around,
    eye_points,
    eyes_at,
    fit_within,
    placed,
    scale_eyes,
    similarity,
    warp,
)
from facespace.images.pupils import on_pupils

_SEARCH_TILTS = np.radians([0, -22, 22])
_VOTING_TILTS = np.radians([-30, -20, -10, 0, 10, 20, 30])
_FACE_WINDOW = Frame(44, 44, eye_gap=0.26, eye_height=0.43)
_EYE_WINDOW = Frame(88, 56, eye_gap=0.45, eye_height=0.55)
# Where the eyes lie in a hit of the face cascade: x + iy from its centre, in units of its side.
_EYES_IN_HIT = np.array([-0.195 - 0.105j, 0.195 - 0.105j])
# Where the pupil lies in a hit of an eye cascade, in the same units.
_PUPIL_IN_HIT = 0.1j
_MIN_VOTES = 14
# Most upright faces get this many votes. A pattern in a photo that lies on its side gets under 20.
_FULL_VOTES = 28
# A search adds this many pixels on each side, so that it can see a face that fills the image.
_MARGIN = 12


class Haar:
    """One thread's copy of the cascades."""

    search_sides = (128, 400, 1000)
    smallest_face = 22

    def __init__(self) -> None:
        self._face = _cascade("frontalface_alt2")

    @cached_property
    def _eyes(self) -> list[Any]:
        # The cascades are named by the person's own right and left.
        return [_cascade("righteye_2splits"), _cascade("lefteye_2splits")]

    def propose(self, pixels: Array, side: int) -> Iterator[Detection]:
        """Find rough faces, upright ones first, in a copy whose longer side is `side`."""
        small, factors = fit_within(pixels, side)
        small = _stretched(small)
        height, width = small.shape[:2]
        view = Frame(width + 2 * _MARGIN, height + 2 * _MARGIN, eye_gap=0.5, eye_height=0.5)
        # A warp is defined by a pair of eyes. This pair only moves the image inside the margin.
        level = tuple(np.subtract(view.eyes, _MARGIN).tolist())
        for tilt in _SEARCH_TILTS:
            turned = _turned(level, tilt)
            tilted = warp(small, turned, view)
            hits = self._face.detectMultiScale(tilted, scaleFactor=1.15, minNeighbors=2)
            for pair in _points(hits, _EYES_IN_HIT, view, turned):
                eyes = scale_eyes(eyes_at(*pair), factors)
                yield Detection(eyes, box_around(eyes))

    def confirm(self, pixels: Array, rough: Detection) -> Detection | None:
        """The face with exact eyes, or None if it is no face on a closer look."""
        by_tilt = [self._votes(pixels, _turned(rough.eyes, tilt)) for tilt in _VOTING_TILTS]
        votes = np.concatenate(by_tilt)
        if len(votes) < _MIN_VOTES:
            return None
        middle = votes.mean()
        gaps = votes[:, 1] - votes[:, 0]
        half = cmath.rect(np.abs(gaps).mean() / 2, cmath.phase(gaps.sum()))
        eyes = eyes_at(middle - half, middle + half)
        refined = self._on_eyes(pixels, eyes)
        score = min(len(votes) / _FULL_VOTES, 1.0)
        return Detection(on_pupils(pixels, refined), box_around(eyes), score=score)

    def _votes(self, pixels: Array, eyes: Eyes) -> Array:
        """The (n, 2) eyes of every hit near a face that is taken to be upright at `eyes`."""
        window = _stretched(warp(pixels, eyes, _FACE_WINDOW))
        hits = self._face.detectMultiScale(
            window, scaleFactor=1.08, minNeighbors=0, minSize=(23, 23), maxSize=(38, 38)
        )
        return _points(hits, _EYES_IN_HIT, _FACE_WINDOW, eyes)

    def _on_eyes(self, pixels: Array, eyes: Eyes) -> Eyes:
        """Move each eye to the mean of the eye cascade's hits near it."""
        window = _stretched(warp(pixels, eyes, _EYE_WINDOW))
        guesses = eye_points(eyes)
        reach = 0.25 * abs(guesses[1] - guesses[0])
        found = []
        for cascade, guess in zip(self._eyes, guesses, strict=True):
            hits = cascade.detectMultiScale(
                window, scaleFactor=1.1, minNeighbors=0, minSize=(20, 20), maxSize=(32, 32)
            )
            votes = _points(hits, np.array([_PUPIL_IN_HIT]), _EYE_WINDOW, eyes).ravel()
            near = votes[np.abs(votes - guess) < reach]
            # The guess counts as two votes, so one stray hit cannot move the eye far.
            found.append(np.mean([guess, guess, *near]))
        return eyes_at(*found)


def _points(hits: Any, within: Array, frame: Frame, eyes: Eyes) -> Array:
    """Map k places `within` each of n hits back to the image, as (n, k) points x + iy.

    The hits were found in the view that `warp` made from `frame` and `eyes`.
    """
    # The cascade returns its hits in no fixed order, so they are sorted.
    boxes = np.unique(np.reshape(hits, (-1, 4)), axis=0)
    x, y, side, _ = boxes.T[..., None]
    centres = x + 1j * y + (side - 1) * (0.5 + 0.5j)
    scale, shift = similarity(frame, eyes)
    return scale * (centres + side * within) + shift


def _turned(eyes: Eyes, angle: float) -> Eyes:
    """The eyes turned about their midpoint by `angle`, in radians."""
    half = complex(math.cos(angle), math.sin(angle)) / 2
    return placed(eyes, -half, half)


def _stretched(pixels: Array) -> Array:
    """Lift the shadows and stretch the image to full contrast.

    The cascade skips windows whose deviation is under ten grey levels.
    """
    roots = np.sqrt(pixels, dtype=np.float32)
    return cv2.normalize(roots, roots, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def has_cascades() -> bool:
    """Whether the installed OpenCV has them. Only its contrib wheels do."""
    return hasattr(cv2, "CascadeClassifier") and _path_of("frontalface_alt2").is_file()


def _path_of(cascade: str) -> Path:
    return Path(cv2.__file__).parent / "data" / f"haarcascade_{cascade}.xml"


def _cascade(name: str) -> Any:
    """Load one of the cascades that come with OpenCV."""
    if not has_cascades():
        raise DetectorError(
            "This OpenCV has no Haar cascades. Leave out `detector` to use YuNet, or install "
            "opencv-contrib-python-headless in this OpenCV's place."
        )
    return cv2.CascadeClassifier(str(_path_of(name)))
