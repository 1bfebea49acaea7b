"""Any facespace method as a transformer or a classifier."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from facespace.arrays import Array
from facespace.errors import RequestError
from facespace.images import DetectorSource, choose_aligner
from facespace.method import DEFAULT_METHOD, MethodSource, load_method
from facespace.model.acquire import acquire, frame_of, image_list
from facespace.model.chain import fit_chain
from facespace.model.projection import fit_projection
from facespace.model.space import sample_of

_SMALLEST_FACE = 16 * 16


class _FaceEstimator(BaseEstimator):  # type: ignore[misc]
    """X is paths, Pillow images, `Faces`, an (n, height, width) array, or a matrix.

    A matrix holds flattened images of `image_shape` or, without that, ready feature vectors, which
    skip the method's image stages. `pca`, `keep` and `metric` override the method's own, as do any
    other keys in `settings`.
    """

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
    ) -> None:
        self.method = method
        self.pca = pca
        self.keep = keep
        self.metric = metric
        self.settings = settings
        self.image_shape = image_shape
        self.align = align
        self.detector = detector

    def _fit(self, X: Any, labels: Array | None) -> Array:
        """Fit the chain, and return X in the form that `_project` takes."""
        given = {"pca": self.pca, "keep": self.keep, "metric": self.metric}
        changes = {key: value for key, value in given.items() if value is not None}
        self.method_ = method = load_method(self.method, {**(self.settings or {}), **changes})
        self._takes_vectors = self.image_shape is None and not _holds_images(X)
        prepared = self._prepare(X, reset=True)
        labels = np.arange(len(prepared)) if labels is None else labels
        check_consistent_length(prepared, labels)
        if not self._takes_vectors:
            chain = fit_chain(method, prepared, labels)
            self._encoder, self._projection = chain.encoder, chain.projection
            return prepared
        if method.features != "pixels" and prepared.shape[1] >= _SMALLEST_FACE:
            warnings.warn(
                f"The rows of X skip the image stages of {method.name}. If they are flattened "
                "images, give image_shape=(height, width).",
                stacklevel=3,
            )
        sample = sample_of(prepared, labels, method)
        projection = fit_projection(sample, method)
        self._projection = projection.keeping(projection.kept_count(method))
        self._mean, self._axes = sample.principal.mean, sample.principal.axes
        return prepared

    def _prepare(self, X: Any, *, reset: bool) -> Array:
        """Aligned faces, or checked feature vectors."""
        if not reset:
            check_is_fitted(self)
        if self._takes_vectors or not _holds_images(X):
            X = validate_data(self, X, reset=reset, ensure_min_samples=1 + reset)
            if self._takes_vectors:
                return X
            if self.image_shape is None or X.shape[1] != np.prod(self.image_shape):
                raise RequestError(
                    f"Rows of {X.shape[1]} values are no images of {self.image_shape}."
                )
            X = X.reshape(len(X), *self.image_shape)
        sources, eyes = image_list(list(X))
        if reset:
            self._aligner = choose_aligner(
                sources, has_eyes=any(eyes), align=self.align, detector=self.detector
            )[0]
        frame = frame_of(self.method_)
        acquired = acquire(self._aligner, sources, eyes, [frame])
        acquired.require_all()
        return acquired.crops[frame]

    def _project(self, prepared: Array) -> Array:
        if self._takes_vectors:
            return self._projection.apply((prepared - self._mean) @ self._axes.T)
        return self._projection.apply(self._encoder.coordinates(prepared))


class FaceEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _FaceEstimator):  # type: ignore[misc]
    """Faces to embeddings (n, k). Without `y`, each image counts as a person of its own."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X, None if y is None else np.unique(column_or_1d(y), return_inverse=True)[1])
        self._n_features_out = self._projection.transform.shape[1]
        return self

    def transform(self, X: Any) -> Array:
        return self._project(self._prepare(X, reset=False))


class FaceClassifier(ClassifierMixin, _FaceEstimator):  # type: ignore[misc]
    """Closed-set identification: it always names somebody. A `Gallery` can answer "unknown"."""

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise RequestError("It takes 2 people to tell apart, and y has at most 1 class.")
        prepared = self._fit(X, labels)
        self._matcher = self._projection.matcher(self.method_)
        self._references = self._matcher.references(self._project(prepared), labels)
        return self

    def decision_function(self, X: Any) -> Array:
        """Scores (n, people); for two people, (n,): the second's less the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _scores(self, X: Any) -> Array:
        probes = self._project(self._prepare(X, reset=False))
        return self._matcher.scores(probes, self._references)


def _holds_images(X: Any) -> bool:
    """Whether the items of X are whole images or paths, and not rows of numbers."""
    if getattr(X, "ndim", None) == 2 or not hasattr(X, "__iter__"):
        return False
    first = next(iter(X), 0)
    if isinstance(first, list | tuple | np.ndarray):
        return np.ndim(first) > 1
    return not isinstance(first, int | float | np.number)
