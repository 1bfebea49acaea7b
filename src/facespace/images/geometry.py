"""Eyes, boxes and the warp that puts a face in a frame. Pixel centres are whole numbers."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.errors import RequestError

# (x1, y1, x2, y2), with eye 1 on the image's left.
type Eyes = tuple[float, float, float, float]
# (x, y, width, height), from the image's top left corner.
type Box = tuple[float, float, float, float]

# The eyes, the tip of the nose and the corners of the mouth, each pair from the image's left.
# They are points x + iy, in units of the eye distance and from the middle of the eyes.
TYPICAL_LANDMARKS = np.array([-0.5, 0.5, 0.572j, -0.414 + 1.155j, 0.414 + 1.155j])

_LEAST_EYE_DISTANCE = 2.0


@dataclass(frozen=True)
class Frame:
    """The size of an aligned face, and where its eyes lie.

    `eye_gap` is their distance as a fraction of the width, and `eye_height` their depth below
    the top edge as a fraction of the height.
    """

    width: int
    height: int
    eye_gap: float
    eye_height: float

    @property
    def eyes(self) -> Eyes:
        """The eyes in the frame's own pixels."""
        middle, half = (self.width - 1) / 2, self.eye_gap * self.width / 2
        row = self.eye_height * self.height - 0.5
        return middle - half, row, middle + half, row


@dataclass(frozen=True)
class Detection:
    """A face that a detector found.

    The `score`, from 0 to 1, says how plainly it is a face. Only YuNet gives `landmarks`, as five
    points x + iy.
    """

    eyes: Eyes
    box: Box
    landmarks: tuple[complex, ...] = ()
    score: float = 1.0

    @property
    def side(self) -> float:
        """The face's size in pixels. Unlike the eye distance, it hardly changes as a head turns."""
        return math.sqrt(self.box[2] * self.box[3])

    def overlaps(self, other: Detection) -> bool:
        """Whether the two are one face: either's centre lies well inside the other."""
        distance = abs(box_centre(self.box) - box_centre(other.box))
        return distance < 0.4 * max(self.side, other.side)

    def scaled(self, factors: Array) -> Detection:
        """The same face in a copy of the image resized by `factors`, along x and y."""
        x, y, width, height = (np.tile(factors, 2) * self.box).tolist()
        landmarks = tuple(scale_points(np.array(self.landmarks), factors).tolist())
        eyes = scale_eyes(self.eyes, factors)
        return replace(self, eyes=eyes, box=(x, y, width, height), landmarks=landmarks)

    def moved(self, turn: complex, shift: complex) -> Detection:
        """The same face where each point z has gone to `turn` · z + `shift`, by quarter turns."""
        eyes = eyes_at(*(turn * eye + shift for eye in eye_points(self.eyes)))
        landmarks = tuple(turn * point + shift for point in self.landmarks)
        # A box is measured from the image's corner, which is half a pixel before the first centre.
        centre = turn * (box_centre(self.box) - (0.5 + 0.5j)) + shift + (0.5 + 0.5j)
        width, height = self.box[2:] if turn.real else self.box[:1:-1]
        box = centre.real - width / 2, centre.imag - height / 2, width, height
        return replace(self, eyes=eyes, box=box, landmarks=landmarks)


def checked_eyes(points: Any, image_size: tuple[int, int] | None = None) -> Eyes:
    """Four numbers, or two pairs, as the eyes of a face in an image of this (width, height)."""
    try:
        numbers = [*points[0], *points[1]] if len(points) == 2 else points
        x1, y1, x2, y2 = map(float, numbers)
    except (TypeError, ValueError) as error:
        raise RequestError("The eyes must be four numbers: x1, y1, x2, y2.") from error
    shown = f"The eyes ({x1:g}, {y1:g}) and ({x2:g}, {y2:g})"
    if not np.isfinite([x1, y1, x2, y2]).all():
        raise RequestError(f"{shown} must be finite.")
    if image_size is not None:
        width, height = image_size
        if min(x1, y1, x2, y2) < -0.5 or max(x1, x2) > width or max(y1, y2) > height:
            raise RequestError(
                f"{shown} lie outside the image of {width}x{height}. "
                "Were they marked on another copy?"
            )
    if math.hypot(x2 - x1, y2 - y1) < _LEAST_EYE_DISTANCE:
        raise RequestError(f"{shown} are under 2 pixels apart. Give them in pixels, or not at all.")
    # A face may lie on its side, but one that would be upside down has its eyes in the wrong order.
    if x1 - x2 > abs(y1 - y2):
        raise RequestError(f"{shown} are swapped: eye 1 is the one on the image's left.")
    return x1, y1, x2, y2


def box_centre(box: Box) -> complex:
    """The middle of a box, as x + iy."""
    x, y, width, height = box
    return complex(x + width / 2, y + height / 2)


