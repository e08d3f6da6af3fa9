"""CmdStan's ADVI (Kucukelbir et al., 2017), with a diagonal or a full covariance."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from standfast.arrays import Vector
from standfast.errors import FitError
from standfast.inference.cmdstan import (
    DRAWS,
    Run,
    approximate_fit,
    points_of,
    run_cmdstan,
    run_together,
)
from standfast.inference.cmdstan_settings import checked
from standfast.inference.result import Check, Fit, Request
from standfast.inference.sample import Sample
from standfast.model.model import Model

# CmdStan's one draw a step and tolerance of 0.01 stop while a standard normal is still 0.2 sd off.
DEFAULTS: dict[str, Any] = {"grad_samples": 10, "tol_rel_obj": 0.001, "draws": DRAWS}

ALGORITHMS = {"advi": "meanfield", "fullrank": "fullrank"}

# An ELBO whose last two quarters differ by less than this many standard errors has stopped rising.
LEVEL = 2.0
# A standard error above this, in nats, is that of an ELBO that jumps about.
MOST_NOISE = 0.5
# With fewer values of the ELBO, its quarters have no standard error.
MIN_TRACE = 12

_ELBO_ROW = re.compile(r"^ +(\d+) +(-?[\d.]+|-?inf|-?nan) +\S+ +\S+(.*)$", re.MULTILINE)


def fit_advi(model: Model, request: Request) -> Fit:
    """Fit independent normals in unconstrained space."""
    return _fit(model, request, "advi")


def fit_fullrank(model: Model, request: Request) -> Fit:
    """Fit one multivariate normal in unconstrained space."""
    return _fit(model, request, "fullrank")


def elbo_trace(run: Run) -> list[tuple[int, float]]:
    """Return each iteration at which ADVI printed its ELBO, with that ELBO."""
    return [(int(iteration), float(elbo)) for iteration, elbo, _ in _ELBO_ROW.findall(run.output)]


def refit_together(fit: Fit, models: Sequence[Model]) -> Iterator[Fit]:
    """Fit each model with the settings and the random numbers of `fit`, at once and unchecked."""
    settings, _ = _arguments(fit.method, fit.settings)
    runs = run_together(models, "variational", fit.seed, **settings)
    for model, run in zip(models, runs, strict=True):
        try:
            yield replace(
                fit, model=model, sample=_draws(model, run.result(), fit.seed), reasons=()
            )
        except FitError as error:
            yield replace(fit, model=model, sample=Sample.empty(model.size), reasons=(str(error),))


def _fit(model: Model, request: Request, method: str) -> Fit:
    settings, check = _arguments(method, request.settings, request.effort)
    run = run_cmdstan(model, "variational", request.seed, **settings)
    sample = _draws(model, run, request.seed)
    return approximate_fit(model, method, sample, request, _convergence(run), run.started, check)


def _arguments(
    method: str, given: Mapping[str, Any], effort: float = 1
) -> tuple[dict[str, Any], bool]:
    """Return cmdstanpy's arguments, and whether to check the answer."""
    settings = DEFAULTS | checked(method, given)
    settings["draws"] = math.ceil(settings["draws"] * effort)
    check = bool(settings.pop("check", True))
    # CmdStan's adaptation would replace the eta that was asked for.
    settings.setdefault("adapt_engaged", "eta" not in settings)
    return settings | {"algorithm": ALGORITHMS[method], "require_converged": False}, check


def _draws(model: Model, run: Run, seed: int) -> Sample:
    """The first row is the transformed mean of the normal: no draw, and no posterior mean."""
    return Sample.independent(points_of(model, run.parameters[0, 1:], seed))


def _convergence(run: Run) -> Check:
    """Read CmdStan's doubts, of which cmdstanpy's `require_converged` sees only the first."""
    trace, reasons = elbo_trace(run), []
    smaller = "Set a smaller eta."
    # CmdStan's tolerance is relative, so an ELBO that has settled near zero never meets it.
    if not _is_level(np.array([elbo for _, elbo in trace])):
        if "maximum number of iterations is reached" in run.output:
            reasons.append("ADVI used all its iterations without converging. Set a larger iter.")
        if "ELBO at a previous iteration is larger" in run.output:
            reasons.append(f"ADVI stopped at a lower ELBO than it had reached before. {smaller}")
        if trace and "DIVERGING" in _ELBO_ROW.findall(run.output)[-1][2]:
            reasons.append(f"ADVI's ELBO may be diverging. {smaller}")
    last = {"iterations": trace[-1][0], "elbo": trace[-1][1]} if trace else {}
    return Check(tuple(reasons), {"converged": not reasons, **last})


def _is_level(elbos: Vector) -> bool:
    if len(elbos) < MIN_TRACE:
        return False
    *_, earlier, later = np.array_split(elbos, 4)
    # Successive differences measure the noise without the trend.
    noise = np.diff(np.concatenate([earlier, later])).std() / np.sqrt(len(later))
    return bool(noise < MOST_NOISE and abs(later.mean() - earlier.mean()) <= LEVEL * noise)
