"""A changed model has the gradients of the program that a user would have written."""

import numpy as np
import pytest

import standfast as sf
from standfast.model.changes import changed

HEAD = "data { real s; cov_matrix[2] S; vector[2] y; } parameters { real a; vector[3] b; %s } "
DATA = {"s": 2, "S": np.eye(2), "y": [1, 2]}


def model(body, more="", **data):
    code = HEAD % more + f"model {{ {body} y ~ multi_normal([a, sum(b)]', S); }}"
    return sf.Model.from_code(code, DATA | data)


def assert_same(one, other):
    points = np.random.default_rng(1).normal(size=(3, one.size))
    assert one.gradient(points)[1] == pytest.approx(other.gradient(points)[1])
    assert one.constrain(points) == pytest.approx(other.constrain(points))


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("a ~ normal(0, 1);", "a ~ cauchy(1, s)", "a ~ cauchy(1, s);"),
        ("", "a ~ std_normal()", "a ~ std_normal();"),
        ("a ~ normal(0, 1);", "a ~ normal: sigma = 3", "a ~ normal(0, 3);"),
        ("for (k in 1:3) b[k] ~ normal(0, k);", "b ~ cauchy(0, 1)", "b ~ cauchy(0, 1);"),
        ("for (k in 1:3) b[k] ~ normal(0, 1);", "b[k] ~ normal(k, 1)", "b ~ normal([1, 2, 3], 1);"),
        ("b ~ normal(0, s);", "b[2] ~ normal(1, 1)", "b ~ normal([0, 1, 0], [s, 1, s]);"),
        (
            "b[1] ~ normal(0, 1); b[2] ~ normal(0, 1);",
            "b[2] ~ normal(3, 1)",
            "b[1:2] ~ normal([0, 3], 1);",
        ),
        ("b[1] ~ normal(0, 1);", "b[2] ~ normal(3, 1)", "b[1:2] ~ normal([0, 3], 1);"),
        (
            "target += normal_lpdf(a | 0, 1) + normal_lpdf(b | 0, 1);",
            "a ~ cauchy(0, 1) // heavier; or is it?",
            "a ~ cauchy(0, 1); b ~ normal(0, 1);",
        ),
        (
            "target += normal_lpdf(b | a, 1) - 3 * normal_lccdf(-9 | a, 1);",
            "b ~ normal(a, 2)",
            "b ~ normal(a, 2);",
        ),
        (
            "target += log_mix(0.5, normal_lpdf(a | 0, 1), normal_lpdf(a | 0, 9));",
            "a ~ normal(0, 2)",
            "a ~ normal(0, 2);",
        ),
    ],
)
def test_statements(before, change, after):
    assert_same(changed(model(before), change), model(after))


@pytest.mark.parametrize(
    ("declared", "prior", "change", "now"),
    [
        ("real<lower=0, upper=9> t;", "uniform(0, 9)", "normal(0, 1)", "real<lower=0> t;"),
        ("real<lower=0, upper=9> t;", "normal(0, 5)", "normal(0, 1)", "real<lower=0, upper=9> t;"),
        ("real<lower=0> t;", "normal(0, 5)", "uniform(-3, 3)", "real<lower=0, upper=3> t;"),
        ("real t;", "normal(0, 5)", "gamma(2, 2)", "real<lower=0> t;"),
        ("real t, u;", "normal(0, 5)", "normal(0, 1) T[1, ]", "real<lower=1> t; real u;"),
    ],
)
def test_declared_bounds_follow_the_support(declared, prior, change, now):
    assert_same(
        changed(model(f"t ~ {prior};", declared), f"t ~ {change}"), model(f"t ~ {change};", now)
    )


@pytest.mark.parametrize(
    ("change", "data"),
    [
        ("s=3", {"s": 3}),
        ("S[2, 1] = 0.5", {"S": [[1, 0.5], [0.5, 1]]}),
        ("S[1,2] = 2; S[1,1] = 9", {"S": [[9, 2], [2, 1]]}),
        ("y = [3, sqrt(4)]", {"y": [3, 2]}),
    ],
)
def test_values(change, data):
    assert_same(changed(model("a ~ normal(0, s);"), change), model("a ~ normal(0, s);", **data))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("s = -1", "Scale parameter is -1"),
        ("a ~ normal(0, 0)", "Scale parameter is 0"),
        ("S[1,2] = 2", "not positive definite"),
        ("S = 2", r"shape \[2, 2\]"),
        ("s = nan", "not a finite number"),
        ("ss = 1", "Did you mean"),
        ("a = 1", "is a parameter"),
        ("y ~ normal(0, 1)", "is data"),
        ("t ~ normal(0, 1)", r"no prior on t itself. It has priors on: a, b, log\(t\)"),
        ("b[1] ~ normal(0, 1)", "all of b"),
        ("a ~ norml(0, 1)", "norml"),
        ("a ~ normal(0,", "not Stan"),
        ("wider", "Write a statement"),
        ("", "Write a statement"),
    ],
)
def test_bad_changes_are_refused(change, words):
    body = "a ~ normal(0, s); b ~ normal([1, 2, 3], 1); log(t) ~ normal(0, 1);"
    with pytest.raises(sf.InputError, match=words):
        changed(model(body, "real<lower=0> t;"), change)
