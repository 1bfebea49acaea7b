"""Comon's ICA: Jacobi rotations that maximise the sum of squared fourth cumulants."""

import numpy as np

from facespace.arrays import Array
from facespace.subspace.descent import Convergence, Unmixing

_MOST_SWEEPS = 100
_NEWTON_STEPS = 12


def comon(whitened: Array, *, seed: int = 0, tol: float = 1e-4, max_iter: int = 100) -> Unmixing:
    """The rotation of `whitened` (n, m) that maximises the contrast.

    A sweep turns every pair of sources once, in rounds of m/2 disjoint pairs. Sweeps go on until
    one raises the contrast by less than the share `tol`. The start is the identity, so `seed` is
    unused.
    """
    m = whitened.shape[1]
    sources = np.array(whitened.T, np.float32, order="C")
    rotation = np.eye(m)
    rounds = _round_robin(m)
    contrast = _contrast(sources)
    gain = 1.0
    sweeps = 0
    while gain > tol and sweeps < min(max_iter, _MOST_SWEEPS):
        for pairs in rounds:
            both = sources[pairs]
            angle = best_angle(*_fourth_cumulants(both[:, 0], both[:, 1]))
            cos, sin = np.cos(angle), np.sin(angle)
            turn = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
            sources[pairs] = turn.astype(np.float32) @ both
            rotation[pairs] = turn @ rotation[pairs]
        sweeps += 1
        previous, contrast = contrast, _contrast(sources)
        gain = (contrast - previous) / max(contrast, 1e-12)
    return Unmixing(rotation, Convergence(gain <= tol, sweeps, max(gain, 0.0)))


def _fourth_cumulants(f: Array, g: Array) -> tuple[Array, Array, Array, Array, Array]:
    """The cumulants ffff, fffg, ffgg, fggg and gggg of white sources `f` and `g`, (pairs, n)."""
    products = np.stack([f * f, f * g, g * g], axis=1)
    sums = np.vecdot(products[:, :, None], products[:, None])
    moments = sums.astype(np.float64) / f.shape[1]
    # A cumulant is the moment less what white Gaussian sources would give.
    return (
        moments[:, 0, 0] - 3,
        moments[:, 0, 1],
        moments[:, 1, 1] - 1,
        moments[:, 1, 2],
        moments[:, 2, 2] - 3,
    )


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
    u = 1.5 * (a + e + 2 * c) * gamma + beta**2
    p = np.conj(u * shift)

    # Solve in the first quadrant, and then give the answer the signs of p₁ and p₂.
    p1 = np.abs(p.real) + 1e-30
    p2 = np.abs(p.imag)
    weight = 4 * np.abs(gamma) ** 2
    tangent = np.zeros_like(p1)
    for _ in range(_NEWTON_STEPS):
        cosine = 1 / np.hypot(1, tangent)
        shortfall = p2 - tangent * (p1 + weight * cosine)
        derivative = p1 + weight * cosine**3
        tangent += shortfall / derivative
    direction = np.copysign(1, p.real) + 1j * np.copysign(tangent, p.imag)
    return np.angle(direction * shift) / 4


def _contrast(sources: Array) -> float:
    squares = sources * sources
    kurtosis = np.vecdot(squares, squares).astype(np.float64) / sources.shape[1] - 3
    return float(kurtosis @ kurtosis)


def _round_robin(count: int) -> list[Array]:
    """Rounds of disjoint pairs (k, 2) in which every pair meets once."""
    # As in a tournament, one player stays seated while the others move round. An odd count gets a
    # dummy player, whose partner sits that round out.
    seats = count + count % 2
    half = seats // 2
    rounds = []
    for turn in range(seats - 1):
        moving = np.roll(np.arange(seats - 1), turn)
        order = np.append(moving, seats - 1)
        pairs = np.stack([order[:half], order[::-1][:half]], axis=1)
        without_dummy = pairs.max(axis=1) < count
        rounds.append(pairs[without_dummy])
    return rounds
