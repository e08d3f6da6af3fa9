"""Leave-one-out risks, by Pareto-smoothed importance sampling (Vehtari et al., 2024)."""

from typing import Any

import numpy as np

from standfast.arrays import Array, Indices, Matrix, Vector
from standfast.inference.methods import refit
from standfast.inference.result import Fit
from standfast.inference.tails import pareto_k
from standfast.model.rows import chunks
from standfast.robustness.overturn_search import Droppable

# Draws x rows that leave-one-out evaluates. Its risks are means over rows, so many rows make up
# for few draws.
LOO_CELLS, FEWEST_LOO_DRAWS = 15_000_000, 150
# Weights that keep this share of the effective sample need no smoothing.
SMOOTH_ESS_SHARE = 0.7
# The rows that are smoothed, and the draws x rows that may be held for it.
MOST_SMOOTHED, HELD_CELLS = 2000, 4_000_000
# Above this Pareto shape, smoothed weights are unreliable (Vehtari et al., 2024).
RELIABLE_K = 0.7
# So many such rows are refitted, where a refit is quick: without Markov chains, on modest data.
MOST_REFITS, REFITTED_ROWS = 5, 20_000
# The tail's scale has settled to three digits after this many steps.
SCALE_STEPS = 30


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
        held = _columns(rows, points, smoothed)
        shares, shapes = smooth(np.log(weights)[:, None] - held)
        losses[:, smoothed] = _losses(held, shares)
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


def smooth(log_ratios: Matrix) -> tuple[Matrix, Vector]:
    """Return (S, K) weights whose largest are quantiles of a generalised Pareto, and its shapes.

    ArviZ's `psislw` does this, but takes longer to import than most audits take to run.
    """
    weights = np.exp(log_ratios - log_ratios.max(axis=0))
    shapes, count = pareto_k(weights), int(min(0.2 * len(weights), 3 * np.sqrt(len(weights))))
    order = np.argsort(weights, axis=0)[-count - 1 :]
    top = np.take_along_axis(weights, order, axis=0)
    excess, beyond = top[1:] - top[0], 1 - (np.arange(count)[:, None] + 0.5) / count
    with np.errstate(all="ignore"):
        scale = excess.mean(axis=0)
        for _ in range(SCALE_STEPS):
            scale = (1 + shapes) * (excess / (1 + shapes * excess / scale)).mean(axis=0)
        tail = np.minimum(top[0] + scale * (beyond**-shapes - 1) / shapes, 1)
    # A bounded tail needs no smoothing.
    np.put_along_axis(
        weights, order[1:], np.where((shapes > 0) & (tail > 0), tail, top[1:]), axis=0
    )
    return weights / weights.sum(axis=0), shapes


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
    from standfast.robustness import risk

    with np.errstate(divide="ignore"):
        logs = np.log(weights)
    return np.array([loss(log_likelihood, logs) for loss in (risk.log_losses, risk.r_log_losses)])
