"""Ways in which a photo goes wrong, each at a strength from 0 to 1.

A defect takes RGB pixels, the eyes as two points x + iy, and a strength. The ready model learns
from these. Those in held_out_defects.py are for reporting.
"""

import cv2
import numpy as np

from facespace.images.geometry import eye_points


def eye_gap(eyes):
    return abs(eyes[1] - eyes[0])


def points(eyes, *offsets):
    """Pixels at these offsets from the middle of the eyes, in eye distances."""
    places = eyes.mean() + np.array(offsets) * (eyes[1] - eyes[0])
    return np.column_stack([places.real, places.imag]).round().astype(np.int32)


def as_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def _shrunk(pixels, factor):
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def _through_jpeg(pixels, quality):
    packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1]
    return cv2.imdecode(packed, cv2.IMREAD_COLOR)


def _at_usual_size(pixels, eyes):
    """The photo with at most 48 pixels between the eyes, so that fine defects look alike in all."""
    return _shrunk(pixels, min(1, 48 / eye_gap(eyes)))


def blur(pixels, eyes, strength):
    return cv2.GaussianBlur(pixels, (0, 0), strength * eye_gap(eyes) / 12)


def small(pixels, eyes, strength):
    return _through_jpeg(_shrunk(pixels, min(1, 10 / strength / eye_gap(eyes))), 75)


def compression(pixels, eyes, strength):
    return _through_jpeg(_at_usual_size(pixels, eyes), 4 / strength**1.5)


def overexposure(pixels, eyes, strength):
    return as_bytes(pixels * (1 + 2.5 * strength))


def noise(pixels, eyes, strength):
    pixels = _at_usual_size(pixels, eyes)
    random = np.random.default_rng(int(pixels.sum()))
    return as_bytes(pixels + random.normal(0, 30 * strength, (*pixels.shape[:2], 1)))


def mask(pixels, eyes, strength):
    top = 1.2 - 0.9 * strength
    corners = -1.05 + top * 1j, top * 1j, 1.05 + top * 1j, 0.85 + 1.5j, 1.9j, -0.85 + 1.5j
    return cv2.fillPoly(pixels.copy(), [points(eyes, *corners)], (150, 190, 220))


def interlacing(pixels, eyes, strength):
    pixels = _at_usual_size(pixels, eyes).copy()
    pixels[::2] = np.roll(pixels[::2], max(1, round(4 * strength)), axis=1)
    return pixels


def printed_band(pixels, eyes, strength):
    """A checked band across the forehead and, when it is strong, the eyebrows."""
    bottom = -0.7 + 0.55 * strength
    area = np.zeros(pixels.shape[:2], np.uint8)
    corners = -1.2 - 1.3j, 1.2 - 1.3j, 1.2 + bottom * 1j, -1.2 + bottom * 1j
    cv2.fillPoly(area, [points(eyes, *corners)], 1)
    y, x = np.indices(area.shape) * 7 // eye_gap(eyes)
    return as_bytes(np.where(area[..., None], 60 + 130 * ((x + y) % 2)[..., None], pixels))


def motion(pixels, eyes, strength):
    return cv2.blur(pixels, (max(2, round(strength * eye_gap(eyes) / 3)), 1))


def pixelation(pixels, eyes, strength):
    coarse = _shrunk(pixels, min(1, 8 / strength / eye_gap(eyes)))
    return cv2.resize(coarse, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)


def darkness(pixels, eyes, strength):
    return _through_jpeg(as_bytes(pixels * 0.05**strength), 85)


