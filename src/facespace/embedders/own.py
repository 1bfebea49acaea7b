"""A user's own extractor as an embedder: a function of one face, or a scikit-learn transformer."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np

from facespace.arrays import Array
from facespace.embedders.grey import GreyEmbedder
from facespace.embedders.light import normalize_light
from facespace.errors import RequestError


class OwnEmbedder(GreyEmbedder):
    """The extractor is given aligned grey faces as float32, after the key `light`."""

    def fit(self, crops: Array, people: Array) -> Self:
        """A transformer is fitted anew to each training set, and the user's own is left alone."""
        if not hasattr(self.method.extractor, "transform"):
            return self
        transformer = copy.deepcopy(self.method.extractor)
        transformer.fit(normalize_light(crops, self.method.light).reshape(len(crops), -1), people)
        return replace(self, method=self.method.variant(extractor=transformer))

    def features(self, images: Array) -> Array:
        extractor = self.method.extractor
        if hasattr(extractor, "transform"):
            rows = extractor.transform(images.reshape(len(images), -1))
        else:
            rows = [np.ravel(extractor(image)) for image in images]
        try:
            features = np.array(rows, np.float32)
        except ValueError, TypeError:
            features = np.empty(0, np.float32)
        if features.ndim != 2 or not features.size or not np.isfinite(features).all():
            raise RequestError(
                f"{self.method.name} must give every face the same number of finite values."
            )
        return features