def scale_points(points: Array, factors: Array) -> Array:
    """The same points x + iy in a copy of the image resized by `factors`, along x and y."""
    x = (points.real + 0.5) * factors[0] - 0.5
    y = (points.imag + 0.5) * factors[1] - 0.5
    return x + 1j * y


def scale_eyes(eyes: Eyes, factors: Array) -> Eyes:
    """The same eyes in a copy of the image resized by `factors`, along x and y."""
    return eyes_at(*scale_points(np.array(eye_points(eyes)), factors))


def typical_landmarks(eyes: Eyes) -> Array:
    """The five landmarks, as x + iy, of a typical face with these eyes."""
    left, right = eye_points(eyes)
    return (left + right) / 2 + TYPICAL_LANDMARKS * (right - left)


def eye_points(eyes: Eyes) -> tuple[complex, complex]:
    """The eyes as x + iy, in which a similarity is z -> az + b."""
    return complex(eyes[0], eyes[1]), complex(eyes[2], eyes[3])


def eyes_at(first: complex, second: complex) -> Eyes:
    """The inverse of `eye_points`."""
    return float(first.real), float(first.imag), float(second.real), float(second.imag)


def placed(eyes: Eyes, first: complex, second: complex) -> Eyes:
    """Other eyes, given in the coordinates in which `eyes` are at -0.5 and 0.5."""
    left, right = eye_points(eyes)
    middle = (left + right) / 2
    return eyes_at(middle + first * (right - left), middle + second * (right - left))


def similarity(frame: Frame, eyes: Eyes) -> tuple[complex, complex]:
    """(a, b) such that the frame's point z shows the image's point az + b."""
    (first, second), (left, right) = eye_points(eyes), eye_points(frame.eyes)
    a = (second - first) / (right - left)
    return a, first - a * left


def box_around(eyes: Eyes) -> Box:
    """The upright box, from brow to chin, of a typical face with these eyes."""
    first, second = eye_points(eyes)
    gap = abs(second - first)
    centre = (first + second) / 2 + 0.3j * (second - first) + (0.5 + 0.5j)
    return centre.real - 1.05 * gap, centre.imag - 1.4 * gap, 2.1 * gap, 2.8 * gap


def warp(pixels: Array, eyes: Eyes, frame: Frame, *, black_outside: bool = False) -> Array:
    """The face with these eyes, in grey or in colour as `pixels` are, at the frame's size.

    The image's border is continued outwards, unless there is to be `black_outside` it. When
    shrinking, each output pixel is the mean of the area that it covers.
    """
    a, b = similarity(frame, eyes)
    # A much larger face is first shrunk by a whole factor, which is quick.
    factor = min(int(abs(a) / 2), *pixels.shape[:2])
    if factor > 1:
        corners = a * np.array([0, 1, 1j, 1 + 1j]) * max(frame.width, frame.height) + b
        pixels, origin = _reduced_part(pixels, corners, factor)
        a, b = a / factor, (b - origin + (0.5 + 0.5j)) / factor - (0.5 + 0.5j)
    # What is left to shrink is done by taking several samples for each output pixel.
    samples = min(4, max(1, math.ceil(abs(a) - 0.2)))
    a, b = a / samples, b + a * (0.5 + 0.5j) * (1 / samples - 1)
    fine = cv2.warpAffine(
        pixels,
        np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]]),
        (frame.width * samples, frame.height * samples),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_CONSTANT if black_outside else cv2.BORDER_REPLICATE,
    )
    return resize(fine, frame.width, frame.height)


def resize(pixels: Array, width: int, height: int) -> Array:
    """The whole image at another size: by area when shrinking, bilinear when enlarging."""
    enlarging = width >= pixels.shape[1] and height >= pixels.shape[0]
    method = cv2.INTER_LINEAR if enlarging else cv2.INTER_AREA
    return cv2.resize(pixels, (width, height), interpolation=method)


def fit_within(pixels: Array, side: int) -> tuple[Array, Array]:
    """A copy whose longer side is `side`, and the factors along x and y that lead back."""
    size = np.array(pixels.shape[::-1])
    fitted = np.maximum(1, np.rint(size * side / size.max())).astype(int)
    return resize(pixels, *fitted.tolist()), size / fitted


def _reduced_part(pixels: Array, corners: Array, factor: int) -> tuple[Array, complex]:
    """The part of the image around `corners`, shrunk by a whole factor, and where it starts."""
    bounds = []
    for values, length in ((corners.real, pixels.shape[1]), (corners.imag, pixels.shape[0])):
        cells = length // factor
        start = min(max(int(values.min() / factor) - 3, 0), cells - 1)
        bounds.append((start, min(max(int(values.max() / factor) + 4, start + 1), cells)))
    (left, right), (top, bottom) = bounds
    part = pixels[top * factor : bottom * factor, left * factor : right * factor]
    return resize(part, right - left, bottom - top), complex(left, top) * factor
