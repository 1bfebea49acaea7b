"""Gabor magnitudes on a grid (Liu and Wechsler 2003)."""

import math
from functools import cache

import numpy as np

from facespace.arrays import Array
from facespace.embedders.grey import GreyEmbedder

SCALES = 5
DIRECTIONS = 8
SIGMA = 2 * math.pi
GRID_POINTS = 200


class GaborEmbedder(GreyEmbedder):
    """The magnitudes of 40 Gabor wavelets on a grid."""

    def features(self, images: Array) -> Array:
        return gabor_features(images)


def gabor_features(images: Array) -> Array:
    """Each wavelet's standardised magnitudes at the grid points, as an array (n, 40 * points).

    `images` is (n, h, w), in float32.

    The wavelet is exp(-|k|²|z|² / 2σ²) exp(i k·z), with |k| = (π/2) / √2^scale. Its term for
    zero mean, exp(-σ²/2) = 3e-9, is below float32's precision. What is left is a row times a
    column, so the responses at the grid points are two small matrix products.
    """
    count, height, width = images.shape
    down, across = _wavelets(height, width)
    wavelets, rows, _ = down.shape
    columns = across.shape[2]
    stacked = down.reshape(-1, height)
    magnitudes = np.empty((count, wavelets, rows * columns), np.float32)
    for index, image in enumerate(images):
        centred = image - image.mean()
        halfway = (stacked @ centred).reshape(wavelets, rows, width)
        magnitudes[index] = np.abs(halfway @ across).reshape(wavelets, -1)
    magnitudes -= magnitudes.mean(axis=2, keepdims=True)
    magnitudes /= np.maximum(magnitudes.std(axis=2, keepdims=True), 1e-12)
    return magnitudes.reshape(count, wavelets * rows * columns)


def grid(height: int, width: int) -> tuple[Array, Array]:
    """The rows and columns at which responses are taken: at most GRID_POINTS, evenly spread."""
    step = max(1, math.ceil(math.sqrt(height * width / GRID_POINTS)))

    def along(length: int) -> Array:
        first = min(step, length) // 2
        count = max(1, length // step)
        return np.arange(first, length, step)[:count]

    return along(height), along(width)


@cache
def _wavelets(height: int, width: int) -> tuple[Array, Array]:
    """The wavelets' vertical factors (40, rows, h) and horizontal factors (40, w, columns).

    All directions of the first scale come first, then those of the second, and so on.
    """
    frequencies = math.pi / 2 / math.sqrt(2) ** np.arange(SCALES)
    angles = np.arange(DIRECTIONS) * math.pi / DIRECTIONS
    frequency = np.repeat(frequencies, DIRECTIONS)[:, None, None]
    angle = np.tile(angles, SCALES)[:, None, None]
    rows, columns = grid(height, width)

    def factor(offset: Array, share: Array) -> Array:
        """The factor along one axis. `share` is the direction's component along that axis."""
        phase = frequency * offset
        log_envelope = -((phase / SIGMA) ** 2) / 2
        return np.asarray(np.exp(log_envelope + 1j * share * phase), np.complex64)

    return (
        factor(np.arange(height) - rows[:, None], np.sin(angle)),
        factor(np.arange(width)[:, None] - columns, np.cos(angle)),
    )
