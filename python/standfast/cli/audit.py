"""`standfast audit`: a program's posterior, whether to trust it, and what it depends on."""

from pathlib import Path
from typing import Annotated

import typer

from standfast.cli import common


def command(
    program: common.Program,
    data: common.Data = None,
    of: common.Of = None,
    hyper: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A further real data variable to vary."),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="auto, lrvb, nuts, advi, fullrank, laplace or pathfinder."
        ),
    ] = "auto",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One of the method's own settings."),
    ] = None,
    draws: Annotated[
        list[Path] | None,
        typer.Option(metavar="CSV", help="Audit CmdStan's draws, with no new fit. One a chain."),
    ] = None,
    level: common.Level = 0.95,
    threshold: common.Threshold = 0.0,
    check: Annotated[
        bool, typer.Option("--check", help="Confirm the largest derivatives by refits.")
    ] = False,
    rows: Annotated[
        bool, typer.Option("--rows", help="Find the rows that matter, and check the model's fit.")
    ] = False,
    by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Drop each group of this integer data variable."),
    ] = None,
    what_if: Annotated[
        list[str] | None,
        typer.Option(metavar="CHANGE", help="Try 'tau ~ normal(0, 1)' or 'prior_sd = 2'."),
    ] = None,
    effort: Annotated[float, typer.Option(metavar="X", help="Multiply the draws by this.")] = 1,
    include: common.Include = None,
    seed: common.Seed = 1,
    json_file: common.JsonFile = None,
    report_file: common.ReportFile = None,
    csv_file: common.CsvFile = None,
) -> None:
    """Fit a Stan program, check the fit, and find what its conclusions depend on.

    Exits 0 if the numbers are trusted, 3 if they are not, and 2 on bad input.
    """
    from standfast.analyses.audit import audit

    common.check_csv(csv_file, rows)
    outputs = json_file, report_file, csv_file
    common.check_outputs(draws or (), *outputs)
    model = common.load_model(program, data, include, *outputs)
    result = audit(
        model,
        of,
        hyper=hyper,
        method=method,
        draws=draws or None,
        level=level,
        threshold=threshold,
        check=check,
        rows=rows,
        by=by,
        what_if=what_if,
        seed=seed,
        effort=effort,
        settings=common.parse_settings(settings),
    ).result
    common.deliver(result, *outputs)
    common.exit_with_verdict(result)
