"""Copies of training faces as a slightly wrong alignment would have cut them."""

import cv2
import numpy as np

from facespace.arrays import Array

# Where the eyes of a typical crop are, as fractions of its width and height.
_EYES = np.array([[0.3, 0.4], [0.7, 0.4]])


def jittered_copies(crops: Array, *, copies: int, jitter: float, mirror: bool, seed: int) -> Array:
    """(n, h, w) -> (n * (1 + copies), h, w): each crop, followed by its copies.

    Each eye moves by a normal step whose deviation is `jitter` times the distance between the
    eyes. With `mirror`, every other copy is also flipped, the first included.
    """
    count, height, width = crops.shape
    random = np.random.default_rng(seed)
    eyes = _EYES * (width, height)
    steps = random.normal(0, jitter * (eyes[1, 0] - eyes[0, 0]), (count, copies, 2, 2))
    result = np.empty((count, 1 + copies, height, width), np.uint8)
    result[:, 0] = crops
    for index, copy in np.ndindex(count, copies):
        crop = result[index, 0]
        result[index, 1 + copy] = cv2.warpAffine(
            cv2.flip(crop, 1) if mirror and copy % 2 == 0 else crop,
            _similarity(eyes, eyes + steps[index, copy]),
            (width, height),
            borderMode=cv2.BORDER_REPLICATE,
        )
    return result.reshape(count * (1 + copies), height, width)


def _similarity(source: Array, target: Array) -> Array:
    """The 2x3 turn, scale and shift that takes two points to two others."""
    (a, b), (c, d) = source @ (1, 1j), target @ (1, 1j)
    turn = (d - c) / (b - a)
    shift = c - turn * a
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
