"""Mean-field variational Bayes on fixed draws (Giordano, Ingram and Broderick, 2024)."""

from dataclasses import dataclass, field

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.inference.curvature import hessians
from standfast.inference.optimise import minimise
from standfast.inference.response import Response
from standfast.model.model import Model

# The means' Monte Carlo error is then a small part of an sd, and none on a normal posterior.
FIXED_DRAWS = 32
# 0.003 sd from the optimum, before the last Newton step.
TOLERANCE = 1e-5
MAX_ITERATIONS = 200
# An sd that grows more than e-fold in one step throws the draws where Stan is slow or rejects.
MAX_LOG_SD_STEP = 1.0
MAX_SHRINKS = 6


def fixed_draws(size: int, rng: np.random.Generator) -> Matrix:
    """Return (M, D) antithetic normals, each coordinate with mean 0 and variance 1 exactly."""
    half = rng.standard_normal((FIXED_DRAWS // 2, size))
    if size <= len(half):
        half = np.linalg.qr(half)[0]
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.concatenate([half, -half])


@dataclass(eq=False)
class MeanFieldKL:
    """KL(η) = -mean_m log p(μ + σ z_m) - Σ log σ, up to a constant, for η = (μ, log σ).

    The derivatives are the chain rule by hand, which is much faster than autograd's tape. The
    tests hold them to autograd's.
    """

    model: Model
    normals: Matrix
    _last: dict[bytes, tuple[Vector, Matrix]] = field(default_factory=dict)

    def value_and_gradient(self, eta: Vector) -> tuple[float, Vector]:
        spread, values, gradients = self._evaluate(eta)
        count, size = spread.shape
        by_mean, by_log_sd = gradients.sum(axis=0), (gradients * spread).sum(axis=0) + count
        value = -values.sum() / count - eta[size:].sum()
        return float(value), np.concatenate([by_mean, by_log_sd]) / -count

    def hessian(self, eta: Vector) -> Matrix:
        spread, _, gradients = self._evaluate(eta)
        count, size = spread.shape
        each = hessians(self.model, eta[:size] + spread, gradients, np.exp(eta[size:]))
        each = (each + each.transpose(0, 2, 1)) / (2 * count)
        mixed = each * spread[:, None, :]
        result = np.empty((2 * size, 2 * size))
        result[:size, :size] = each.sum(axis=0)
        result[:size, size:] = mixed.sum(axis=0)
        result[size:, :size] = result[:size, size:].T
        result[size:, size:] = (mixed * spread[:, :, None]).sum(axis=0)
        result[size:, size:] -= np.diag((gradients * spread).mean(axis=0))
        return result

    def _evaluate(self, eta: Vector) -> tuple[Matrix, Vector, Matrix]:
        size = self.model.size
        spread = np.exp(eta[size:]) * self.normals
        if (key := eta.tobytes()) not in self._last:
            self._last = {key: self.model.gradient(eta[:size] + spread)}
        return spread, *self._last[key]


def fit_mean_field(
    model: Model, mean: Vector, curvature: Matrix, rng: np.random.Generator
) -> Response | None:
    """Minimise the KL divergence from a normal guess with precision `curvature`.

    Return None if there is no optimum with a positive definite Hessian to be found.
    """
    size = model.size
    objective = MeanFieldKL(model, fixed_draws(size, rng))
    eta = np.concatenate([mean, -0.5 * np.log(np.diag(curvature))])
    for _ in range(MAX_SHRINKS):
        if np.isfinite(objective.value_and_gradient(eta)[0]):
            break
        eta[size:] -= 1
    guess = 2 * np.eye(2 * size)
    guess[:size, :size] = curvature
    optimum = minimise(
        objective,
        eta,
        curvature=guess,
        tolerance=TOLERANCE,
        max_iterations=MAX_ITERATIONS,
        max_step=np.repeat([np.inf, MAX_LOG_SD_STEP], size),
    )
    if not optimum.converged:
        return None
    mean, log_sd = np.split(optimum.point, 2)
    return Response(mean, np.exp(log_sd), objective.normals, optimum.hessian)