def posterising(pixels, eyes, strength):
    step = 64 * strength
    return as_bytes((pixels // step + 0.5) * step)


def sharpening(pixels, eyes, strength):
    smooth = cv2.GaussianBlur(pixels, (0, 0), eye_gap(eyes) / 30).astype(float)
    return as_bytes(pixels + 6 * strength * (pixels - smooth))


def dark_glasses(pixels, eyes, strength):
    pixels, gap = pixels.copy(), eye_gap(eyes)
    half_axes = round(gap * (0.2 + 0.28 * strength)), round(gap * (0.12 + 0.24 * strength))
    for centre in points(eyes, -0.5, 0.5):
        cv2.ellipse(pixels, centre.tolist(), half_axes, 0, 0, 360, (15, 15, 15), -1)
    return pixels


def covered_side(pixels, eyes, strength):
    edge = 1 - 0.9 * strength
    corners = edge + 0.2j, 1.5 + 0.2j, 1.5 + 2j, edge + 2j
    return cv2.fillPoly(pixels.copy(), [points(eyes, *corners)], (205, 160, 135))


def stripes(pixels, eyes, strength):
    """As when a screen is photographed."""
    y, x = np.indices(pixels.shape[:2]) / eye_gap(eyes)
    return as_bytes(pixels * (1 + 0.2 * strength * np.sin(60 * x + 25 * y))[..., None])


def grid(pixels, eyes):
    """Each pixel's place as x + iy, in eye distances from the middle of the eyes."""
    y, x = np.indices(pixels.shape[:2])
    return (x + 1j * y - eyes.mean()) / (eyes[1] - eyes[0])


def defocus(pixels, eyes, strength):
    side = 2 * round(strength * eye_gap(eyes) / 8) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)).astype(float)
    return cv2.filter2D(pixels, -1, disc / disc.sum())


def double_image(pixels, eyes, strength):
    step = round(strength * eye_gap(eyes) / 6)
    return as_bytes(0.6 * pixels + 0.4 * np.roll(pixels, (step, step), axis=(0, 1)))


def dead_pixels(pixels, eyes, strength):
    pixels = _at_usual_size(pixels, eyes)
    chance = np.random.default_rng(int(pixels.sum())).random((*pixels.shape[:2], 1))
    return as_bytes(np.where(chance < 0.06 * strength, 255 * (chance < 0.03 * strength), pixels))


def dithering(pixels, eyes, strength):
    pixels, step = _at_usual_size(pixels, eyes), 90 * strength
    y, x = np.indices(pixels.shape[:2]) % 2
    pattern = (np.array([[0, 2], [3, 1]])[y, x] + 0.5) / 4
    return as_bytes(np.floor(pixels / step + pattern[..., None]) * step)


def haze(pixels, eyes, strength):
    return _through_jpeg(as_bytes(190 + (pixels - 190.0) * 0.1**strength), 80)


def skin_smoothing(pixels, eyes, strength):
    return cv2.medianBlur(pixels, 2 * round(strength * eye_gap(eyes) / 12) + 1)


def wide_angle(pixels, eyes, strength):
    """As from a lens very near to the nose."""
    offset = grid(pixels, eyes) - 0.5j
    shrink = 1 - 0.35 * strength * np.exp(-(np.abs(offset) ** 2) / 1.5)
    source = eyes.mean() + (0.5j + offset * shrink) * (eyes[1] - eyes[0])
    x, y = source.real.astype(np.float32), source.imag.astype(np.float32)
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR)


def webp(pixels, eyes, strength):
    pixels = _shrunk(pixels, min(1, (44 - 16 * strength) / eye_gap(eyes)))
    quality = round(31 - 30 * strength)
    return cv2.imdecode(cv2.imencode(".webp", pixels, [cv2.IMWRITE_WEBP_QUALITY, quality])[1], 1)


def glare(pixels, eyes, strength):
    distance = np.abs(grid(pixels, eyes) - (0.5 + 0.2j))
    return as_bytes(pixels + 230 * np.exp(-((distance / (0.8 * strength)) ** 2))[..., None])


def fingers(pixels, eyes, strength):
    """Up to three of them, across the chin and the mouth."""
    pixels, gap = pixels.copy(), eye_gap(eyes)
    for height in 1.55 - 0.3 * np.arange(round(3 * strength)):
        ends = points(eyes, -1.2 + (height + 0.2) * 1j, 0.6 + height * 1j).tolist()
        cv2.line(pixels, *ends, (120, 85, 70), round(0.3 * gap))
        cv2.line(pixels, *ends, (200, 155, 130), round(0.22 * gap))
    return pixels


