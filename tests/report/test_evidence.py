"""Real fits, and the evidence that their JSON keeps for the diagnostic plots."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import standfast as sf
from standfast.inference.estimates import estimate
from standfast.inference.sample import Sample
from standfast.report.evidence import evidence
from standfast.report.figures import save_figures
from standfast.report.plots.diagnostics import draw_chains
from standfast.report.saved import to_json


@pytest.fixture(scope="module")
def fit():
    code = "parameters { vector[5] x; } model { x ~ normal(1000, 0.001); }"
    return sf.fit(sf.Model.from_code(code))


@pytest.fixture(scope="module")
def chains(fit):
    """Four chains, of which the first is off in x[4], with one divergence at draw 14."""
    rng = np.random.default_rng(1)
    points = 1000 + rng.normal(scale=0.001, size=(4, 1000, 5))
    points[0, :, 3] += 0.002
    diverging = np.zeros((4, 1000), bool)
    diverging[2, 13] = True
    stats = {"energy": rng.normal(size=(4, 1000)), "diverging": diverging}
    return replace(fit, sample=Sample.from_chains(points), sampler_stats=stats, response=None)


def test_chains_keep_the_slowest_quantity_and_every_divergence(chains):
    found = evidence(estimate(chains))["chains"]
    assert next(iter(found["traces"])) == "x[4]"
    draws = chains.sample.points[:, 3].reshape(4, 1000)
    assert np.abs(found["traces"]["x[4]"] - draws[:, ::8]).max() < 1e-6
    assert (found["thin"], found["diverged"]) == (8, [1])
    # A step of independent energies has twice their variance.
    assert np.var(found["energy_steps"]) / np.var(found["energy"]) == pytest.approx(2, rel=0.2)
    assert len(to_json(found)) < 35_000


def test_an_event_has_no_trace(chains):
    assert evidence(estimate(chains, "x[1] > 1000"))["chains"]["traces"] == {}


def test_weights_keep_the_heaviest_draws(fit):
    weights = np.ones(len(fit.sample))
    weights[[7, 3]] = 50, 20
    sample = Sample.independent(fit.sample.points, weights)
    found = evidence(estimate(replace(fit, sample=sample)))["weights"]
    assert found["rank"][:3] == [1, 2, 3]
    assert found["weight"][:3] == pytest.approx(np.array([50, 20, 1]) / weights.mean(), abs=1e-3)


@pytest.mark.parametrize("count", [1, 4])
def test_the_json_alone_draws_the_chains(made, chains, tmp_path, count):
    found = evidence(estimate(chains))
    found["chains"]["traces"] = {"a/$b^": found["chains"]["traces"]["x[4]"][:count]}
    result = made.audit(posterior=[], prior=[], diagnostics=found)
    assert [file.name for file in save_figures(result, tmp_path)] == ["chains.png", "energy.png"]


def test_the_chain_that_is_off_leaves_the_band(chains):
    figure = Figure()
    draw_chains({"diagnostics": evidence(estimate(chains))}, figure)
    for ranks, off in ((figure.axes[1], True), (figure.axes[3], False)):
        band = np.abs(ranks.collections[0].get_paths()[0].vertices[:, 1]).max()
        assert (np.abs(ranks.lines[0].get_ydata()).max() > band) == off


def test_a_fit_shows_itself_as_a_table(fit):
    page = fit._repr_html_()
    assert page.count("<tr") == 6
    assert "1000.00196" in page
    assert "Trusted" in page
    assert "prior" not in page
