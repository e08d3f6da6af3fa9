import numpy as np
import pytest

from standfast.studies.misspecification import data, elbo, full_covariance
from standfast.studies.misspecification.models import Regression


def narrow(width, scaled, n=12):
    regression = Regression(width, frequencies=1)
    rows = data.merged(data.simulate("heteroskedastic", n, 1, seed=1)[0])
    inputs = regression.inputs(rows.x)
    problem = elbo.Problem(inputs, rows.y, rows.counts, width, 0, scaled)
    model = regression.stan(inputs, rows, scaled=int(scaled), weight_unit=1, log_variance_centre=0)
    return problem, model


@pytest.mark.parametrize(("width", "scaled"), [(1, False), (3, False), (3, True)])
def test_closed_form_equals_the_mean_of_stans_log_density(width, scaled):
    problem, model = narrow(width, scaled)
    rng = np.random.default_rng(1)
    mean = rng.normal(0, 0.4, problem.size)
    # Few factors, so that every pair of coordinates is strongly correlated.
    factors = rng.normal(0, 0.25, (problem.size, 3))
    covariance = factors @ factors.T + 0.03 * np.eye(problem.size)
    values = model.log_density(rng.multivariate_normal(mean, covariance, 200_000))
    found = elbo.expected_log_density(problem, mean, elbo.marginals(problem, covariance))
    assert found == pytest.approx(values.mean(), abs=4 * values.std() / np.sqrt(len(values)))


@pytest.mark.parametrize("scaled", [False, True])
def test_the_fit_is_stationary_for_stans_own_gradient(scaled):
    problem, model = narrow(3, scaled, n=30)
    rng = np.random.default_rng(1)
    normal = full_covariance.maximise(problem, rng)
    points = full_covariance.draw(normal, 100_000, rng)
    # In the fit's own standard units, E[gradient] = 0 and E[gradient z'] = -I.
    factor = np.tril(normal.factor)
    gradients = np.linalg.solve(factor, model.gradient(points)[1].T)
    standard = (points - normal.mean) @ factor
    assert normal.converged
    assert np.abs(gradients.mean(axis=1)).max() < 0.03
    assert np.abs(gradients @ standard / len(points) + np.eye(problem.size)).max() < 0.04


def test_the_span_gives_the_elbo_of_all_the_weights():
    regression = Regression(width=2, frequencies=6)
    rows = data.merged(data.simulate("heteroskedastic", 10, 1, seed=1)[0])
    inputs = regression.inputs(rows.x)
    basis, _ = data.span(inputs, rows.counts)
    unseen = 2 * (basis.shape[0] - basis.shape[1])
    whole, reduced = (
        full_covariance.maximise(
            elbo.Problem(x, rows.y, rows.counts, 2, count, False), np.random.default_rng(1)
        )
        for x, count in ((inputs, 0), (inputs @ basis, unseen))
    )
    assert unseen > 0
    assert reduced.elbo == pytest.approx(whole.elbo, abs=0.005)


def test_a_fit_that_is_cut_short_says_so():
    problem, _ = narrow(3, False)
    assert not full_covariance.maximise(problem, np.random.default_rng(1), iterations=3).converged
