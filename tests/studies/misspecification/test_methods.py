from collections import defaultdict

import numpy as np
import pytest
from scipy import stats

from standfast.inference.cmdstan import run_cmdstan
from standfast.studies.misspecification import (
    claims,
    data,
    linear,
    modes,
    plan,
    sampler,
    scores,
    variational,
)
from standfast.studies.misspecification.cell import run_cell
from standfast.studies.misspecification.job import Job
from standfast.studies.misspecification.models import Regression

EFFORT = plan.Effort(warmup=500, draws=4000, steps=20_000)


def job_for(regression, n, noise="heteroskedastic", effort=EFFORT, **choices):
    rows = data.merged(data.simulate(noise, n, 1, seed=1)[0])
    return Job(regression, rows, effort, np.random.default_rng(1), **choices)


def measured(job, draws):
    test = data.simulate("heteroskedastic", 1, 400, seed=1)[1]
    predictions = job.regression.predict(draws.weights, job.regression.inputs(test.x))
    return scores.scores(scores.from_draws(predictions, draws.variances, test.y), test)


def test_the_papers_network_has_2061_weights():
    job = job_for(Regression(plan.WIDTH), 5)
    assert job.regression.stan(job.inputs, job.rows).size - 1 == job.regression.size == 2061


@pytest.mark.parametrize("width", [0, 3])
@pytest.mark.parametrize("scaled", [0, 1])
def test_the_programs_are_the_papers_model_row_by_row(width, scaled):
    regression = Regression(width, frequencies=2)
    rows = data.simulate("heteroskedastic", 15, 1, seed=1)[0]
    few = data.merged(rows)
    model = regression.stan(regression.inputs(few.x), few, scaled=scaled, learning_rate=0.3)
    point = np.random.default_rng(1).normal(size=(1, model.size))
    log_variance, *weights = model.constrain(point)[0]
    sigma = np.exp(log_variance / 2)
    mean = regression.predict(np.array([weights]), regression.inputs(rows.x))[0]
    expected = (
        0.3 * stats.norm.logpdf(rows.y, mean, sigma).sum()
        + stats.norm.logpdf(weights, 0, sigma).sum()
        + stats.invgamma.logpdf(sigma**2, 1, scale=0.025)
    )
    jacobian = log_variance + len(weights) * np.log(sigma if scaled else np.sqrt(0.025))
    assert model.log_density(point)[0] == pytest.approx(expected + jacobian)


def test_the_networks_jacobian_equals_differences():
    regression, step = Regression(3, frequencies=2), 1e-7
    inputs = regression.inputs(np.linspace(-1, 1, 6))
    weights = np.random.default_rng(1).normal(size=regression.size)
    moved = regression.predict(weights + step * np.eye(regression.size), inputs)
    expected = (moved - regression.predict(weights[None], inputs)).T / step
    np.testing.assert_allclose(regression.jacobian(weights, inputs), expected, atol=1e-6)


@pytest.mark.parametrize("n", [25, 300])
def test_nuts_on_the_linear_model_is_the_exact_posterior(n):
    job = job_for(Regression(), n)
    draws, exact = sampler.nuts(job), linear.exact(job.inputs, job.rows.y, job.rows.counts)
    variance = stats.invgamma(exact.shape, scale=exact.scale)
    sds = np.sqrt(variance.mean() * np.diag(exact.spread))
    assert not draws.reasons
    assert stats.kstest(draws.variances, variance.cdf).statistic < 0.04
    assert np.abs((draws.weights.mean(axis=0) - exact.mean) / sds).max() < 0.08
    np.testing.assert_allclose(draws.weights.std(axis=0), sds, rtol=0.08)


def test_nuts_in_the_span_equals_nuts_on_all_of_the_networks_weights():
    job = job_for(Regression(2, frequencies=8), 12)
    model = job.regression.stan(job.inputs, job.rows, scaled=1)
    whole = run_cmdstan(model, "sample", 1, True, chains=1, iter_sampling=8000).parameters[0]
    draws, inputs = sampler.nuts(job), job.regression.inputs(np.linspace(-1, 1, 9))
    ours, theirs = (job.regression.predict(w, inputs) for w in (draws.weights, whole[:, 1:]))
    assert data.span(job.inputs, job.rows.counts)[0].shape[1] < job.inputs.shape[1] - 5
    assert np.log(draws.variances).mean() == pytest.approx(whole[:, 0].mean(), abs=0.04)
    assert np.abs((ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)).max() < 0.1
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.15)


