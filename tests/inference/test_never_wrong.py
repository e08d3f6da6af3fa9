"""Each awkward posterior ends with a right answer, or with its cause and no trust."""

import numpy as np
import pytest

import standfast as sf

SEEDS = [1, 2, 3]


def fitted(code, data=None, **options):
    return sf.fit(sf.Model.from_code(code, data), **options)


def assert_right_or_distrusted(fit, truth):
    if fit.trusted:
        assert_right(fit, truth)
    else:
        assert fit.reasons


def assert_right(fit, truth):
    assert fit.trusted, fit.reasons
    table = fit.summary()
    for name, (mean, sd) in truth.items():
        assert table.loc[name, "mean"] == pytest.approx(mean, abs=0.15 * sd)
        assert table.loc[name, "sd"] == pytest.approx(sd, rel=0.15)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("left", "right", "share"),
    [(-10, 10, 0.5), (-3, 3, 0.3), (0, 20, 0.5), (0, 100, 0.9), (30, 45, 0.5), (-1, 7, 0.97)],
)
def test_two_modes(left, right, share, seed):
    fit = fitted(
        f"""parameters {{ real x; real y; }}
        model {{
          target += log_mix({share}, normal_lpdf(x | {left}, 1), normal_lpdf(x | {right}, 1));
          y ~ std_normal();
        }}""",
        seed=seed,
    )
    mean = share * left + (1 - share) * right
    sd = np.sqrt(1 + share * (1 - share) * (right - left) ** 2)
    assert_right_or_distrusted(fit, {"x": (mean, sd)})


@pytest.mark.parametrize("size", [1, 60])
def test_mirrored_modes_are_found_among_many_parameters(size):
    fit = fitted(
        f"""parameters {{ real x; vector[{size}] y; }}
        model {{ target += normal_lpdf(25 | square(x), 1); y ~ std_normal(); }}"""
    )
    assert not fit.trusted


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("size", [1, 9, 50])
def test_funnel(size, seed):
    code = f"""parameters {{ real y; vector[{size}] x; }}
        model {{ y ~ normal(0, 3); x ~ normal(0, exp(y / 2)); }}"""
    assert_right(fitted(code, seed=seed, of="y"), {"y": (0, 3)})
    assert_right_or_distrusted(fitted(code, seed=seed), {"x[1]": (0, np.exp(9 / 4))})


@pytest.mark.parametrize(
    "code",
    [
        "parameters { real x; } model { }",
        "parameters { real x; real y; } model { y ~ std_normal(); }",
        "parameters { real<lower=0> x; } model { }",
        "parameters { real x; } model { 1 ~ bernoulli_logit(x); }",
        "parameters { real x; } model { target += log(0.001 + exp(-square(x) / 2)); }",
        "parameters { real x; } model { target += -log1p(abs(x)); }",
        """parameters { real<lower=0> tau; vector[3] z; }
        model { target += -log(tau); z ~ std_normal(); [3, -4, 5]' ~ normal(tau * z, 1); }""",
    ],
)
def test_an_improper_posterior_is_not_trusted(code):
    assert not fitted(code).trusted


@pytest.mark.parametrize("extra", [0, 60])
def test_an_unidentified_sum_is_named(extra):
    fit = fitted(
        f"""parameters {{ real a; real b; vector[{extra}] c; }}
        model {{ [1, 2, 4]' ~ normal(a + b, 1); c ~ std_normal(); }}"""
    )
    assert not fit.trusted
    if not extra:
        assert "a and b" in fit.reasons[0]
        assert fit.summary()["mean"].isna().all()


def test_a_sum_that_only_wide_priors_identify():
    fit = fitted(
        """parameters { real a; real b; }
        model { a ~ normal(0, 1000); b ~ normal(0, 1000); 2 ~ normal(a + b, 0.1); }"""
    )
    assert_right(fit, {"a": (1, 1000 / np.sqrt(2))})


@pytest.mark.parametrize("seed", range(1, 9))
@pytest.mark.parametrize("centre", [0, 1, 2])
def test_a_ratio_without_a_mean_keeps_its_quantiles(centre, seed):
    fit = fitted(
        f"parameters {{ real a; real b; }} model {{ a ~ normal(1, 1); b ~ normal({centre}, 1); }}",
        of=["a / b", "a"],
        seed=seed,
    )
    table = fit.summary()
    assert table.loc["a / b", ["mean", "sd", "mcse"]].isna().all()
    assert "a / b" in fit.reasons[0]
    a, b = np.random.default_rng(0).normal([[1], [centre]], 1, (2, 400_000))
    assert table.loc["a / b", "median"] == pytest.approx(np.median(a / b), abs=0.1)
    assert table.loc["a", "mean"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cauchy_parameter_has_no_trusted_mean(seed):
    assert not fitted("parameters { real x; } model { x ~ cauchy(0, 1); }", seed=seed).trusted


@pytest.mark.parametrize(
    ("declaration", "statement", "truth"),
    [
        ("real x", "target += -0.5 * log(abs(x)) - square(x) / 2", (0, np.sqrt(0.5))),
        ("real x", "target += 2 * log(abs(x)) - square(x - 6) / 2", (234 / 37, 0.9752)),
        ("real<lower=0> x", "x ~ gamma(0.5, 1)", (0.5, np.sqrt(0.5))),
        ("real<lower=0, upper=1> x", "x ~ beta(0.5, 0.5)", (0.5, np.sqrt(0.125))),
        ("real x", "x ~ double_exponential(0, 1)", (0, np.sqrt(2))),
        ("real x", "x ~ gamma(20, 2)", (10, np.sqrt(5))),
        ("real x", "x ~ student_t(8, 3, 1)", (3, np.sqrt(8 / 6))),
    ],
)
def test_densities_that_are_infinite_or_kinked_at_the_origin(declaration, statement, truth):
    assert_right(fitted(f"parameters {{ {declaration}; }} model {{ {statement}; }}"), {"x": truth})


def test_a_support_that_is_not_declared():
    fit = fitted("parameters { real x; } model { x ~ uniform(0, 1); }")
    assert_right_or_distrusted(fit, {"x": (0.5, np.sqrt(1 / 12))})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_banana(seed):
    fit = fitted(
        "parameters { real x; real y; } model { x ~ std_normal(); y ~ normal(square(x), 0.3); }",
        seed=seed,
    )
    assert_right_or_distrusted(fit, {"x": (0, 1), "y": (1, np.sqrt(2.09))})


def test_a_quantity_that_stan_cannot_compute_is_named():
    fit = fitted("parameters { real x; } model { x ~ std_normal(); }", of="log(x)")
    assert "no finite value of log(x)" in fit.reasons[0]
    assert fit.summary()["median"].isna().all()


def test_a_density_that_is_nowhere_finite_gives_stans_words():
    with pytest.raises(sf.InputError, match="Scale parameter is -1"):
        fitted("parameters { real x; } model { x ~ normal(0, -1); }")


@pytest.mark.parametrize("seed", range(8))
def test_the_neck_of_a_funnel_is_not_taken_for_a_flat_direction(seed):
    fit = fitted(
        """parameters { real mu; real<lower=0> tau; vector[8] theta; }
        model { mu ~ normal(0, 5); tau ~ normal(0, 10); theta ~ normal(mu, tau); }""",
        seed=seed,
    )
    assert_right(fit, {"mu": (0, 5), "tau": (7.979, 6.028), "theta[1]": (0, np.sqrt(125))})
