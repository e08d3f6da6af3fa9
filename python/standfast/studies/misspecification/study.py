"""Run the study, and write its table and figures."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from standfast.analyses.record import Analysis, describe_run
from standfast.errors import InputError
from standfast.files import PathLike, check_output, write_text
from standfast.progress import say, step
from standfast.report.saved import FORMAT, plain_data, to_json
from standfast.report.words import count, duration
from standfast.studies.grid import Cell, Outcome, run_grid, unfinished
from standfast.studies.misspecification import claims, plan
from standfast.studies.misspecification.cell import run_cell
from standfast.studies.misspecification.data import VARIANCE

HOUR = 3600
SETTINGS = ("model", "method", "noise", "n", "seed")
MEASURES = (
    "log_risk",
    "square_risk",
    "mean_square_risk",
    "r_log_risk",
    "hypercompression",
    "concentration",
    "l2_distance",
    "wiggle",
    "learning_rate",
    "elbo",
)
COLUMNS = (*SETTINGS, *MEASURES, "coordinates", "converged", "failed", "seconds", "reason")


@dataclass(frozen=True, repr=False)
class Misspecification(Analysis):
    """The study's result. `table("results")` has the fits, and `table("claims")` the verdicts."""

    result: dict[str, Any]


def misspecification(
    options: plan.Options,
    out: PathLike,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    announce: Callable[[str], None] = say,
    command: Sequence[str] = (),
) -> Misspecification:
    """Run the study, and write its table and figures into `out`, where a rerun resumes.

    `announce` is told the expected cost, and `command` is the command line to record.
    Local workers import the calling script, so call this under `if __name__ == "__main__":`.
    """
    cells = plan.cells(options)
    folder = prepare(Path(out))
    if waiting := unfinished(cells, folder):
        seconds = sum(map(plan.cost, waiting))
        expected = duration(seconds) if seconds < 2 * HOUR else f"{seconds / HOUR:,.0f} hours"
        announce(
            f"{count(len(waiting), 'fit')} to do, of {len(cells):,}. Expect about "
            f"{expected} of CPU time, shared among the workers. "
            "You can stop at any time: the same command resumes."
        )
    if scheduler is None:
        _compile(waiting)
    outcomes = run_grid(run_cell, cells, folder, plan.cost, scheduler, workers)
    rows = [_row(cell, outcome) for cell, outcome in zip(cells, outcomes, strict=True)]
    curves = [
        {**{name: row[name] for name in (*SETTINGS, "converged")}, "curve": outcome.result["curve"]}
        for row, outcome in zip(rows, outcomes, strict=True)
        if outcome.result and "curve" in outcome.result
    ]
    result = {
        "format": FORMAT,
        "kind": "misspecification",
        "variance": VARIANCE,
        "claims": claims.verdicts(rows),
        "results": rows,
        "fits": curves,
        "run": describe_run(None, options.seed, asdict(options)) | {"command": command},
    }
    found = Misspecification(plain_data(result))
    _save(found.result, Path(out))
    return found


def _save(result: dict[str, Any], out: Path) -> None:
    """Write `results.csv`, `results.json` and `figures/` into `out`."""
    from standfast.report.figures import save_figures

    table = io.StringIO()
    writer = csv.DictWriter(table, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(result["results"])
    write_text(out / "results.csv", table.getvalue())
    write_text(out / "results.json", to_json(result))
    with step("Drawing the figures"):
        drawn = save_figures(result, out / "figures")
    # An earlier run with other methods may have drawn figures that are not of these results.
    for stale in set((out / "figures").glob("misspecification-*.png")) - set(drawn):
        stale.unlink()


def prepare(out: Path) -> Path:
    """Return the folder of cells, once every output is known to be writable."""
    try:
        for name in ("cells", "figures"):
            (out / name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {out} as the output folder: {error.strerror}.") from None
    for name in ("results.csv", "results.json", "cells/cell", "figures/figure"):
        check_output(out / name)
    return out / "cells"


def _compile(cells: Sequence[Cell]) -> None:
    """A missing toolchain is then one error with its progress bar, not one in every cell."""
    for cell in {c["model"]: c for c in cells if c["method"] in plan.STAN_METHODS}.values():
        from standfast.studies.misspecification.methods import compile_for

        compile_for(cell)


def _row(cell: Cell, outcome: Outcome) -> dict[str, Any]:
    found = outcome.result or {"converged": False, "reason": outcome.cause}
    known = {**cell, **found, "failed": outcome.result is None}
    return {name: known.get(name) for name in COLUMNS}
