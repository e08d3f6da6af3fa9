"""CmdStan and its compiler, found or installed, and programs compiled once for their content."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from standfast.errors import InputError, ToolchainError
from standfast.files import cache_dir, write_text
from standfast.progress import step
from standfast.toolchain import conda
from standfast.toolchain.cache import check_space, is_plain, locked, plain_cache
from standfast.toolchain.process import Finished, last_words, run

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

# cmdstanpy refuses an earlier CmdStan.
OLDEST = (2, 37)

# What every program is called in CmdStan's messages, so that one build serves any file name.
PROGRAM_NAME = "program.stan"
EXECUTABLE = "program.exe" if os.name == "nt" else "program"


@dataclass(frozen=True)
class CmdStan:
    """An installation of CmdStan, and the environment in which it builds."""

    home: Path
    env: Mapping[str, str]
    ours: bool = False
    """Whether standfast installed it."""

    @property
    def version(self) -> tuple[int, ...]:
        """The version, or () where `home` holds no CmdStan."""
        found = re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", _text(self.home / "makefile"))
        return tuple(map(int, found.groups())) if found else ()

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def compiler(self) -> str | None:
        """The path of the C++ compiler that make will call."""
        local = re.findall(r"^\s*CXX\s*:?=\s*(\S+)", _text(self.home / "make" / "local"), re.M)
        name = (local[-1:] or self.env.get("CXX", "").split() or ["g++"])[0]
        return shutil.which(name, path=self.env.get("PATH"))

    @property
    def fault(self) -> str | None:
        """Why this CmdStan cannot be used, if it cannot."""
        if not self.version:
            return "there is no CmdStan in that folder"
        if self.version < OLDEST:
            return f"it is older than {OLDEST[0]}.{OLDEST[1]}"
        if not is_plain(self.home):
            return "a space or a symbol in its path breaks make"
        if not shutil.which(self.env.get("MAKE", "make"), path=self.env.get("PATH")):
            return "make is not on the PATH"
        return None if self.compiler else "its C++ compiler is not on the PATH"

    def make(self, *words: str, **variables: str) -> Finished:
        """Run make in CmdStan's folder, with more environment `variables`."""
        # conda-forge turns the precompiled header off. It more than halves each compile.
        header = ["PRECOMPILED_HEADERS=true"] if self.ours else []
        command = ["make" if self.ours else self.env.get("MAKE", "make"), *header, *words]
        return run(command, {**self.env, **variables}, self.home)


def find_cmdstan() -> CmdStan:
    """Return a CmdStan that works, installing one with a compiler on first need."""
    return existing_cmdstan() or _from_conda(conda.install(CMDSTAN))


def existing_cmdstan() -> CmdStan | None:
    """Return a CmdStan that is already on this machine: the user's own before ours."""
    if usable := [cmdstan for cmdstan in users_cmdstans() if cmdstan.fault is None]:
        return usable[0]
    env = conda.installed(CMDSTAN)
    return _from_conda(env) if env else None


def users_cmdstans() -> list[CmdStan]:
    """Return $CMDSTAN, then those that cmdstanpy or CmdStanR installed, the newest first."""
    env = dict(os.environ)
    named = [CmdStan(Path(env["CMDSTAN"]).absolute(), env)] if env.get("CMDSTAN") else []
    others = [CmdStan(home, env) for home in (Path.home() / ".cmdstan").glob("cmdstan-*/")]
    return named + sorted(others, key=lambda cmdstan: cmdstan.version, reverse=True)


def compile_program(code: str, stanc_options: Sequence[str] = ()) -> "CmdStanModel":
    """Return cmdstanpy's handle on `compiled(code, stanc_options)`."""
    from cmdstanpy import CmdStanModel

    return CmdStanModel(exe_file=compiled(code, stanc_options))


