"""The closed forms, against draws from the family and the Stan program's own density."""

import numpy as np
import pytest
from scipy import stats

from standfast.studies.microcredit import kl
from standfast.studies.microcredit.model import PRIORS, embedded_arms, microcredit_model
from standfast.studies.microcredit.variational import fit_variational

ARMS = embedded_arms()
DRAWS = 20_000


def matrix(entries, index):
    top, corner, bottom = (entry[index] for entry in entries)
    return np.array([[top, corner], [corner, bottom]])


def draw(free, rng):
    """Return draws of the normals (S, K + 1, 2), the precisions and C, and the entropy."""
    q = kl.unpack(free)
    normals = [
        stats.multivariate_normal([q.mean[0][k], q.mean[1][k]], matrix(q.covariance, k))
        for k in range(8)
    ]
    gamma = stats.gamma(q.shape, scale=np.exp(-q.log_rate))
    wishart = stats.wishart(q.nu[0], matrix(q.expected_inverse, 0) / q.nu[0])
    effects = np.stack([normal.rvs(DRAWS, rng) for normal in normals], axis=1)
    entropy = sum(n.entropy() for n in normals) + gamma.entropy().sum() + wishart.entropy()
    return effects, gamma.rvs((DRAWS, 7), rng), np.linalg.inv(wishart.rvs(DRAWS, rng)), entropy


def monte_carlo_divergence(free, model, rng):
    effects, precision, C, entropy = draw(free, rng)
    scale = np.sqrt(C[:, [0, 1], [0, 1]])
    rho = C[:, 0, 1] / scale.prod(axis=1)
    values = {"mu": effects[:, 0, 0], "tau": effects[:, 0, 1]}
    values |= {"R[1,1]": 1 + 0 * rho, "R[2,2]": 1 + 0 * rho, "R[1,2]": rho, "R[2,1]": rho}
    values |= {f"scale[{i + 1}]": scale[:, i] for i in range(2)}
    values |= {f"precision[{k + 1}]": precision[:, k] for k in range(7)}
    values |= {f"effects[{k},{i + 1}]": effects[:, k, i] for k in range(1, 8) for i in range(2)}
    points = model.unconstrain(np.column_stack([values[name] for name in model.parameter_names]))
    stans_jacobian = np.log(scale).sum(1) + np.log(precision).sum(1) + np.log1p(-(rho**2))
    jacobian = np.log(np.linalg.det(C) ** 3 / (4 * C[:, 0, 0] * C[:, 1, 1]))
    terms = -(model.log_density(points) - stans_jacobian + jacobian) - entropy
    return terms.mean(), terms.std() / np.sqrt(DRAWS)


@pytest.fixture(scope="module")
def guesses():
    rng = np.random.default_rng(1)
    best = fit_variational(ARMS).fit
    return [best.point + 0.7 * rng.normal(size=58) / np.diag(best.hessian) ** 0.5 for _ in range(3)]


def test_the_divergence_is_that_of_the_stan_program(guesses):
    priors = {**PRIORS, "mu0": 1.5, "tau0": -2, "lambda_12": 0.01, "b": 3, "d": 19}
    model, rng = microcredit_model(ARMS, priors), np.random.default_rng(2)
    sampled, errors = np.transpose([monte_carlo_divergence(g, model, rng) for g in guesses])
    exact = kl.divergence(np.array(guesses), np.array(list(priors.values())), ARMS)
    # Both leave out a constant.
    tolerance = 4 * np.sqrt(2) * errors.max()
    assert np.abs(np.diff(exact - sampled)).max() < tolerance < np.ptp(exact) / 5


def test_the_moments_are_those_of_the_family(guesses):
    effects, precision, C, _ = draw(guesses[0], np.random.default_rng(3))
    scale = np.sqrt(C[:, [0, 1], [0, 1]])
    rho = C[:, 0, 1] / scale.prod(axis=1)
    values = np.column_stack(
        [effects[:, 0], scale, rho, effects[:, 1:, 0], effects[:, 1:, 1], precision**-0.5]
    )
    sd = values.std(axis=0)
    assert np.abs((kl.means(guesses[0]) - values.mean(axis=0)) / sd).max() < 4 / np.sqrt(DRAWS)
    assert np.sqrt(kl.variances(guesses[0])) == pytest.approx(sd, rel=0.03)
