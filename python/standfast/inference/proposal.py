"""The Student-t that importance sampling draws from, and how it learns from its own draws."""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Matrix, Vector

# Passes of moment matching. Each cuts the error of a normal posterior's covariance threefold.
MATCHING_PASSES = 2
# Matching needs many more draws than dimensions, or it distorts them.
DRAWS_PER_MATCHED_DIMENSION = 16


@dataclass(frozen=True, eq=False)
class Proposal:
    """A multivariate t at `mean`, with scale matrix `factor` `factor`ᵀ."""

    mean: Vector
    factor: Matrix

    @classmethod
    def around(cls, mean: Vector, covariance: Matrix) -> "Proposal":
        return cls(mean, np.linalg.cholesky(covariance))

    @property
    def freedom(self) -> float:
        """Heavy tails waste draws as dimensions are added. This keeps the waste near a quarter."""
        return 4 + len(self.mean) / 2

    @property
    def sd(self) -> Vector:
        return np.sqrt((self.factor**2).sum(axis=1))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Matrix, Vector]:
        """Return `count` points, neighbours mirrored through the mean, and their log densities.

        The draws are stretched until, weighted to a normal, their covariance is its covariance.
        That takes most of the Monte Carlo error out of a posterior that is nearly normal.
        """
        size, pairs = len(self.mean), count // 2
        half = rng.standard_normal((pairs, size))
        half /= np.sqrt(rng.chisquare(self.freedom, (pairs, 1)) / self.freedom)
        for _ in range(MATCHING_PASSES if 0 < size * DRAWS_PER_MATCHED_DIMENSION <= pairs else 0):
            radii = np.einsum("ij,ij->i", half, half)
            weights = normalise(-radii / 2 - self._log_density(radii))
            values, vectors = np.linalg.eigh((half.T * weights) @ half)
            half = half @ ((vectors / np.sqrt(values)) @ vectors.T)
        offsets = half @ self.factor.T
        points = self.mean + np.stack([offsets, -offsets], axis=1).reshape(2 * pairs, size)
        return points, np.repeat(self._log_density(np.einsum("ij,ij->i", half, half)), 2)

    def _log_density(self, squared_radii: Vector) -> Vector:
        return -(self.freedom + len(self.mean)) / 2 * np.log1p(squared_radii / self.freedom)

    def agrees(self, points: Matrix, weights: Vector, shift: float, ratio: float) -> bool:
        """Whether the weighted means are within `shift` sds, and the sds within `ratio`."""
        mean = weights @ points
        sd = np.sqrt(weights @ (points - mean) ** 2)
        near = np.abs(mean - self.mean) <= shift * sd
        return bool(np.all(near & (sd <= ratio * self.sd) & (self.sd <= ratio * sd)))

    def adapt(self, points: Matrix, log_ratios: Vector) -> "Proposal":
        """Move to the weighted moments. Weights too uneven to give those are tempered first."""
        size = len(self.mean)
        enough = min(10 * (size + 2), np.isfinite(log_ratios).sum() / 4)
        power = 1.0
        while (ess := effective_size(weights := normalise(power * log_ratios))) < enough:
            power *= 0.7
        mean = weights @ points
        white = np.linalg.solve(self.factor, (points - mean).T)
        # The old covariance counts as a few draws, which keeps the new one positive definite.
        kept = size / (size + ess)
        covariance = (1 - kept) * (white * weights) @ white.T + kept * np.eye(size)
        return Proposal(mean, self.factor @ np.linalg.cholesky(covariance))


def normalise(log_weights: Vector) -> Vector:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: Vector) -> float:
    """Return Kish's effective sample size of weights that sum to 1."""
    return float(1 / (weights @ weights))
