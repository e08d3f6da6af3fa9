import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


def standfast(*arguments, cwd=None):
    command = [sys.executable, "-m", "standfast", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def demo():
    run = standfast("demo", "--json", "-")
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_the_demo_needs_no_compiler_and_finds_the_ten_hyperparameters(demo):
    assert (demo["trusted"], demo["engine"], demo["method"]) == (True, "stanli", "nested")
    names = "mu0 tau0 lambda_11 lambda_12 lambda_22 a b eta c d"
    assert sorted(row["hyperparameter"] for row in demo["prior"]) == sorted(names.split())


def test_the_demo_gives_the_reference_values(demo, shared):
    reference = json.loads((shared / "references" / "microcredit.json").read_text())
    [tau], truth = demo["posterior"], reference["posterior"]["tau"]
    assert tau["mean"] == pytest.approx(truth["mean"], abs=0.1 * truth["sd"])
    assert tau["sd"] == pytest.approx(truth["sd"], rel=0.1)
    for row in demo["prior"]:
        truth = reference["derivative"]["tau"][row["hyperparameter"]]
        room = 0.1 * abs(truth["value"]) + 3 * np.hypot(truth["mcse"], row["mcse"])
        assert row["derivative"] == pytest.approx(truth["value"], abs=room), row


@pytest.fixture
def people(tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"Clinic": np.repeat(["=1+1", "NA", "007"], 80), "Arm": ["A", "B"] * 120})
    frame["Score"] = rng.normal(size=240) + 3 * (frame.Arm == "A")
    frame.assign(Age=40).to_csv(tmp_path / "people.csv", sep=";", decimal=",", index=False)
    return tmp_path / "people.csv"


def test_trials_takes_columns_labels_and_priors(people):
    options = "--site clinic --outcome score --control b --spread-scale 0.1 --level 0.9"
    outputs = "--json r.json --rows --csv r.csv"
    run = standfast("trials", people, *options.split(), *outputs.split(), cwd=people.parent)
    assert run.returncode == 0, run.stderr
    assert "spread ~ half-normal(0.1)" in " ".join(run.stdout.split())
    result = json.loads((people.parent / "r.json").read_text())
    assert [row["site"] for row in result["sites"]] == ["=1+1", "NA", "007"]
    assert result["posterior"][0]["mean"] == pytest.approx(3, abs=0.4)
    table = pd.read_csv(people.parent / "r.csv", dtype=str)
    assert len(table) == 240
    assert not table.map(lambda cell: str(cell).startswith("=")).any(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--site"),
        ("--site clinic --outcome score", "--control"),
        ("--csv r.csv", "needs --rows"),
        ("--json people.csv", "it is an input"),
    ],
)
def test_trials_exits_2_with_the_cause(people, options, message):
    run = standfast("trials", "people.csv", *options.split(), cwd=people.parent)
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr
