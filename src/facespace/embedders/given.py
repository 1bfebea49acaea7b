"""The embedder of vectors that were made elsewhere."""

from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.embedders.embedder import Embedder
from facespace.errors import RequestError
from facespace.images import FoundFace

_NO_PHOTOS = (
    "features=given stands for embeddings that were made elsewhere, and cannot describe a photo. "
    "To evaluate such embeddings, pass them as `features`."
)


class GivenEmbedder(Embedder):
    """The user's vectors take the place of crops, and are their own features."""

    @property
    def crop_type(self) -> np.dtype[Any]:
        raise RequestError(_NO_PHOTOS)

    def cut(self, face: FoundFace) -> Array:
        raise RequestError(_NO_PHOTOS)

    def describe(self, crops: Array) -> Array:
        return np.asarray(crops)
