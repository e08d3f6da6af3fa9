import ast
import subprocess
import sys
from pathlib import Path

import pytest

import standfast

ROOT = Path(standfast.__file__).parent
LAYERS = ["toolchain", "model", "inference", "robustness", "report", "analyses", "studies", "cli"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    for path in (ROOT / layer).rglob("*.py"):
        for name in imports(path):
            assert not (name[0] == "standfast" and name[1] in later), (path, name)
            assert layer == "model" or name[0] not in ("stanli", "bridgestan"), (path, name)


@pytest.mark.parametrize("name", standfast.__all__)
def test_public_names_exist_and_are_documented(name):
    assert getattr(standfast, name).__doc__


def test_an_audit_imports_nothing_heavy():
    script = """
import sys, standfast as sf
repr(sf.audit(sf.Model.from_code("parameters { real x; } model { x ~ normal(1, 2); }"), "x"))
print(*{name.split(".")[0] for name in sys.modules})
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    heavy = {"scipy", "pandas", "arviz_stats", "matplotlib", "cmdstanpy", "dask", "autograd"}
    assert not heavy & set(done.stdout.split())
