"""Copies of training faces as other photos of them might have come out.

They stand in for the ways in which one person's images differ, so one image a person is enough.
"""

from functools import cache

import cv2
import numpy as np

from facespace.arrays import Array

# The sizes below hold at this jitter, and all grow in proportion to it.
_USUAL_JITTER = 0.05
_SHIFT = 0.02  # of the width
_TURN = (0.2, 0.15)  # sideways and up, in radians
_RIPPLE = 0.008  # of the width
_BLUR = 0.7  # pixels
_SHADING = 0.6  # natural logarithms
_NOISE = 5.0  # grey levels

# Where the eyes of a typical crop are, as fractions of its width and height.
_EYES = np.array([[0.3, 0.4], [0.7, 0.4]])


def jittered_copies(crops: Array, *, copies: int, jitter: float, mirror: bool, seed: int) -> Array:
    """(n, h, w) -> (n * (1 + copies), h, w): each crop, followed by its copies.

    Each eye moves by a normal step whose deviation is `jitter` times the distance between the
    eyes. The head also turns a little, and the picture gains blur, shading and noise. With
    `mirror`, every other copy is flipped, the first included.
    """
    count, height, width = crops.shape
    random = np.random.default_rng(seed)
    result = np.empty((count, 1 + copies, height, width), np.uint8)
    result[:, 0] = crops
    for index, copy in np.ndindex(count, copies):
        crop = result[index, 0]
        moved = _moved(cv2.flip(crop, 1) if mirror and copy % 2 == 0 else crop, jitter, random)
        result[index, 1 + copy] = _degraded(moved, jitter / _USUAL_JITTER, random)
    return result.reshape(count * (1 + copies), height, width)


def _moved(crop: Array, jitter: float, random: np.random.Generator) -> Array:
    """Misaligned, turned and rippled. Points are complex numbers x + iy."""
    height, width = crop.shape
    strength = jitter / _USUAL_JITTER
    points, depth = _head(height, width)
    left, right = _EYES @ (width, 1j * height)
    steps = random.normal(size=(4, 2))
    first, second = steps[:2] @ (1, 1j) * jitter * abs(right - left)
    shift = complex(*steps[2]) * strength * _SHIFT * width
    turn = complex(*(steps[3] * _TURN)) * strength
    source = points + first + (points - left) * ((second - first) / (right - left))
    source += shift + turn * depth
    x, y = (
        part.astype(np.float32) + _smooth_field(crop, strength * _RIPPLE * width, random)
        for part in (source.real, source.imag)
    )
    return cv2.remap(crop, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _degraded(crop: Array, strength: float, random: np.random.Generator) -> Array:
    """Blurred half of the time, then shaded, with noise that shows most in the shadows."""
    image: Array = crop.astype(np.float32)
    if strength and random.random() < 0.5:
        image = cv2.GaussianBlur(image, (0, 0), strength * _BLUR * random.uniform(0.5, 1.5))
    shading = _smooth_field(crop, strength * _SHADING, random)
    image *= np.exp(shading - 0.6 * shading.max())
    image += random.standard_normal(crop.shape, np.float32) * (strength * _NOISE * random.random())
    return np.clip(np.rint(image), 0, 255)


def _smooth_field(like: Array, deviation: float, random: np.random.Generator) -> Array:
    """Random values at 5 x 4 knots, with cubic interpolation between them."""
    height, width = like.shape
    knots = random.normal(0, deviation, (5, 4)).astype(np.float32)
    return _cubic_weights(5, height) @ knots @ _cubic_weights(4, width).T


@cache
def _cubic_weights(knots: int, pixels: int) -> Array:
    """(pixels, knots): how much each knot counts at each pixel of a line."""
    one_knot_each = np.eye(knots, dtype=np.float32)
    return cv2.resize(one_knot_each, (knots, pixels), interpolation=cv2.INTER_CUBIC)


@cache
def _head(height: int, width: int) -> tuple[Array, Array]:
    """Each pixel's place, and its depth in front of the eyes on a dome with a nose, in pixels."""
    y, x = np.mgrid[:height, :width]
    across, down = (x + 0.5) / width - 0.5, (y + 0.5) / height - 0.6
    dome = np.exp(-((across / 0.3) ** 2) - (down / 0.42) ** 2)
    relief = dome + 0.3 * np.exp(-((across / 0.1) ** 2) - (down / 0.13) ** 2)
    at_eyes = relief[int(_EYES[0, 1] * height), int(_EYES[0, 0] * width)]
    return x + 1j * y, 0.4 * width * (relief - at_eyes)
