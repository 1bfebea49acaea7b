"""Linear maps learned from labelled faces. Each is a matrix T that turns rows z into `z @ T`."""

from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array, spans
from facespace.parallel import parallel_map
from facespace.subspace.eigen import dense_eigenpairs
from facespace.subspace.pca import count_from_spectrum, largest_entry_signs

# A variance that is smaller than its peers by this factor counts as zero.
_NULL = 1e-8


@dataclass(frozen=True)
class Scatter:
    """Pooled within-class and between-class covariances, (m, m) each."""

    within: Array
    between: Array
    classes: int

    def through(self, transform: Array) -> Scatter:
        """The scatter of the features `z @ transform`."""
        both = [self.within, self.between]
        within, between = parallel_map(lambda matrix: transform.T @ matrix @ transform, both)
        return Scatter(within, between, self.classes)


def class_means(rows: Array, labels: Array) -> Array:
    """The mean (classes, m) of each class, for labels 0 to classes - 1."""
    counts = np.bincount(labels)
    is_sorted = (labels[:-1] <= labels[1:]).all()
    ordered = rows if is_sorted else rows[np.argsort(labels, kind="stable")]
    class_starts = np.cumsum(counts) - counts
    sums = np.add.reduceat(ordered, class_starts, axis=0)
    return sums / counts[:, None].astype(rows.dtype)


def class_scatter(rows: Array, labels: Array) -> Scatter:
    """The scatter of `rows` (n, m). Within has divisor n - classes, between n."""
    n, m = rows.shape
    counts = np.bincount(labels)
    classes = len(counts)
    means = class_means(rows, labels).astype(np.float64)
    within = np.zeros((m, m))
    for span in spans(n, 4096):
        deviations = rows[span] - means[labels[span]]
        within += deviations.T @ deviations
    overall_mean = counts @ means / n
    weighted_means = (means - overall_mean) * np.sqrt(counts / n)[:, None]
    between = weighted_means.T @ weighted_means
    return Scatter(within / max(n - classes, 1), between, classes)


def within_rank(scatter: Scatter) -> int:
    """The number of directions in which images of the same person differ."""
    floor = _NULL * np.trace(scatter.within + scatter.between) / len(scatter.within)
    return int(np.count_nonzero(np.linalg.eigvalsh(scatter.within) > floor))


def separability_order(scatter: Scatter) -> Array:
    """Components by falling r = between-class over within-class variance (Havran's criterion)."""
    ratio = scatter.between.diagonal() / _floored(scatter.within.diagonal())
    return np.argsort(-ratio, kind="stable")


def prm_1(scatter: Scatter) -> Array:
    """Divides each coordinate by its within-class standard deviation."""
    return np.diag(_floored(scatter.within.diagonal()) ** -0.5)


def prm_2(scatter: Scatter) -> Array:
    """Divides coordinate i by the root of the i-th largest within-class eigenvalue."""
    largest_first = np.linalg.eigvalsh(scatter.within)[::-1]
    return np.diag(_floored(largest_first) ** -0.5)


def fisher(scatter: Scatter) -> Array:
    """The leading solutions of S_b v = γ S_w v, scaled so that vᵀ S_w v = 1."""
    values, vectors = dense_eigenpairs(scatter.within)
    whitening = vectors / np.sqrt(_floored(values))
    return _separate(scatter, whitening)[:, : scatter.classes - 1]


def efm_2(scatter: Scatter) -> Array:
    """Fisher's discriminant after dropping the small eigenvalues of S_w."""
    values, vectors = dense_eigenpairs(scatter.within)
    count = count_from_spectrum(values, values.sum())
    whitening = vectors[:, :count] / np.sqrt(values[:count])
    return _separate(scatter, whitening)[:, : scatter.classes - 1]


def wccn(scatter: Scatter, *, shrink: float) -> Array:
    """Whitens by S_w + shrink · mean eigenvalue · I, and keeps every direction."""
    values, vectors = dense_eigenpairs(scatter.within)
    regularised = np.maximum(values, 0) + shrink * values.mean()
    return _separate(scatter, vectors / np.sqrt(regularised))


def _separate(scatter: Scatter, whitening: Array) -> Array:
    """Follow `whitening` by the rotation that diagonalises S_b, most separating axis first."""
    _, rotation = dense_eigenpairs(whitening.T @ scatter.between @ whitening)
    transform = whitening @ rotation
    return transform * largest_entry_signs(transform.T)


def _floored(variances: Array) -> Array:
    return np.maximum(variances, _NULL * variances.max())
