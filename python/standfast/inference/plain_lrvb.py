"""LRVB as a method of its own: its numbers are reported as they are, and never corrected."""

import numpy as np

from standfast.errors import FitError, InputError
from standfast.inference.approximation import check_approximation
from standfast.inference.importance import MAX_VALUES
from standfast.inference.lrvb import linear_response_fit
from standfast.inference.modes import STARTS, find_modes, in_process, starting_points
from standfast.inference.result import Fit, Request
from standfast.inference.sample import Sample
from standfast.inference.survey import flat_direction
from standfast.model.model import Model

# The error of an sd is then under 2%.
DRAWS = 4000
# The Hessians at the 32 fixed draws take 250 MB. Above this, no Hessian is formed.
MAX_PARAMETERS = 1000


def fit_lrvb(model: Model, request: Request) -> Fit:
    in_process(model)
    if request.settings:
        raise InputError(f'The method lrvb has no settings, so no "{min(request.settings)}".')
    rng = np.random.default_rng(request.seed)
    starts = starting_points(model, STARTS, rng)
    if model.size > MAX_PARAMETERS:
        from standfast.inference.matrix_free import UNCHECKED, response_draws

        drawn = response_draws(model, request.quantities, starts[0] / 4, rng)
        return Fit(model, "lrvb", model.engine.name, drawn, (UNCHECKED,))
    modes = find_modes(model, starts)
    if reason := flat_direction(model, modes[0]):
        raise FitError(reason)
    response = linear_response_fit(model, modes, starts[0] / 4, rng)
    if response is None:
        raise FitError("The variational fit has no optimum. Use the method auto or nuts.")
    factor = np.linalg.cholesky(response.covariance)
    half = (
        rng.standard_normal(
            (int(min(DRAWS * request.effort, MAX_VALUES / model.size)) // 2, model.size)
        )
        @ factor.T
    )
    sample = Sample.mirrored(response.mean, half)
    check = check_approximation(model, sample, request.seed, request.quantities)
    engine = model.engine.name
    return Fit(
        model,
        "lrvb",
        engine,
        sample,
        check.reasons,
        diagnostics=check.diagnostics,
        response=response,
    )
