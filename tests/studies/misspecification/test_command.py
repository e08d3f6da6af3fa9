"""The study as a user runs it, on good days and bad."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from standfast.errors import InputError
from standfast.report import contents
from standfast.report.blocks import Figure
from standfast.studies.misspecification import methods, plan, study
from standfast.toolchain.process import kill

BIN = Path(sys.executable).parent
SMALL = "--profile quick --model blm --method nuts --method safebayes --size 40 --seeds 5"


@pytest.fixture
def start():
    """Start a command of this environment. Whatever is left of it at the end is killed."""
    with ExitStack() as stack:

        def started(command, *more, **options):
            name, *words = command.split()
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = psutil.Popen([BIN / name, *words, *more], **pipes | options)
            stack.enter_context(process)
            stack.callback(kill, [process])
            return process

        yield started


def run(arguments, out):
    command = [BIN / "standfast", "study", "misspecification", *arguments.split(), "--out", out]
    done = subprocess.run([*command, "--json", "-"], capture_output=True, text=True, timeout=900)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def timeless(result):
    return [{**row, "seconds": None} for row in result["results"]]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def stored(out):
    return {file: file.read_bytes() for file in out.glob("cells/[!.]*.json")}


def has_child(process, word):
    with suppress(psutil.NoSuchProcess):
        return any(word in " ".join(child.cmdline()) for child in process.children(recursive=True))


def running(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    result = run(SMALL, tmp_path_factory.mktemp("undisturbed"))
    assert len(result["results"]) == 20
    assert not any(row["failed"] for row in result["results"])
    return timeless(result)


def test_a_killed_run_resumes_to_the_same_rows(tmp_path, start, undisturbed):
    process = start(f"standfast study misspecification {SMALL} --workers 1 --out", tmp_path)
    wait_for(lambda: len(stored(tmp_path)) >= 2)
    children = process.children(recursive=True)
    process.kill()
    wait_for(lambda: not running([process, *children]))
    kept = stored(tmp_path)
    assert len(kept) < 20
    assert timeless(run(SMALL, tmp_path)) == undisturbed
    assert kept.items() <= stored(tmp_path).items()


def test_a_run_that_loses_a_worker_gives_the_same_rows(tmp_path, start, undisturbed):
    process = start(f"standfast study misspecification {SMALL} --json - --out", tmp_path)
    wait_for(lambda: stored(tmp_path))
    next(child for child in process.children() if "spawn_main" in " ".join(child.cmdline())).kill()
    assert len(stored(tmp_path)) < 20
    output, errors = process.communicate(timeout=600)
    assert (process.returncode, errors) == (0, "")
    assert timeless(json.loads(output)) == undisturbed


def test_a_separate_scheduler_with_two_workers_gives_the_same_rows(tmp_path, start, undisturbed):
    notice, elsewhere = tmp_path / "scheduler.json", tmp_path / "workers"
    elsewhere.mkdir()
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    quiet = {"stderr": subprocess.DEVNULL, "cwd": elsewhere}
    start(f"dask scheduler {local} --port 0 --scheduler-file", notice, **quiet)
    address = json.loads(wait_for(lambda: notice.exists() and notice.read_text()))["address"]
    start(f"dask worker {address} {local} --nworkers 2 --local-directory", elsewhere, **quiet)
    assert timeless(run(f"{SMALL} --scheduler {address}", tmp_path / "out")) == undisturbed


@pytest.mark.parametrize("moment", ["spawn_main", "method=sample"], ids=["starting", "sampling"])
@pytest.mark.parametrize("whole_group", [False, True], ids=["SIGTERM", "Ctrl-C"])
def test_an_interrupt_leaves_no_process_and_no_partial_file(tmp_path, start, whole_group, moment):
    methods.compile_for({"width": plan.WIDTH})
    scratch, out = tmp_path / "scratch", tmp_path / "out"
    scratch.mkdir()
    process = start(
        "standfast study misspecification --profile paper --model bnn --method nuts --out",
        out,
        env={**os.environ, "TMPDIR": str(scratch)},
        start_new_session=True,
    )
    wait_for(lambda: has_child(process, moment))
    children = process.children(recursive=True)
    if whole_group:
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.terminate()
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert errors.startswith("420 fits to do, of 420. Expect about")
    assert errors.count("\n") == 1
    wait_for(lambda: not running(children))
    assert list(scratch.iterdir()) == []
    assert [path for path in out.rglob("*") if path.is_file()] == []


def test_every_method_gives_rows_a_table_and_all_the_figures(tmp_path):
    result = run("--profile quick --size 30 --seeds 1 --width 2", tmp_path)
    with open(tmp_path / "results.csv") as file:
        table = list(csv.DictReader(file))
    assert len(table) == len(result["results"]) == 2 * (9 + 5)
    for line, row in zip(table, result["results"], strict=True):
        assert not row["failed"], row["reason"]
        assert (line["method"], float(line["square_risk"])) == (row["method"], row["square_risk"])
        assert (row["l2_distance"] is None) == (row["model"] == "bnn") or row[
            "method"
        ] == "safebayes"
        assert row["converged"] == (row["reason"] is None)
    numbers = sorted(int(file.stem.split("-")[1]) for file in (tmp_path / "figures").iterdir())
    assert numbers == list(range(1, 11))
    assert sum(isinstance(block, Figure) for block in contents.blocks(result, "full")) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": "fast"}, "quick, standard, paper"),
        ({"methods": ["hmc"]}, 'no --method "hmc"'),
        ({"models": ["bnn"], "methods": ["exact"]}, "closed form of the linear model"),
        ({"sizes": [0]}, "--size must be from 1"),
        ({"seeds": 0}, "--seeds must be from 1"),
        ({"seeds": 90_000}, "over the limit"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        study.misspecification(plan.Options(**options), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_output_folder_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="as the output folder"):
        study.misspecification(plan.Options("quick"), tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"
