"""LRVB as a method of its own: its numbers are reported as they are, and never corrected."""

from dataclasses import replace

import numpy as np

from standfast.errors import FitError, InputError
from standfast.inference.approximation import check_approximation
from standfast.inference.importance import MAX_VALUES
from standfast.inference.lrvb import linear_response_fit
from standfast.inference.modes import STARTS, find_modes, in_process, starting_points
from standfast.inference.moments import moments
from standfast.inference.result import Fit, Request
from standfast.inference.sample import Sample
from standfast.inference.survey import flat_direction
from standfast.model.model import Model

# The first count puts the error of a normal's sd under 2%. A long tail needs the others.
DRAWS = (4000, 16_000, 64_000)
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
    for count in DRAWS:
        pairs = int(min(count * request.effort, MAX_VALUES / model.size)) // 2
        sample = Sample.mirrored(response.mean, rng.standard_normal((pairs, model.size)) @ factor.T)
        precision = moments(sample, request.quantities.evaluate(model, sample.points, request.seed))
        if precision.shortfall.max() <= 1:
            break
    check = check_approximation(model, sample, request.seed, request.quantities)
    reasons = check.reasons + precision.reasons(request.quantities.labels)
    fit = Fit(model, "lrvb", model.engine.name, sample, reasons, diagnostics=check.diagnostics)
    return replace(fit, response=response)
