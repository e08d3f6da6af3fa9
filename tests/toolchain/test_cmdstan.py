import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from standfast.errors import InputError, ToolchainError
from standfast.inference.cmdstan import executable_for
from standfast.toolchain import cmdstan
from standfast.toolchain.process import Finished, run

PROGRAM = "parameters { real x; } model { x ~ std_normal(); }"
STANDFAST = [sys.executable, "-m", "standfast"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of programs, with a space in its path, for the CmdStan that is there."""
    found = cmdstan.find_cmdstan()
    monkeypatch.setattr(cmdstan, "find_cmdstan", lambda: found)
    monkeypatch.setenv("STANDFAST_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / "my cache"


def test_a_program_is_compiled_once_and_again_if_damaged(cache, monkeypatch):
    builds, build = [], cmdstan._build
    monkeypatch.setattr(cmdstan, "_build", lambda *arguments: builds.append(build(*arguments)))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(cmdstan.compiled, [PROGRAM] * 2)
    assert (first, len(builds)) == (second, 1)
    assert first.resolve().is_relative_to(cache)
    first.write_bytes(first.read_bytes()[:1000])
    assert "stan_version_major" in run([cmdstan.compiled(PROGRAM), "info"]).output
    assert len(builds) == 2


def test_a_program_that_cmdstan_rejects_leaves_nothing(cache):
    with pytest.raises(InputError, match="not in scope"):
        cmdstan.compiled("model { x ~ std_normal(); }")
    assert not list(cache.glob("programs/*/"))


def test_a_full_disk_is_named(cache, monkeypatch):
    full = Finished(2, "fatal error: error writing to cc.s: No space left on device")
    monkeypatch.setattr(cmdstan.CmdStan, "make", lambda *words, **variables: full)
    with pytest.raises(ToolchainError, match=r"No space left on device\. Free some space"):
        cmdstan.compiled(PROGRAM)


def stopped(words, child, stop, env=None):
    """Signal the command alone, once a `child` runs. Return its status and who outlives it."""
    process = psutil.Popen([*STANDFAST, *map(str, words)], env=env, stderr=subprocess.PIPE)
    deadline, children = time.monotonic() + 120, []
    while not any(child in line for line in children):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
        family = process.children(recursive=True)
        children = [" ".join(each.as_dict(["cmdline"])["cmdline"] or ()) for each in alive(family)]
    process.send_signal(stop)
    _, errors = process.communicate(timeout=60)
    assert b"Traceback" not in errors
    time.sleep(0.3)
    return process.returncode, alive(family)


def alive(processes):
    found = []
    for process in processes:
        try:
            found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            continue
    return found


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_chain_and_leaves_no_file(general, tmp_path, monkeypatch, stop):
    executable_for(general)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    words = ["audit", *general.files, "--method", "nuts", "--set", "iter_warmup=2000000000"]
    words += ["--set", "parallel_chains=2", "--json", tmp_path / "result.json"]
    assert stopped(words, "method=sample", stop) == (130, [])
    assert not list(tmp_path.iterdir())


def test_a_signal_ends_both_sides_of_a_refit(general, tmp_path, monkeypatch):
    executable_for(general)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    words = ["audit", *general.files, "--method", "advi"]
    words += ["--set", "iter=1000000000", "--set", "tol_rel_obj=10"]
    assert stopped(words, "tol_rel_obj=1e-300", signal.SIGTERM) == (130, [])
    assert not list(tmp_path.iterdir())


def test_a_signal_ends_the_compiler(tmp_path):
    cmdstan.find_cmdstan()
    (program := tmp_path / "new.stan").write_text(f"{PROGRAM} // {time.time()}")
    words = ["audit", program, "--method", "nuts"]
    assert stopped(words, "-x c++", signal.SIGTERM) == (130, [])
    built = cmdstan.plain_cache().glob("programs/*/program.stan")
    assert program.read_text() not in [path.read_text() for path in built]


def test_doctor_shows_what_was_found():
    found = cmdstan.find_cmdstan()
    output = run([*STANDFAST, "doctor"]).output
    assert f"{found.release} in {found.home}" in output
    assert found.compiler in output