def hat_brim(pixels, eyes, strength):
    place = grid(pixels, eyes)
    under = place.imag + 0.15 * place.real**2 - (-0.65 + 0.5 * strength)
    shade = np.clip(0.35 + 1.6 * under, 0, 1)[..., None]
    return as_bytes(np.where(under[..., None] < 0, (30, 35, 70), pixels * shade))


def eye_patch(pixels, eyes, strength):
    is_covered = np.abs(grid(pixels, eyes) - 0.5) < 0.15 + 0.3 * strength
    return as_bytes(np.where(is_covered[..., None], 225, pixels))


def spectacles(pixels, eyes, strength):
    """The same frames on everybody."""
    pixels, width = pixels.copy(), max(1, round(0.1 * strength * eye_gap(eyes)))
    rims = np.array([0.12 - 0.22j, 0.9 - 0.22j, 0.85 + 0.3j, 0.2 + 0.3j])
    outlines = [points(eyes, *rims), points(eyes, *-rims.conj()), points(eyes, -0.12, 0.12)]
    return cv2.polylines(pixels, outlines, True, (25, 20, 20), width, cv2.LINE_AA)


def watermark(pixels, eyes, strength):
    marked = pixels.copy()
    for corner in points(eyes, -1.3 - 0.3j, -1.3 + 0.7j, -1.3 + 1.5j).tolist():
        font, size = cv2.FONT_HERSHEY_SIMPLEX, eye_gap(eyes) / 55
        cv2.putText(marked, "SAMPLE 0421", corner, font, size, (255, 255, 255), 2, cv2.LINE_AA)
    return cv2.addWeighted(marked, 0.6 * strength, pixels, 1 - 0.6 * strength, 0)


def blinds(pixels, eyes, strength):
    """The shadows of a window's slats."""
    place = grid(pixels, eyes)
    shadow = np.clip(0.5 + 2 * np.sin(11 * place.imag + 3 * place.real), 0, 1)
    return as_bytes(pixels * (1 - 0.6 * strength * shadow)[..., None])


def night_vision(pixels, eyes, strength):
    """Grey, lit from the lens, and with its grain smoothed away."""
    pixels = pixels[..., :1] * np.exp(-strength * np.abs(grid(pixels, eyes)) ** 2 / 3)[..., None]
    grain = np.random.default_rng(int(pixels.sum())).normal(0, 25 * strength, pixels.shape)
    smooth = cv2.GaussianBlur(as_bytes(1.3 * pixels + grain), (0, 0), eye_gap(eyes) / 50)
    return cv2.cvtColor(smooth, cv2.COLOR_GRAY2RGB)


def resampled(pixels, eyes, source):
    """The photo in which each pixel shows the place `source`, given as `grid` gives it."""
    place = eyes.mean() + source * (eyes[1] - eyes[0])
    x, y = place.real.astype(np.float32), place.imag.astype(np.float32)
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR)


def painted(pixels, cover, colour):
    """The photo under a colour, which hides the share `cover` of each pixel."""
    cover = np.clip(cover, 0, 1)[..., None]
    return as_bytes(pixels * (1 - cover) + cover * np.array(colour))


DEFECTS = (
    *(blur, small, compression, overexposure, noise, mask, interlacing, printed_band),
    *(motion, pixelation, darkness, posterising, sharpening, dark_glasses, covered_side, stripes),
    *(defocus, double_image, dead_pixels, dithering, haze, skin_smoothing, wide_angle, webp),
    *(glare, fingers, hat_brim, eye_patch, spectacles, watermark, blinds, night_vision),
)


def spoiled(face, defect, strength):
    """The photo of a found face, with a defect."""
    return defect(face.picture.colour, np.array(eye_points(face.eyes)), strength)


def cut_tight(face):
    """The photo of a found face, cut down to its box from brow to chin."""
    x, y, width, height = np.rint(face.box).astype(int)
    return face.picture.colour[max(y, 0) : y + height, max(x, 0) : x + width].copy()
