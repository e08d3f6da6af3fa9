"""Derivatives for single rows, with less Monte Carlo error than a covariance has.

Most of a row's log-likelihood f varies with parameters other than g, and that is noise in
Cov(g, f). Stein's identity gives, for any direction v and any smooth posterior,

    Cov(g, f) = E[v · ∇f] + Cov(g + v · ∇log p, f).

With v from the regression of g on -∇log p, little of g is left in the last term, and the first
hardly varies between draws.
"""

from dataclasses import replace

import numpy as np

from standfast.arrays import Indices, Matrix, Vector
from standfast.inference.estimates import Estimates
from standfast.inference.sample import Sample
from standfast.model.rows import chunks
from standfast.robustness.derivatives import (
    AGREEMENT,
    DRAWS_PER_COORDINATE,
    MAX_RESPONSES,
    MOST_LEFT,
    Derivatives,
    Perturbation,
    by_covariance,
    differentiate,
    regress,
)

# Derivatives whose errors are below this share of their size are left as they are. An answer from
# a few draws must meet the second share, because its error is less well known.
SHARP_ENOUGH, QUICK_ENOUGH = 0.03, 0.015
# E[v · ∇f] is taken on as many draws as keep draws x quantities x rows below this, within limits.
SLOPE_CELLS, FEWEST_PAIRS, MOST_PAIRS = 20_000_000, 16, 512
# Past this many scores x rows, a few draws are tried first: in blocks for the covariance's error,
# and in pairs for E[v · ∇f].
LARGE_CELLS, QUICK_DRAWS, QUICK_BLOCKS, QUICK_PAIRS = 20_000_000, 80, 8, 3
# A difference along v, in posterior sds. Its relative error is of the same order.
STEP = 1e-4


def row_derivatives(estimates: Estimates, rows: Perturbation) -> Derivatives:
    """Return the derivatives for each row's weight. Rows may bring their own `derivatives`."""
    if hasattr(rows, "derivatives"):
        return rows.derivatives(estimates)  # type: ignore[no-any-return]
    sample, count = estimates.fit.sample, len(estimates.quantities)
    fewest = DRAWS_PER_COORDINATE * sample.points.shape[1]
    if estimates.fit.reasons or len(sample) < fewest:
        return differentiate(estimates, rows)
    few = max(fewest, QUICK_DRAWS)
    scores = len(sample) + 4 * FEWEST_PAIRS * count
    if scores * rows.count > LARGE_CELLS and count <= MAX_RESPONSES and 4 * few < len(sample):
        # Many rows make a posterior so nearly normal that a few draws are usually enough.
        thinned = _thinned(estimates, few)
        found = _sharpened(
            thinned, rows, by_covariance(thinned, rows), np.arange(count), QUICK_PAIRS
        )
        if not _is_noisy(found, QUICK_ENOUGH).any():
            return found
    found = differentiate(estimates, rows)
    chosen = np.flatnonzero(_is_noisy(found, SHARP_ENOUGH) & ~by_linear_response(estimates))[
        :MAX_RESPONSES
    ]
    if not len(chosen):
        return found
    pairs = np.clip(SLOPE_CELLS // (2 * len(chosen) * rows.count), FEWEST_PAIRS, MOST_PAIRS)
    return _sharpened(estimates, rows, found, chosen, int(pairs))


def _is_noisy(found: Derivatives, share: float) -> Indices:
    return np.linalg.norm(found.mcse, axis=1) > share * np.linalg.norm(found.mean, axis=1)


def _pairs(sample: Sample, count: int) -> Indices:
    """Return (count, 2) evenly spread draws. Neighbours may be antithetic, so stay paired."""
    count = min(count, len(sample) // 2)
    return 2 * (np.arange(count) * (len(sample) // 2) // count)[:, None] + np.arange(2)


def _thinned(estimates: Estimates, draws: int) -> Estimates:
    sample = estimates.fit.sample
    kept = _pairs(sample, draws // 2).ravel()
    blocks = np.arange(len(kept)) // 2 * QUICK_BLOCKS // (len(kept) // 2)
    thinned = Sample(sample.points[kept], sample.weights[kept] / sample.weights[kept].sum(), blocks)
    fit = replace(estimates.fit, sample=thinned)
    return replace(estimates, fit=fit, values=estimates.values[kept])


def _sharpened(
    estimates: Estimates, rows: Perturbation, found: Derivatives, chosen: Indices, pairs: int
) -> Derivatives:
    """Improve the covariances `found`, in place, for those chosen quantities where that works."""
    sample = estimates.fit.sample
    chosen = chosen[estimates.sd[chosen] > 0]
    gradients = np.nan_to_num(estimates.fit.model.gradient(sample.points)[1])
    directions, left = regress(sample, gradients, estimates.values[:, chosen])
    useful = sample.sd(left) < MOST_LEFT * estimates.sd[chosen]
    chosen, directions, left = chosen[useful], directions[useful], left[:, useful]
    if not len(chosen):
        return found
    mean, mcse = _slopes(sample, rows, directions, STEP / estimates.sd[chosen], pairs)
    rest = by_covariance(replace(estimates, values=left, sd=estimates.sd[chosen]), rows)
    mean, mcse = mean + rest.mean, np.hypot(mcse, rest.mcse)
    # The identity fails where the density is cut off, which the plain covariance then shows.
    before = np.linalg.norm(found.mcse[chosen], axis=1)
    agrees = np.linalg.norm(mean - found.mean[chosen], axis=1) < AGREEMENT * before
    better = agrees & (np.linalg.norm(mcse, axis=1) < before)
    found.mean[chosen[better]], found.mcse[chosen[better]] = mean[better], mcse[better]
    return found


def by_linear_response(estimates: Estimates) -> Indices:
    """Return which quantities get their derivatives from linear response, free of the draws."""
    if estimates.slopes is None:
        return np.zeros(len(estimates.quantities), dtype=bool)
    linear = ~np.isnan(estimates.slopes[:, 0])
    return linear & (linear.sum() <= MAX_RESPONSES)


def _slopes(
    sample: Sample, rows: Perturbation, directions: Matrix, steps: Vector, count: int
) -> tuple[Matrix, Matrix]:
    """Return E[v · ∇f] and its error, each (Q, rows), by differences along each v."""
    pairs = _pairs(sample, count)
    weights = sample.weights[pairs] / sample.weights[pairs].sum()
    mean, squares, cross = np.zeros((3, len(directions), rows.count))
    for chunk in chunks(pairs, 2 * rows.count):
        points = sample.points[pairs[chunk].ravel()]
        shares, base = weights[chunk], rows.score(points)
        for index, (direction, step) in enumerate(zip(directions, steps, strict=True)):
            slopes = (rows.score(points + step * direction) - base) / step
            terms = np.einsum("pi,pir->pr", shares, slopes.reshape(len(shares), 2, -1))
            mean[index] += terms.sum(axis=0)
            squares[index] += (terms**2).sum(axis=0)
            cross[index] += shares.sum(axis=1) @ terms
    variance = squares - 2 * mean * cross + mean**2 * (weights.sum(axis=1) ** 2).sum()
    return mean, np.sqrt(variance.clip(min=0) * len(pairs) / (len(pairs) - 1))
