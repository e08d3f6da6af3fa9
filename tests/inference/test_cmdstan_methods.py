import numpy as np
import pytest

import standfast as sf
from standfast.inference.laplace import gauss_newton_draws
from standfast.inference.optimize_stan import find_mode

METHODS = ["nuts", "advi", "fullrank", "laplace", "pathfinder"]
INDEPENDENT = {"Sigma": np.eye(2)}


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("method", ["nuts", "lrvb", "laplace", "fullrank", "pathfinder"])
def test_a_correlated_normal_is_recovered_and_trusted(general, method, seed):
    fit = sf.fit(general, method, seed)
    summary = fit.summary()
    assert fit.trusted, fit.reasons
    assert summary["mean"].to_numpy() == pytest.approx([0, 1], abs=0.12)
    assert summary["sd"].to_numpy() == pytest.approx([1, 1], abs=0.1)


def test_mean_field_shrinks_a_correlated_normal_and_is_not_trusted(general):
    fit = sf.fit(general, "advi")
    assert fit.summary()["sd"].to_numpy() == pytest.approx([np.sqrt(1 - 0.95**2)] * 2, abs=0.02)
    assert not fit.trusted
    assert "sd of x[1]" in fit.reasons[0]


def test_mean_field_is_trusted_where_it_is_right(general):
    assert sf.fit(general.variant(data=INDEPENDENT), "advi").trusted


def test_the_mean_of_a_lognormal_comes_from_advis_draws(general):
    fit = sf.fit(general.variant(data={**INDEPENDENT, "L": 1}), "advi")
    # CmdStan's first row has exp(0) = 1.
    assert fit.summary("w").loc["w[1]", "mean"] == pytest.approx(np.exp(0.5), abs=0.15)


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_repeats_its_draws(general, method):
    first, again, other = (sf.fit(general, method, seed).sample.points for seed in (5, 5, 6))
    assert np.array_equal(first, again)
    assert not np.array_equal(first[:10], other[:10])


@pytest.mark.parametrize("method", METHODS)
def test_a_stan_error_is_a_reason_with_the_users_line(general, method):
    fit = sf.fit(general.variant(data={"broken": 1}), method)
    assert not fit.trusted
    assert not len(fit.sample)
    assert "broken on purpose (in general.stan, line 25)" in fit.reasons[0]


@pytest.mark.parametrize("method", METHODS)
def test_an_improper_posterior_is_never_trusted(general, method):
    short = {"iter_warmup": 100, "iter_sampling": 100} if method == "nuts" else {}
    assert not sf.fit(general.variant(data={"flat": 1}), method, **short).trusted


def test_a_singular_hessian_is_reported(general):
    fit = sf.fit(general.variant(data={"flat": 1}), "laplace")
    assert "not positive definite" in fit.reasons[0]
    assert not len(fit.sample)


def test_laplace_is_not_trusted_on_a_skewed_posterior(general):
    skewed = general.variant(data={"S": 1, "counts": [0, 0, 9], "concentration": 0.5})
    assert not sf.fit(skewed, "laplace").trusted


def test_settings_reach_cmdstan_even_as_text(general):
    fit = sf.fit(general, "nuts", chains="2", iter_sampling=50.0, max_treedepth=2)
    assert fit.sampler_stats["tree_depth"].shape == (2, 50)
    assert fit.sampler_stats["tree_depth"].max() == 2
    assert not fit.trusted


@pytest.mark.parametrize("settings", [{"chains": 1}, {"metric": "unit_e", "thin": 2}, {}])
def test_chains_that_are_too_short_are_continued(general, settings):
    fit = sf.fit(general, "nuts", max_treedepth=2, **settings)
    assert fit.sampler_stats["lp"].shape[1] > 1000 / settings.get("thin", 1)
    assert fit.summary()["sd"].to_numpy() == pytest.approx([1, 1], abs=0.15)


@pytest.mark.parametrize(
    ("method", "settings", "words"),
    [
        ("nuts", {"adapt_detla": 0.9}, 'Did you mean "adapt_delta".*\nIt has: .*max_treedepth'),
        ("nuts", {"adapt_delta": 1.5}, "between 0 and 1"),
        ("nuts", {"chains": True}, "whole number"),
        ("nuts", {"iter_warmup": 0}, "cannot run NUTS with these settings"),
        ("advi", {"iter": 2.5}, "whole number"),
        ("advi", {"eta": float("nan")}, "positive number"),
        ("pathfinder", {"eta": 1}, "no setting"),
        ("laplace", {"jacobian": False}, "Jacobian"),
        ("laplace", {"prior_precision": 1.0}, "both settings"),
    ],
)
def test_a_bad_setting_is_refused(general, method, settings, words):
    with pytest.raises(sf.InputError, match=words):
        sf.fit(general, method, **settings)


def test_an_unchecked_approximation_is_not_trusted(general):
    assert not sf.fit(general, "laplace", check=False).trusted


def test_pathfinders_repeated_draws_count_once(general):
    sample = sf.fit(general, "pathfinder", num_single_draws=50).sample
    assert len(sample) <= 200
    assert sample.ess < len(sample)


@pytest.mark.parametrize(("jacobian", "mode"), [(True, 0.0), (False, -1.0)])
def test_the_mode_of_a_lognormal_depends_on_the_jacobian(general, jacobian, mode):
    found = find_mode(general.variant(data={"L": 1}), jacobian=jacobian)
    assert found.converged
    assert found.point == pytest.approx([0, 1, mode], abs=1e-3)


@pytest.mark.parametrize("algorithm", ["lbfgs", "newton"])
def test_the_cap_on_iterations_is_not_convergence(general, algorithm):
    model = general.variant(data={"S": 1})
    assert not find_mode(model, iter=1, algorithm=algorithm).converged
    assert find_mode(model, algorithm=algorithm).converged


def test_gauss_newton_is_exact_for_a_linear_mean(general):
    model = general.variant(data={**INDEPENDENT, "N": 3, "y": [1, 2, 3]})
    jacobian = np.array([[1.0, 0.0]] * 3)
    fit = sf.fit(model, "laplace", mean_function=lambda x: (jacobian, 1.0), prior_precision=1.0)
    assert fit.trusted
    assert fit.diagnostics["curvature"] == "gauss-newton"
    assert fit.summary()["mean"].to_numpy() == pytest.approx([1.5, 1], abs=0.05)
    assert fit.summary()["sd"].to_numpy() == pytest.approx([0.5, 1], rel=0.05)


@pytest.mark.parametrize("rows", [2, 9])
def test_gauss_newton_draws_have_the_inverse_curvature(rows):
    rng = np.random.default_rng(0)
    jacobian, noise = rng.normal(size=(rows, 5)), rng.uniform(1, 3, rows)
    prior = np.array([0.5, 1, 2, 4, np.inf])
    draws = gauss_newton_draws(np.arange(5.0), jacobian, noise, prior, 200_000, rng)
    precision = (np.diag(prior) + jacobian.T * noise @ jacobian)[:4, :4]
    assert np.cov(draws[:, :4].T) @ precision == pytest.approx(np.eye(4), abs=0.04)
    assert np.all(draws[:, 4] == 4)


def test_a_curvature_that_is_not_finite_is_a_reason(general):
    nan = np.full((1, 2), np.nan)
    fit = sf.fit(general, "laplace", mean_function=lambda x: (nan, 1.0), prior_precision=1.0)
    assert "not finite" in fit.reasons[0]
