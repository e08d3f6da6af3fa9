"""The posterior of the quantities that were asked about."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.errors import InputError
from standfast.inference.moments import CHUNK_VALUES, moments, without_rounding
from standfast.inference.result import Fit
from standfast.model.quantities import Of, Quantities, as_asked, select

# A quantity is linear in the coordinates if its residual is this small a part of its sd.
LINEAR_RESIDUAL = 1e-7
_COLUMNS = ("mean", "sd", "mcse", "median", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Estimates:
    """`values` is (S, Q), at the fit's draws. The vectors have NaN for what does not exist.

    `reasons` are the fit's, and any that these quantities add. `slopes` (Q, D) has the gradient
    of each quantity that linear response answers for, and NaN for the others.
    """

    fit: Fit
    quantities: Quantities
    values: Matrix
    mean: Vector
    sd: Vector
    mcse: Vector
    median: Vector
    lower: Vector
    upper: Vector
    level: float
    reasons: tuple[str, ...]
    slopes: Matrix | None = None

    def rows(self) -> list[dict[str, Any]]:
        table = np.column_stack([getattr(self, column) for column in _COLUMNS]).tolist()
        return [
            {"quantity": label, **dict(zip(_COLUMNS, row, strict=True))}
            for label, row in zip(self.quantities.labels, table, strict=True)
        ]


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.95, not {level:g}.")


def check_threshold(threshold: float) -> None:
    if not np.isfinite(threshold):
        raise InputError(f"The threshold must be a finite number, not {threshold}.")


def estimate(fit: Fit, of: Of = None, level: float = 0.95) -> Estimates:
    """Summarise quantities under a fit. The default is those that it was fitted for."""
    check_level(level)
    quantities, sample = select(fit.model, of if as_asked(of) else fit.of), fit.sample
    if not len(sample):
        nothing = np.full(len(quantities), np.nan)
        empty = np.empty((0, len(quantities)))
        columns = dict.fromkeys(_COLUMNS, nothing)
        return Estimates(fit, quantities, empty, **columns, level=level, reasons=fit.reasons)  # type: ignore[arg-type]
    values = without_rounding(quantities.evaluate(fit.model, sample.points, fit.seed))
    found = moments(sample, values)
    probabilities = [0.5, (1 - level) / 2, (1 + level) / 2]
    width = max(1, CHUNK_VALUES // len(sample))
    parts = [values[:, first : first + width] for first in range(0, len(quantities), width)]
    quantiles = np.hstack([sample.quantiles(part, probabilities) for part in parts])
    quantiles[:, np.isnan(values).any(axis=0)] = np.nan
    mean, sd, slopes = found.mean, found.sd, None
    if fit.response is not None:
        intercepts, slopes = _linear_parts(sample.points - fit.response.mean, values)
        linear = ~np.isnan(intercepts)
        mean = np.where(linear, intercepts, mean)
        sd = np.where(linear, np.sqrt(np.sum(slopes @ fit.response.covariance * slopes, 1)), sd)
        normal = np.array([NormalDist().inv_cdf(p) for p in probabilities])
        quantiles = np.where(linear, mean + normal[:, None] * sd, quantiles)
    reasons = tuple(dict.fromkeys(fit.reasons + found.reasons(quantities.labels)))
    # An event that no draw shows may still be possible.
    computed = ~np.isin(quantities.columns, fit.model.parameter_names)
    event = computed & ((values == 0) | (values == 1)).all(axis=0)
    mcse = np.where(event, np.maximum(found.mcse, 1 / sample.ess), found.mcse)
    median, lower, upper = quantiles
    return Estimates(
        fit, quantities, values, mean, sd, mcse, median, lower, upper, level, reasons, slopes
    )


def _linear_parts(offsets: Matrix, values: Matrix) -> tuple[Vector, Matrix]:
    """Return intercepts (Q,) and slopes (Q, D) of the values that are linear; NaN for the rest."""
    scale = np.concatenate([[1.0], offsets.std(axis=0)])
    design = np.column_stack([np.ones(len(offsets)), offsets]) / scale
    finite = np.where(np.isfinite(values).all(axis=0), values, 0.0)
    solution = np.linalg.lstsq(design, finite)[0]
    with np.errstate(over="ignore", invalid="ignore"):
        residual, spread = np.abs(design @ solution - finite).max(axis=0), finite.std(axis=0)
    linear = (residual < LINEAR_RESIDUAL * spread) & (np.ptp(finite, axis=0) > 0)
    solution[:, ~linear] = np.nan
    return solution[0], solution[1:].T / scale[1:]
