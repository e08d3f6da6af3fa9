"""Rows, groups and the jackknife in the terminal, the plots and the spreadsheet."""

import copy
import csv
import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import standfast as sf
from standfast.errors import InputError
from standfast.report import contents, terminal
from standfast.report.plots import rows as plots
from standfast.report.saved import to_json
from standfast.report.spreadsheet import write_rows_csv
from standfast.robustness import influence

CODE = """data { vector[200] x; vector[200] y; } parameters { real a; real b; real<lower=0> s; }
model { y ~ normal(a + b * x, s); }"""
X, NOISE = np.random.default_rng(0).normal(size=(2, 200))
MODEL = sf.Model.from_code(CODE, {"x": X, "y": 5 + NOISE * X, "g": np.arange(200) % 20})


@pytest.fixture(scope="module")
def result():
    return json.loads(to_json(sf.audit(MODEL, of=["b", "a"], rows=True, by="g").result))


def read(result, path):
    write_rows_csv(result, path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_the_terminal_gives_each_finding_a_sentence(result):
    text = " ".join(terminal.text(result).split())
    claim = next(claim for claim in result["overturn"] if claim["goal"] == "sign")
    assert f"Dropping {len(claim['observations'])} of 200 rows takes the mean of b across 0" in text
    assert "No set within 20 rows (10%) was found that overturns the sign or interval of a" in text
    assert "matters most: dropping it moves b" in text
    assert "The posterior is too sure of itself" in text
    assert "log-risk" in text


def test_the_report_draws_what_the_result_holds(result):
    drawn = {getattr(block, "name", None) for block in contents.blocks(result, "full")}
    assert {"influence", "groups", "jackknife"} <= drawn
    sd = result["posterior"][0]["sd"]
    points = plots.plot_influence(result, "b", Figure().subplots()).lines[1].get_ydata()
    np.testing.assert_allclose(points, [-row["derivative"] / sd for row in result["rows"][:200]])
    bars = plots.plot_groups(result, "b", Figure().subplots()).patches
    assert bars[0].get_width() == max((row["change"] for row in result["groups"][:20]), key=abs)
    bars = plots.plot_jackknife(result, Figure().subplots()).patches
    assert {bar.get_width() for bar in bars} == {row["ratio"] for row in result["jackknife"]}


def test_the_spreadsheet_has_a_line_for_each_row(result, tmp_path):
    header, *lines = read(result, tmp_path / "rows.csv")
    assert header == ["observation", "b", "a", "overturns"]
    assert [float(line[1]) for line in lines] == [row["derivative"] for row in result["rows"][:200]]
    claim = next(claim for claim in result["overturn"] if claim["goal"] == "sign")
    assert {line[0] for line in lines if "sign of b" in line[3]} == set(claim["observations"])


def test_the_spreadsheet_is_whole_where_the_list_is_cut_short(result, tmp_path, monkeypatch):
    monkeypatch.setattr(influence, "MOST_LISTED", 100)
    short = sf.audit(MODEL, of=["b", "a"], rows=True).result
    assert len(short["rows"]) < 100 and not short["diagnostics"]["rows"]["complete"]
    assert read(short, tmp_path / "short.csv") == read(result, tmp_path / "whole.csv")


@pytest.mark.parametrize("label", ["=1+1", "+A1", "-b", "@SUM(A1)", " =1", "\t=1", "\r=é"])
def test_a_label_cannot_run_as_a_formula(result, tmp_path, label):
    result = copy.deepcopy(result)
    result["rows"] = [{"quantity": label, "observation": label, "derivative": -0.5}]
    header, line = read(result, tmp_path / "rows.csv")
    assert header[1] == line[0] and line[0][0] in "'\\" and line[0].endswith(label.strip())
    assert line[1] == "-0.5"


def test_no_rows_write_no_file(tmp_path):
    with pytest.raises(InputError, match="no rows"):
        write_rows_csv({"rows": [], "skipped": []}, tmp_path / "rows.csv")
    assert not list(tmp_path.iterdir())
