"""A pretrained network as an embedder, alone or fused with ICA codes.

The network learns nothing here and is by far the slowest step. So it runs as the face is cut, and
only once for each image, however many fits follow. A crop holds its output beside the grey face.
"""

import math
from dataclasses import replace
from typing import Any, Self

import cv2
import numpy as np

from facespace.arrays import Array, records, unit_rows
from facespace.embedders.codes import CodeEmbedder
from facespace.embedders.embedder import Embedder
from facespace.embedders.grey import frame_of
from facespace.embedders.onnx_network import SIDE, load_network
from facespace.errors import NoFaceError
from facespace.images import FoundFace

# Where SFace, ArcFace and their kin expect the five landmarks, as x + iy.
_LANDMARKS = np.array(
    [
        38.2946 + 51.6963j,
        73.5318 + 51.5014j,
        56.0252 + 71.7366j,
        41.5493 + 92.3655j,
        70.7299 + 92.2041j,
    ]
)
# A face's shadows are lifted until its darkest quarter is this bright, by no less than this gamma.
_SHADOW_LEVEL, _LEAST_GAMMA = 0.35, 0.5
_INNER_FACE = np.s_[40:100, 30:82]
# From this turn of the head on, which is about 30 degrees, the codes count for nothing.
_TURN_WITHOUT_CODES = 0.3


class NetworkEmbedder(Embedder):
    """The network's output, at length 1."""

    needs_landmarks = True

    @property
    def crop_type(self) -> np.dtype[Any]:
        pixels = "pixels", np.uint8, (self.method.height, self.method.width)
        output = "output", np.float32, (load_network(self.method.network).dimensions,)
        return np.dtype([pixels, output, ("turn", np.float32)])

    def cut(self, face: FoundFace) -> Array:
        method = self.method
        aligned = face.crop_at(_LANDMARKS, SIDE, smeared=method.network_crop == "smeared")
        colour = _with_shadows_lifted(aligned)
        if method.network_order == "bgr":
            colour = colour[:, :, ::-1]
        scaled = (colour - method.network_mean) / method.network_scale
        output = load_network(method.network).run(scaled)
        if not np.isfinite(output).all():
            raise NoFaceError(f"{face.picture.name}: the network gave no usable numbers for it.")
        return np.array((face.crop(frame_of(method)), output, face.turn), self.crop_type)

    def describe(self, crops: Array) -> Array:
        return unit_rows(crops["output"])


class FusedEmbedder(NetworkEmbedder):
    """The network's output beside the ICA codes, so that a cosine is a weighted mean of theirs."""

    def fit(self, crops: Array, people: Array) -> Self:
        return replace(self, learned=self._codes.fit(crops["pixels"], people).learned)

    def describe(self, crops: Array) -> Array:
        return self.finish(self.prepare(crops))

    def prepare(self, crops: Array) -> Array:
        codes = self._codes.prepare(crops["pixels"])
        shares = np.full(len(crops), self.method.code_share, np.float32)
        if self.method.code_weight == "adaptive":
            # The codes know nothing of a turned or covered face, and would only dilute its score.
            frontal = (1 - np.abs(crops["turn"]) / _TURN_WITHOUT_CODES).clip(0)
            shares *= codes["clearness"] * frontal
        return records(network=super().describe(crops), codes=codes, share=shares)

    def finish(self, prepared: Array) -> Array:
        shares = prepared["share"][:, None]
        codes = unit_rows(self._codes.finish(prepared["codes"]))
        return np.hstack([np.sqrt(1 - shares) * prepared["network"], np.sqrt(shares) * codes])

    def refit(self, crops: Array, people: Array) -> Self:
        return replace(self, learned=self._codes.refit(crops["pixels"], people).learned)

    @property
    def _codes(self) -> CodeEmbedder:
        return CodeEmbedder(self.method, self.learned)


def _with_shadows_lifted(colour: Array) -> Array:
    """The face as float32. Networks have seen few faces in deep shadow; others are unchanged."""
    grey = cv2.cvtColor(colour[_INNER_FACE], cv2.COLOR_RGB2GRAY)
    shadow = np.clip(np.quantile(grey, 0.25) / 255, 1 / 255, _SHADOW_LEVEL)
    gamma = max(math.log(_SHADOW_LEVEL) / math.log(shadow), _LEAST_GAMMA)
    levels = 255 * np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(gamma)
    return cv2.LUT(colour, levels)
