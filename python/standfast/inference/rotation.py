"""Axes along which a long, dense vector of coefficients is uncorrelated, whatever the scales are.

In a linear model its precision is f(scales) XᵀX + g(scales) P. The generalised eigenvectors of two
such matrices make all of them diagonal, so a Hessian costs one gradient for the whole vector.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Indices, Matrix, Vector
from standfast.inference.curvature import STEP, hessians
from standfast.model.model import Model

# A density is quadratic if its gradient changes alike over two steps, to within this share.
LINEAR = 1e-6


@dataclass(frozen=True, eq=False)
class Rotated:
    """A model whose coordinates `turned` count along the columns of `axes`."""

    model: Model
    turned: Indices
    axes: Matrix

    @property
    def size(self) -> int:
        return self.model.size

    def restore(self, points: Array) -> Array:
        """Return these points in the model's own coordinates."""
        return self._times(points, self.axes.T)

    def constrain(self, points: Matrix) -> Matrix:
        return self.model.constrain(self.restore(points))

    def log_density(self, points: Matrix) -> Vector:
        return self.model.log_density(self.restore(points))

    def gradient(self, points: Matrix) -> tuple[Vector, Matrix]:
        values, gradients = self.model.gradient(self.restore(points))
        return values, self._times(gradients, self.axes)

    def _times(self, vectors: Array, matrix: Matrix) -> Array:
        result = vectors.copy()
        result[..., self.turned] = vectors[..., self.turned] @ matrix
        return result


def longest_vector(model: Model, point: Vector) -> Indices:
    """Return the coordinates of the largest variable that has no constraint."""
    names = dict(zip(model.constrain(point[None])[0], model.parameter_names, strict=True))
    owners = [names.get(value, "").partition("[")[0] for value in point]
    longest = [name for name, _ in Counter(filter(None, owners)).most_common(1)]
    return np.flatnonzero(np.isin(owners, longest))


def rotate(
    model: Model, turned: Indices, outer: Indices, point: Vector, scale: Vector
) -> Rotated | None:
    """Return the rotated model, with conditional sds of 1 at `point`; None if it is not linear."""
    move = scale * np.isin(np.arange(model.size), turned)
    first, second = np.diff(
        model.gradient(point + np.outer([0, 1, 2], move))[1][:, turned] * scale[turned], axis=0
    )
    if not np.linalg.norm(second - first) < LINEAR * np.linalg.norm(first):
        return None
    # Each scale moves by its own amount, or their ratio would stay the same.
    other = point.copy()
    other[outer] += np.linspace(1, -0.5, len(outer))
    # A quadratic allows steps of a whole sd, which rounding does not spoil.
    both = hessians(model, np.array([other, point]), None, scale / STEP)
    there, here = both[:, turned[:, None], turned]
    try:
        white = np.linalg.inv(np.linalg.cholesky(here)).T
        return Rotated(model, turned, white @ np.linalg.eigh(white.T @ there @ white)[1])
    except np.linalg.LinAlgError:
        return None
