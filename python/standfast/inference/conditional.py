"""The normal approximation of the inner coordinates, at each of many values of the outer ones."""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.inference.arrowhead import Factor, factor_hessians, gather, scatter
from standfast.inference.sparsity import Arrowhead
from standfast.model.model import Density

MAX_SHORTENINGS = 12
# A Newton step that leaves this share of the decrement has met a quadratic, whose Hessian is
# the same everywhere.
QUADRATIC = 1e-9


@dataclass(frozen=True, eq=False)
class Conditionals:
    """At n conditional modes `points` (n, D): log p, and the factor of the inner Hessian.

    `gradients` counts, roughly, those that it took to find them.
    """

    points: Matrix
    log_density: Vector
    factor: Factor
    gradients: int

    @property
    def usable(self) -> Array:
        """Whether the normal can be drawn from. It need not be a good one."""
        return np.isfinite(self.log_density - self.factor.log_determinant())

    def log_marginal(self) -> Vector:
        """Return Laplace's log p(outer), up to a constant."""
        value = self.log_density - self.factor.log_determinant()
        return np.where(np.isfinite(value) & self.factor.positive, value, -np.inf)


def find_conditionals(
    model: Density, shape: Arrowhead, starts: Matrix, scale: Vector, tolerance: float, most: int
) -> Conditionals:
    """Climb in the arrowhead's coordinates from each start, by at most `most` Newton steps.

    A Hessian is final once it was taken within a Newton decrement `tolerance` of the mode. Each
    result depends on its own start alone, which is all that importance sampling needs of it.
    """
    points = starts.copy()
    values, gradients = model.gradient(points)
    factor = current = factor_hessians(model, shape, points, gradients, scale)
    active, cost = np.arange(len(points)), 0
    for iteration in range(most):
        cost += len(active) * (shape.colours + 2)
        if iteration:
            current = factor_hessians(model, shape, points[active], gradients[active], scale)
            factor[active] = current
        white = current.whiten(gather(shape, gradients[active])[:, None])
        decrement = np.sum(white**2, axis=(1, 2))
        steps = scatter(shape, current.colour(white)[:, 0], model.size)
        moved = np.zeros(len(active), bool)
        trying = np.flatnonzero(np.isfinite(decrement))
        for _ in range(MAX_SHORTENINGS):
            rows = active[trying]
            reached, slopes = model.gradient(trial := points[rows] + steps[trying])
            # So near the mode, rounding decides which of two densities is the higher.
            better = np.isfinite(slopes).all(axis=1) & (
                (reached > values[rows]) | (decrement[trying] < 1e-6)
            )
            if not better.all():
                rows, trial, reached, slopes = (x[better] for x in (rows, trial, reached, slopes))
            points[rows], values[rows], gradients[rows] = trial, reached, slopes
            moved[trying[better]] = True
            if not len(trying := trying[~better]):
                break
            steps[trying] *= 0.3
        left = np.sum(current.whiten(gather(shape, gradients[active])[:, None]) ** 2, axis=(1, 2))
        going = moved & (decrement > tolerance) & (left > QUADRATIC * decrement)
        if not len(active := active[going]):
            break
    return Conditionals(points, values, factor, cost)
