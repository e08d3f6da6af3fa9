"""The options and the outputs that every analysis shares."""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from standfast import files
from standfast.errors import InputError, StandfastError

if TYPE_CHECKING:
    from standfast.model.model import Model

TRUSTED, FAILED, BAD_INPUT, NOT_TRUSTED = 0, 1, 2, 3

Program = Annotated[Path, typer.Argument(metavar="PROGRAM", help="A Stan program, as it is.")]
Data = Annotated[
    Path | None, typer.Argument(metavar="[DATA]", help="Its Stan JSON; - is standard input.")
]
Of = Annotated[
    list[str] | None,
    typer.Option(
        "--of",
        metavar="NAME",
        help="A variable, an element, or a Stan expression such as 'tau > 0'. Repeat for more. "
        "The default is every parameter.",
    ),
]
Include = Annotated[
    list[Path] | None,
    typer.Option("--include", metavar="DIR", help="A further folder to search for #include."),
]
Level = Annotated[float, typer.Option(metavar="P", help="The probability of each interval.")]
Threshold = Annotated[
    float, typer.Option(metavar="X", help="A conclusion is about the side of this value.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same numbers.")]
JsonFile = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Save the result as JSON; - is standard output."),
]
ReportFile = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE", help="Write a report: .html, .pdf or .qmd."),
]
CsvFile = Annotated[
    Path | None,
    typer.Option("--csv", metavar="FILE", help="With --rows, save each row's influence as CSV."),
]


def parse_settings(pairs: Iterable[str] | None) -> dict[str, Any]:
    """Return `--set KEY=VALUE` options. A value is JSON if it can be, and otherwise text."""
    settings = {}
    for pair in pairs or ():
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise InputError(f'--set takes KEY=VALUE, such as iter=20000, not "{pair}".')
        try:
            settings[key] = json.loads(text.lower() if text.istitle() else text)
        except ValueError:
            settings[key] = text
    return settings


def check_csv(csv_file: Path | None, rows: bool) -> None:
    if csv_file is not None and not rows:
        raise InputError("--csv saves the rows' influence, so it needs --rows.")


def check_outputs(
    inputs: Iterable[Path | None],
    json_file: Path | None = None,
    report_file: Path | None = None,
    *others: Path | None,
) -> None:
    """Refuse, before any work, an output that cannot be written or that would destroy a file."""
    if report_file is not None:
        from standfast.report.quarto import check_format

        check_format(report_file)
    read = list(filter(None, inputs))
    outputs = list(
        filter(None, [None if _is_stdout(json_file) else json_file, report_file, *others])
    )
    for index, path in enumerate(outputs):
        if _is_stdout(path):
            raise InputError(f"Only --json can go to standard output. Give a file, not {path}.")
        files.check_output(path, read)
        if path.resolve() in (other.resolve() for other in outputs[:index]):
            raise InputError(f"Two outputs are both {path}. Give each its own name.")


def load_model(
    program: Path, data: Path | None, include: list[Path] | None, *outputs: Path | None
) -> "Model":
    """Load a model, and refuse an output that is one of its files, the included ones too."""
    from standfast.model.model import Model

    data = Path("/dev/stdin") if str(data) == "-" else data
    check_outputs([program, data], *outputs)
    model = Model(program, data, include_paths=include or ())
    check_outputs(model.files, *outputs)
    return model


def deliver(
    result: Mapping[str, Any],
    json_file: Path | None = None,
    report_file: Path | None = None,
    csv_file: Path | None = None,
) -> None:
    """Show and save a result. The report comes last, so that its failure loses nothing."""
    from standfast.report.saved import to_json

    result = {**result, "run": {**result.get("run", {}), "command": ["standfast", *sys.argv[1:]]}}
    try:
        _print(result, as_json=_is_stdout(json_file))
    finally:
        if json_file is not None and not _is_stdout(json_file):
            files.write_text(json_file, to_json(result))
        if csv_file is not None:
            from standfast.report.spreadsheet import write_rows_csv

            write_rows_csv(result, csv_file)
    if report_file is not None:
        from standfast.report.quarto import render

        render(result, report_file)


def _print(result: Mapping[str, Any], as_json: bool) -> None:
    """A reader that has gone, as `head` does, is no failure."""
    from standfast.report.saved import to_json

    if sys.stdout is None:
        return
    try:
        if as_json:
            print(to_json(result), end="", flush=True)
        else:
            from standfast.report.terminal import show

            show(result)
    except OSError as error:
        # Or Python would fail again as it exits, on what is left in the buffer.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise StandfastError(f"Cannot write to standard output: {error.strerror}.") from None


def exit_with_verdict(result: Mapping[str, Any]) -> NoReturn:
    raise typer.Exit(TRUSTED if result["trusted"] else NOT_TRUSTED)


def _is_stdout(path: Path | None) -> bool:
    return str(path) in ("-", "/dev/stdout", "/dev/fd/1")
