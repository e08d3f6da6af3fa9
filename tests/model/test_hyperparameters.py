import numpy as np
import pytest

import standfast as sf
from standfast.model.hyperparameters import find_hyperparameters

DATA = {"N": 3, "y": [1, 2, 4], "x": [0, 1, 3], "u": [1, 1, 2], "v": [1, 2, 3], "m": 0.5, "k": 4}


def found(body, before="", declared="", hyper=()):
    code = f"""data {{ int N; vector[N] y; vector[N] x; vector[N] u; vector[N] v; real m; int k; }}
    transformed data {{ {before} }}
    parameters {{ real a; real<lower=0> s; vector[N] b; {declared} }}
    model {{ {body} y ~ normal(a + b .* x, s); }}"""
    return {
        h.label: h.value for h in find_hyperparameters(sf.Model.from_code(code, DATA), hyper)[0]
    }


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a ~ normal(-1, sqrt(4));", {"a ~ normal: mu": -1, "a ~ normal: sigma": 2}),
        ("a ~ student_t(k, m, s);", {"m": 0.5}),
        ("a ~ normal(mean(y), 2.5 * sd(y));", {"a ~ normal: sigma": 2.5}),
        ("a ~ normal(m, N / 2);", {"m": 0.5}),
        ("b ~ normal(a, v);", {"v[1]": 1, "v[2]": 2, "v[3]": 3}),
        ("b ~ normal(a * u, s / sqrt(1 - a^2));", {}),
        ("b ~ normal(a, 3 * s / x);", {"b ~ normal: sigma": 3}),
        (
            "s ~ exponential(1); s ~ exponential(2);",
            {"s ~ exponential: beta #1": 1, "s ~ exponential: beta #2": 2},
        ),
        ("s ~ normal(a, m) T[0, ];", {"m": 0.5}),
        (
            "b ~ normal(0, 1); vector[N] c = 2 + m * s * b; y ~ normal(c, 1);",
            {"c: location": 2, "m": 0.5},
        ),
        ("b ~ normal(0, 1); y ~ normal(2 + 3 * s * b, 1);", {"b: location": 2, "b: scale": 3}),
        ("(a - m) / s ~ std_normal();", {"m": 0.5}),
    ],
)
def test_what_is_found(body, expected):
    assert found(body) == expected


def test_a_number_in_transformed_data_has_its_variables_name():
    assert found("a ~ normal(m, width);", "real width = 2.5;") == {"width": 2.5, "m": 0.5}


def test_structural_bounds_are_left_out():
    declared = "real<lower=0, upper=1> p; real<lower=-1, upper=1> r; real<lower=0, upper=1 - p> q;"
    assert found("p ~ uniform(0, 1);", declared=declared + "real<lower=0, upper=7> t;") == {
        "t: upper": 7
    }


def test_hyper_adds_a_covariate():
    assert found("", hyper=["x"]) == {"x[1]": 0, "x[2]": 1, "x[3]": 3}


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ("z ~ std_normal(); b = m + s .* z;", "m[1] m[2] s[1] s[2]"),
        ("z ~ std_normal(); for (k in 1:K) b[k] = exp(m[k] + 2 * z[k]);", "m[1] m[2] b:"),
        ("b = z; target += -0.5 * dot_self((z - m) ./ s);", "m[1] m[2] s[1] s[2]"),
        ("b = z; z ~ normal(m, s); y ~ normal(0, s[1] + z[1]^2);", "m[1] m[2] s[1] s[2]"),
        ("z ~ std_normal(); b = z; vector[N] mu = X * z; y ~ normal(mu, 1);", ""),
    ],
)
def test_data_with_a_parameters_sizes_sets_its_prior(prior, expected):
    code = f"""data {{ int N, K; vector[N] y; matrix[N, K] X; vector[K] m; vector[K] s; }}
    parameters {{ vector[K] z; }} model {{ vector[K] b; {prior} y ~ normal(X * b, 1); }}"""
    data = {"N": 3, "K": 2, "y": [1, 2, 3], "X": np.ones((3, 2)), "m": [0, 1], "s": [1, 2]}
    hypers = find_hyperparameters(sf.Model.from_code(code, data))[0]
    assert {h.label.split()[0] for h in hypers} == set(expected.split())


def test_an_integer_in_a_prior_is_named():
    code = "data { int nu; } parameters { real b; } model { b ~ student_t(nu, 0, 2); }"
    (skipped,) = find_hyperparameters(sf.Model.from_code(code, {"nu": 3}))[1]
    assert skipped["reason"].startswith("nu is an integer")


def test_long_data_in_a_prior_is_named():
    code = """data { vector[500] m; } parameters { vector[500] b; }
    model { b ~ normal(m, 1); }"""
    hypers, (skipped,) = find_hyperparameters(sf.Model.from_code(code, {"m": np.zeros(500)}))
    assert len(hypers) == 1
    assert skipped["line"] == 2
    assert "--hyper" in skipped["reason"]
