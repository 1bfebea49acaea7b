"""Light normalisation of aligned faces."""

from collections.abc import Callable

import cv2
import numpy as np

from facespace.arrays import Array

# Tan and Triggs's parameters: the gamma correction, the exponent of the contrast equalisation,
# the bound on the result, and the deviations of the two Gaussians in pixels.
GAMMA = 0.2
ALPHA = 0.1
TAU = 10.0
_INNER_SIGMA = 1.0
_OUTER_SIGMA = 2.0
# The deviation, in pixels, of the blur that "high-pass" takes as the shading.
SHADING_SIGMA = 2.5

# These are look-up tables over the grey levels.
_LEVELS = np.arange(256, dtype=np.float32)
_LOG = np.log1p(_LEVELS)
_POWER = _LEVELS**GAMMA


def normalize_light(crops: Array, light: str) -> Array:
    """Normalise the light of uint8 crops (n, h, w), and return them in float32.

    `light` is "none", "equalize", "log", "high-pass" or "tan-triggs".
    """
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
    """The normalisation of Tan and Triggs (2010).

    Its steps are a gamma correction, a difference of Gaussians, two passes of contrast
    equalisation, and a tanh that compresses extreme values.
    """
    image: Array = cv2.LUT(crop, _POWER)
    # Without this the two blurs of a blank image differ by rounding, which the passes amplify.
    image -= image.min()
    inner = cv2.GaussianBlur(image, (0, 0), _INNER_SIGMA)
    outer = cv2.GaussianBlur(image, (0, 0), _OUTER_SIGMA)
    band = inner - outer
    power = np.abs(band) ** ALPHA
    first = power.mean()
    if first == 0:
        return band
    # The second pass needs mean(min(tau, |I|)^alpha) of the first pass's result I. The powers of
    # that result are power / first, so none has to be computed again.
    second = np.minimum(power / first, TAU**ALPHA).mean()
    contrast = (first * second) ** (1 / ALPHA)
    squashed: Array = TAU * np.tanh(band / (TAU * contrast))
    return squashed
