"""Telling what cannot be a face from faces, however dark, without a detector.

Every test is a ratio, so exposure does not matter. A face has detail, its neighbouring pixels
agree, and its edges gather in a few places, which gives their strengths heavy tails. Noise of any
spectrum is the same everywhere, so its edges are Gaussian, with a kurtosis of 3.
"""

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.images.geometry import resize

_THUMBNAIL = (32, 40)
# Below these sides, an image has too few pixels for roughness, and for kurtosis, to tell.
_LEAST_SIDE, _LEAST_SIDE_FOR_TAILS = 8, 20
# Second differences' power over first differences': 3 for white noise, and 1 to 2.4 for faces.
_MAX_ROUGHNESS = 2.65
# Second differences' power over the image's: at least 0.03 for faces, even blurred ones.
_MIN_DETAIL = 0.015
# Sharp faces exceed 4.1. A blurred one comes lower, and then passes by its symmetry.
_MIN_KURTOSIS, _MIN_KURTOSIS_IF_SYMMETRIC = 4.0, 3.3
_SYMMETRIC = 0.6


def defect(face: Array) -> str | None:
    """Why these (h, w) uint8 pixels cannot be a face, or None if they may be one."""
    if np.count_nonzero(cv2.calcHist([face], [0], None, [256], [0, 256])) < 3:
        return "blank, or has only two tones"
    if min(face.shape) < _LEAST_SIDE:
        return None
    small = thumbnail(_without_repeats(face))
    if min(small.shape) < _LEAST_SIDE:
        return "a gradient or a plain pattern"
    slopes = [_centred(small[1:] - small[:-1]), _centred(small[:, 1:] - small[:, :-1])]
    bends = [slopes[0][1:] - slopes[0][:-1], slopes[1][:, 1:] - slopes[1][:, :-1]]
    bend_power = sum(map(_power, bends))
    if bend_power <= 2 * _MIN_DETAIL * _power(_centred(small)):
        return "a smooth gradient"
    if bend_power > _MAX_ROUGHNESS * sum(map(_power, slopes)):
        return "noise"
    if min(small.shape) < _LEAST_SIDE_FOR_TAILS:
        return None
    kurtosis = min(sum(map(_kurtosis, pair)) / 2 for pair in (slopes, bends))
    if kurtosis >= _MIN_KURTOSIS:
        return None
    if kurtosis >= _MIN_KURTOSIS_IF_SYMMETRIC and symmetry(small) >= _SYMMETRIC:
        return None
    return "noise or an even texture"


def thumbnail(face: Array) -> Array:
    """A float32 copy small enough to have lost most of a camera's noise."""
    width, height = map(min, _THUMBNAIL, face.shape[::-1], strict=True)
    return resize(face.astype(np.float32), width, height)


def symmetry(small: Array) -> float:
    """The best correlation, -1 to 1, of a thumbnail's horizontal edges with their mirror image."""
    edges = _centred(small[1:] - small[:-1])
    margin = small.shape[1] // 6
    mirrored = cv2.flip(edges[:, margin : small.shape[1] - margin], 1)
    return float(cv2.matchTemplate(edges, mirrored, cv2.TM_CCORR_NORMED).max())


def _without_repeats(face: Array) -> Array:
    """Each run of equal rows or columns as one, so that enlarged pixels are judged as pixels."""
    rows = np.append(True, (face[1:] != face[:-1]).any(axis=1))
    columns = np.append(True, (face[:, 1:] != face[:, :-1]).any(axis=0))
    return face if rows.all() and columns.all() else face[rows][:, columns]


def _centred(values: Array) -> Array:
    return values - np.float32(cv2.mean(values)[0])


def _power(values: Array) -> float:
    return float(np.vdot(values, values)) / values.size


def _kurtosis(values: Array) -> float:
    return _power(values * values) / max(_power(values) ** 2, 1e-12)
