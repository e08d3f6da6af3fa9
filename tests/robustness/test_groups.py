"""The effect of dropping a group, against closed forms and refits."""

import numpy as np
import pytest

import standfast as sf
from standfast.errors import InputError
from standfast.report import terminal
from standfast.robustness.influence import check_by
from standfast.studies.microcredit.model import demo_model

RNG = np.random.default_rng(3)
G = np.repeat(np.arange(1, 13), 6)
Y = np.r_[4, RNG.normal(size=11)][G - 1] + 0.3 * RNG.normal(size=len(G))
DATA = {"g": G, "y": Y, "school": 100 * G, "half": G / 2, "short": [1, 2], "same": 0 * G}


def model(parameters, body):
    code = f"data {{ array[72] int g; vector[72] y; }} parameters {{ {parameters} }}"
    return sf.Model.from_code(f"{code} model {{ {body} }}", DATA)


POOLED = model("real mu;", "y ~ normal(mu, 3);")
MEANS = Y.reshape(12, 6).mean(axis=1)
EXACT = (MEANS.sum() - MEANS) / 11 - MEANS.mean()


def test_groups_of_a_variable_that_the_program_does_not_declare():
    table = sf.influence(sf.fit(POOLED), by="school")
    assert list(table.group[:2]) == ["school = 100", "school = 200"]
    assert (table.rows == 6).all()
    assert (np.abs(table.change - EXACT) < 4 * table.mcse + 1e-3).all()
    np.testing.assert_allclose(table.derivative, (MEANS - MEANS.mean()) / 12, atol=1e-3)


@pytest.mark.parametrize(
    ("body", "effect"),
    [
        ("u ~ normal(mu, 2); y ~ normal(u[g], 0.3);", "u[1]"),
        ("u ~ std_normal(); y ~ normal(mu + 2 * u[g], 0.3);", "mu + 2 * u[1]"),
    ],
    ids=["centred", "non-centred"],
)
def test_a_group_with_its_own_effect_is_marginalised(body, effect):
    table = sf.influence(
        sf.fit(model("real mu; vector[12] u;", body), effort=4), ["mu", effect], "g"
    )
    shared, own = table[:12], table.iloc[12]
    assert set(table.method) == {"marginalised"}
    assert np.abs(shared.derivative).max() < 0.1 * np.abs(EXACT).max()
    assert (np.abs(shared.change - EXACT) < 4 * shared.mcse).all()
    assert own.own and own["mean"] == pytest.approx(MEANS[1:].mean(), abs=4 * own.mcse)


def test_an_own_effect_that_is_not_normal_is_refitted():
    heavy = model("real mu; vector[12] u;", "u ~ student_t(1e4, mu, 2); y ~ normal(u[g], 0.3);")
    table = sf.influence(sf.fit(heavy), "mu", "g")
    assert set(table.method) == {"refit"}
    np.testing.assert_allclose(table.change, EXACT, atol=0.02)


def test_a_group_that_leaves_an_improper_posterior_says_so():
    fixed = model("vector[12] u; real<lower=0> s;", "y ~ normal(u[g], s);")
    result = sf.audit(fixed, of="s", by="g").result
    assert all(row["change"] is None or np.isnan(row["change"]) for row in result["groups"])
    assert any("improper" in row["reason"] for row in result["skipped"])
    assert result["jackknife"][0]["ratio"] == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("School", 'Did you mean "school"'),
        ("half", "whole number"),
        ("short", "has 2 values, but y has 72"),
        ("same", "single value"),
    ],
)
def test_a_variable_that_cannot_group_is_refused(by, message):
    with pytest.raises(InputError, match=message):
        check_by(POOLED, by)


def test_dropping_mongolia_moves_the_microcredit_effect_and_the_audit_says_so():
    result = sf.audit(demo_model(), of="tau", by="site").result
    mongolia = max(result["groups"], key=lambda row: abs(row["change"]))
    assert mongolia["value"] == 2
    assert mongolia["change"] == pytest.approx(6.4, abs=0.5)
    assert abs(mongolia["derivative"]) < 0.2
    assert "site = 2 matters most" in terminal.text(result)


@pytest.mark.parametrize(
    ("making", "is_refused"),
    [
        ("z = y - mean(y);", False),
        ("for (i in 1:N) z[i] = y[i] > 0 ? y[i] : 0;", False),
        ("z = sort_asc(y);", True),
        ("z = y[sort_indices_asc(g)];", True),
        ("for (i in 1:N) z[N + 1 - i] = y[i];", True),
    ],
)
def test_groups_are_not_matched_to_rows_that_the_program_rearranges(making, is_refused):
    code = f"""data {{ int N; vector[N] y; array[N] int g; }}
    transformed data {{ vector[N] z; {making} }}
    parameters {{ real m; }} model {{ z ~ normal(m, 1); }}"""
    fit = sf.fit(sf.Model.from_code(code, {"N": 4, "y": [4, 1, 3, 2], "g": [2, 1, 2, 1]}))
    if is_refused:
        with pytest.raises(sf.InputError, match="rearranges its data to make z"):
            sf.influence(fit, by="g")
    else:
        assert sf.influence(fit, by="g").change.tolist() == pytest.approx([1, -1], abs=0.05)
