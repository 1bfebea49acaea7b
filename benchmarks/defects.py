"""Ways in which a photo goes wrong, each at a strength from 0 to 1.

A defect takes RGB pixels, the eyes as two points x + iy, and a strength. The product's constants
were chosen on `BUILT_ON`. `HELD_OUT` are for reporting alone.
"""

import cv2
import numpy as np


def _gap(eyes):
    return abs(eyes[1] - eyes[0])


def _points(eyes, *offsets):
    """Pixels at these offsets from the middle of the eyes, in eye distances."""
    places = eyes.mean() + np.array(offsets) * (eyes[1] - eyes[0])
    return np.column_stack([places.real, places.imag]).round().astype(np.int32)


def _bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def _shrunk(pixels, factor):
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def _through_jpeg(pixels, quality):
    packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1]
    return cv2.imdecode(packed, cv2.IMREAD_COLOR)


def _at_usual_size(pixels, eyes):
    """The photo with at most 48 pixels between the eyes, so that fine defects look alike in all."""
    return _shrunk(pixels, min(1, 48 / _gap(eyes)))


def blur(pixels, eyes, strength):
    return cv2.GaussianBlur(pixels, (0, 0), strength * _gap(eyes) / 12)


def small(pixels, eyes, strength):
    return _through_jpeg(_shrunk(pixels, min(1, 10 / strength / _gap(eyes))), 75)


def compression(pixels, eyes, strength):
    return _through_jpeg(_at_usual_size(pixels, eyes), 4 / strength**1.5)


def overexposure(pixels, eyes, strength):
    return _bytes(pixels * (1 + 2.5 * strength))


def noise(pixels, eyes, strength):
    pixels = _at_usual_size(pixels, eyes)
    random = np.random.default_rng(int(pixels.sum()))
    return _bytes(pixels + random.normal(0, 30 * strength, (*pixels.shape[:2], 1)))


def mask(pixels, eyes, strength):
    top = 1.2 - 0.9 * strength
    corners = -1.05 + top * 1j, top * 1j, 1.05 + top * 1j, 0.85 + 1.5j, 1.9j, -0.85 + 1.5j
    return cv2.fillPoly(pixels.copy(), [_points(eyes, *corners)], (150, 190, 220))


def interlacing(pixels, eyes, strength):
    pixels = _at_usual_size(pixels, eyes).copy()
    pixels[::2] = np.roll(pixels[::2], max(1, round(4 * strength)), axis=1)
    return pixels


def printed_band(pixels, eyes, strength):
    """A checked band across the forehead and, when it is strong, the eyebrows."""
    bottom = -0.7 + 0.55 * strength
    area = np.zeros(pixels.shape[:2], np.uint8)
    corners = -1.2 - 1.3j, 1.2 - 1.3j, 1.2 + bottom * 1j, -1.2 + bottom * 1j
    cv2.fillPoly(area, [_points(eyes, *corners)], 1)
    y, x = np.indices(area.shape) * 7 // _gap(eyes)
    return _bytes(np.where(area[..., None], 60 + 130 * ((x + y) % 2)[..., None], pixels))


def motion(pixels, eyes, strength):
    return cv2.blur(pixels, (max(2, round(strength * _gap(eyes) / 3)), 1))


def pixelation(pixels, eyes, strength):
    coarse = _shrunk(pixels, min(1, 8 / strength / _gap(eyes)))
    return cv2.resize(coarse, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)


def darkness(pixels, eyes, strength):
    return _through_jpeg(_bytes(pixels * 0.05**strength), 85)


def posterising(pixels, eyes, strength):
    step = 64 * strength
    return _bytes((pixels // step + 0.5) * step)


def sharpening(pixels, eyes, strength):
    smooth = cv2.GaussianBlur(pixels, (0, 0), _gap(eyes) / 30).astype(float)
    return _bytes(pixels + 6 * strength * (pixels - smooth))


def dark_glasses(pixels, eyes, strength):
    pixels, gap = pixels.copy(), _gap(eyes)
    half_axes = round(gap * (0.2 + 0.28 * strength)), round(gap * (0.12 + 0.24 * strength))
    for centre in _points(eyes, -0.5, 0.5):
        cv2.ellipse(pixels, centre.tolist(), half_axes, 0, 0, 360, (15, 15, 15), -1)
    return pixels


def covered_side(pixels, eyes, strength):
    edge = 1 - 0.9 * strength
    corners = edge + 0.2j, 1.5 + 0.2j, 1.5 + 2j, edge + 2j
    return cv2.fillPoly(pixels.copy(), [_points(eyes, *corners)], (205, 160, 135))


def stripes(pixels, eyes, strength):
    """As when a screen is photographed."""
    y, x = np.indices(pixels.shape[:2]) / _gap(eyes)
    return _bytes(pixels * (1 + 0.2 * strength * np.sin(60 * x + 25 * y))[..., None])


BUILT_ON = blur, small, compression, overexposure, noise, mask, interlacing, printed_band
HELD_OUT = (
    *(motion, pixelation, darkness, posterising),
    *(sharpening, dark_glasses, covered_side, stripes),
)
STRENGTHS = 1 / 3, 2 / 3, 1
