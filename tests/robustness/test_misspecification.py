"""The jackknife sd against sandwich standard errors, and leave-one-out against its closed form."""

import numpy as np
import pytest
from scipy import stats

import standfast as sf
from standfast.inference.estimates import estimate
from standfast.model.rows import find_rows
from standfast.robustness.loo import leave_one_out
from standfast.robustness.misspecification import jackknife_findings
from standfast.robustness.sharpen import row_derivatives

CODE = """data { int N; vector[N] x; vector[N] y; }
parameters { vector[2] b; real<lower=0> sigma; } model { y ~ normal(b[1] + b[2] * x, sigma); }"""


def scores(x, y):
    solver = np.linalg.pinv(design := np.column_stack([np.ones_like(x), x]))
    return solver * (y - design @ (solver @ y))


def check(x, y):
    model = sf.Model.from_code(CODE, {"N": len(x), "x": x, "y": y})
    estimates = estimate(sf.fit(model))
    rows = find_rows(model, estimates.fit.sample.points)
    return jackknife_findings(estimates, row_derivatives(estimates, rows))


@pytest.mark.parametrize("seed", range(3))
def test_heteroskedastic_noise_matches_the_sandwich_and_is_called_out(seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, 500))
    y = x + noise * np.abs(x)
    found = check(x, y)
    table = found.tables["jackknife"]
    sandwich = np.linalg.norm(scores(x, y), axis=1)
    np.testing.assert_allclose([row["jackknife_sd"] for row in table[:2]], sandwich, rtol=0.03)
    assert [row["too_sure"] for row in table[:2]] == [False, True]
    assert found.diagnostics["misspecification"]["too_sure"]


@pytest.mark.parametrize("size", [25, 200])
def test_a_right_model_is_left_alone_nine_times_in_ten(size):
    samples = np.random.default_rng(size).normal(size=(30, 2, size))
    alarms = [check(x, x + e).diagnostics["misspecification"]["too_sure"] for x, e in samples]
    assert sum(alarms) <= 3


def test_clustered_noise_matches_the_cluster_sandwich():
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(60), 8)
    x = rng.normal(size=60)[cluster]
    y = 3 + x + rng.normal(size=60)[cluster] + 0.5 * rng.normal(size=480)
    model = sf.Model.from_code(CODE, {"N": 480, "x": x, "y": y, "cluster": cluster})
    table = sf.audit(model, of="b", by="cluster").jackknife
    sandwich = np.linalg.norm(scores(x, y).reshape(2, 60, 8).sum(axis=2), axis=1)
    np.testing.assert_allclose(table.jackknife_sd, sandwich, rtol=0.03)
    assert table.too_sure.all()


@pytest.mark.parametrize("last", [1.0, 14.0], ids=["tame", "outlier"])
def test_leave_one_out_matches_a_normal_mean(last):
    y = np.r_[np.random.default_rng(1).normal(size=9), last]
    code = "data { vector[10] y; } parameters { real mu; } model { y ~ normal(mu, 1); }"
    fit = sf.fit(sf.Model.from_code(code, {"y": y}), effort=4)
    found = leave_one_out(fit, find_rows(fit.model, fit.sample.points))
    others = (y.sum() - y) / 9
    log_risk = -stats.norm.logpdf(y, others, np.sqrt(1 + 1 / 9)).mean()
    r_log_risk = -stats.norm.logpdf(y, others).mean() + 1 / 18
    assert found["reliable"]
    assert found["log_risk"] == pytest.approx(log_risk, rel=0.02)
    assert found["r_log_risk"] == pytest.approx(r_log_risk, rel=0.02)
    assert found["concentration"] == pytest.approx(r_log_risk - log_risk, rel=0.15)
