"""Made-up cameras and covers, from which a model learns what makes strangers look alike.

A distortion is a few random steps: a lens, a cover, a light, a filter. Its seed fixes them, so it
does the same to every face, as one bad camera would.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.images import FoundFace, Frame, decode
from facespace.images.geometry import box_around, eye_points, eyes_at, similarity

# Faces are distorted in this frame, which shows the whole head with 48 pixels between the eyes.
_HEAD = Frame(160, 192, eye_gap=0.3, eye_height=0.42)
_LEFT_EYE, _RIGHT_EYE = eye_points(_HEAD.eyes)
_MIDDLE, _GAP = (_LEFT_EYE + _RIGHT_EYE) / 2, abs(_RIGHT_EYE - _LEFT_EYE)
# Each pixel's place as x + iy, in eye distances from the middle of the eyes.
_ROWS, _COLUMNS = np.indices((_HEAD.height, _HEAD.width))
_PLACES = (_COLUMNS + 1j * _ROWS - _MIDDLE) / _GAP

Random = np.random.Generator
# A step takes RGB pixels as float32, and draws its settings from the generator.
Step = Callable[[Array, Random], Array]


@dataclass(frozen=True)
class Distortion:
    """One made-up camera."""

    seed: int

    def __call__(self, face: FoundFace) -> FoundFace:
        """The face as this camera would show it, with its landmarks moved along."""
        random = np.random.default_rng(self.seed)
        pixels, points = _head_of(face)
        steps = random.choice(len(_STEPS), random.integers(3), replace=False, p=_SHARES)
        if not len(steps) or random.random() < 0.25:
            pixels, points = _through_lens(pixels, points, random)
        for step in sorted(steps):
            pixels = _STEPS[step](pixels.astype(np.float32), random).clip(0, 255)
        picture = replace(decode(np.rint(pixels).astype(np.uint8)), name=face.picture.name)
        eyes = eyes_at(*points[:2])
        return FoundFace(picture, box_around(eyes), eyes, points[2:])


def _head_of(face: FoundFace) -> tuple[Array, Array]:
    """The head in its frame, and the places there of the eyes and then the five landmarks."""
    eyes = face.eyes or eyes_at(*face.landmarks[:2])
    scale, shift = similarity(_HEAD, eyes)
    points = np.array([*eye_points(eyes), *face.landmarks])
    return replace(face, eyes=eyes).crop(_HEAD, colour=True), (points - shift) / scale


def _through_lens(pixels: Array, points: Array, random: Random) -> tuple[Array, Array]:
    """A stretch, a perspective and a few bulges, each of which may be absent."""
    offset = _PLACES - 0.5j
    stretch, tilt = random.normal(0, 0.09, (2, 2)) @ [1, 1j] * (random.random(2) < 0.5)
    shown = (offset + stretch * offset.conj()) / np.maximum(1 + (1.5 * tilt * offset).real, 0.3)
    for _ in range(random.integers(1, 4)):
        # A negative strength pinches the face.
        strength, radius = random.uniform(-0.25, 0.42), random.uniform(0.35, 1.6)
        centre = complex(random.normal(0, 0.2), random.normal(0, 0.45))
        shown -= strength * (shown - centre) * np.exp(-(np.abs((shown - centre) / radius) ** 2))
    source = _MIDDLE + _GAP * (shown + 0.5j)
    x, y = source.real.astype(np.float32), source.imag.astype(np.float32)
    nearest = np.abs(source.ravel() - points[:, None]).argmin(axis=1)
    moved = _COLUMNS.flat[nearest] + 1j * _ROWS.flat[nearest]
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), moved


def _place_on_face(random: Random) -> complex:
    return complex(random.uniform(-0.8, 0.8), random.uniform(-0.7, 1.6))


def _direction(random: Random) -> complex:
    """Often level or upright, and otherwise any."""
    return complex(random.choice([1, 1j, np.exp(2j * np.pi * random.random())]))


def _colour(random: Random) -> Array:
    """Often dark, and otherwise any."""
    return random.uniform(0, random.choice([50, 255])) + random.normal(0, 35, 3) * random.random()


def _blended(pixels: Array, share: Array, colour: Array) -> Array:
    return pixels + share.clip(0, 1)[..., None] * (colour - pixels)


def _patches(pixels: Array, random: Random) -> Array:
    """Filled or hollow ellipses, often on both sides, as glasses, masks and hands are."""
    places = np.abs(_PLACES.real) + 1j * _PLACES.imag if random.random() < 0.5 else _PLACES
    for _ in range(random.integers(1, 3)):
        centre = random.choice([0.5, 1.2j, _place_on_face(random), _place_on_face(random)])
        offset = (places - centre) * _direction(random)
        width, height = random.uniform(0.12, [0.75, 0.45])
        inside = 1 - np.hypot(offset.real / width, offset.imag / height)
        if random.random() < 0.25:
            inside = random.uniform(0.06, 0.2) - np.abs(inside)
        cover = (random.choice([2, 20]) * inside).clip(0, 1) * min(1, random.uniform(0.5, 1.5))
        pixels = _blended(pixels, cover, _colour(random))
    return pixels


def _edge(pixels: Array, random: Random) -> Array:
    """Something that comes in from one side, such as a hat or a scarf."""
    side = random.choice([-1j, -1j, 1j, 1, -1]) * np.exp(1j * random.normal(0, 0.15))
    offset = (_PLACES - 0.45j) / side
    beyond = offset.real - random.uniform(0.45, 1) + random.normal(0, 0.15) * offset.imag**2
    return _blended(pixels, random.choice([3, 30]) * beyond, _colour(random))


def _tight_crop(pixels: Array, random: Random) -> Array:
    """A photo that ends close to the face, so that the network sees black around it."""
    side, top, bottom = random.uniform([0.8, -1.2, 1.4], [1.4, -0.45, 2])
    is_inside = (np.abs(_PLACES.real) < side) & (_PLACES.imag > top) & (_PLACES.imag < bottom)
    return pixels * is_inside[..., None]


def _pattern(pixels: Array, random: Random) -> Array:
    """Stripes or a grid, fine or coarse, as a shadow or as something in the way."""
    along = _PLACES * _direction(random) * np.exp(random.uniform(np.log(4), np.log(70)))
    wave = np.sin(along.real + random.uniform(0, 2 * np.pi))
    if random.random() < 0.4:
        wave = np.maximum(wave, np.sin(along.imag))
    cover = (4 * (wave - random.uniform(-0.2, 0.8))).clip(0, 1) * random.uniform(0.15, 0.7)
    return _blended(pixels, cover, _colour(random))


def _light(pixels: Array, random: Random) -> Array:
    """Uneven light, or a bright haze over part of the picture."""
    near = np.exp(-(np.abs((_PLACES - _place_on_face(random)) / random.uniform(0.4, 1.5)) ** 2))
    if random.random() < 0.35:
        return _blended(pixels, random.uniform(0.4, 1) * near, np.full(3, 255))
    slope = (_PLACES * _direction(random)).real.clip(-1.5, 1.5)
    return pixels * np.exp(random.normal(0, 0.5) * near + random.normal(0, 0.6) * slope)[..., None]


def _tones(pixels: Array, random: Random) -> Array:
    """Another exposure, contrast and colour balance."""
    grey = pixels.mean(axis=2, keepdims=True)
    pixels = (grey + random.choice([0, 0.5, 1, 1.6]) * (pixels - grey)).clip(0, 255)
    gains = np.exp(random.normal(0, 0.45) + random.normal(0, 0.3, 3) * random.integers(2))
    pixels = 255 * (pixels / 255) ** np.exp(random.normal(0, 0.45)) * gains
    haze = random.uniform(0, 0.7) * random.integers(2)
    return pixels + haze * (random.uniform(60, 230) - pixels)


def _filter(pixels: Array, random: Random) -> Array:
    """A blur, a shake, a ghost or a sharpening."""
    match random.integers(4):
        case 0:
            return cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.8, 3))
        case 1:
            return cv2.medianBlur(pixels.astype(np.uint8), int(random.choice([3, 5, 7])))
        case 2:
            smooth = cv2.GaussianBlur(pixels, (0, 0), random.uniform(1, 8))
            return pixels + random.uniform(0.7, 3) * (pixels - smooth)
    shake, taps = _direction(random) * random.uniform(2, 9), random.choice([2, 8])
    shifts = [(round(step.imag), round(step.real)) for step in np.linspace(-0.5, 0.5, taps) * shake]
    return np.mean([np.roll(pixels, shift, axis=(0, 1)) for shift in shifts], axis=0)


def _sensor(pixels: Array, random: Random) -> Array:
    """Few pixels, with noise, and perhaps compressed."""
    factor, noise, quality = random.uniform([0.3, -10, 5], [1, 22, 60])
    small = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    # The grain differs from face to face, as a real sensor's does.
    grain = np.random.default_rng(int(small.sum())).normal(0, max(noise, 0), small.shape[:2])
    small = (small + grain[..., None]).clip(0, 255).astype(np.uint8)
    if random.random() < 0.6:
        _, packed = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, round(quality)])
        small = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    method = int(random.choice([cv2.INTER_LINEAR, cv2.INTER_LINEAR, cv2.INTER_NEAREST]))
    return cv2.resize(small, (_HEAD.width, _HEAD.height), interpolation=method)


# The steps in the order in which light meets them, and how often each is drawn.
_STEPS: tuple[Step, ...] = _patches, _edge, _light, _pattern, _tones, _filter, _sensor, _tight_crop
_SHARES = np.array([5, 2, 3, 2, 2, 3, 2, 1]) / 20
