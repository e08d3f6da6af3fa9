import numpy as np
import pytest

import standfast as sf
from standfast.inference.estimates import estimate
from standfast.inference.result import Fit
from standfast.inference.sample import Sample
from standfast.robustness.power import power_findings
from standfast.robustness.prior import prior_findings

NORMAL = """
data { real m; real s; real y; real sigma; } parameters { real mu; }
model { mu ~ normal(m, s); y ~ normal(mu, sigma); }"""
SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [4, 3, 4, 3, 3, 3, 3, 5]}
CENTRED = """
data { vector[8] y; vector[8] sigma; } parameters { real mu; real<lower=0> tau; vector[8] theta; }
model { mu ~ normal(0, 4); tau ~ normal(0, 5);
  theta ~ normal(mu, tau); y ~ normal(theta, sigma); }"""
NONCENTRED = """
data { vector[8] y; vector[8] sigma; } parameters { real mu; real<lower=0> tau; vector[8] z; }
model { mu ~ normal(0, 4); tau ~ normal(0, 5);
  z ~ normal(0, 1); y ~ normal(mu + tau * z, sigma); }"""


def power(code, data=None, of=None, **settings):
    fit = sf.fit(sf.Model.from_code(code, data), **settings)
    return sf.power_sensitivity(fit, of).set_index(["quantity", "component"])


@pytest.mark.parametrize(
    "model",
    [
        "mu ~ normal(m, s); y ~ normal(mu, sigma);",
        "target += normal_lpdf(y | mu, sigma) + normal_lpdf(mu | m, s);",
        "for (i in 1:1) { mu ~ normal(m, s); y - mu ~ normal(0, sigma); }",
        "if (s > 0) mu ~ normal(m, s) T[-90, ]; else mu ~ normal(m, s); y ~ normal(mu, sigma);",
        "real lp = 0; lp -= -normal_lpdf(mu | m, s); y ~ normal(mu, sigma); target += lp;",
    ],
)
def test_closed_form(model):
    code = NORMAL[: NORMAL.index("model")] + f"model {{ {model} }}"
    rows = power(code, {"m": 1, "s": 2, "y": 4, "sigma": 1})
    # The mean is (a m / 4 + b y) / (a / 4 + b) at powers a and b.
    exact = (1 - 4) / 4 / 1.25**2
    assert rows.derivative["mu", "prior"] == pytest.approx(exact, rel=1e-4)
    assert rows.derivative["mu", "likelihood"] == pytest.approx(-exact, rel=1e-4)


def test_the_jacobian_is_not_scaled():
    rows = power(
        "parameters { real<lower=0> r; } model { r ~ gamma(3, 2); 6 ~ poisson(r); }", effort=8
    )
    # The mean is (2 a + 6 b + 1) / (2 a + b).
    for component, exact in {
        "prior": (6 - 18) / 9,
        "r ~ gamma": (6 - 18) / 9,
        "likelihood": 1,
    }.items():
        row = rows.loc["r", component]
        assert row.derivative == pytest.approx(exact, abs=3.5 * row.mcse)


@pytest.mark.parametrize(
    ("data", "diagnosis"),
    [
        ({"m": 0, "s": 1, "y": 5, "sigma": 1}, "conflict"),
        ({"m": 0, "s": 1, "y": 0.5, "sigma": 10}, "prior dominates"),
        ({"m": 0, "s": 30, "y": 5, "sigma": 1}, None),
    ],
)
def test_diagnosis(data, diagnosis):
    fit = sf.fit(sf.Model.from_code(NORMAL, data))
    assert power_findings(estimate(fit)).tables["power"][0]["diagnosis"] == diagnosis


def test_centred_and_noncentred_agree():
    one, other = (power(code, SCHOOLS, ["mu", "tau"], effort=4) for code in (CENTRED, NONCENTRED))
    assert list(one.index) == list(other.index)
    assert (abs(one.derivative - other.derivative) < 4 * np.hypot(one.mcse, other.mcse)).all()
    assert abs(one.derivative["mu", "prior"]) > 10 * one.mcse["mu", "prior"]


def test_agrees_with_arviz_on_a_program_instrumented_by_hand():
    from arviz_base import from_dict
    from arviz_stats import psense

    by_hand = """generated quantities {
      real lprior = normal_lpdf(mu | 0, 4) + normal_lpdf(tau | 0, 5);
      real log_lik = normal_lpdf(y | theta, sigma); }"""
    model = sf.Model.from_code(CENTRED + by_hand, SCHOOLS)
    sample = sf.fit(model, effort=4).sample
    points = sample.points[sample.resample(4000, np.random.default_rng(1))]
    values = dict(zip(model.names, model.constrain(points, derived=True).T[:, None], strict=True))
    tree = from_dict(
        {
            "posterior": {name: values[name] for name in ("mu", "tau")},
            "log_prior": {"lprior": values["lprior"]},
            "log_likelihood": {"log_lik": values["log_lik"]},
        }
    )
    fit = Fit(sf.Model.from_code(CENTRED, SCHOOLS), "draws", "stanli", Sample.independent(points))
    ours = sf.power_sensitivity(fit, ["mu", "tau"]).set_index(["quantity", "component"])
    for component in ("prior", "likelihood"):
        theirs = psense(tree, group=component)
        for name in ("mu", "tau"):
            assert ours.sensitivity[name, component] == pytest.approx(float(theirs[name]), rel=0.03)


def test_a_term_that_may_be_a_jacobian_is_named():
    code = """parameters { real<lower=0> s; } model {
      log(s) ~ normal(0, 1);
      target += -log(s);
      1 ~ normal(0, s); }"""
    (skipped,) = prior_findings(estimate(sf.fit(sf.Model.from_code(code)))).skipped
    assert skipped["line"] == 3
    assert "-log(s)" in skipped["reason"]


def test_a_sensitivity_does_not_depend_on_the_number_of_parameters():
    """Of many alike and independent coefficients, each is as sensitive as one alone."""
    code = """data { int K; } parameters { vector[K] b; }
    model { b ~ normal(0, 1); rep_vector(0, K) ~ normal(b, 1); }"""
    found = []
    for count in (1, 12):
        fit = sf.fit(sf.Model.from_code(code, {"K": count}), effort=16)
        found.append(sf.power_sensitivity(fit).groupby("component").sensitivity.mean().dropna())
    assert found[1].tolist() == pytest.approx(found[0].tolist(), rel=0.25)
