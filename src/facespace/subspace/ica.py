"""FastICA and Infomax on whitened samples, and the two architectures for images."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from facespace.arrays import Array, spans
from facespace.subspace.comon import comon
from facespace.subspace.descent import Convergence, Slope, Unmixing, descend
from facespace.subspace.pca import PrincipalAxes, largest_entry_signs

Solver = Literal["fastica", "comon", "infomax"]

# A solver stops when no entry of the gradient is larger than this. On faces, plain FastICA stops
# with entries 3 to 10 times as large.
TOL = 5e-4
MAX_ITER = 2000
_FIXED_POINT_STEPS = 10
# The Hessian's diagonal changes slowly and costs a third of a pass over the samples, so FastICA
# computes it only once in this many passes.
_CURVATURE_EVERY = 4
_LEAST_CURVATURE = 0.03
_BLOCK_VALUES = 2**17


@dataclass(frozen=True)
class Components:
    """Independent components in PCA coordinates y: features are `y @ transform`.

    Row i of `basis`, times the principal axes, is the image that feature i weights; its length
    is Comon's δᵢ. Rows are in falling order of δ.
    """

    transform: Array  # (m, m)
    basis: Array  # (m, m), the inverse of transform
    convergence: Convergence

    @property
    def lengths(self) -> Array:
        return np.linalg.norm(self.basis, axis=1)


def independent_components(
    principal: PrincipalAxes,
    *,
    solver: Solver = "fastica",
    architecture: int = 2,
    seed: int = 0,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Components:
    """Run ICA on the result of a PCA, whose axes are P and whose coordinates are y.

    Architecture 2 unmixes the coordinates, with images as samples: features are W y.

    Architecture 1 unmixes the axes, with pixels as samples: the basis images are W Pᵀ, and
    features are W⁻ᵀ y. Each basis image gets its largest entry positive.
    """
    if architecture == 2:
        samples = principal.coordinates
        count = len(samples)
        variances = principal.variances * (count - 1) / count  # with divisor n, not n - 1
        whitening = np.diag(1 / np.sqrt(variances))
        whitened = samples * whitening.diagonal().astype(samples.dtype)
    else:
        samples, whitening = _pixels_as_samples(principal.axes)
        whitened = samples @ whitening.astype(samples.dtype)
    solvers: dict[str, Callable[..., Unmixing]] = {
        "fastica": fastica,
        "comon": comon,
        "infomax": infomax,
    }
    found = solvers[solver](whitened, seed=seed, tol=tol, max_iter=max_iter)
    unmixing = found.matrix @ whitening
    basis = np.linalg.inv(unmixing.T) if architecture == 2 else unmixing
    # Architecture 1's basis images all have about one length, so the features' spread orders them.
    spread = np.sqrt(principal.variances @ np.linalg.inv(basis) ** 2)
    importance = spread * np.linalg.norm(basis, axis=1)
    basis = basis[np.argsort(-importance, kind="stable")]
    basis_images = basis.astype(principal.axes.dtype) @ principal.axes
    basis *= largest_entry_signs(basis_images)[:, None]
    return Components(np.linalg.inv(basis), basis, found.convergence)


def fastica(
    whitened: Array, *, seed: int = 0, tol: float = TOL, max_iter: int = MAX_ITER
) -> Unmixing:
    """The rotation of `whitened` (n, m) at which the log cosh contrast is stationary.

    A few fixed-point steps get close. They then tend to wander, since faces are not truly a
    mixture of independent sources, so L-BFGS on the rotation group finishes the job.
    """
    samples = _working_copy(whitened, tol)
    passes = itertools.count()
    curvature = np.empty(0)

    def slope_at(rotation: Array) -> Slope:
        nonlocal curvature
        refresh = next(passes) % _CURVATURE_EVERY == 0
        moments = _moments(samples, rotation, curvature=refresh)
        signs = moments.signs()
        half_signs = signs[:, None] / 2
        if refresh:
            one_sided = half_signs * (moments.slope_y2 - moments.tanh_y.diagonal()[:, None])
            curvature = np.maximum(one_sided + one_sided.T, _LEAST_CURVATURE)
        signed = half_signs * moments.tanh_y
        # Only the antisymmetric part of the gradient moves along the rotations.
        return Slope(signed - signed.T, lambda gradient: gradient / curvature, signs)

    return descend(_fixed_point(samples, seed), slope_at, _rotate, tol=tol, max_iter=max_iter)


def infomax(
    whitened: Array, *, seed: int = 0, tol: float = TOL, max_iter: int = MAX_ITER
) -> Unmixing:
    """Maximum-likelihood ICA with no orthogonality constraint: solves E[ψ(y) yᵀ] = I.

    ψ is tanh y, Bell and Sejnowski's logistic rule up to scale, or y - tanh y for the sources
    that FastICA's first steps show to be sub-Gaussian.
    """
    samples = _working_copy(whitened, tol)
    start = _fixed_point(samples, seed)
    signs = _moments(samples, start).signs()
    sub_gaussian = (signs < 0)[:, None]
    identity = np.eye(len(start), dtype=samples.dtype)

    def slope_at(matrix: Array) -> Slope:
        moments = _moments(samples, matrix, curvature=True)
        covariance = (matrix @ matrix.T).astype(samples.dtype)
        psi_y = np.where(sub_gaussian, covariance - moments.tanh_y, moments.tanh_y)
        gradient = psi_y - identity

        # The Hessian is nearly block diagonal. With hᵢⱼ = E[ψ'(yᵢ) yⱼ²], each pair of sources has
        # the block [[hᵢⱼ, 1], [1, hⱼᵢ]], and each single source has the entry hᵢᵢ + 1.
        h = np.where(sub_gaussian, covariance.diagonal() - moments.slope_y2, moments.slope_y2)
        diagonal = h.diagonal() + 1
        # Shift each block until it is positive definite, so that every step leads downhill.
        least_eigenvalue = (h + h.T - np.hypot(h - h.T, 2)) / 2
        h = h + np.maximum(_LEAST_CURVATURE - least_eigenvalue, 0)

        def precondition(change: Array) -> Array:
            determinants = h * h.T - 1
            solved = (h.T * change - change.T) / determinants
            np.fill_diagonal(solved, change.diagonal() / diagonal)
            return solved

        return Slope(gradient, precondition, signs)

    def move(matrix: Array, step: Array) -> Array:
        return matrix + step @ matrix

    found = descend(start, slope_at, move, tol=tol, max_iter=max_iter)
    source_deviations = np.linalg.norm(found.matrix, axis=1)
    return replace(found, matrix=found.matrix / source_deviations[:, None])


@dataclass(frozen=True)
class _Moments:
    """Means over the samples, of functions of the current sources y."""

    tanh_y: Array  # E[tanh(yᵢ) yⱼ]
    slope: Array  # E[tanh'(yᵢ)]
    slope_y2: Array  # E[tanh'(yᵢ) yⱼ²], or empty if the curvature was not asked for

    def signs(self) -> Array:
        """+1 for each super-Gaussian source, and -1 for each sub-Gaussian one."""
        return np.where(self.slope >= self.tanh_y.diagonal(), 1, -1).astype(self.slope.dtype)


def _moments(samples: Array, matrix: Array, *, curvature: bool = False) -> _Moments:
    """One pass over the samples, in blocks that stay in the cache."""
    n, m = samples.shape
    unmix = matrix.T.astype(samples.dtype)
    tanh_y = np.zeros((m, m), samples.dtype)
    slope = np.zeros(m, samples.dtype)
    slope_y2 = np.zeros((m, m) if curvature else (0, m), samples.dtype)
    for rows in spans(n, max(256, _BLOCK_VALUES // m)):
        y = samples[rows] @ unmix
        tanh = np.tanh(y)
        tanh_y += tanh.T @ y
        # tanh' is 1 - tanh². The arrays are reused, and BLAS sums the columns, to save time.
        tanh_squared = np.square(tanh, out=tanh)
        ones = np.ones(len(y), y.dtype)
        slope += len(y) - ones @ tanh_squared
        if curvature:
            derivative = np.subtract(1, tanh_squared, out=tanh_squared)
            y_squared = np.square(y, out=y)
            slope_y2 += derivative.T @ y_squared
    return _Moments(tanh_y / n, slope / n, slope_y2 / n)


def _fixed_point(samples: Array, seed: int) -> Array:
    """Hyvärinen's symmetric iteration from a seeded random rotation."""
    m = samples.shape[1]
    noise = np.random.default_rng(seed).standard_normal((m, m))
    rotation = np.linalg.qr(noise).Q
    for _ in range(_FIXED_POINT_STEPS):
        moments = _moments(samples, rotation)
        update = (moments.tanh_y - np.diag(moments.slope)).astype(np.float64)
        values, vectors = np.linalg.eigh(update @ update.T)
        if values[0] <= 1e-12 * values[-1]:  # the update has no nearest rotation
            break
        nearest_rotation = (vectors / np.sqrt(values)) @ (vectors.T @ update)
        rotation = _reorthogonalise(nearest_rotation @ rotation)
    return rotation


