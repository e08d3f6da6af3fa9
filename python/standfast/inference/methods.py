"""Every inference method, behind one call."""

import time
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np

from standfast.errors import FitError, InputError
from standfast.inference.result import Fit, Request
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.quantities import Of, select
from standfast.threads import one_blas_thread

# A method is `fit_<name>(model, request)` in its module, which is imported when it is asked for.
METHODS = {
    "auto": "auto",
    "lrvb": "plain_lrvb",
    "nuts": "nuts",
    "advi": "advi",
    "fullrank": "advi",
    "laplace": "laplace",
    "pathfinder": "pathfinder",
}
# Stan's seeds are 32 bits, and room is left for those that are derived from this one.
MAX_SEED = 2**31 - 1
# A million draws, whose error is a thousandth of an sd.
MAX_EFFORT = 1024


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". Choose from: {", ".join(METHODS)}.')


def check_settings(settings: Mapping[str, Any]) -> None:
    """Refuse as a setting what is an argument of `fit` itself."""
    if taken := {"model", "method", "seed", "of", "effort", "start"} & set(settings):
        raise InputError(f'"{min(taken)}" is not a setting of a method. Give it as its own option.')


def fit(
    model: Model,
    method: str = "auto",
    seed: int = 1,
    of: Of = None,
    effort: float = 1,
    start: Fit | None = None,
    **settings: Any,
) -> Fit:
    """Fit a model, and check the result. The same seed gives the same numbers.

    `of` names the quantities that must come out accurate; the default is every parameter.
    `effort` multiplies the draws. `start` is a fit of a similar model. `settings` are the method's.
    A method that gives no draws returns a fit that is not trusted, with the cause as its reason.
    """
    if not isinstance(model, Model):
        raise InputError("fit takes a model, such as standfast.Model(program, data).")
    check_method(method)
    if not (isinstance(seed, Integral) and 0 <= seed <= MAX_SEED):
        raise InputError(f"The seed must be a whole number from 0 to {MAX_SEED}, not {seed}.")
    if not 1 <= effort <= MAX_EFFORT:
        raise InputError(f"The effort must be from 1 to {MAX_EFFORT}, not {effort:g}.")
    run = getattr(import_module(f"standfast.inference.{METHODS[method]}"), f"fit_{method}")
    request = Request(int(seed), select(model, of), effort, start, settings)
    # Overflow at a wild trial point is routine, and each result is checked for being finite.
    with np.errstate(all="ignore"), one_blas_thread():
        started = time.perf_counter()
        try:
            result: Fit = run(model, request)
        except FitError as error:
            result = Fit(model, method, model.engine.name, Sample.empty(model.size), (str(error),))
    seconds = result.seconds or time.perf_counter() - started
    asked = {"asked": method, "of": request.quantities, "settings": settings}
    return replace(result, seconds=seconds, seed=request.seed, **asked)  # type: ignore[arg-type]


def refit(
    previous: Fit, model: Model, effort: float = 1, seed: int | None = None, of: Of = None
) -> Fit:
    """Fit a variant of the model as `previous` was fitted, with the same random numbers."""
    seed = previous.seed if seed is None else seed
    return fit(
        model,
        previous.asked,
        seed,
        previous.of if of is None else of,
        effort,
        previous,
        **previous.settings,
    )
