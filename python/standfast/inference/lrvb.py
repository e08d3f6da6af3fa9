"""Linear response variational Bayes, confirmed or corrected by importance sampling."""

from dataclasses import replace

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.inference.importance import Attempt
from standfast.inference.meanfield import fit_mean_field
from standfast.inference.modes import Mode
from standfast.inference.response import Response
from standfast.model.model import Model

# LRVB's own numbers stand when the weights would move no mean or sd by more than this, in sds.
NEGLIGIBLE = 0.01
# The sd that mean-field starts with when there is no mode to go by, as in a funnel.
BLIND_SD = 0.3


def linear_response_fit(
    model: Model, modes: tuple[Mode, ...], start: Vector, rng: np.random.Generator
) -> Response | None:
    """Fit mean-field from the best mode, or else from `start`."""
    response = None
    if modes and modes[0].proper:
        response = fit_mean_field(model, modes[0].point, modes[0].precision, rng)
    return response or fit_mean_field(model, start, np.eye(model.size) / BLIND_SD**2, rng)


def normal_guess(
    size: int, response: Response | None, modes: tuple[Mode, ...]
) -> tuple[Vector, Matrix]:
    """Return LRVB's mean and covariance, or the next best."""
    if response is not None:
        return response.mean, response.covariance
    if modes and modes[0].proper:
        return modes[0].point, np.linalg.inv(modes[0].precision)
    # A spike or a cliff leaves nothing to optimise, but a proposal can still adapt.
    return np.zeros(size), np.eye(size)


def confirm(response: Response | None, attempt: Attempt) -> Attempt:
    """Let LRVB's own numbers stand if the weighted draws would not change them."""
    if response is None or attempt.sample is None or attempt.failure:
        return attempt
    points, sd = attempt.sample.points, np.sqrt(np.diag(response.covariance))
    shift = np.max(np.abs(attempt.sample.mean(points) - response.mean) / sd)
    stretch = np.max(np.abs(attempt.sample.sd(points) / sd - 1))
    diagnostics = {**attempt.diagnostics, "lrvb_mean_error": shift, "lrvb_sd_error": stretch}
    if max(shift, stretch) > NEGLIGIBLE:
        return replace(attempt, diagnostics=diagnostics)
    return replace(attempt, method="lrvb", diagnostics=diagnostics, response=response)
