"""What to tell someone who is about to wait for NUTS: a rough answer, and for how long."""

import time
from dataclasses import replace

import numpy as np

from standfast import progress
from standfast.arrays import Matrix
from standfast.errors import FitError
from standfast.inference.chains import CHAINS, FIRST_DRAWS, WARMUP
from standfast.inference.result import Request
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.stanli_engine import cores

# A transition takes this many gradients on easy and on hard posteriors.
FEW_STEPS, MANY_STEPS = 20, 200
# A shorter wait needs no word.
LONG_SECONDS = 10
SHOWN = 3


def announce(model: Model, request: Request, guide: Sample | None, starts: Matrix) -> None:
    """Say nothing unless the wait may be long. It uses none of the fit's random numbers."""
    started = time.perf_counter()
    model.gradient(starts)
    each = (time.perf_counter() - started) / len(starts)
    step = each * (WARMUP + FIRST_DRAWS * request.effort) * CHAINS / min(CHAINS, cores())
    if step * MANY_STEPS < LONG_SECONDS:
        return
    wait = f"{_time(step * FEW_STEPS)} to {_time(step * MANY_STEPS)}"
    progress.say(f"The fast methods did not pass their checks. NUTS should take {wait}.")
    asked = request.quantities
    first = replace(asked, labels=asked.labels[:SHOWN], columns=asked.columns[:SHOWN])
    if guide is None:
        from standfast.inference.matrix_free import response_draws

        try:
            with progress.step("Finding a provisional answer"):
                guide = response_draws(model, first, starts[0] / 4, np.random.default_rng(0))
        except (FitError, np.linalg.LinAlgError):
            return
    values = first.evaluate(model, guide.points)
    rows = zip(first.labels, guide.mean(values), guide.sd(values), strict=True)
    answer = ", ".join(f"{label} {mean:.3g} (sd {sd:.2g})" for label, mean, sd in rows)
    progress.say(f"Provisional, and NOT trusted: {answer}.")


def _time(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
