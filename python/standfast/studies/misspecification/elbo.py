"""The network's expected log density under a normal distribution, in closed form.

Coordinates are in the order of `bnn.stan`: s = log sigma^2, the bias c, the outgoing weights v,
and then each unit's incoming weights. The first three are the `top`. A row sees the rest only
through its units' inputs a = W'x, so the expectation needs far less than the whole covariance.
"""

from dataclasses import dataclass
from math import lgamma
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.studies.misspecification import relu
from standfast.studies.misspecification.data import PRIOR_SCALE, PRIOR_SHAPE


@dataclass(frozen=True)
class Problem:
    """A network's data. `inputs` (rows, rank) are in a basis of their own span.

    `unseen` counts the weights outside that span. If `scaled`, weights are in units of sigma.
    """

    inputs: Matrix
    y: Vector
    counts: Vector
    width: int
    unseen: int
    scaled: bool

    @property
    def top(self) -> int:
        return self.width + 2

    @property
    def size(self) -> int:
        return self.top + self.width * self.inputs.shape[1]


class Marginals(NamedTuple):
    """The parts of a covariance that the expectation depends on, each a linear function of it.

    `top` is its first columns (size, top), `inputs` is Cov(a, a) (rows, width, width), and
    `trace` sums the variances of the weights.
    """

    top: Matrix
    inputs: Array
    trace: Array


def marginals(problem: Problem, covariance: Matrix) -> Marginals:
    """Return the marginals of a covariance, of which only the lower triangle is read."""
    x, top, width = problem.inputs, problem.top, problem.width
    rank = x.shape[1]
    inputs = np.empty((len(x), width, width))
    for unit in range(width):
        first = top + unit * rank
        blocks = covariance[first:, first : first + rank].copy()
        blocks[:rank] = _from_lower(blocks[:rank])
        products = (x @ blocks.T).reshape(len(x), -1, rank)
        inputs[:, unit:, unit] = inputs[:, unit, unit:] = np.einsum("ihr,ir->ih", products, x)
    columns = covariance[:, :top].copy()
    columns[:top] = _from_lower(columns[:top])
    return Marginals(columns, inputs, np.trace(covariance[1:, 1:]))


def precision(problem: Problem, sites: Marginals) -> Matrix:
    """Return the lower triangle of the P with tr(P covariance) = 2 <sites, marginals>."""
    x, top, width = problem.inputs, problem.top, problem.width
    rank = x.shape[1]
    matrix = np.zeros((problem.size, problem.size), order="F")
    matrix[:, :top] = sites.top
    matrix[:top, :top] += sites.top[:top].T
    for unit in range(width):
        first = top + unit * rank
        weights = sites.inputs[:, unit:, unit] + sites.inputs[:, unit, unit:]
        weighted = (weights[:, :, None] * x[:, None, :]).reshape(len(x), -1)
        matrix[first:, first : first + rank] = (x.T @ weighted).T
    weights = np.arange(1, problem.size)
    matrix[weights, weights] += 2 * sites.trace
    return matrix


def expected_log_density(problem: Problem, mean: Vector, covariance: Marginals) -> float:
    """Return E[log p(y, theta)], plus the entropy of the unseen weights at their best variance.

    Powers of sigma are handled by tilting: E[exp(t s) F(theta)] is E[exp(t s)] times E[F] with
    the mean moved by t Cov(theta, s).
    """
    x, y, top, width = problem.inputs, problem.y, problem.top, problem.width
    k = float(problem.scaled)
    crossed = anp.einsum("ir,hrt->iht", x, covariance.top[top:].reshape(width, -1, top))
    layer = relu.Layer(covariance.inputs, crossed[:, :, 2:], covariance.top[2:top, 2:])
    s, s_variance, with_s = mean[0], covariance.top[0, 0], covariance.top[:, 0]

    def tilted(t: float) -> tuple[float, Vector, Matrix, Vector]:
        """Return E[exp(t s)], the tilted mean, and its a and v."""
        moved = mean + t * with_s
        a = anp.dot(x, moved[top:].reshape(width, -1).T)
        return anp.exp(t * s + t * t * s_variance / 2), moved, a, moved[2:top]

    # (y - sigma^2k g - sigma^k c)^2 / sigma^2, term by term.
    inverse_variance = tilted(-1)[0]
    squares = inverse_variance * y**2
    factor, moved, a, v = tilted(k / 2 - 1)
    squares = squares - 2 * factor * y * moved[1]
    factor, moved, a, v = tilted(2 * k - 1)
    squares = squares + factor * relu.second_moment(a, v, layer)
    factor, moved, a, v = tilted(3 * k / 2 - 1)
    with_c = relu.weighted_moment(a, v, layer, crossed[:, :, 1], covariance.top[2:top, 1])
    squares = squares + 2 * factor * (moved[1] * relu.first_moment(a, v, layer) + with_c)
    factor, moved, a, v = tilted(k - 1)
    squares = squares - 2 * factor * y * relu.first_moment(a, v, layer)
    squares = squares + factor * (moved[1] ** 2 + covariance.top[1, 1])
    likelihood = -anp.dot(problem.counts, np.log(2 * np.pi) + s + squares) / 2

    norm = factor * (anp.sum(moved[1:] ** 2) + covariance.trace)
    weights = -((problem.size - 1) * (np.log(2 * np.pi) + (1 - k) * s) + norm) / 2
    unseen = -problem.unseen * (1 - k) * s_variance / 4
    noise = PRIOR_SHAPE * (np.log(PRIOR_SCALE) - s) - PRIOR_SCALE * inverse_variance
    return likelihood + weights + unseen + noise - lgamma(PRIOR_SHAPE)


def _from_lower(matrix: Matrix) -> Matrix:
    return np.tril(matrix) + np.tril(matrix, -1).T
