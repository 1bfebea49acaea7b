"""Embedders of a grey face that is aligned by its eyes. The plainest takes the pixels."""

from typing import Any

import numpy as np

from facespace.arrays import Array, unit_rows
from facespace.embedders.copies import jittered_copies
from facespace.embedders.embedder import Embedder
from facespace.embedders.light import normalize_light
from facespace.images import FoundFace, Frame
from facespace.method import Method


class GreyEmbedder(Embedder):
    """The light-normalised pixels. Gabor features and ICA codes replace only `features`."""

    @property
    def crop_type(self) -> np.dtype[Any]:
        return np.dtype((np.uint8, (self.method.height, self.method.width)))

    def cut(self, face: FoundFace) -> Array:
        return face.crop(frame_of(self.method))

    def describe(self, crops: Array) -> Array:
        features = self.features(normalize_light(crops, self.method.light))
        return unit_rows(features) if self.method.unit_norm else features

    def features(self, images: Array) -> Array:
        """From light-normalised faces (n, height, width) to (n, d), both float32."""
        count, height, width = images.shape
        return images.reshape(count, height * width)

    @property
    def copies(self) -> int:
        return self.method.copies

    def with_copies(self, crops: Array, copies: int, seed: int) -> Array:
        jitter, mirror = self.method.jitter, self.method.mirror
        return jittered_copies(crops, copies=copies, jitter=jitter, mirror=mirror, seed=seed)


def frame_of(method: Method) -> Frame:
    """The frame in which `method` aligns a face by its eyes."""
    return Frame(method.width, method.height, method.eye_gap, method.eye_height)
