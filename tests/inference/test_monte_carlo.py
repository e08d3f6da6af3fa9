import numpy as np
import pytest
from arviz_stats.base import array_stats

import standfast as sf
from standfast.inference.checks import check_chains
from standfast.inference.moments import moments
from standfast.inference.sample import Sample
from standfast.inference.tails import pareto_k

SKEWED = "parameters { real<lower=0> x; real y; } model { x ~ gamma(3, 2); y ~ normal(x, 1); }"


@pytest.mark.parametrize("spread", [0.5, 1.5, 3])
def test_pareto_k_is_that_of_arviz(spread):
    logs = np.random.default_rng(0).normal(0, spread, (3, 2500))
    np.testing.assert_allclose(pareto_k(np.exp(logs).T), array_stats.psislw(-logs)[1], atol=0.02)


def test_chain_checks_are_those_of_arviz():
    draws = np.random.default_rng(0).normal(size=(4, 500)).cumsum(axis=1)
    check = check_chains(Sample.from_chains(draws[..., None]), {})
    assert check.diagnostics["r_hat"] == pytest.approx(array_stats.rhat(draws), rel=0.01)
    assert len(check.reasons) == 2


def test_the_error_of_a_chain_counts_its_autocorrelation():
    rng, errors = np.random.default_rng(0), []
    chain = np.zeros((4, 2000, 50))
    for step in range(2000):
        chain[:, step] = 0.8 * chain[:, step - 1] + 0.6 * rng.normal(size=(4, 50))
    sample = Sample.from_chains(chain)
    errors = sample.mcse(sample.points)
    assert errors.mean() == pytest.approx(np.sqrt(9 / 8000), rel=0.1)


def test_the_reported_error_is_the_spread_over_seeds():
    model = sf.Model.from_code(SKEWED)
    rows = np.array([sf.fit(model, seed=seed).summary()[["mean", "mcse"]] for seed in range(60)])
    scores = (rows[..., 0] - 1.5) / rows[..., 1]
    assert np.all(np.abs(scores.mean(axis=0)) < 0.5)
    assert np.all((scores.std(axis=0) > 0.3) & (scores.std(axis=0) < 1.3))


def test_the_same_seed_gives_the_same_numbers():
    first, again, other = (sf.fit(sf.Model.from_code(SKEWED), seed=s).summary() for s in (4, 4, 5))
    assert first.equals(again)
    assert not first.equals(other)


def test_effort_multiplies_the_draws():
    model = sf.Model.from_code(SKEWED)
    assert len(sf.fit(model, effort=8).sample) > 6 * 1024


def test_values_that_vary_only_by_rounding_are_constant():
    model = sf.Model.from_code(
        """parameters { corr_matrix[3] R; sum_to_zero_vector[3] z; real<lower=0> tiny; }
        model { R ~ lkj_corr(4); z ~ normal(0, 1); tiny ~ lognormal(-40, 0.1); }"""
    )
    table = sf.fit(model).summary(["R[3,3]", "sum(z)", "tiny"])
    assert table["sd"].tolist()[:2] == [0, 0]
    assert table.loc["tiny", "sd"] == pytest.approx(0.1 * np.exp(-40), rel=0.1, abs=0)


def test_heavy_tails_lose_only_the_moments_that_they_lack():
    rng = np.random.default_rng(1)
    values = np.column_stack([rng.standard_t(freedom, 16000) for freedom in (1, 6)])
    found = moments(Sample.independent(values), values)
    assert np.isnan([found.mean[0], found.sd[0]]).all()
    assert found.sd[1] == pytest.approx(np.sqrt(1.5), rel=0.05)


def test_nuts_answers_when_the_cheap_rungs_cannot():
    model = sf.Model.from_code("parameters { vector<lower=0>[80] x; } model { x ~ gamma(1, 2); }")
    fit = sf.fit(model)
    assert (fit.method, fit.trusted) == ("nuts", True)
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]], 0.5, rtol=0.15)
    assert not sf.fit(model, nuts=False).trusted
