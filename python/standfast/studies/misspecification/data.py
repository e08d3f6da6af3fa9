"""The two data generators of Grünwald and van Ommen (2017), and the Fourier features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from standfast.arrays import Matrix, Vector

# The variance of y under both generators. So the best model of either is normal(0, VARIANCE).
VARIANCE = 0.025
# The paper's prior: sigma^2 ~ inverse-gamma(shape, scale), and beta ~ normal(0, sigma^2 I).
PRIOR_SHAPE, PRIOR_SCALE = 1.0, 0.025
# With a sine and a cosine for each, and a constant, the paper's 101 features.
FREQUENCIES = 50


@dataclass(frozen=True)
class Rows:
    """Inputs and outcomes, each (rows,). A row stands for `counts` identical ones."""

    x: Vector
    y: Vector
    counts: Vector

    @property
    def size(self) -> int:
        return int(self.counts.sum())


def homoskedastic(n: int, rng: np.random.Generator) -> Rows:
    """Draw x ~ uniform(-1, 1) and y ~ normal(0, variance 0.025). Both models are right."""
    inputs, outcomes = rng.spawn(2)
    return Rows(inputs.uniform(-1, 1, n), outcomes.normal(0, np.sqrt(VARIANCE), n), np.ones(n))


def heteroskedastic(n: int, rng: np.random.Generator) -> Rows:
    """On heads draw y with variance 0.05, and on tails give (0, 0). Both models are wrong."""
    rows = homoskedastic(n, rng)
    heads = rng.random(n) < 0.5
    return Rows(np.where(heads, rows.x, 0), np.where(heads, np.sqrt(2) * rows.y, 0), rows.counts)


NOISES: dict[str, Callable[[int, np.random.Generator], Rows]] = {
    "homoskedastic": homoskedastic,
    "heteroskedastic": heteroskedastic,
}


def simulate(noise: str, n: int, test_points: int, seed: int) -> tuple[Rows, Rows]:
    """Return training rows in the order drawn, and merged test rows.

    For one seed, a larger sample starts with the smaller one and has the same test rows, so
    methods and sizes are compared on common random numbers.
    """
    training, test = np.random.default_rng([seed, list(NOISES).index(noise)]).spawn(2)
    return NOISES[noise](n, training), merged(NOISES[noise](test_points, test))


def merged(rows: Rows) -> Rows:
    """Return the same data with all of the (0, 0) rows as one."""
    origin = (rows.x == 0) & (rows.y == 0)
    if not origin.any():
        return rows
    return Rows(
        np.append(rows.x[~origin], 0),
        np.append(rows.y[~origin], 0),
        np.append(rows.counts[~origin], rows.counts[origin].sum()),
    )


def features(x: Vector, frequencies: int = FREQUENCIES) -> Matrix:
    """Return 1/sqrt(2), cos(pi k x) and sin(pi k x) for k = 1 ... K, as (rows, 2K + 1)."""
    waves = np.cumprod(np.repeat(np.exp(1j * np.pi * x)[:, None], frequencies, axis=1), axis=1)
    return np.column_stack([np.full(len(x), np.sqrt(0.5)), waves.real, waves.imag])


def span(inputs: Matrix, counts: Vector) -> tuple[Matrix, Vector]:
    """Return an orthonormal basis (columns, rank) of the rows' span, and its singular values.

    The likelihood sees weights only through this basis. The prior is spherical, so in the
    orthogonal complement the posterior is the prior.
    """
    _, singular, directions = np.linalg.svd(np.sqrt(counts)[:, None] * inputs, full_matrices=False)
    seen = singular > singular[0] * max(inputs.shape) * np.finfo(float).eps
    return directions[seen].T, singular[seen]
