"""A fitted method: from aligned faces to embeddings, and from embeddings to scores."""

from dataclasses import dataclass
from functools import cached_property

from facespace.arrays import Array
from facespace.method import Method
from facespace.model.projection import Projection, fit_projection
from facespace.model.space import Encoder, FeatureSpace
from facespace.parallel import single_threaded_blas
from facespace.subspace.compare import Matcher


@dataclass(frozen=True)
class Chain:
    """`method` holds the sizes that were really used."""

    method: Method
    encoder: Encoder
    projection: Projection

    @cached_property
    def matcher(self) -> Matcher:
        return self.projection.matcher(self.method)

    def embed(self, crops: Array) -> Array:
        """(n, height, width) uint8 -> (n, k) float32."""
        with single_threaded_blas():
            return self.projection.apply(self.encoder.coordinates(crops))


def fit_chain(method: Method, crops: Array, subjects: Array) -> Chain:
    """Fit `method` on aligned faces (n, height, width) of `subjects` (n,)."""
    return chain_in(FeatureSpace(method, crops, subjects), method)


def chain_in(space: FeatureSpace, method: Method) -> Chain:
    """Fit `method` in a space that other methods may share."""
    sample = space.sample(method)
    with single_threaded_blas():
        projection = fit_projection(sample, method)
    pca, keep = len(projection.transform), projection.kept_count(method)
    encoder = space.encoder(sample.principal.leading(pca))
    return Chain(method.variant(pca=pca, keep=keep), encoder, projection.keeping(keep))
