"""Draws of the inner coordinates, given draws of the outer ones."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from standfast import progress
from standfast.arrays import Array, Matrix
from standfast.inference.arrowhead import gather, scatter
from standfast.inference.bend import Bend
from standfast.inference.conditional import Conditionals
from standfast.inference.hierarchy import Hierarchy
from standfast.inference.proposal import Proposal
from standfast.inference.rotation import Rotated
from standfast.inference.warp import Warp

# Inner draws cost no Hessian, so each outer draw gets two mirrored pairs.
INNER_PAIRS = 2
# A Hessian within two sds of the conditional mode, in all, is good enough to draw from.
NEAR, NEAR_STEPS = 4.0, 8
# The sd of the log weights that share an outer draw. The first costs 2% of the draws, and the
# second leaves under 2% of them.
EVEN_SPREAD, HOPELESS_SPREAD = 0.15, 2.0
# The bend is fitted on this many outer draws. Its steps are noisy, so they shorten.
BEND_DRAWS, BEND_STEPS = 64, (0.8, 0.6, 0.5, 0.4, 0.3)


@dataclass(eq=False)
class InnerDraws:
    """Completes warped outer draws with inner ones, and counts those that it cannot."""

    hierarchy: Hierarchy
    warp: Warp
    centre: Conditionals
    rng: np.random.Generator
    bend: Bend = field(init=False)
    count: int = 0
    unusable: int = 0

    def __post_init__(self) -> None:
        self.bend = Bend.none(len(self.hierarchy.outer), len(self.hierarchy.shape.coordinates))

    def __call__(self, proposed: Matrix) -> tuple[Array, Matrix]:
        """Return (n, m, D) points, and their log p less the log q of all but `proposed`."""
        model = self.hierarchy.model
        points = np.empty((len(proposed), 2 * INNER_PAIRS, model.size))
        log_ratios = np.empty(points.shape[:2])
        normals = _stratified_normals(self.hierarchy, len(proposed), self.rng)
        with progress.step("Drawing from the hierarchy", len(proposed)) as advance:
            for rows in self.hierarchy.chunks(np.arange(len(proposed))):
                found = self._conditionals(proposed[rows])
                points[rows], log_q = self._complete(proposed[rows], found, normals[rows])
                log_p = model.log_density(points[rows].reshape(-1, model.size))
                log_ratios[rows] = np.where(
                    found.usable[:, None], log_p.reshape(log_q.shape) - log_q, -np.inf
                )
                self.unusable += int(np.sum(~found.usable))
                advance(len(rows))
        self.count += len(proposed)
        points = model.restore(points) if isinstance(model, Rotated) else points
        return points, log_ratios + self.warp(proposed)[1][:, None]

    def train(self, proposal: Proposal) -> bool:
        """Fit the bend if the normal needs one, and say whether the draws can be of any use."""
        if (
            self._trial(np.zeros((BEND_DRAWS // 2, len(proposal.mean))), self.centre)[0]
            < EVEN_SPREAD
        ):
            return True
        proposed = proposal.draw(BEND_DRAWS, self.rng)[0]
        found, shape = self._conditionals(proposed), self.hierarchy.shape
        for step, share in enumerate(BEND_STEPS):
            spread, normals, gradients = self._trial(proposed, found)
            white = found.factor.whiten(gather(shape, gradients))
            good = np.isfinite(white).all(axis=(1, 2))
            if good.mean() < 0.5 or (step > 1 and not spread < HOPELESS_SPREAD):
                return spread < HOPELESS_SPREAD
            self.bend = self.bend.improved(proposed[good], normals[good], white[good], share)
            if spread < 2 * EVEN_SPREAD:
                break
        return True

    def _trial(self, proposed: Matrix, found: Conditionals) -> tuple[float, Array, Array]:
        """Return the spread of new inner draws' log weights, their normals and their gradients."""
        normals = _stratified_normals(self.hierarchy, len(proposed), self.rng)
        points, log_q = self._complete(proposed, found, normals)
        values, gradients = self.hierarchy.model.gradient(np.concatenate(points))
        spreads = np.nan_to_num(values.reshape(log_q.shape) - log_q).std(axis=1, ddof=1)
        return float(np.median(spreads)), normals, gradients.reshape(points.shape)

    def _conditionals(self, proposed: Matrix) -> Conditionals:
        values = self.warp(proposed)[0]
        return self.hierarchy.at(values, NEAR, NEAR_STEPS) if values.size else self.centre

    def _complete(
        self, proposed: Matrix, found: Conditionals, normals: Array
    ) -> tuple[Array, Matrix]:
        """Return the points that these normals give, and their log density given the outer draw."""
        white, log_q = self.bend(proposed, normals)
        offsets = scatter(self.hierarchy.shape, found.factor.colour(white), found.points.shape[1])
        return found.points[:, None] + offsets, log_q + found.factor.log_determinant()[:, None]


def _stratified_normals(hierarchy: Hierarchy, count: int, rng: np.random.Generator) -> Array:
    """Return (count, 2 × INNER_PAIRS, inner) standard normals, in mirrored pairs.

    They form a Latin hypercube in |z|, which takes most of the error out of sds and intervals.
    """
    order, total = hierarchy.shape.coordinates, count * INNER_PAIRS
    levels = 0.5 + (np.arange(total) + rng.random(total)) / (2 * total)
    sizes = np.array([NormalDist().inv_cdf(level) for level in levels.tolist()])
    columns = rng.permuted(np.broadcast_to(sizes, (len(order), total)), axis=1)
    columns *= (2 * rng.integers(2, size=columns.shape, dtype=np.int8) - 1) * (order >= 0)[:, None]
    half = columns.T.reshape(count, INNER_PAIRS, len(order))
    return np.concatenate([half, -half], axis=1)
