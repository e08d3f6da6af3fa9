"""The KL divergence of the mean-field family for the microcredit model, in closed form.

The family is a bivariate normal for (mu, tau) and for each site, a gamma for each site's
precision, and a Wishart for the inverse of C. Every function broadcasts over leading axes, which
lets autograd give a whole Hessian in one pass.
"""

from dataclasses import dataclass

import autograd.numpy as anp
import numpy as np
from autograd.scipy.special import digamma, gammaln

from standfast.analyses.trials_arms import Arms
from standfast.arrays import Array, Vector

# The series for E[rho] falls off like k^-(nu/2 + 1), so these leave under 1e-6 from nu = 6 on.
SERIES_TERMS = 100


@dataclass(frozen=True)
class Family:
    """The factors. Index 0 of a normal's field is (mu, tau), and index k is site k."""

    mean: tuple[Array, Array]  # each (..., K + 1)
    covariance: tuple[Array, Array, Array]  # entries 11, 12 and 22, each (..., K + 1)
    log_det: Array  # of each covariance
    shape: Array  # of each precision's gamma, (..., K)
    log_rate: Array
    nu: Array  # the Wishart's degrees of freedom, (..., 1)
    expected_inverse: tuple[Array, Array, Array]  # entries of E[C^-1], each (..., 1)
    log_det_inverse: Array  # log |E[C^-1]|


def unpack(free: Array) -> Family:
    """Return the factors that the unconstrained vector `free` (..., 7 K + 9) stands for."""
    sites = (free.shape[-1] - 9) // 7
    edges = np.cumsum([0] + [sites + 1] * 5 + [sites] * 2 + [1] * 4)
    mu, tau, *normal, log_shape, log_precision, log_nu, first, slope, second = (
        free[..., edges[i] : edges[i + 1]] for i in range(len(edges) - 1)
    )
    return Family(
        (mu, tau),
        *_positive_definite(*normal),
        anp.exp(log_shape),
        log_shape - log_precision,
        2 + anp.exp(log_nu),  # E[s] exists from nu = 2 on
        *_positive_definite(first, slope, second),
    )


def _positive_definite(
    first: Array, slope: Array, second: Array
) -> tuple[tuple[Array, Array, Array], Array]:
    """Return the entries and log determinant of L diag(e^first, e^second) L', L21 = slope."""
    top = anp.exp(first)
    return (top, slope * top, slope**2 * top + anp.exp(second)), first + second


def start(arms: Arms, hyper: Vector) -> Vector:
    """Return a first guess: all sites alike, with their own noise and the prior's spread."""
    mu0, tau0, *_, a, b, _, c, d = hyper
    n = np.bincount(arms.site, arms.n)
    squares = np.bincount(arms.site, (arms.n - 1) * arms.sd**2)
    precision = (a + n / 2) / (b + squares / 2)
    log_spread = 2 * np.log(c / d)
    log_variance = -np.log(np.append(len(n), 1 + n * precision * (c / d) ** 2)) + log_spread
    ones = np.ones(len(n) + 1)
    normals = [mu0 * ones, tau0 * ones, log_variance, 0 * ones, log_variance]
    wishart = [np.log(len(n) + c), -log_spread, 0, -log_spread]
    return np.concatenate([*normals, np.log(a + n / 2), np.log(precision), wishart])


def divergence(free: Array, hyper: Array, arms: Arms) -> Array:
    """Return KL(q || p), up to terms in the data and the ten hyperparameters (..., 10) alone."""
    q = unpack(free)
    return -expected_log_density(q, hyper, arms) - entropy(q)


def expected_log_density(q: Family, hyper: Array, arms: Arms) -> Array:
    """Return E_q log p(y, theta), with theta in the coordinates of the family."""
    mu0, tau0, l11, l12, l22, a, b, eta, c, d = (hyper[..., i : i + 1] for i in range(10))
    (mu, tau), (v11, v12, v22) = q.mean, q.covariance

    # Rows: the expected sum of squares in each site, and the gamma prior of its precision.
    n, mean = np.zeros((2, 2, len(arms.sites)))
    n[arms.treated, arms.site], mean[arms.treated, arms.site] = arms.n, arms.mean
    squares = (
        np.bincount(arms.site, (arms.n - 1) * arms.sd**2)
        + n[0] * ((mean[0] - mu[..., 1:]) ** 2 + v11[..., 1:])
        + n[1] * ((mean[1] - (mu + tau)[..., 1:]) ** 2 + (v11 + 2 * v12 + v22)[..., 1:])
    )
    precision, log_precision = q.shape * anp.exp(-q.log_rate), digamma(q.shape) - q.log_rate
    rows = (n.sum(axis=0) / 2 + a - 1) * log_precision - (squares / 2 + b) * precision

    # Sites around (mu, tau), and (mu, tau) around (mu0, tau0).
    log_det_c, log_diagonal, scales = covariance_moments(q)
    between = _expected_quadratic(
        q.expected_inverse,
        [entry[..., 1:] - entry[..., :1] for entry in q.mean],
        [entry[..., 1:] + entry[..., :1] for entry in q.covariance],
    )
    center = _expected_quadratic(
        (l11, l12, l22),
        [mu[..., :1] - mu0, tau[..., :1] - tau0],
        [entry[..., :1] for entry in q.covariance],
    )

    # The prior of C is stated for (s, R); the Jacobian from C^-1 is |C|^3 / (4 C11 C22).
    gammas = (c - 1) * log_diagonal / 2 - d * (scales[0] + scales[1])
    lkj = (eta - 1) * (log_det_c - log_diagonal)
    jacobian = 3 * log_det_c - log_diagonal
    once = gammas + lkj + jacobian - center / 2
    return anp.sum(rows - (between + log_det_c) / 2, axis=-1) + once[..., 0]


