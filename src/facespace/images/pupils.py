"""Moving a detector's eyes onto the pupils.

A detector places eyes where a typical face would have them, some 5% of their distance from where
this face does. Here every nearby position is scored by how much it looks like an eye, and the
answer is the posterior mean under a Gaussian prior around the detector's pair. Where glare or
shadow hides an eye, the scores are flat, and the prior and the other eye decide.
"""

from functools import cache

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.images.geometry import Eyes, Frame, eye_points, eyes_at, similarity, warp

# The eyes are at (20, 22) and (60, 22). All lengths below are in this frame's pixels.
_BAND = Frame(81, 45, eye_gap=40 / 81, eye_height=0.5)
# A pupil is sought up to this far from the detector's eye, along x and y.
_REACH = 8
_IRIS_RADIUS = 3.6
_CHEEK_DEPTH = 6
# The log likelihood's weights: the sides of the iris, the dark slit, the bright cheek below it.
_WEIGHTS = (20.0, 9.0, 6.0)
# Lashes draw the best score a little above and outside each pupil.
_CORRECTIONS = (0.25 + 0.4j, -0.25 + 0.4j)
# The prior's deviations: of the midpoint along x and y, and of the eyes' difference.
_SHIFT = 1.6
_STRETCH = 2.2


def on_pupils(pixels: Array, eyes: Eyes) -> Eyes:
    """Exact eyes, given eyes that are within about a sixth of their distance of the truth."""
    scores = _eye_scores(warp(pixels, eyes, _BAND))
    places = eye_points(_BAND.eyes)
    first, second = (np.exp(_around(scores, place)) for place in places)
    offsets, prior = _prior()
    # Each eye's posterior is its likelihood times the prior, summed over the other eye's places.
    posteriors = first * (prior @ second), second * (first @ prior)
    scale, shift = similarity(_BAND, eyes)
    pupils = []
    for place, posterior, correction in zip(places, posteriors, _CORRECTIONS, strict=True):
        mean_offset = offsets @ posterior / posterior.sum()
        in_band = place + mean_offset + correction
        pupils.append(scale * in_band + shift)
    return eyes_at(*pupils)


def _eye_scores(band: Array) -> Array:
    """The log likelihood of a pupil at each pixel. It hardly depends on light or contrast."""
    light = np.log(band.astype(np.float32) + np.float32(0.1 * band.mean() + 1))
    smooth = _blur(light, 0.7, 0.7)

    # An iris is a dark disc, so the gradient points outwards at its sides.
    across = cv2.Sobel(smooth, -1, dx=1, dy=0, ksize=1)
    down = cv2.Sobel(smooth, -1, dx=0, dy=1, ksize=1)
    strength = np.hypot(across, down)
    direction = across / (strength + strength.mean() + 1e-6)
    iris = cv2.filter2D(direction, -1, _iris_sides())

    # An eye is a wide slit that is darker than its surroundings, with a brighter cheek below it.
    detail = light - _blur(light, 5, 5)
    detail = np.tanh(detail / (2 * np.abs(detail).mean() + 1e-6))
    slit = -_blur(detail, 5, 1.5)
    cheek = np.roll(_blur(detail, 5, 2), -_CHEEK_DEPTH, axis=0)
    return np.tensordot(_WEIGHTS, [iris, slit, cheek], 1)


def _around(scores: Array, place: complex) -> Array:
    """The scores within reach of `place`, in the order of the offsets that `_prior` gives."""
    x, y = round(place.real), round(place.imag)
    return scores[y - _REACH : y + _REACH + 1, x - _REACH : x + _REACH + 1].ravel()


def _blur(image: Array, across: float, down: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), across, sigmaY=down)


@cache
def _iris_sides() -> Array:
    """Weights on the horizontal gradient, which points outwards around a dark disc."""
    y, x = np.mgrid[-7:8, -7:8]
    radius = np.hypot(x, y)
    ring = np.exp(-((radius - _IRIS_RADIUS) ** 2) / 2)
    return (ring / ring.sum() * x / np.maximum(radius, 1)).astype(np.float32)


@cache
def _prior() -> tuple[Array, Array]:
    """The (k,) offsets that an eye may have, as x + iy, and the (k, k) prior of each pair."""
    steps = np.arange(-_REACH, _REACH + 1)
    offsets = np.add.outer(1j * steps, steps).ravel()
    shift = np.abs(np.add.outer(offsets, offsets)) / (2 * _SHIFT)
    stretch = np.abs(np.subtract.outer(offsets, offsets)) / _STRETCH
    return offsets, np.exp(-(shift**2 + stretch**2) / 2)
