"""The aligned faces that a gallery keeps if its owner asks, so that it can change models."""

import io
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from facespace.arrays import Array
from facespace.images import Eyes, FaceFinder, FoundFace, Frame

# This shows the whole head, which is room enough for a detector and for every preset's crop.
_HEAD = Frame(224, 256, eye_gap=0.27, eye_height=0.44)
_CROP_SIZE = 92, 112


@dataclass(frozen=True)
class KeptFace:
    """Cuts the face to keep, as an embedder cuts its crop."""

    frame: Frame
    needs_landmarks = False

    @classmethod
    def found_by(cls, finder: FaceFinder) -> Self:
        if finder.mode != "none":
            return cls(_HEAD)
        # A ready crop is kept whole, so the eyes' place does not count.
        return cls(Frame(*(finder.crop_size or _CROP_SIZE), _HEAD.eye_gap, _HEAD.eye_height))

    @property
    def crop_type(self) -> np.dtype[Any]:
        return np.dtype((np.uint8, (self.frame.height, self.frame.width, 3)))

    def cut(self, face: FoundFace) -> Array:
        return face.crop(self.frame, colour=True)


def encode_face(crop: Array) -> bytes:
    """A PNG file. The marks of a lossy one would be the same on every face, and lift strangers."""
    file = io.BytesIO()
    Image.fromarray(crop).save(file, "PNG", compress_level=3)
    return file.getvalue()


def decode_face(content: bytes) -> tuple[Array, Eyes | None]:
    """A kept face, and its eyes unless it is a ready crop."""
    image = Image.open(io.BytesIO(content), formats=["PNG"])
    return np.asarray(image), _HEAD.eyes if image.size == (_HEAD.width, _HEAD.height) else None
