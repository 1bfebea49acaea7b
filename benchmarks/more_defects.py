"""More defects from which the ready model learns. They are called as those in defects.py are."""

import cv2
import numpy as np
from defects import as_bytes, eye_gap, grid, painted, points, resampled


def peephole(pixels, eyes, strength):
    """A fisheye lens, whose axis meets the face beside its chin."""
    centre = 0.5 + 1.1j
    offset = grid(pixels, eyes) - centre
    angle = np.clip(0.42 * strength * np.abs(offset), 1e-6, 1.35)
    return resampled(pixels, eyes, centre + offset * np.tan(angle) / angle)


def from_below(pixels, eyes, strength):
    """The perspective of a phone that is held low and close."""
    place = grid(pixels, eyes) - 0.5j
    depth = np.maximum(1 + 0.3 * strength * place.imag, 0.2)
    return resampled(pixels, eyes, 0.5j + place / depth)


def wrong_aspect(pixels, eyes, strength):
    """A 4:3 picture that is stretched to fill a wide screen."""
    return cv2.resize(pixels, None, fx=1 + strength / 3, fy=1, interpolation=cv2.INTER_CUBIC)


def rolling_shutter(pixels, eyes, strength):
    place = grid(pixels, eyes)
    return resampled(pixels, eyes, place + 0.1 * strength * np.sin(4.5 * place.imag + 1))


def beauty_filter(pixels, eyes, strength):
    """Larger eyes and a narrower jaw."""
    place = grid(pixels, eyes)
    source = place + 0.3 * strength * place.real * np.exp(-((place.imag - 1.5) ** 2) / 0.6)
    for eye in -0.5, 0.5:
        source -= 0.35 * strength * (place - eye) * np.exp(-(np.abs(place - eye) ** 2) / 0.12)
    return resampled(pixels, eyes, source)


def raindrops(pixels, eyes, strength):
    place = source = grid(pixels, eyes)
    drops = np.random.default_rng(1).uniform(-1.2, 1.2, (round(24 * strength), 2)) @ [1, 1j] + 0.4j
    for drop in drops:
        source = np.where(np.abs(place - drop) < 0.15, drop - 2.5 * (place - drop), source)
    return resampled(pixels, eyes, source)


def colour_fringes(pixels, eyes, strength):
    step = max(1, round(strength * eye_gap(eyes) / 9))
    channels = [np.roll(pixels[..., n], (n - 1) * step, axis=1) for n in range(3)]
    return np.dstack(channels)


def sodium_lamp(pixels, eyes, strength):
    orange = pixels[..., :2].mean(axis=2, keepdims=True) * [1.3, 0.7, 0.05]
    return as_bytes(strength * orange + (1 - strength) * pixels)


def torch_from_below(pixels, eyes, strength):
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    slope = np.gradient(cv2.GaussianBlur(grey, (0, 0), eye_gap(eyes) / 12), axis=0)
    relief = np.tanh(slope * eye_gap(eyes) / 120)
    light = np.exp(strength * (0.55 * (grid(pixels, eyes).imag - 0.9).clip(-2, 0.7) + 0.5 * relief))
    return as_bytes(pixels * light[..., None])


def tone_mapping(pixels, eyes, strength):
    """A surveillance camera's wide dynamic range."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)
    tiles = [max(1, round(2 * side / eye_gap(eyes))) for side in pixels.shape[1::-1]]
    lab[..., 0] = cv2.createCLAHE(7 * strength, tiles).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)


def halftone(pixels, eyes, strength):
    place = grid(pixels, eyes) * (1 + 1j) * (60 - 25 * strength)
    screen = 128 + 64 * (np.cos(place.real) + np.cos(place.imag))
    dots = cv2.GaussianBlur(255.0 * (pixels > screen[..., None]), (0, 0), eye_gap(eyes) / 70)
    return as_bytes(strength * dots + (1 - strength) * pixels)


def wire_fence(pixels, eyes, strength):
    place = grid(pixels, eyes) * (1 + 1j) * 1.1
    to_wire = np.minimum(np.abs(place.real % 1 - 0.5), np.abs(place.imag % 1 - 0.5))
    return painted(pixels, 2 - to_wire / (0.035 * strength), (95, 105, 100))


def window_reflection(pixels, eyes, strength):
    """A bright window with its cross, mirrored in the glass before the camera."""
    place = grid(pixels, eyes) * np.exp(0.2j) + 0.3 - 0.4j
    is_pane = (np.abs(place.real) > 0.08) & (np.abs(place.imag) > 0.08) & (place.real < 0.9)
    cover = cv2.GaussianBlur(is_pane.astype(float), (0, 0), eye_gap(eyes) / 25)
    return painted(pixels, 0.5 * strength * cover, (205, 225, 255))


def fringe_of_hair(pixels, eyes, strength):
    place = grid(pixels, eyes)
    strands = np.sin(37 * place.real + 4 * place.imag) + np.sin(61 * place.real)
    above = -0.5 + 0.45 * strength + 0.06 * strands - 0.12 * place.real - place.imag
    is_on_head = np.abs(place + 0.2j) < 1.35
    hair = (45 + 10 * strands)[..., None] * [1, 0.75, 0.55]
    return painted(pixels, 25 * above * is_on_head, hair)


def moustache(pixels, eyes, strength):
    """The same one on everybody."""
    width, height = 0.35 + 0.3 * strength, 0.1 + 0.12 * strength
    half = np.array([0.78j, 0.6 * width + 0.78j, width + (0.95 + height) * 1j, (0.8 + height) * 1j])
    halves = [points(eyes, *half), points(eyes, *-half.conj())]
    return cv2.fillPoly(pixels.copy(), halves, (40, 30, 25), cv2.LINE_AA)


def face_paint(pixels, eyes, strength):
    """A fan's flag on both cheeks."""
    place = grid(pixels, eyes)
    across, down = np.abs(place.real) - 0.6, place.imag - 0.6
    is_flag = (np.abs(across) < 0.3 * strength) & (np.abs(down) < 0.33 * strength)
    flag = np.where((np.abs(down) < 0.11 * strength)[..., None], (240, 240, 240), (200, 20, 40))
    return painted(pixels, 0.85 * is_flag, flag)


