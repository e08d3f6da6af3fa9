"""Whether Markov chains can be trusted (Vehtari et al., 2021; Betancourt, 2017)."""

from collections.abc import Mapping

import numpy as np

from standfast.arrays import Matrix
from standfast.inference.result import Check
from standfast.inference.sample import Sample
from standfast.model.stanli_algorithms import chain_statistics

# The published limits.
MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3
# The coordinates that are checked first, chosen by their batch means.
SLOWEST = 32


def check_chains(sample: Sample, sampler_stats: Mapping[str, Matrix]) -> Check:
    """Check R-hat, ESS, divergences and energy. Statistics that are absent are not checked."""
    points = sample.points
    if points.shape[1] > SLOWEST:
        # Ranking every coordinate can cost a tenth of the sampling, and a failure needs only one.
        with np.errstate(all="ignore"):
            slowest = np.argsort(sample.mcse(points) / sample.sd(points))[-SLOWEST:]
        if (check := _check(points[:, slowest], sample.chains, sampler_stats)).reasons:
            return check
    return _check(points, sample.chains, sampler_stats)


def _check(points: Matrix, chains: int, sampler_stats: Mapping[str, Matrix]) -> Check:
    table = chain_statistics(points.reshape(chains, -1, points.shape[1]))
    # A coordinate that never moves has no statistics, and has not been explored.
    r_hat = float(np.nan_to_num(table["r_hat"], nan=np.inf, posinf=np.inf).max())
    bulk, tail = (float(np.nan_to_num(table[name]).min()) for name in ("ess_bulk", "ess_tail"))
    found = {"r_hat": r_hat, "ess_bulk": bulk, "ess_tail": tail, "draws": len(points)}
    reasons = []
    if r_hat > MAX_R_HAT:
        reasons.append(
            f"The chains disagree: R-hat is {r_hat:.3f}, over the limit of {MAX_R_HAT}. Look for "
            "several modes, or for parameters that the data and priors do not pin down."
        )
    if min(bulk, tail) < MIN_ESS:
        reasons.append(
            f"The chains move slowly: they are worth {min(bulk, tail):.0f} independent draws, "
            f"and {MIN_ESS} are needed. Draw more, or reparameterise."
        )
    if "diverging" in sampler_stats:
        found["divergences"] = count = int(np.sum(sampler_stats["diverging"]))
        if count:
            reasons.append(
                f"{count:,} of {len(points):,} transitions diverged, so part of the posterior may "
                "be missed. Try a non-centred form, or declare each parameter's bounds."
            )
    if "energy" in sampler_stats:
        energy = sampler_stats["energy"]
        with np.errstate(all="ignore"):
            found["bfmi"] = bfmi = float(np.min((np.diff(energy) ** 2).mean(1) / energy.var(1)))
        if bfmi < MIN_BFMI:
            reasons.append(
                f"The chains explore the tails poorly: E-BFMI is {bfmi:.2f}, under {MIN_BFMI}. "
                "Try a non-centred form."
            )
    return Check(tuple(reasons), found)
