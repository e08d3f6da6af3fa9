"""What dropping each group of rows does: by checked importance weights, or else by a refit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from standfast.arrays import Indices, Matrix, Vector
from standfast.errors import StandfastError
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.importance import GOOD_K, judge_weights
from standfast.inference.methods import refit
from standfast.inference.moments import TRUSTED_ERROR
from standfast.inference.proposal import normalise
from standfast.inference.sample import Sample
from standfast.model.rows import Rows, chunks
from standfast.progress import step
from standfast.robustness.derivatives import DRAWS_PER_COORDINATE
from standfast.robustness.ownership import Ownership, marginal_ratios

# Weights that keep less of the effective sample than this have not seen the other posterior.
LEAST_ESS_SHARE = 0.2
# Where a group holds a share k of the precision in some direction, its weights have Pareto shape
# k, and its log-likelihood has a variance of k² / 2 beyond its linear part. A short sample can hide
# the tail, but not that variance. This is its value at k = 1/2.
MOST_CURVATURE = 0.125
# Groups that are refitted, those that seem to matter most first.
MOST_REFITS = 30
# Draws x groups that are held at once. More groups are weighted on fewer draws.
HELD_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Groups:
    """A perturbation with one weight for each group. `members` has each row's group, or -1."""

    rows: Rows
    members: Indices
    count: int

    def score(self, points: Matrix) -> Matrix:
        parts = (self.rows.score(points[chunk]) for chunk in chunks(points, self.rows.count))
        return np.vstack([self.totals(scores) for scores in parts])

    def direct(self, quantities: Any, points: Matrix, seed: int) -> None:
        """A weight moves a quantity through the posterior alone."""

    def totals(self, scores: Matrix) -> Matrix:
        order, starts = self._runs
        return np.add.reduceat(scores[:, order], starts, axis=1)

    @cached_property
    def _runs(self) -> tuple[Indices, Indices]:
        order = np.argsort(self.members, kind="stable")[np.count_nonzero(self.members < 0) :]
        return order, np.searchsorted(self.members[order], np.arange(self.count))


@dataclass(frozen=True, eq=False)
class Effects:
    """(Q, G) each: the change of the mean without a group, its error, and the change of the sd.

    `methods` says how each group was answered. A group that was not has NaN, and one of `faults`.
    `own` marks the quantities that are made of a group's own parameters.
    """

    change: Matrix
    mcse: Matrix
    sd_change: Matrix
    own: Indices
    methods: list[str]
    faults: dict[int, str]


def drop_effects(
    estimates: Estimates, groups: Groups, ownership: Ownership, most_refits: int = MOST_REFITS
) -> Effects:
    """Return the effect on each quantity of dropping each group."""
    found = np.full((3, len(estimates.quantities), groups.count), np.nan)
    methods, faults, urgency = ["none"] * groups.count, {}, {}
    for coordinate in np.flatnonzero(ownership.improper):
        faults[int(ownership.owners[coordinate])] = "improper"
    own = _own_quantities(estimates, ownership)
    for group, method, effect in _reweighted(estimates, groups, ownership, own):
        if group in faults:
            continue
        if method:
            found[:, :, group], methods[group] = effect, method
        else:
            shifts = np.abs(effect[0]) / np.where(estimates.sd > 0, estimates.sd, np.inf)
            urgency[group] = np.nan_to_num(shifts[~own if not own.all() else own]).max()
    pending = sorted(urgency, key=lambda group: -urgency[group])
    faults |= dict.fromkeys(pending[most_refits:], "unchecked")
    with step("Refitting without each group", len(pending[:most_refits])) as advance:
        for group in pending[:most_refits]:
            if other := _refitted(estimates, groups, group):
                error = np.hypot(other.mcse, estimates.mcse)
                found[:, :, group] = other.mean - estimates.mean, error, other.sd - estimates.sd
                methods[group] = "refit"
            else:
                faults[group] = "untrusted"
            advance(1)
    found[:, np.isnan(estimates.sd)] = np.nan
    return Effects(found[0], found[1], found[2], own, methods, faults)