def test_a_short_chain_is_marked():
    job = job_for(Regression(), 25, effort=plan.Effort(100, 50, 0))
    assert "move slowly" in " ".join(sampler.nuts(job).reasons)


def test_laplace_on_the_linear_model_is_its_closed_form():
    job = job_for(Regression(), 100)
    draws, exact = modes.laplace(job), linear.exact(job.inputs, job.rows.y, job.rows.counts)
    curvature = exact.shape + 101 / 2
    mode = exact.scale / curvature
    sds = np.sqrt(mode * np.diag(exact.spread))
    assert not draws.reasons
    assert np.log(draws.variances).mean() == pytest.approx(np.log(mode), abs=0.01)
    assert np.log(draws.variances).std() == pytest.approx(curvature**-0.5, rel=0.05)
    assert np.abs((draws.weights.mean(axis=0) - exact.mean) / sds).max() < 0.08
    np.testing.assert_allclose(draws.weights.std(axis=0), sds, rtol=0.06)


def test_mle_is_least_squares_and_says_when_there_is_none():
    job = job_for(Regression(), 400, "homoskedastic")
    draws, (weights, squares, *_) = modes.mle(job), np.linalg.lstsq(job.inputs, job.rows.y)
    assert not draws.reasons
    np.testing.assert_allclose(draws.weights[0], weights, atol=1e-6)
    assert draws.variances == pytest.approx(squares / 400)
    job = job_for(Regression(), 25)
    draws = modes.mle(job)
    assert "no maximum" in draws.reasons[0]
    assert np.isnan(measured(job, draws)["log_risk"])


@pytest.mark.parametrize("scaled", [False, True])
def test_the_structured_fit_equals_cmdstans_fullrank_on_a_narrow_network(scaled):
    effort = plan.Effort(0, 8000, 300_000)
    jobs = [
        job_for(Regression(2, frequencies=2), 60, effort=effort, scaled=scaled, structured=choice)
        for choice in (True, False)
    ]
    ours, theirs = map(variational.fullrank, jobs)
    assert not ours.reasons
    assert not theirs.reasons
    assert theirs.elbo - 0.2 < ours.elbo < theirs.elbo + 0.4
    assert ours.variances.mean() == pytest.approx(theirs.variances.mean(), rel=0.04)
    assert measured(jobs[0], ours) == pytest.approx(measured(jobs[1], theirs), abs=0.02)


def test_advi_that_stalls_on_the_ridge_of_sigma_is_marked():
    job = job_for(Regression(3, frequencies=10), 40)
    best = variational.structured(job)
    log_variances = np.log(best.variances)
    assert variational.rescaling_gain(job, best.weights, log_variances) < 0.05
    assert variational.rescaling_gain(job, 2 * best.weights, log_variances + np.log(4)) > 5
    stalled = variational.advi(job_for(Regression(plan.WIDTH), 25, effort=plan.Effort(0, 200, 400)))
    assert "Rescaling" in stalled.reasons[-1]


def test_the_papers_findings_at_100_rows():
    """The paper's network, with short chains. The `standard` profile measures these in full."""
    found, short = defaultdict(list), {"warmup": 150, "draws": 300, "steps": 20_000}
    for cell in plan.cells(plan.Options(models=["bnn"], sizes=[100], seeds=3)):
        first = (cell["seed"], cell["noise"]) == (1, "heteroskedastic")
        if first or cell["method"] == "nuts":
            found[cell["method"], cell["noise"]].append(run_cell({**cell, "effort": short}))

    def values(method, metric, noise="heteroskedastic"):
        return np.array([row[metric] for row in found[method, noise]])

    assert (values("nuts", "hypercompression") < 0).all()
    assert (values("nuts", "hypercompression", "homoskedastic") > 0).all()
    assert values("advi", "wiggle") < claims.FLAT
    assert min(values("laplace", "wiggle"), values("mle", "wiggle")) > claims.FLAT
    assert values("fullrank", "converged")
    assert values("fullrank", "elbo") > values("advi", "elbo")
