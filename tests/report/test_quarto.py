"""Writing a report when things go wrong. Quarto is a shell script here."""

import os
import signal
import threading
import time

import psutil
import pytest

from standfast.errors import InputError, ToolchainError
from standfast.report import quarto


@pytest.fixture
def bare(made):
    """A result without figures, which is quick to write."""
    return made.audit(posterior=[], prior=[], diagnostics={})


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    def install(body):
        script = tmp_path_factory.mktemp("bin") / "quarto"
        script.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo 1.9.0 && exit\n{body}\n')
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")

    return install


def test_a_failure_says_why_and_keeps_the_old_report(bare, install, tmp_path):
    install(r"printf 'pandoc\n  to: html\nERROR: no such font\n\nStack trace:\n  at x\n'; exit 1")
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(ToolchainError, match=r"It said:\nERROR: no such font\n`standfast doctor`"):
        quarto.render(bare, path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]


def test_ctrl_c_leaves_no_process_and_no_file(bare, install, tmp_path):
    started = tmp_path / "started"
    install(
        f'sleep 60 & echo "$$ $! $TMPDIR" > "{started}.part"; mv "{started}.part" "{started}"; wait'
    )

    def interrupt():
        deadline = time.monotonic() + 60
        while not started.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            quarto.render(bare, tmp_path / "report.pdf")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    shell, child, scratch = started.read_text().split()
    ours = [each for each in psutil.process_iter() if each.pid in (int(shell), int(child))]
    _, alive = psutil.wait_procs(ours, timeout=2)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert not os.path.exists(scratch)
    assert list(tmp_path.iterdir()) == [started]


def test_a_source_needs_no_quarto_and_spares_the_users_files(bare, install, tmp_path):
    install("exit 1")
    mine = tmp_path / "report-assets" / "mine.png"
    mine.parent.mkdir()
    mine.write_text("mine")
    source = quarto.render(bare, tmp_path / "report.qmd").read_text(encoding="utf-8")
    assert "css: report-assets/report.css" in source
    assert mine.with_name("report.css").exists()
    assert mine.read_text() == "mine"


def test_sources_with_like_names_keep_their_own_figures(tmp_path):
    names = ["a b.qmd", "a-b.qmd", "a:b.qmd", "é.qmd", "ü.qmd"]
    assert len({quarto.assets_folder(tmp_path / name) for name in names}) == len(names)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("report.docx", r"\.html, \.pdf or \.qmd"), ("report", "End its"), ("no/a.pdf", "no folder")],
)
def test_a_bad_name_is_refused(bare, tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        quarto.render(bare, tmp_path / name)


def test_no_folder_of_the_author_reaches_a_report(bare, tmp_path):
    bare["trusted"] = False
    bare["reasons"] = ["Stan stopped in '/home/ada/My Secret/model.stan', line 3."]
    bare["run"] |= {
        "command": ["standfast", "audit", "/home/ada/a.b c/m.stan", r"--json=C:\Users\ada\r.json"],
        "program": "// Written for /home/ada/study/data.json\nmodel { target += a /b/c; }",
        "program_name": "/home/ada/m.stan",
        "hashes": {"/home/ada/data.json": "0f"},
    }
    bare["run"]["command"] += ["--set", "inits=/home/ada/start.json"]
    source = quarto.render(bare, tmp_path / "report.qmd").read_text(encoding="utf-8")
    assert "ada" not in source
    assert "Secret" not in source
    assert "standfast audit m.stan --json=r.json" in source
    assert "a /b/c" in source
    bare["run"] |= {"command": None, "options": {"settings": {"inits": ["/home/ada/start.json"]}}}
    source = quarto.render(bare, tmp_path / "report.qmd").read_text(encoding="utf-8")
    assert "start.json" in source
    assert "ada" not in source
