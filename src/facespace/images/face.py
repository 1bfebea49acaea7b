"""A face that has been found in a picture, from which each embedder cuts its own crop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facespace.arrays import Array
from facespace.images.decode import Picture
from facespace.images.geometry import (
    TYPICAL_LANDMARKS,
    Box,
    Detection,
    Eyes,
    Frame,
    box_around,
    eye_points,
    eyes_at,
    resize,
    scale_eyes,
    scale_points,
    typical_landmarks,
    warp,
)

# Where the eyes are in a typical ready crop, as shares of its width and height.
_EYES_IN_A_CROP = (0.3, 0.4, 0.7, 0.4)
# A close-up reaches this share of a face's size beyond its box, and so shows little but the head.
_CLOSE_UP_MARGIN = 0.4


@dataclass(frozen=True, eq=False)
class FoundFace:
    """One face in a picture. All coordinates are in pixels of the upright original.

    `landmarks` are five points x + iy: the eyes, the tip of the nose and the corners of the mouth.
    Where no detector saw them, they are those of a typical face in the same place. A ready crop
    has no `eyes`, since it is used as it is.
    """

    picture: Picture
    box: Box
    eyes: Eyes | None
    landmarks: Array
    is_in_crowd: bool = False  # whether only its place in the middle makes it the subject

    @classmethod
    def detected(cls, picture: Picture, detection: Detection) -> Self:
        """The face that a detector found."""
        landmarks = np.array(detection.landmarks or typical_landmarks(detection.eyes))
        return cls(picture, detection.box, detection.eyes, landmarks)

    @classmethod
    def at_eyes(cls, picture: Picture, eyes: Eyes) -> Self:
        """The face whose eyes the user gave."""
        return cls(picture, box_around(eyes), eyes, typical_landmarks(eyes))

    @classmethod
    def ready_crop(cls, picture: Picture, landmarks: Sequence[complex] = ()) -> Self:
        """A picture that is nothing but a face. `landmarks` are shares of its width and height."""
        box = 0, 0, *picture.size
        if landmarks:
            shares, (width, height) = np.array(landmarks), picture.size
            return cls(picture, box, None, width * shares.real + 1j * height * shares.imag)
        x1, y1, x2, y2 = np.multiply(_EYES_IN_A_CROP, np.tile(picture.size, 2)).tolist()
        return cls(picture, box, None, typical_landmarks((x1, y1, x2, y2)))

    @property
    def side(self) -> float:
        """The face's size in pixels."""
        return math.sqrt(self.box[2] * self.box[3])

    @property
    def turn(self) -> float:
        """How far the nose lies to the right of the face's middle line, in eye distances."""
        left_eye, right_eye, nose, *mouth = self.landmarks
        top, bottom = (left_eye + right_eye) / 2, sum(mouth) / 2
        # Dividing by the middle line turns it onto the real axis.
        aside = -((nose - top) / (bottom - top)).imag
        # The eyes draw together as a head turns, so their distance is taken from the face's height.
        return float(aside * TYPICAL_LANDMARKS[-1].imag)

    def close_up(self) -> FoundFace:
        """The same face in a picture of its head alone, which takes little memory."""
        if self.eyes is None:
            return self
        whole, factors = self.picture, 1 / self.picture.reduction
        corner, size = np.reshape(self.box, (2, 2)) * factors
        margin = _CLOSE_UP_MARGIN * self.side * factors
        left, top = np.maximum(corner - margin, 0).astype(int).tolist()
        right, bottom = (corner + size + margin).astype(int).tolist()
        grey, colour = (
            each[top:bottom, left:right].copy() for each in (whole.pixels, whole.colour)
        )
        picture = Picture(grey, grey.shape[::-1], whole.name, lambda: colour, is_frame=True)
        origin = complex(left, top)
        eyes = eyes_at(*(scale_points(np.array(eye_points(self.eyes)), factors) - origin))
        box = corner[0] - left, corner[1] - top, size[0], size[1]
        return FoundFace(picture, box, eyes, scale_points(self.landmarks, factors) - origin)

    def crop(self, frame: Frame, *, colour: bool = False) -> Array:
        """The face aligned by its eyes, as uint8 of the frame's size. A ready crop is resized."""
        pixels = self.picture.colour if colour else self.picture.pixels
        if self.eyes is None:
            return resize(pixels, frame.width, frame.height)
        return warp(pixels, scale_eyes(self.eyes, 1 / self.picture.reduction), frame)

    def crop_at(self, targets: Array, side: int, *, smeared: bool = False) -> Array:
        """The face in colour, (side, side, 3) uint8, with its landmarks nearest to `targets`.

        Face networks are trained on such crops, which are black outside the photo. Models of
        formats 1 and 2 have `smeared` ones, as the method's key network_crop explains.
        """
        landmarks = scale_points(self.landmarks, 1 / self.picture.reduction)
        # The similarity z -> az + b leads from the crop to the photo.
        if smeared:
            a = _fitted_factor(targets, landmarks)
        else:
            a = 1 / _fitted_factor(landmarks, targets)
        b = landmarks.mean() - a * targets.mean()
        # Any frame of this size will do, since the warp is told where its eyes land.
        frame = Frame(side, side, eye_gap=0.5, eye_height=0.5)
        left, right = eye_points(frame.eyes)
        eyes = eyes_at(a * left + b, a * right + b)
        return warp(self.picture.colour, eyes, frame, black_outside=not smeared)


def _fitted_factor(points: Array, targets: Array) -> complex:
    """The a of the similarity z -> az + b that takes the points nearest to the targets."""
    centred = points - points.mean()
    return complex(np.vdot(centred, targets) / np.vdot(centred, centred))
