"""The few outer coordinates that govern the rest, and the peak of their marginal density."""

from dataclasses import dataclass, replace

import numpy as np

from standfast.arrays import Array, Indices, Matrix, Vector
from standfast.inference.arrowhead import factor_hessians, scatter
from standfast.inference.conditional import Conditionals, find_conditionals
from standfast.inference.modes import constrained_coordinates
from standfast.inference.optimise import minimise
from standfast.inference.sparsity import Arrowhead
from standfast.model.model import Density

# Importance sampling stays efficient in this many dimensions.
MAX_OUTER = 12
# A coordinate governs the others if one of its sds changes their log determinant by this much.
GOVERNING = 2.0
PROBES, PROBE_STEP = 8, 0.05
# The marginal is differenced over this many of its sds, where noise from Newton's method is small.
DIFFERENCE = 0.02
# It needs the Hessian at the mode itself. A draw can do with one taken nearby.
EXACT, EXACT_STEPS = 1e-7, 40
# The search gives up after this many gradients, a fifth or so of what NUTS would take.
MAX_GRADIENTS = 40_000
# Where an inner coordinate loses its curvature, Laplace's marginal has a pole, which the search
# would climb without end. Near one, a steep slope doubles within this range of a log scale.
POLE, STEEP = 0.03, 300.0
# In one step, a scale moves by a factor of e² at most, and a location by this many sds.
MAX_STEP, MAX_SDS, FIRST_SD = 2.0, 100.0, 0.1
# The logarithms of the scales are first moved together by each of these, to find the data's units.
UNITS, UNIT_STEPS = np.array([0, -4, 4, -8, 8, -12, 12, 16]), 6
# In the best a scale may be so small that rounding spoils the Hessian. Then the next serves.
UNITS_TRIED = 3
# Values in one batch of Hessians.
CHUNK_VALUES = 500_000


def conditional_scale(model: Density, shape: Arrowhead, point: Vector, scale: Vector) -> Vector:
    """Return each coordinate's conditional sd at `point`, or `scale` where there is none."""
    gradient = model.gradient(point[None])[1]
    diagonal = factor_hessians(model, shape, point[None], gradient, scale).diagonal[0]
    return _rescaled(shape, diagonal, scale)


def _rescaled(shape: Arrowhead, diagonal: Vector, scale: Vector) -> Vector:
    found = np.abs(scatter(shape, diagonal, len(scale))) ** -0.5
    return np.where(np.isfinite(found) & (found > 0), found, scale)


def choose_outer(
    model: Density, shape: Arrowhead, point: Vector, scale: Vector, rng: np.random.Generator
) -> Indices:
    """Return the constrained scalars, and any other coordinate that sets the others' curvature.

    For a random v of ±1 conditional sds, the second difference of the gradient along v has the
    mean ∇ Σ log Hᵢᵢ, so a few gradients rank all coordinates.
    """
    constrained = constrained_coordinates(model, point)
    in_border = np.isin(np.arange(model.size), shape.border)
    if constrained.sum() > MAX_OUTER:
        constrained &= in_border
    # A location changes the curvature of its scale, which does not make it govern anything.
    dense = in_border.mean() >= 0.5
    inner = ~constrained & (dense | ~in_border)
    moves = PROBE_STEP * scale * inner * rng.choice([-1.0, 1.0], (PROBES, model.size))
    gradients = model.gradient(point + np.vstack([np.zeros(model.size), moves, -moves]))[1]
    second = 2 * (gradients[1:].mean(axis=0) - gradients[0]) / PROBE_STEP**2
    score = np.nan_to_num(np.abs(second) * scale)
    if constrained.sum() > MAX_OUTER:
        constrained &= score > GOVERNING
    ranked = np.lexsort((-score, ~constrained))
    score *= dense | in_border
    wanted = constrained | (score > GOVERNING)
    if not wanted.any() and model.size <= MAX_OUTER:
        # With so few others, even a true scale changes their log determinant by little.
        wanted[score.argmax()] = score.max() > GOVERNING / 4
    return np.sort(ranked[wanted[ranked]][: min(MAX_OUTER, model.size - 1)])


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The `outer` coordinates, the `shape` of the inner ones, and where their climbs start.

    `anchor` is a point, and `scale` has its conditional sds.
    """

    model: Density
    outer: Indices
    shape: Arrowhead
    anchor: Vector
    scale: Vector

    def at(self, values: Matrix, tolerance: float = EXACT, most: int = EXACT_STEPS) -> Conditionals:
        """Return the conditionals at (n, k) values of the outer coordinates."""
        starts = np.repeat(self.anchor[None], len(values), axis=0)
        starts[:, self.outer] = values
        return find_conditionals(self.model, self.shape, starts, self.scale, tolerance, most)

    def chunks(self, rows: Array) -> list[Array]:
        """Split the rows of outer values into batches whose Hessians fit in the cache."""
        size = max(1, CHUNK_VALUES // (self.model.size * (self.shape.colours + 1)))
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def anchored_at(self, found: Conditionals, index: int = 0) -> "Hierarchy":
        scale = _rescaled(self.shape, found.factor.diagonal[index], self.scale)
        return replace(self, anchor=found.points[index], scale=scale)


def find_peak(hierarchy: Hierarchy) -> tuple[Hierarchy, Matrix] | None:
    """Return the hierarchy anchored at the marginal's mode, with the covariance there."""
    outer = hierarchy.outer
    constrained = constrained_coordinates(hierarchy.model, hierarchy.anchor)[outer]
    if (settled := _first_anchor(hierarchy, constrained)) is None:
        return None
    hierarchy = settled
    if not len(outer):
        return hierarchy, np.empty((0, 0))
    # A constrained coordinate has no units, and the others have those of their conditional sds.
    sd = np.where(constrained, FIRST_SD, hierarchy.scale[outer])
    objective, start = _Marginal(hierarchy, sd, constrained), hierarchy.anchor[outer]
    max_step = np.where(constrained, MAX_STEP, MAX_SDS * sd)
    try:
        peak = minimise(objective, start, tolerance=1e-2, max_step=max_step)
    except _NoPeak:
        return None
    if not peak.converged:
        return None
    last = objective.hierarchy
    return last.anchored_at(last.at(peak.point[None])), np.linalg.inv(peak.hessian)


