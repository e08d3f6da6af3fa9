import copy
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from standfast.analyses.trials_input import read_experiment
from standfast.errors import InputError
from standfast.report import terminal
from standfast.studies.microcredit.claims import claims
from standfast.studies.microcredit.model import PRIORS, demo_model, embedded_arms, persons
from standfast.studies.microcredit.row_by_row import row_model, stand_ins
from standfast.studies.microcredit.variational import fit_variational

FIGURES = {"means", "sds", "lambda_11", "sensitivity", "lambda_12", "normal", "conflict", "timings"}


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "references" / "microcredit.json").read_text())


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """One run of the command, on made-up households that have the embedded summaries."""
    folder, people = tmp_path_factory.mktemp("study"), stand_ins(embedded_arms())
    columns = {"site": np.array(people.sites)[people.site], "treated": people.treated}
    pd.DataFrame({**columns, "profit": people.outcome}).to_csv(folder / "rows.csv", index=False)
    arguments = [
        "study",
        "microcredit",
        "--data",
        "rows.csv",
        "--out",
        "out",
        "--rows",
        "--csv",
        "out/rows.csv",
    ]
    run = subprocess.run(
        [sys.executable, "-m", "standfast", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return folder / "out"


@pytest.fixture(scope="module")
def study(out):
    return json.loads((out / "microcredit.json").read_text())


@pytest.fixture(scope="module")
def parts(study):
    return {part["method"]: part for part in study["methods"]}


def posterior(part):
    return {row["quantity"]: row for row in part["posterior"]}


def test_lrvb_has_the_reference_means_and_sds(parts, reference):
    rows = posterior(parts["lrvb"])
    assert rows.keys() == reference["posterior"].keys()
    for name, truth in reference["posterior"].items():
        assert rows[name]["mean"] == pytest.approx(truth["mean"], abs=0.1 * truth["sd"]), name
        assert rows[name]["sd"] == pytest.approx(truth["sd"], rel=0.03), name


def test_mean_field_is_too_narrow_and_is_marked(parts):
    assert posterior(parts["mfvb"])["tau"]["sd"] < 0.7
    verdicts = {method: part["trusted"] for method, part in parts.items()}
    assert verdicts == {"nuts": True, "mfvb": False, "lrvb": True, "advi": False}


@pytest.mark.parametrize(("method", "share"), [("lrvb", 0.1), ("nuts", 0.1), ("advi", 0.2)])
def test_derivatives_are_those_of_the_reference(parts, reference, method, share):
    assert len(parts[method]["prior"]) == 20
    for row in parts[method]["prior"]:
        truth = reference["derivative"][row["quantity"]][row["hyperparameter"]]
        room = share * abs(truth["value"]) + 3 * np.hypot(truth["mcse"], row["mcse"])
        assert row["derivative"] == pytest.approx(truth["value"], abs=room), row


def test_refits_are_those_of_the_reference(study, reference):
    rows = {(r["hyperparameter"], r["value"]): r for r in study["refits"] if r["quantity"] == "tau"}
    for refit in reference["refits"]:
        row, truth = rows[next(iter(refit["change"].items()))], refit["tau"]
        assert [row["refit"], row["nuts"]] == pytest.approx(
            [truth["mean"]] * 2, abs=truth["sd"] / 10
        )


def test_the_slides_step_is_predicted_and_not_refitted(study):
    row = next(row for row in study["refits"] if row["refused"])
    assert (row["hyperparameter"], row["value"], row["refit"]) == ("lambda_12", 0.03, None)
    assert 0 < row["predicted"] < row["sd"]
    with pytest.raises(InputError, match=r"indefinite.*0\.0245"):
        fit_variational(embedded_arms(), {**PRIORS, "lambda_12": 0.03})


def test_dropping_mongolia_moves_tau_by_three_sds(study, parts):
    groups = {row["group"]: row for row in parts["nuts"]["groups"]}
    assert groups["Mongolia"]["change"] == pytest.approx(6.4, abs=0.45)
    assert "Mongolia" in terminal.text(study)


def test_the_rows_that_matter_do_what_their_derivatives_say(parts):
    people, full = stand_ins(embedded_arms()), fit_variational(embedded_arms())
    for row in sorted(parts["nuts"]["rows"], key=lambda row: -abs(row["derivative"]))[:3]:
        index = int(row["observation"].split()[1]) - 2
        refit = fit_variational(people.without([index]).summarise(), start=full.fit.point)
        assert row["derivative"] == pytest.approx(full.mean[1] - refit.mean[1], rel=0.15)


def test_verdicts_follow_the_results(study):
    assert [row["verdict"] for row in study["claims"][:6]] == ["holds"] * 6
    spoiled = copy.deepcopy(study)
    spoiled["methods"][2]["posterior"][0]["sd"] *= 2
    spoiled["methods"][2]["prior"][0]["derivative"] *= 2
    changed = [
        new["claim"]
        for old, new in zip(study["claims"], claims(spoiled), strict=True)
        if old["verdict"] != new["verdict"]
    ]
    assert changed == ["LRVB sds match MCMC", "LRVB gives accurate sensitivities"]


def test_the_command_writes_figures_a_report_and_the_rows(out):
    assert {path.stem for path in (out / "figures").glob("*.png")} >= FIGURES
    assert "The claims of the slides" in (out / "microcredit.html").read_text(encoding="utf-8")
    assert len(pd.read_csv(out / "rows.csv")) == 35_303


def test_the_real_rows_give_the_results_of_the_embedded_summary(shared):
    rows, embedded = (
        read_experiment(shared / "data" / "microcredit_profit.csv").arms,
        embedded_arms(),
    )
    for name, values in embedded.stan_data().items():
        assert rows.stan_data()[name] == pytest.approx(values, rel=1e-8)
    one, other = fit_variational(rows), fit_variational(embedded)
    for name in ("mean", "sd", "derivatives"):
        assert getattr(one, name) == pytest.approx(getattr(other, name), rel=1e-4, abs=1e-8)


def test_summaries_and_households_have_one_likelihood():
    model, people = demo_model(), stand_ins(embedded_arms())
    points = np.random.default_rng(1).normal(size=(3, model.size)) / 4
    points[:, -7:] -= 11
    by_rows = row_model(model, people)
    assert by_rows.gradient(points)[1] == pytest.approx(model.gradient(points)[1], rel=1e-6)

    households, dropped = persons(model, people), np.array([5, 17_000, 35_000])
    lost = model.log_density(points) - households.without(dropped).log_density(points)
    assert np.diff(lost) == pytest.approx(np.diff(households.score(points)[:, dropped].sum(axis=1)))
