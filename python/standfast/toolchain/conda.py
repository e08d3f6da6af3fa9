"""Tools from conda-forge, each installed once into its own folder of the cache."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from standfast.errors import ToolchainError
from standfast.files import write_text
from standfast.progress import say, step
from standfast.toolchain.cache import check_space, locked, plain_cache
from standfast.toolchain.process import last_words, run

# Written last: a folder without it is an interrupted install.
RECEIPT = "standfast.json"

# What is kept of the packages' activation. Their compiler flags are for building conda packages.
KEPT = ("CMDSTAN", "CC", "CXX", "AR", "SDKROOT", "CONDA_BUILD_SYSROOT", "MACOSX_DEPLOYMENT_TARGET")
KEPT_PREFIXES = ("QUARTO_", "DENO_", "TYPST_")
COMPILER_FLAGS = ("CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "MAKEFLAGS")


@dataclass(frozen=True)
class Package:
    """A tool on conda-forge."""

    name: str
    title: str
    spec: str
    by_hand: str
    """What to do where the install cannot be done."""
    vital: tuple[str, ...]
    """Patterns of the files whose loss or truncation calls for a new install."""
    prepare: Callable[[dict[str, str]], None] = lambda env: None
    """The last step of the install, given the tool's environment."""

    @property
    def prefix(self) -> Path:
        return plain_cache() / "tools" / self.name


def installed(package: Package) -> dict[str, str] | None:
    """Return the environment that runs the package, or None unless it is installed and whole."""
    prefix = package.prefix
    try:
        receipt = json.loads((prefix / RECEIPT).read_text(encoding="utf-8"))
        # Packages have their prefix written into them, so a cache that has moved is broken.
        whole = receipt["prefix"] == str(prefix) and all(
            (prefix / name).stat().st_size == size for name, size in receipt["sizes"].items()
        )
        return _environment(prefix, receipt["variables"]) if whole else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def install(package: Package) -> dict[str, str]:
    """Return the environment that runs the package, after installing it if need be."""
    if env := installed(package):
        return env
    prefix = package.prefix
    with locked(prefix):
        if env := installed(package):
            return env
        if os.name != "posix":
            raise ToolchainError(f"{package.title} was not found. {package.by_hand}")
        say(f"Installing {package.title} from conda-forge into {prefix}. This happens once.")
        (prefix / RECEIPT).unlink(missing_ok=True)
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            _download(package)
            variables = _activate(prefix)
            env = _environment(prefix, variables)
            package.prepare(env)
        except BaseException:
            shutil.rmtree(prefix, ignore_errors=True)
            raise
        sizes = {
            str(path.relative_to(prefix)): path.stat().st_size
            for pattern in package.vital
            for path in prefix.glob(pattern)
        }
        receipt = {"format": 1, "prefix": str(prefix), "variables": variables, "sizes": sizes}
        write_text(prefix / RECEIPT, json.dumps(receipt, indent=1))
        return env


def _download(package: Package) -> None:
    """Fetch and link the packages. An interrupt keeps those that arrived, for the next try."""
    downloads = package.prefix.with_name(f"{package.name}-downloads")
    module = [sys.executable, "-P", "-m", "standfast.toolchain.download"]
    with step(f"Installing {package.title}", total=1) as advance:
        finished = run(
            [*module, package.prefix, downloads, package.spec],
            on_line=lambda line: advance(float(line[5:]) if line.startswith("done ") else 0),
        )
    shutil.rmtree(downloads, ignore_errors=True)
    if finished.status:
        check_space(finished.output)
        lines = [line for line in finished.output.splitlines() if not line.startswith("done ")]
        cause = last_words("\n".join(lines))
        raise ToolchainError(
            f"{package.title} was not found, and could not be installed from conda-forge:\n"
            f"{cause}\nCheck the network and run this again. {package.by_hand}"
        )


def _activate(prefix: Path) -> dict[str, str]:
    """Return the variables that the packages' activation scripts set."""
    script = 'for f in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$f"; done &>/dev/null'
    env = {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix / 'bin'}{os.pathsep}{os.defpath}"}
    entries = run(["bash", "-c", f"{script}; env -0"], env).output
    pairs = (entry.partition("=") for entry in entries.split("\0"))
    return {key: value for key, _, value in pairs if key in KEPT or key.startswith(KEPT_PREFIXES)}


def _environment(prefix: Path, variables: dict[str, str]) -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if key not in COMPILER_FLAGS}
    path = f"{prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    return {**inherited, **variables, "PATH": path}
