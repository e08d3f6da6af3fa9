"""Mean-field and full-covariance variational Bayes."""

import numpy as np
from scipy.optimize import minimize_scalar

from standfast.arrays import Matrix, Vector
from standfast.inference.advi import ALGORITHMS, elbo_trace
from standfast.inference.cmdstan import run_cmdstan
from standfast.studies.misspecification import full_covariance
from standfast.studies.misspecification.data import PRIOR_SCALE, PRIOR_SHAPE, span
from standfast.studies.misspecification.elbo import Problem
from standfast.studies.misspecification.job import SETTLED, SIGNIFICANT_FIGURES, Draws, Job, lifted
from standfast.studies.misspecification.scores import normal_log_density

# CmdStan's ADVI starts every sd at 1. This unit for log sigma^2 makes that nearly right.
LOG_VARIANCE_UNIT = 0.05
# The step size, and the draws for each gradient: CmdStan's adaptation picks a step that stalls with
# sigma^2 near 1. The network has the paper's one draw. The linear model can afford more.
NETWORK_STEPS = (0.1, 1)
LINEAR_STEPS = {"advi": (0.5, 10), "fullrank": (0.1, 4)}
# The ELBO is printed this often in a run, each time from this many draws.
ELBO_READINGS, ELBO_DRAWS = 40, 200


def advi(job: Job, method: str = "advi") -> Draws:
    """Run CmdStan's ADVI for a fixed number of steps, on all of the weights."""
    step_size, gradient_draws = NETWORK_STEPS if job.regression.width else LINEAR_STEPS[method]
    units = {"scaled": int(job.scaled), "log_variance_unit": LOG_VARIANCE_UNIT}
    run = run_cmdstan(
        job.regression.stan(job.inputs, job.rows, **units),
        "variational",
        job.seed(),
        stanc_optimizations=True,
        sig_figs=SIGNIFICANT_FIGURES,
        algorithm=ALGORITHMS[method],
        inits=0.1,
        adapt_engaged=False,
        eta=step_size,
        grad_samples=gradient_draws,
        iter=job.effort.steps,
        # Its own test stops at a small relative change, which says nothing of an ELBO near 0.
        tol_rel_obj=1e-300,
        require_converged=False,
        eval_elbo=max(job.effort.steps // ELBO_READINGS, 1),
        elbo_samples=ELBO_DRAWS,
        draws=job.effort.draws,
    )
    *_, before, last = np.array_split([elbo for _, elbo in elbo_trace(run)], 4)
    rise, noise = last.mean() - before.mean(), last.std(ddof=1) * np.sqrt(2 / len(last))
    # The first row is the mean, and no draw.
    log_variances, weights = run.parameters[0, 1:, 0], run.parameters[0, 1:, 1:]
    reasons = []
    if not rise <= SETTLED + 2 * noise:
        reasons.append(f"The ELBO still rose by {rise:.1f} in the last quarter of the run.")
    if not (gain := rescaling_gain(job, weights, log_variances)) <= SETTLED:
        reasons.append(
            f"Rescaling sigma and the weights together would raise the ELBO by {gain:.1f}."
        )
    return Draws(weights, np.exp(log_variances), tuple(reasons), float(last.mean()))


def rescaling_gain(job: Job, weights: Matrix, log_variances: Vector) -> float:
    """Return the most that the ELBO gains if sigma and every weight are multiplied by one factor.

    Stochastic steps crawl along this ridge, so a flat trace of the ELBO can be far from the top.
    The move stays inside the family, and the weights' prior cancels against their entropy.
    """
    fitted = job.regression.predict(weights, job.inputs)
    # The part of f that is linear in the weights. The rest is a product of two of them.
    linear = weights[:, :1] if job.regression.width else fitted

    def loss(shift: float) -> float:
        moved = log_variances + shift
        predictions = np.exp(shift / 2) * linear + np.exp(shift) * (fitted - linear)
        terms = normal_log_density(job.rows.y, predictions, np.exp(moved)[:, None])
        prior = -PRIOR_SHAPE * moved - PRIOR_SCALE * np.exp(-moved)
        return -float(np.mean(terms @ job.rows.counts + prior))

    return loss(0) - minimize_scalar(loss, bounds=(-10, 10), options={"xatol": 0.01}).fun


def fullrank(job: Job) -> Draws:
    """Fit a full covariance: a network's by its structure, unless the job asks for CmdStan."""
    return structured(job) if job.regression.width and job.structured else advi(job, "fullrank")


def structured(job: Job) -> Draws:
    """Fit the network's full covariance by natural gradients, in the span of the inputs.

    Outside the span the best q is independent, with variance 1 / E[1 / sigma^2] on beta.
    """
    basis, _ = span(job.inputs, job.rows.counts)
    width, rows = job.regression.width, job.rows
    unseen = width * (basis.shape[0] - basis.shape[1])
    problem = Problem(job.inputs @ basis, rows.y, rows.counts, width, unseen, job.scaled)
    normal = full_covariance.maximise(problem, job.rng)
    points = full_covariance.draw(normal, job.effort.draws, job.rng)
    sigmas = np.exp(points[:, 0] / 2)
    if job.scaled:
        weights = lifted(job, points[:, 1:] * sigmas[:, None], basis, sigmas)
    else:
        weights = lifted(job, points[:, 1:], basis, np.mean(sigmas**-2, keepdims=True) ** -0.5)
    reasons = () if normal.converged else ("The ELBO still rose at the last iteration.",)
    return Draws(weights, sigmas**2, reasons, normal.elbo)
