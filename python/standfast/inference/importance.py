"""Importance sampling that adapts its proposal, checks its weights, and stops once precise."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.inference.moments import TRUSTED_ERROR, moments
from standfast.inference.proposal import Proposal, effective_size, normalise
from standfast.inference.response import Response
from standfast.inference.result import Request
from standfast.inference.sample import Sample
from standfast.inference.tails import pareto_k
from standfast.model.model import Model

# On a nearly normal posterior these already meet the target errors.
FIRST_DRAWS = 1024
# An adapted covariance needs this many to be better than the one it replaces.
DRAWS_PER_DIMENSION = 32
# Pareto k under 0.7 alone has passed errors of several sds. So the weights must have a finite
# variance and be worth 400 draws, or be worth five times that with k under 0.7.
MIN_ESS, GOOD_K = 400, 0.5
LARGE_ESS, USABLE_K = 2000, 0.7
# k describes the shape of the largest weights, not their size. It is moot if none of them is
# more than this many times the mean.
BOUNDED_WEIGHT = 5.0
# A proposal that its own draws move by more than this has not found the posterior yet.
AGREED_SHIFT, AGREED_RATIO = 0.4, 1.35
# Adapting again is worth less than its draws once they are this efficient.
GOOD_EFFICIENCY = 0.45
# With fewer of its draws inside the support, a proposal has nothing to adapt on.
FEWEST_FINITE = 0.05
# The sample may take 800 MB at most.
MAX_VALUES, MAX_DRAWS = 100_000_000, 2**21
# A draw with less than this share of the top weight is dropped: Stan may not even constrain it.
NEGLIGIBLE_WEIGHT = 1e-15

# Proposed values (n, k) -> for each, m points (n, m, D) and their log p less any further log q.
Extend = Callable[[Matrix], tuple[Array, Matrix]]


@dataclass(frozen=True)
class Plan:
    """How hard to try. Up to `adaptations` pilots of `pilot` draws come first. The checks start
    at `batch` draws and end at `batches` times as many, or once the weights are worth less than
    `efficiency` of the draws.
    """

    batch: int
    pilot: int
    efficiency: float
    adaptations: int = 4
    batches: float = 16


# A funnel hides mass that no Student-t reaches, behind weights that look acceptable: errors of
# 0.19 sd passed at an efficiency of 0.4. So the first try must be nearly as efficient as on a
# normal. A second, which adapts, is for posteriors on which the nested rung does no better.
FIRST_TRY = Plan(FIRST_DRAWS, FIRST_DRAWS, efficiency=0.68, adaptations=0)
SECOND_TRY = Plan(FIRST_DRAWS, FIRST_DRAWS, efficiency=0.3)


@dataclass(frozen=True, eq=False)
class Attempt:
    """One rung's try. `failure` says why it did not pass. `reasons` concern single quantities."""

    method: str
    sample: Sample | None = None
    failure: str | None = None
    reasons: tuple[str, ...] = ()
    diagnostics: dict[str, Any] = field(default_factory=dict)
    response: Response | None = None
    sampler_stats: dict[str, Matrix] = field(default_factory=dict)


def judge_weights(weights: Vector) -> tuple[str | None, dict[str, float]]:
    """Return what is wrong with independent importance weights, or None; and the measurements."""
    ess, k = effective_size(weights), float(pareto_k(weights))
    bounded = weights.max() * len(weights) <= BOUNDED_WEIGHT
    good = ess >= MIN_ESS and (k < GOOD_K or bounded or (k < USABLE_K and ess >= LARGE_ESS))
    failure = f"the importance weights are uneven (Pareto k {k:.2f}, worth {ess:.0f} draws)"
    return None if good else failure, {"pareto_k": k, "ess": ess}


@dataclass(frozen=True, eq=False)
class _Draws:
    """`proposed` (n, k), with `points` (n, m, D) and `log_ratios` (n, m) for each."""

    proposed: Matrix
    points: Array
    log_ratios: Matrix

    def __add__(self, other: "_Draws") -> "_Draws":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Draws(*map(np.concatenate, pairs))

    def cluster_log_ratios(self) -> Vector:
        """Points that share a proposed value are not independent, so they count as one."""
        return np.logaddexp.reduce(self.log_ratios, axis=1)

    def sample(self) -> Sample:
        count, each, size = self.points.shape
        weights = normalise(self.log_ratios.ravel())
        points, blocks = self.points.reshape(-1, size), np.arange(count * each) // (2 * each)
        kept = weights > NEGLIGIBLE_WEIGHT * weights.max()
        if kept.all():
            return Sample(points, weights, blocks)
        return Sample(points[kept], weights[kept] / weights[kept].sum(), blocks[kept])


