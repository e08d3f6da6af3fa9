import numpy as np
import pytest

import standfast as sf

SHARED = """
data { int K; }
parameters {
  real<lower=0> s;
  array[2] vector<lower=-1, upper=s + 1>[K] a;
  matrix<offset=s, multiplier=2>[2, // rows
                                 K] m;
  array[2] simplex[K] p;
  cholesky_factor_corr[K] L;
}
transformed parameters { array[2] matrix[2, K] twice = {m, 2 * m}; }
model {
  if (s > 3) reject("too big");
  s ~ normal(0, 1);
}
generated quantities { real doubled = 2 * s; real noise = normal_rng(0, 1); }
"""
# stanli has no int_step on data.
REFUSED = """
data { real shift; real y; }
parameters { real theta; }
model {
  theta ~ normal(1, 2);
  y ~ normal(theta + int_step(shift), 1);
}
"""


@pytest.fixture(scope="module")
def engines():
    return [sf.Model.from_code(SHARED, {"K": 3}, engine=name) for name in ("stanli", "cmdstan")]


def test_both_engines_give_one_density(engines):
    stanli, cmdstan = engines
    assert (cmdstan.size, cmdstan.names) == (stanli.size, stanli.names)
    points = np.random.default_rng(0).normal(size=(100, stanli.size))
    points[7, 3] = np.nan
    for ours, theirs in zip(cmdstan.gradient(points), stanli.gradient(points), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)
    assert np.isinf(cmdstan.log_density(points)).sum() == 1 + np.sum(points[:, 0] > np.log(3))
    assert "too big (in model.stan, line 13)" in cmdstan.engine.rejection(np.full(stanli.size, 2.0))


def test_both_engines_give_one_transform(engines):
    stanli, cmdstan = engines
    points = np.random.default_rng(0).uniform(-1, 1, size=(400, stanli.size))
    values = cmdstan.constrain(points, derived=True)
    np.testing.assert_allclose(values[:, :-1], stanli.constrain(points, True)[:, :-1], atol=1e-12)
    assert values[:, -1].std() == pytest.approx(1, abs=0.15)
    np.testing.assert_allclose(cmdstan.unconstrain(cmdstan.constrain(points)), points, atol=1e-10)
    with pytest.raises(sf.InputError, match="outside its declared constraint"):
        cmdstan.unconstrain(-cmdstan.constrain(points))


def test_types_that_only_cmdstan_has():
    model = sf.Model.from_code("""
    parameters {
      array[2] tuple(real<lower=0>, vector[2]) t;
      complex z;
      array[2] vector[2] v;
      row_stochastic_matrix[2, 3] q;
    }
    model {
      for (i in 1:2) { t[i].1 ~ gamma(20, i); t[i].2 ~ normal([0, 5]', 1); }
      for (i in 1:2) v[i] ~ std_normal();
      get_real(z) ~ normal(-3, 1);
      get_imag(z) ~ normal(3, 1);
    }""")
    assert model.engine.name == "cmdstan"
    points = np.random.default_rng(0).normal(size=(5, model.size))
    np.testing.assert_allclose(model.unconstrain(model.constrain(points)), points, atol=1e-10)
    fit = sf.fit(model)
    means = fit.summary()["mean"][["t[1].1", "t[2].1", "t[2].2[2]", "z.imag", "q[2,1]"]]
    assert means.to_numpy() == pytest.approx([20, 10, 5, 3, 1 / 3], rel=0.05)
    assert fit.to_arviz().posterior["t.2"].shape[2:] == (2, 2)


def test_auto_says_that_it_uses_cmdstan_and_finds_the_priors_that_matter():
    audit = sf.audit(sf.Model.from_code(REFUSED, {"shift": 2.0, "y": 5.0}))
    result = audit.result
    assert (result["engine"], result["method"], result["trusted"]) == ("cmdstan", "nuts", True)
    assert "int_step" in result["diagnostics"]["notes"][0]
    # The posterior mean is (m / s² + 4) / (1 / s² + 1).
    assert result["posterior"][0]["mean"] == pytest.approx(3.4, abs=0.1)
    exact = {"theta ~ normal: mu": 0.2, "theta ~ normal: sigma": 0.48}
    found = {row["hyperparameter"]: row for row in result["prior"]}
    for name, derivative in exact.items():
        assert abs(found[name]["derivative"] - derivative) < 4 * found[name]["mcse"] + 0.005


def test_a_comparison_survives_the_methods_that_need_stanli():
    model = sf.Model.from_code(REFUSED, {"shift": 2.0, "y": 5.0})
    table = sf.compare(model, methods=["lrvb", "laplace"]).methods.set_index("method")
    assert table.loc["nuts", "trusted"]
    assert "int_step" in table.loc["lrvb", "reasons"][0]
    assert table.loc["laplace", "sd_ratio"] == pytest.approx(1, abs=0.1)
