"""A map under which a skewed marginal is nearly normal: each coordinate's signed root.

A scale that may be near zero has a long tail in its logarithm, which no Student-t fits. In
u = ±√(2 × the fall of the log density) it is close to standard normal (Sweeting, 1995).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from standfast.arrays import Matrix, Vector

# Where the fall is measured, in sds at the peak.
RADII = np.array([1.0, 2.0, 3.5, 6.0, 10.0, 17.0, 30.0])
# Past a fall of this, the density holds no mass, and rounding may spoil its value.
DEEP = 18.0
# A tail that has fallen by less at the last radius may hold a percent of the mass.
SHALLOW = 8.0


@dataclass(frozen=True, eq=False)
class Warp:
    """For each coordinate, a rising piecewise linear map through the knots `roots` → `values`."""

    roots: list[Vector]
    values: list[Vector]

    def __call__(self, points: Matrix) -> tuple[Matrix, Vector]:
        """Return the images of (n, k) points, and the log Jacobians."""
        images, log_jacobian = np.empty_like(points), np.zeros(len(points))
        for index, (roots, values) in enumerate(zip(self.roots, self.values, strict=True)):
            piece = np.clip(np.searchsorted(roots, points[:, index]) - 1, 0, len(roots) - 2)
            slope = (np.diff(values) / np.diff(roots))[piece]
            images[:, index] = values[piece] + slope * (points[:, index] - roots[piece])
            log_jacobian += np.log(slope)
        return images, log_jacobian


def fit_warp(
    log_density: Callable[[Matrix], Vector], peak: Vector, covariance: Matrix
) -> Warp | None:
    """Return the warp, or None if the density rises again or hardly falls.

    A coordinate's profile is taken as the higher of two lines: its axis, and its regression.
    """
    size, sd = len(peak), np.sqrt(np.diag(covariance))
    lines = np.stack([np.diag(sd), covariance / sd[:, None]])
    offsets = np.multiply.outer(np.outer([-1, 1], RADII), lines)
    heights = log_density(peak + np.vstack([np.zeros(size), offsets.reshape(-1, size)]))
    falls = heights[0] - heights[1:].reshape(2, len(RADII), 2, size).max(axis=2)
    roots, values = [], []
    for index in range(size):
        left, right = (_knots(falls[side, :, index]) for side in (0, 1))
        if left is None or right is None:
            return None
        roots.append(np.concatenate([-left[::-1], [0], right]))
        radii = np.concatenate([-RADII[: len(left)][::-1], [0], RADII[: len(right)]])
        values.append(peak[index] + sd[index] * radii)
    return Warp(roots, values)


def _knots(falls: Vector) -> Vector | None:
    count = np.argmax(falls > DEEP) + 1 if np.any(falls > DEEP) else len(falls)
    falls = falls[:count]
    if falls[-1] < SHALLOW or np.any(np.diff(falls, prepend=0) < -0.5):
        return None
    # Where Stan rejects, the map goes on as a normal's would.
    roots = np.where(np.isfinite(falls), np.sqrt(2 * np.maximum(falls, 0)), RADII[:count])
    return np.maximum.accumulate(roots) + 0.05 * np.arange(1, count + 1)