def _expected_quadratic(matrix: tuple[Array, ...], mean: list[Array], cov: list[Array]) -> Array:
    """Return E[x' M x] = m' M m + tr(M V) for a bivariate x."""
    return (
        matrix[0] * (mean[0] ** 2 + cov[0])
        + 2 * matrix[1] * (mean[0] * mean[1] + cov[1])
        + matrix[2] * (mean[1] ** 2 + cov[2])
    )


def _diagonal_rates(q: Family) -> list[Array]:
    """Return log r_i, where C_ii is inverse-gamma with shape (nu - 1) / 2 and rate r_i."""
    w11, _, w22 = q.expected_inverse
    return [anp.log(q.nu * entry / 2) - q.log_det_inverse for entry in (w22, w11)]


def _root(shape: Array, log_rate: Array) -> Array:
    """Return E[x^(1/2)] for an inverse-gamma x."""
    return anp.exp(log_rate / 2 + gammaln(shape - 0.5) - gammaln(shape))


def covariance_moments(q: Family) -> tuple[Array, Array, list[Array]]:
    """Return E log |C|, E log (C11 C22) and the two E[s_i]."""
    shape, rates = (q.nu - 1) / 2, _diagonal_rates(q)
    log_det = 2 * anp.log(q.nu / 2) - q.log_det_inverse - digamma(q.nu / 2) - digamma(shape)
    return log_det, rates[0] + rates[1] - 2 * digamma(shape), [_root(shape, r) for r in rates]


def entropy(q: Family) -> Array:
    """Return the entropy of q, up to a constant."""
    gammas = q.shape - q.log_rate + gammaln(q.shape) + (1 - q.shape) * digamma(q.shape)
    halves = (q.nu - np.array([0, 1])) / 2
    wishart = 1.5 * q.log_det_inverse - 3 * anp.log(q.nu) + q.nu
    special = gammaln(halves) - (q.nu - 3) / 2 * digamma(halves)
    return anp.sum(anp.concatenate([q.log_det / 2, gammas, wishart, special], axis=-1), axis=-1)


def means(free: Array) -> Array:
    """Return E_q of mu, tau, the two scales, rho, and then each site's mu, tau and sigma."""
    q = unpack(free)
    mu, tau = q.mean
    rho = _correlation_moment(q, 1)
    sigma = _root(q.shape, q.log_rate)
    shared = [mu[..., :1], tau[..., :1], *covariance_moments(q)[2], rho]
    return anp.concatenate([*shared, mu[..., 1:], tau[..., 1:], sigma], axis=-1)


def variances(free: Vector) -> Vector:
    """Return the variance under q of each quantity of `means`."""
    q = unpack(free)
    mu, tau, v11, _, v22 = *q.mean, *q.covariance
    scales = [np.exp(rate) / ((q.nu - 3) / 2) for rate in _diagonal_rates(q)]
    first, second = v11 + mu**2, v22 + tau**2
    sigma = np.exp(q.log_rate) / (q.shape - 1)
    squares = [first[:1], second[:1], *scales, _correlation_moment(q, 2), first[1:], second[1:]]
    return np.concatenate([*squares, sigma]) - means(free) ** 2


def _correlation_moment(q: Family, power: int) -> Array:
    """Return E[rho] or E[rho^2].

    In two dimensions rho is minus the correlation of the Wishart matrix, whose moments are those
    of a sample correlation with nu degrees of freedom: series in the Gauss function 2F1.
    """
    w11, w12, w22 = q.expected_inverse
    r = -w12 / anp.sqrt(w11 * w22)
    k, top, bottom = np.arange(SERIES_TERMS), power / 2, q.nu / 2 + 1
    log_terms = 2 * (gammaln(top + k) - gammaln(top)) - gammaln(k + 1.0)
    terms = anp.exp(log_terms - gammaln(bottom + k) + gammaln(bottom)) * (r**2) ** k
    series = anp.sum(terms, axis=-1, keepdims=True)
    if power == 2:
        return 1 - (q.nu - 1) / q.nu * (1 - r**2) * series
    return r * 2 / q.nu * anp.exp(2 * (gammaln((q.nu + 1) / 2) - gammaln(q.nu / 2))) * series
