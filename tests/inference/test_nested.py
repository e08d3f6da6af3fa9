import numpy as np
import pytest
from scipy import special, stats

import standfast as sf
from standfast.inference import sparsity
from standfast.inference.arrowhead import factor_hessians, gather
from standfast.inference.bend import Bend
from standfast.inference.curvature import hessian

GROUPS = """data { int J; vector[J] y; vector[J] s; real unit; }
parameters { real mu; real<lower=0> tau; vector[J] z; }
transformed parameters { vector[J] theta = %s; }
model { mu ~ normal(0, 5 * unit); tau ~ normal(0, 3 * unit); %s; y ~ normal(theta, s); }"""
FORMS = {"centred": ("z", "z ~ normal(mu, tau)"), "free": ("mu + tau * z", "z ~ std_normal()")}


def by_quadrature(y, s):
    """Return the means and sds of mu, tau and theta[1], with all but tau integrated exactly."""
    tau = np.linspace(0.001, 12, 4000)[:, None]
    total = s**2 + tau**2
    variance = 1 / (np.sum(1 / total, axis=1) + 1 / 25)
    mu = variance * np.sum(y / total, axis=1)
    log = stats.norm.logpdf(y, mu[:, None], np.sqrt(total)).sum(axis=1)
    log += stats.norm.logpdf(mu, 0, 5) + np.log(variance) / 2 + stats.norm.logpdf(tau[:, 0], 0, 3)
    weights = np.exp(log - log.max()) / np.exp(log - log.max()).sum()
    pull = s[0] ** 2 / total[:, 0]
    first = (pull * mu + (1 - pull) * y[0], (1 - pull) * s[0] ** 2 + pull**2 * variance)
    means, variances = np.array([mu, tau[:, 0], first[0]]), np.array([variance, 0 * mu, first[1]])
    mean = means @ weights
    return mean, np.sqrt((means**2 + variances) @ weights - mean**2)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("count", "spread", "unit"), [(60, 0.1, 1), (60, 2, 1e5), (60, 2, 1e-3), (1500, 1, 1)]
)
def test_a_hierarchy_matches_quadrature(form, count, spread, unit):
    rng = np.random.default_rng(count)
    s = rng.uniform(0.5, 2, count)
    y = rng.normal(1, np.hypot(s, spread))
    data = {"J": count, "y": y * unit, "s": s * unit, "unit": unit}
    fit = sf.fit(sf.Model.from_code(GROUPS % FORMS[form], data), of=["mu", "tau", "theta[1]"])
    assert (fit.method, fit.trusted) == ("nested", True), fit.diagnostics
    table, (mean, sd) = fit.summary(), by_quadrature(y, s)
    np.testing.assert_allclose(table["mean"] / unit / sd, mean / sd, atol=0.1)
    np.testing.assert_allclose(table["sd"] / unit, sd, rtol=0.1)


def test_a_logistic_hierarchy_matches_nuts():
    rng = np.random.default_rng(3)
    x = rng.normal(size=50)
    y = rng.binomial(30, 1 / (1 + np.exp(0.5 - x - rng.normal(0, 0.8, 50))))
    model = sf.Model.from_code(
        """data { array[50] int y; vector[50] x; }
        parameters { real a; real b; real<lower=0> tau; vector[50] u; }
        model { tau ~ normal(0, 1); u ~ normal(0, tau); y ~ binomial_logit(30, a + b * x + u); }""",
        {"y": y, "x": x},
    )
    fit = sf.fit(model)
    assert (fit.method, fit.trusted) == ("nested", True)
    draws = model.engine.native.sample(samples=3000, refresh=0).draws().reshape(-1, 53)
    table = fit.summary()
    np.testing.assert_allclose((table["mean"] - draws.mean(0)) / draws.std(0), 0, atol=0.12)
    np.testing.assert_allclose(table["sd"], draws.std(0), rtol=0.12)


PAIRS = """data { int J; }
parameters { real a; real<lower=0> t; vector[J] u; vector[J] v; vector[3] chain; }
model {
  u ~ normal(a, t); v ~ normal(u / 2, 1); a ~ normal(0, 1); t ~ gamma(50, 50);
  chain ~ normal(0, 1); chain[2:3] ~ normal(chain[1:2], 1); target += -exp(u[1]);
}"""


@pytest.mark.parametrize("count", [70, 3000])
def test_the_pattern_is_found_and_coloured(count):
    model = sf.Model.from_code(PAIRS, {"J": count})
    point = np.random.default_rng(0).uniform(-0.5, 0.5, model.size)
    shape = sparsity.arrange(sparsity.find_neighbours(model, point))
    assert shape.colours == 5
    assert sorted(shape.coordinates[shape.coordinates >= 0]) == list(range(model.size))
    blocks = {frozenset(block) - {-1} for block in shape.blocks.tolist()}
    assert {frozenset([2 + j, 2 + count + j]) for j in range(count)} <= blocks


