"""d E[g] / dα by central differences of refits, with common random numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.inference.advi import ALGORITHMS, refit_together
from standfast.inference.cmdstan import initial_values
from standfast.inference.cmdstan_settings import checked
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.methods import refit
from standfast.inference.moments import named
from standfast.inference.result import Fit
from standfast.model.model import Model
from standfast.robustness.derivatives import Derivatives

# ADVI's own stopping rule and tuned step would differ between the sides, and swamp the difference.
# So both take the same steps. No ELBO is within this tolerance of the last.
FIXED = {"adapt_engaged": False, "tol_rel_obj": 1e-300}
ITERATIONS, GRAD_SAMPLES = 4000, 10
# The iterations are doubled until two differences agree, but no more often than this.
MAX_DOUBLINGS = 3
# Two differences agree within this share, or where they move a mean by under this many sds.
AGREEMENT, NEGLIGIBLE = 0.05, 0.002
# ADVI's last steps are about eta / √iter long, and must be short beside the narrowest sd. Under
# the least eta its log sds never arrive, and over the greatest they overflow.
ETA_PER_SD, LEAST_ETA, GREATEST_ETA = 3.0, 0.1, 2.0
# A mean closes its distance to the optimum by e to the power of `_reach`: 98% at this reach.
LEAST_REACH = 4.0


@dataclass(frozen=True, eq=False)
class Differences(Derivatives):
    """Derivatives for H = 1, with any `reasons` not to trust the refits behind them."""

    reasons: tuple[str, ...] = ()


def difference(
    estimates: Estimates, model_at: Callable[[float], Model], step: float
) -> Differences:
    """Return (E₊[g] - E₋[g]) / 2h. `model_at(α)` is the model moved by α, and h is `step`."""
    fit, models = estimates.fit, (model_at(step), model_at(-step))
    if fit.method not in ALGORITHMS:
        return _central(estimates, fit, models, step)
    settings = _advi_settings(fit)
    longer = _central(estimates, _run_for(fit, settings, settings["iter"]), models, step)
    for doublings in range(1, MAX_DOUBLINGS + 1):
        shorter, iterations = longer, settings["iter"] * 2**doublings
        longer = _central(estimates, _run_for(fit, settings, iterations), models, step)
        change = np.abs(longer.mean - shorter.mean)[:, 0]
        allowed = np.fmax(AGREEMENT * np.abs(longer.mean[:, 0]), NEGLIGIBLE * estimates.sd / step)
        unsettled = (change > allowed) | (_reach(fit, settings, iterations) < LEAST_REACH)
        if not unsettled.any():
            break
    reasons = longer.reasons
    if unsettled.any():
        reasons += (
            f"ADVI's refits had not converged after {iterations:,} iterations, so the derivatives "
            f"of {named(estimates.quantities.labels, unsettled)} are unsure. Rescale the "
            "parameters to sds near 1, or use the method auto.",
        )
    return replace(longer, mcse=np.hypot(longer.mcse, change[:, None]), reasons=reasons)


def _central(
    estimates: Estimates, fit: Fit, models: tuple[Model, Model], step: float
) -> Differences:
    is_advi = fit.method in ALGORITHMS
    sides = refit_together(fit, models) if is_advi else (refit(fit, model) for model in models)
    up, down = (estimate(side, estimates.quantities) for side in sides)
    # The fit's own reasons hold for its refits, and ADVI's refits are judged by their convergence.
    excused = bool(estimates.reasons) or is_advi
    failed = [side for side in (up, down) if side.reasons and not (excused and len(side.values))]
    reasons = tuple(f"A refit is not trusted. {side.reasons[0]}" for side in failed)
    columns = (up.mean - down.mean, _paired_error(up, down), up.sd - down.sd)
    mean, mcse, sd = (column[:, None] / (2 * step) for column in columns)
    return Differences(mean, np.abs(mcse), sd, reasons[:1])


def _paired_error(up: Estimates, down: Estimates) -> Vector:
    """Return the standard error of up.mean - down.mean. What the sides' blocks share cancels."""
    counts = [len(side.fit.sample.starts) for side in (up, down)]
    if counts[0] != counts[1] or counts[0] < 2:
        return np.hypot(up.mcse, down.mcse)
    gaps = _block_errors(up) - _block_errors(down)
    error = np.sqrt((gaps**2).sum(axis=0) * counts[0] / (counts[0] - 1))
    return np.where(np.isnan(up.mcse + down.mcse), np.nan, error)


def _block_errors(side: Estimates) -> Matrix:
    sample = side.fit.sample
    with np.errstate(invalid="ignore"):
        terms = sample.weights[:, None] * (side.values - sample.mean(side.values))
    return np.add.reduceat(terms, sample.starts)


def _advi_settings(fit: Fit) -> dict[str, Any]:
    """Start from the fit's own mean, and keep the settings that the user chose."""
    sample = fit.sample
    eta = np.clip(ETA_PER_SD * sample.sd(sample.points).min(), LEAST_ETA, GREATEST_ETA)
    ours = {"iter": ITERATIONS, "grad_samples": GRAD_SAMPLES, "eta": float(eta)}
    centre = fit.model.constrain(sample.mean(sample.points)[None])[0]
    start = {"inits": initial_values(fit.model, centre)}
    return {**ours, **start, **checked(fit.method, fit.settings), **FIXED}


def _run_for(fit: Fit, settings: dict[str, Any], iterations: int) -> Fit:
    return replace(fit, settings=settings | {"iter": iterations, "eval_elbo": iterations})


def _reach(fit: Fit, settings: dict[str, Any], iterations: int) -> float:
    """Return Σ_t (eta / √t) σ⁻² / (1 + rms gradient), for the widest sd σ.

    A mean that has barely left its start changes little when the iterations double, so agreement
    alone would pass it.
    """
    sd = fit.sample.sd(fit.sample.points).max()
    return float(
        2 * settings["eta"] * iterations**0.5 / (sd**2 + sd / settings["grad_samples"] ** 0.5)
    )
