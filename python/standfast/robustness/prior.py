"""How much each hyperparameter moves each quantity, and whether those numbers can be trusted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from standfast.arrays import Array, Vector
from standfast.errors import StandfastError
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.moments import named
from standfast.inference.result import Fit
from standfast.inference.tails import pareto_k
from standfast.model.hyperparameters import Hyperparameter, find_hyperparameters, where
from standfast.model.model import Model
from standfast.model.quantities import Of
from standfast.robustness.findings import Findings
from standfast.robustness.sensitivity import Column, Sensitivities, by_refits, sensitivities

if TYPE_CHECKING:
    from pandas import DataFrame

# A shift is reliable if its error is under this many sds, so that noise cannot hide or feign a
# shift of one sd, or is under this share of the shift itself.
TRUSTED_ERROR = 0.25
# Past this Pareto shape of its terms, an average's error is understated (Vehtari et al., 2024)...
HEAVY_TAIL = 0.7
# ...and is taken to be this many times what the draws show.
HEAVY_PENALTY = 3.0
# --check refits for this many hyperparameters, and allows this share plus three standard errors.
CHECKED, CHECK_TOLERANCE = 3, 0.1
# A disagreement of under this many sds for a whole step changes no reading.
NEGLIGIBLE_SHIFT = 0.02

COLUMNS = (
    "quantity",
    "hyperparameter",
    "line",
    "value",
    "derivative",
    "mcse",
    "step",
    "shift",
    "sd_derivative",
    "reliable",
)


def check_hyper(model: Model, hyper: Sequence[str]) -> None:
    """Raise InputError for a name that --hyper cannot take."""
    find_hyperparameters(model, hyper)


def prior_sensitivity(fit: Fit, of: Of = None, hyper: Sequence[str] = ()) -> "DataFrame":
    """Return a row for each quantity and hyperparameter. `hyper` names more real-valued data.

    `derivative` is d mean / d hyperparameter, and `shift` its product with `step`, in posterior
    sds. `attrs` has what was `skipped`, and any `reasons` not to trust the numbers.
    """
    estimates = estimate(fit, of)
    return as_frame(estimates, prior_findings(estimates, hyper), "prior", COLUMNS)


def as_frame(
    estimates: Estimates, findings: Findings, table: str, columns: Sequence[str]
) -> "DataFrame":
    from pandas import DataFrame

    rows = findings.tables[table]
    frame = DataFrame(rows) if rows else DataFrame(columns=list(columns))
    frame.attrs = {"skipped": findings.skipped, "reasons": [*estimates.reasons, *findings.reasons]}
    return frame


def prior_findings(
    estimates: Estimates, hyper: Sequence[str] = (), check: bool = False
) -> Findings:
    """Return the table `prior`. With `check`, refits confirm the largest derivatives."""
    found = sensitivities(estimates, hyper)
    columns, labels = found.hyperparameters, estimates.quantities.labels
    sound = [reliable(estimates, column) for column in columns]
    parts = [_rows(estimates, column, ok) for column, ok in zip(columns, sound, strict=True)]
    rows = [row for of_quantity in zip(*parts, strict=True) for row in of_quantity]
    reasons = list(dict.fromkeys(reason for column in columns for reason in column.reasons))
    if not np.all(sound):
        loose = ~np.array(sound)
        hypers = named([column.subject.label for column in columns], loose.sum(axis=1))
        quantities = named(labels, loose.sum(axis=0))
        reasons.append(
            f"The draws do not pin down the effect of {hypers} on {quantities}. "
            "Ask about fewer quantities with --of, or try a value with --what-if."
        )
    ways = {c.subject.label: c.way for c in columns if c.way != "gradient"}
    diagnostics: dict[str, Any] = {"prior": {"hyperparameters": len(columns), "ways": ways}}
    if check:
        diagnostics["check"], failures = _confirm(found)
        reasons += failures
    return Findings({"prior": rows}, list(found.skipped), diagnostics, tuple(reasons))


def in_sds(estimates: Estimates, values: Vector) -> Vector:
    """A constant quantity has no sd, and no shift unless it moves."""
    with np.errstate(all="ignore"):
        return np.where(values == 0, 0.0, values / np.where(estimates.sd > 0, estimates.sd, np.nan))


def reliable(estimates: Estimates, column: Column) -> Array:
    """Return for which quantities the Monte Carlo error, and the tail behind it, are acceptable."""
    shift, error = in_sds(estimates, column.mean), in_sds(estimates, column.mcse)
    allowed = TRUSTED_ERROR * np.maximum(1, np.abs(shift))
    doubtful = np.flatnonzero((error <= allowed) & (HEAVY_PENALTY * error > allowed))
    if len(doubtful) and column.way != "refit":
        sample = estimates.fit.sample
        centred = estimates.values[:, doubtful] - estimates.mean[doubtful]
        terms = centred * (sample.weights * (column.score - sample.mean(column.score)))[:, None]
        error[doubtful] *= np.where(pareto_k(np.abs(terms)) > HEAVY_TAIL, HEAVY_PENALTY, 1)
    # A quantity without an sd is named by its own check.
    return (error <= allowed) | ~(estimates.sd > 0)


def _rows(estimates: Estimates, column: Column, sound: Array) -> list[dict[str, Any]]:
    hyper, step = column.subject, column.step
    assert isinstance(hyper, Hyperparameter)
    shared = {"hyperparameter": hyper.label, **where(estimates.fit.model, hyper.place)}
    shifts = in_sds(estimates, column.mean)
    table = np.column_stack([column.mean / step, column.mcse / step, shifts, column.sd / step])
    return [
        {
            "quantity": label,
            **shared,
            "value": hyper.value,
            "derivative": derivative,
            "mcse": mcse,
            "step": step,
            "shift": shift,
            "sd_derivative": by_sd,
            "reliable": ok,
        }
        for label, (derivative, mcse, shift, by_sd), ok in zip(
            estimates.quantities.labels, table.tolist(), sound.tolist(), strict=True
        )
    ]


def _confirm(found: Sensitivities) -> tuple[list[dict[str, Any]], list[str]]:
    """Refit for the largest shifts. Return a row for each, and a reason for each that fails."""
    estimates = found.estimates
    sizes = {c: np.nan_to_num(np.abs(in_sds(estimates, c.mean))) for c in found.hyperparameters}
    rows, reasons = [], []
    for column in sorted(sizes, key=lambda c: -sizes[c].max())[:CHECKED]:
        label, q = column.subject.label, int(sizes[column].argmax())
        quantity, step = estimates.quantities.labels[q], column.step
        try:
            again = column if column.way == "refit" else by_refits(estimates, found.movable, column)
        except StandfastError as error:
            reasons.append(
                f"The refits that would confirm the derivative for {label} fail: {error}"
            )
            continue
        ours, theirs = column.mean[q], again.mean[q]
        allowed = CHECK_TOLERANCE * abs(theirs) + 3 * np.hypot(column.mcse[q], again.mcse[q])
        confirmed = bool(abs(ours - theirs) <= allowed + NEGLIGIBLE_SHIFT * estimates.sd[q])
        rows.append(
            {"quantity": quantity, "hyperparameter": label, "derivative": ours / step}
            | {"refit": theirs / step, "mcse": again.mcse[q] / step, "confirmed": confirmed}
        )
        if again.reasons:
            reasons.append(f"The derivative for {label} was not confirmed. {again.reasons[0]}")
        elif not confirmed:
            reasons.append(
                f"Refits put the derivative of {quantity} for {label} at {theirs / step:.3g}, "
                f"not {ours / step:.3g}. Try a value with --what-if."
            )
    return rows, reasons
