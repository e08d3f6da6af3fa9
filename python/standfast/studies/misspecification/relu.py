"""Moments of a ReLU layer whose inputs and outgoing weights are jointly normal.

With R = max(a, 0), the layer gives g = sum_h v_h R_h. Stein's lemma turns each factor v into a
covariance times a derivative, and the rest are moments of the truncated bivariate normal. All
of it can be differentiated by autograd.
"""

from dataclasses import dataclass

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from scipy.special import ndtr

from standfast.arrays import Array, Matrix, Vector

# Gauss-Legendre with 12 nodes gives an orthant probability to 1e-7 up to a correlation of 0.95.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)


@dataclass(frozen=True)
class Layer:
    """The covariances of each row's inputs a and the weights v.

    `inputs` is Cov(a, a) (rows, units, units), `crossed` is Cov(a, v) (rows, units, units), and
    `weights` is Cov(v, v) (units, units).
    """

    inputs: Array
    crossed: Array
    weights: Matrix


def first_moment(a: Matrix, v: Vector, layer: Layer) -> Vector:
    """Return E[g] for each row, given the means `a` (rows, units) and `v` (units,)."""
    active, output, _ = _one_unit(a, _diagonal(layer.inputs))
    return anp.sum(v * output + _diagonal(layer.crossed) * active, axis=1)


def weighted_moment(a: Matrix, v: Vector, layer: Layer, with_a: Matrix, with_v: Vector) -> Vector:
    """Return Cov(c, g) for each row, for a normal c with these covariances with a and with v."""
    variance = _diagonal(layer.inputs)
    active, output, _ = _one_unit(a, variance)
    kink = _pdf(a / anp.sqrt(variance)) / anp.sqrt(variance)
    slope = v * active + _diagonal(layer.crossed) * kink
    return anp.sum(with_v * output + with_a * slope, axis=1)


def second_moment(a: Matrix, v: Vector, layer: Layer) -> Vector:
    """Return E[g^2] for each row.

    For F = R_h R_k, and indices i and j that run over a_h and a_k,

        E[v w F] = E[v w] E[F] + sum_i (E[v] C_wi + E[w] C_vi) E[F_i] + sum_ij C_vi C_wj E[F_ij].
    """
    variance, own = _diagonal(layer.inputs), _diagonal(layer.crossed)
    active, output, square = _one_unit(a, variance)
    alone = (v**2 + anp.diag(layer.weights)) * square + 4 * v * own * output + 2 * own**2 * active
    if len(v) == 1:
        return alone[:, 0]

    h, k = np.triu_indices(len(v), 1)
    sd = anp.sqrt(variance)
    sd_h, sd_k = sd[:, h], sd[:, k]
    z_h, z_k = (a / sd)[:, h], (a / sd)[:, k]
    rho = layer.inputs[:, h, k] / (sd_h * sd_k)
    both = _orthant(z_h, z_k, rho)
    edge_h, edge_k = _edge(z_h, z_k, rho), _edge(z_k, z_h, rho)
    corner = (1 - rho**2) * _corner(z_h, z_k, rho)

    f = sd_h * sd_k * ((z_h * z_k + rho) * both + z_k * edge_h + z_h * edge_k + corner)
    f_h = sd_k * (z_k * both + rho * edge_h + edge_k)
    f_k = sd_h * (z_h * both + rho * edge_k + edge_h)
    f_hh = sd_k / sd_h * ((z_k - rho * z_h) * edge_h + corner)
    f_kk = sd_h / sd_k * ((z_h - rho * z_k) * edge_k + corner)

    c_hh, c_kk, c_hk, c_kh = own[:, h], own[:, k], layer.crossed[:, h, k], layer.crossed[:, k, h]
    pairs = (
        (v[h] * v[k] + layer.weights[h, k]) * f
        + (v[h] * c_hk + v[k] * c_hh) * f_h
        + (v[h] * c_kk + v[k] * c_kh) * f_k
        + c_hh * c_hk * f_hh
        + c_kh * c_kk * f_kk
        + (c_hh * c_kk + c_kh * c_hk) * both
    )
    return anp.sum(alone, axis=1) + 2 * anp.sum(pairs, axis=1)


def _one_unit(mean: Matrix, variance: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Return P(a > 0), E[R] and E[R^2]."""
    sd = anp.sqrt(variance)
    active = _cdf(mean / sd)
    output = mean * active + sd * _pdf(mean / sd)
    return active, output, mean * output + variance * active


def _diagonal(matrices: Array) -> Matrix:
    units = np.arange(matrices.shape[-1])
    return matrices[:, units, units]


def _pdf(z: Array) -> Array:
    return anp.exp(-z * z / 2) / np.sqrt(2 * np.pi)


_cdf = primitive(lambda z: ndtr(z))
defvjp(_cdf, lambda _, z: lambda force: force * _pdf(z))


def _edge(x: Array, y: Array, rho: Array) -> Array:
    """Return the derivative of the bivariate normal distribution function in x."""
    return _pdf(x) * _cdf((y - rho * x) / anp.sqrt(1 - rho**2))


def _corner(x: Array, y: Array, rho: Array) -> Array:
    """Return the bivariate normal density, which is also the derivative in rho."""
    gap = 1 - rho**2
    return anp.exp((rho * x * y - (x * x + y * y) / 2) / gap) / (2 * np.pi * anp.sqrt(gap))


@primitive
def _orthant(x: Array, y: Array, rho: Array) -> Array:
    """Return the bivariate normal distribution function, by integrating over arcsin(rho)."""
    half, product, squares = np.arcsin(rho) / 2, x * y, (x * x + y * y) / 2
    total = np.zeros_like(rho)
    for node, weight in zip(NODES, WEIGHTS, strict=True):
        sine = np.sin(half * (1 + node))
        total += weight * np.exp((sine * product - squares) / (1 - sine * sine))
    return ndtr(x) * ndtr(y) + total * half / (2 * np.pi)


defvjp(
    _orthant,
    lambda _, x, y, rho: lambda force: force * _edge(x, y, rho),
    lambda _, x, y, rho: lambda force: force * _edge(y, x, rho),
    lambda _, x, y, rho: lambda force: force * _corner(x, y, rho),
)
