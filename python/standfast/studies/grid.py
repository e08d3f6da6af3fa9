"""Run a task for each cell of a grid, on Dask, keeping each result as it arrives.

A cell is a dict of settings. Results travel back through the scheduler and only this process
writes them, so workers need no shared disk.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from standfast.errors import StandfastError
from standfast.files import write_text
from standfast.progress import step

FORMAT = 1

Cell = Mapping[str, Any]
Task = Callable[[Cell], dict[str, Any]]


@dataclass(frozen=True)
class Outcome:
    """A cell's result, which must fit in JSON, or the cause of its failure."""

    result: dict[str, Any] | None = None
    cause: str | None = None


def unfinished(cells: Sequence[Cell], folder: Path) -> list[Cell]:
    """Return the cells that a run would compute: missing, damaged or failed."""
    return [cell for cell in cells if _load(cell, folder).result is None]


def run_grid(
    task: Task,
    cells: Sequence[Cell],
    folder: Path,
    cost: Callable[[Cell], float] = lambda cell: 1.0,
    scheduler: str | None = None,
    workers: int | None = None,
) -> list[Outcome]:
    """Return the outcome of each cell, computing those that `folder` does not hold.

    `cost` is a cell's expected time, in any unit: it gives the time left. `scheduler` is the
    address of a Dask cluster. Without one, `workers` local processes run, one a core by default.
    """
    if waiting := unfinished(cells, folder):
        from distributed import as_completed

        from standfast.studies.grid_cluster import connected

        # The longest go first, so that no worker is left alone with one at the end.
        waiting.sort(key=cost, reverse=True)
        label = f"Fitting {len(waiting):,} of {len(cells):,} cells"
        with (
            connected(scheduler, workers, len(waiting)) as client,
            step(label, sum(map(cost, waiting))) as advance,
        ):
            futures = client.map(_attempt, [(task, cell) for cell in waiting], pure=False)
            pending = dict(zip(futures, waiting, strict=True))
            arrivals = as_completed(futures, client.loop, with_results=True, raise_errors=False)
            for future, value in arrivals:
                _store(pending[future], _received(future.status, value), folder)
                advance(cost(pending[future]))
    return [_load(cell, folder) for cell in cells]


def _attempt(job: tuple[Task, Cell]) -> Outcome:
    task, cell = job
    try:
        return Outcome(result=task(cell))
    except StandfastError as error:
        return Outcome(cause=str(error))
    except Exception as error:
        return Outcome(cause=f"{type(error).__name__}: {error}")


def _received(status: str, value: Any) -> Outcome:
    """Dask itself fails a cell that keeps killing workers, or that a worker cannot import."""
    if status == "finished":
        return value
    if status == "error":
        return Outcome(cause=f"{value[0].__name__}: {value[1]}")
    raise StandfastError(
        "The connection to the Dask scheduler was lost. Finished cells are kept: run the same "
        "command again to resume."
    )


def _store(cell: Cell, outcome: Outcome, folder: Path) -> None:
    content = {"format": FORMAT, "cell": cell, **asdict(outcome)}
    write_text(_path(cell, folder), json.dumps({**content, "sha256": _digest(content)}) + "\n")


def _load(cell: Cell, folder: Path) -> Outcome:
    """The checksum catches damage that still reads as JSON, such as one changed digit."""
    try:
        stored = json.loads(_path(cell, folder).read_bytes())
        outcome = Outcome(stored["result"], stored["cause"])
        if stored["sha256"] == _digest({"format": FORMAT, "cell": cell, **asdict(outcome)}):
            return outcome
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return Outcome(cause="Its file is missing or damaged.")


def _path(cell: Cell, folder: Path) -> Path:
    return folder / f"{_digest(cell)[:24]}.json"


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
