"""Row derivatives against closed forms and refits."""

import tracemalloc

import numpy as np
import pytest

import standfast as sf
from standfast.errors import InputError
from standfast.inference.estimates import estimate
from standfast.robustness import influence

REGRESSION = """
data { int N; int K; matrix[N, K] X; vector[N] y; }
parameters { vector[K] b; real<lower=0> sigma; }
model { y ~ normal(X * b, sigma); }"""


def regression(rows, columns):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, columns))
    y = x.sum(axis=1) + rng.standard_t(3, size=rows)
    solver = np.linalg.pinv(x)
    exact = solver * (y - x @ (solver @ y))
    return sf.Model.from_code(REGRESSION, {"N": rows, "K": columns, "X": x, "y": y}), exact


def derivatives(fit, of):
    table = sf.influence(fit, of)
    return table.derivative.to_numpy().reshape(table.quantity.nunique(), -1)


def test_a_normal_mean_matches_its_closed_form():
    y = np.array([1.0, -2.0, 0.5, 4.0])
    code = "data { vector[4] y; } parameters { real mu; } model { mu ~ normal(0, 2); y ~ normal(mu, 3); }"  # noqa: E501
    table = sf.influence(sf.fit(sf.Model.from_code(code, {"y": y})))
    precision = 1 / 4 + 4 / 9
    assert list(table.observation) == ["y[1]", "y[2]", "y[3]", "y[4]"]
    np.testing.assert_allclose(
        table.derivative, (y - y.sum() / 9 / precision) / 9 / precision, 1e-4
    )


def test_a_gamma_poisson_rate_matches_its_closed_form():
    y = np.array([0, 3, 1, 7, 2])
    code = """data { array[5] int y; } parameters { real<lower=0> rate; }
    model { rate ~ gamma(2, 1); y ~ poisson(rate); }"""
    table = sf.influence(sf.fit(sf.Model.from_code(code, {"y": y})))
    exact = (y - (2 + y.sum()) / 6) / 6
    assert (np.abs(table.derivative - exact) < 4 * table.mcse + 1e-3).all()
    np.testing.assert_allclose(table.derivative, exact, atol=0.02)


@pytest.mark.parametrize("linear_response", [True, False])
def test_a_flat_prior_regression_matches_least_squares(linear_response):
    from dataclasses import replace

    model, exact = regression(300, 6)
    fit = sf.fit(model)
    found = derivatives(fit if linear_response else replace(fit, response=None), "b")
    assert np.linalg.norm(found - exact) < 0.02 * np.linalg.norm(exact)


def test_a_row_whose_term_is_constant_gives_zero():
    code = """data { vector[4] x; vector[4] y; } parameters { real b; }
    model { b ~ normal(0, 1); y ~ normal(b * x, 1); }"""
    model = sf.Model.from_code(code, {"x": [1, 0, 2, -1], "y": [1, 5, 2, 0]})
    result = sf.audit(model, rows=True).result
    assert result["rows"][1] == {"quantity": "b", "observation": "y[2]", "derivative": 0, "mcse": 0}
    assert result["diagnostics"]["loo"]["reliable"]


LOGISTIC = """
data { vector[80] x; array[80] int y; vector[80] w; } parameters { real a; real b; }
model { a ~ normal(0, 3); b ~ normal(0, 3); %s }"""
HIERARCHY = """
data { vector[80] x; array[80] int g; vector[80] y; vector[80] w; }
parameters { real b; real<lower=0> tau; vector[10] z; }
model { b ~ normal(0, 3); tau ~ lognormal(0, 0.3); z ~ std_normal(); %s }"""


@pytest.mark.parametrize(
    ("code", "density", "of"),
    [
        (LOGISTIC, "bernoulli_logit_lpmf(y[n] | a + b * x[n])", "b"),
        (HIERARCHY, "normal_lpdf(y[n] | b * x[n] + tau * z[g[n]], 1)", "tau"),
    ],
    ids=["logistic", "hierarchical"],
)
def test_derivatives_match_refits_with_weights_written_by_hand(code, density, of):
    rng = np.random.default_rng(2)
    x, g = rng.normal(size=80), np.arange(80) % 10 + 1
    y = x + rng.normal(size=10)[g - 1] + rng.normal(size=80)
    data = {"x": x, "g": g, "y": 1 * (y > 0) if code is LOGISTIC else y, "w": np.ones(80)}
    plain = sf.Model.from_code(code % f"for (n in 1:80) target += {density};", data)
    found = derivatives(sf.fit(plain, of=of, effort=4), of)[0]
    weighted = plain.variant(code % f"for (n in 1:80) target += w[n] * {density};")
    step = 0.1 * np.sign(found)
    above, below = (
        estimate(sf.fit(weighted.variant(data={"w": 1 + side * step}), of=of, effort=16)).mean[0]
        for side in (1, -1)
    )
    assert found @ step == pytest.approx((above - below) / 2, rel=0.1)


def test_many_rows_are_right_without_holding_draws_by_rows():
    model, exact = regression(40_000, 3)
    fit = sf.fit(model, effort=4)
    sf.influence(sf.fit(regression(20, 1)[0]))
    tracemalloc.start()
    result = influence.row_findings(estimate(fit, "b"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    found = np.reshape([row["derivative"] for row in result.tables["rows"]], exact.shape)
    assert np.linalg.norm(found - exact) < 0.01 * np.linalg.norm(exact)
    assert peak < 8 * len(fit.sample) * 40_000 / 5


def test_a_table_past_the_limit_is_left_out_and_the_posterior_is_kept(monkeypatch):
    monkeypatch.setattr(influence, "MOST_DERIVATIVES", 50)
    audit = sf.audit(regression(20, 2)[0], rows=True)
    assert audit.rows.empty and len(audit.posterior) == 3
    assert "3 quantities for each of 20 rows" in audit.result["skipped"][-1]["reason"]
    with pytest.raises(InputError, match="--of"):
        sf.influence(audit.fit)


def test_a_program_without_rows_says_so():
    code = """data { vector[3] y; } parameters { real mu; }
    model { y ~ multi_normal(rep_vector(mu, 3), identity_matrix(3)); }"""
    fit = sf.fit(sf.Model.from_code(code, {"y": [1, 2, 3]}))
    result = sf.audit(fit, rows=True).result
    assert result["rows"] == [] == result["overturn"]
    assert any(row["line"] == 2 and "no rows" in row["reason"] for row in result["skipped"])
    with pytest.raises(InputError, match=r"line 2.*joint observation"):
        sf.influence(fit)


def test_arviz_compares_unedited_programs():
    from arviz_stats import compare

    model, _ = regression(60, 2)
    worse = model.variant(REGRESSION.replace("X * b", "X[:, 1] * b[1]").replace("model {", "model { b[2] ~ normal(0, 1);"))  # fmt: skip  # noqa: E501
    fits = {"worse": sf.fit(worse), "right": sf.fit(model)}
    table = compare({name: fit.to_arviz(log_likelihood=True) for name, fit in fits.items()})
    assert list(table.index) == ["right", "worse"]
