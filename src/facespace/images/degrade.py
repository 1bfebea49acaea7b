"""Making a found face worse by a known amount. It has been found, so no check can refuse it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.errors import RequestError, suggest
from facespace.images.acquire import Cutter
from facespace.images.decode import Picture
from facespace.images.face import FoundFace
from facespace.images.geometry import resize

_Spoil = Callable[[Array, FoundFace, float, np.random.Generator], Array]


def _blur(pixels: Array, face: FoundFace, level: float, random: np.random.Generator) -> Array:
    return cv2.GaussianBlur(pixels, (0, 0), level / face.picture.reduction[0]) if level else pixels


def _noise(pixels: Array, face: FoundFace, level: float, random: np.random.Generator) -> Array:
    noise = random.normal(0, level, pixels.shape[:2])
    return np.rint((pixels.T + noise.T).T).clip(0, 255).astype(np.uint8)


def _resolution(pixels: Array, face: FoundFace, level: float, random: np.random.Generator) -> Array:
    height, width = pixels.shape[:2]
    small = resize(pixels, *(max(1, round(side * level / 100)) for side in (width, height)))
    return resize(small, width, height)


def _occlusion(pixels: Array, face: FoundFace, level: float, random: np.random.Generator) -> Array:
    """A grey block of the face's own shape, anywhere inside its box."""
    box = np.divide(face.box, np.tile(face.picture.reduction, 2))
    size = box[2:] * np.sqrt(level / 100)
    start = box[:2] + random.random(2) * (box[2:] - size)
    (left, top), (right, bottom) = np.rint([start, start + size]).clip(0).astype(int)
    covered = pixels.copy()
    covered[top:bottom, left:right] = 128
    return covered


def _jpeg(pixels: Array, face: FoundFace, level: float, random: np.random.Generator) -> Array:
    # OpenCV's colours are in the other order.
    options = [cv2.IMWRITE_JPEG_QUALITY, round(level)]
    in_bgr = pixels[..., ::-1] if pixels.ndim == 3 else pixels
    decoded: Any = cv2.imdecode(cv2.imencode(".jpg", in_bgr, options)[1], cv2.IMREAD_UNCHANGED)
    return np.ascontiguousarray(decoded[..., ::-1] if pixels.ndim == 3 else decoded)


def _eye_error(pixels: Array, face: FoundFace, level: float, random: np.random.Generator) -> Array:
    """The picture is moved under the eyes' places, which works on ready crops too."""
    if not level:
        return pixels
    eyes = face.landmarks[:2] / face.picture.reduction[0]
    errors = np.exp(2j * np.pi * random.random(2)) * abs(eyes[1] - eyes[0]) * level / 100
    a = 1 + (errors[1] - errors[0]) / (eyes[1] - eyes[0])
    b = eyes[0] + errors[0] - a * eyes[0]
    matrix = np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, pixels.shape[1::-1]
    return cv2.warpAffine(pixels, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


# Each kind, with what its level means and the levels that it takes.
KINDS: dict[str, tuple[_Spoil, str, tuple[float, float]]] = {
    "blur": (_blur, "Gaussian blur, deviation in pixels", (0, 100)),
    "noise": (_noise, "Noise, deviation in grey levels", (0, 255)),
    "resolution": (_resolution, "Resolution, % of the image's", (1, 100)),
    "occlusion": (_occlusion, "Occlusion, % of the face", (0, 100)),
    "jpeg": (_jpeg, "JPEG quality", (1, 100)),
    "eyes": (_eye_error, "Error of each eye, % of their distance", (0, 40)),
}


def require_kind(kind: str, levels: list[float]) -> None:
    if kind not in KINDS:
        raise RequestError(f"`degrade` has no kind {kind!r}. {suggest(kind, KINDS)}")
    _, meaning, (low, high) = KINDS[kind]
    if not all(low <= level <= high for level in levels):
        raise RequestError(f"The levels of {kind} run from {low} to {high} ({meaning}).")


@dataclass(frozen=True)
class Degraded:
    """Cuts as `cutter` does, from a worse picture. A photo gets the same draws at each level."""

    cutter: Cutter
    kind: str
    level: float
    seed: int

    @property
    def needs_landmarks(self) -> bool:
        return self.cutter.needs_landmarks

    @property
    def crop_type(self) -> np.dtype[Any]:
        return self.cutter.crop_type

    def cut(self, face: FoundFace) -> Array:
        picture = face.picture

        def spoiled(pixels: Array) -> Array:
            random = np.random.default_rng([self.seed, int(picture.digest, 16)])
            return KINDS[self.kind][0](pixels, face, self.level, random)

        worse = Picture(
            spoiled(picture.pixels), picture.size, picture.name, lambda: spoiled(picture.colour)
        )
        return self.cutter.cut(replace(face, picture=worse))