def test_the_sparse_factor_is_that_of_the_dense_hessian():
    model, rng = sf.Model.from_code(PAIRS, {"J": 70}), np.random.default_rng(0)
    points = rng.uniform(-0.1, 0.1, (2, model.size))
    shape = sparsity.arrange(sparsity.find_neighbours(model, points[0]))
    factor = factor_hessians(model, shape, points, model.gradient(points)[1], np.ones(model.size))
    force = rng.normal(size=model.size)
    solved = factor.colour(factor.whiten(np.tile(gather(shape, force), (2, 1, 1))))[:, 0]
    for point, solution, half in zip(points, solved, factor.log_determinant(), strict=True):
        dense = hessian(model, point)
        np.testing.assert_allclose(
            solution, gather(shape, np.linalg.solve(dense, force)), atol=1e-3
        )
        assert 2 * half == pytest.approx(np.linalg.slogdet(dense)[1], abs=1e-3)


def test_a_wide_regression_uses_one_dense_hessian():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 80)) + 0.3
    y = x @ rng.normal(size=80) + rng.normal(size=3000)
    model = sf.Model.from_code(
        """data { matrix[3000, 80] x; vector[3000] y; }
        parameters { vector[40] b, c; real<lower=0> s; }
        model { y ~ normal_id_glm(x, 0, append_row(b, c), s); }""",
        {"x": x, "y": y},
    )
    fit = sf.fit(model, of=["b", "c"])
    assert (fit.method, fit.trusted, fit.diagnostics["outer"]) == ("nested", True, 0)
    mean, squares = np.linalg.lstsq(x, y)[:2]
    sd = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (3000 - 83))
    np.testing.assert_allclose((fit.summary()["mean"] - mean) / sd, 0, atol=0.05)
    np.testing.assert_allclose(fit.summary()["sd"], sd, rtol=0.1)


@pytest.mark.parametrize(
    "form", ["b ~ normal(0, t); y ~ normal(x * b, s)", "b ~ std_normal(); y ~ normal(t * x * b, s)"]
)
def test_a_ridge_regression_is_rotated_to_one_colour(form):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 120)) + rng.normal(size=(200, 1))
    y = x @ rng.normal(0, 0.3, 120) + rng.normal(size=200)
    model = sf.Model.from_code(
        f"""data {{ matrix[200, 120] x; vector[200] y; }}
        parameters {{ vector[120] b; real<lower=0> s, t; }}
        model {{ {form}; }}""",
        {"x": x, "y": y},
    )
    first = "t * b[1]" if "std" in form else "b[1]"
    fit = sf.fit(model, of=["s", "t", first])
    assert (fit.method, fit.trusted, fit.diagnostics["colours"]) == ("nested", True, 1)

    # With b integrated out, y is normal with the covariance t² X Xᵀ + s² I.
    values, vectors = np.linalg.eigh(x @ x.T)
    s, t = (g.ravel() for g in np.meshgrid(np.linspace(0.6, 1.6, 80), np.linspace(0.15, 0.5, 80)))
    total, turned, column = np.outer(t**2, values) + s[:, None] ** 2, y @ vectors, x[:, 0] @ vectors
    weights = special.softmax(-np.sum(np.log(total) + turned**2 / total, axis=1) / 2)
    means = np.array([s, t, t**2 * np.sum(column * turned / total, axis=1)])
    within = [0, 0, weights @ (t**2 - t**4 * np.sum(column**2 / total, axis=1))]
    mean = means @ weights
    sd = np.sqrt((means - mean[:, None]) ** 2 @ weights + within)
    np.testing.assert_allclose((fit.summary()["mean"] - mean) / sd, 0, atol=0.07)
    np.testing.assert_allclose(fit.summary()["sd"], sd, rtol=0.07)


def test_hundreds_of_skewed_group_effects_need_no_nuts():
    rng = np.random.default_rng(0)
    y = rng.poisson(6 * np.exp(rng.normal(-0.5, 0.9, 400)))
    model = sf.Model.from_code(
        """data { array[400] int y; }
        parameters { real mu; real<lower=0> tau; vector[400] u; }
        model { u ~ normal(0, tau); y ~ poisson_log(mu + u); }""",
        {"y": y},
    )
    fit = sf.fit(model, of=["mu", "tau"], nuts=False)
    assert (fit.method, fit.trusted) == ("nested", True)

    # Each group's effect is integrated out on a grid.
    grid = np.array(np.meshgrid(np.linspace(0.9, 1.6, 50), np.linspace(0.65, 1.25, 50)))
    mu, tau = grid = grid.reshape(2, -1)
    eta = np.linspace(-6, 7, 1000)[:, None]
    each = stats.poisson.pmf(y, np.exp(eta)).T @ stats.norm.pdf(eta, mu, tau)
    weights = special.softmax(np.log(each).sum(axis=0))
    mean = grid @ weights
    sd = np.sqrt((grid - mean[:, None]) ** 2 @ weights)
    np.testing.assert_allclose((fit.summary()["mean"] - mean) / sd, 0, atol=0.1)
    np.testing.assert_allclose(fit.summary()["sd"], sd, rtol=0.1)


def test_a_bend_of_any_size_gives_the_density_of_its_draws():
    bend = Bend(np.random.default_rng(0).normal(size=(4, 2, 1)))
    normals = np.linspace(-8, 8, 4001)[None, :, None]
    for outer in (-5.0, 0.0, 1.5):
        images, log_q = bend(np.array([[outer]]), normals)
        assert np.all(np.diff(images.ravel()) > 0)
        mass = np.trapezoid(np.exp(log_q.ravel()), images.ravel())
        assert mass == pytest.approx(np.sqrt(2 * np.pi), rel=1e-4)
