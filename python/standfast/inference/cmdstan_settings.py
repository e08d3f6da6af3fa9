"""The settings of CmdStan's methods, under cmdstanpy's names, and their checks."""

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from standfast.errors import InputError


@dataclass(frozen=True)
class Kind:
    """`convert` takes a value or its text, and returns None for one that is not as `described`."""

    described: str
    convert: Callable[[Any], Any]


def _number(described: str, holds: Callable[[float], bool], cast: type = float) -> Kind:
    def convert(value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, Real | str):
            return None
        try:
            number = float(value)
        except ValueError:
            return None
        return cast(number) if math.isfinite(number) and holds(number) else None

    return Kind(described, convert)


def _whole(least: int) -> Kind:
    return _number(f"a whole number from {least}", lambda x: least <= x < 2**31 and x % 1 == 0, int)


def _choice(*names: str) -> Kind:
    options = {name: name for name in names}
    return Kind(" or ".join(names), lambda value: options.get(str(value).lower()))


_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_FLAG = Kind("true or false", lambda value: _TRUTH.get(str(value).lower()))
_COUNT = _whole(1)
# With fewer draws, no check has anything to measure.
_DRAWS = _whole(10)
_POSITIVE = _number("a positive number", lambda x: x > 0)
_RADIUS = _number("a radius, or in Python a mapping of initial values", lambda x: x >= 0)
_INITS = Kind(_RADIUS.described, lambda x: x if isinstance(x, Mapping) else _RADIUS.convert(x))
_FUNCTION = Kind("a Python function", lambda value: value if callable(value) else None)
_PRECISION = Kind("numbers, or a Python function", lambda x: None if isinstance(x, str) else x)

_ANY = {"inits": _INITS, "stanc_optimizations": _FLAG}
_APPROXIMATE = {"draws": _DRAWS, "check": _FLAG}
_LBFGS = {"history_size": _COUNT} | dict.fromkeys(
    ("init_alpha", "tol_obj", "tol_rel_obj", "tol_grad", "tol_rel_grad", "tol_param"), _POSITIVE
)
_ADVI = {
    **dict.fromkeys(("iter", "grad_samples", "elbo_samples", "eval_elbo", "adapt_iter"), _COUNT),
    "eta": _POSITIVE,
    "tol_rel_obj": _POSITIVE,
    "adapt_engaged": _FLAG,
}
_OPTIMIZE = {"algorithm": _choice("lbfgs", "bfgs", "newton"), "iter": _COUNT, **_LBFGS}

KINDS: dict[str, dict[str, Kind]] = {
    "nuts": {
        **dict.fromkeys(("chains", "parallel_chains", "thin", "max_treedepth"), _COUNT),
        "iter_warmup": _whole(0),
        "iter_sampling": _DRAWS,
        "step_size": _POSITIVE,
        "adapt_delta": _number("a number between 0 and 1", lambda x: 0 < x < 1),
        "adapt_engaged": _FLAG,
        "metric": _choice("diag_e", "dense_e", "unit_e"),
        **_ANY,
    },
    "advi": _ADVI | _APPROXIMATE | _ANY,
    "fullrank": _ADVI | _APPROXIMATE | _ANY,
    "pathfinder": {
        **dict.fromkeys(("num_paths", "max_lbfgs_iters", "num_elbo_draws"), _COUNT),
        "num_single_draws": _DRAWS,
        "psis_resample": _FLAG,
        **_LBFGS,
        **_APPROXIMATE,
        **_ANY,
    },
    "optimize": _OPTIMIZE | _ANY,
    "laplace": {
        **_OPTIMIZE,
        "mean_function": _FUNCTION,
        "prior_precision": _PRECISION,
        "jacobian": _FLAG,
        **_APPROXIMATE,
        **_ANY,
    },
}


def checked(method: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a method's settings with their proper types, or raise InputError."""
    kinds, converted = KINDS[method], {}
    for key, value in settings.items():
        if key not in kinds:
            close = difflib.get_close_matches(key.lower(), kinds, n=1)
            hint = f' Did you mean "{close[0]}"?' if close else ""
            raise InputError(
                f'{method} has no setting "{key}".{hint}\nIt has: {", ".join(sorted(kinds))}.'
            )
        converted[key] = kinds[key].convert(value)
        if converted[key] is None:
            raise InputError(
                f"The setting {key} of {method} must be {kinds[key].described}, not {value!r:.40}."
            )
    return converted
