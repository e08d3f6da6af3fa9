"""The `standfast` command, and how each kind of failure ends."""

import logging
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from standfast import __version__
from standfast.cli.common import BAD_INPUT, FAILED
from standfast.errors import InputError, StandfastError

# Each is the function `command` of the module with its name.
COMMANDS = ("audit", "demo", "compare", "trials", "report", "doctor")
STUDIES = ("microcredit", "misspecification")
_STYLE: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 100},
}


def build() -> typer.Typer:
    app, study = typer.Typer(**_STYLE), typer.Typer(help="Rerun a published study.", **_STYLE)
    app.callback()(_options)
    for group, prefix, names in ((app, "", COMMANDS), (study, "study_", STUDIES)):
        for name in names:
            group.command(name)(import_module(f"standfast.cli.{prefix}{name}").command)
    app.add_typer(study, name="study")
    return app


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"standfast {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """How far can you trust this posterior? Audit an unedited Stan program in seconds."""


def main() -> None:
    # Idle BLAS threads spin, which doubles the CPU time of a short run and gains nothing.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Threads of cmdstanpy and Dask outlive their work, and would log its end as an error.
    logging.disable()
    # SIGTERM takes the path of Ctrl-C, which the samplers poll for and which cleans up.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        build()(prog_name="standfast")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except StandfastError as error:
        _fail(str(error), BAD_INPUT if isinstance(error, InputError) else FAILED)
    except MemoryError:
        _fail("There is not enough memory. Ask about fewer quantities with --of.", FAILED)
    except Exception as error:
        if os.environ.get("STANDFAST_DEBUG"):
            raise
        if isinstance(error, OSError):
            _fail(f"{error.strerror or error}: {error.filename or 'a file'}.", FAILED)
        advice = "This is a fault in standfast. Set STANDFAST_DEBUG=1 to see where."
        _fail(f"{type(error).__name__}: {error}\n{advice}", FAILED)


def _fail(message: str, status: int) -> NoReturn:
    from standfast.report.words import printable

    print("error: " + printable(message).replace("\n", "\n       "), file=sys.stderr)
    sys.exit(status)
