"""A quick refit of a nearly normal posterior that has lost a few of its many rows."""

from dataclasses import replace

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.inference.importance import FIRST_TRY, sample_around
from standfast.inference.methods import refit
from standfast.inference.result import Fit, Request
from standfast.model.model import Model
from standfast.model.quantities import Quantities

# Newton's method has arrived once its step is under this many sds, which takes two or three.
ARRIVED, MOST_STEPS = 0.1, 6


def refit_nearby(fit: Fit, model: Model, effort: float, of: Quantities) -> Fit:
    """Follow the posterior from where it was, and hold it to the ladder's strictest check.

    That spares the search for modes and LRVB, which are most of a fit. If it fails, refit in full.
    """
    if fit.trusted and fit.asked == "auto" and fit.method in ("lrvb", "importance"):
        with np.errstate(all="ignore"):
            if guess := _follow(fit, model):
                request, rng = Request(fit.seed, of, effort), np.random.default_rng(fit.seed)
                found = sample_around(model, request, *guess, FIRST_TRY, rng)
                if found.sample is not None and not (found.failure or found.reasons):
                    moved = replace(fit, model=model, sample=found.sample, response=None, of=of)
                    return replace(moved, method=found.method, diagnostics=found.diagnostics)
    return refit(fit, model, effort, of=of)


def _follow(fit: Fit, model: Model) -> tuple[Vector, Matrix] | None:
    """Return a mean and a covariance, by Newton steps on gradients one sd out along each axis."""
    sample = fit.sample
    mean = sample.mean(sample.points)
    covariance = np.atleast_2d(np.cov(sample.points.T, aweights=sample.weights))
    try:
        for _ in range(MOST_STEPS):
            axes = np.linalg.cholesky(covariance)
            up, down = (model.gradient(mean + side * axes.T)[1] @ axes for side in (1, -1))
            inverse = np.linalg.inv((down - up + (down - up).T) / 4)
            step = inverse @ (up + down).mean(axis=0) / 2
            mean, covariance = mean + axes @ step, axes @ inverse @ axes.T
            if np.abs(step).max() < ARRIVED:
                return mean, covariance
    except np.linalg.LinAlgError:
        pass
    return None
