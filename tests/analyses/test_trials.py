"""`trials` against quadrature: given the spread, everything else is normal."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from standfast.analyses.trials import pool, trials
from standfast.analyses.trials_arms import People
from standfast.analyses.trials_model import arm_variances, choose_priors, contrasts
from standfast.errors import InputError
from standfast.report import figures, terminal
from standfast.studies.microcredit.model import SUMMARY

MICROCREDIT = pd.DataFrame(SUMMARY, columns=["site", "treated", "n", "mean", "sd"])


def exact(effect, se, tau_mean, tau_sd, spread_scale, **_):
    spread = ((np.arange(4000) + 0.5) / 4000) ** 2 * 6 * spread_scale
    precision = 1 / (se**2 + spread[:, None] ** 2)
    variance = 1 / (precision.sum(axis=1) + tau_sd**-2)
    mean = variance * (precision @ effect + tau_mean / tau_sd**2)
    misfit = precision @ effect**2 - mean**2 / variance + (spread / spread_scale) ** 2
    logs = (np.log(precision).sum(axis=1) + np.log(variance * spread) - misfit) / 2
    weight = np.exp(logs - logs.max())
    weight /= weight.sum()
    tau, own = weight @ mean, spread[:, None] ** 2 * precision
    sd = np.sqrt(weight @ (variance + (mean - tau) ** 2))
    return {
        "tau": tau,
        "sd": sd,
        "spread": weight @ spread,
        "new_sd": np.sqrt(sd**2 + weight @ spread**2),
        "sites": weight @ (own * effect + (1 - own) * mean[:, None]),
        "cdf": lambda x: weight @ ndtr((x - mean) / np.sqrt(variance)),
    }


def simulate(rng, sites, per_arm, effect=0.5):
    """Site effects vary by one standard error."""
    arm = np.repeat(np.arange(2 * sites), per_arm)
    true = rng.normal(effect, np.sqrt(2 / per_arm), sites)
    y = rng.normal(0, 3, sites)[arm // 2] + true[arm // 2] * (arm % 2) + rng.normal(size=len(arm))
    return pd.DataFrame({"site": arm // 2, "treated": arm % 2, "y": y})


def contrasts_of(frame):
    names = tuple(map(str, range(frame.site.max() + 1)))
    columns = (frame[name].to_numpy() for name in ("site", "treated", "y"))
    return names, contrasts(People(names, *columns, np.arange(len(frame))).summarise())


def exact_tau(frame, priors):
    sites = contrasts_of(frame)[1]
    return exact(sites.effect, sites.se, **priors)["tau"]


@pytest.fixture(scope="module")
def microcredit():
    return trials(MICROCREDIT)


def inputs_of(analysis):
    return analysis.sites.effect.to_numpy(), analysis.sites.se.to_numpy()


def test_each_site_has_its_published_effect_and_welchs_error(microcredit):
    published = [-4.549, -0.341, 37.534, 16.722, 17.544, 66.564, 7.289]
    assert microcredit.sites.effect.tolist() == pytest.approx(published, abs=1e-3)
    assert microcredit.sites.se[1] == pytest.approx(
        np.sqrt(2.5652**2 / 260 + 3.2365**2 / 701), 1e-4
    )


@pytest.mark.parametrize("priors", [{}, {"tau_mean": -20, "tau_sd": 4, "spread_scale": 3}])
def test_the_posterior_is_that_of_quadrature(priors):
    found = trials(MICROCREDIT, level=0.9, threshold=-1, **priors)
    truth = exact(*inputs_of(found), **found.result["priors"])
    tau, spread, new = (found.posterior.iloc[row] for row in range(3))
    assert found.trusted
    assert found.result["priors"]["given"] == list(priors)
    assert tau["mean"] == pytest.approx(truth["tau"], abs=0.04 * truth["sd"])
    assert spread["mean"] == pytest.approx(truth["spread"], abs=0.04 * spread["sd"])
    assert [tau["sd"], new["sd"]] == pytest.approx([truth["sd"], truth["new_sd"]], rel=0.05)
    assert [truth["cdf"](tau[end]) for end in ("lower", "upper")] == pytest.approx(
        [0.05, 0.95], abs=0.01
    )
    assert found.result["probability"] == pytest.approx(1 - truth["cdf"](-1), abs=0.015)
    assert np.abs((found.sites["mean"] - truth["sites"]) / found.sites["sd"]).max() < 0.05


def test_prior_derivatives_are_those_of_quadrature(microcredit):
    priors = microcredit.result["priors"]
    rows = microcredit.prior.query("quantity == 'tau'")
    assert sorted(rows.hyperparameter) == ["spread_scale", "tau_mean", "tau_sd"]
    for row in rows.itertuples():
        up, down = (
            exact(*inputs_of(microcredit), **priors | {row.hyperparameter: row.value + h})["tau"]
            for h in (0.5, -0.5)
        )
        assert row.derivative == pytest.approx(up - down, abs=4 * row.mcse + 0.02 * abs(up - down))


def test_dropping_each_site_is_that_of_quadrature(microcredit):
    (effect, se), priors = inputs_of(microcredit), microcredit.result["priors"]
    before, groups = exact(effect, se, **priors)["tau"], microcredit.groups
    after = [exact(np.delete(effect, k), np.delete(se, k), **priors)["tau"] for k in range(7)]
    assert groups.group.tolist() == microcredit.sites.site.tolist()
    assert groups["rows"].sum() == 35_303
    assert (np.abs(groups.change - (after - before)) < 4 * groups.mcse + 0.02).all()


@pytest.mark.parametrize(("factor", "origin"), [(1e6, 0), (1e-7, 0), (1, 1e6)])
def test_units_do_not_matter(microcredit, factor, origin):
    moved = MICROCREDIT.assign(
        mean=MICROCREDIT["mean"] * factor + origin, sd=MICROCREDIT.sd * factor
    )
    other, numbers = trials(moved), ["mean", "sd", "lower", "upper"]
    assert other.trusted
    assert other.posterior[numbers].to_numpy() / factor == pytest.approx(
        microcredit.posterior[numbers].to_numpy(), rel=1e-4
    )
    assert other.prior["shift"].tolist() == pytest.approx(microcredit.prior["shift"].tolist(), 1e-2)


def test_the_rows_give_the_answer_of_their_summary(microcredit, shared):
    found = trials(shared / "data" / "microcredit_profit.csv")
    assert found.trusted
    assert found.posterior["mean"].tolist() == pytest.approx(
        microcredit.posterior["mean"].tolist(), rel=1e-5
    )
    assert len(found.rows) == 10


def test_a_persons_influence_and_an_overturning_set_are_those_of_quadrature():
    frame = simulate(np.random.default_rng(4), 6, 100, effect=0.2)
    found = trials(frame, rows=True)
    priors, before = found.result["priors"], exact_tau(frame, found.result["priors"])
    assert len(found.rows) == len(frame)
    chosen = found.rows.iloc[::40]
    dropped = np.array([before - exact_tau(frame.drop(row), priors) for row in chosen.index])
    assert chosen.derivative.to_numpy() == pytest.approx(dropped, abs=0.05 * np.abs(dropped).max())

    claim = found.overturn.set_index("goal").loc["sign"]
    rows = [int(label.split()[1]) - 1 for label in claim.observations]
    assert before * exact_tau(frame.drop(rows), priors) < 0


@pytest.mark.parametrize(("sites", "most"), [(30, 0.96), (3, 1)])
def test_the_interval_covers(sites, most):
    rng, hits = np.random.default_rng(sites), []
    for seed in range(200):
        names, found = contrasts_of(simulate(rng, sites, 25))
        if seed % 20 == 0:
            estimates = pool(found, choose_priors(found, {}), names, 0.9, seed)
        truth = exact(found.effect, found.se, **choose_priors(found, {}))
        hits.append(0.05 < truth["cdf"](0.5) < 0.95)
        if seed % 20 == 0:
            assert not estimates.reasons
            ends = [truth["cdf"](end[0]) for end in (estimates.lower, estimates.upper)]
            assert ends == pytest.approx([0.05, 0.95], abs=0.012)
    assert 0.85 <= np.mean(hits) <= most


def test_small_and_constant_arms_borrow_a_variance():
    n, sd = np.array([200, 200, 200, 200, 2, 1, 50]), np.array([1.0, 1.1, 0.9, 1.0, 0.3, 0, 0])
    variance, own = arm_variances(n, sd)
    assert variance[:4] == pytest.approx(sd[:4] ** 2)
    assert variance[4:] == pytest.approx(1, rel=0.2)
    assert (own[4:] < 0.1).all()


def test_a_rare_event_in_small_sites_is_pooled():
    frame = simulate(np.random.default_rng(5), 12, 10).assign(y=0)
    frame.loc[[15, 57, 130], "y"] = 1
    found = trials(frame)
    assert found.trusted
    assert found.posterior["mean"][0] == pytest.approx(0.025, abs=0.02)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (MICROCREDIT.assign(sd=0), {}, "does not vary"),
        (MICROCREDIT, {"tau_sd": 0}, "--tau-sd must be a positive number"),
        (MICROCREDIT, {"tau_mean": np.nan}, "--tau-mean must be a number"),
        (MICROCREDIT, {"rows": True}, "this is a summary"),
        (MICROCREDIT, {"level": 95}, "between 0 and 1"),
        (3, {}, "a file or a data frame"),
    ],
)
def test_bad_input_gets_its_cause(frame, options, message):
    with pytest.raises(InputError, match=message):
        trials(frame, **options)


def test_the_output_names_what_was_left_out_and_draws_the_forest(tmp_path):
    extra = [("$Lone [b]$", 1, 9, 1.0, 1.0), ("India", None, 3, 1.0, 1.0)]
    found = trials(pd.DataFrame([*SUMMARY, *extra], columns=MICROCREDIT.columns))
    words = " ".join(terminal.text(found.result).split())
    assert "$Lone [b]$ (9 treated only)" in words
    assert "1 row with a missing value" in words
    assert "spread ~ half-normal(102)" in words
    assert tmp_path / "forest.png" in figures.save_figures(found.result, tmp_path)
