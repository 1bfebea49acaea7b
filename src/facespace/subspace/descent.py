"""Preconditioned L-BFGS over relative changes of an unmixing matrix."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facespace.arrays import Array

_MEMORY = 5
_BACKTRACKS = 8
_RUNAWAY = 1e3
_LARGEST_STEP = 0.5


@dataclass(frozen=True)
class Convergence:
    """How an ICA solver ended. `residual` is the largest gradient entry, or Comon's last gain."""

    converged: bool
    iterations: int
    residual: float

    @property
    def complaint(self) -> str:
        return (
            f"ICA did not converge in {self.iterations} iterations "
            f"(residual {self.residual:.1e}). Fewer components usually help."
        )


@dataclass(frozen=True)
class Unmixing:
    """Sources are `whitened @ matrix.T`, each of unit variance."""

    matrix: Array  # (m, m)
    convergence: Convergence


@dataclass(frozen=True)
class Slope:
    """The objective near one point."""

    gradient: Array  # (m, m), with respect to D in W <- (I + D) W
    precondition: Callable[[Array], Array]  # applies the inverse of an approximate Hessian
    signs: Array  # +1 for each source treated as super-Gaussian, -1 for sub-Gaussian


class _PastStep(NamedTuple):
    """What L-BFGS remembers of a step: s, y and ρ = 1 / (s · y) in the usual notation."""

    step: Array
    gradient_change: Array
    rho: float


def descend(
    matrix: Array,
    slope_at: Callable[[Array], Slope],
    move: Callable[[Array, Array], Array],
    *,
    tol: float,
    max_iter: int,
) -> Unmixing:
    """Minimise until no gradient entry exceeds `tol`. `move(W, D)` takes one step.

    A step is judged by the slopes at its two ends, whose mean estimates the change in the
    objective. Near the minimum that change is far below float32's resolution; the slopes are not.
    """
    history: deque[_PastStep] = deque(maxlen=_MEMORY)
    slope = slope_at(matrix)
    residual = float(np.abs(slope.gradient).max())
    iterations, best = 0, (matrix, residual)
    while residual > tol and iterations < max_iter:
        iterations += 1
        step = _direction(slope, history)
        step *= min(1.0, _LARGEST_STEP / float(np.abs(step).max()))
        for _ in range(_BACKTRACKS):
            moved = move(matrix, step)
            new_slope = slope_at(moved)
            # These are the objective's derivatives along the step, at its start and at its end.
            before = float(np.vdot(slope.gradient, step))
            after = float(np.vdot(new_slope.gradient, step))
            # The objective changes when a source turns from super- to sub-Gaussian, or back.
            same_objective = np.array_equal(new_slope.signs, slope.signs)
            if after < -0.8 * before or not same_objective:
                break
            # The step overshot. Shorten it to where a straight line puts the derivative at zero.
            step *= max(0.1, before / (before - after))
        if not same_objective:
            history.clear()
        elif after > before:  # L-BFGS can only use a step along which the curvature is positive
            gradient_change = new_slope.gradient - slope.gradient
            history.append(_PastStep(step, gradient_change, 1 / (after - before)))
        matrix, slope = moved, new_slope
        residual = float(np.abs(slope.gradient).max())
        if residual < best[1]:
            best = matrix, residual
        elif not residual < _RUNAWAY:
            # With nothing to find, as in Gaussian data, the steps can run away until they overflow.
            matrix, residual = best
            break
    return Unmixing(matrix, Convergence(residual <= tol, iterations, residual))


def _direction(slope: Slope, history: deque[_PastStep]) -> Array:
    """L-BFGS's two-loop recursion, with the approximate Hessian as its first guess."""
    direction = -slope.gradient
    alphas = []
    for past in reversed(history):
        alpha = past.rho * float(np.vdot(past.step, direction))
        direction -= alpha * past.gradient_change
        alphas.append(alpha)
    direction = slope.precondition(direction)
    for past, alpha in zip(history, reversed(alphas), strict=True):
        beta = past.rho * float(np.vdot(past.gradient_change, direction))
        direction += (alpha - beta) * past.step
    return direction
