"""The costly first half of a fit, the features and their PCA, which many methods can share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from facespace.arrays import Array, spans, spillable
from facespace.embedders.embedder import Embedder
from facespace.errors import RequestError
from facespace.method import Method
from facespace.parallel import parallel_map, single_threaded_blas
from facespace.subspace.pca import PrincipalAxes, principal_axes

_BATCH = 64
# More copies than this add time but nothing to the estimate of how a face varies.
_MOST_COPIES = 3_000
# PCA runs at a multiple of this size and is then cut down. So a fit at any P gets the very bits
# that a sweep gets, which matters because ICA can turn a rounding error into another optimum.
_PCA_STEP = 100
_AUTO_AXES = 400

type _Describe = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Subspace:
    """The mean (d,) of some features, and their leading principal axes (m, d)."""

    mean: Array
    axes: Array

    def coordinates(self, features: Array) -> Array:
        """(n, m), from features (n, d)."""
        return (features - self.mean) @ self.axes.T


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """A training set, one row for each image or jittered copy."""

    coordinates: Array  # (rows, m) on the principal axes; without PCA, the features themselves
    people: Array  # (rows,), numbered from 0
    original: Array  # (rows,), false for copies
    principal: PrincipalAxes | None = None
    freedom: int = 0  # in how many directions the rows can differ at most

    def subspace(self, count: int | None = None) -> Subspace | None:
        """The first `count` principal axes, or all of them. None if there was no PCA."""
        if self.principal is None:
            return None
        mean, axes = self.principal.mean, self.principal.axes[:count]
        return Subspace(mean.astype(np.float32), axes.astype(np.float32))


class FeatureSpace:
    """An embedder fitted to one training set, and that set's features.

    Methods that are equal `up_to("features")` can all be fitted in one space.
    """

    def __init__(self, embedder: Embedder, features: Array, people: Array, original: Array) -> None:
        self.embedder = embedder
        self._features, self._people, self._original = features, people, original
        self._rows: dict[int, TrainingRows] = {}

    @classmethod
    def fit(cls, embedder: Embedder, crops: Array, subjects: Array) -> Self:
        """Fit an embedder to n crops of `subjects` (n,), and describe those and their copies."""
        embedder, people = _fitted(embedder, crops, subjects)
        features, images = _training_rows(embedder, embedder.describe, crops)
        return cls(embedder, features, people[images], _is_original(images))

    def rows(self, method: Method) -> TrainingRows:
        """The training set on at least as many axes as `method` asks for, or on all there are."""
        count = _axes_for(method)
        if count not in self._rows:
            self._rows[count] = self._on_axes(count)
        return self._rows[count]

    def coordinates(self, methods: Sequence[Method], crops: Array) -> list[Array]:
        """For each method, these crops in the coordinates of its `rows`.

        The crops are described once, however many methods there are.
        """
        by_size = {_axes_for(method): self.rows(method) for method in methods}
        subspaces = [rows.subspace() for rows in by_size.values()]
        found = dict(zip(by_size, coordinates_in(subspaces, self.embedder, crops), strict=True))
        return [found[_axes_for(method)] for method in methods]

    def _on_axes(self, count: int) -> TrainingRows:
        if count == 0:
            return TrainingRows(self._features, self._people, self._original)
        principal = principal_axes(self._features, count)
        found = len(principal.variances)
        if not found:
            raise RequestError("All the training images are the same; there is nothing to fit.")
        rows, width = self._features.shape
        reached_the_rank = found < min(count, width)
        freedom = found if reached_the_rank else rows - 1
        return TrainingRows(principal.coordinates, self._people, self._original, principal, freedom)


class SharedFit:
    """Gives the spaces of several subsets of one training set, at little more than the cost of one.

    All share what the embedder learns without labels, and the crops' rows up to that step.
    """

    def __init__(self, embedder: Embedder, crops: Array, subjects: Array) -> None:
        self._crops = crops
        self._embedder, self._people = _fitted(embedder, crops, subjects)
        self._prepared, self._images = _training_rows(self._embedder, self._embedder.prepare, crops)

    def space(self, among: Array) -> tuple[FeatureSpace, Array]:
        """The space of the crops that `among` (n,) marks, and the features (n, d) of all crops."""
        embedder = self._embedder
        with single_threaded_blas():
            if not among.all():
                embedder = embedder.refit(self._crops[among], _numbered(self._people[among]))
            features = embedder.finish(self._prepared)
        rows, original = among[self._images], _is_original(self._images)
        people = _numbered(self._people[self._images[rows]])
        return FeatureSpace(embedder, features[rows], people, original[rows]), features[original]


def _fitted(embedder: Embedder, crops: Array, subjects: Array) -> tuple[Embedder, Array]:
    """The embedder after its fit, and each crop's person as a number from 0."""
    if len(crops) < 2:
        raise RequestError(f"Training needs at least 2 faces, and there are {len(crops)}.")
    people = _numbered(subjects)
    with single_threaded_blas():
        return embedder.fit(crops, people), people


