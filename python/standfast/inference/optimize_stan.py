"""The mode, by CmdStan's optimiser."""

import re
from dataclasses import dataclass
from typing import Any

from standfast.arrays import Vector
from standfast.inference.cmdstan import points_of, run_cmdstan
from standfast.inference.cmdstan_settings import checked
from standfast.model.model import Model

_ENDING = re.compile(r"^Optimization terminated.*\n\s*(.+)", re.MULTILINE)
_NEWTON_STEP = re.compile(r"^Iteration +(\d+)\. Log joint", re.MULTILINE)
# CmdStan's own default.
ITERATIONS = 2000


@dataclass(frozen=True, eq=False)
class Mode:
    """`point` is unconstrained. `message` is CmdStan's, and `started` is as in its `Run`."""

    point: Vector
    log_density: float
    converged: bool
    message: str
    started: float


def find_mode(model: Model, seed: int = 1, jacobian: bool = True, **settings: Any) -> Mode:
    """Maximise the unconstrained density or, without the `jacobian`, the constrained one."""
    settings = checked("optimize", settings)
    run = run_cmdstan(
        model, "optimize", seed, jacobian=jacobian, require_converged=False, **settings
    )
    # CmdStan reports success at its cap on iterations too, so its words are what count.
    if ending := _ENDING.search(run.output):
        message = ending[1].strip()
        converged = message.startswith("Convergence detected")
    else:
        converged = len(_NEWTON_STEP.findall(run.output)) < settings.get("iter", ITERATIONS)
        message = "Newton's method converged" if converged else "Maximum number of iterations hit"
    point = points_of(model, run.parameters[0, -1:], seed)[0]
    return Mode(point, float(run.stats["lp__"][0, -1]), converged, message, run.started)
