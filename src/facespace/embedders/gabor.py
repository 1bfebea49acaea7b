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
    """(n, h, w) float32 -> (n, 40 * points): each wavelet's magnitudes, standardised.

    The wavelet is exp(-|k|²|z|² / 2σ²) exp(i k·z), with |k| = (π/2) / √2^scale. Its term for
    zero mean, exp(-σ²/2) = 3e-9, is below float32's precision. What is left is a row times a
    column, so the responses at the grid points are two small matrix products.
    """
    count, height, width = images.shape
    down, across = _wavelets(height, width)
    wavelets, rows, columns = len(down), down.shape[1], across.shape[2]
    stacked = down.reshape(-1, height)
    magnitudes = np.empty((count, wavelets, rows * columns), np.float32)
    for index, image in enumerate(images):
        halfway = (stacked @ (image - image.mean())).reshape(wavelets, rows, width)
        magnitudes[index] = np.abs(halfway @ across).reshape(wavelets, -1)
    magnitudes -= magnitudes.mean(axis=2, keepdims=True)
    magnitudes /= np.maximum(magnitudes.std(axis=2, keepdims=True), 1e-12)
    return magnitudes.reshape(count, wavelets * rows * columns)


def grid(height: int, width: int) -> tuple[Array, Array]:
    """The rows and columns at which responses are taken: at most GRID_POINTS, evenly spread."""
    step = max(1, math.ceil(math.sqrt(height * width / GRID_POINTS)))
    rows, columns = (np.arange(min(step, size) // 2, size, step) for size in (height, width))
    return rows[: max(1, height // step)], columns[: max(1, width // step)]


@cache
def _wavelets(height: int, width: int) -> tuple[Array, Array]:
    """The factors (40, rows, h) and (40, w, columns), scale-major."""
    length = np.repeat(math.pi / 2 / math.sqrt(2) ** np.arange(SCALES), DIRECTIONS)[:, None, None]
    angle = np.tile(np.arange(DIRECTIONS) * math.pi / DIRECTIONS, SCALES)[:, None, None]
    rows, columns = grid(height, width)

    def factor(offset: Array, share: Array) -> Array:
        phase = length * offset
        return np.asarray(np.exp(-((phase / SIGMA) ** 2) / 2 + 1j * share * phase), np.complex64)

    return (
        factor(np.arange(height) - rows[:, None], np.sin(angle)),
        factor(np.arange(width)[:, None] - columns, np.cos(angle)),
    )
