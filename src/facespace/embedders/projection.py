"""The cheap second half of a fit: from PCA coordinates to the embeddings that are compared."""

import math
from dataclasses import dataclass, replace

import numpy as np

from facespace.arrays import Array
from facespace.embedders.space import TrainingRows
from facespace.errors import RequestError
from facespace.method import Method
from facespace.subspace import discriminant
from facespace.subspace.descent import Convergence
from facespace.subspace.discriminant import Scatter, class_scatter
from facespace.subspace.pca import PrincipalAxes, count_from_spectrum
lazy from facespace.subspace.ica import independent_components

# Whitening trusts the smallest variances, which a sample underestimates. So a preset takes no more
# of the available directions than Liu and Wechsler's Fisherfaces do: 200 of 369.
_SAFE_SHARE = 0.55
_COHORT_SIZE = 1000


@dataclass(frozen=True)
class Projection:
    """Embeddings are `coordinates @ transform` or, without PCA, the features as they are."""

    dimensions: int  # k, the length of an embedding
    transform: Array | None = None  # (m, k) float32
    between: Array | None = None  # (k,), the between-class variances, for PLDA
    cohort: Array | None = None  # (c, k), embeddings of training faces
    convergence: Convergence | None = None
    notes: tuple[str, ...] = ()

    def apply(self, coordinates: Array) -> Array:
        """From (n, m or more) to (n, k)."""
        if self.transform is None:
            return coordinates[:, : self.dimensions]
        return coordinates[:, : len(self.transform)] @ self.transform

    def kept_count(self, method: Method) -> int:
        """Q: how many of the components `method` keeps."""
        available = self.dimensions
        if method.keep == "all":
            return available
        if isinstance(method.keep, float):
            return max(1, round(method.keep * available))
        if method.keep > available and "keep" in method.fixed:
            raise RequestError(
                f"{method.name}: keep={method.keep} is more than the {available} components "
                f"there are. The largest that works is keep={available}."
            )
        return min(method.keep, available)

    def keeping(self, count: int) -> Projection:
        """Only the first `count` components."""
        return replace(
            self,
            dimensions=count,
            transform=None if self.transform is None else self.transform[:, :count],
            between=None if self.between is None else self.between[:count],
            cohort=None if self.cohort is None else self.cohort[:, :count],
        )


def fit_projection(rows: TrainingRows, method: Method) -> Projection:
    """Whiten or unmix, rank, then discriminate. `keep` is left to `Projection.keeping`."""
    if rows.principal is None:
        return Projection(rows.coordinates.shape[1], cohort=_cohort(rows, method))
    count, scatter, notes = choose_axes(rows, method)
    transform, convergence = _whiten_or_unmix(rows.principal.leading(count), method)
    if convergence is not None and not convergence.converged:
        notes += (convergence.complaint,)
    between = None
    if scatter is not None:
        transform = _discriminate(transform, scatter, method)
        if method.metric == "plda":
            variances = scatter.through(transform).between.diagonal()
            between = np.maximum(variances, 0).astype(np.float32)
    cohort = _cohort(rows, method)
    if cohort is not None:
        cohort = (cohort[:, :count] @ transform).astype(np.float32)
    dimensions = transform.shape[1]
    return Projection(dimensions, transform.astype(np.float32), between, cohort, convergence, notes)


def choose_axes(rows: TrainingRows, method: Method) -> tuple[int, Scatter | None, tuple[str, ...]]:
    """m, the class scatter on those axes if the method needs it, and a note if m was lowered.

    m is as asked if the data allow it. Otherwise a preset's is shrunk, and a user's is refused.
    """
    assert rows.principal is not None
    variances = rows.principal.variances
    if isinstance(method.pca, str):
        asked = count_from_spectrum(variances, rows.principal.total_variance)
    else:
        asked = method.pca
    largest, freedom = min(asked, len(variances)), rows.freedom

    scatter = None
    inverts_within = method.discriminant in ("fld", "prm-2")
    if method.is_supervised:
        scatter = class_scatter(rows.coordinates[:, :largest], rows.people)
        varying = discriminant.within_rank(scatter)
        _require_classes(scatter, varying, method)
        if inverts_within:
            freedom = varying if varying < largest else len(rows.people) - scatter.classes
            largest = varying

    set_by_user = "pca" in method.fixed and isinstance(method.pca, int)
    if set_by_user and asked > largest:
        what = "each person's images vary in" if inverts_within else "the training images span"
        raise RequestError(
            f"{method.name}: pca={asked} is more than the {largest} directions that {what}. "
            f"The largest that works is pca={largest}."
        )
    whitens = method.whiten or method.ica != "none" or method.discriminant == "prm-1"
    if not set_by_user and (whitens or inverts_within):
        largest = min(largest, max(1, int(_SAFE_SHARE * freedom)))
    if largest == asked:
        return asked, scatter, ()
    if scatter is not None:
        scatter = scatter.through(np.eye(len(scatter.within), largest))
    note = f"pca was lowered from {asked} to {largest}, a safe size for these data."
    return largest, scatter, (note,)


def _whiten_or_unmix(principal: PrincipalAxes, method: Method) -> tuple[Array, Convergence | None]:
    if method.ica != "none":
        components = independent_components(
            principal, solver=method.ica, architecture=method.architecture, seed=method.seed
        )
        lengths = components.lengths if method.scale == "comon" else 1
        return components.transform * lengths, components.convergence
    transform = np.eye(len(principal.variances))
    if method.whiten:
        # ICA whitens with the divisor n, not n - 1, and its control must do just the same.
        count = len(principal.coordinates)
        transform /= np.sqrt(principal.variances * (count - 1) / count)
    return transform, None


def _discriminate(transform: Array, scatter: Scatter, method: Method) -> Array:
    """Follow `transform` by the steps that learn from who is who."""
    if method.rank == "separability":
        order = discriminant.separability_order(scatter.through(transform))
        transform = transform[:, order]
    if method.discriminant != "none":
        transform = transform @ _discriminant(scatter.through(transform), method)
    # PLDA needs a basis in which the within-class scatter is white.
    if method.metric == "plda" and method.discriminant not in ("fld", "efm-2", "wccn"):
        transform = transform @ discriminant.wccn(scatter.through(transform), shrink=method.shrink)
    return transform


def _discriminant(scatter: Scatter, method: Method) -> Array:
    if method.discriminant == "wccn":
        return discriminant.wccn(scatter, shrink=method.shrink)
    return {
        "fld": discriminant.fisher,
        "efm-2": discriminant.efm_2,
        "prm-1": discriminant.prm_1,
        "prm-2": discriminant.prm_2,
    }[method.discriminant](scatter)


def _cohort(rows: TrainingRows, method: Method) -> Array | None:
    """The coordinates of evenly spaced training images, if the method normalises its scores."""
    if method.cohort == "none":
        return None
    images = np.flatnonzero(rows.original)
    step = math.ceil(len(images) / _COHORT_SIZE)
    return rows.coordinates[images[::step]]


def _require_classes(scatter: Scatter, varying: int, method: Method) -> None:
    if scatter.classes < 2:
        raise RequestError(f"{method.name} needs at least 2 people to train on.")
    if not varying:
        raise RequestError(
            f"{method.name} learns how a person's images differ, but the training set has one "
            "image a person. Use ica-codes or whitened-pca, or train on more images."
        )
