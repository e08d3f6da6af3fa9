"""Whether draws from elsewhere are of this program and data, and precise enough to audit."""

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import InputError
from standfast.inference.moments import named
from standfast.inference.rounding import has_unit_vector, to_points
from standfast.inference.sample import Sample
from standfast.model.model import Model

# The draws at which log densities are compared.
COMPARED = 200
# Two densities whose logs differ by a constant give one posterior. Differences that vary by this
# much move no mean by more, in sds, and leave room for the error of an ODE solver.
SAME_DENSITY = 0.002
# How many times the effect of rounding is allowed besides.
ROUNDING_MARGIN = 5
# Rounding that hides differences as large as this leaves the comparison too blunt to stand alone.
BLUNT = 0.1
# Stein's identities must fail by this many standard errors, and by this much, in sds.
STEIN_ERRORS, STEIN_SIZE = 6, 0.15
# A rounding error of this many sds adds 1% to a variance.
MOST_ERROR = 0.1
# Past this many figures, rounding is lost among the errors of arithmetic.
MOST_FIGURES = 12

_AGAIN = "Sample again with sig_figs=17."


def check_belonging(
    model: Model,
    parameters: Matrix,
    points: Matrix,
    recorded: Vector | None,
    mixed: Sample | None,
    seed: int,
) -> str:
    """Raise InputError for draws of another posterior. Return the name of the test that passed.

    `recorded` is each draw's log density as its sampler wrote it. `mixed` is the sample, if it is
    of Markov chains that passed their checks.
    """
    test = "names and constraints"
    if recorded is not None and recorded.any() and not has_unit_vector(model):
        rows = np.unique(np.linspace(0, len(points) - 1, COMPARED).astype(int))
        ours = model.log_density(points[rows])
        noise = _rounding_noise(model, parameters[rows], ours, seed)
        allowed = SAME_DENSITY + ROUNDING_MARGIN * noise + _grid(recorded[rows]).max()
        if not (found := unevenness(recorded[rows], ours)) <= allowed:
            raise _foreign(
                model,
                f"Their log density differs from this one's by up to {found:.2g} between draws, "
                f"where rounding explains {allowed:.2g}."
                if np.isfinite(found)
                else "Stan rejects many of them.",
            )
        test = "log density"
        if allowed < BLUNT:
            return test
    if mixed is None:
        return test
    if not _meets_stein(model, mixed):
        raise _foreign(model, "The gradient of the log density does not average to zero over them.")
    return "gradients"


def check_precision(model: Model, parameters: Matrix, points: Matrix, seed: int) -> tuple[str, ...]:
    """Return a reason if rounding has eaten into the posterior's spread, in either space."""
    errors = np.median(_grid(parameters), axis=0) / np.sqrt(12)
    coarse = (errors > MOST_ERROR * parameters.std(axis=0)) & _varies(parameters)
    if coarse.any():
        names = named(model.parameter_names, coarse)
        return (
            f"The draws of {names} are rounded too coarsely for so narrow a posterior. {_AGAIN}",
        )
    again = _rounded_again(model, parameters, seed)
    if again is None or np.any(
        (again - points).std(axis=0) > MOST_ERROR * points.std(axis=0) + 1e-9
    ):
        return (f"Rounding has lost how near many draws lie to a declared bound. {_AGAIN}",)
    return ()


def _varies(values: Matrix) -> Array:
    """A constant column is structure, such as a correlation matrix's diagonal, and is exact."""
    return np.ptp(values, axis=0) > 0


def _grid(values: Array) -> Array:
    """Return each value's last place, for the fewest significant figures that hold them all."""
    usable = np.isfinite(values) & (np.abs(values) > 1e-290)
    leading = 10 ** np.floor(np.log10(np.abs(np.where(usable, values, 1.0))))
    mantissas = (values[usable] / leading[usable])[:: 1 + values.size // 10_000]
    for figures in range(1, MOST_FIGURES + 1):
        digits = mantissas * 10.0 ** (figures - 1)
        if np.all(np.abs(digits - np.round(digits)) < 1e-3):
            return np.where(usable, leading * 10.0 ** (1 - figures), 0.0)
    return np.zeros(values.shape)


def _rounded_again(model: Model, parameters: Matrix, seed: int) -> Matrix | None:
    """Return the points after a random error as large as rounding's, or None if it ruins them."""
    shares = np.random.default_rng(seed).uniform(-0.5, 0.5, parameters.shape)
    try:
        return to_points(model, parameters + shares * _grid(parameters) * _varies(parameters), seed)
    except InputError:
        return None


def _rounding_noise(model: Model, parameters: Matrix, log_density: Vector, seed: int) -> float:
    """Return how far rounding moves the log density."""
    points = _rounded_again(model, parameters, seed)
    spread = np.inf if points is None else unevenness(model.log_density(points), log_density)
    return spread if np.isfinite(log_density).mean() > 0.9 else 0.0


def unevenness(first: Vector, second: Vector) -> float:
    """Return how far from constant a difference is, in all but the worst tenth of the draws."""
    with np.errstate(invalid="ignore"):
        gaps = np.where(first == second, 0.0, first - second)
        distances = np.nan_to_num(np.abs(gaps - np.median(gaps)), nan=np.inf, posinf=np.inf)
    return float(np.quantile(distances, 0.9, method="lower"))


def _meets_stein(model: Model, sample: Sample) -> bool:
    """Under the posterior, E[∇ log p] = 0 and E[(θ - mean) ∇ log p] = -1 in each coordinate."""
    gradients = model.gradient(sample.points)[1]
    offsets = sample.points - sample.mean(sample.points)
    for terms in (gradients * sample.sd(sample.points), offsets * gradients + 1):
        limit = np.maximum(STEIN_ERRORS * sample.mcse(terms), STEIN_SIZE)
        if not np.all(np.abs(sample.mean(terms)) <= limit):
            return False
    return True


def _foreign(model: Model, evidence: str) -> InputError:
    return InputError(
        f"These draws do not belong to {model.source.name} with this data. {evidence}\n"
        "Give the program and the data that they came from."
    )
