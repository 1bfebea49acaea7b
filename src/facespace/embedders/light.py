"""Light normalisation of aligned faces."""

from collections.abc import Callable

import cv2
import numpy as np

from facespace.arrays import Array

GAMMA = 0.2
ALPHA = 0.1
TAU = 10.0
SHADING_SIGMA = 2.5

_LEVELS = np.arange(256, dtype=np.float32)
_LOG = np.log1p(_LEVELS)
_POWER = _LEVELS**GAMMA


def normalize_light(crops: Array, light: str) -> Array:
    """(n, h, w) uint8 -> float32, by "none", "equalize", "log", "high-pass" or "tan-triggs"."""
    ways: dict[str, Callable[[Array], Array]] = {
        "none": np.asarray,
        "equalize": cv2.equalizeHist,
        "log": _logarithm,
        "high-pass": _high_pass,
        "tan-triggs": _tan_triggs,
    }
    result = np.empty(crops.shape, np.float32)
    for index, crop in enumerate(crops):
        result[index] = ways[light](crop)
    return result


def _logarithm(crop: Array) -> Array:
    """log(1 + I), in which a change of gain is close to a constant offset."""
    return cv2.LUT(crop, _LOG)


def _high_pass(crop: Array) -> Array:
    """The logarithm less its blur, which takes out the gain and all smooth shading."""
    image = _logarithm(crop)
    image -= cv2.GaussianBlur(image, (0, 0), SHADING_SIGMA)
    return image


def _tan_triggs(crop: Array) -> Array:
    """Gamma, difference of Gaussians, two contrast passes and a squash (Tan and Triggs 2010)."""
    image = cv2.LUT(crop, _POWER)
    # Without this the two blurs of a blank image differ by rounding, which the passes amplify.
    image -= image.min()
    band = cv2.GaussianBlur(image, (0, 0), 1.0) - cv2.GaussianBlur(image, (0, 0), 2.0)
    power = np.abs(band) ** ALPHA
    first = power.mean()
    if first == 0:
        return band
    # The second pass is mean(min(tau, |I|)^alpha) after the first, from the same powers.
    second = np.minimum(power / first, TAU**ALPHA).mean()
    squashed: Array = TAU * np.tanh(band / (TAU * (first * second) ** (1 / ALPHA)))
    return squashed
