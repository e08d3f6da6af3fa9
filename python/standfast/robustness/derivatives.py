"""d E[g] / dα for any perturbation α of the log density: by covariance, or linear response."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from standfast.arrays import Array, Matrix
from standfast.inference.estimates import Estimates
from standfast.inference.sample import Sample
from standfast.model.quantities import Quantities

# Scores and direct terms held at once.
CHUNK_VALUES = 4_000_000
# The sample's blocks are pooled into this many independent groups, whose spread is the error.
GROUPS = 64
# Linear response costs 64 scores a quantity, so with more quantities the draws alone answer.
MAX_RESPONSES = 32
# Linear response stands where it is within this many standard errors of the covariance.
AGREEMENT = 3.0
# A regression on the gradient needs this many draws for each coordinate, and pays once it leaves
# less than this share of an sd.
DRAWS_PER_COORDINATE, MOST_LEFT = 4, 0.7


class Perturbation(Protocol):
    """H scalars α. Both methods are called on chunks of the draws."""

    @property
    def count(self) -> int: ...

    def score(self, points: Matrix) -> Matrix:
        """Return ∂ log p / ∂α at fixed unconstrained points, (S, H), up to a constant."""

    def direct(self, quantities: Quantities, points: Matrix, seed: int) -> Array | None:
        """Return ∂g / ∂α at fixed unconstrained points, (S, Q, H), or None if it is zero."""


@dataclass(frozen=True, eq=False)
class Derivatives:
    """(Q, H) each: d mean / dα, its Monte Carlo error, and d sd / dα. NaN if there is none."""

    mean: Matrix
    mcse: Matrix
    sd: Matrix


def differentiate(estimates: Estimates, perturbation: Perturbation) -> Derivatives:
    """Return derivatives from the checked draws, and from linear response where they confirm it."""
    found = by_covariance(estimates, perturbation)
    response = by_response(estimates, perturbation)
    if response is None:
        return found
    confirmed = np.abs(response - found.mean) <= AGREEMENT * found.mcse
    return Derivatives(np.where(confirmed, response, found.mean), found.mcse, found.sd)


def by_response(estimates: Estimates, perturbation: Perturbation) -> Matrix | None:
    """Return A H⁻¹ B + E[∂g/∂α], with NaN for nonlinear quantities; None if it does not apply."""
    fit, slopes = estimates.fit, estimates.slopes
    if fit.response is None or slopes is None:
        return None
    linear = np.flatnonzero(~np.isnan(slopes[:, 0]))
    if not 0 < len(linear) <= MAX_RESPONSES:
        return None
    result = np.full((len(slopes), perturbation.count), np.nan)
    for index in linear:
        result[index] = fit.response.derivative(slopes[index], perturbation.score)
    points = fit.response.mean + fit.response.sd * fit.response.normals
    direct = perturbation.direct(estimates.quantities, points, fit.seed)
    return result if direct is None else result + direct.mean(axis=0)


def by_covariance(estimates: Estimates, perturbation: Perturbation) -> Derivatives:
    """Return Cov(g, score) + E[∂g/∂α], in one pass that holds a chunk of the draws at a time.

    With the sums M = Σ w (g̃ s + ∂g), a = Σ w g̃, b = Σ w s and W = Σ w over a group of draws, its
    share of the error is M - a s̄ - W d, for the derivative d. The squares are expanded, because
    s̄ and d are known only at the end. The sd moves by (Cov(g̃², s) + 2 E[g̃ ∂g]) / 2 sd.
    """
    sample = estimates.fit.sample
    exists = np.isfinite(estimates.sd)
    centred = np.where(exists, estimates.values, 0.0)
    centred -= sample.mean(centred)
    variance = sample.mean(centred**2)
    shape = (len(exists), perturbation.count)
    total, squares, by_a, by_weight, spread = np.zeros((5, *shape))
    score_mean, group_a, group_weight = np.zeros(shape[1]), [], []
    for rows, chunks in _groups(estimates, perturbation):
        part = np.zeros(shape)
        for chunk, score, direct in chunks:
            weights, g = sample.weights[chunk], centred[chunk]
            part += (g.T * weights) @ score
            spread += ((g**2 - variance).T * weights) @ score
            score_mean += weights @ score
            if direct is not None:
                part += np.tensordot(weights, direct, 1)
                spread += 2 * np.einsum("sq,sqh->qh", g * weights[:, None], direct)
        group_a.append(sample.weights[rows] @ centred[rows])
        group_weight.append(sample.weights[rows].sum())
        total += part
        squares += part**2
        by_a += group_a[-1][:, None] * part
        by_weight += group_weight[-1] * part
    a, weight = np.array(group_a), np.array(group_weight)
    error = (
        squares
        - 2 * (by_a * score_mean + by_weight * total)
        + np.outer((a**2).sum(axis=0), score_mean**2)
        + 2 * np.outer(weight @ a, score_mean) * total
        + (weight @ weight) * total**2
    )
    mcse = np.sqrt(np.maximum(error, 0) * len(a) / max(len(a) - 1, 1))
    by_sd = spread / (2 * np.sqrt(np.where(variance > 0, variance, np.inf)))[:, None]
    return Derivatives(*(np.where(exists[:, None], x, np.nan) for x in (total, mcse, by_sd)))


def regress(sample: Sample, gradients: Matrix, values: Matrix) -> tuple[Matrix, Matrix]:
    """Return the (K, D) v that leave least of the (S, K) values + v · ∇log p, and what is left."""
    scale, root = sample.sd(sample.points), np.sqrt(sample.weights)[:, None]
    design = root * (gradients - sample.mean(gradients)) * scale
    directions = -np.linalg.lstsq(design, root * (values - sample.mean(values)))[0].T * scale
    return directions, values + gradients @ directions.T


_Chunk = tuple[slice, Matrix, Array | None]


def _groups(
    estimates: Estimates, perturbation: Perturbation
) -> Iterator[tuple[slice, Iterator[_Chunk]]]:
    """Yield each group's rows with its chunks. A batch of scores may serve many groups."""
    fit, quantities = estimates.fit, estimates.quantities
    points, starts = fit.sample.points, fit.sample.starts
    firsts = starts[np.unique(np.arange(GROUPS) * len(starts) // GROUPS)]
    # The first batch must have room for a direct term, and shows whether there is one.
    size = max(1, CHUNK_VALUES // max(1, perturbation.count * len(quantities)))
    begin, end, origin = 0, 0, None
    score, direct = np.empty(0), None

    def chunks(start: int, stop: int) -> Iterator[_Chunk]:
        nonlocal begin, end, size, origin, score, direct
        while start < stop:
            if start == end:
                begin, end = start, min(start + size, len(points))
                score = perturbation.score(points[begin:end])
                direct = perturbation.direct(quantities, points[begin:end], fit.seed + begin)
                # A large constant in the score would drown the expanded squares in rounding.
                origin = score[fit.sample.weights[:end].argmax()] if origin is None else origin
                score = score - origin
                if direct is None:
                    size = max(1, CHUNK_VALUES // max(1, perturbation.count))
            held = slice(start - begin, min(stop, end) - begin)
            yield (
                slice(start, min(stop, end)),
                score[held],
                None if direct is None else direct[held],
            )
            start = min(stop, end)

    for start, stop in pairwise([*firsts.tolist(), len(points)]):
        yield slice(start, stop), chunks(start, stop)
