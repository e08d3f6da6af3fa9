import numpy as np
import pytest

import standfast as sf
from standfast.inference.rounding import to_points

PROGRAM = """
parameters {
  real<lower=0, upper=0.1234567> edge;
  array[2] simplex[3] p;
  cholesky_factor_corr[3] L;
  corr_matrix[3] C;
  cov_matrix[2] V;
  sum_to_zero_vector[4] z;
  ordered[2] o;
  unit_vector[3] u;
}"""


@pytest.fixture(scope="module")
def model():
    return sf.Model.from_code(PROGRAM)


def rounded(model, points):
    return np.char.mod("%.6g", model.constrain(points)).astype(float)


def test_every_constraint_survives_six_figures(model):
    points = np.random.default_rng(0).normal(size=(400, model.size))
    # One draw rounds past its bound, and one has a tie in its ordered vector.
    points[0, 0], points[1, -4] = 20, -20
    values = rounded(model, points)
    found = to_points(model, values, seed=1)
    moved = np.abs(model.constrain(found) - values)
    assert moved[2:].max() < 1e-5
    assert np.all(moved[:2] <= 1e-3 * np.ptp(values, axis=0) + 1e-12)
    assert np.mean((found[:, -3:] ** 2).sum(axis=1)) == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize(("name", "words"), [("p[2,1]", "not a simplex"), ("edge", "constraint")])
def test_more_than_rounding_is_refused(model, name, words):
    values = rounded(model, np.random.default_rng(0).normal(size=(20, model.size)))
    values[3, model.parameter_names.index(name)] += 0.2
    with pytest.raises(sf.InputError, match=words):
        to_points(model, values, seed=1)