def from_above(pixels, eyes, strength):
    """The perspective of a camera in the corner of a ceiling."""
    place = grid(pixels, eyes) - 0.5j
    depth = np.maximum(1 - strength * (0.22 * place.imag + 0.1 * place.real), 0.2)
    return resampled(pixels, eyes, 0.5j + place / depth)


def ribbed_glass(pixels, eyes, strength):
    place = grid(pixels, eyes)
    return resampled(pixels, eyes, place + 0.25 * strength * (2.5 * place.real % 1 - 0.5) / 2.5)


def moire(pixels, eyes, strength):
    """The coloured rings of a filmed screen."""
    rings = 4 * np.abs(grid(pixels, eyes) - 2 + 1j) ** 2
    return as_bytes(pixels * (1 + 0.25 * strength * np.sin(rings[..., None] + [0, 1, 2])))


def cartoon_filter(pixels, eyes, strength):
    flat = cv2.bilateralFilter(pixels, 0, 50, eye_gap(eyes) / 15)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), eye_gap(eyes) / n) for n in (50, 20))
    return painted(flat, strength * ((coarse - fine) / 6 - 0.4).clip(0, 1), (15, 10, 10))


def make_up(pixels, eyes, strength):
    """The same eye shadow and lipstick on everybody."""
    place = grid(pixels, eyes)
    lids = np.exp(-(((np.abs(place.real) - 0.55) / 0.25) ** 2) - ((place.imag + 0.1) / 0.09) ** 2)
    lips = np.exp(-((place.real / 0.36) ** 4) - ((place.imag - 1.1) / 0.13) ** 4)
    shadowed = painted(pixels, 0.8 * strength * lids, (40, 20, 70))
    return painted(shadowed, 0.7 * strength * lips, (170, 10, 40))


def headset(pixels, eyes, strength):
    """A microphone on its arm, beside the mouth."""
    width = max(1, round(strength * eye_gap(eyes) / 10))
    arm = points(eyes, -1.15 + 0.3j, -0.95 + 0.9j, -0.4 + 1.2j)
    drawn = cv2.polylines(pixels.copy(), [arm], False, (25, 25, 25), width, cv2.LINE_AA)
    to_tip = np.abs(grid(pixels, eyes) + 0.35 - 1.2j)
    return painted(drawn, 30 * (0.22 * strength - to_tip), (20, 20, 20))


def sun_through_leaves(pixels, eyes, strength):
    place = grid(pixels, eyes)
    waves = np.random.default_rng(2).normal(0, 3.5, (6, 2)) @ [1, 1j]
    dapples = sum(np.sin((place * wave).real + abs(wave)) for wave in waves)
    return as_bytes(pixels * np.exp(0.45 * strength * np.tanh(dapples))[..., None])


def long_face(pixels, eyes, strength):
    """A curved pane, which draws out the nose and shortens the chin."""
    place = grid(pixels, eyes)
    return resampled(pixels, eyes, place - 0.13j * strength * np.sin(2.2 * (place.imag - 0.3)))


MORE_DEFECTS = (
    *(peephole, from_below, wrong_aspect, rolling_shutter, beauty_filter, raindrops),
    *(colour_fringes, sodium_lamp, torch_from_below, tone_mapping),
    *(halftone, wire_fence, window_reflection, fringe_of_hair, moustache, face_paint, from_above),
    *(ribbed_glass, moire, cartoon_filter, make_up, headset, sun_through_leaves, long_face),
)
