import csv
from collections import defaultdict

import numpy as np
import pytest
from scipy import integrate, stats

from standfast.robustness import risk
from standfast.studies.misspecification import data, linear, plan, safebayes, scores
from standfast.studies.misspecification.cell import run_cell


@pytest.fixture(scope="module")
def small():
    training, test = data.simulate("heteroskedastic", 30, 40, seed=3)
    return data.features(training.x, 3), training, data.features(test.x, 3), test


def posteriors(inputs, rows):
    exact = linear.exact(inputs, rows.y, rows.counts)
    vb = linear.variational(exact)
    return {"exact": exact, "vb": vb, "vb-diagonal": linear.diagonal(vb)}


@pytest.mark.parametrize(("noise", "share"), [("homoskedastic", 0), ("heteroskedastic", 0.5)])
def test_generators_have_one_variance_and_differ_at_the_origin(noise, share):
    training, test = data.simulate(noise, 40_000, 1000, seed=1)
    assert training.y.var() == pytest.approx(0.025, rel=0.04)
    assert np.mean((training.x == 0) & (training.y == 0)) == pytest.approx(share, abs=0.01)
    assert stats.kstest(training.x[training.x != 0], "uniform", (-1, 2)).pvalue > 0.001
    assert test.size == 1000
    assert np.count_nonzero(test.x == 0) == (share > 0)
    assert np.array_equal(data.simulate(noise, 25, 1000, seed=1)[0].y, training.y[:25])


def test_features_are_the_fourier_basis():
    x = np.array([-0.7, 0.0, 0.31])
    angles = np.pi * np.outer(x, np.arange(1, 51))
    expected = np.column_stack([np.full(3, 2**-0.5), np.cos(angles), np.sin(angles)])
    np.testing.assert_allclose(data.features(x), expected, atol=1e-13)


def test_merging_rows_leaves_the_posterior_as_it_is(small):
    inputs, training, *_ = small
    rows = data.merged(training)
    one, other = (
        linear.exact(inputs, training.y, training.counts),
        linear.exact(data.features(rows.x, 3), rows.y, rows.counts),
    )
    assert len(rows.x) < len(training.x)
    np.testing.assert_allclose(one.mean, other.mean)
    assert (one.shape, one.scale) == pytest.approx((other.shape, other.scale))


def test_vb_is_the_fixed_point_of_coordinate_ascent(small):
    inputs, training, *_ = small
    precision = np.eye(7) + inputs.T @ inputs
    mean, shape, scale = np.linalg.solve(precision, inputs.T @ training.y), 1 + (30 + 7) / 2, 1.0
    for _ in range(100):
        covariance = np.linalg.inv(precision) * scale / shape
        squares = np.sum((training.y - inputs @ mean) ** 2) + mean @ mean
        scale = 0.025 + (squares + np.trace(precision @ covariance)) / 2
    vb = posteriors(inputs, training)["vb"]
    assert (vb.shape, vb.scale) == pytest.approx((shape, scale))


@pytest.mark.parametrize("method", ["exact", "vb", "vb-diagonal"])
def test_closed_forms_equal_the_public_risks_of_draws(small, method):
    inputs, training, test_inputs, test = small
    posterior = posteriors(inputs, training)[method]
    weights, variances = linear.draw(posterior, 60_000, np.random.default_rng(1))
    predictions = weights @ test_inputs.T
    terms = stats.norm.logpdf(test.y, predictions, np.sqrt(variances)[:, None])
    best = stats.norm.logpdf(test.y, 0, np.sqrt(0.025))
    found = scores.scores(linear.predictive(posterior, test_inputs, test.y), test)
    counts = {"counts": test.counts}
    for name, value in {
        "log_risk": risk.log_risk(terms, **counts),
        "r_log_risk": risk.r_log_risk(terms, **counts),
        "concentration": risk.concentration(terms, **counts),
        "hypercompression": risk.hypercompression(terms, best, **counts),
    }.items():
        assert found[name] == pytest.approx(value, abs=0.01), name
    for measure in (risk.square_risk, risk.mean_square_risk):
        expected = measure(predictions, test.y, **counts)
        assert found[measure.__name__] == pytest.approx(expected, rel=0.005)
    expected = scores.l2_distance(weights, variances)
    assert linear.l2_distance(posterior) == pytest.approx(expected, rel=0.01)


def test_vb_log_loss_equals_adaptive_quadrature_even_for_an_outlier():
    posterior = linear.NormalInverseGamma(np.zeros(1), np.full((1, 1), 0.01), 64, 0.1, True)
    y = np.array([0.0, 0.3, 1.0])

    def density(log_variance, outcome):
        variance = np.exp(log_variance)
        likelihood = stats.norm.pdf(outcome, 0, np.sqrt(variance + 0.01 * 0.1 / 64))
        return likelihood * stats.invgamma.pdf(variance, 64, scale=0.1) * variance

    expected = [integrate.quad(density, -8, -3, (outcome,), epsabs=0)[0] for outcome in y]
    found = linear.predictive(posterior, np.ones((3, 1)), y).log_loss
    np.testing.assert_allclose(found, -np.log(expected), rtol=1e-7)


@pytest.mark.parametrize("rate", [1, 1 / 8])
def test_rank_one_updates_equal_a_refit_before_each_row(rate):
    rows, _ = data.simulate("heteroskedastic", 2 * safebayes.BLOCK + 7, 1, seed=2)
    inputs, expected = data.features(rows.x, 10), []
    for i in range(len(inputs)):
        posterior = linear.exact(inputs[:i], rows.y[:i], rows.counts[:i], rate)
        leverage = inputs[i] @ posterior.spread @ inputs[i]
        error = rows.y[i] - inputs[i] @ posterior.mean
        expected.append(linear.r_log_loss(error, leverage, posterior.shape, posterior.scale))
    np.testing.assert_allclose(safebayes.sequential_losses(inputs, rows.y, rate), expected)


def test_safebayes_slows_down_and_repairs_the_mean_under_the_wrong_model():
    found = defaultdict(list)
    for cell in plan.cells(plan.Options(methods=["exact", "safebayes"], sizes=[100], seeds=20)):
        found[cell["method"], cell["noise"]].append(run_cell({**cell, "pictured": False}))

    def typical(method, noise, name):
        return np.median([row[name] for row in found[method, noise]])

    wrong, right = (typical("safebayes", noise, "learning_rate") for noise in sorted(data.NOISES))
    assert wrong == 1 / 8
    assert right > wrong
    excess = [
        typical(m, "heteroskedastic", "mean_square_risk") - 0.025 for m in ("exact", "safebayes")
    ]
    assert excess[1] < excess[0] / 2


def test_metrics_agree_with_the_independent_reference(shared):
    seeds, found = 30, defaultdict(list)
    for cell in plan.cells(plan.Options(methods=["exact", "vb", "vb-diagonal"], seeds=seeds)):
        for metric, value in run_cell({**cell, "pictured": False}).items():
            found[cell["method"], cell["noise"], str(cell["n"]), metric].append(value)
    with open(shared / "references" / "linear_model.csv") as file:
        errors = [
            (
                np.mean(found[row["method"], row["noise"], row["n"], row["metric"]])
                - float(row["mean"])
            )
            / (float(row["sd"]) * np.sqrt(1 / seeds + 1 / 200))
            for row in csv.DictReader(file)
        ]
    assert len(errors) == 210
    assert np.abs(errors).max() < 3.7  # The largest of 210 normals exceeds this one time in 20.
    assert np.sqrt(np.mean(np.square(errors))) < 1.4
