import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

PROGRAM = """data { int N; vector[N] y; }
parameters { real mu; }
model {
  print("noise");
  mu ~ normal(1, 2);
  y ~ normal(mu, 1);
}
"""
COMMAND = [sys.executable, "-m", "standfast", "audit"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "m.stan").write_text(PROGRAM)
    (tmp_path / "d.json").write_text('{"N": 2, "y": [2, 4]}')
    return tmp_path


def audit(folder, *arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([*COMMAND, *arguments], cwd=folder, text=True, **streams)


def test_json_on_standard_output_stands_alone(folder):
    done = audit(folder, "m.stan", "d.json", "--json", "-", "--level", "0.9")
    assert (done.returncode, done.stderr) == (0, "")
    result = json.loads(done.stdout)
    assert (result["format"], result["method"], result["engine"]) == (1, "lrvb", "stanli")
    assert result["what_if"] == result["rows"] == result["overturn"] == result["reasons"] == []
    [row] = result["posterior"]
    assert (row["mean"], row["sd"]) == pytest.approx((6.25 / 2.25, 1 / 1.5), rel=1e-4)
    assert row["upper"] == pytest.approx(row["mean"] + 1.6449 / 1.5, rel=1e-4)
    location = next(row for row in result["prior"] if row["value"] == 1)
    assert (location["line"], location["derivative"]) == (5, pytest.approx(1 / 9, rel=1e-3))
    assert set(result["run"]["hashes"]) == {"m.stan", "d.json"}
    assert sorted(os.listdir(folder)) == ["d.json", "m.stan"]


def test_the_screen_leads_with_sentences_and_the_file_is_saved(folder):
    done = audit(folder, "m.stan", "d.json", "--json", "out.json")
    assert done.stdout.startswith("mu has mean 2.78")
    assert "line 5" in done.stdout
    assert json.loads((folder / "out.json").read_text())["trusted"]


def test_an_untrusted_result_exits_3(folder):
    (folder / "flat.stan").write_text("parameters { real a; }")
    done = audit(folder, "flat.stan", "--json", "out.json")
    assert done.returncode == 3
    assert "improper" in done.stdout
    assert json.loads((folder / "out.json").read_text())["posterior"][0]["mean"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["broken.stan"], "broken.stan has a syntax error on line 2"),
        (["none.stan"], "no parameters"),
        (["absent.stan"], "Cannot read absent.stan"),
        (["m.stan"], "no data was given"),
        (["m.stan", "short.json"], "has shape [1], where [2] is expected"),
        (["m.stan", "d.json", "--of", "nu"], '"nu"'),
        (["m.stan", "d.json", "--method", "magic"], "no method"),
        (["m.stan", "d.json", "--level", "95"], "between 0 and 1"),
        (["m.stan", "d.json", "--seed", "-1"], "seed"),
        (["m.stan", "d.json", "--set", "iter=3"], 'no setting "iter"'),
        (["m.stan", "d.json", "--json", "d.json"], "it is an input"),
        (["m.stan", "d.json", "--json", "no/out.json"], "no folder"),
        (["m.stan", "d.json", "--csv", "rows.csv"], "needs --rows"),
        (["m.stan", "d.json", "--rows", "--csv", "-"], "Only --json"),
        (["m.stan", "d.json", "--include", "lib"], "no folder lib"),
        (["d.json", "m.stan"], "program first"),
    ],
)
def test_bad_input_exits_2_with_its_cause(folder, arguments, words):
    (folder / "broken.stan").write_text("parameters {\n real x }")
    (folder / "none.stan").write_text("generated quantities { real x = 1; }")
    (folder / "short.json").write_text('{"N": 2, "y": [2]}')
    done = audit(folder, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_still_shows_the_result(folder):
    done = audit(folder, "m.stan", "d.json", "--json", "/dev/full")
    assert done.returncode == 1
    assert done.stdout.startswith("mu has mean")
    assert "No space left" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_nuts_and_keeps_the_old_output(folder, stop):
    (folder / "slow.stan").write_text(
        "parameters { vector<lower=0>[400] x; real a; real b; } model { x ~ gamma(1, 1); "
        "a + b ~ normal(0, 1); }"
    )
    (folder / "out.json").write_text("earlier")
    arguments = [*COMMAND, "slow.stan", "--json", "out.json"]
    with subprocess.Popen(arguments, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and psutil.Process(process.pid).cpu_times().user < 2:
            time.sleep(0.05)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == 130
    assert (folder / "out.json").read_text() == "earlier"
    assert sorted(os.listdir(folder)) == ["d.json", "m.stan", "out.json", "slow.stan"]


def test_a_reader_that_has_gone_loses_no_file(folder):
    reader, writer = os.pipe()
    os.close(reader)
    done = audit(folder, "m.stan", "d.json", "--rows", "--csv", "rows.csv", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")
    assert "y[2]" in (folder / "rows.csv").read_text()


def test_data_from_a_pipe_and_json_onto_the_end_of_a_log(folder):
    log = folder / "log"
    log.write_text("earlier\n")
    with log.open("a") as end:
        audit(folder, "m.stan", "-", "--json", "/dev/stdout", input='{"N":1,"y":[6]}', stdout=end)
    first, rest = log.read_text().split("\n", 1)
    assert first == "earlier"
    assert json.loads(rest)["posterior"][0]["mean"] == pytest.approx(5)
