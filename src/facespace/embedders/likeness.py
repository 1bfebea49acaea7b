"""How much each block of a crop looks like that part of a face.

A block's codes are set against those of things that are no part of a face: flat areas, noise,
edges, coarse textures, and the face's other parts. Between them these resemble whatever covers or
replaces a face, so no list of such things is needed. Against each, a linear discriminant reads 1
for the mean training face and 0 for the other thing. The lowest reading is the block's likeness.
"""

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.embedders.code_histograms import Bank, block_histograms
from facespace.embedders.light import normalize_light
from facespace.method import Method

# The covariance of a block is damped by this many of its mean variances.
_SHRINK = 3.0
_TINY = 1e-9


def learn_likeness(
    centred: Array | None, means: Array, bank: Bank, filters: Array, method: Method
) -> Array:
    """Discriminants (blocks, codes, foreign things), from the histograms of training faces.

    `means` is (blocks, 1, codes), and `centred` (blocks, n, codes) has them taken off. Without
    `centred`, every code counts alike, which tells faces from other things a little less well.
    """
    patterns = normalize_light(_foreign_patterns(method.height, method.width), method.light)
    foreign = block_histograms(patterns, bank, filters, method).mean(axis=0)
    foreign = np.vstack([foreign, means.mean(axis=0)])
    differences = (foreign - means).transpose(0, 2, 1)
    directions = differences
    if centred is not None:
        covariances = centred.transpose(0, 2, 1) @ centred
        variances = np.einsum("bcc->bc", covariances)  # a view of the diagonals
        variances += _SHRINK * variances.mean(axis=1, keepdims=True) + _TINY
        directions = np.linalg.solve(covariances, differences)
    lengths = (directions * differences).sum(axis=1, keepdims=True)
    return np.asarray(directions / np.maximum(lengths, _TINY), np.float32)


def block_likeness(centred: Array, discriminants: Array) -> Array:
    """(blocks, n): near 1 where a block looks like its part of a face, and near 0 where not."""
    return 1 - (centred @ discriminants).max(axis=2)


def _foreign_patterns(height: int, width: int) -> Array:
    """Plain pictures (n, height, width) that look the same all over."""
    random = np.random.default_rng(0)
    y, x = np.mgrid[:height, :width]
    grain = random.standard_normal((height, width))
    patterns = [0 * grain, 2 * grain, cv2.GaussianBlur(8 * grain, (0, 0), 1)]
    for angle in np.radians([0, 45, 90, 135]):
        across = x * np.sin(angle) + y * np.cos(angle)
        patterns += [80 * (across % period < period / 2) - 28 for period in (24, 48)]
    patterns += [40 * grain[y // side, x // side] for side in (3, 6)]
    return np.clip(128 + np.array(patterns), 0, 255).astype(np.uint8)