def _first_anchor(hierarchy: Hierarchy, constrained: Array) -> Hierarchy | None:
    """Return the hierarchy at a conditional mode, in the best units in which it has one."""
    outer, starts = hierarchy.outer, [hierarchy]
    if constrained.any():
        values = hierarchy.anchor[outer] + np.outer(UNITS, constrained)
        tried = hierarchy.at(values, 1.0, UNIT_STEPS)
        best = np.argsort(-tried.log_marginal(), kind="stable")[:UNITS_TRIED]
        starts = [hierarchy.anchored_at(tried, index) for index in best]
    steps = int(np.clip(MAX_GRADIENTS / 8 / hierarchy.shape.colours, UNIT_STEPS, EXACT_STEPS))
    for start in starts:
        for _ in range(2):
            found = start.at(start.anchor[None, outer], most=steps)
            start = start.anchored_at(found)
        if np.isfinite(found.log_marginal()[0]):
            return start
    return None


class _NoPeak(Exception):
    pass


@dataclass(eq=False)
class _Marginal:
    """-log p(outer) as an objective, by differences. It re-anchors at each better point."""

    hierarchy: Hierarchy
    sd: Vector
    constrained: Array
    best: float = np.inf
    gradients: int = 0

    def at(self, values: Matrix) -> Conditionals:
        if self.gradients > MAX_GRADIENTS:
            raise _NoPeak
        found = self.hierarchy.at(values)
        self.gradients += found.gradients
        return found

    def value_and_gradient(self, point: Vector) -> tuple[float, Vector]:
        steps = DIFFERENCE * self.sd
        found = self.at(point + np.vstack([0 * steps, np.diag(steps), -np.diag(steps)]))
        values = -found.log_marginal()
        ahead, behind = np.split(values[1:], 2)
        if values[0] < self.best:
            self.best, self.hierarchy = values[0], self.hierarchy.anchored_at(found)
        return values[0], (ahead - behind) / (2 * steps)

    def hessian(self, point: Vector) -> Matrix:
        size, steps = len(point), 10 * DIFFERENCE * self.sd
        rows, columns = np.triu_indices(size, 1)
        moves = np.vstack([np.diag(steps), np.diag(steps)[rows] + np.diag(steps)[columns]])
        values = -self.at(point + np.vstack([0 * steps, moves, -moves])).log_marginal()
        ahead, behind = np.split(values[1:], 2)
        bends = ahead + behind - 2 * values[0]
        slope, curvature = (ahead - behind)[:size] / (2 * steps), bends[:size] / steps**2
        if np.any(self.constrained & (np.maximum(np.abs(slope), STEEP) < -POLE * curvature)):
            raise _NoPeak
        result = np.diag(bends[:size])
        result[rows, columns] = result[columns, rows] = (
            bends[size:] - bends[rows] - bends[columns]
        ) / 2
        result /= np.outer(steps, steps)
        sd = np.abs(np.diag(result)) ** -0.5
        self.sd = np.where(np.isfinite(sd) & (sd > 0), np.minimum(sd, 10 * self.sd), self.sd)
        return result
