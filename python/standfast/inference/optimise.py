"""Newton's method for a deterministic objective, with few Hessians."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from standfast.arrays import Array, Matrix, Vector

# The Newton decrement gᵀH⁻¹g is the squared distance to the optimum, in sds.
TOLERANCE = 1e-8
# Where rounding or an ODE solver's error stops all descent, 0.03 sd from the optimum will do.
STALLED_TOLERANCE = 1e-3
# The least eigenvalue of a Hessian with unit diagonal that its differences can tell from zero.
SINGULAR = 1e-11
MAX_ITERATIONS = 200
MAX_HALVINGS = 30


class Objective(Protocol):
    def value_and_gradient(self, point: Vector, /) -> tuple[float, Vector]:
        """Return infinity or NaN for the value outside the domain."""

    def hessian(self, point: Vector, /) -> Matrix: ...


@dataclass(frozen=True, eq=False)
class Optimum:
    """`converged` means that the gradient vanishes and `hessian` is positive definite there."""

    point: Vector
    value: float
    hessian: Matrix
    converged: bool
    iterations: int


def minimise(
    objective: Objective,
    start: Vector,
    *,
    curvature: Matrix | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    max_step: Vector | float = np.inf,
) -> Optimum:
    """Minimise by Newton steps with a line search. No step depends on the units of the point.

    A Hessian costs many gradients, so between fresh ones its inverse gets BFGS updates, starting
    from the guess `curvature` if there is one. Convergence is judged on a fresh Hessian only.
    `max_step` caps each coordinate's move, where a long one would be costly to evaluate.
    """
    point = np.array(start, dtype=float)
    value, gradient = objective.value_and_gradient(point)
    if not (np.isfinite(value) and np.isfinite(gradient).all()):
        return Optimum(point, np.inf, np.full((len(point),) * 2, np.nan), False, 0)
    hessian = objective.hessian(point) if curvature is None else curvature
    inverse, positive = absolute_inverse(hessian)
    age, patience = int(curvature is not None), 5 + len(point) // 2
    for iteration in range(1, max_iterations + 1):
        step = -inverse @ gradient
        decrement, found = -gradient @ step, None
        if decrement > tolerance:
            step /= max(1.0, np.max(np.abs(step) / max_step))
            found = _line_search(objective, point, value, step, gradient @ step)
        if found is None and age == 0:
            near = decrement <= max(tolerance, STALLED_TOLERANCE)
            point = point + step if decrement <= tolerance and positive else point
            return Optimum(point, float(value), hessian, bool(positive and near), iteration)
        if found is not None:
            inverse = _bfgs(inverse, found[0] - point, found[2] - gradient)
            point, value, gradient = found
            age += 1
        # Where the function is not convex, updates learn little and a fresh Hessian pays sooner.
        if found is None or age > (patience if positive else patience // 4):
            hessian, age = objective.hessian(point), 0
            inverse, positive = absolute_inverse(hessian)
    return Optimum(point, float(value), hessian, False, max_iterations)


def absolute_inverse(hessians: Array) -> tuple[Array, Array]:
    """Return |H|⁻¹, which always points downhill, and whether H is positive definite.

    `hessians` is one matrix or a stack. One that is not finite is taken as the identity.
    """
    finite = np.asarray(np.isfinite(hessians).all(axis=(-2, -1)))
    if not finite.all():
        hessians = np.where(finite[..., None, None], hessians, np.eye(hessians.shape[-1]))
    diagonal = np.abs(np.diagonal(hessians, 0, -2, -1))
    scale = np.where(diagonal > 0, diagonal, 1.0)[..., None] ** -0.5
    values, vectors = np.linalg.eigh(np.clip(scale * hessians * scale.mT, -1e100, 1e100))
    vectors *= scale
    inverse = (vectors / np.maximum(np.abs(values), SINGULAR)[..., None, :]) @ vectors.mT
    return inverse, finite & (values[..., 0] > SINGULAR)


def _line_search(
    objective: Objective, point: Vector, value: float, step: Vector, slope: float
) -> tuple[Vector, float, Vector] | None:
    """Return the first point along `step` that descends enough, with its value and gradient."""
    length = 1.0
    for _ in range(MAX_HALVINGS):
        trial = point + length * step
        reached, gradient = objective.value_and_gradient(trial)
        finite = np.isfinite(reached) and np.isfinite(gradient).all()
        if finite and reached < value + 1e-4 * length * slope:
            return trial, reached, gradient
        if -slope * length < 1e-13 * abs(value):
            break
        parabola = -slope * length / (2 * (reached - value - length * slope)) if finite else 0
        length *= min(0.5, max(0.1, parabola))
    return None


def _bfgs(inverse: Matrix, step: Vector, change: Vector) -> Matrix:
    product, image = step @ change, inverse @ change
    if not product > 1e-10 * (change @ image):
        return inverse
    half = np.outer((1 + change @ image / product) / 2 * step - image, step / product)
    return inverse + half + half.T
