"""Faces and their five landmarks by the YuNet network.

A search of the shrunken photo proposes faces. Each is then cut out upright at one size and shown
to the network again, with its mirror image, until the eyes stop moving. So the eyes depend little
on the photo's scale, tilt or exposure, and false proposals fall away.
"""

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.images.geometry import (
    Detection,
    Eyes,
    Frame,
    eye_points,
    eyes_at,
    fit_within,
    placed,
    similarity,
    warp,
)
from facespace.images.pupils import on_pupils
from facespace.inference import Net

_STRIDES = (8, 16, 32)
# At each stride the network gives a class score, an object score, a box and the landmarks.
_HEADS = ("cls", "obj", "bbox", "kps")
_OUTPUTS = [f"{head}_{stride}" for head in _HEADS for stride in _STRIDES]
_WINDOW = Frame(96, 96, eye_gap=0.32, eye_height=0.42)
# The rows and columns of the window that the face fills. They set its exposure.
_METERED = np.s_[28:76, 28:68]
# In a mirror image the eyes change places, and so do the corners of the mouth.
_MIRRORED_LANDMARKS = [1, 0, 2, 4, 3]
# The scores at which a face is worth a closer look, is accepted after it, and is beyond doubt.
_PROPOSED = 0.4
_CONFIRMED = 0.6
_CERTAIN = 0.89
# An inverted face can score almost this high.
_UPRIGHT = 0.91
# Of two proposals whose intersection over union is above this, only the better is kept.
_MAX_OVERLAP = 0.3
_MAX_PASSES = 5
# A pass whose score is this far below the best so far is discarded, and ends the passes.
_SCORE_DROP = 0.05
# The final eyes are a mean of the pupils and the network's eyes, with these weights. The pupils
# are nearer the truth, but they move with the gaze, which the network's eyes do not.
_BLEND = (0.75, 0.25)
# A move of under this fraction of the eye distance ends the passes.
_SETTLED = 0.04
# The landmarks show only half of a face's tilt, so the window is turned twice as far.
_TURN_GAIN = 2.0
# Where eyes truly are on average, if the network puts them at -0.5 and 0.5.
_TRUE_EYES = np.array([-0.492 - 0.018j, 0.492 - 0.018j])


class YuNet:
    """The network. Threads may share one."""

    search_sides = (160, 480, 1280)
    # In a search, a face of this many pixels is found reliably.
    smallest_face = 20

    def __init__(self, weights: bytes) -> None:
        # cv2.FaceDetectorYN prints a warning, takes no batch, and keeps one anchor a face.
        # A network whose input keeps one shape need not plan its work again at each run.
        self._search_net = Net(weights, outputs=_OUTPUTS)
        self._window_net = Net(weights, outputs=_OUTPUTS)
        # Any other network fails here, and not on somebody's photo.
        self._window_net.run(np.zeros((2, 3, _WINDOW.height, _WINDOW.width), np.float32))

    def propose(self, pixels: Array, side: int) -> Iterator[Detection]:
        """Find rough faces, the most likely first, in a copy whose longer side is `side`."""
        small, factors = fit_within(pixels, side)
        height, width = small.shape
        # The network takes sides that are multiples of its largest stride.
        stride = _STRIDES[-1]
        padded = [math.ceil(length / stride) * stride for length in (height, width)]
        canvas = np.zeros((1, *padded), np.float32)
        canvas[0, :height, :width] = _exposed(small, small)
        scores, centres, sizes, marks = (part[0] for part in _run(self._search_net, canvas))
        corners = centres - sizes / 2 + (0.5 + 0.5j)
        boxes: Any = np.column_stack([corners.real, corners.imag, sizes.real, sizes.imag])
        for best in cv2.dnn.NMSBoxes(boxes, scores, _PROPOSED, _MAX_OVERLAP):
            eyes = _window_eyes(marks[best], sizes[best])
            yield Detection(eyes, tuple(boxes[best].tolist())).scaled(factors)

    def confirm(self, pixels: Array, rough: Detection) -> Detection | None:
        """The face with exact eyes, or None if it is no face on a closer look."""
        window = rough.eyes
        face = rough
        best = 0.0
        for _ in range(_MAX_PASSES):
            score, centre, size, marks = self._look(pixels, window)
            if score < max(_PROPOSED, best - _SCORE_DROP):
                break
            best = max(best, score)

            # Go from the window's coordinates to the photo's.
            scale, shift = similarity(_WINDOW, window)
            marks = scale * marks + shift
            size = abs(scale) * size
            corner = scale * centre + shift - size / 2 + (0.5 + 0.5j)

            previous = window
            window = _window_eyes(marks, size, upright=cmath.phase(scale))
            first, second = eye_points(window)
            window_gap = abs(second - first)
            # The eyes take their tilt from the window, and their distance from the landmarks.
            stretch = abs(marks[1] - marks[0]) / window_gap
            face = Detection(
                placed(window, *(stretch * _TRUE_EYES)),
                (corner.real, corner.imag, size.real, size.imag),
                tuple(marks.tolist()),
            )
            moved = np.abs(np.subtract(window, previous)).max()
            if moved < _SETTLED * window_gap:
                break
        if best < _CONFIRMED or self._is_upside_down(pixels, window, best):
            return None
        pupils = on_pupils(pixels, face.eyes)
        x1, y1, x2, y2 = np.average([pupils, face.eyes], axis=0, weights=_BLEND).tolist()
        return replace(face, eyes=(x1, y1, x2, y2), score=best)

    def _is_upside_down(self, pixels: Array, window: Eyes, score: float) -> bool:
        """Whether a face scores higher, and is certain, when it is turned over.

        The network gives an inverted face a fair score, and then puts the eyes by its mouth.
        """
        inverted = placed(window, 0.5 + 0.5j, -0.5 + 0.5j)
        return score < _UPRIGHT and self._look(pixels, inverted)[0] > max(score, _CERTAIN)

    def _look(self, pixels: Array, eyes: Eyes) -> tuple[float, complex, complex, Array]:
        """The score, centre, size and five landmarks of the face in the window at `eyes`."""
        window = warp(pixels, eyes, _WINDOW)
        window = _exposed(window, window[_METERED])
        scores, centres, sizes, marks = _run(self._window_net, np.stack([window, window[:, ::-1]]))
        # Flip the mirror image's answers back, which takes x + iy to (last - x) + iy.
        last = _WINDOW.width - 1
        centres[1] = last - centres[1].conj()
        marks[1] = last - marks[1][:, _MIRRORED_LANDMARKS].conj()
        # A face far from the window's middle is somebody else's.
        middle = last * (0.5 + 0.5j)
        scores *= np.abs(centres - middle) < 0.25 * _WINDOW.width
        # Several anchors see the face, and their mean is steadier than the best one. The high power
        # favours the confident ones. The window and its mirror image get half of the weight each.
        weights = scores.astype(float) ** 8 + 1e-30
        weights /= 2 * weights.sum(axis=1, keepdims=True)
        return (
            float(scores.max(axis=1).mean()),
            complex((weights * centres).sum()),
            complex((weights * sizes).sum()),
            np.tensordot(weights, marks, 2),
        )


