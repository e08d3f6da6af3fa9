"""Derivatives against closed forms, and against differences of quadrature."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import standfast as sf
from standfast.inference.estimates import estimate
from standfast.inference.result import Fit
from standfast.inference.sample import Sample
from standfast.robustness import sensitivity
from standfast.robustness.prior import check_hyper, prior_findings
from standfast.studies.microcredit.model import demo_model

Y = np.array([1.2, 2.9, 0.4, 2.2, 1.8])
CONJUGATE = """
data { int N; vector[N] y; real m; real<lower=0> s; real<lower=0> sigma; }
parameters { real mu; }
model { mu ~ normal(m, s); y ~ normal(mu, sigma); }
"""
NONCENTRED = """
data { int N; vector[N] y; real m; real<lower=0> s; real<lower=0> sigma; }
parameters { real z; }
transformed parameters { real mu = m + s * z; }
model { z ~ std_normal(); y ~ normal(mu, sigma); }
"""


def findings(code, data=None, of=None, hyper=(), check=False, **settings):
    fit = sf.fit(sf.Model.from_code(code, data), of=of, **settings)
    return prior_findings(estimate(fit), hyper, check)


def table(code, data=None, of=None, **settings):
    found = findings(code, data, of, **settings)
    assert not found.reasons
    assert not found.skipped
    return {(row["quantity"], row["hyperparameter"]): row for row in found.tables["prior"]}


def assert_near(row, expected, share=0.01):
    assert abs(row["derivative"] - expected) <= 3.5 * row["mcse"] + share * abs(expected) + 1e-9


def slope(function, at, step=1e-4):
    return (function(at + step) - function(at - step)) / (2 * step)


def normal_data(m=0.5, s=0.7, sigma=1.0):
    return {"N": len(Y), "y": Y, "m": m, "s": s, "sigma": sigma}


def normal_posterior(m=0.5, s=0.7, sigma=1.0):
    precision = s**-2 + len(Y) / sigma**2
    return stats.norm((m / s**2 + Y.sum() / sigma**2) / precision, precision**-0.5)


@pytest.mark.parametrize("code", [CONJUGATE, NONCENTRED], ids=["centred", "non-centred"])
def test_linear_response_is_exact_on_a_conjugate_normal(code):
    rows = table(code, normal_data(), "mu", hyper=["sigma"])
    for name, value in {"m": 0.5, "s": 0.7, "sigma": 1.0}.items():
        row = rows["mu", name]
        exact = slope(lambda x, name=name: normal_posterior(**{name: x}).mean(), value)
        assert row["derivative"] == pytest.approx(exact, rel=1e-4)
        assert row["shift"] == pytest.approx(
            exact * row["step"] / normal_posterior().std(), rel=1e-3
        )
    assert rows["mu", "m"]["step"] == rows["mu", "s"]["step"] == pytest.approx(0.7)
    widening = slope(lambda s: normal_posterior(s=s).std(), 0.7)
    assert rows["mu", "s"]["sd_derivative"] == pytest.approx(widening, abs=0.05)


def test_a_conjugate_gamma_by_literals():
    code = "parameters { real<lower=0> r; }\nmodel {\n r ~ gamma(3, 2);\n {4, 2} ~ poisson(r); }"
    rows = table(code)
    assert_near(rows["r", "r ~ gamma: alpha"], 1 / 4)
    assert_near(rows["r", "r ~ gamma: beta"], -9 / 16)
    assert [(row["line"], row["value"], row["step"]) for row in rows.values()] == [
        (3, 3, 3),
        (3, 2, 2),
    ]


def exact_fit(model, points):
    return Fit(model, "draws", "stanli", Sample.independent(points))


def test_the_error_is_honest():
    model = sf.Model.from_code("parameters { real<lower=0> r; } model { r ~ gamma(9, 4); }")
    exact = np.log(np.random.default_rng(1).gamma(9, 1 / 4, size=(40, 1000, 1)))

    def typical_error(fits):
        rows = [prior_findings(estimate(fit)).tables["prior"][1] for fit in fits]
        return np.sqrt(np.mean([((row["derivative"] + 9 / 16) / row["mcse"]) ** 2 for row in rows]))

    assert 0.7 < typical_error(exact_fit(model, points) for points in exact) < 1.3
    assert typical_error(sf.fit(model, seed=seed) for seed in range(20)) < 1.3


@pytest.mark.parametrize(
    ("declared", "prior", "label"),
    [
        ("<lower=0, upper=U>", "", "U"),
        ("<lower=0, upper=U>", "t ~ uniform(0, U);", "U"),
        ("<lower=0, upper=2>", "t ~ uniform(0, 2);", "t ~ uniform: beta"),
        ("<lower=0, upper=2>", "t ~ uniform(0, U);", "U"),
        ("<lower=0, upper=2>", "target += uniform_lpdf(t | 0, 2.0);", "t ~ uniform: beta"),
        ("<lower=0, upper=twice>", "", "half"),
    ],
)
def test_a_bound_moves_with_its_uniform(declared, prior, label):
    code = f"""data {{ real U; real half; }} transformed data {{ real twice = 2 * half; }}
    parameters {{ real{declared} t; }} model {{ {prior} 1.5 ~ normal(t, 1); }}"""
    rows = table(code, {"U": 2, "half": 1})
    exact = slope(lambda upper: stats.truncnorm(-1.5, upper - 1.5, 1.5).mean(), 2)
    assert list(rows) == [("t", label)]
    assert_near(rows["t", label], exact * (2 if label == "half" else 1))
    assert rows["t", label]["mcse"] < 0.1 * exact * (2 if label == "half" else 1)


def test_a_pareto_minimum_and_a_truncation():
    code = """data { real a; real U; } parameters { real<lower=a> t; real<upper=U> u; }
    model { t ~ pareto(a, 9); u ~ normal(0, 1) T[, U]; }"""
    rows = table(code, {"a": 2, "U": 0.5})
    assert_near(rows["t", "a"], 9 / 8)
    assert_near(rows["u", "U"], slope(lambda u: stats.truncnorm(-np.inf, u).mean(), 0.5))
    assert_near(rows["u", "u ~ normal: mu"], stats.truncnorm(-np.inf, 0.5).var())


def test_a_wall_that_no_bound_declares_is_refitted():
    code = """data { real U; } parameters { real<lower=0> t; }
    model { t ~ uniform(0, U); 1.5 ~ normal(t, 1); }"""
    found = findings(code, {"U": 2}, effort=4)
    assert found.diagnostics["prior"]["ways"] == {"U": "refit"}
    exact = slope(lambda upper: stats.truncnorm(-1.5, upper - 1.5, 1.5).mean(), 2)
    assert_near(found.tables["prior"][0], exact, 0.05)


@pytest.mark.parametrize("upper", [10, 1000])
@pytest.mark.parametrize("declared", ["", "<lower=L, upper=U>"], ids=["wall", "bound"])
def test_the_end_of_a_wide_uniform_moves_a_narrow_posterior(declared, upper):
    code = f"""data {{ real L, U; }} parameters {{ real{declared} t; }}
    model {{ t ~ uniform(L, U); 0.1 ~ normal(t, 0.2); }}"""
    row = table(code, {"L": 0, "U": upper}, effort=4, check=True)["t", "L"]
    exact = slope(lambda lower: stats.truncnorm((lower - 0.1) / 0.2, np.inf, 0.1, 0.2).mean(), 0)
    assert_near(row, exact, 0.05)
    assert row["step"] < 1


def test_a_location_and_a_scale_in_one_array_each_step_by_the_scale():
    code = """data { matrix[2, 2] p; } parameters { vector[2] b; }
    model { for (k in 1:2) b[k] ~ normal(p[k, 1], p[k, 2]); 1 ~ normal(b, 1); }"""
    rows = table(code, {"p": [[0, 0.5], [30, 2]]})
    assert [rows["b[2]", f"p[2,{j}]"]["step"] for j in (1, 2)] == pytest.approx([2, 2], rel=0.01)


def test_a_noncentred_vector_under_strong_data_has_its_closed_form():
    code = """data { int N, K; matrix[N, K] X; vector[N] y; vector[K] m, s; }
    parameters { vector[K] z; } transformed parameters { vector[K] b = m + s .* z; }
    model { z ~ std_normal(); y ~ normal(X * b, 1); }"""
    x = np.random.default_rng(1).normal(size=(2000, 3))
    data = {"N": 2000, "K": 3, "X": x, "y": x @ [1, -9, 4], "m": np.zeros(3), "s": np.ones(3)}
    rows = table(code, data, "b")
    covariance = np.linalg.inv(x.T @ x + np.eye(3))
    mean = covariance @ x.T @ data["y"]
    assert_near(rows["b[2]", "m[2]"], covariance[1, 1])
    assert_near(rows["b[2]", "s[2]"], 2 * covariance[1, 1] * mean[1])
    assert abs(rows["b[2]", "s[2]"]["sd_derivative"]) < 0.05 * covariance[1, 1] ** 0.5


def test_a_jump_in_the_density_is_refitted():
    code = """functions { real stepped_lpdf(real x, real c) { return -x^2 / 2 - (x > c); } }
    parameters { real t; } model { t ~ stepped(1); }"""
    found = findings(code, effort=16)

    def mean(c):
        return (np.exp(-1) - 1) * stats.norm.pdf(c) / (stats.norm.cdf(c) + stats.norm.sf(c) / np.e)

    assert found.diagnostics["prior"]["ways"] == {"t ~ stepped: c": "refit"}
    assert_near(found.tables["prior"][0], slope(mean, 1), 0.05)


def test_bounds_that_depend_on_each_other_and_no_model_block():
    code = "data { real U; } parameters { real<lower=0, upper=U> a; real<lower=a, upper=U> b; }"
    found = findings(code, {"U": 3}, effort=4)
    assert not found.diagnostics["prior"]["ways"]
    for row, exact in zip(found.tables["prior"], (1 / 3, 2 / 3), strict=True):
        assert_near(row, exact)


def test_a_count_whose_random_numbers_slip():
    code = """data { real s; } parameters { real x; } model { x ~ normal(0, s); }
    generated quantities { real twice = 2 * s; int n = poisson_rng(exp(x + s)); }"""
    rows = table(code, {"s": 0.3}, ["twice", "n"], effort=4)
    assert_near(rows["twice", "s"], 2)
    assert_near(rows["n", "s"], slope(lambda s: np.exp(s + s**2 / 2), 0.3))


def test_a_far_bound_and_a_wide_noncentred_prior_are_quiet():
    bounded = "parameters { real<lower=0, upper=1000> t; } model { 5 ~ lognormal(log(t), 0.02); }"
    assert abs(table(bounded)["t", "t: upper"]["shift"]) < 1e-6
    rows = table(NONCENTRED, normal_data(s=1000), "exp(mu)")
    assert all(abs(row["shift"]) < 0.01 for row in rows.values())


@pytest.mark.parametrize("declared", ["cov_matrix[2]", "matrix[2, 2]"])
def test_the_halves_of_a_symmetric_matrix_move_together(declared):
    code = f"""data {{ {declared} P; }} parameters {{ vector[2] b; }}
    model {{ b ~ multi_normal_prec([0, 0]', P); [1, 3]' ~ normal(b, 1); }}"""
    rows = table(code, {"P": [[2, 0.5], [0.5, 1]]})
    exact = slope(lambda x: np.linalg.solve([[3, x], [x, 2]], [1, 3]), 0.5)
    assert [rows[f"b[{i}]", "P[1,2]"]["derivative"] for i in (1, 2)] == pytest.approx(exact, 1e-4)
    assert ("b[1]", "P[2,1]") not in rows


@pytest.mark.parametrize(
    ("before", "matrix"),
    [
        ("", "[[2, 0.5], [0.5, 1]]"),
        ("matrix[2, 2] P; P[1, 1] = 2; P[2, 2] = 1; P[1, 2] = 0.5; P[2, 1] = 0.5;", "P"),
    ],
)
def test_a_symmetric_matrix_of_literals(before, matrix):
    code = f"""transformed data {{ {before} }} parameters {{ vector[2] b; }}
    model {{ b ~ multi_normal_prec([0, 0]', {matrix}); [1, 3]' ~ normal(b, 1); }}"""
    (row,) = [row for row in table(code, of="b[1]").values() if row["value"] == 0.5]
    exact = slope(lambda x: np.linalg.solve([[3, x], [x, 2]], [1, 3])[0], 0.5)
    assert row["derivative"] == pytest.approx(exact, 1e-4)


def test_a_simplex_moves_along_its_constraint():
    code = """data { simplex[3] p; } parameters { simplex[3] w; }
    model { w ~ dirichlet(10 * p); {4, 1, 5} ~ multinomial(w); }"""
    rows = table(code, {"p": [0.2, 0.3, 0.5]})
    assert_near(rows["w[1]", "p[1]"], 10 / 20)
    assert_near(rows["w[3]", "p[1]"], -10 / 20 * 0.5 / 0.8)


def test_an_offset_and_a_multiplier_change_nothing():
    code = CONJUGATE.replace("real mu;", "real<offset=m, multiplier=3> mu;")
    rows = table(code, normal_data())
    assert rows["mu", "mu: multiplier"]["derivative"] == 0
    assert_near(rows["mu", "m"], slope(lambda m: normal_posterior(m=m).mean(), 0.5))


def test_the_direct_term_of_events_and_random_quantities():
    code = NONCENTRED + "generated quantities { real next = normal_rng(mu + m, sigma); }"
    rows = table(code, normal_data(), ["mu > 1.5", "mu > m + 1", "next"], effort=8)
    assert_near(rows["mu > 1.5", "m"], slope(lambda m: normal_posterior(m=m).sf(1.5), 0.5))
    assert_near(
        rows["mu > m + 1", "m"], slope(lambda m: normal_posterior(m=m).sf(m + 1), 0.5), 0.03
    )
    assert_near(rows["next", "m"], 1 + slope(lambda m: normal_posterior(m=m).mean(), 0.5))
    assert rows["mu > 1.5", "m"]["mcse"] < 0.05


@pytest.mark.parametrize(
    ("functions", "prior"),
    [
        (
            "real my_lpdf(real x, real m, real s) { return -square((x - m) / s) / 2 - log(s); }",
            "mu ~ my(0.5, 0.7);",
        ),
        ("real my_lpdf(real x) { return normal_lpdf(x | 0.5, 0.7); }", "mu ~ my();"),
        ("real my_lpdf(real x) { return normal_lpdf(x | 0.5, 0.7); }", "target += my_lpdf(mu);"),
        ("void my_lp(real x, real s) { x ~ normal(0.5, s); }", "my_lp(mu, 0.7);"),
        ("", "for (i in 1:1) { real w = 0.7; target += normal_lupdf(mu | 0.5, w); }"),
    ],
)
def test_priors_in_functions_and_loops(functions, prior):
    code = f"functions {{ {functions} }}" + CONJUGATE.replace("mu ~ normal(m, s);", prior)
    rows = {row["value"]: row for row in table(code, normal_data()).values()}
    assert sorted(rows) == [0.5, 0.7]
    assert_near(rows[0.5], slope(lambda m: normal_posterior(m=m).mean(), 0.5))
    assert_near(rows[0.7], slope(lambda s: normal_posterior(s=s).mean(), 0.7))
    assert [row["step"] for row in rows.values()] == pytest.approx([0.7, 0.7], rel=1e-3)


UNITS = """
functions { real my_lpdf(real x, real m, real s) { return -square((x - m) / s) / 2 - log(s); } }
data { vector[5] y; real m; real s; real rate; real U; real m2; real s2; matrix[2, 2] P; }
parameters { real mu; real<lower=0, upper=U> sigma; real c; vector[2] b; }
model {
  mu ~ normal(m, s); sigma ~ exponential(rate); c ~ my(m2, s2);
  b ~ multi_normal_prec(rep_vector(0, 2), P);
  y ~ normal(mu + c + b[1], sigma);
}"""


def test_shifts_do_not_depend_on_units():
    def rows(unit):
        data = {"y": Y, "m": 0, "s": 1, "U": 2, "m2": 0, "s2": 0.5}
        data = {name: value * unit for name, value in data.items()}
        return table(UNITS, {**data, "rate": 1 / unit, "P": np.eye(2) / unit**2}, effort=4)

    plain = rows(1)
    for scaled in map(rows, (1e5, 1e-3)):
        assert list(scaled) == list(plain)
        for key, row in plain.items():
            assert scaled[key]["shift"] == pytest.approx(row["shift"], abs=0.01, rel=0.02)


def test_reloading_agrees_with_the_gradient(monkeypatch):
    data = {"y": Y, "m": 0, "s": 1, "U": 2, "m2": 0, "s2": 0.5, "rate": 1, "P": np.eye(2)}
    fast = table(UNITS, data)
    monkeypatch.setattr(sensitivity._Job, "_scoring", None)
    for key, row in table(UNITS, data).items():
        assert row["step"] == pytest.approx(fast[key]["step"], rel=1e-3)
        assert row["derivative"] == pytest.approx(fast[key]["derivative"], abs=4 * row["mcse"])


def test_a_copy_that_stan_refuses_falls_back_to_reloading():
    code = CONJUGATE.replace(
        "parameters", "transformed data { real t = s * bernoulli_rng(1); }\nparameters"
    )
    found = findings(code.replace("normal(m, s)", "normal(m, t)"), normal_data())
    assert found.diagnostics["prior"]["ways"] == {"m": "reload", "s": "reload"}
    assert_near(found.tables["prior"][1], slope(lambda s: normal_posterior(s=s).mean(), 0.7))


def test_a_derivative_that_noise_hides_is_not_trusted():
    model = sf.Model.from_code(
        "parameters { vector<lower=0>[400] r; } model { r ~ gamma(20, 20); }"
    )
    draws = np.random.default_rng(1).gamma(20, 1 / 20, size=(1000, 400))
    found = prior_findings(estimate(exact_fit(model, np.log(draws)), "r[1]"))
    assert "do not pin down" in found.reasons[0]
    assert not any(row["reliable"] for row in found.tables["prior"])


def test_many_prior_dominated_coefficients_stay_quiet():
    code = "parameters { vector[150] b; } model { b ~ normal(0, 2); 3 ~ normal(b[1], 2); }"
    row = table(code, of="exp(b[1] / 4)")["exp(b[1] / 4)", "b ~ normal: sigma"]

    def mean(s):
        variance = 1 / (s**-2 + 1 / 4)
        return np.exp(3 / 4 * variance / 4 + variance / 32)

    assert_near(row, slope(mean, 2))
    assert row["mcse"] < 0.15 * slope(mean, 2)


def test_check_confirms_by_refits_and_catches_a_wrong_score(monkeypatch):
    found = findings(CONJUGATE, normal_data(), check=True)
    assert not found.reasons
    assert [row["confirmed"] for row in found.diagnostics["check"]] == [True, True]
    right = sensitivity.scores.Scores.score
    monkeypatch.setattr(sensitivity.scores.Scores, "score", lambda *args: 2 * right(*args))
    assert "Refits put the derivative" in findings(CONJUGATE, normal_data(), check=True).reasons[0]


@pytest.mark.parametrize(
    ("name", "words"),
    [("N", "not real-valued"), ("Sigma", 'mean "sigma"'), ("mu", "no real-valued")],
)
def test_a_bad_hyper_is_refused(name, words):
    with pytest.raises(sf.InputError, match=words):
        check_hyper(sf.Model.from_code(CONJUGATE, normal_data()), [name])


def test_lines_are_those_of_the_users_files(tmp_path):
    (tmp_path / "prior.stan").write_text("// a prior\nmu ~ normal(0, 1);\n")
    (tmp_path / "main.stan").write_text(
        "parameters { real mu; real nu; }\nmodel {\n#include prior.stan\nnu ~ normal(0, 2);\n}"
    )
    frame = sf.prior_sensitivity(sf.fit(sf.Model(tmp_path / "main.stan")), of="mu")
    assert list(frame.line) == [2, 2, 4, 4]
    assert list(frame.file.fillna("")) == ["prior.stan", "prior.stan", "", ""]


@pytest.mark.parametrize("prior_only", [0, 1])
def test_a_program_in_the_style_of_brms(prior_only):
    rng = np.random.default_rng(1)
    x, group = 5 + rng.normal(size=60), np.arange(60) % 6
    data = {
        "N": 60,
        "K": 2,
        "Kc": 1,
        "X": np.c_[np.ones(60), x],
        "grainsize": 1,
        "N_1": 6,
        "M_1": 1,
    }
    data |= {"Y": x + rng.normal(size=6)[group] + rng.normal(size=60), "J_1": group + 1}
    path = Path(__file__).parents[1] / "model" / "programs" / "brms_style.stan"
    fit = sf.fit(sf.Model(path, {**data, "prior_only": prior_only}), of="b")
    found = prior_findings(estimate(fit))
    rows = {row["hyperparameter"]: row for row in found.tables["prior"]}
    assert len(rows) == 11
    assert not found.skipped
    assert not found.diagnostics["prior"]["ways"]
    # For a normal prior's mean, the derivative is the ratio of the variances.
    assert_near(rows["b ~ normal: mu"], fit.summary().sd.iloc[0] ** 2 / 0.25, 0.05)


def test_the_demo_has_its_ten_derivatives(shared):
    reference = json.loads((shared / "references" / "microcredit.json").read_text())
    frame = sf.prior_sensitivity(sf.fit(demo_model(), of="tau")).set_index("hyperparameter")
    assert frame.value.to_dict() == reference["priors"]
    for name, row in frame.iterrows():
        expected = reference["derivative"]["tau"][name]
        error = np.hypot(row["mcse"], expected["mcse"])
        assert (
            abs(row["derivative"] - expected["value"]) <= 0.1 * abs(expected["value"]) + 3 * error
        )
