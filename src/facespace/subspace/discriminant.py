"""Maps learned from who is who. Each gives a matrix T, for features `z @ T`."""

from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array, spans
from facespace.subspace.eigen import dense_eigenpairs
from facespace.subspace.pca import count_from_spectrum, largest_entry_signs

_NULL = 1e-8


@dataclass(frozen=True)
class Scatter:
    """Pooled within-class and between-class covariances, (m, m) each."""

    within: Array
    between: Array
    classes: int

    def through(self, transform: Array) -> "Scatter":
        """The scatter of the features `z @ transform`."""
        return Scatter(
            transform.T @ self.within @ transform,
            transform.T @ self.between @ transform,
            self.classes,
        )


def class_means(rows: Array, labels: Array) -> Array:
    """The mean (classes, m) of each class, for labels 0 to classes - 1."""
    counts = np.bincount(labels)
    ordered = rows if (labels[:-1] <= labels[1:]).all() else rows[np.argsort(labels, kind="stable")]
    sums = np.add.reduceat(ordered, np.cumsum(counts) - counts, axis=0)
    return sums / counts[:, None].astype(rows.dtype)


def class_scatter(rows: Array, labels: Array) -> Scatter:
    """The scatter of `rows` (n, m). Within has divisor n - classes, between n."""
    counts = np.bincount(labels)
    means = class_means(rows, labels).astype(np.float64)
    within = np.zeros((rows.shape[1],) * 2)
    for span in spans(len(rows), 4096):
        deviations = rows[span] - means[labels[span]]
        within += deviations.T @ deviations
    spread = (means - counts @ means / len(rows)) * np.sqrt(counts / len(rows))[:, None]
    return Scatter(within / max(len(rows) - len(counts), 1), spread.T @ spread, len(counts))


def within_rank(scatter: Scatter) -> int:
    """In how many directions people's own images vary."""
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
    return np.diag(_floored(np.linalg.eigvalsh(scatter.within)[::-1]) ** -0.5)


def fisher(scatter: Scatter) -> Array:
    """The leading solutions of S_b v = γ S_w v, scaled so that vᵀ S_w v = 1."""
    values, vectors = dense_eigenpairs(scatter.within)
    return _separate(scatter, vectors / np.sqrt(_floored(values)))[:, : scatter.classes - 1]


def efm_2(scatter: Scatter) -> Array:
    """Fisher's discriminant after dropping the small eigenvalues of S_w."""
    values, vectors = dense_eigenpairs(scatter.within)
    count = count_from_spectrum(values, values.sum())
    whitening = vectors[:, :count] / np.sqrt(values[:count])
    return _separate(scatter, whitening)[:, : scatter.classes - 1]


def wccn(scatter: Scatter, *, shrink: float) -> Array:
    """Whitens by S_w + shrink · mean eigenvalue · I, and keeps every direction."""
    values, vectors = dense_eigenpairs(scatter.within)
    return _separate(scatter, vectors / np.sqrt(np.maximum(values, 0) + shrink * values.mean()))


def _separate(scatter: Scatter, whitening: Array) -> Array:
    """Follow `whitening` by the rotation that diagonalises S_b, most separating axis first."""
    transform = whitening @ dense_eigenpairs(whitening.T @ scatter.between @ whitening)[1]
    return transform * largest_entry_signs(transform.T)


def _floored(variances: Array) -> Array:
    return np.maximum(variances, _NULL * variances.max())
