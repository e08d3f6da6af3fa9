"""`standfast study misspecification`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from standfast.cli.common import JsonFile, ReportFile, check_outputs, deliver
from standfast.progress import say


def _names(flag: str, meaning: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar="NAME", help=f"{meaning} Repeat for more; all by default.")


def command(
    profile: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="quick (minutes), standard (under an hour) or paper (hours)."
        ),
    ] = "standard",
    model: Annotated[
        list[str] | None, _names("--model", "blm, the linear model, or bnn, the network.")
    ] = None,
    method: Annotated[
        list[str] | None,
        _names(
            "--method",
            "nuts, advi, fullrank, laplace or mle; for blm also "
            "exact, vb, vb-diagonal or safebayes.",
        ),
    ] = None,
    size: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", help="A sample size, in place of the profile's. Repeat for more."
        ),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="COUNT", help="Data sets for each size and noise.")
    ] = None,
    coordinates: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="What advi and fullrank take to be normal: beta, or scaled for beta / sigma.",
        ),
    ] = "beta",
    width: Annotated[int, typer.Option(metavar="N", help="The network's hidden units.")] = 20,
    structured: Annotated[
        bool,
        typer.Option(
            help="Fit the network's fullrank by its structure, or in CmdStan, which takes hours."
        ),
    ] = True,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the table and figures. A rerun resumes here.")
    ] = Path("misspecification"),
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler to use in place of local workers."),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="COUNT", min=1, help="Local workers. The default is one a core."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The first data set's seed.")] = 1,
    json_file: JsonFile = None,
    report_file: ReportFile = None,
) -> None:
    """Is Bayes inconsistent for a misspecified linear model and neural network?"""
    from standfast.studies.misspecification import plan, study

    options = plan.Options(
        profile.lower(),
        [name.lower() for name in model or ()],
        [name.lower() for name in method or ()],
        size or (),
        seeds,
        seed,
        coordinates.lower(),
        width,
        structured,
    )
    plan.check(options)
    # First, so that the other outputs may go into this folder.
    study.prepare(out)
    check_outputs([], json_file, report_file)
    # A run of hours states its cost even in a batch job's log.
    announce = partial(print, file=sys.stderr) if options.profile == "paper" else say
    found = study.misspecification(
        options,
        out,
        scheduler=scheduler,
        workers=workers,
        announce=announce,
        command=["standfast", *sys.argv[1:]],
    )
    deliver(found.result, json_file, report_file)
    say(f"The table is {out / 'results.csv'}, and the figures are in {out / 'figures'}.")
