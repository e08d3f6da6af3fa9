"""Is the posterior too sure of itself? Its sd against the jackknife's.

Under a correct model the posterior mean varies between data sets by the posterior sd or less. The
infinitesimal jackknife estimates that variation without trusting the model.
"""

from statistics import NormalDist

import numpy as np

from standfast.inference.estimates import Estimates
from standfast.robustness.derivatives import Derivatives
from standfast.robustness.dropping import Effects
from standfast.robustness.findings import Findings
from standfast.robustness.sharpen import by_linear_response

# An sd that is too small by this factor turns a 95% interval into a 90% one.
WORRYING_RATIO = 1.2
# The chance that a correct model is called too sure, for all of its quantities together.
FALSE_ALARM = 0.05
# The terms that raise a jackknife variance raise its standard error too, which overstates the
# doubt. With this share of it, sparse counts still raise a false alarm less than one time in ten.
ERROR_SHARE = 0.8


def jackknife_findings(
    estimates: Estimates, moves: Derivatives | Effects, by: str | None = None
) -> Findings:
    """Return the `jackknife` sd: the root of Σ (ψ_i - mean ψ)² over rows or clusters.

    ψ is the derivative, or the effect of dropping where units have parameters that absorb it.
    """
    if isinstance(moves, Effects):
        # A unit's own parameter is not estimated again in another sample of units.
        influence, noise = np.where(moves.own[:, None], np.nan, moves.change), moves.mcse
    else:
        influence, noise = moves.mean, moves.mcse * ~by_linear_response(estimates)[:, None]
    count = influence.shape[1]
    squares = (influence - influence.mean(axis=1, keepdims=True)) ** 2
    # Monte Carlo error adds its own square to each term.
    variance = (squares.sum(axis=1) - (noise**2).sum(axis=1) * (1 - 1 / count)).clip(min=0)
    if isinstance(moves, Effects):
        variance *= 1 - 1 / count
    if count < 2:
        variance[:] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.sqrt(variance) / estimates.sd
        # The standard error of log variance, as a sum of independent terms.
        error = np.sqrt(count) * squares.std(axis=1) / variance
        tested = max(1, int(np.isfinite(ratio).sum()))
        z = ERROR_SHARE * NormalDist().inv_cdf(1 - FALSE_ALARM / tested)
        too_sure = (ratio > WORRYING_RATIO) & (2 * np.log(ratio) > z * np.minimum(error, 1))
    columns = zip(estimates.sd, np.sqrt(variance), ratio, strict=True)
    table = [
        {"quantity": label, "sd": float(sd), "jackknife_sd": float(other), "ratio": float(times)}
        | {"too_sure": bool(flag)}
        for label, (sd, other, times), flag in zip(
            estimates.quantities.labels, columns, too_sure, strict=True
        )
    ]
    verdict = bool(too_sure.any()) if np.isfinite(ratio).any() else None
    summary = {"by": by, "units": count, "too_sure": verdict}
    return Findings({"jackknife": table}, diagnostics={"misspecification": summary})
