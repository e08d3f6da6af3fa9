"""Nested importance sampling: a hierarchy is nearly normal once its few scales are fixed.

The outer coordinates come from a warped Student-t. The inner ones come from the normal at their
conditional mode. The true density weights both, so the normal need not be exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from standfast import progress
from standfast.arrays import Array, Matrix, Vector
from standfast.inference.arrowhead import gather, scatter
from standfast.inference.conditional import Conditionals, find_conditionals
from standfast.inference.hierarchy import (
    EXACT,
    EXACT_STEPS,
    Hierarchy,
    choose_outer,
    conditional_scale,
    find_peak,
)
from standfast.inference.importance import Attempt, Plan, importance_sample
from standfast.inference.proposal import Proposal
from standfast.inference.result import Request
from standfast.inference.rotation import Rotated, longest_vector, rotate
from standfast.inference.sparsity import Arrowhead, arrange, find_neighbours
from standfast.inference.warp import Warp, fit_warp
from standfast.model.model import Density, Model

# In outer draws. Below this efficiency NUTS is the cheaper way, and the safer.
PLAN = Plan(batch=512, pilot=128, efficiency=0.15)
# Inner draws cost no Hessian, so each outer draw gets two mirrored pairs.
INNER_PAIRS = 2
# Past a few colours, one Hessian for all draws is tried first, up to the size at which a dense
# matrix is too slow to factor. Past the most, a Hessian for each draw costs as much as NUTS.
FEW_COLOURS, MAX_COLOURS, MAX_DENSE = 48, 100, 2500
# A normal over the scales too can miss a funnel, unless its weights are nearly even.
JOINT_EFFICIENCY = 0.7
LBFGS_GRADIENTS = 600
# A Hessian within two sds of the conditional mode, in all, is good enough to draw from.
NEAR, NEAR_STEPS = 4.0, 8
# Draws that estimate how far the conditional mean lies from the mode.
SKEW_PAIRS = 64
# Log weights with this sd leave under 2% of the draws.
HOPELESS_SPREAD = 2.0
# Drawing stops at about half the gradients that NUTS would take.
MAX_GRADIENTS = 100_000
# An outer draw without a conditional gets no weight, so very few may lack one.
MOST_UNUSABLE = 0.02
# A second conditional mode matters unless it is this much lower in log mass.
RIVAL_DROP = 10.0
# Values in one batch of Hessians.
CHUNK_VALUES = 500_000


def sample_nested(
    model: Model, request: Request, starts: Matrix, rng: np.random.Generator
) -> Attempt:
    failure = "there is only one parameter" if model.size == 1 else "too many parameters interact"
    attempt = Attempt("nested", failure=failure)
    with progress.step("Looking for a hierarchy"):
        for hierarchy, plan in _candidates(model, starts, rng) if model.size > 1 else ():
            try:
                attempt = _sample(model, hierarchy, request, plan, starts, rng)
            except _Unsuited as unsuited:
                attempt = Attempt("nested", failure=str(unsuited))
            if not attempt.failure:
                break
    return attempt


class _Unsuited(Exception):
    """Why this posterior is not one for the rung."""


def _candidates(
    model: Model, starts: Matrix, rng: np.random.Generator
) -> Iterator[tuple[Hierarchy, Plan]]:
    """Yield the ways to split the coordinates that are worth a try, the cheaper first."""
    # Near the origin, yet with no coordinate at zero, where a product would hide its factors.
    near = starts[:1] / 4
    point = near[0] if np.isfinite(model.gradient(near)[1]).all() else starts[0]
    neighbours = find_neighbours(model, point)
    whole = arrange(neighbours)
    if whole.colours > MAX_DENSE:
        return
    scale = conditional_scale(model, whole, point, np.ones(model.size))
    outer = choose_outer(model, whole, point, scale, rng)
    shape = arrange(neighbours, outer.tolist())
    if shape.colours > FEW_COLOURS:
        turned = np.setdiff1d(longest_vector(model, point), outer)
        diagonal = Arrowhead(
            turned[:, None], np.setdiff1d(shape.coordinates, [-1, *turned, *outer])
        )
        worthwhile = len(outer) and 2 * diagonal.colours <= FEW_COLOURS
        if worthwhile and (rotated := rotate(model, turned, outer, point, scale)):
            scales = conditional_scale(rotated, diagonal, point, scale)
            yield Hierarchy(rotated, outer, diagonal, point, scales), PLAN
        plan = replace(PLAN, efficiency=JOINT_EFFICIENCY) if len(outer) else PLAN
        yield Hierarchy(model, outer[:0], whole, _climb(model, point), scale), plan
    if shape.colours <= (MAX_COLOURS if len(outer) else FEW_COLOURS):
        yield Hierarchy(model, outer, shape, point, scale), PLAN


def _sample(
    model: Model,
    hierarchy: Hierarchy,
    request: Request,
    plan: Plan,
    starts: Matrix,
    rng: np.random.Generator,
) -> Attempt:
    if (peak := find_peak(hierarchy)) is None:
        raise _Unsuited("the marginal density has no clear peak")
    hierarchy, covariance = peak
    centre = hierarchy.at(hierarchy.anchor[None, hierarchy.outer])
    skew = _skew(hierarchy, centre, rng)
    _refuse_rivals(hierarchy, centre, starts)
    warp, cost = _warp(hierarchy, covariance)
    extend, sd = _Extension(hierarchy, warp, centre, skew, rng), np.sqrt(np.diag(covariance))
    proposal = Proposal.around(np.zeros(len(sd)), covariance / np.outer(sd, sd))
    affordable = MAX_GRADIENTS / (plan.batch * (cost + INNER_PAIRS))
    plan = replace(plan, batches=float(np.clip(affordable, 3, plan.batches)))
    attempt = importance_sample("nested", model, request, proposal, extend, plan, rng)
    if extend.unusable > MOST_UNUSABLE * extend.count:
        raise _Unsuited("the inner coordinates often have no normal approximation")
    found = {"outer": len(hierarchy.outer), "colours": hierarchy.shape.colours}
    return replace(attempt, diagnostics={**attempt.diagnostics, **found})


def _warp(hierarchy: Hierarchy, covariance: Matrix) -> tuple[Warp, float]:
    """Return the warp of the outer coordinates, and the gradients that one conditional costs."""
    costs = [0.0]

    def log_marginal(values: Matrix) -> Vector:
        heights = []
        for part in _chunks(hierarchy, values):
            found = hierarchy.at(part, NEAR / 10, 2 * NEAR_STEPS)
            heights.append(found.log_marginal())
            costs.append(found.gradients / len(part))
        return np.concatenate(heights)

    if not len(hierarchy.outer):
        return Warp([], []), 0.0
    if (warp := fit_warp(log_marginal, hierarchy.anchor[hierarchy.outer], covariance)) is None:
        raise _Unsuited("the scales have a second mode or a long tail")
    return warp, costs[1]


def _climb(model: Density, start: Vector) -> Vector:
    """Come near a mode by L-BFGS, where each Newton step would cost a dense Hessian."""
    from scipy.optimize import minimize

    def depth(point: Vector) -> tuple[float, Vector]:
        values, gradients = model.gradient(point[None])
        return -values[0], -gradients[0]

    options = {"maxfun": LBFGS_GRADIENTS, "ftol": 1e-12}
    return np.asarray(minimize(depth, start, method="L-BFGS-B", jac=True, options=options).x)


def _chunks(hierarchy: Hierarchy, values: Matrix) -> list[Matrix]:
    size = max(1, CHUNK_VALUES // (hierarchy.model.size * (hierarchy.shape.colours + 1)))
    return [values[first : first + size] for first in range(0, len(values), size)]


def _refuse_rivals(hierarchy: Hierarchy, centre: Conditionals, starts: Matrix) -> None:
    """Climb the inner coordinates from elsewhere, and from the mode's mirror image."""
    model, shape, anchor = hierarchy.model, hierarchy.shape, hierarchy.anchor
    others = np.vstack([starts[:2], -anchor])
    others[:, hierarchy.outer] = anchor[hierarchy.outer]
    if not len(hierarchy.outer):
        others = np.array([_climb(model, point) for point in others])
        others = others[model.log_density(others) > centre.log_density[0] - 3 * RIVAL_DROP]
    for other in others:
        end = find_conditionals(model, shape, other[None], hierarchy.scale, EXACT, EXACT_STEPS)
        offset = gather(shape, end.points[0] - anchor) ** 2 * np.abs(centre.factor.diagonal[0])
        if offset.max() > 4 and end.log_marginal()[0] > centre.log_marginal()[0] - RIVAL_DROP:
            raise _Unsuited("the inner coordinates have several modes")


