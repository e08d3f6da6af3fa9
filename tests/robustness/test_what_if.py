import json

import numpy as np
import pytest
from scipy import stats

import standfast as sf
from standfast.robustness.what_if import check_changes, what_if
from standfast.studies.microcredit.model import demo_model

NORMAL = """
data { real m; real s; } parameters { real mu; }
model { mu ~ normal(m, s); 2 ~ normal(mu, 1); }"""


def answer(code, change, data=None, of=None):
    frame = what_if(sf.fit(sf.Model.from_code(code, data)), change, of)
    assert not frame.attrs["reasons"]
    return frame.iloc[0]


def assert_is(row, exact):
    assert row["mean"] == pytest.approx(exact.mean(), abs=4 * row.mcse + 0.01 * exact.std())
    assert row.sd == pytest.approx(exact.std(), rel=0.1)


@pytest.mark.parametrize(
    ("change", "m", "s", "way"),
    [
        ("s = 0.9", 0, 0.9, "reweighting"),
        ("mu ~ normal(0.2, 1)", 0.2, 1, "reweighting"),
        ("m = -6; s = 1 / 2.0", -6, 0.5, "refit"),
        ("mu ~ normal(9, 0.1);", 9, 0.1, "refit"),
    ],
)
def test_conjugate_answers(change, m, s, way):
    row = answer(NORMAL, change, {"m": 0, "s": 1})
    assert_is(row, stats.norm((m / s**2 + 2) / (s**-2 + 1), (s**-2 + 1) ** -0.5))
    assert row.way == way


@pytest.mark.parametrize(
    ("change", "upper"),
    [
        ("U = 2.2", 2.2),
        ("t ~ uniform(0, 3)", 3),
        ("t ~ uniform(0, 1)", 1),
        ("t ~ normal(0, 99)", 99),
    ],
)
def test_another_support_is_refitted(change, upper):
    code = """data { real U; } parameters { real<lower=0, upper=U> t; }
    model { t ~ uniform(0, U); 2 ~ normal(t, 1); }"""
    row = answer(code, change, {"U": 2})
    assert_is(row, stats.truncnorm(-2, upper - 2, 2))
    assert row.way == "refit"


def test_a_wider_support_is_refitted_even_if_no_draw_is_near_its_wall():
    code = "parameters { real t; } model { t ~ uniform(-9, 9); 0 ~ normal(t, 1); }"
    assert answer(code, "t ~ normal(0, 100)").way == "refit"


def test_a_heavier_tail_that_opens_a_distant_mode_is_not_reweighted():
    code = "parameters { real mu; } model { mu ~ normal(0, 0.1); 20 ~ normal(mu, 1); }"
    frame = what_if(sf.fit(sf.Model.from_code(code)), "mu ~ student_t(30, 0, 0.1)")
    grid = np.linspace(-1, 30, 31001)
    density = stats.t(30, 0, 0.1).pdf(grid) * stats.norm.pdf(20 - grid)
    assert frame.way[0] == "refit"
    assert frame["mean"][0] == pytest.approx(np.average(grid, weights=density), abs=0.2)


def test_the_direct_effect_on_a_transformed_parameter():
    code = """data { real m; } parameters { real z; } transformed parameters { real mu = m + z; }
    model { z ~ std_normal(); 2 ~ normal(mu, 1); }"""
    assert_is(answer(code, "m = 0.3", {"m": 0}, "mu"), stats.norm(1.15, 0.5**0.5))


def test_the_microcredit_refits(shared):
    reference = json.loads((shared / "references" / "microcredit.json").read_text())
    model = demo_model()
    with pytest.raises(sf.InputError, match="positive definite"):
        check_changes(model, ["lambda_12 = 0.03"])
    fit = sf.fit(model, of="tau")
    for refit in reference["refits"]:
        ((name, value),) = refit["change"].items()
        row = what_if(fit, f"{name} = {value}").iloc[0]
        assert row["mean"] == pytest.approx(refit["tau"]["mean"], abs=4 * row.mcse)
