import numpy as np
import pytest

import standfast as sf
from standfast.inference.estimates import estimate
from standfast.robustness.derivatives import by_covariance, by_response
from standfast.robustness.differences import difference

NORMAL = {"N": 3, "y": [1.0, 2.0, 3.0]}
MULTINOMIAL = {"Sigma": np.eye(2), "S": 1}
# The posterior covariance of x is (Σ⁻¹ + diag(3, 0))⁻¹, and that of p is Dirichlet(5, 12, 22).
PRECISION = np.linalg.inv([[1, 0.95], [0.95, 1]])
CASES = {
    "normal": (
        NORMAL,
        "x",
        "mu",
        [1, 0],
        np.linalg.solve(PRECISION + np.diag([3, 0]), PRECISION)[:, 0],
    ),
    "dirichlet": (MULTINOMIAL, "p", "concentration", 1, (39 - 3 * np.array([5, 12, 22])) / 39**2),
    "lognormal": (
        {"Sigma": np.eye(2), "L": 1, "log_sd": 0.5},
        "w",
        "log_median",
        1,
        [np.exp(0.125)],
    ),
}


def moving(model, name, direction):
    return lambda by: model.variant(data={name: model.data[name] + by * np.array(direction)})


class Moved:
    count = 1

    def __init__(self, model_at):
        self.up, self.down = model_at(1e-5), model_at(-1e-5)

    def score(self, points):
        return (self.up.log_density(points) - self.down.log_density(points))[:, None] / 2e-5

    def direct(self, quantities, points, seed):
        return None


def assert_near(found, exact):
    assert np.all(np.abs(found.mean[:, 0] - exact) <= 0.1 * np.abs(exact) + 3 * found.mcse[:, 0])


@pytest.mark.parametrize("case", CASES)
def test_covariance_and_refitted_advi_agree_with_the_closed_form(general, case):
    data, of, name, direction, exact = CASES[case]
    model = general.variant(data=data)
    model_at = moving(model, name, direction)
    refitted = difference(estimate(sf.fit(model, "advi"), of), model_at, 0.1)
    assert not refitted.reasons
    assert_near(refitted, exact)
    # The error is small enough for that agreement to mean something.
    assert refitted.mcse.max() < 0.05 * np.abs(exact).max()
    assert_near(by_covariance(estimate(sf.fit(model, "nuts"), of), Moved(model_at)), exact)


def test_linear_response_agrees_with_them(general):
    data, of, name, direction, exact = CASES["normal"]
    model = general.variant(data=data)
    found = by_response(estimate(sf.fit(model, "lrvb"), of), Moved(moving(model, name, direction)))
    assert found[:, 0] == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("method", ["auto", "lrvb", "nuts", "fullrank", "laplace", "pathfinder"])
def test_differences_serve_every_method(general, method):
    data, of, name, direction, exact = CASES["normal"]
    model = general.variant(data=data)
    found = difference(estimate(sf.fit(model, method), of), moving(model, name, direction), 0.2)
    assert_near(found, exact)
    assert found.mcse.max() < 0.15


def test_advi_that_cannot_reach_its_optimum_says_so(general):
    wide = general.variant(data={"Sigma": np.diag([1e-4, 1e4])})
    found = difference(estimate(sf.fit(wide, "advi"), "x[2]"), moving(wide, "mu", [0, 1]), 10)
    assert "had not converged" in found.reasons[0]


def test_a_refit_that_fails_is_a_reason(general):
    found = difference(estimate(sf.fit(general, "advi")), moving(general, "broken", 1), 1)
    assert np.isnan(found.mean).all()
    assert "broken on purpose" in found.reasons[0]


def test_an_audit_by_advi_differentiates_by_refits():
    code = "data { real m; } parameters { real x; } model { x ~ normal(m, 2); 3 ~ normal(x, 1); }"
    audit = sf.audit(sf.Model.from_code(code, {"m": 0}), method="advi")
    row = audit.prior.set_index("hyperparameter").loc["m"]
    assert audit.result["diagnostics"]["prior"]["ways"]["m"] == "refit"
    assert row["derivative"] == pytest.approx(0.2, rel=0.05)
