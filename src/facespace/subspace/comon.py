"""Comon's ICA: Jacobi rotations that maximise the sum of squared fourth cumulants."""

import numpy as np

from facespace.arrays import Array
from facespace.subspace.descent import Convergence, Unmixing

_MOST_SWEEPS = 100
_NEWTON_STEPS = 12


def comon(whitened: Array, *, seed: int = 0, tol: float = 1e-4, max_iter: int = 100) -> Unmixing:
    """The rotation of `whitened` (n, m), swept until the contrast gains less than `tol` of itself.

    Each round turns m/2 disjoint pairs at once. The start is the identity, so `seed` is unused.
    """
    n, m = whitened.shape
    sources = np.array(whitened.T, np.float32, order="C")
    rotation = np.eye(m)
    rounds = _round_robin(m)
    contrast, gain, sweeps = _contrast(sources), 1.0, 0
    while gain > tol and sweeps < min(max_iter, _MOST_SWEEPS):
        for pairs in rounds:
            both = sources[pairs]
            f, g = both[:, 0], both[:, 1]
            products = np.stack([f * f, f * g, g * g], axis=1)
            moments = np.vecdot(products[:, :, None], products[:, None]).astype(np.float64) / n
            angle = best_angle(
                moments[:, 0, 0] - 3,
                moments[:, 0, 1],
                moments[:, 1, 1] - 1,
                moments[:, 1, 2],
                moments[:, 2, 2] - 3,
            )
            cos, sin = np.cos(angle), np.sin(angle)
            turn = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
            sources[pairs] = turn.astype(np.float32) @ both
            rotation[pairs] = turn @ rotation[pairs]
        sweeps += 1
        previous, contrast = contrast, _contrast(sources)
        gain = (contrast - previous) / max(contrast, 1e-12)
    return Unmixing(rotation, Convergence(gain <= tol, sweeps, max(gain, 0.0)))


def best_angle(a: Array, b: Array, c: Array, d: Array, e: Array) -> Array:
    """The θ in [-π/4, π/4] that maximises K(θ)² + K(θ + π/2)², for pairs with cumulants a to e.

    K(θ) = a cos⁴θ + 4b cos³θ sin θ + 6c cos²θ sin²θ + 4d cos θ sin³θ + e sin⁴θ. With φ = 4θ the
    contrast is a constant plus Re(u e^{iφ}) + Re(γ² e^{2iφ}). Shifting φ by γ's phase leaves
    p₁ cos ψ + p₂ sin ψ + |γ|² cos 2ψ, whose maximum is the one stationary point in the quadrant
    of (p₁, p₂). There tan ψ solves a concave equation, to which Newton's method converges from 0.
    """
    beta = (a - e) / 2 - 1j * (b + d)
    gamma = (a + e - 6 * c) / 8 - 0.5j * (b - d)
    shift = np.exp(-1j * np.angle(gamma))
    p = np.conj((1.5 * (a + e + 2 * c) * gamma + beta**2) * shift)
    along, across, bend = np.abs(p.real) + 1e-30, np.abs(p.imag), 4 * np.abs(gamma) ** 2
    tangent = np.zeros_like(along)
    for _ in range(_NEWTON_STEPS):
        cosine = 1 / np.hypot(1, tangent)
        tangent += (across - tangent * (along + bend * cosine)) / (along + bend * cosine**3)
    return np.angle((np.copysign(1, p.real) + 1j * np.copysign(tangent, p.imag)) * shift) / 4


def _contrast(sources: Array) -> float:
    squares = sources * sources
    kurtosis = np.vecdot(squares, squares).astype(np.float64) / sources.shape[1] - 3
    return float(kurtosis @ kurtosis)


def _round_robin(count: int) -> list[Array]:
    """Rounds of disjoint pairs (k, 2) in which every pair meets once."""
    seats = count + count % 2
    rounds = []
    for turn in range(seats - 1):
        order = np.append(np.roll(np.arange(seats - 1), turn), seats - 1)
        pairs = np.stack([order[: seats // 2], order[::-1][: seats // 2]], axis=1)
        rounds.append(pairs[pairs.max(axis=1) < count])
    return rounds
