import hashlib
import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from standfast.errors import ToolchainError
from standfast.toolchain import conda
from standfast.toolchain.cmdstan import existing_cmdstan, find_cmdstan, users_cmdstans
from standfast.toolchain.process import run

FILES = {
    "bin/greet": b'#!/bin/sh\necho "$QUARTO_GREETING"\n',
    "etc/conda/activate.d/greet.sh": b"export QUARTO_GREETING=hello CXXFLAGS=-O0\n",
}
GREET = conda.Package("greet", "Greet", "greet", "Or install it by hand.", ("bin/*",))


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """A machine with an empty cache, no CmdStan, and a channel on disk that has one package."""
    (folder := tmp_path / "channel" / "noarch").mkdir(parents=True)
    index = {"name": "greet", "version": "1", "build": "0", "build_number": 0, "depends": []}
    index |= {"subdir": "noarch", "noarch": "generic"}
    info = {"info/index.json": json.dumps(index).encode(), "info/files": "\n".join(FILES).encode()}
    with tarfile.open(archive := folder / "greet-1-0.tar.bz2", "w:bz2") as tar:
        for name, content in (FILES | info).items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    index["sha256"] = hashlib.sha256(archive.read_bytes()).hexdigest()
    (folder / "repodata.json").write_text(json.dumps({"packages": {archive.name: index}}))
    monkeypatch.setenv("STANDFAST_CHANNEL", folder.parent.as_uri())
    monkeypatch.setenv("STANDFAST_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.delenv("CMDSTAN", raising=False)


def test_two_first_runs_install_once_and_keep_only_what_a_tool_needs(tmp_path):
    prepared = []
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(conda.install, [replace(GREET, prepare=prepared.append)] * 2)
    assert len(prepared) == 1
    assert first == second
    assert run(["greet"], first).output == "hello\n"
    assert "CXXFLAGS" not in first
    assert " " not in str(GREET.prefix)
    assert (tmp_path / "my cache/tools/greet/bin/greet").is_file()


def test_an_interrupted_install_counts_for_nothing():
    def interrupt(env):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        conda.install(replace(GREET, prepare=interrupt))
    assert conda.installed(GREET) is None
    assert run(["greet"], conda.install(GREET)).output == "hello\n"


@pytest.mark.parametrize("victim", ["bin/greet", conda.RECEIPT])
def test_a_damaged_install_is_done_again(victim):
    conda.install(GREET)
    (GREET.prefix / victim).write_text("{")
    assert run(["greet"], conda.install(GREET)).output == "hello\n"


def test_without_a_channel_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("STANDFAST_CHANNEL", (tmp_path / "unreachable").as_uri())
    with pytest.raises(ToolchainError, match=r"(?s)Check the network.*C\+\+ compiler.*set CMDSTAN"):
        find_cmdstan()


def test_a_cache_that_cannot_be_made_says_what_to_do(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STANDFAST_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(ToolchainError, match="STANDFAST_CACHE"):
        conda.install(GREET)


def test_the_users_cmdstan_is_used_unless_it_is_too_old(tmp_path, monkeypatch):
    for version in ("2.9.0", "2.36.0", "2.38.0"):
        (home := tmp_path / ".cmdstan" / f"cmdstan-{version}").mkdir(parents=True)
        (home / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    for variable in ("MAKE", "CXX"):
        monkeypatch.setenv(variable, "true")
    monkeypatch.setenv("CMDSTAN", str(tmp_path / ".cmdstan" / "cmdstan-2.36.0"))
    assert users_cmdstans()[0].fault == "it is older than 2.37"
    assert find_cmdstan().release == "2.38.0"
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert existing_cmdstan() is None
