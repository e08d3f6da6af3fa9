"""The linear model's posteriors and their risks, in closed form or as one-dimensional integrals."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import digamma, gammaln, log_softmax, logsumexp

from standfast.arrays import Matrix, Vector
from standfast.studies.misspecification.data import PRIOR_SCALE, PRIOR_SHAPE, VARIANCE
from standfast.studies.misspecification.scores import Predictive, normal_log_density

# The trapezoid rule in log sigma^2 converges geometrically: a node every 0.6 sd is exact to
# rounding. The grid reaches far to the right, where an outlier puts the integrand's mass.
NODES = np.arange(-9, 24, 0.6)


@dataclass(frozen=True)
class NormalInverseGamma:
    """sigma^2 ~ inverse-gamma(shape, scale), and beta ~ normal(mean, v * spread).

    In the exact posterior v is sigma^2. In a `factorised` one it is 1 / E[1 / sigma^2].
    """

    mean: Vector
    spread: Matrix
    shape: float
    scale: float
    factorised: bool = False


def exact(
    inputs: Matrix, y: Vector, counts: Vector, learning_rate: float = 1.0
) -> NormalInverseGamma:
    """Return the posterior with the likelihood raised to the power `learning_rate`."""
    weights = learning_rate * counts
    identity = np.eye(inputs.shape[1])
    spread = cho_solve(cho_factor(identity + (inputs.T * weights) @ inputs), identity)
    mean = spread @ (inputs.T @ (weights * y))
    squares = weights @ (y - inputs @ mean) ** 2 + mean @ mean
    shape = PRIOR_SHAPE + weights.sum() / 2
    return NormalInverseGamma(mean, spread, shape, PRIOR_SCALE + squares / 2)


def variational(posterior: NormalInverseGamma) -> NormalInverseGamma:
    """Return the best q(beta) q(sigma^2): the fixed point of coordinate ascent.

    Each weight adds 1/2 to the shape, and E[1 / sigma^2] stays that of the exact posterior.
    """
    shape = posterior.shape + len(posterior.mean) / 2
    scale = posterior.scale * shape / posterior.shape
    return replace(posterior, shape=shape, scale=scale, factorised=True)


def diagonal(posterior: NormalInverseGamma) -> NormalInverseGamma:
    """Keep the mean, and invert the diagonal of the precision."""
    return replace(posterior, spread=np.diag(1 / np.diag(np.linalg.inv(posterior.spread))))


def r_log_loss(
    error: Vector, leverage: Vector, shape: Vector | float, scale: Vector | float
) -> Vector:
    """Return E[-log p(y | theta)], for error y - x'mean and leverage x' spread x.

    It is (log 2 pi + E[log sigma^2] + E[1 / sigma^2] error^2 + leverage) / 2, factorised or not.
    """
    return (np.log(2 * np.pi * scale) - digamma(shape) + shape / scale * error**2 + leverage) / 2


def predictive(posterior: NormalInverseGamma, inputs: Matrix, y: Vector) -> Predictive:
    """Return the predictions and losses at these rows."""
    shape, scale = posterior.shape, posterior.scale
    mean = inputs @ posterior.mean
    leverage = np.einsum("ij,ij->i", inputs @ posterior.spread, inputs)
    if posterior.factorised:
        variances, log_weights = _quadrature(shape, scale)
        total = variances[:, None] + scale / shape * leverage
        log_density = logsumexp(normal_log_density(y, mean, total) + log_weights[:, None], axis=0)
    else:
        log_density = _student_log_density(y - mean, shape, scale * (1 + leverage))
    return Predictive(
        mean=mean,
        variance=_weight_variance(posterior) * leverage,
        log_loss=-log_density,
        r_log_loss=r_log_loss(y - mean, leverage, shape, scale),
    )


def l2_distance(posterior: NormalInverseGamma) -> float:
    """Return E[|beta|^2 + (sigma^2 - 0.025)^2], which is infinite up to a shape of 2."""
    if posterior.shape <= 2:
        return np.inf
    variance = posterior.scale / (posterior.shape - 1)
    spread = _weight_variance(posterior) * np.trace(posterior.spread)
    noise = (variance - VARIANCE) ** 2 + variance**2 / (posterior.shape - 2)
    return float(posterior.mean @ posterior.mean + spread + noise)


def draw(
    posterior: NormalInverseGamma, count: int, rng: np.random.Generator
) -> tuple[Matrix, Vector]:
    """Return draws of beta (count, weights) and of sigma^2 (count,)."""
    variances = posterior.scale / rng.gamma(posterior.shape, size=count)
    factor = posterior.scale / posterior.shape if posterior.factorised else variances[:, None]
    noise = rng.normal(size=(count, len(posterior.mean))) @ np.linalg.cholesky(posterior.spread).T
    return posterior.mean + np.sqrt(factor) * noise, variances


def _weight_variance(posterior: NormalInverseGamma) -> float:
    """Return E[v]."""
    return posterior.scale / (posterior.shape - (0 if posterior.factorised else 1))


def _quadrature(shape: float, scale: float) -> tuple[Vector, Vector]:
    """Return nodes and log weights for an expectation over inverse-gamma(shape, scale)."""
    offsets = NODES / np.sqrt(shape)
    return scale / shape * np.exp(offsets), log_softmax(-shape * (offsets + np.exp(-offsets)))


def _student_log_density(error: Vector, shape: float, scale: Vector) -> Vector:
    """Return the log density of normal(0, v), mixed over v ~ inverse-gamma(shape, scale)."""
    constant = gammaln(shape + 0.5) - gammaln(shape) - np.log(2 * np.pi * scale) / 2
    return constant - (shape + 0.5) * np.log1p(error**2 / (2 * scale))
