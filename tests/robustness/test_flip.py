import pytest
from scipy import optimize, stats

import standfast as sf
from standfast.inference.estimates import estimate
from standfast.robustness import what_if
from standfast.robustness.flip import flip_findings

NORMAL = """
data { real m; real s; real y; } parameters { real mu; }
model { mu ~ normal(m, s); y ~ normal(mu, 1); }"""


def flips(data, threshold=0.0, code=NORMAL):
    estimates = estimate(sf.fit(sf.Model.from_code(code, data)))
    return {row["goal"]: row for row in flip_findings(estimates, threshold).tables["flip"]}


def posterior(m, s, y):
    return stats.norm((m / s**2 + y) / (s**-2 + 1), (s**-2 + 1) ** -0.5)


def test_the_location_that_flips_the_sign():
    row = flips({"m": 0, "s": 1, "y": 0.5})["sign"]
    assert (row["hyperparameter"], row["confirmed"]) == ("m", True)
    assert row["value"] == pytest.approx(-0.5, abs=0.05)
    assert row["refit"] == pytest.approx(0, abs=0.03)


def test_the_scale_at_which_the_interval_takes_in_the_threshold():
    rows = flips({"m": 0, "s": 1, "y": 4}, threshold=0.2)
    exact = optimize.brentq(lambda s: posterior(0, s, 4).ppf(0.025) - 0.2, 0.3, 1)
    assert (rows["interval"]["hyperparameter"], rows["interval"]["confirmed"]) == ("s", True)
    assert rows["interval"]["value"] == pytest.approx(exact, rel=0.04)


def test_the_range_is_given_when_nothing_flips():
    row = flips({"m": 0, "s": 1, "y": 4})["sign"]
    assert (row["value"], row["searched"]) == (None, pytest.approx(1 / 8))


def test_no_refit_is_spent_on_an_implausible_flip(monkeypatch):
    monkeypatch.setattr(what_if, "refit", lambda *args, **kwargs: pytest.fail("refitted"))
    assert flips({"m": 0, "s": 100, "y": 9}) == {}
    assert flips({}, code="parameters { real<lower=0> r; } model { r ~ gamma(3, 2); }") == {}
