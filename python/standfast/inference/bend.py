"""A map of each whitened inner coordinate, under which its conditional is nearer to normal.

A group with a few counts has a skewed effect, and over hundreds of groups the skews add up to
useless weights. Each normal z becomes w = z + Σⱼ cⱼ(u) hⱼ(z), where the hⱼ shift, stretch, skew and
flatten it, and the cⱼ are linear in the outer draw u. Newton steps on the KL divergence fit them.
"""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Matrix

# The shapes are like 1, z, z² and z³ within this many sds. Beyond, their slopes are at most 1.
KNEE = 3.0
# The map's slope stays above this, so that it has an inverse and no tail of it is very light.
LEAST_SLOPE = 0.4
# The coefficients stop changing this many sds from the outer peak.
REACH = 2.5


@dataclass(frozen=True, eq=False)
class Bend:
    """`coefficients` is (4, 1 + k, inner): for each shape, an intercept and k slopes in u."""

    coefficients: Array

    @classmethod
    def none(cls, outer: int, inner: int) -> "Bend":
        return cls(np.zeros((4, 1 + outer, inner)))

    def __call__(self, outer: Matrix, normals: Array) -> tuple[Array, Matrix]:
        """Return the images of (n, m, inner) normals at (n, k) outer draws, and their log q."""
        log_normal = -np.sum(normals**2, axis=2) / 2
        if not self.coefficients.any():
            return normals, log_normal
        weights, (shapes, slopes) = self._at(outer), _shapes(normals)
        slope = 1 + _sum(weights, slopes)
        return normals + _sum(weights, shapes), log_normal - np.log(slope).sum(axis=2)

    def improved(self, outer: Matrix, normals: Array, gradients: Array, share: float) -> "Bend":
        """Take a `share` of a Newton step, given ∇ log p at the images of these normals.

        The ELBO has the gradient E[h ∇(log p - log q)], and near a normal the Hessian
        -E[h hᵀ + h' h'ᵀ].
        """
        weights, (shapes, slopes) = self._at(outer), _shapes(normals)
        slope, root = 1 + _sum(weights, slopes), np.hypot(KNEE, normals)
        curvature = KNEE**2 * (weights[2] + 2 * weights[3] * normals / root) / root**3
        residuals = gradients + (normals + curvature / slope) / slope
        features = _features(outer)
        pulls = np.array([np.mean(residuals * shape, axis=1) for shape in shapes])
        nodes, masses = np.polynomial.hermite_e.hermegauss(40)
        both = (np.array(np.broadcast_arrays(*part)) for part in _shapes(nodes))
        gram = sum((part * masses) @ part.T for part in both) / masses.sum()
        step = np.tensordot(np.linalg.inv(gram), np.linalg.pinv(features) @ pulls, 1)
        return Bend(self.coefficients + share * step)

    def _at(self, outer: Matrix) -> Array:
        """Return the (4, n, 1, inner) coefficients, shrunk where the slope would be too small."""
        weights = (_features(outer) @ self.coefficients)[:, :, None]
        drop = np.abs(weights[2]) - weights[1] - np.minimum(weights[3], 0)
        weights[1:] /= np.maximum(1, drop / (1 - LEAST_SLOPE))
        return weights


def _features(outer: Matrix) -> Matrix:
    return np.column_stack([np.ones(len(outer)), np.clip(outer, -REACH, REACH)])


def _shapes(z: Array) -> tuple[list[Array], list[Array]]:
    """Return the four shapes at z, and their slopes."""
    root = np.sqrt(KNEE**2 + z**2)
    sine, one = z / root, np.ones(1)
    return [one, z, root - KNEE, z - KNEE * np.arctan(z / KNEE)], [0 * one, one, sine, sine**2]


def _sum(weights: Array, parts: list[Array]) -> Array:
    return np.asarray(sum(map(np.multiply, weights, parts)))
