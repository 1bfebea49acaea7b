"""Defects that are for reporting alone. Nothing in the product was fitted or chosen on them.

Each takes RGB pixels, the eyes as two points x + iy, and a strength from 0 to 1.
"""

import cv2
import numpy as np
from defects import as_bytes, eye_gap, grid, painted, resampled


def greasy_lens(pixels, eyes, strength):
    """A thumb's smear, which draws every bright spot out into a slanting streak."""
    length = 1 + 2 * round(0.4 * eye_gap(eyes))
    streaks = cv2.filter2D((pixels / np.float32(255)) ** 2, -1, np.eye(length) / length)
    return as_bytes(pixels * (1 - 0.35 * strength) + 170 * strength * streaks)


def edge_of_fisheye(pixels, eyes, strength):
    """The visitor stands to one side of a doorbell, whose lens bends and narrows that side."""
    centre = 2.5 + 0.5j
    offset = grid(pixels, eyes) - centre
    stretch = 1 + 0.018 * strength * (np.abs(offset) ** 2 - 2.5**2)
    return resampled(pixels, eyes, centre + offset * stretch)


def leaning_pane(pixels, eyes, strength):
    place = grid(pixels, eyes)
    return resampled(pixels, eyes, place + 0.22 * strength * (place.imag - 0.5))


def broad_jaw(pixels, eyes, strength):
    """A party filter, which widens everything below the nose."""
    place = grid(pixels, eyes)
    widening = 0.22 * strength * np.exp(-(((place.imag - 1.3) / 0.6) ** 2))
    return resampled(pixels, eyes, place - widening * place.real)


def hood(pixels, eyes, strength):
    offset = grid(pixels, eyes) - 0.55j
    outside = np.hypot(offset.real / 0.9, offset.imag / 1.15) - 1.3 + 0.3 * strength
    return painted(pixels, 15 * outside, (235, 235, 230))


def tinted_goggles(pixels, eyes, strength):
    place = grid(pixels, eyes)
    inside = 1 - (place.real / 1.05) ** 4 - (place.imag / 0.34) ** 4
    tinted = painted(pixels, 0.45 * strength * (inside > 0), (250, 140, 0))
    return painted(tinted, strength * (np.abs(inside) < 0.22), (50, 50, 60))


def plaster_on_nose(pixels, eyes, strength):
    place = (grid(pixels, eyes) - 0.38j) * np.exp(0.1j)
    is_plaster = (np.abs(place.real) < 0.45 * strength) & (np.abs(place.imag) < 0.15 * strength)
    return painted(pixels, 1.0 * is_plaster, (240, 232, 220))


def full_beard(pixels, eyes, strength):
    """The same one on everybody."""
    place = grid(pixels, eyes)
    is_on_jaw = np.hypot(place.real, (place.imag - 0.7) / 1.25) < 1
    below_cheeks = place.imag - 0.88 + 0.4 * place.real**2
    off_lips = np.hypot(place.real / 0.36, (place.imag - 1.12) / 0.12) - 1
    cover = (8 * below_cheeks).clip(0, 1) * (4 * off_lips).clip(0, 1) * is_on_jaw
    hair = (60 + 14 * np.sin(70 * place.real + 9 * place.imag))[..., None] * [1, 0.8, 0.6]
    return painted(pixels, 0.85 * strength * cover, hair)


def stage_lights(pixels, eyes, strength):
    """Magenta from one side and cyan from the other."""
    side = np.tanh(2.5 * grid(pixels, eyes).real)[..., None]
    return as_bytes(pixels * np.exp(strength * (side * [0.6, -0.6, 0] + [-0.3, -0.5, 0.3])))


def lamp_overhead(pixels, eyes, strength):
    """A bright brow, and shadows in the eyes' sockets and under the nose."""
    place = grid(pixels, eyes)
    sockets = np.exp(-(((np.abs(place.real) - 0.5) / 0.33) ** 2) - (place.imag / 0.22) ** 2)
    under_nose = np.exp(-((place.real / 0.25) ** 2) - ((place.imag - 0.85) / 0.13) ** 2)
    light = -0.3 * place.imag.clip(-1, 2) - 0.9 * sockets - 0.9 * under_nose
    return as_bytes(pixels * np.exp(strength * light)[..., None])


def photocopy(pixels, eyes, strength):
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), eye_gap(eyes) / 2)
    toner = 135 + 110 * np.tanh((detail + 12) / (70 - 40 * strength))
    return as_bytes(toner)[..., None].repeat(3, axis=2)


def cobweb(pixels, eyes, strength):
    """It hangs just before the lens, so that it is out of focus."""
    offset = grid(pixels, eyes) + 1.4 + 1.1j
    spokes = np.cos(22 * np.angle(offset)) > 0.93
    rings = np.cos(11 * np.abs(offset)) > 0.93
    threads = cv2.GaussianBlur((spokes | rings).astype(float), (0, 0), eye_gap(eyes) / 30)
    return painted(pixels, 0.7 * strength * threads, (240, 240, 240))


HELD_OUT = (
    *(greasy_lens, edge_of_fisheye, leaning_pane, broad_jaw, hood, tinted_goggles),
    *(plaster_on_nose, full_beard, stage_lights, lamp_overhead, photocopy, cobweb),
)
