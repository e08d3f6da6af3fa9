"""Nested importance sampling: a hierarchy is nearly normal once its few scales are fixed.

The outer coordinates come from a warped Student-t. The inner ones come from the normal at their
conditional mode, bent to their skew. The true density weights both, so neither need be exact.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from standfast import progress
from standfast.arrays import Matrix, Vector
from standfast.inference.arrowhead import gather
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
from standfast.inference.inner import INNER_PAIRS, NEAR, NEAR_STEPS, InnerDraws
from standfast.inference.proposal import Proposal
from standfast.inference.result import Request
from standfast.inference.rotation import longest_vector, rotate
from standfast.inference.sparsity import Arrowhead, arrange, find_neighbours
from standfast.inference.warp import Warp, fit_warp
from standfast.model.model import Density, Model

# In outer draws. Below this efficiency NUTS is the cheaper way, and the safer.
PLAN = Plan(batch=512, pilot=128, efficiency=0.15)
# Past a few colours, one Hessian for all draws is tried first, up to the size at which a dense
# matrix is too slow to factor. Past the most, a Hessian for each draw costs as much as NUTS.
FEW_COLOURS, MAX_COLOURS, MAX_DENSE = 48, 100, 2500
# A normal over the scales too can miss a funnel, unless its weights are nearly even.
JOINT_EFFICIENCY = 0.7
LBFGS_GRADIENTS = 600
# Drawing stops at about half the gradients that NUTS would take.
MAX_GRADIENTS = 100_000
# An outer draw without a conditional gets no weight, so very few may lack one.
MOST_UNUSABLE = 0.02
# A second conditional mode matters unless it is this much lower in log mass.
RIVAL_DROP = 10.0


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
    _refuse_rivals(hierarchy, centre, starts)
    warp, cost = _warp(hierarchy, covariance)
    extend, sd = InnerDraws(hierarchy, warp, centre, rng), np.sqrt(np.diag(covariance))
    proposal = Proposal.around(np.zeros(len(sd)), covariance / np.outer(sd, sd))
    if not extend.train(proposal):
        raise _Unsuited("the inner coordinates are far from normal")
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

    def log_marginal(tolerance: float, values: Matrix) -> Vector:
        heights = []
        for part in hierarchy.chunks(values):
            found = hierarchy.at(part, tolerance, 2 * NEAR_STEPS)
            heights.append(found.log_marginal())
            costs.append(found.gradients / len(part))
        return np.concatenate(heights)

    if not len(hierarchy.outer):
        return Warp([], []), 0.0
    # Over thousands of groups, Hessians taken only near the modes can fake a second peak.
    for tolerance in (NEAR / 10, EXACT):
        profile = partial(log_marginal, tolerance)
        if warp := fit_warp(profile, hierarchy.anchor[hierarchy.outer], covariance):
            return warp, costs[1]
    raise _Unsuited("the scales have a second mode or a long tail")


def _climb(model: Density, start: Vector) -> Vector:
    """Come near a mode by L-BFGS, where each Newton step would cost a dense Hessian."""
    from scipy.optimize import minimize

    def depth(point: Vector) -> tuple[float, Vector]:
        values, gradients = model.gradient(point[None])
        return -values[0], -gradients[0]

    options = {"maxfun": LBFGS_GRADIENTS, "ftol": 1e-12}
    return np.asarray(minimize(depth, start, method="L-BFGS-B", jac=True, options=options).x)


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
