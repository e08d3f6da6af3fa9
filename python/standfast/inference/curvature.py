"""Dense second derivatives of the log density, as differences of its exact gradients."""

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.model.model import Model

# In conditional sds. It balances rounding against the third derivative, whatever the units.
STEP = 1e-5
# Gradient entries held at once.
CHUNK_VALUES = 4_000_000


def hessian(model: Model, point: Vector, scale: Vector | None = None) -> Matrix:
    """Return -∇² log p by central differences. `scale` is a rough sd for each coordinate."""
    steps = 10 * STEP * (conditional_sds(model, point) if scale is None else scale)
    forward, backward = (_columns(model, point[None], None, sign * steps)[0] for sign in (1, -1))
    both = (forward + backward) / 2
    return (both + both.T) / 2


def hessians(model: Model, points: Matrix, gradients: Matrix | None, scale: Vector) -> Array:
    """Return -∇² log p at each of M points, (M, D, D), by forward differences.

    `scale` has rough sds: (D,), or (M, D) for each point's own.
    """
    return _columns(model, points, gradients, STEP * scale)


def conditional_sds(model: Model, point: Vector) -> Vector:
    """Return |∂² log p / ∂θᵢ²|^(-1/2), or 1 where that is not a number."""
    scale = 0.01 + np.abs(point)
    for _ in range(4):
        diagonal = np.abs(np.diag(_columns(model, point[None], None, STEP * scale)[0]))
        # A curvature of zero may only mean that the step was lost in rounding.
        found = np.where(diagonal > 0, diagonal, 1e-8 / scale**2) ** -0.5
        settled = np.all(np.abs(np.log10(found / scale)) < 3)
        scale = np.where(np.isfinite(diagonal), found, 1e-3 * scale)
        if settled:
            break
    return np.where(diagonal > 0, scale, 1.0)


def _columns(model: Model, points: Matrix, gradients: Matrix | None, steps: Vector) -> Array:
    count, size = points.shape
    gradients = model.gradient(points)[1] if gradients is None else gradients
    result = np.empty((count, size, size))
    width = max(1, CHUNK_VALUES // (count * size))
    for first in range(0, size, width):
        moved = np.arange(first, min(first + width, size))
        shifted = np.repeat(points[:, None], len(moved), axis=1)
        shifted[:, moved - first, moved] += steps[..., moved]
        # The step that floating point really took.
        taken = shifted[:, moved - first, moved] - points[:, moved]
        ahead = model.gradient(shifted.reshape(-1, size))[1].reshape(shifted.shape)
        result[:, moved] = (gradients[:, None] - ahead) / taken[:, :, None]
    return result
