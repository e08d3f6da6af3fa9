"""Linear response for a KL divergence that you write yourself, in `autograd.numpy`."""

from collections.abc import Callable
from dataclasses import dataclass

import autograd.numpy as anp
import numpy as np
from autograd import grad, jacobian, value_and_grad
from numpy.typing import ArrayLike

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import FitError, InputError
from standfast.inference.optimise import Optimum, minimise
from standfast.inference.response import linear_response
from standfast.threads import one_blas_thread

# A cautious search has this many rounds of this many steps. Each round can multiply a
# coordinate's size by ten, and a small one may move by this much in a step.
ROUNDS, ROUND_STEPS, SMALL_STEP = 30, 10, 2.0

Divergence = Callable[[Array, Array], Array]
Moments = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class KLFit:
    """The minimum η of KL(η, α), with H = ∂²KL / ∂η² and the `forces` B = -∂²KL / ∂η ∂α.

    `moments` below is a function from η to the vector E_q[g], in `autograd.numpy`.
    """

    point: Vector
    value: float
    hessian: Matrix
    forces: Matrix
    iterations: int

    @one_blas_thread()
    def respond(self, moments: Moments) -> tuple[Matrix, Matrix]:
        """Return the covariance A H⁻¹ Aᵀ of g, and d E[g] / dα = A H⁻¹ B, for A = ∂E_q[g] / ∂η."""
        slopes = jacobian(moments)(self.point).reshape(-1, len(self.point))
        both = linear_response(self.hessian, slopes, np.hstack([slopes.T, self.forces]))
        return both[:, : len(slopes)], both[:, len(slopes) :]

    def covariance(self, moments: Moments) -> Matrix:
        """Return the LRVB covariance of g, (Q, Q)."""
        return self.respond(moments)[0]

    def sensitivity(self, moments: Moments) -> Matrix:
        """Return the derivative of E[g] in each hyperparameter, (Q, H)."""
        return self.respond(moments)[1]


@one_blas_thread()
def fit_kl(
    divergence: Divergence, start: ArrayLike, hyper: ArrayLike = (), *, batched: bool = False
) -> KLFit:
    """Minimise `divergence(η, α)` over the unconstrained vector η, at α = `hyper`.

    Terms that do not depend on η may be left out. With `batched`, the function also takes
    (n, P) and (n, H) arrays and returns n values; a Hessian then costs one pass, not P.
    Raises FitError unless it ends at a strict local minimum.
    """
    point, values = np.asarray(start, dtype=float), np.asarray(hyper, dtype=float)
    if point.ndim != 1 or values.ndim != 1 or not point.size:
        raise InputError("`start` and `hyper` must be vectors, and `start` cannot be empty.")
    objective = _Objective(divergence, values, batched)
    with np.errstate(all="ignore"):
        _check(objective, point)
        optimum = _minimise(objective, point)
    if not optimum.converged:
        raise FitError(
            "The KL divergence reached no strict minimum from this start, so it "
            "has no linear response. Check that it is bounded below and depends on every "
            "variational parameter, or start nearer the optimum."
        )
    hessian, mixed = objective.second_derivatives(optimum.point)
    return KLFit(optimum.point, optimum.value, hessian, -mixed, optimum.iterations)


@dataclass(frozen=True)
class _Objective:
    divergence: Divergence
    hyper: Vector
    batched: bool

    def value_and_gradient(self, point: Vector) -> tuple[float, Vector]:
        try:
            return value_and_grad(self.divergence)(point, self.hyper)
        except np.linalg.LinAlgError:
            return np.inf, np.full(len(point), np.nan)

    def hessian(self, point: Vector) -> Matrix:
        return self.second_derivatives(point)[0]

    def second_derivatives(self, point: Vector) -> tuple[Matrix, Matrix]:
        """Return ∂²KL / ∂η² and ∂²KL / ∂η ∂α."""
        size, both = len(point), np.concatenate([point, self.hyper])
        slope = grad(lambda x: anp.sum(self.divergence(x[..., :size], x[..., size:])))
        if self.batched:
            # Copy i gives element i of the gradient, so its own gradient is row i of the Hessian.
            diagonal = np.eye(size, len(both))
            rows = grad(lambda x: anp.sum(slope(x) * diagonal))(np.tile(both, (size, 1)))
        else:
            rows = jacobian(lambda x: slope(x)[:size])(both)
        return (rows[:, :size] + rows[:, :size].T) / 2, rows[:, size:]


def _minimise(objective: _Objective, start: Vector) -> Optimum:
    """Take full Newton steps. If they throw a log scale into underflow, start again cautiously."""
    optimum, point = minimise(objective, start), start
    for _ in range(ROUNDS):
        if optimum.converged:
            break
        reach = np.maximum(SMALL_STEP, np.abs(point))
        optimum = minimise(objective, point, max_iterations=ROUND_STEPS, max_step=reach)
        point = optimum.point
    return optimum


def _check(objective: _Objective, point: Vector) -> None:
    """A function that mixes the rows of a batch would give a wrong Hessian, and no error."""
    value = objective.divergence(point, objective.hyper)
    if np.ndim(value) != 0 or not np.isfinite(value):
        raise InputError(f"The KL divergence must be one finite number at `start`, not {value}.")
    if objective.batched:
        points = point + 1e-3 * np.sin(np.arange(3 * len(point))).reshape(3, -1)
        hypers = objective.hyper * np.array([[1], [1.001], [0.999]])
        singly = [objective.divergence(*pair) for pair in zip(points, hypers, strict=True)]
        try:
            together = objective.divergence(points, hypers)
        except (IndexError, ValueError):
            together = np.array(np.nan)
        if np.shape(together) != (3,) or not np.allclose(together, singly, 1e-11, 1e-11, True):
            raise InputError(
                "With batched=True, the KL divergence must give each row of a batch its own "
                "value. Index with [..., i] and sum over axis=-1, or leave `batched` out."
            )
