"""`standfast study microcredit`: rerun the study of linear response on seven trials."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from standfast import files
from standfast.cli import common
from standfast.cli.trials import AllRows
from standfast.errors import InputError

JSON_NAME, REPORT_NAME, FIGURES = "microcredit.json", "microcredit.html", "figures"


def command(
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The households: site, treated and profit. The default is the embedded summary.",
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the JSON, figures and report.")
    ] = Path("microcredit-study"),
    rows: AllRows = False,
    seed: common.Seed = 1,
    json_file: common.JsonFile = None,
    report_file: common.ReportFile = None,
    csv_file: common.CsvFile = None,
) -> None:
    """Compare NUTS, mean-field VB, linear response and ADVI on the microcredit trials.

    It uses CmdStan and Quarto, which are installed on first need.
    """
    from standfast.report.figures import save_figures
    from standfast.report.quarto import render
    from standfast.report.saved import to_json
    from standfast.report.spreadsheet import write_rows_csv
    from standfast.studies.microcredit.study import run_study

    common.check_csv(csv_file, rows)
    try:
        (out / FIGURES).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out / FIGURES}: {error.strerror}.") from None
    common.check_outputs([data], out / JSON_NAME, out / REPORT_NAME, csv_file)
    common.check_outputs([data], json_file, report_file, csv_file)

    result = run_study(data, rows, seed)
    result["run"]["command"] = ["standfast", *sys.argv[1:]]
    files.write_text(out / JSON_NAME, to_json(result))
    if csv_file is not None:
        write_rows_csv(result["methods"][0], csv_file)
    save_figures(result, out / FIGURES)
    common.deliver(result, json_file, report_file)
    if report_file is None:
        render(result, out / REPORT_NAME)
    typer.echo(f"\nThe results are in {out}.", err=True)
