"""The Laplace approximation: a normal at Stan's mode, with the curvature found in Python."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from standfast.arrays import Matrix, Vector
from standfast.errors import FitError, InputError
from standfast.inference.cmdstan import DRAWS, approximate_fit
from standfast.inference.cmdstan_settings import checked
from standfast.inference.curvature import hessian
from standfast.inference.optimise import absolute_inverse
from standfast.inference.optimize_stan import Mode, find_mode
from standfast.inference.result import Check, Fit, Request
from standfast.inference.sample import Sample
from standfast.model.model import Model

# A Hessian of this size takes 200 MB, and its eigenvalues a minute.
MAX_DENSE = 5000

MeanFunction = Callable[[Vector], tuple[Matrix, Vector | float]]
"""At a point: the (n, D) Jacobian of the data's mean, and the precision of their noise."""


def fit_laplace(model: Model, request: Request) -> Fit:
    """Use the Hessian or, given a `mean_function` and a `prior_precision`, Gauss-Newton."""
    settings = checked("laplace", request.settings)
    count = math.ceil(settings.pop("draws", DRAWS) * request.effort)
    mean_function: MeanFunction | None = settings.pop("mean_function", None)
    prior, check = settings.pop("prior_precision", None), settings.pop("check", True)
    if (mean_function is None) != (prior is None):
        raise InputError("Gauss-Newton needs both settings, mean_function and prior_precision.")
    if mean_function is None and not settings.get("jacobian", True):
        raise InputError(
            "The Hessian includes the Jacobian, so its mode must: drop jacobian=false."
        )
    if mean_function is None and model.size > MAX_DENSE:
        raise FitError(
            f"A Hessian of {model.size:,} parameters is over the limit of {MAX_DENSE:,}. "
            "Use another method, or give laplace a mean_function."
        )
    mode, rng = find_mode(model, request.seed, **settings), np.random.default_rng(request.seed)
    if mean_function is None:
        points = _hessian_draws(model, mode, count, rng)
    else:
        prior = prior(mode.point) if callable(prior) else prior
        points = gauss_newton_draws(mode.point, *mean_function(mode.point), prior, count, rng)
    doubts = () if mode.converged else (f"The optimiser did not converge: {mode.message}.",)
    curvature = "hessian" if mean_function is None else "gauss-newton"
    own = Check(doubts, {"converged": mode.converged, "curvature": curvature})
    sample = Sample.independent(points)
    return approximate_fit(model, "laplace", sample, request, own, mode.started, check)


def gauss_newton_draws(
    point: Vector,
    jacobian: Matrix,
    noise_precision: Vector | float,
    prior_precision: Vector | float,
    count: int,
    rng: np.random.Generator,
) -> Matrix:
    """Return (count, D) draws of a normal at `point` with precision P + JᵀWJ, for diagonal P and W.

    An infinite prior precision holds its coordinate still. With A = W^½ J P^-½ and standard
    normals z and e, x = z - Aᵀ(AAᵀ + I)⁻¹(Az + e) has precision I + AᵀA by Woodbury's identity,
    at a cost of n²D (Bhattacharya, Chakraborty and Mallick, 2016).
    """
    jacobian = np.asarray(jacobian, dtype=float)
    try:
        rows, size = jacobian.shape
        noise = np.broadcast_to(np.asarray(noise_precision, dtype=float), rows)
        prior = np.broadcast_to(np.asarray(prior_precision, dtype=float), size)
        np.broadcast_to(point, size)
    except ValueError:
        raise InputError(
            f"Gauss-Newton needs a Jacobian of shape (n, {len(point)}), not {jacobian.shape}, with "
            f"1 or n precisions of the noise and 1 or {len(point)} of the prior."
        ) from None
    if not (np.all(prior > 0) and np.all(noise >= 0)):
        raise FitError("The Gauss-Newton curvature is not positive: check its two precisions.")
    scale = prior**-0.5
    with np.errstate(all="ignore"):
        scaled = np.sqrt(noise)[:, None] * jacobian * scale
    normals = rng.standard_normal((count, size))
    try:
        if rows < size:
            factor = cho_factor(scaled @ scaled.T + np.eye(rows))
            residuals = normals @ scaled.T + rng.standard_normal((count, rows))
            return point + scale * (normals - residuals @ cho_solve(factor, scaled))
        return point + scale * _with_precision(scaled.T @ scaled + np.eye(size), normals)
    except ValueError:
        raise FitError("The Gauss-Newton curvature at the mode is not finite.") from None


def _hessian_draws(model: Model, mode: Mode, count: int, rng: np.random.Generator) -> Matrix:
    with np.errstate(all="ignore"):
        precision = hessian(model, mode.point)
    if not np.isfinite(precision).all():
        raise FitError(
            "The curvature at the mode is not finite, so there is no Laplace approximation. The "
            "mode may lie on the edge of what Stan accepts. Declare each bound, or use nuts."
        )
    if not absolute_inverse(precision)[1]:
        stopped = "" if mode.converged else f" The optimiser did not converge: {mode.message}."
        raise FitError(
            "The Hessian at the mode is not positive definite, so there is no Laplace "
            f"approximation.{stopped} Look for parameters that the data and priors do not pin "
            "down, or for a scale whose mode is zero."
        )
    return mode.point + _with_precision(precision, rng.standard_normal((count, model.size)))


def _with_precision(precision: Matrix, normals: Matrix) -> Matrix:
    """Return U⁻¹z for each row z, where UᵀU is the precision."""
    return solve_triangular(cholesky(precision), normals.T).T
