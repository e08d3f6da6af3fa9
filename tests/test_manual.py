"""The manual's examples run, and print what it says. UPDATE_MANUAL=1 rewrites their output."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SESSION = re.compile(r"(?<=```console\n)(.*?)(?=```)", re.DOTALL)
NUMBER = re.compile(r"[-+]?\d[\d,]*\.?\d*(?:e-?\d+)?")


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def replay(session, folder):
    """Return a session with the real output. Several commands in a row show none."""
    commands = re.findall(r"^\$ (.*)", session, re.MULTILINE)
    shown = ""
    for command in commands:
        words = [sys.executable, "-m", "standfast", *shlex.split(command)[1:]]
        screen = os.environ | {"COLUMNS": "90", "LINES": "32"}
        done = subprocess.run(words, cwd=folder, env=screen, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        shown += f"$ {command}\n" + (done.stdout if len(commands) == 1 else "")
    return shown


def words_and_numbers(text):
    text = re.sub(r"in [\d.]+ s\b", "in a moment", " ".join(text.split()))
    return NUMBER.sub("#", text), [float(n.replace(",", "")) for n in NUMBER.findall(text)]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_sessions_print_what_the_page_shows(page, folder):
    text = (ROOT / page).read_text()
    replayed = SESSION.sub(lambda match: replay(match[0], folder), text)
    if os.environ.get("UPDATE_MANUAL"):
        (ROOT / page).write_text(text := replayed)
    shown, printed = (words_and_numbers("".join(SESSION.findall(t))) for t in (text, replayed))
    assert shown[0] == printed[0] != ""
    # Another processor rounds differently, which can change how many draws are taken.
    assert shown[1] == pytest.approx(printed[1], rel=0.15, abs=0.3)


def test_the_python_example_runs(folder, monkeypatch):
    monkeypatch.chdir(folder)
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec(example[1], names := {})
    assert names["audit"].trusted
    assert (folder / "schools-audit.json").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]
