"""The fits that start from Stan's optimiser: Laplace's approximation and maximum likelihood."""

from typing import Any

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.inference.cmdstan import initial_values
from standfast.inference.laplace import gauss_newton_draws
from standfast.inference.optimize_stan import find_mode
from standfast.studies.misspecification.data import PRIOR_SHAPE, VARIANCE, span
from standfast.studies.misspecification.job import SETTLED, Draws, Job

# A unit's input is of order 0.1 at the mode, so the last of these changes nothing that we measure.
ROUNDINGS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
# L-BFGS crawls along the corners of ReLU, far past its default 2,000 iterations.
OPTIMISER_ITERATIONS = 20_000
# Residuals under a hundredth of y's sd are what the optimiser's tolerance leaves of an exact fit.
INTERPOLATED = 1e-4 * VARIANCE


def laplace(job: Job) -> Draws:
    """Draw from a normal at the mode on beta and log sigma^2, with Gauss-Newton's curvature.

    At the mode the curvature in log sigma^2 is (rows + weights) / 2 + the prior's shape.
    """
    (log_variance, *rest), doubts = _mode(job, job.inputs)
    weights, precision = np.array(rest), np.exp(-log_variance)
    jacobian = job.regression.jacobian(weights, job.inputs)
    count = job.effort.draws
    draws = gauss_newton_draws(
        weights, jacobian, precision * job.rows.counts, precision, count, job.rng
    )
    curvature = (job.rows.size + len(weights)) / 2 + PRIOR_SHAPE
    return Draws(draws, np.exp(job.rng.normal(log_variance, curvature**-0.5, count)), doubts)


def mle(job: Job) -> Draws:
    """Maximise the likelihood: least squares for the weights, then sigma^2 from the residuals.

    Where many weights fit equally, the linear model takes the shortest.
    """
    whitening = np.eye(job.inputs.shape[1])
    if not job.regression.width:
        basis, singular = span(job.inputs, job.rows.counts)
        whitening = basis / singular
    # So small a unit holds sigma^2 still. Left free, it would run to 0 and take the weights' steps.
    values, doubts = _mode(job, job.inputs @ whitening, use_prior=0, log_variance_unit=1e-12)
    after, incoming = job.regression.split(values[None, 1:])
    weights = np.column_stack([after, (incoming @ whitening.T).reshape(1, -1)])
    residuals = job.rows.y - job.regression.predict(weights, job.inputs)[0]
    variance = np.average(residuals**2, weights=job.rows.counts)
    if variance < INTERPOLATED:
        unbounded = "The fit passes through every row, so the likelihood has no maximum in sigma^2."
        return Draws(weights, np.zeros(1), (unbounded,))
    # The optimiser's tolerance is on the squares, but the likelihood is in their logarithm.
    roots = np.sqrt(job.rows.counts)
    tangents = roots[:, None] * job.regression.jacobian(weights[0], job.inputs)
    left = roots * residuals - tangents @ np.linalg.lstsq(tangents, roots * residuals)[0]
    if left @ left < job.rows.size * variance * np.exp(-2 * SETTLED / job.rows.size):
        doubts += ("A Gauss-Newton step would still raise the likelihood.",)
    return Draws(weights, np.array([variance]), doubts)


def _mode(job: Job, inputs: Matrix, **changes: float) -> tuple[Vector, tuple[str, ...]]:
    """Return the parameters at a mode, and the reasons to doubt that it is one.

    On ReLU's corners L-BFGS stalls, and reports convergence, many nats short of the mode. So it
    follows the modes of networks whose corners are less and less rounded.
    """
    settings: dict[str, Any] = {
        "inits": 1,
        "iter": OPTIMISER_ITERATIONS,
        "stanc_optimizations": True,
    }
    modes = []
    for rounding in ROUNDINGS if job.regression.width else (0.0,):
        model = job.regression.stan(inputs, job.rows, rounding=rounding, **changes)
        modes.append(find_mode(model, job.seed(), **settings))
        values = model.constrain(modes[-1].point[None])[0]
        settings["inits"] = initial_values(model, values)
    rise = abs(modes[-1].log_density - modes[-2:][0].log_density)
    if not modes[-1].converged:
        return values, (f"The optimiser did not converge: {modes[-1].message}.",)
    return values, () if rise <= SETTLED else (
        f"The last sharpening moved the mode by {rise:.1f}.",
    )
