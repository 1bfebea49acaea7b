"""Preconditioned L-BFGS over relative changes of an unmixing matrix."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from facespace.arrays import Array

_MEMORY = 5
_BACKTRACKS = 8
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
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    slope = slope_at(matrix)
    iterations = 0
    while (residual := float(np.abs(slope.gradient).max())) > tol and iterations < max_iter:
        iterations += 1
        step = _direction(slope, history)
        step *= min(1.0, _LARGEST_STEP / float(np.abs(step).max()))
        for _ in range(_BACKTRACKS):
            moved = move(matrix, step)
            there = slope_at(moved)
            before, after = (float(np.vdot(end.gradient, step)) for end in (slope, there))
            same_objective = bool((there.signs == slope.signs).all())
            if after < -0.8 * before or not same_objective:
                break
            step *= max(0.1, before / (before - after))
        if same_objective and after > before:
            history.append((step, there.gradient - slope.gradient, 1 / (after - before)))
        elif not same_objective:
            history.clear()
        matrix, slope = moved, there
    return Unmixing(matrix, Convergence(residual <= tol, iterations, residual))


def _direction(slope: Slope, history: deque[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion, started from the approximate Hessian."""
    direction = -slope.gradient
    weights = []
    for step, change, inverse in reversed(history):
        weights.append(inverse * float(np.vdot(step, direction)))
        direction -= weights[-1] * change
    direction = slope.precondition(direction)
    for (step, change, inverse), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - inverse * float(np.vdot(change, direction))) * step
    return direction
