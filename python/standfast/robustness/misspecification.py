"""Is the posterior too sure of itself? Its sd against the jackknife's, and leave-one-out risks.

Under a correct model the posterior mean varies between data sets by the posterior sd or less. The
infinitesimal jackknife estimates that variation without trusting the model.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from standfast.arrays import Array, Indices, Matrix, Vector
from standfast.inference.estimates import Estimates
from standfast.inference.importance import smooth
from standfast.inference.methods import refit
from standfast.inference.result import Fit
from standfast.model.rows import chunks
from standfast.robustness import risk
from standfast.robustness.derivatives import Derivatives
from standfast.robustness.dropping import Effects
from standfast.robustness.findings import Findings
from standfast.robustness.overturn_search import Droppable
from standfast.robustness.sharpen import by_linear_response

# An sd that is too small by this factor turns a 95% interval into a 90% one.
WORRYING_RATIO = 1.2
# The chance that a correct model is called too sure, for all of its quantities together.
FALSE_ALARM = 0.05
# The terms that raise a jackknife variance raise its standard error too, which overstates the
# doubt. With this share of it, sparse counts still raise a false alarm less than one time in ten.
ERROR_SHARE = 0.8
# Draws x rows that leave-one-out evaluates. Its risks are means over rows, so many rows make up
# for few draws.
LOO_CELLS, FEWEST_LOO_DRAWS = 15_000_000, 150
# Weights that keep this share of the effective sample need no smoothing.
SMOOTH_ESS_SHARE = 0.7
# The rows that are smoothed, at a millisecond each, and the draws x rows that may be held for it.
MOST_SMOOTHED, HELD_CELLS = 2000, 4_000_000
# Above this Pareto shape, smoothed weights are unreliable (Vehtari et al., 2024).
RELIABLE_K = 0.7
# So many such rows are refitted, where a refit is quick: without Markov chains, on modest data.
MOST_REFITS, REFITTED_ROWS = 5, 20_000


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


def leave_one_out(fit: Fit, rows: Droppable) -> dict[str, Any]:
    """Return the log-risk, R-log-risk and concentration, each row under the posterior without it.

    One pass sums the plain importance weights of every row. The few rows whose weights are uneven
    get a second pass, with Pareto smoothing, and a refit where that fails too.
    """
    sample = fit.sample
    kept = np.flatnonzero(sample.weights > 0)
    weights = sample.weights[kept]
    if len(kept) > (most := max(FEWEST_LOO_DRAWS, LOO_CELLS // rows.count)):
        chosen = sample.resample(most, np.random.default_rng(fit.seed))
        kept, weights = np.unique(chosen, return_counts=True)
    points, weights = sample.points[kept], weights / weights.sum()
    origin = rows.score(points[[weights.argmax()]])[0]
    total, squares, moment = np.zeros((3, rows.count))
    with np.errstate(over="ignore", invalid="ignore"):
        for chunk in chunks(points, rows.count):
            gaps = origin - rows.score(points[chunk])
            ratios = np.exp(gaps)
            total += weights[chunk] @ ratios
            squares += weights[chunk] ** 2 @ ratios**2
            moment += weights[chunk] @ (ratios * gaps)
        losses = np.array([np.log(total), moment / total]) - origin
        evenness = np.nan_to_num(total**2 / squares * (weights @ weights))
    uneven = np.argsort(evenness)[: np.count_nonzero(evenness < SMOOTH_ESS_SHARE)]
    smoothed = uneven[: min(MOST_SMOOTHED, max(1, HELD_CELLS // len(points)))]
    shapes = np.zeros(0)
    if len(smoothed):
        losses[:, smoothed], shapes = _smoothed_losses(_columns(rows, points, smoothed), weights)
    failed = smoothed[~(shapes <= RELIABLE_K)]
    unreliable = len(failed)
    if unreliable <= MOST_REFITS and rows.count <= REFITTED_ROWS and not sample.chains:
        for row in failed:
            if (exact := _refitted_losses(fit, rows, row)) is not None:
                losses[:, row], unreliable = exact, unreliable - 1
    log_risk, r_log_risk = losses.mean(axis=1).tolist()
    return {
        "log_risk": log_risk,
        "log_risk_se": float(losses[0].std() / np.sqrt(rows.count)),
        "r_log_risk": r_log_risk,
        "concentration": r_log_risk - log_risk,
        "unreliable_rows": unreliable,
        "reliable": not unreliable and bool(np.isfinite(losses).all()),
    }


def _smoothed_losses(log_likelihood: Matrix, weights: Vector) -> tuple[Matrix, Vector]:
    shares, shapes = zip(*(smooth(np.log(weights) - row) for row in log_likelihood.T), strict=True)
    return _losses(log_likelihood, np.transpose(shares)), np.array(shapes)


def _refitted_losses(fit: Fit, rows: Droppable, row: int) -> Vector | None:
    """Return a row's losses under a trusted refit without it."""
    other = refit(fit, rows.without(np.array([row])))
    if not other.trusted:
        return None
    held = _columns(rows, other.sample.points, np.array([row]))
    return _losses(held, other.sample.weights)[:, 0]


def _columns(rows: Droppable, points: Matrix, chosen: Indices) -> Matrix:
    return np.vstack([rows.score(points[chunk])[:, chosen] for chunk in chunks(points, rows.count)])


def _losses(log_likelihood: Matrix, weights: Array) -> Matrix:
    with np.errstate(divide="ignore"):
        logs = np.log(weights)
    return np.array([loss(log_likelihood, logs) for loss in (risk.log_losses, risk.r_log_losses)])
