"""`--report` and `standfast report`, as whole commands."""

import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from standfast.cli.main import build
from standfast.errors import InputError

PROGRAM = """data { int N; vector[N] y; }
parameters { real mu; }
model {
  mu ~ normal(0, 100);
  y ~ normal(mu, 200);
}
"""
ROWS = [731.4159, 258.2718, 914.1421, 577.2156]


def report(result, file):
    return CliRunner().invoke(build(), ["report", str(result), str(file)], catch_exceptions=False)


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """An audit, given absolute paths, whose Quarto is broken."""
    folder = tmp_path_factory.mktemp("private folder")
    (folder / "m.stan").write_text(PROGRAM)
    (folder / "d.json").write_text(json.dumps({"N": 4, "y": ROWS}))
    script = '#!/bin/sh\n[ "$1" = --version ] && echo 1.9.0 && exit\necho "ERROR: no font"; exit 1'
    (folder / "quarto").write_text(script)
    (folder / "quarto").chmod(0o755)
    arguments = [folder / "m.stan", folder / "d.json", "--json", folder / "r.json"]
    done = subprocess.run(
        [sys.executable, "-m", "standfast", "audit", *arguments, f"--report={folder}/r.html"],
        env={**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    return folder, done


def test_a_failed_report_loses_no_result(failed):
    folder, done = failed
    assert done.returncode == 1
    assert "ERROR: no font" in done.stderr
    assert "Traceback" not in done.stderr
    assert done.stdout.startswith("mu has mean")
    # The prior has the precision of the four rows together.
    mean = json.loads((folder / "r.json").read_text())["posterior"][0]["mean"]
    assert mean == pytest.approx(sum(ROWS) / 8, rel=1e-3)
    assert not (folder / "r.html").exists()


def test_the_saved_result_renders_with_no_rows_and_no_folders(failed, tmp_path):
    folder, _ = failed
    assert report(folder / "r.json", tmp_path / "r.qmd").exit_code == 0
    source = (tmp_path / "r.qmd").read_text(encoding="utf-8")
    assert "standfast audit m.stan d.json --json r.json --report=r.html" in source
    assert 'class="line marked" data-line="4"' in source
    assert "private" not in source
    assert not any(str(row)[:5] in source for row in ROWS)


@pytest.mark.parametrize(
    ("part", "value"),
    [("posterior", [{"quantity": "mu"}]), ("posterior", 3), ("prior", ["x"]), ("run", "x")],
)
def test_a_damaged_result_is_refused(failed, tmp_path, part, value):
    result = json.loads((failed[0] / "r.json").read_text()) | {part: value}
    (tmp_path / "r.json").write_text(json.dumps(result))
    with pytest.raises(InputError, match=r"r\.json is damaged"):
        report(tmp_path / "r.json", tmp_path / "r.qmd")
    assert os.listdir(tmp_path) == ["r.json"]


def test_the_result_is_never_overwritten(failed, tmp_path):
    (tmp_path / "r.html").symlink_to(failed[0] / "r.json")
    with pytest.raises(InputError, match="it is an input"):
        report(failed[0] / "r.json", tmp_path / "r.html")
