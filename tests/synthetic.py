"""Generated face-like crops, for tests that need no real faces."""

from pathlib import Path

import numpy as np
from PIL import Image

from facespace.method import PRESETS

# The default method's chain at a tenth of its cost.
QUICK_SETTINGS = {"width": 48, "height": 56, "copies": 4, "pca": 100}
QUICK_CODES = PRESETS["ica-codes"].variant(**QUICK_SETTINGS)
# Quicker still, for tests of how a fit is run and not of what it finds.
ONE_BANK = QUICK_CODES.variant(banks=1)

# Eyes, brows, nose and mouth: x, y, half width, half height and darkness, in a face of -1 to 1.
_PARTS = np.array(
    [
        [-0.38, -0.20, 0.15, 0.06, 0.70],
        [0.38, -0.20, 0.15, 0.06, 0.70],
        [-0.40, -0.40, 0.22, 0.04, 0.50],
        [0.40, -0.40, 0.22, 0.04, 0.50],
        [0.00, 0.22, 0.16, 0.05, 0.40],
        [0.00, 0.52, 0.30, 0.05, 0.55],
    ]
)
_WAVES = 40


def make_faces(people, each, *, seed=0, size=(46, 56)):
    """(images, subjects): uint8 (people * each, height, width), and "p000", "p000", "p001", ...

    A person has their own features and skin texture, and an image its own light, shift and noise.
    Asking for more people or more images leaves the earlier ones as they are.
    """
    images = np.empty((people, each, size[1], size[0]), np.uint8)
    for person in range(people):
        rng = np.random.default_rng([seed, person])
        face = _draw_person(rng, size)
        for shot in range(each):
            images[person, shot] = _photograph(face, rng)
    subjects = [f"p{person:03d}" for person in range(people) for _ in range(each)]
    return images.reshape(-1, size[1], size[0]), subjects


def write_faces(folder, people, each, *, seed=0):
    """Save `make_faces` as folder/p000/1.png and so on, and return the folder as a Path."""
    folder = Path(folder)
    images, subjects = make_faces(people, each, seed=seed)
    for index, (image, subject) in enumerate(zip(images, subjects, strict=True)):
        (folder / subject).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / subject / f"{index % each + 1}.png")
    return folder


def _grid(width, height):
    return np.linspace(-1, 1, width)[None, :], np.linspace(-1, 1, height)[:, None]


def _draw_person(rng, size):
    x, y = _grid(*size)
    across, down = rng.normal(0, 7, (2, _WAVES))
    phases = rng.uniform(0, 2 * np.pi, _WAVES)
    texture = (np.exp(1j * (y * down + phases)) @ np.exp(1j * across[:, None] * x)).real
    face = 0.65 * np.exp(0.2 * texture / np.sqrt(_WAVES))
    parts = _PARTS * rng.normal(1, 0.1, _PARTS.shape)
    for centre_x, centre_y, width, height, darkness in parts:
        face *= 1 - darkness * np.exp(
            -(((x - centre_x) / width) ** 2) - ((y - centre_y) / height) ** 2
        )
    radius = np.hypot(x / rng.uniform(0.8, 0.95), y / rng.uniform(0.9, 1.05))
    return 0.15 + (face - 0.15) / (1 + np.exp(30 * (radius - 1)))


def _photograph(face, rng):
    x, y = _grid(*face.shape[::-1])
    shift_y, shift_x = rng.normal(0, 0.006, 2) * face.shape
    slope_y, slope_x = np.gradient(face)
    light = rng.uniform(0.85, 1.1) * (1 + rng.normal(0, 0.07) * x + rng.normal(0, 0.04) * y)
    shot = 255 * light * (face + shift_x * slope_x + shift_y * slope_y)
    return np.rint(shot + rng.normal(0, 3, face.shape)).clip(0, 255)
