"""How a face has moved between two frames, and whether it did so as a solid head would.

Both frames are warped so that their eyes and mouth coincide. That undoes any move of a flat
picture. What is left is parallax: the nose, which is nearer, goes with a turn, and the sides of
the head go against it. Points and moves are complex numbers x + iy.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.images import FoundFace
from facespace.images.geometry import resize, scale_points

# Faces are warped into a square of _SIDE pixels, with the eyes _GAP pixels apart. _ANCHORS are
# where the eyes and the corners of the mouth land.
_SIDE, _GAP = 160, 36
_ANCHORS = np.array([[62, 60.5], [98, 60.5], [65.75, 99.5], [94.25, 99.5]])
_X, _Y = (np.mgrid[:_SIDE, :_SIDE][::-1] - 80) / _GAP
_EYES, _MOUTH, _NOSE = np.s_[54:67, 55:105], np.s_[94:106, 64:96], np.s_[76:88, 72:88]
_SIDES = np.s_[60:100, np.r_[36:46, 114:124]]
_FACE = (np.abs(_X) < 0.75) & (np.abs(_Y) < 0.8)
_AROUND_THE_NOSE = _FACE & ((_X / 0.42) ** 2 + (_Y / 0.38) ** 2 > 1)
# A bent print moves as a polynomial of the second degree does, but a nose does not.
_POWERS = np.stack([_X**i * _Y**j for i in range(3) for j in range(3 - i)], axis=-1)
# In a nod, the sides of the head move about this many times as far as the nose does.
_SIDES_GAIN = 8


@dataclass(frozen=True)
class Parallax:
    """What the optical flow from a face at rest to the same face after a move shows."""

    nod: float  # how far the head has tipped down; about 0.04 at 30 degrees
    correlation: float  # of the two frames, once any smooth bend is undone; near 1 for a print

    @classmethod
    def between(cls, rest: FoundFace, moved: FoundFace) -> Self:
        before, after = _aligned(rest), _aligned(moved)
        solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        solver.setFinestScale(0)
        solver.setPatchSize(16)
        solver.setPatchStride(4)
        flow = solver.calc(before, after, None).view(np.complex64)[..., 0] / _GAP  # type: ignore[call-overload]

        down = flow.imag
        of_nose = down[_NOSE].mean() - (down[_EYES].mean() + down[_MOUTH].mean()) / 2
        of_sides = (down[_FACE].mean() - np.median(down[_SIDES])) / _SIDES_GAIN
        in_box = nose_in_box(moved) - nose_in_box(rest)

        bend = _POWERS @ np.linalg.lstsq(_POWERS[_AROUND_THE_NOSE], flow[_AROUND_THE_NOSE])[0]
        source = (_X + 1j * _Y + bend) * _GAP + (80 + 80j)
        columns, rows = source.real.astype(np.float32), source.imag.astype(np.float32)
        unbent = cv2.remap(after, columns, rows, cv2.INTER_LINEAR)
        return cls(
            nod=float(of_nose + of_sides + in_box) / 3,
            correlation=float(np.corrcoef(before[_FACE], unbent[_FACE])[0, 1]),
        )


def nose_aside(face: FoundFace) -> float:
    """How far the nose lies to the image's right, in eye distances. It is 0.2 at 30 degrees.

    It is measured along the eyes' and the mouth's direction, which no affine move changes.
    """
    left_eye, right_eye, nose, left_corner, right_corner = face.landmarks
    top, bottom = (left_eye + right_eye) / 2, (left_corner + right_corner) / 2
    # A mouth is about five sixths of an eye distance wide.
    across = (right_eye - left_eye + 1.2 * (right_corner - left_corner)) / 2
    return float(((nose - top) / (bottom - top)).imag / (across / (bottom - top)).imag)


def nose_in_box(face: FoundFace) -> float:
    """How far down its box the nose is, as a share of the box's height. It grows with a nod."""
    _, top, _, height = face.box
    return float((face.landmarks[2].imag - top) / height)


def _aligned(face: FoundFace) -> Array:
    """The face's fine detail, with the same contrast all over, as uint8."""
    pixels = face.picture.pixels
    gap = abs(face.landmarks[1] - face.landmarks[0]) / face.picture.reduction[0]
    # A much larger face is shrunk first, since the warp would skip pixels.
    if (shrink := 1.5 * _GAP / gap) < 1:
        pixels = resize(pixels, *(round(shrink * side) for side in pixels.shape[::-1]))
    points = scale_points(face.landmarks, np.divide(pixels.shape[::-1], face.picture.size))
    eyes_and_mouth = np.array([[point.real, point.imag, 1] for point in np.delete(points, 2)])
    matrix = np.linalg.lstsq(eyes_and_mouth, _ANCHORS)[0].T
    warped = cv2.warpAffine(pixels, matrix, (_SIDE, _SIDE), borderMode=cv2.BORDER_REPLICATE)
    smooth = cv2.GaussianBlur(warped.astype(np.float32), (0, 0), 1)
    detail = smooth - cv2.GaussianBlur(smooth, (0, 0), 5)
    contrast = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 8)) + 1
    return np.clip(128 + 45 * detail / contrast, 0, 255).astype(np.uint8)
