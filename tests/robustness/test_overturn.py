"""Overturning sets against least squares without those rows, and against published sizes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import standfast as sf
from standfast.inference.estimates import estimate
from standfast.model.rows import find_rows
from standfast.robustness.derivatives import Derivatives
from standfast.robustness.overturn import overturn_findings
from standfast.robustness.sharpen import row_derivatives

CODE = """data { int N; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0> sigma; } model { y ~ normal(a + b * x, sigma); }"""
# Broderick, Giordano and Meager, "An automatic finite-sample robustness metric".
PUBLISHED = {"Mexico": 1, "Mongolia": 16, "Bosnia": 14, "India": 6}
PUBLISHED |= {"Morocco": 11, "Philippines": 9, "Ethiopia": 1}


def search(x, y, of="b", threshold=0.0, exaggerate=1.0):
    model = sf.Model.from_code(CODE, {"N": len(x), "x": x, "y": y})
    estimates = estimate(sf.fit(model, of=of))
    rows = find_rows(model, estimates.fit.sample.points)
    found = row_derivatives(estimates, rows)
    found = Derivatives(exaggerate * found.mean, found.mcse, found.sd)
    return overturn_findings(estimates, rows, found, threshold).tables


def without(x, y, claim):
    dropped = [int(name[2:-1]) - 1 for name in claim["observations"]]
    return stats.linregress(np.delete(x, dropped), np.delete(y, dropped))


def claim_for(tables, goal):
    [claim] = [claim for claim in tables["overturn"] if claim["goal"] == goal]
    assert claim["confirmed"]
    return claim


def noisy(slope):
    rng = np.random.default_rng(5)
    x, noise = rng.normal(size=(2, 300))
    return x, noise + (slope - stats.linregress(x, noise).slope) * x


@pytest.mark.parametrize("threshold", [0.0, 0.3])
def test_the_set_takes_the_mean_across_and_no_shorter_one_does(threshold):
    x, y = noisy(0.16)
    claim = claim_for(search(x, y, threshold=threshold), "sign")
    side = np.sign(threshold - 0.16)
    assert side * (claim["refit"] - threshold) > 3 * claim["mcse"]
    assert claim["refit"] == pytest.approx(without(x, y, claim).slope, abs=0.002)
    shorter = {"observations": claim["observations"][:-1]}
    assert side * (without(x, y, shorter).slope - threshold) < 0.001


@pytest.mark.parametrize(("slope", "becomes"), [(0.16, "includes"), (0.05, "excludes")])
def test_the_set_changes_what_the_interval_says(slope, becomes):
    x, y = noisy(slope)
    claim = claim_for(search(x, y), "interval")
    assert claim["becomes"] == becomes
    assert (without(x, y, claim).pvalue > 0.05) == (becomes == "includes")


def test_a_set_that_falls_short_is_grown():
    x, y = noisy(0.16)
    honest, misled = (claim_for(search(x, y, exaggerate=times), "sign") for times in (1, 4))
    assert without(x, y, misled).slope < 0
    assert len(misled["observations"]) <= len(honest["observations"]) + 1


def test_a_firm_conclusion_is_said_to_stand_and_a_scale_is_not_asked():
    tables = search(*noisy(2.0), of=["b", "sigma"])
    assert tables["overturn"] == []
    said = [(row["quantity"], row["goal"], row["limit"]) for row in tables["withstood"]]
    assert said == [("b", "sign", 30), ("b", "interval", 30)]


def test_a_row_with_its_own_parameter_is_found_although_its_derivative_is_small():
    code = """data { vector[12] y; } parameters { real mu; vector[12] theta; }
    model { mu ~ normal(0, 10); theta ~ normal(mu, 2); y ~ normal(theta, 0.05); }"""
    y = np.r_[np.linspace(-1, 0.4, 11), 9.0]
    result = sf.audit(sf.Model.from_code(code, {"y": y}), of="mu", rows=True).result
    claim = claim_for(result, "sign")
    assert abs(result["rows"][-1]["derivative"]) < 0.05
    assert claim["observations"] == ["y[12]"]
    assert claim["refit"] == pytest.approx(y[:-1].mean(), abs=0.03)


@pytest.mark.parametrize("site", PUBLISHED)
def test_microcredit_sets_are_no_larger_than_the_published_ones(shared, site):
    rows = pd.read_csv(shared / "data" / "microcredit_profit.csv").query("site == @site")
    x, y = rows.treated.to_numpy(float), rows.profit.to_numpy()
    claim = claim_for(search(x, y), "sign")
    assert len(claim["observations"]) <= PUBLISHED[site]
    assert without(x, y, claim).slope * stats.linregress(x, y).slope < 0
