"""`standfast compare`: several methods on one posterior, each set against NUTS."""

from typing import Annotated, Any

import typer

from standfast.cli import common
from standfast.errors import InputError


def command(
    program: common.Program,
    data: common.Data = None,
    of: common.Of = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="lrvb, advi, fullrank, laplace, pathfinder or auto. Repeat for more. The default "
            "is all but auto. NUTS always runs, as the reference.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="METHOD.KEY=VALUE", help="A method's own setting: advi.iter=20000."
        ),
    ] = None,
    level: common.Level = 0.95,
    include: common.Include = None,
    seed: common.Seed = 1,
    json_file: common.JsonFile = None,
    report_file: common.ReportFile = None,
) -> None:
    """Fit a Stan program by several methods, and show how far each is from NUTS.

    Exits 0 once it finishes, whatever the verdicts.
    """
    from standfast.analyses.compare import compare

    by_method: dict[str, dict[str, Any]] = {}
    for key, value in common.parse_settings(settings).items():
        name, dot, setting = key.partition(".")
        if not dot:
            raise InputError(f"Say which method {key} is for, as in --set advi.{key}={value}.")
        by_method.setdefault(name, {})[setting] = value
    model = common.load_model(program, data, include, json_file, report_file)
    comparison = compare(model, of, methods=method, level=level, seed=seed, settings=by_method)
    common.deliver(comparison.result, json_file, report_file)