def _stratified_normals(
    hierarchy: Hierarchy, count: int, pairs: int, rng: np.random.Generator
) -> Array:
    """Return (count, pairs, inner) standard normals, the first of each mirrored pair.

    They form a Latin hypercube in |z|, which takes most of the error out of sds and intervals.
    """
    order, total = hierarchy.shape.coordinates, count * pairs
    levels = 0.5 + (np.arange(total) + rng.random(total)) / (2 * total)
    sizes = np.array([NormalDist().inv_cdf(level) for level in levels.tolist()])
    columns = rng.permuted(np.broadcast_to(sizes, (len(order), total)), axis=1)
    columns *= (2 * rng.integers(2, size=columns.shape, dtype=np.int8) - 1) * (order >= 0)[:, None]
    return columns.T.reshape(count, pairs, len(order))


def _mirrored(half: Array) -> Array:
    return np.concatenate([half, -half], axis=1)


def _skew(hierarchy: Hierarchy, centre: Conditionals, rng: np.random.Generator) -> Vector:
    """Return the conditional mean less the mode, whitened: a Newton step on E[∇ log p] = 0.

    The same draws show at little cost whether the normal is any good.
    """
    model, shape = hierarchy.model, hierarchy.shape
    normals = _mirrored(_stratified_normals(hierarchy, 1, SKEW_PAIRS, rng))
    points = centre.points + scatter(shape, centre.factor.colour(normals)[0], model.size)
    values, gradients = model.gradient(points)
    shift = centre.factor.whiten(gather(shape, gradients).mean(axis=0)[None, None])[0, 0]
    shift = shift if np.isfinite(shift).all() else np.zeros(len(shift))
    log_ratios = values + np.sum((normals[0] - shift) ** 2, axis=1) / 2
    lower, upper = np.quantile(np.nan_to_num(log_ratios), [0.5, 0.84])
    if not upper - lower < HOPELESS_SPREAD:
        raise _Unsuited("the inner coordinates are far from normal")
    return shift