def _rotate(rotation: Array, step: Array) -> Array:
    """exp(step) @ rotation to second order, summed in float64 so that errors don't build up."""
    square = step @ step
    # This norm is an upper bound on the square of the largest angle turned.
    size = float(np.abs(square).sum(axis=1).max())
    if size > 0.25:  # Cayley's transform is orthogonal for a step of any size
        half = step.astype(np.float64) / 2
        return np.linalg.solve(np.eye(len(step)) - half, rotation + half @ rotation)
    moved = rotation + (step + square / 2) @ rotation.astype(step.dtype)
    return _reorthogonalise(moved) if size > 3e-4 else moved


def _reorthogonalise(nearly: Array) -> Array:
    """One Newton-Schulz step, which squares the distance from a rotation."""
    return 1.5 * nearly - 0.5 * (nearly @ nearly.T) @ nearly


def _working_copy(whitened: Array, tol: float) -> Array:
    """The samples in single precision, unless `tol` is near 1e-6, the least that it resolves."""
    return np.ascontiguousarray(whitened, np.float32 if tol >= 2e-6 else np.float64)


def _pixels_as_samples(axes: Array) -> tuple[Array, Array]:
    """The centred columns of `axes` (m, d), and the matrix that whitens them.

    The axes are orthonormal, so their covariance is I/d - μμᵀ. If they span the constant image,
    that matrix is singular, so they are then left uncentred.
    """
    count, pixels = axes.shape
    mean = axes.mean(axis=1, dtype=np.float64)
    if pixels * mean @ mean > 0.999:
        mean = np.zeros(count)
    covariance = np.eye(count) / pixels - np.outer(mean, mean)
    values, vectors = np.linalg.eigh(covariance)
    whitening = (vectors / np.sqrt(values)) @ vectors.T
    return axes.T - mean.astype(axes.dtype), whitening
