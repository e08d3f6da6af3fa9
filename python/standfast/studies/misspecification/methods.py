"""The methods that need Stan, for either model."""

from collections.abc import Callable

from standfast.studies.grid import Cell
from standfast.studies.misspecification.job import Draws, Job
from standfast.studies.misspecification.models import Regression
from standfast.studies.misspecification.modes import laplace, mle
from standfast.studies.misspecification.sampler import nuts
from standfast.studies.misspecification.variational import advi, fullrank
from standfast.toolchain.cmdstan import compiled

METHODS: dict[str, Callable[[Job], Draws]] = {
    "nuts": nuts,
    "advi": advi,
    "fullrank": fullrank,
    "laplace": laplace,
    "mle": mle,
}


def compile_for(cell: Cell) -> None:
    """Compile the cell's program, unless the cache has it."""
    compiled(Regression(cell["width"]).code, ["--O1"])