@dataclass(eq=False)
class _Extension:
    """Completes warped outer draws with inner ones, and counts those that it cannot."""

    hierarchy: Hierarchy
    warp: Warp
    centre: Conditionals
    skew: Vector
    rng: np.random.Generator
    count: int = 0
    unusable: int = 0

    def __call__(self, proposed: Matrix) -> tuple[Array, Matrix]:
        hierarchy, model = self.hierarchy, self.hierarchy.model
        values, log_jacobian = self.warp(proposed)
        points = np.empty((len(values), 2 * INNER_PAIRS, model.size))
        log_ratios, done = np.empty(points.shape[:2]), 0
        half = _stratified_normals(hierarchy, len(values), INNER_PAIRS, self.rng)
        with progress.step("Drawing from the hierarchy", len(values)) as advance:
            for part in _chunks(hierarchy, values):
                rows, done = slice(done, done + len(part)), done + len(part)
                found = hierarchy.at(part, NEAR, NEAR_STEPS) if part.size else self.centre
                normals = _mirrored(half[rows])
                offsets = found.factor.colour(normals + self.skew)
                points[rows] = found.points[:, None] + scatter(hierarchy.shape, offsets, model.size)
                log_p = model.log_density(points[rows].reshape(-1, model.size)).reshape(
                    len(part), -1
                )
                log_q = found.factor.log_determinant()[:, None] - np.sum(normals**2, axis=2) / 2
                log_ratios[rows] = np.where(found.usable[:, None], log_p - log_q, -np.inf)
                self.unusable += int(np.sum(~found.usable))
                advance(len(part))
        self.count += len(values)
        points = model.restore(points) if isinstance(model, Rotated) else points
        return points, log_ratios + log_jacobian[:, None]