def _own_quantities(estimates: Estimates, ownership: Ownership) -> Indices:
    fit = estimates.fit
    points = fit.sample.points[:: max(1, len(fit.sample) // 16)]
    moved = np.where(ownership.owners >= 0, np.roll(points, 1, axis=0), points)
    before, after = (estimates.quantities.evaluate(fit.model, x, fit.seed) for x in (points, moved))
    return np.any(~np.isclose(before, after, rtol=1e-12, atol=0, equal_nan=True), axis=0)


def _reweighted(
    estimates: Estimates, groups: Groups, ownership: Ownership, own: Indices
) -> Iterator[tuple[int, str, Matrix]]:
    """Yield each group with its method, or "" if the weights fail their check, and its effect."""
    fit, full = estimates.fit, estimates.fit.sample
    stride = -(-len(full) * groups.count // HELD_CELLS)
    kept = np.flatnonzero((full.weights > 0) & (np.arange(len(full)) % stride == 0))
    weights = full.weights[kept] / full.weights[kept].sum()
    sample, values = Sample(full.points[kept], weights, full.blocks[kept]), estimates.values[kept]
    rng = np.random.default_rng(fit.seed)
    owners = np.where(ownership.improper, -1, ownership.owners)
    marginal = marginal_ratios(groups.rows, groups.totals, owners, groups.count, sample, rng)
    ratios, redrawn = marginal or (-groups.score(sample.points), None)
    curved = _beyond_linear(sample, ratios) > MOST_CURVATURE
    for group in range(groups.count):
        other, method = values, "" if curved[group] else "reweighted"
        if redrawn is not None and (owners == group).any():
            method = "marginalised"
            if own.any():
                points = np.where(owners == group, redrawn, sample.points)
                other = np.where(own, estimates.quantities.evaluate(fit.model, points), values)
        moved = replace(sample, weights=normalise(np.log(weights) + ratios[:, group]))
        failure, measured = judge_weights(moved.weights)
        light_tailed = failure is None or measured["pareto_k"] < GOOD_K
        effect = _difference(sample, values, moved, other)
        precise = ~(effect[1] > TRUSTED_ERROR * np.fmax(estimates.sd, estimates.sd + effect[2]))
        sound = light_tailed and moved.ess > LEAST_ESS_SHARE * sample.ess and precise.all()
        yield group, method if sound else "", effect


def _beyond_linear(sample: Sample, values: Matrix) -> Vector:
    """Return the variance of (S, G) values that is not linear in the points, or more."""
    root, (count, size) = np.sqrt(sample.weights)[:, None], sample.points.shape
    left = root * (values - sample.mean(values))
    if count >= DRAWS_PER_COORDINATE * size:
        basis = np.linalg.qr(root * (sample.points - sample.mean(sample.points)))[0]
        left -= basis @ (basis.T @ left)
    return (left**2).sum(axis=0)


def _difference(sample: Sample, values: Matrix, moved: Sample, other: Matrix) -> Matrix:
    """Return the change of the mean, its error and the change of the sd, on shared draws."""
    with np.errstate(invalid="ignore", over="ignore"):
        before, after = sample.mean(values), moved.mean(other)
        tilt: Vector = moved.weights / sample.weights
        error = sample.mcse(tilt[:, None] * (other - after) - (values - before))
        return np.array([after - before, error, moved.sd(other) - sample.sd(values)])


def _refitted(estimates: Estimates, groups: Groups, group: int) -> Estimates | None:
    """Return a trusted refit, with more draws if the first is not."""
    fit = replace(estimates.fit, of=estimates.quantities)
    try:
        model = groups.rows.without(np.flatnonzero(groups.members == group))
        for effort in (1, 4):
            other = estimate(refit(fit, model, effort=effort), fit.of, estimates.level)
            if len(other.fit.sample) and (not other.reasons or estimates.reasons):
                return other
    except StandfastError:
        pass
    return None