def compiled(code: str, stanc_options: Sequence[str] = ()) -> Path:
    """Return the executable of a program without includes, from the cache if it is there.

    `stanc_options` are flags such as "--O1".
    """
    cmdstan = find_cmdstan()
    recipe = [code, list(stanc_options), str(cmdstan.home), cmdstan.version]
    recipe.append(_text(cmdstan.home / "make" / "local"))
    key = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:24]
    folder = plain_cache() / "programs" / key
    if not _is_built(folder):
        # The user's CmdStan may yet have to build its own libraries, which no two makes can share.
        with locked(folder), nullcontext() if cmdstan.ours else locked(folder.with_name("make")):
            if not _is_built(folder):
                _build(cmdstan, code, stanc_options, folder)
    return folder / EXECUTABLE


def _is_built(folder: Path) -> bool:
    try:
        return json.loads(_text(folder / conda.RECEIPT)) == _receipt(folder)
    except (OSError, ValueError):
        return False


def _receipt(folder: Path) -> dict[str, object]:
    executable = folder / EXECUTABLE
    digest = hashlib.sha256(executable.read_bytes()).hexdigest()
    return {"format": 1, "sha256": digest, "runs": os.access(executable, os.X_OK)}


def _build(cmdstan: CmdStan, code: str, stanc_options: Sequence[str], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        (folder / PROGRAM_NAME).write_text(code, encoding="utf-8")
        flags = " ".join([f"--filename-in-msg={PROGRAM_NAME}", *stanc_options])
        target = (folder / EXECUTABLE).as_posix()
        with step("Compiling the program with CmdStan"):
            finished = cmdstan.make(f"STANCFLAGS+={flags}", target, TMPDIR=str(folder))
        if finished.status:
            raise _failure(cmdstan, finished.output)
        write_text(folder / conda.RECEIPT, json.dumps(_receipt(folder)))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _failure(cmdstan: CmdStan, output: str) -> Exception:
    check_space(output)
    if rejected := re.search(r"(Syntax|Semantic) error.*?(?=^\S*make: )", output, re.S | re.M):
        return InputError(f"CmdStan {cmdstan.release} rejects the program. {rejected[0].strip()}")
    errors = [line for line in output.splitlines() if re.search(r"\berror\b|\*\*\*", line, re.I)]
    if any("program.hpp" in line for line in errors):
        remedy = "The fault is in the C++ that Stan wrote. Report it to Stan, with the program."
    elif "Killed" in output:
        remedy = "The compiler was killed, most likely for want of memory. It needs about 2 GB."
    elif cmdstan.ours:
        remedy = f"The install may be damaged: delete {cache_dir() / 'tools'} and run this again."
    else:
        remedy = f"Run `make build` in {cmdstan.home} to check that CmdStan and its compiler work."
    cause = last_words("\n".join(errors) or output)
    return ToolchainError(f"CmdStan {cmdstan.release} could not compile:\n{cause}\n{remedy}")


def _precompile_header(env: dict[str, str]) -> None:
    cmdstan = _from_conda(env)
    header = cmdstan.make("print-PRECOMPILED_MODEL_HEADER").output.rpartition("=")[2].strip()
    # With its list of dependencies, so that no later compile writes into CmdStan's folder.
    with step("Preparing CmdStan's headers"):
        finished = cmdstan.make("-j2", header, header.removesuffix(".hpp.gch") + ".d")
    if finished.status:
        raise _failure(cmdstan, finished.output)


def _from_conda(env: dict[str, str]) -> CmdStan:
    return CmdStan(Path(env["CMDSTAN"]), env, ours=True)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


CMDSTAN = conda.Package(
    name="cmdstan",
    title="CmdStan",
    spec="cmdstan>=2.37,<3",
    by_hand="Or install CmdStan 2.37 or later, make and a C++ compiler yourself "
    "(`conda install -c conda-forge cmdstan` brings all three), and set CMDSTAN to its folder.",
    vital=(
        "bin/make",
        "bin/*++",
        "bin/cmdstan/makefile",
        "bin/cmdstan/bin/stanc",
        "bin/cmdstan/src/cmdstan/main.o",
        "bin/cmdstan/stan/src/stan/model/model_header.hpp.gch/*.gch",
        "lib/libtbb.*",
        "libexec/gcc/*/*/cc1plus",
    ),
    prepare=_precompile_header,
)
