"""Weighted draws in unconstrained space, and their averages with Monte Carlo errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from standfast.arrays import Array, Indices, Matrix, Vector

# Batch means: 40 batches leave an error 11% uncertain, and with the least effective sample size
# that is trusted, a batch still spans ten autocorrelation times.
BATCHES = 40


@dataclass(frozen=True, eq=False)
class Sample:
    """`points` is (S, D) and `weights` sum to 1.

    Neighbours with one number in `blocks` may depend on each other, and different blocks are
    independent. `chains` is 0 unless the points are Markov chains, laid end to end.
    """

    points: Matrix
    weights: Vector
    blocks: Indices
    chains: int = 0

    @classmethod
    def independent(cls, points: Matrix, weights: Vector | None = None) -> "Sample":
        weights = np.ones(len(points)) if weights is None else weights
        return cls(points, weights / weights.sum(), np.arange(len(points)))

    @classmethod
    def mirrored(cls, centre: Vector, offsets: Matrix) -> "Sample":
        """Take each of the independent `offsets` on both sides of `centre`."""
        count = 2 * len(offsets)
        points = centre + np.stack([offsets, -offsets], axis=1).reshape(count, -1)
        return cls(points, np.full(count, 1 / count), np.arange(count) // 2)

    @classmethod
    def empty(cls, size: int) -> "Sample":
        return cls(np.empty((0, size)), np.empty(0), np.empty(0, int))

    @classmethod
    def from_chains(cls, points: Array) -> "Sample":
        """Take (chains, draws, D) points."""
        count = points.shape[0] * points.shape[1]
        blocks = np.arange(count) * BATCHES // count
        return cls(points.reshape(count, -1), np.full(count, 1 / count), blocks, len(points))

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def starts(self) -> Indices:
        """The first draw of each block."""
        return np.flatnonzero(np.diff(self.blocks, prepend=-1))

    @property
    def ess(self) -> float:
        """The effective sample size of the weights. It does not see dependence within blocks."""
        return float(1 / (self.weights @ self.weights)) if len(self) else 0.0

    def mean(self, values: Array) -> Array:
        """Return the weighted mean of (S,) or (S, K) values."""
        return self.weights @ values

    def sd(self, values: Array) -> Array:
        return np.sqrt(self.mean((values - self.mean(values)) ** 2))

    def mcse(self, values: Array) -> Array:
        """Return the standard error of `mean`: the root of Σ_blocks (Σ_draws w (h - mean))²."""
        terms = ((values - self.mean(values)).T * self.weights).T
        sums = np.add.reduceat(terms, self.starts)
        return np.sqrt((sums**2).sum(axis=0) * len(sums) / max(len(sums) - 1, 1))

    def quantiles(self, values: Matrix, probabilities: Sequence[float]) -> Matrix:
        """Return (len(probabilities), K) values at which the weights reach each probability."""
        rows = np.ascontiguousarray(values.T)
        order = np.argsort(rows, axis=1)
        reached = np.cumsum(self.weights[order], axis=1)
        each = np.arange(len(rows))
        places = [np.minimum((reached < p).sum(axis=1), len(self) - 1) for p in probabilities]
        return np.array([rows[each, order[each, place]] for place in places])

    def resample(self, count: int, rng: np.random.Generator) -> Indices:
        """Return the indices of `count` equally weighted draws, by systematic resampling."""
        steps = (np.arange(count) + rng.random()) / count
        chosen = np.minimum(np.searchsorted(np.cumsum(self.weights), steps), len(self) - 1)
        return rng.permutation(chosen)
