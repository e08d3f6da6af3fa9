import re
from pathlib import Path

import autograd.numpy as anp
import numpy as np
import pytest
from autograd.scipy.special import digamma, gammaln
from scipy.special import polygamma

from standfast.errors import FitError, InputError
from standfast.inference.custom_kl import fit_kl

COVARIANCE = np.array([[4e6, 1.9], [1.9, 1e-6]])
PRECISION = np.linalg.inv(COVARIANCE)


def normal_kl(free, center):
    """A product of normals against N(center, COVARIANCE)."""
    offset, log_sd = free[..., :2] - center, free[..., 2:]
    squares = anp.dot(offset, PRECISION) * offset + np.diag(PRECISION) * anp.exp(2 * log_sd)
    return anp.sum(squares / 2 - log_sd, axis=-1)


@pytest.mark.parametrize("batched", [False, True])
def test_linear_response_is_exact_on_a_correlated_normal(batched):
    fit = fit_kl(normal_kl, np.zeros(4), [300.0, -0.002], batched=batched)
    assert fit.point[:2] == pytest.approx([300, -0.002], rel=1e-6)
    assert np.exp(-2 * fit.point[2:]) == pytest.approx(np.diag(PRECISION), rel=1e-5)
    assert fit.covariance(lambda free: free[:2]) == pytest.approx(COVARIANCE, rel=1e-6)
    assert fit.sensitivity(lambda free: free[:2]) == pytest.approx(np.eye(2), abs=1e-6)


@pytest.mark.parametrize("center", [[3e5, 0.1], [-40.0, 0.0], [0.0, -5.0]])
def test_a_start_in_the_wrong_units_still_arrives(center):
    fit = fit_kl(normal_kl, np.zeros(4), center, batched=True)
    assert (fit.point[:2] - center) / np.sqrt(np.diag(COVARIANCE)) == pytest.approx(0, abs=1e-4)


def test_the_inverse_hessian_in_mean_parameters_is_the_formula_of_the_slides():
    """y ~ normal(θ, λ^-1/2), θ ~ normal(0, 1), λ ~ gamma(2, 1), with q = normal × gamma."""
    y = np.array([2.1, 3.4, 0.7, 2.9, 4.2])
    n = len(y)

    def mean_parameters(free):
        mean, variance, shape, rate = free[0], *anp.exp(free[1:])
        return anp.array([mean, mean**2 + variance, shape / rate, digamma(shape) - anp.log(rate)])

    def divergence(free, _):
        theta, square, precision, log_precision = mean_parameters(free)
        squares = y @ y - 2 * y.sum() * theta + n * square
        expected = (n / 2 + 1) * log_precision - precision * (squares / 2 + 1) - square / 2
        shape = anp.exp(free[2])
        entropy = free[1] / 2 + shape - free[3] + gammaln(shape) + (1 - shape) * digamma(shape)
        return -expected - entropy

    fit = fit_kl(divergence, np.zeros(4))
    m, v, shape, rate = fit.point[0], *np.exp(fit.point[1:])
    V, H = np.zeros((2, 4, 4))
    V[:2, :2] = [[v, 2 * m * v], [2 * m * v, 4 * m**2 * v + 2 * v**2]]
    V[2:, 2:] = [[shape / rate**2, 1 / rate], [1 / rate, polygamma(1, shape)]]
    H[2, :2] = H[:2, 2] = [y.sum(), -n / 2]
    # At an optimum, A H⁻¹ Aᵀ with A = ∂m / ∂η is the inverse of the Hessian in m.
    expected = np.linalg.solve(np.eye(4) - V @ H, V)
    assert fit.covariance(mean_parameters) == pytest.approx(expected, rel=1e-4)
    assert expected[0, 0] > 1.1 * v


def test_a_divergence_without_a_strict_minimum_gives_no_answer():
    with pytest.raises(FitError, match="no strict minimum"):
        fit_kl(lambda free, _: (free[0] + free[1]) ** 2, [1.0, 2.0])


@pytest.mark.parametrize(
    ("divergence", "message"),
    [
        (lambda free, _: anp.sum(free**2), "batched"),
        (lambda free, _: free[0] ** 2 + free[1] ** 2 + free[2] ** 2, "batched"),
        (lambda free, _: free**2, "one finite number"),
        (lambda free, _: anp.sum(anp.log(-free), axis=-1), "one finite number"),
    ],
)
def test_a_function_that_breaks_its_promise_is_refused(divergence, message):
    with pytest.raises(InputError, match=message):
        fit_kl(divergence, [1.0, 2.0, 3.0], batched=True)


def test_the_example_in_the_manual_gives_what_it_says():
    page = (Path(__file__).parents[2] / "docs" / "custom-kl.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    fit, means, X = names["fit"], names["means"], names["X"]
    exact = np.linalg.inv(X.T @ X + 0.25 * np.eye(2))
    assert fit.covariance(means) == pytest.approx(exact, rel=1e-6)
    assert fit.sensitivity(means)[:, 0] == pytest.approx(-exact @ means(fit.point), rel=1e-5)
