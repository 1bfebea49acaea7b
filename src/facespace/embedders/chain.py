"""A fitted method: from crops to embeddings, and from embeddings to scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facespace.arrays import Array
from facespace.embedders.embedder import Embedder
from facespace.embedders.matcher import Matcher
from facespace.embedders.projection import Projection, fit_projection
from facespace.embedders.space import FeatureSpace, Subspace, coordinates_in
from facespace.method import Method
from facespace.parallel import single_threaded_blas


@dataclass(frozen=True)
class Chain:
    """The fitted stages in their order. `method` holds the sizes that were really used."""

    method: Method
    embedder: Embedder
    subspace: Subspace | None
    projection: Projection

    @cached_property
    def matcher(self) -> Matcher:
        """What compares this chain's embeddings."""
        return Matcher(self.method, self.projection.between, self.projection.cohort)

    def embed(self, crops: Array) -> Array:
        """The embeddings (n, k) of n crops that `embedder` has cut."""
        if not len(crops):
            return np.empty((0, self.projection.dimensions), np.float32)
        with single_threaded_blas():
            (coordinates,) = coordinates_in([self.subspace], self.embedder, crops)
            return self.projection.apply(coordinates)

    def project(self, features: Array) -> Array:
        """The embeddings (n, k) of crops that `embedder` has described already."""
        with single_threaded_blas():
            coordinates = self.subspace.coordinates(features) if self.subspace else features
            return self.projection.apply(coordinates)


def fit_chain(embedder: Embedder, crops: Array, subjects: Array) -> Chain:
    """Fit an embedder, and the rest of its method, to n crops of `subjects` (n,)."""
    return chain_in(FeatureSpace.fit(embedder, crops, subjects), embedder.method)


def chain_in(space: FeatureSpace, method: Method) -> Chain:
    """Fit `method` in a space that other methods may share."""
    rows = space.rows(method)
    with single_threaded_blas():
        projection = fit_projection(rows, method)
    keep = projection.kept_count(method)
    if projection.transform is None:
        return Chain(method.variant(keep=keep), space.embedder, None, projection.keeping(keep))
    pca = len(projection.transform)
    used = method.variant(pca=pca, keep=keep)
    return Chain(used, space.embedder, rows.subspace(pca), projection.keeping(keep))
