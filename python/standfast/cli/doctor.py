"""`standfast doctor`: the tools that were found, and those that would be installed."""

import platform
import shutil
from collections.abc import Iterator
from typing import Annotated

import typer

from standfast import __version__
from standfast.files import cache_dir

ON_FIRST_NEED = "not found; installed from conda-forge on first need, or by --install"


def command(
    install: Annotated[
        bool, typer.Option("--install", help="Install what is missing now, and test CmdStan.")
    ] = False,
) -> None:
    """Show the CmdStan, compiler and Quarto that standfast will use."""
    if install:
        from standfast.toolchain.cmdstan import compiled
        from standfast.toolchain.quarto import find_quarto

        compiled("parameters { real x; } model { x ~ std_normal(); }")
        find_quarto()
    for name, state in _findings():
        typer.echo(f"{name:<10} {state}")


def _findings() -> Iterator[tuple[str, str]]:
    from importlib.metadata import version

    from standfast.toolchain.cmdstan import existing_cmdstan, users_cmdstans
    from standfast.toolchain.quarto import existing_quarto, quarto_version

    yield "standfast", f"{__version__}, on Python {platform.python_version()}"
    yield "stanli", f"{version('stanli')}; a default audit needs nothing below"
    if cmdstan := existing_cmdstan():
        yield "CmdStan", f"{cmdstan.release} in {cmdstan.home}"
    else:
        yield "CmdStan", ON_FIRST_NEED
    for other in users_cmdstans():
        if other.fault:
            yield "", f"{other.home} is passed over: {other.fault}"
    yield "compiler", str(cmdstan.compiler) if cmdstan else "comes with CmdStan"
    if quarto := existing_quarto():
        release = ".".join(map(str, quarto_version(quarto))) or "does not run; delete its folder:"
        yield "Quarto", f"{release} {quarto.executable}"
    else:
        yield "Quarto", ON_FIRST_NEED
    cache = cache_dir()
    programs = len(list(cache.glob("programs/*/")))
    free = shutil.disk_usage(next(path for path in (cache, *cache.parents) if path.exists())).free
    yield "cache", f"{cache} (compiled programs: {programs}; {free / 1e9:.1f} GB free)"
