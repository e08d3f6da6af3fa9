"""Groups of rows with parameters of their own, and how to drop one without a refit.

A group's own effect absorbs the weight of its rows, so their derivatives miss what dropping it
does, and plain importance weights 1 / p(y_g | u_g, phi) have no variance. With the own parameters
u_g integrated out, both faults go.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Indices, Matrix, Vector
from standfast.inference.sample import Sample
from standfast.model.rows import Rows, chunks

# Each own parameter of a group costs three more gradients a draw.
MOST_OWN = 4
NEWTON_STEPS = 2
# A Newton step is cut to this many posterior sds, so that a poor one cannot run away.
LONGEST_STEP = 4.0
# A normal prior's gradient is linear up to rounding, here in units of 1 / posterior sd.
LINEAR_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Ownership:
    """`owners` (D,) has the one group whose rows reach each coordinate, and otherwise -1.

    `improper` marks the own coordinates that are left with a flat density without their group.
    """

    owners: Indices
    improper: Indices


def find_owners(rows: Rows, groups: Indices, sample: Sample) -> Ownership:
    """Read each owner's number bit by bit, from gradients with half of the groups switched on."""
    point = sample.points[[sample.weights.argmax()]]
    # Unequal weights keep rows from cancelling.
    weights = np.random.default_rng(0).uniform(0.5, 1.5, rows.count)
    prior = rows.weighted(point, 0.0)[0][0]

    def reached(chosen: Indices) -> Indices:
        return rows.weighted(point, weights * chosen)[0][0] != prior

    owners = np.zeros(len(prior), dtype=int)
    alone = reached(groups >= 0) & ~reached(groups < 0)
    for bit in range(int(groups.max()).bit_length()):
        on, off = (reached((groups >= 0) & ((groups >> bit) & 1 == value)) for value in (1, 0))
        alone &= on != off
        owners += on.astype(int) << bit
    step = alone * (5 * sample.sd(sample.points) + np.abs(point[0]) + 1)
    below, above = rows.weighted(np.vstack([point - step, point + step]), 0.0)[0]
    return Ownership(np.where(alone, owners, -1), alone & (below == above))


def marginal_ratios(
    rows: Rows,
    totals: Callable[[Matrix], Matrix],
    owners: Indices,
    count: int,
    sample: Sample,
    rng: np.random.Generator,
) -> tuple[Matrix, Matrix] | None:
    """Return (S, G) log importance ratios, and the draws with own parameters from their prior.

    The ratio q(u_g | phi) / (p(u_g | phi) p(y_g | u_g, phi)) has the mean 1 / p(y_g | phi) given
    phi, for any q. Here q is Laplace's approximation of u_g given phi and y_g. `totals` sums scores
    by group. Returns None unless the groups' priors are normal and independent given phi.
    """
    own = np.flatnonzero(owners >= 0)
    own = own[np.argsort(owners[own], kind="stable")]
    slots = np.arange(len(own)) - np.searchsorted(owners[own], owners[own])
    if not len(own) or slots.max() >= MOST_OWN:
        return None
    points = sample.points
    blocks = _Blocks(rows, own, owners[own], slots, count, sample.mean(points), sample.sd(points))
    ratios, redrawn = np.empty((len(points), count)), np.empty_like(points)
    for chunk in chunks(points, MOST_OWN * rows.scorer.size):
        drawn = blocks.gather((points[chunk] - blocks.centre) / blocks.scale)
        slope, precision = blocks.expand(points[chunk], 0 * drawn, 0.0)
        linear = slope - (precision @ drawn[..., None])[..., 0]
        actual = blocks.gradient(points[chunk], drawn, 0.0)
        if not np.allclose(actual, linear, LINEAR_TOLERANCE, LINEAR_TOLERANCE):
            return None
        if not (np.linalg.eigvalsh(precision) > 0).all():
            return None
        mean = _solve(precision, slope)
        mode, curvature = _conditional_mode(blocks, points[chunk], precision)
        likelihood = totals(rows.score(points[chunk]))
        ratios[chunk] = (
            _normal(drawn, mode, curvature) - _normal(drawn, mean, precision) - likelihood
        )
        noise = _solve(np.linalg.cholesky(precision).mT, rng.normal(size=drawn.shape))
        redrawn[chunk] = blocks.place(points[chunk], mean + noise)
    return ratios, redrawn


@dataclass(frozen=True, eq=False)
class _Blocks:
    """Own coordinates as (S, G, K) arrays, in posterior sds from the posterior mean."""

    rows: Rows
    own: Indices
    group: Indices
    slot: Indices
    count: int
    centre: Vector
    scale: Vector

    def gather(self, values: Matrix) -> Array:
        blocks = np.zeros((len(values), self.count, self.slot.max() + 1))
        blocks[:, self.group, self.slot] = values[:, self.own]
        return blocks

    def place(self, points: Matrix, blocks: Array) -> Matrix:
        moved = points.copy()
        standard = blocks[:, self.group, self.slot]
        moved[:, self.own] = self.centre[self.own] + self.scale[self.own] * standard
        return moved

    def gradient(self, points: Matrix, blocks: Array, weight: float) -> Array:
        """The gradient of the prior at weight 0, and of the posterior at weight 1."""
        moved = self.place(points, blocks)
        found = self.rows.model.gradient(moved)[1] if weight else self.rows.weighted(moved, 0.0)[0]
        return self.gather(found * self.scale)

    def expand(self, points: Matrix, blocks: Array, weight: float) -> tuple[Array, Array]:
        """Return the gradient and minus the Hessian. All groups take each step at once."""
        slope, steps = self.gradient(points, blocks, weight), np.eye(blocks.shape[-1])
        columns = [slope - self.gradient(points, blocks + step, weight) for step in steps]
        unused = 1 - self.gather(np.ones((1, len(self.centre))))
        curvature = np.stack(columns, axis=-1) + unused[..., None] * steps
        return slope, (curvature + curvature.mT) / 2


def _conditional_mode(blocks: _Blocks, points: Matrix, prior: Array) -> tuple[Array, Array]:
    """Newton's method from the posterior mean, so that q does not depend on the drawn u_g."""
    mode, curvature = np.zeros(prior.shape[:-1]), prior
    for _ in range(NEWTON_STEPS):
        slope, curvature = (np.nan_to_num(part) for part in blocks.expand(points, mode, 1.0))
        concave = np.linalg.eigvalsh(curvature)[..., :1, None] > 0
        curvature = np.where(concave, curvature, prior)
        mode = mode + _solve(curvature, slope).clip(-LONGEST_STEP, LONGEST_STEP)
    return mode, curvature


def _solve(matrices: Array, vectors: Array) -> Array:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def _normal(values: Array, mean: Array, precision: Array) -> Matrix:
    offsets = values - mean
    distance = np.einsum("sgi,sgij,sgj->sg", offsets, precision, offsets)
    return (np.linalg.slogdet(precision)[1] - distance) / 2
