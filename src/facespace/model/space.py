"""The costly first half of a fit, features and PCA, which many methods can share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from facespace.arrays import Array, spans, spillable
from facespace.errors import RequestError
from facespace.features import extract_features, learn_features, training_copies
from facespace.method import Method
from facespace.parallel import parallel_map, single_threaded_blas
from facespace.subspace.pca import PrincipalAxes, principal_axes

_LATER_KEYS = {
    *("pca", "whiten", "ica", "architecture", "scale", "rank", "discriminant", "shrink", "keep"),
    *("metric", "match", "cohort", "threshold"),
}
_BATCH = 64
# More copies than this add time but nothing to the estimate of how a face varies.
_MOST_COPIES = 3_000
# PCA runs at a multiple of this size and is then cut down. So a fit at any P gets the very bits
# that a sweep gets, which matters because ICA can turn a rounding error into another optimum.
_PCA_STEP = 100
_AUTO_AXES = 400


@dataclass(frozen=True)
class Encoder:
    """From aligned faces to coordinates on the principal axes."""

    method: Method
    learned: dict[str, Array]  # what the features learned
    mean: Array  # (d,)
    axes: Array  # (m, d)

    def coordinates(self, crops: Array) -> Array:
        """(n, height, width) uint8 -> (n, m) float32."""
        batches = [crops[span] for span in spans(len(crops), _BATCH)]
        blocks = parallel_map(self._batch, batches, label="Embedding", remote=True)
        return np.concatenate([np.empty((0, len(self.axes)), np.float32), *blocks])

    def _batch(self, crops: Array) -> Array:
        return (extract_features(crops, self.method, self.learned) - self.mean) @ self.axes.T


@dataclass(frozen=True)
class Sample:
    """A training set on its leading principal axes."""

    principal: PrincipalAxes
    labels: Array  # (rows,), 0 to people - 1
    original: Array  # (rows,), false for jittered copies
    freedom: int  # in how many directions the rows can differ at most


class FeatureSpace:
    """The features of one training set. Every method with this `space_key` can be fitted in it."""

    def __init__(self, method: Method, crops: Array, subjects: Array) -> None:
        if len(crops) < 2:
            raise RequestError(f"Training needs at least 2 faces, and there are {len(crops)}.")
        self.method = method
        labels = np.unique(subjects, return_inverse=True)[1]
        with single_threaded_blas():
            self.learned = learn_features(crops, labels, method)
        self._features, source = _training_features(crops, method, self.learned)
        self._labels = labels[source]
        self._original = np.diff(source, prepend=-1) != 0
        self._samples: dict[int, Sample] = {}

    def sample(self, method: Method) -> Sample:
        """The training set on at least as many axes as `method` asks for, or on all there are."""
        count = _axes_for(method)
        if count not in self._samples:
            self._samples[count] = sample_of(self._features, self._labels, method, self._original)
        return self._samples[count]

    def encoder(self, principal: PrincipalAxes) -> Encoder:
        mean, axes = principal.mean.astype(np.float32), principal.axes.astype(np.float32)
        return Encoder(self.method, self.learned, mean, axes)


def sample_of(
    features: Array, labels: Array, method: Method, original: Array | None = None
) -> Sample:
    """The PCA of `features` (rows, d) that `method` needs."""
    count, (rows, width) = _axes_for(method), features.shape
    principal = principal_axes(features, count)
    found = len(principal.variances)
    if not found:
        raise RequestError("All the training images are the same; there is nothing to fit.")
    freedom = found if found < min(count, width) else rows - 1
    return Sample(principal, labels, np.ones(rows, bool) if original is None else original, freedom)


def space_key(method: Method) -> Hashable:
    """Equal for methods that have the same features."""
    random = method.features == "codes" or method.copies > 0
    unused = _LATER_KEYS if random else _LATER_KEYS | {"seed"}
    return tuple(value for key, value in method.settings().items() if key not in unused)


def _axes_for(method: Method) -> int:
    return _AUTO_AXES if method.pca == "auto" else -(-method.pca // _PCA_STEP) * _PCA_STEP


def _training_features(
    crops: Array, method: Method, learned: dict[str, Array]
) -> tuple[Array, Array]:
    """Features (rows, d) of the images and their copies, and the image that each row is of."""
    each = min(method.copies, max(1, _MOST_COPIES // len(crops)))
    batches = list(spans(len(crops), max(1, 4 * _BATCH // (1 + each))))
    stride = max(1, -(-len(crops) * each // _MOST_COPIES))
    copies = [0 if number % stride else each for number in range(len(batches))]
    source = np.concatenate(
        [np.arange(s.start, s.stop).repeat(1 + n) for s, n in zip(batches, copies, strict=True)]
    )
    tasks = [
        (crops[span], count, method.seed * len(crops) + span.start)
        for span, count in zip(batches, copies, strict=True)
    ]
    extract: Callable[..., Array] = partial(_copy_and_extract, method, learned)
    features, start = np.empty(0), 0
    for block in parallel_map(extract, tasks, label="Extracting features", remote=True):
        if not start:
            features = spillable((len(source), block.shape[1]), np.float32)
        features[start : start + len(block)] = block
        start += len(block)
    return features, source


def _copy_and_extract(
    method: Method, learned: dict[str, Array], task: tuple[Array, int, int]
) -> Array:
    crops, copies, seed = task
    if copies:
        crops = training_copies(crops, method.variant(copies=copies), seed)
    return np.concatenate(
        [extract_features(crops[span], method, learned) for span in spans(len(crops), _BATCH)]
    )
