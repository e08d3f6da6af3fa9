import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from autograd.extend import defvjp, primitive

import standfast as sf
from standfast.inference.curvature import hessian
from standfast.inference.meanfield import MeanFieldKL, fixed_draws
from standfast.inference.optimise import minimise

NORMAL = """data { int D; vector[D] m; matrix[D, D] S; }
parameters { vector[D] x; } model { x ~ multi_normal(m, S); }"""


def normal(size, unit=1.0):
    rng = np.random.default_rng(size)
    sd = unit * np.exp(rng.normal(size=size))
    covariance = (0.95 + 0.05 * np.eye(size)) * np.outer(sd, sd)
    mean = 5 * sd * rng.normal(size=size)
    return sf.Model.from_code(NORMAL, {"D": size, "m": mean, "S": covariance}), mean, covariance


@pytest.mark.parametrize("method", ["auto", "lrvb"])
@pytest.mark.parametrize("unit", [1, 1e5, 1e-4])
@pytest.mark.parametrize("size", [2, 7, 30])
def test_exact_on_a_correlated_normal(size, unit, method):
    model, mean, covariance = normal(size, unit)
    fit, sd = sf.fit(model, method), np.sqrt(np.diag(covariance))
    assert (fit.method, fit.trusted) == ("lrvb", True)
    table = fit.summary()
    np.testing.assert_allclose(table["mean"] / sd, mean / sd, atol=1e-4)
    np.testing.assert_allclose(table["sd"], sd, rtol=1e-4)
    np.testing.assert_allclose(table["upper"] / sd, mean / sd + 1.959964, atol=1e-3)
    np.testing.assert_allclose(fit.response.covariance, covariance, rtol=1e-4)


def test_mean_field_alone_is_too_narrow():
    model, _, covariance = normal(2)
    ratio = sf.fit(model).response.sd / np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(ratio, np.sqrt(1 - 0.95**2), rtol=1e-3)


def test_a_contrast_is_exact_too():
    model, mean, covariance = normal(2)
    row = sf.fit(model).summary("x[1] - x[2]").iloc[0]
    assert row["mean"] == pytest.approx(mean @ [1, -1], rel=1e-4)
    assert row["sd"] == pytest.approx(np.sqrt([1, -1] @ covariance @ [1, -1]), rel=1e-4)


@pytest.mark.parametrize("method", ["auto", "lrvb"])
@pytest.mark.parametrize("correlation", [0, 0.95])
def test_nonlinear_and_random_quantities_come_from_draws(correlation, method):
    code = NORMAL + "generated quantities { real e = exp(x[1]); real r = normal_rng(x[1], 2); }"
    data = {"D": 2, "m": [0, 0], "S": [[1, correlation], [correlation, 1]]}
    fit = sf.fit(sf.Model.from_code(code, data), method, of=["e", "r", "x[1] * x[2]", "x[1] > 1"])
    assert fit.trusted, fit.reasons
    table = fit.summary()
    np.testing.assert_allclose(table["mean"], [np.exp(0.5), 0, correlation, 0.1587], atol=0.12)
    assert table.loc["e", "mean"] == pytest.approx(np.exp(0.5), rel=0.04)
    sds = [np.sqrt(np.e * (np.e - 1)), np.sqrt(5), np.sqrt(1 + correlation**2), 0.365]
    np.testing.assert_allclose(table["sd"], sds, rtol=0.12)


def test_lrvb_is_not_corrected_when_asked_for_and_not_trusted_when_wrong():
    model = sf.Model.from_code("parameters { real<lower=0> x; } model { x ~ gamma(1, 1); }")
    assert not sf.fit(model, "lrvb").trusted
    corrected = sf.fit(model)
    assert (corrected.method, corrected.trusted) == ("importance", True)
    np.testing.assert_allclose(corrected.summary()[["mean", "sd"]], [[1, 1]], rtol=0.07)


def test_the_hand_assembly_is_what_autograd_gives():
    model = sf.Model.from_code(
        """parameters { real m; real<lower=0> s; real b; }
        model { [1, 2, 4]' ~ normal(m + b, s); s ~ gamma(2, 1); 3 ~ poisson_log(b); }"""
    )

    @primitive
    def log_density(point):
        return model.log_density(point[None])[0]

    @primitive
    def gradient(point):
        return model.gradient(point[None])[1][0]

    defvjp(log_density, lambda _, point: lambda weight: weight * gradient(point))
    defvjp(gradient, lambda _, point: lambda vector: -hessian(model, point) @ vector)
    normals = fixed_draws(3, np.random.default_rng(0))

    def divergence(eta):
        points = eta[:3] + anp.exp(eta[3:]) * normals
        return -sum(log_density(point) for point in points) / len(normals) - anp.sum(eta[3:])

    eta, ours = np.array([1.0, 0.3, 0.8, -0.5, -1.0, -0.7]), MeanFieldKL(model, normals)
    value, slope = ours.value_and_gradient(eta)
    assert value == pytest.approx(divergence(eta))
    np.testing.assert_allclose(slope, autograd.grad(divergence)(eta), rtol=1e-10)
    np.testing.assert_allclose(ours.hessian(eta), autograd.hessian(divergence)(eta), atol=1e-3)


class Rosenbrock:
    def __init__(self, units):
        self.value = lambda p: 100 * (p[1] / units - p[0] ** 2) ** 2 + (1 - p[0]) ** 2
        self.value_and_gradient = autograd.value_and_grad(self.value)
        self.hessian = autograd.hessian(self.value)


@pytest.mark.parametrize("units", [1, 1e8])
def test_newton_finds_the_end_of_a_curved_valley_in_any_units(units):
    optimum = minimise(Rosenbrock(units), np.array([-1.2, units]))
    assert optimum.converged
    np.testing.assert_allclose(optimum.point, [1, units], rtol=1e-4)


def test_a_large_dense_model_is_solved_without_a_hessian():
    size = 1200
    model = sf.Model.from_code(
        f"parameters {{ vector[{size}] x; }} model {{ x ~ normal(2, 3); sum(x) ~ normal(0, 50); }}"
    )
    fit = sf.fit(model, "lrvb", of=["x[1]", "sum(x)"])
    variance = 1 / (1 / (9 * size) + 1 / 2500)
    total = variance * 2 / 9
    expected = [[total / size, np.sqrt(9 - 9 / size + variance / size**2)], [total, variance**0.5]]
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]], expected, rtol=0.01)
    assert not fit.trusted
