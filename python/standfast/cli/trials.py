"""`standfast trials`: pool a multi-site experiment, with no Stan to write."""

from pathlib import Path
from typing import Annotated

import typer

from standfast.cli import common

AllRows = Annotated[
    bool, typer.Option("--rows", help="List every person's influence, not only the largest.")
]


def command(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="CSV, TSV or xlsx: a row for each person, or a summary by site and arm with the "
            "columns n, mean and sd.",
        ),
    ],
    site: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The sites, if not called site or study.")
    ] = None,
    treatment: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The arms, if not called treatment, treated or arm."),
    ] = None,
    outcome: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The outcome, if several columns could be it."),
    ] = None,
    control: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The untreated arm, if not 0, false or no."),
    ] = None,
    tau_mean: Annotated[
        float | None, typer.Option(metavar="X", help="The prior mean of the pooled effect.")
    ] = None,
    tau_sd: Annotated[
        float | None, typer.Option(metavar="X", help="The prior sd of the pooled effect.")
    ] = None,
    spread_scale: Annotated[
        float | None,
        typer.Option(metavar="X", help="The scale of the half-normal prior on the spread."),
    ] = None,
    level: common.Level = 0.95,
    threshold: common.Threshold = 0.0,
    rows: AllRows = False,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help='"." or ",", where 1,234 could be either.')
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet to read.")] = None,
    seed: common.Seed = 1,
    json_file: common.JsonFile = None,
    report_file: common.ReportFile = None,
    csv_file: common.CsvFile = None,
) -> None:
    """Pool a multi-site experiment, and find the priors, sites and rows that matter.

    The default priors are weak and scale with the data. Set them in the outcome's units.
    """
    from standfast.analyses.trials import trials

    common.check_csv(csv_file, rows)
    common.check_outputs([file], json_file, report_file, csv_file)
    result = trials(
        file,
        site,
        treatment,
        outcome,
        control=control,
        tau_mean=tau_mean,
        tau_sd=tau_sd,
        spread_scale=spread_scale,
        level=level,
        threshold=threshold,
        rows=rows,
        decimal=decimal,
        sheet=sheet,
        seed=seed,
    ).result
    common.deliver(result, json_file, report_file, csv_file)
    common.exit_with_verdict(result)
