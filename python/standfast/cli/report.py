"""`standfast report`: a saved result as a report, without a refit."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    result: Annotated[
        Path, typer.Argument(metavar="RESULT.json", help="A result that --json saved.")
    ],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The report to write: .html, .pdf or .qmd.")
    ],
) -> None:
    """Render a saved result as a report, without a refit."""
    from standfast.errors import InputError
    from standfast.files import check_output
    from standfast.report import quarto, saved

    quarto.check_format(file)
    check_output(file, [result])
    content = saved.load(result)
    try:
        quarto.render(content, file)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        # Sections read the parts that they know, so damage shows only as one of them fails.
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise saved.damaged(result, cause) from None
    typer.echo(f"Wrote {file}.", err=True)