def _numbered(subjects: Array) -> Array:
    return np.unique(subjects, return_inverse=True)[1]


def _is_original(image_of_row: Array) -> Array:
    """An image's own row comes before those of its copies."""
    return np.diff(image_of_row, prepend=-1) != 0


def coordinates_in(
    subspaces: Sequence[Subspace | None], embedder: Embedder, crops: Array
) -> list[Array]:
    """The coordinates (n, m) of n crops in each subspace, or for None their plain features.

    The features of a large set would not fit in memory, so they are made a batch at a time.
    """
    batches = [crops[span] for span in spans(len(crops), _BATCH)]
    describe = partial(_batch_coordinates, subspaces, embedder)
    results = parallel_map(describe, batches, label="Embedding", remote=True)
    return [np.concatenate(blocks) for blocks in zip(*results, strict=True)]


def _batch_coordinates(
    subspaces: Sequence[Subspace | None], embedder: Embedder, crops: Array
) -> list[Array]:
    features = embedder.describe(crops)
    return [subspace.coordinates(features) if subspace else features for subspace in subspaces]


def _axes_for(method: Method) -> int:
    if not method.uses_pca:
        return 0
    if isinstance(method.pca, str):
        return _AUTO_AXES
    return math.ceil(method.pca / _PCA_STEP) * _PCA_STEP


def _training_rows(embedder: Embedder, describe: _Describe, crops: Array) -> tuple[Array, Array]:
    """A row for each image and each of its copies, and the image that each row is of."""
    method, count = embedder.method, len(crops)
    copies_each = min(embedder.copies, max(1, _MOST_COPIES // count))
    # Where even one copy of each image would be too many, only some batches get copies.
    stride = max(1, math.ceil(count * copies_each / _MOST_COPIES))
    batch_size = max(1, 4 * _BATCH // (1 + copies_each))

    tasks, images = [], []
    for number, span in enumerate(spans(count, batch_size)):
        copies = copies_each if number % stride == 0 else 0
        seed = method.seed * count + span.start
        tasks.append((crops[span], copies, seed))
        images.append(np.arange(span.start, span.stop).repeat(1 + copies))
    image_of_row = np.concatenate(images)

    of_task = partial(_describe_with_copies, embedder, describe)
    features, start = np.empty(0), 0
    for block in parallel_map(of_task, tasks, label="Extracting features", remote=True):
        if start == 0:
            features = spillable((len(image_of_row), *block.shape[1:]), block.dtype)
        features[start : start + len(block)] = block
        start += len(block)
    return features, image_of_row


def _describe_with_copies(
    embedder: Embedder, describe: _Describe, task: tuple[Array, int, int]
) -> Array:
    crops, copies, seed = task
    if copies:
        crops = embedder.with_copies(crops, copies, seed)
    return np.concatenate([describe(crops[span]) for span in spans(len(crops), _BATCH)])
