"""Any facespace method as a transformer or a classifier."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from facespace.arrays import Array
from facespace.embedders import NetworkSource, embedder_for, with_network
from facespace.embedders.chain import fit_chain
from facespace.embedders.face_space import FaceSpace
from facespace.errors import RequestError
from facespace.images import DetectorSource, FaceFinder, acquire
from facespace.method import DEFAULT_METHOD, MethodSource, load_method

_SMALLEST_FACE = 16 * 16


class _FaceEstimator(BaseEstimator):  # type: ignore[misc]
    """What the embedder and the classifier share: their parameters, and the way to crops."""

    def __init__(
        self,
        method: MethodSource = DEFAULT_METHOD,
        *,
        pca: int | str | None = None,
        keep: int | float | str | None = None,
        metric: str | None = None,
        settings: Mapping[str, Any] | None = None,
        image_shape: tuple[int, int] | None = None,
        align: str = "auto",
        detector: DetectorSource = None,
        network: NetworkSource = None,
    ) -> None:
        self.method = method
        self.pca = pca
        self.keep = keep
        self.metric = metric
        self.settings = settings
        self.image_shape = image_shape
        self.align = align
        self.detector = detector
        self.network = network

    def _fit(self, X: Any, labels: Array | None) -> Array:
        """Fit the chain, and return X as the crops that the chain takes."""
        given = {"pca": self.pca, "keep": self.keep, "metric": self.metric}
        changes = {key: value for key, value in given.items() if value is not None}
        self.method_ = load_method(self.method, {**(self.settings or {}), **changes})
        # One pass over a generator would lose the image that is looked at here.
        X = list(X) if isinstance(X, Iterator) else X
        self._takes_vectors = self.image_shape is None and not _holds_images(X)
        method = self.method_
        if self._takes_vectors:
            method = method.variant(features="given")
        self._embedder = embedder_for(with_network(method, self.network))

        crops = self._crops(X, reset=True)
        labels = np.arange(len(crops)) if labels is None else labels
        check_consistent_length(crops, labels)
        may_be_images = self._takes_vectors and crops.shape[1] >= _SMALLEST_FACE
        if may_be_images and self.method_.features != "pixels":
            warnings.warn(
                f"The rows of X skip the image stages of {method.name}. If they are flattened "
                "images, give image_shape=(height, width).",
                stacklevel=3,
            )
        self._chain = fit_chain(self._embedder, crops, labels)
        return crops

    def _embed(self, X: Any) -> Array:
        crops = self._crops(X, reset=False)
        return self._chain.embed(crops)

    def _crops(self, X: Any, *, reset: bool) -> Array:
        """Aligned faces, or checked feature vectors."""
        if not reset:
            check_is_fitted(self)
        X = list(X) if isinstance(X, Iterator) else X
        if self._takes_vectors or not _holds_images(X):
            X = validate_data(self, X, reset=reset, ensure_min_samples=2 if reset else 1)
            if self._takes_vectors:
                return X
            if self.image_shape is None or X.shape[1] != np.prod(self.image_shape):
                raise RequestError(
                    f"Rows of {X.shape[1]} values are no images of {self.image_shape}."
                )
            X = X.reshape(len(X), *self.image_shape)
        align = self.align if reset else self._finder
        acquired = acquire(list(X), {"face": self._embedder}, align=align, detector=self.detector)
        acquired.require_all()
        if reset:
            self._finder: FaceFinder = acquired.finder
        return acquired.crops["face"]


class FaceEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _FaceEstimator):  # type: ignore[misc]
    """Faces to embeddings (n, k). Without `y`, each image counts as a person of its own.

    X is paths, Pillow images, `Faces`, an (n, height, width) array, or a matrix.

    Parameters
    ----------
    method
        A preset's name, a TOML file or a `Method`.
    pca, keep, metric
        These keys of the method, as parameters that a grid search can vary. None leaves one as is.
    settings
        Any other keys to change.
    image_shape
        (height, width), if X is a matrix of flattened images. Without it, the rows of a matrix are
        feature vectors, which skip the method's image stages.
    align, detector
        How faces are found, as in `facespace.evaluate`.
    network
        A copy of the network's file, for a method that has one.

    Examples
    --------
    >>> faces = facespace.load_sample()
    >>> FaceEmbedder("liu-ica").fit_transform(faces).shape[1]
    40
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit_to_people(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        # The inherited one reads X twice, which finds every face twice and exhausts a generator.
        crops = self._fit_to_people(X, y)
        return self._chain.embed(crops)

    def _fit_to_people(self, X: Any, y: Any) -> Array:
        labels = None if y is None else np.unique(column_or_1d(y), return_inverse=True)[1]
        crops = self._fit(X, labels)
        self._n_features_out = self._chain.projection.dimensions
        return crops

    def transform(self, X: Any) -> Array:
        return self._embed(X)

    def inverse_transform(self, X: Any) -> Array:
        """Faces (n, height, width) rebuilt from embeddings, for a method on pixels."""
        check_is_fitted(self)
        if self._takes_vectors:
            raise RequestError("Only images can be rebuilt. Give images, or `image_shape`.")
        return FaceSpace(self._chain).inverse_transform(X)


class FaceClassifier(ClassifierMixin, _FaceEstimator):  # type: ignore[misc]
    """Closed-set identification: it always names somebody. A `Gallery` can answer "unknown".

    X is paths, Pillow images, `Faces`, an (n, height, width) array, or a matrix.

    Parameters
    ----------
    method
        A preset's name, a TOML file or a `Method`.
    pca, keep, metric
        These keys of the method, as parameters that a grid search can vary. None leaves one as is.
    settings
        Any other keys to change.
    image_shape
        (height, width), if X is a matrix of flattened images. Without it, the rows of a matrix are
        feature vectors, which skip the method's image stages.
    align, detector
        How faces are found, as in `facespace.evaluate`.
    network
        A copy of the network's file, for a method that has one.

    Examples
    --------
    >>> faces = facespace.load_sample()
    >>> classifier = FaceClassifier("fisherfaces").fit(faces[1:], faces.subjects[1:])
    >>> classifier.predict(faces[:1]).tolist()
    ['s1']
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise RequestError("It takes 2 people to tell apart, and y has at most 1 class.")
        crops = self._fit(X, labels)
        self._references = self._chain.matcher.references(self._chain.embed(crops), labels)
        return self

    def decision_function(self, X: Any) -> Array:
        """Scores (n, people); for two people, (n,): the second's less the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _scores(self, X: Any) -> Array:
        probes = self._embed(X)
        return self._chain.matcher.scores(probes, self._references)


def _holds_images(X: Any) -> bool:
    """Whether the items of X are whole images or paths, and not rows of numbers."""
    if getattr(X, "ndim", None) == 2 or not hasattr(X, "__iter__"):
        return False
    first = next(iter(X), 0)
    if isinstance(first, list | tuple | np.ndarray):
        return np.ndim(first) > 1
    return not isinstance(first, int | float | np.number)
