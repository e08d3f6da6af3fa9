"""Linear response without a Hessian, for a few quantities of a large, dense model."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, cg

from standfast.arrays import Matrix, Vector
from standfast.errors import FitError, InputError
from standfast.inference.meanfield import MeanFieldKL, fixed_draws
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.quantities import Quantities

UNCHECKED = (
    "With this many parameters, LRVB is solved for the quantities that were asked for, and "
    "nothing checks it. Use the method auto."
)
# Each quantity costs a solve, of some dozens of gradients of the KL divergence.
MAX_QUANTITIES = 32
DRAWS = 1000
# L-BFGS is restarted in the units of the sds that it has found, which conditions it.
RESTARTS, ITERATIONS = 6, 60
# The largest gradient in those units: a hundredth of an sd from the optimum.
GRADIENT = 0.01
FIRST_SD, STEP, RESIDUAL, MAX_PRODUCTS = 0.1, 1e-5, 1e-4, 500
CHUNK_VALUES = 4_000_000


def response_draws(
    model: Model, quantities: Quantities, start: Vector, rng: np.random.Generator
) -> Sample:
    """Return draws on which the quantities, and all covariances with them, are those of LRVB.

    With A the quantities' gradients, conjugate gradients give C = Σ Aᵀ from products with the
    Hessian, and the draws are mean + C (A C)^(-1/2) z. In other directions they do not vary.
    """
    if len(quantities) > MAX_QUANTITIES:
        raise InputError(
            f"With {model.size:,} parameters, lrvb answers for at most {MAX_QUANTITIES} "
            "quantities. Name them with --of, or use the method auto."
        )
    objective = MeanFieldKL(model, fixed_draws(model.size, rng))
    eta = _optimum(objective, np.concatenate([start, np.full(model.size, np.log(FIRST_SD))]))
    mean, sd = eta[: model.size], np.exp(eta[model.size :])
    slopes = _slopes(model, quantities, mean, sd)
    moves = np.array([_solve(objective, eta, slope) for slope in slopes])
    variances, axes = np.linalg.eigh((slopes @ moves.T + moves @ slopes.T) / 2)
    kept = variances > RESIDUAL**2 * np.abs(variances).max()
    half = rng.standard_normal((DRAWS // 2, int(kept.sum())))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    offsets = half @ (axes[:, kept] / np.sqrt(variances[kept])).T @ moves
    return Sample.mirrored(mean, offsets)


def _units(eta: Vector) -> Vector:
    """The square root of the mean-field preconditioner: the Hessian of a normal's KL."""
    log_sd = np.split(eta, 2)[1]
    return np.concatenate([np.exp(log_sd), np.full(len(log_sd), np.sqrt(0.5))])


def _optimum(objective: MeanFieldKL, eta: Vector) -> Vector:
    def scaled(step: Vector, origin: Vector) -> tuple[float, Vector]:
        value, gradient = objective.value_and_gradient(origin + _units(origin) * step)
        return value, gradient * _units(origin)

    options = {"maxiter": ITERATIONS, "gtol": GRADIENT / 10, "ftol": 0}
    for _ in range(RESTARTS):
        found = minimize(scaled, 0 * eta, (eta,), "L-BFGS-B", jac=True, options=options)
        eta = eta + _units(eta) * found.x
        if np.abs(scaled(0 * eta, eta)[1]).max() < GRADIENT:
            return eta
    raise FitError("The variational fit did not reach an optimum. Use the method auto or nuts.")


def _slopes(model: Model, quantities: Quantities, mean: Vector, sd: Vector) -> Matrix:
    """Return the (Q, D) gradients of the quantities, over a small part of each sd."""
    base, parts = quantities.evaluate(model, mean[None]), []
    for moved in np.array_split(np.arange(model.size), model.size**2 // CHUNK_VALUES + 1):
        points = np.repeat(mean[None], len(moved), axis=0)
        points[np.arange(len(moved)), moved] += 0.01 * sd[moved]
        parts.append((quantities.evaluate(model, points) - base) / (0.01 * sd[moved, None]))
    return np.vstack(parts).T


def _solve(objective: MeanFieldKL, eta: Vector, slope: Vector) -> Vector:
    """Return Σ `slope`: the mean's part of H⁻¹ (slope, 0)."""
    units, gradient = _units(eta), objective.value_and_gradient(eta)[1]

    def product(vector: Vector) -> Vector:
        step = STEP / (np.abs(vector).max() or 1.0)
        return (
            units * (objective.value_and_gradient(eta + step * units * vector)[1] - gradient) / step
        )

    hessian = LinearOperator((len(eta), len(eta)), product, dtype=float)
    force = units * np.concatenate([slope, 0 * slope])
    solution, unfinished = cg(hessian, force, rtol=RESIDUAL, maxiter=MAX_PRODUCTS)
    if unfinished:
        raise FitError("Conjugate gradients did not converge. Use the method auto or nuts.")
    return (units * solution)[: len(slope)]
