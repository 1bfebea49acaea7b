"""The second half of a fit: from PCA coordinates to the features that are compared."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from facespace.arrays import Array
from facespace.errors import RequestError
from facespace.method import Method
from facespace.model.space import Sample
from facespace.subspace import discriminant
from facespace.subspace.compare import Matcher
from facespace.subspace.descent import Convergence
from facespace.subspace.discriminant import Scatter, class_scatter
from facespace.subspace.ica import independent_components
from facespace.subspace.pca import count_from_spectrum

# Whitening trusts the smallest variances, which a sample underestimates. So a preset takes no more
# of the available directions than Liu and Wechsler's Fisherfaces do: 200 of 369.
_SAFE_SHARE = 0.55
_COHORT_SIZE = 1000


@dataclass(frozen=True)
class Projection:
    """Embeddings are `coordinates @ transform`."""

    transform: Array  # (m, k) float32
    between: Array | None = None  # (k,), the between-class variances, for PLDA
    cohort: Array | None = None  # (c, k), embeddings of training faces
    convergence: Convergence | None = None
    notes: tuple[str, ...] = ()

    def apply(self, coordinates: Array) -> Array:
        """(n, m or more) -> (n, k)."""
        return coordinates[:, : len(self.transform)] @ self.transform

    def matcher(self, method: Method) -> Matcher:
        return Matcher(method, self.between, self.cohort)

    def kept_count(self, method: Method) -> int:
        """Q: how many of the components `method` keeps."""
        available = self.transform.shape[1]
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

    def keeping(self, count: int) -> "Projection":
        """Only the first `count` components."""
        return replace(
            self,
            transform=self.transform[:, :count],
            between=None if self.between is None else self.between[:count],
            cohort=None if self.cohort is None else self.cohort[:, :count],
        )


def projection_key(method: Method) -> Hashable:
    """Equal for methods that `fit_projection` treats alike."""
    later = ("keep", "metric", "match", "cohort", "threshold")
    values = [value for key, value in method.settings().items() if key not in later]
    return (*values, "pca" in method.fixed, method.metric == "plda", method.cohort == "none")


def fit_projection(sample: Sample, method: Method) -> Projection:
    """Whiten or unmix, rank, then discriminate. `keep` is left to `Projection.keeping`."""
    kind = method.discriminant
    count, notes = axis_count(sample, method)
    principal = sample.principal.leading(count)
    transform, convergence = np.eye(count), None
    if method.ica != "none":
        components = independent_components(
            principal, solver=method.ica, architecture=method.architecture, seed=method.seed
        )
        transform = components.transform * (components.lengths if method.scale == "comon" else 1)
        convergence = components.convergence
        if not convergence.converged:
            notes += (convergence.complaint,)
    elif method.whiten:
        rows = len(sample.labels)
        transform /= np.sqrt(principal.variances * (rows - 1) / rows)

    between = None
    if _supervised(method):
        scatter = class_scatter(principal.coordinates, sample.labels)
        if method.rank == "separability":
            transform = transform[:, discriminant.separability_order(scatter.through(transform))]
        if kind != "none":
            transform = transform @ _discriminant(scatter.through(transform), method)
        if method.metric == "plda":
            if kind not in ("fld", "efm-2", "wccn"):  # PLDA needs the basis that these give
                own = scatter.through(transform)
                transform = transform @ discriminant.wccn(own, shrink=method.shrink)
            between = np.maximum(scatter.through(transform).between.diagonal(), 0)
            between = between.astype(np.float32)

    cohort = None
    if method.cohort != "none":
        rows_of_images = np.flatnonzero(sample.original)
        chosen = rows_of_images[:: -(-len(rows_of_images) // _COHORT_SIZE)]
        cohort = (principal.coordinates[chosen] @ transform).astype(np.float32)
    return Projection(transform.astype(np.float32), between, cohort, convergence, notes)


def _supervised(method: Method) -> bool:
    return method.discriminant != "none" or method.rank == "separability" or method.metric == "plda"


def _discriminant(scatter: Scatter, method: Method) -> Array:
    if method.discriminant == "wccn":
        return discriminant.wccn(scatter, shrink=method.shrink)
    return {
        "fld": discriminant.fisher,
        "efm-2": discriminant.efm_2,
        "prm-1": discriminant.prm_1,
        "prm-2": discriminant.prm_2,
    }[method.discriminant](scatter)


def axis_count(sample: Sample, method: Method) -> tuple[int, tuple[str, ...]]:
    """m: as asked if the data allow it; else shrunk for a preset, and refused for a user's size."""
    principal = sample.principal
    asked = (
        count_from_spectrum(principal.variances, principal.total_variance)
        if method.pca == "auto"
        else method.pca
    )
    largest, freedom = min(asked, len(principal.variances)), sample.freedom
    inverts_within = method.discriminant in ("fld", "prm-2")
    if _supervised(method):
        scatter = class_scatter(principal.coordinates[:, :largest], sample.labels)
        varying = discriminant.within_rank(scatter)
        _require_classes(scatter, varying, method)
        if inverts_within:
            freedom = varying if varying < largest else len(sample.labels) - scatter.classes
            largest = varying
    if "pca" in method.fixed and method.pca != "auto":
        if asked > largest:
            what = "each person's images vary in" if inverts_within else "the training images span"
            raise RequestError(
                f"{method.name}: pca={asked} is more than the {largest} directions that {what}. "
                f"The largest that works is pca={largest}."
            )
        return asked, ()
    whitens = method.whiten or method.ica != "none" or method.discriminant == "prm-1"
    if whitens or inverts_within:
        largest = min(largest, max(1, int(_SAFE_SHARE * freedom)))
    if largest == asked:
        return asked, ()
    return largest, (f"pca was lowered from {asked} to {largest}, a safe size for these data.",)


def _require_classes(scatter: Scatter, varying: int, method: Method) -> None:
    if scatter.classes < 2:
        raise RequestError(f"{method.name} needs at least 2 people to train on.")
    if not varying:
        raise RequestError(
            f"{method.name} learns how a person's images differ, but the training set has one "
            "image a person. Use ica-codes or whitened-pca, or train on more images."
        )
