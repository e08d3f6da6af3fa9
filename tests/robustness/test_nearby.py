import numpy as np
import pytest

import standfast as sf
from standfast.inference.estimates import estimate
from standfast.robustness.nearby import refit_nearby


def test_it_follows_a_posterior_that_has_moved_by_many_sds():
    code = """data { int N; matrix[N, 2] X; vector[N] y; }
    parameters { vector[2] b; real<lower=0> s; } model { y ~ normal(X * b, s); }"""
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(3000, 2)) + 1, rng.normal(size=3000)
    kept = np.argsort(x[:, 0] * y)[300:]
    fit = sf.fit(sf.Model.from_code(code, {"N": 3000, "X": x, "y": y}), of="b")
    moved = refit_nearby(
        fit, fit.model.variant(data={"N": 2700, "X": x[kept], "y": y[kept]}), 1, fit.of
    )
    exact, squares = np.linalg.lstsq(x[kept], y[kept])[:2]
    sd = np.sqrt(np.diag(np.linalg.inv(x[kept].T @ x[kept])) * squares / 2700)
    found = estimate(moved)
    assert "rungs" not in moved.diagnostics
    assert abs(exact - estimate(fit).mean)[0] > 5 * sd[0]
    assert found.mean == pytest.approx(exact, abs=0.03 * sd[0])
    assert found.sd == pytest.approx(sd, rel=0.08)


def test_a_posterior_that_is_no_longer_normal_is_refitted_in_full():
    code = "data { real a; } parameters { real<lower=0> t; } model { t ~ gamma(a, 1); }"
    fit = sf.fit(sf.Model.from_code(code, {"a": 100}))
    moved = refit_nearby(fit, fit.model.variant(data={"a": 0.3}), 1, fit.of)
    assert "rungs" in moved.diagnostics
    assert estimate(moved).mean == pytest.approx([0.3], abs=0.05)
