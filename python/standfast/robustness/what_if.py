"""The posterior under another prior or value: by reweighting if that is safe, else by a refit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.importance import judge_weights
from standfast.inference.methods import refit
from standfast.inference.proposal import normalise
from standfast.inference.result import Fit
from standfast.model.changes import changed
from standfast.model.model import Model
from standfast.model.quantities import Of
from standfast.progress import step as progress
from standfast.robustness.findings import Findings
from standfast.robustness.prior import as_frame, in_sds

if TYPE_CHECKING:
    from pandas import DataFrame

# Weights correct draws of the posterior. An approximation's draws are not those.
APPROXIMATE = ("advi", "fullrank", "laplace", "pathfinder")
# Draws are pushed out from their mean by these factors, to look for new support beyond them.
INFLATIONS, PUSHED = (1.5, 3.0, 10.0, 100.0), 32
# The new density is followed this many sds along the way that it pulls. Weights cannot see a
# mode out there, such as the one that a heavier tail lets a distant likelihood have.
FAR = np.geomspace(5, 5000, 60)
# A normal's log density is down by 12 at the first of those. Being down by less is suspect.
LEAST_DROP = 6.0
COLUMNS = ("change", "quantity", "mean", "sd", "mcse", "median", "lower", "upper", "shift", "way")


def check_changes(model: Model, changes: Sequence[str]) -> None:
    """Raise InputError for a change that cannot be read, or that makes the model invalid."""
    for change in changes:
        changed(model, change)


def what_if(fit: Fit, changes: str | Sequence[str], of: Of = None) -> "DataFrame":
    """Return each quantity under each change, such as "tau ~ normal(0, 1)" or "prior_sd = 2".

    `shift` is the change of the mean in the present sds, and `way` is reweighting or refit.
    """
    estimates = estimate(fit, of)
    listed = [changes] if isinstance(changes, str) else changes
    return as_frame(estimates, what_if_findings(estimates, listed), "what_if", COLUMNS)


def what_if_findings(estimates: Estimates, changes: Sequence[str]) -> Findings:
    """Return the table `what_if`. An answer that fails its own check gives a reason."""
    rows: list[dict[str, Any]] = []
    reasons = []
    for change in dict.fromkeys(changes):
        with progress(f"Trying {change}"):
            after, way = under(estimates, changed(estimates.fit.model, change))
        shifts = in_sds(estimates, after.mean - estimates.mean).tolist()
        rows += [
            {"change": change, **row, "shift": shift, "way": way, "trusted": not after.reasons}
            for row, shift in zip(after.rows(), shifts, strict=True)
        ]
        reasons += [f'With "{change}": {r}' for r in after.reasons if r not in estimates.reasons]
    return Findings({"what_if": rows}, reasons=tuple(reasons))


def under(estimates: Estimates, model: Model) -> tuple[Estimates, str]:
    """Return the quantities under a changed model, and the way that gave them."""
    if (weighted := reweighted(estimates, model)) is not None:
        return weighted, "reweighting"
    return refitted(estimates, model), "refit"


def refitted(estimates: Estimates, model: Model, effort: float = 1) -> Estimates:
    fit = refit(estimates.fit, model, effort, of=estimates.quantities)
    return estimate(fit, estimates.quantities, estimates.level)


def reweighted(estimates: Estimates, model: Model) -> Estimates | None:
    """Return the quantities under the weights w p_new / p_old, or None if they fail a check."""
    fit, sample = estimates.fit, estimates.fit.sample
    approximate = {fit.method, fit.diagnostics.get("source")} & set(APPROXIMATE)
    if approximate or not fit.trusted or not len(sample):
        return None
    with np.errstate(all="ignore"):
        if _has_new_support(fit.model, model, sample.points, sample.mean(sample.points)):
            return None
        log_ratios = model.log_density(sample.points) - fit.model.log_density(sample.points)
        # A new wall is no fault of the weights, but the moments must not be asked beyond it.
        if not np.isfinite(log_ratios).all():
            return None
        weights = normalise(np.log(sample.weights) + log_ratios)
        if judge_weights(weights)[0] or _rises_again(model, sample.points, sample.weights, weights):
            return None
    again = replace(fit, model=model, sample=replace(sample, weights=weights), response=None)
    found = estimate(again, estimates.quantities, estimates.level)
    return None if found.reasons else found


def _has_new_support(old: Model, new: Model, points: Matrix, centre: Vector) -> bool:
    """Whether a declared bound has moved, or the new model allows what the old one ruled out."""
    some = points[:: max(1, len(points) // PUSHED)]
    if not np.array_equal(old.constrain(some), new.constrain(some)):
        return True
    pushed = np.vstack([centre + factor * (some - centre) for factor in INFLATIONS])
    barred = pushed[np.isinf(old.log_density(pushed))]
    return bool(len(barred) and np.isfinite(new.log_density(barred)).any())


def _rises_again(model: Model, points: Matrix, before: Vector, after: Vector) -> bool:
    """Whether the new density is high far out on the line along which the mean moves."""
    centre = after @ points
    direction = centre - before @ points
    spread = np.sqrt(after @ (points - centre) ** 2)
    if not (length := np.abs(direction / spread).max()) > 0:
        return False
    line = centre + np.outer(np.concatenate([[0], FAR, -FAR]), direction / length)
    heights = model.log_density(line)
    onward, back = np.split(heights[1:], 2)
    rises = (side[1:] > np.maximum(side[:-1], heights[0] - LEAST_DROP) for side in (onward, back))
    return any(rise.any() for rise in rises) or bool(heights[1:].max() > heights[0])