def _run(net: Net, images: Array) -> tuple[Array, Array, Array, Array]:
    """For (n, h, w) grey images, each anchor's score, centre, size and landmarks.

    The shapes are (n, anchors), and (n, anchors, 5) for the landmarks: eyes, nose and corners
    of the mouth. Points and sizes are x + iy.
    """
    count, height, width = images.shape
    in_colour = np.repeat(images[:, None], 3, axis=1)
    outputs = [out.reshape(count, -1, out.shape[-1]) for out in net.run(in_colour)]
    heads = []
    for first in range(0, len(outputs), len(_STRIDES)):
        heads.append(np.concatenate(outputs[first : first + len(_STRIDES)], axis=1))
    class_scores, object_scores, boxes, offsets = heads

    # A box is an offset from its anchor and the logarithm of a size, both in strides. Viewing
    # pairs of float32 as complex64 turns (x, y) into x + iy.
    origins, strides = _anchors(height, width)
    scores = np.sqrt((class_scores * object_scores).clip(0, 1))[..., 0]
    centres = origins + strides * boxes.view(np.complex64)[..., 0]
    sizes = strides * np.exp(boxes[..., 2:]).view(np.complex64)[..., 0]
    marks = origins[:, None] + strides[:, None] * offsets.view(np.complex64)
    return scores, centres, sizes, marks


@lru_cache(maxsize=16)
def _anchors(height: int, width: int) -> tuple[Array, Array]:
    """Each anchor's position x + iy and its stride, in the order of the network's outputs."""
    grids = []
    for stride in _STRIDES:
        rows = np.arange(0, height, stride)
        columns = np.arange(0, width, stride)
        grids.append(np.add.outer(1j * rows, columns))
    strides = np.repeat(_STRIDES, [grid.size for grid in grids])
    return np.concatenate([grid.ravel() for grid in grids]), strides


def _window_eyes(marks: Array, size: complex, *, upright: float = 0.0) -> Eyes:
    """Where to put the next window, given landmarks seen in a view at the angle `upright`.

    The line from eyes to mouth follows a tilt better than the eyes' own line does. The box sets
    the scale, as the eyes draw together when a head turns.
    """
    eyes_to_mouth = marks[3] + marks[4] - marks[0] - marks[1]
    down_in_view = eyes_to_mouth * cmath.rect(1, -upright)
    tilt = cmath.phase(down_in_view / 1j)
    angle = upright + _TURN_GAIN * tilt
    # The window's eyes are 0.4 of the box's side apart.
    side = math.sqrt(size.real * size.imag)
    half = cmath.rect(0.2 * side, angle)
    middle = (marks[0] + marks[1]) / 2
    return eyes_at(middle - half, middle + half)


def _exposed(pixels: Array, metered: Array) -> Array:
    """`pixels` as float32, with the `metered` part well exposed and the shadows lifted."""
    mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(metered))
    # One deviation above the mean becomes grey level 150, and a gamma of 0.6 lifts the shadows.
    # The floor keeps the noise of a black image from being magnified.
    bright = max(mean + deviation, 8)
    levels = 150 * (np.arange(256, dtype=np.float32) / bright) ** 0.6
    return np.minimum(levels, 255)[pixels]
