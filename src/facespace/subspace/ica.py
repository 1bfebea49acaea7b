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

# The largest entry of the gradient; plain FastICA stops at 3 to 10 times this on faces.
TOL = 5e-4
MAX_ITER = 2000
_FIXED_POINT_STEPS = 10
# The Hessian's diagonal changes slowly, and costs a third of a pass.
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
    """Architecture 2 unmixes the coordinates, with images as samples: features are W y.

    Architecture 1 unmixes the axes, with pixels as samples: the basis images are W Pᵀ, and
    features are W⁻ᵀ y. Each basis image gets its largest entry positive.
    """
    if architecture == 2:
        samples = principal.coordinates
        count = len(samples)
        whitening = np.diag(1 / np.sqrt(principal.variances * (count - 1) / count))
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
    basis = basis[np.argsort(-spread * np.linalg.norm(basis, axis=1), kind="stable")]
    basis *= largest_entry_signs(basis.astype(principal.axes.dtype) @ principal.axes)[:, None]
    return Components(np.linalg.inv(basis), basis, found.convergence)


def fastica(
    whitened: Array, *, seed: int = 0, tol: float = TOL, max_iter: int = MAX_ITER
) -> Unmixing:
    """The rotation of `whitened` (n, m) at which the log cosh contrast is stationary.

    A few fixed-point steps get close. They then tend to wander, since faces are not truly a
    mixture of independent sources, so L-BFGS on the rotation group finishes the job.
    """
    samples = _working_copy(whitened, tol)

    passes, curvature = itertools.count(), np.empty(0)

    def slope_at(rotation: Array) -> Slope:
        nonlocal curvature
        moments = _moments(samples, rotation, curvature=not next(passes) % _CURVATURE_EVERY)
        signs = moments.signs()
        halves = signs[:, None] / 2
        if moments.slope_y2.size:
            bend = halves * (moments.slope_y2 - moments.tanh_y.diagonal()[:, None])
            curvature = np.maximum(bend + bend.T, _LEAST_CURVATURE)
        signed = halves * moments.tanh_y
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
    flat = (signs < 0)[:, None]
    identity = np.eye(len(start), dtype=samples.dtype)

    def slope_at(matrix: Array) -> Slope:
        moments = _moments(samples, matrix, curvature=True)
        covariance = (matrix @ matrix.T).astype(samples.dtype)
        gradient = np.where(flat, covariance - moments.tanh_y, moments.tanh_y) - identity
        bend = np.where(flat, covariance.diagonal() - moments.slope_y2, moments.slope_y2)
        # The Hessian is nearly block diagonal, with blocks [[bend_ij, 1], [1, bend_ji]].
        own = bend.diagonal() + 1
        least = (bend + bend.T - np.hypot(bend - bend.T, 2)) / 2
        bend = bend + np.maximum(_LEAST_CURVATURE - least, 0)

        def precondition(change: Array) -> Array:
            solved = (bend.T * change - change.T) / (bend * bend.T - 1)
            np.fill_diagonal(solved, change.diagonal() / own)
            return solved

        return Slope(gradient, precondition, signs)

    found = descend(start, slope_at, lambda w, step: w + step @ w, tol=tol, max_iter=max_iter)
    return replace(found, matrix=found.matrix / np.linalg.norm(found.matrix, axis=1)[:, None])


@dataclass(frozen=True)
class _Moments:
    tanh_y: Array  # E[tanh(yᵢ) yⱼ]
    slope: Array  # E[tanh'(yᵢ)]
    slope_y2: Array  # E[tanh'(yᵢ) yⱼ²], or empty if the curvature was not asked for

    def signs(self) -> Array:
        return np.where(self.slope >= self.tanh_y.diagonal(), 1, -1).astype(self.slope.dtype)


def _moments(samples: Array, matrix: Array, *, curvature: bool = False) -> _Moments:
    """One pass over the samples, in blocks that stay in the cache."""
    n, m = samples.shape
    unmix = matrix.T.astype(samples.dtype)
    tanh_y, slope_y2, slope = (np.zeros(s, samples.dtype) for s in ((m, m), (m * curvature, m), m))
    for rows in spans(n, max(256, _BLOCK_VALUES // m)):
        y = samples[rows] @ unmix
        g = np.tanh(y)
        tanh_y += g.T @ y
        slope += len(g) - np.ones(len(g), g.dtype) @ np.square(g, out=g)
        if curvature:
            slope_y2 += np.subtract(1, g, out=g).T @ np.square(y, out=y)
    return _Moments(tanh_y / n, slope / n, slope_y2 / n)


def _fixed_point(samples: Array, seed: int) -> Array:
    """Hyvärinen's symmetric iteration from a seeded random rotation."""
    m = samples.shape[1]
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((m, m)))[0]
    for _ in range(_FIXED_POINT_STEPS):
        moments = _moments(samples, rotation)
        update = (moments.tanh_y - np.diag(moments.slope)).astype(np.float64)
        values, vectors = np.linalg.eigh(update @ update.T)
        if values[0] <= 1e-12 * values[-1]:  # the update has no nearest rotation
            break
        rotation = _reorthogonalise((vectors / np.sqrt(values)) @ (vectors.T @ update) @ rotation)
    return rotation


def _rotate(rotation: Array, step: Array) -> Array:
    """exp(step) @ rotation to second order, summed in float64 so that errors don't build up."""
    square = step @ step
    size = float(np.abs(square).sum(axis=1).max())  # bounds the largest angle, squared
    if size > 0.25:  # Cayley's transform is orthogonal for a step of any size
        half = step.astype(np.float64) / 2
        return np.linalg.solve(np.eye(len(step)) - half, rotation + half @ rotation)
    moved = rotation + (step + square / 2) @ rotation.astype(step.dtype)
    return _reorthogonalise(moved) if size > 3e-4 else moved


def _reorthogonalise(nearly: Array) -> Array:
    """One Newton-Schulz step, which squares the distance from a rotation."""
    return 1.5 * nearly - 0.5 * (nearly @ nearly.T) @ nearly


def _working_copy(whitened: Array, tol: float) -> Array:
    """Single precision resolves gradients down to about 1e-6."""
    return np.ascontiguousarray(whitened, np.float32 if tol >= 2e-6 else np.float64)


def _pixels_as_samples(axes: Array) -> tuple[Array, Array]:
    """The centred columns of `axes` (m, d), and the matrix that whitens them.

    The axes are orthonormal, so their covariance is I/d - μμᵀ. If they span the constant image
    that is singular, and they stay uncentred.
    """
    count, pixels = axes.shape
    mean = axes.mean(axis=1, dtype=np.float64)
    if pixels * mean @ mean > 0.999:
        mean = np.zeros(count)
    values, vectors = np.linalg.eigh(np.eye(count) / pixels - np.outer(mean, mean))
    return axes.T - mean.astype(axes.dtype), (vectors / np.sqrt(values)) @ vectors.T
