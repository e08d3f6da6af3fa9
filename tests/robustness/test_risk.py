import numpy as np
import pytest
from scipy.stats import norm

from standfast.errors import InputError
from standfast.robustness import risk

OUTCOMES = np.array([-1.0, 0.2, 0.5, 2.0])
MEAN, SD = 0.3, 0.7


@pytest.fixture(scope="module")
def location():
    """Quantiles of theta ~ normal(MEAN, SD), in the model y ~ normal(theta, 1)."""
    theta = norm.ppf((np.arange(20_000) + 0.5) / 20_000, MEAN, SD)
    return np.repeat(theta[:, None], len(OUTCOMES), axis=1)


def test_risks_match_the_normal_closed_forms(location):
    log_likelihood = norm.logpdf(OUTCOMES, location)
    bias = np.mean((OUTCOMES - MEAN) ** 2)
    log_risk = -norm.logpdf(OUTCOMES, MEAN, np.hypot(1, SD)).mean()
    r_log_risk = (np.log(2 * np.pi) + bias + SD**2) / 2
    best = norm.logpdf(OUTCOMES)

    def near(value):
        return pytest.approx(value, abs=1e-4)

    assert risk.log_risk(log_likelihood) == near(log_risk)
    assert risk.r_log_risk(log_likelihood) == near(r_log_risk)
    assert risk.concentration(log_likelihood) == near(r_log_risk - log_risk)
    assert risk.hypercompression(log_likelihood, best) == near(log_risk + best.mean())
    assert risk.square_risk(location, OUTCOMES) == near(bias + SD**2)
    assert risk.mean_square_risk(location, OUTCOMES) == near(bias)
    assert risk.l2_distance(location[:, :2], [0, 1]) == near(MEAN**2 + 0.49 + 2 * SD**2)


def test_log_risk_survives_likelihoods_that_underflow():
    assert risk.log_risk([[-5000.0], [-5000.0 + np.log(3)]]) == pytest.approx(5000 - np.log(2))


def test_weights_and_counts_equal_repeated_draws_and_rows():
    values = np.random.default_rng(1).normal(size=(3, 2))
    repeated = values[[0, 1, 1, 2, 2, 2]][:, [0, 1, 1]]
    weights, counts = np.log([1, 2, 3]) + 900, [1, 2]
    for measure in (risk.log_risk, risk.r_log_risk, risk.concentration):
        assert measure(values, weights, counts) == pytest.approx(measure(repeated))
    for measure in (risk.square_risk, risk.mean_square_risk):
        expected = measure(repeated, [1, 2, 2])
        assert measure(values, [1, 2], weights, counts) == pytest.approx(expected)


def test_each_row_may_have_its_own_weights_and_weight_zero_hides_an_infinity():
    log_likelihood = [[-1.0, -np.inf], [-np.inf, -2.0]]
    log_weights = [[0, -np.inf], [-np.inf, 0]]
    assert risk.r_log_losses(log_likelihood, log_weights) == pytest.approx([1, 2])
    assert risk.log_losses(log_likelihood, log_weights) == pytest.approx([1, 2])


@pytest.mark.parametrize(
    "call",
    [
        lambda: risk.log_risk(np.zeros((4, 10, 3))),
        lambda: risk.log_risk(np.zeros((10, 3)), np.zeros(3)),
        lambda: risk.square_risk(np.zeros((10, 3)), np.zeros((10, 1))),
    ],
)
def test_wrong_shapes_are_refused(call):
    with pytest.raises(InputError, match="shape"):
        call()
