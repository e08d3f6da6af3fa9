"""Quarto: the one on the PATH, or else one installed from conda-forge."""

import os
import re
import shutil
from pathlib import Path

from standfast.toolchain import conda
from standfast.toolchain.process import Tool, run

# The first release whose Typst can set the PDF template.
OLDEST = (1, 7)

QUARTO = conda.Package(
    name="quarto",
    title="Quarto",
    spec="quarto>=1.7,<2",
    by_hand="Or install Quarto 1.7 or later from quarto.org, and put it on the PATH.",
    vital=("bin/quarto*", "bin/deno", "bin/pandoc", "bin/typst", "bin/sass"),
)


def find_quarto() -> Tool:
    """Return a Quarto that works, installing one on first need."""
    return existing_quarto() or _from_conda(conda.install(QUARTO))


def existing_quarto() -> Tool | None:
    """Return a Quarto that is already on this machine."""
    if found := shutil.which("quarto"):
        tool = Tool(Path(found), dict(os.environ))
        if quarto_version(tool) >= OLDEST:
            return tool
    env = conda.installed(QUARTO)
    return _from_conda(env) if env else None


def quarto_version(tool: Tool) -> tuple[int, ...]:
    """Return the version, or () for a Quarto that does not run."""
    finished = run([tool.executable, "--version"], tool.env)
    version = re.search(r"^(\d+)\.(\d+)\.(\d+)", finished.output, re.MULTILINE)
    return tuple(map(int, version.groups())) if version and not finished.status else ()


def _from_conda(env: dict[str, str]) -> Tool:
    # The package points QUARTO_DENO_DOM at the machine that built it.
    plugin = {"QUARTO_DENO_DOM": env.get("DENO_DOM_PLUGIN", "")}
    return Tool(QUARTO.prefix / "bin" / "quarto", env | plugin)
