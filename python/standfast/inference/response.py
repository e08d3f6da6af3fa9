"""Linear response: how the optimum of a KL divergence moves under a perturbation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from standfast.arrays import Matrix, Vector

# A directional difference of a smooth score, as a share of the mean-field sds.
STEP = 1e-3


def linear_response(hessian: Matrix, moments: Matrix, forces: Matrix) -> Matrix:
    """Return d E_q[g] / dα = A H⁻¹ B at the optimum of the KL divergence.

    `moments` is A = ∂E_q[g] / ∂η (quantities × variational parameters), and `forces` is
    B = -∂²KL / ∂η ∂α (variational parameters × perturbations). With B = Aᵀ it is the covariance
    of g. Giordano, Broderick and Jordan (2018).
    """
    scale = 1 / np.sqrt(np.diag(hessian))
    solved = np.linalg.solve(hessian * np.outer(scale, scale), (moments * scale).T)
    return (solved.T * scale) @ forces


@dataclass(frozen=True, eq=False)
class Response:
    """The mean-field optimum θ = `mean` + `sd` z on the fixed draws `normals` (M, D).

    `hessian` is that of the KL divergence in η = (mean, log sd).
    """

    mean: Vector
    sd: Vector
    normals: Matrix
    hessian: Matrix

    @cached_property
    def _moves(self) -> Matrix:
        """(D, 2D): the move of η when each coordinate in turn is added to the log density."""
        identity = np.eye(len(self.hessian))
        return linear_response(self.hessian, identity[: len(self.mean)], identity)

    @property
    def covariance(self) -> Matrix:
        """The LRVB covariance of the unconstrained coordinates."""
        block = self._moves[:, : len(self.mean)]
        return (block + block.T) / 2

    def derivative(self, slope: Vector, score: Callable[[Matrix], Matrix]) -> Vector:
        """Return d E[slope · θ] / dα for a `score` that gives ∂ log p / ∂α at points, (M, H).

        B is the gradient of E_q[score], so A H⁻¹ B is one directional derivative of it, along
        H⁻¹ Aᵀ. That costs two scores for each fixed draw, however many the perturbations.
        """
        shift, stretch = np.split(slope @ self._moves, 2)
        spread = self.sd * self.normals
        points, direction = self.mean + spread, shift + spread * stretch
        step = STEP / np.abs(direction / self.sd).max()
        change = score(points + step * direction) - score(points - step * direction)
        return change.mean(axis=0) / (2 * step)
