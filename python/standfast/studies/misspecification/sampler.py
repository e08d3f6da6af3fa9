"""NUTS, from CmdStan."""

import numpy as np

from standfast.inference.checks import MIN_ESS, check_chains
from standfast.inference.cmdstan import run_cmdstan
from standfast.inference.nuts import sampler_stats
from standfast.inference.sample import Sample
from standfast.studies.misspecification.data import span
from standfast.studies.misspecification.job import SIGNIFICANT_FIGURES, Draws, Job, lifted

# Inputs at which the chain's predictions are checked: the origin, and four others.
PROBES = np.linspace(-0.8, 0.8, 5)
# The unit of log sigma^2, in its posterior sds. The stiffest weights set the step, which leaves
# room for sigma to move this much faster, and triples its ESS. The limit is its unit at 100 rows.
VARIANCE_SPEED, LARGEST_UNIT = 3.5, 0.5


def tree_depth(n: int) -> int:
    """Return a depth whose longest path still crosses the prior.

    On beta / sigma every sd is at most 1, and the step is about 0.4 / sqrt(n). A path of length 2
    to 4 gives a fresh draw. Longer ones can miss their U-turn, and circle for a thousand steps.
    """
    return max(int(np.ceil(np.log2(6 * np.sqrt(n)))), 5)


def nuts(job: Job) -> Draws:
    """Run one chain on beta / sigma, in the span of the inputs.

    On beta the chain must move 2,061 weights to move sigma. Outside the span the posterior is
    the prior, so those weights are drawn exactly. A chain that fails its check, though it has
    draws enough to pass, is run again with paths twice as long.
    """
    depth = tree_depth(job.rows.size)
    draws = _chain(job, depth)
    return _chain(job, depth + 1) if draws.reasons and job.effort.draws > 2 * MIN_ESS else draws


def _chain(job: Job, depth: int) -> Draws:
    basis, _ = span(job.inputs, job.rows.counts)
    unit = min(VARIANCE_SPEED * np.sqrt(2 / job.rows.size), LARGEST_UNIT)
    run = run_cmdstan(
        job.regression.stan(job.inputs @ basis, job.rows, scaled=1, log_variance_unit=unit),
        "sample",
        job.seed(),
        stanc_optimizations=True,
        sig_figs=SIGNIFICANT_FIGURES,
        chains=1,
        # The network's weights are near their unit prior, so adapting would add only noise.
        metric="unit_e" if job.regression.width else "diag_e",
        max_treedepth=depth,
        iter_warmup=job.effort.warmup,
        iter_sampling=job.effort.draws,
    )
    log_variances, seen = run.parameters[0, :, 0], run.parameters[0, :, 1:]
    weights = lifted(job, seen, basis, np.exp(log_variances / 2))
    probes = job.regression.predict(weights, job.regression.inputs(PROBES))
    watched = Sample.from_chains(np.column_stack([log_variances, probes])[None])
    check = check_chains(watched, sampler_stats(run.stats))
    return Draws(weights, np.exp(log_variances), check.reasons)