def importance_sample(
    method: str,
    model: Model,
    request: Request,
    proposal: Proposal,
    extend: Extend,
    plan: Plan,
    rng: np.random.Generator,
) -> Attempt:
    """Adapt `proposal`, then draw until the weights and the quantities pass their checks."""
    proposal, draws, adaptations = _adapt(proposal, extend, plan, rng)
    if draws is None:
        return Attempt(method, failure="Stan rejects nearly all of its draws")
    least = plan.batch * request.effort
    most = min(least * plan.batches, MAX_VALUES / draws.points[0].size, MAX_DRAWS)
    while True:
        count, weights = len(draws.proposed), normalise(draws.cluster_log_ratios())
        failure, found = judge_weights(weights)
        sample, efficiency = draws.sample(), found["ess"] / count
        reasons: tuple[str, ...] = ()
        if efficiency < plan.efficiency:
            failure = failure or f"it is not near normal (its weights are worth {efficiency:.0%})"
            break
        if count < min(least, most) or (failure and found["ess"] < MIN_ESS):
            wanted = max(least, 1.2 * MIN_ESS / efficiency)
        elif failure:
            # k is noisy, so it gets more draws, unless even all of them could not excuse it.
            wanted = 2 * count if count < 3 * least or efficiency * most > LARGE_ESS else 0
        else:
            values = request.quantities.evaluate(model, sample.points, request.seed)
            precision = moments(sample, values)
            reasons, shortfall = precision.reasons(request.quantities.labels), precision.shortfall
            wanted = 1.15 * count * shortfall.max() if shortfall.max() > 1 else 0
            if np.any(precision.error > TRUSTED_ERROR):
                failure = "its Monte Carlo error stays too large"
                if count > 3 * least and count * precision.excess > 1.5 * most:
                    break
        if not wanted or count >= most:
            break
        draws += _draw(
            proposal, extend, min(max(wanted, 1.25 * count), 4 * count, most) - count, rng
        )
    if not proposal.agrees(draws.proposed, weights, 2 * AGREED_SHIFT, AGREED_RATIO**2):
        failure = failure or "its estimates do not settle"
    diagnostics = {**found, "draws": len(sample), "adaptations": adaptations}
    return Attempt(method, sample, failure, reasons, diagnostics)


def _draw(proposal: Proposal, extend: Extend, count: float, rng: np.random.Generator) -> _Draws:
    proposed, log_proposal = proposal.draw(2 * int(np.ceil(count / 2)), rng)
    points, log_targets = extend(proposed)
    return _Draws(proposed, points, log_targets - log_proposal[:, None])


def _adapt(
    proposal: Proposal, extend: Extend, plan: Plan, rng: np.random.Generator
) -> tuple[Proposal, _Draws | None, int]:
    """Return the last proposal, its pilot draws if any are usable, and how often it moved."""
    best = 0.0
    for adaptations in range(plan.adaptations + 1):
        draws = _draw(proposal, extend, plan.pilot, rng)
        log_ratios = draws.cluster_log_ratios()
        if np.isfinite(log_ratios).mean() < FEWEST_FINITE:
            return proposal, None, adaptations
        weights = normalise(log_ratios)
        efficiency = effective_size(weights) / len(weights)
        agrees = proposal.agrees(draws.proposed, weights, AGREED_SHIFT, AGREED_RATIO)
        settled = efficiency > GOOD_EFFICIENCY or (adaptations and efficiency < 1.3 * best)
        hopeless = adaptations > 1 and efficiency < plan.efficiency / 4
        if (agrees and settled) or hopeless or adaptations == plan.adaptations:
            break
        best, proposal = max(best, efficiency), proposal.adapt(draws.proposed, log_ratios)
    return proposal, draws, adaptations


def sample_around(
    model: Model,
    request: Request,
    mean: Vector,
    covariance: Matrix,
    plan: Plan,
    rng: np.random.Generator,
) -> Attempt:
    """Importance sample the whole posterior, starting from a normal approximation."""

    def extend(points: Matrix) -> tuple[Array, Matrix]:
        return points[:, None], model.log_density(points)[:, None]

    try:
        proposal = Proposal.around(mean, covariance)
    except np.linalg.LinAlgError:
        return Attempt("importance", failure="its covariance is not positive definite")
    if plan.adaptations:
        draws = max(plan.batch, DRAWS_PER_DIMENSION * len(mean))
        # One dimension has no funnel, so there it takes less to be believed.
        efficiency = plan.efficiency if len(mean) > 1 else plan.efficiency / 4
        plan = replace(plan, batch=draws, pilot=draws, efficiency=efficiency)
    return importance_sample("importance", model, request, proposal, extend, plan, rng)
