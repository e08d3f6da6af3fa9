"""NUTS in this process: started from what the cheaper rungs learned, and stopped when enough."""

from dataclasses import replace
from typing import Any

import numpy as np

from standfast import progress
from standfast.arrays import Array, Matrix
from standfast.errors import FitError
from standfast.inference.checks import MAX_R_HAT, MIN_ESS, check_chains
from standfast.inference.importance import MAX_VALUES, Attempt
from standfast.inference.modes import in_process
from standfast.inference.moments import moments
from standfast.inference.result import Request
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.stanli_algorithms import Chains, run_nuts

CHAINS = 4
# For each chain. The checks ask for more draws where these are too few.
WARMUP, FIRST_DRAWS, MAX_DRAWS = 350, 500, 4000
# The gradients after warm-up are held to those of this many draws a chain, which keeps the
# whole near the cost of Stan's default run...
BUDGET_DRAWS = 1400
# ...unless that is only a few seconds. This is gradients times the count of parameters and data.
FREE_WORK = 2e8
# Stan's default, and that of someone who asks for more effort.
ACCEPTANCE, CAREFUL_ACCEPTANCE = 0.8, 0.95
# After a few divergences the draws are made again, with steps shorter by this factor.
SHORTER = 0.5
# Above this share of divergences, or this R-hat, more draws will not bring a pass. A longer
# warm-up may, and is tried once if the budget allows.
HOPELESS_DIVERGENCES, HOPELESS_R_HAT, LONG_WARMUP = 0.05, 1.2, 1000
# A dense metric pays while the warmup's longest window has several draws for each parameter.
DENSE_METRIC = 25
MORE_EFFORT = "NUTS stopped at the cost of a usual run. --effort 4 lets it work harder."


def sample_chains(model: Model, request: Request, starts: Matrix, guide: Sample | None) -> Attempt:
    """Run NUTS from `starts`, with a first metric from the `guide` draws if there are any."""
    try:
        return _sample(model, request, starts, _metric(model.size, guide))
    except FitError as error:
        return Attempt("nuts", failure="it stopped", reasons=(str(error),))


def _sample(model: Model, request: Request, starts: Matrix, metric: Array) -> Attempt:
    rng, effort = np.random.default_rng(request.seed), request.effort

    def run(label: str, starts: Matrix, warmup: int, draws: int, **tuning: Any) -> Chains:
        with progress.step(label, CHAINS * (warmup + draws)) as advance:
            length = {"warmup": warmup, "draws": draws, "seed": int(rng.integers(2**31))}
            return run_nuts(in_process(model), starts, metric, advance=advance, **length, **tuning)

    room = max(FIRST_DRAWS, MAX_VALUES // (CHAINS * model.size))
    first, most = (min(int(count * effort), room) for count in (FIRST_DRAWS, MAX_DRAWS))
    acceptance = ACCEPTANCE if effort == 1 else CAREFUL_ACCEPTANCE
    parts = [run("Sampling with NUTS", starts, WARMUP, first, acceptance=acceptance)]
    metric, step, rewarmed = parts[0].inverse_metric, parts[0].step_size, False
    work = model.size + sum(np.size(value) for value in model.data.values())
    budget = effort * max(
        BUDGET_DRAWS * parts[0].cost, 0 if model.calls_solver else FREE_WORK / work
    )
    while True:
        last = parts[-1]
        budget -= last.cost * last.points.shape[1]
        attempt, wanted = _judge(model, request, parts)
        found, count = attempt.diagnostics, sum(part.points.shape[1] for part in parts)
        lost = found["divergences"] > HOPELESS_DIVERGENCES * found["draws"]
        if lost or found["r_hat"] > HOPELESS_R_HAT:
            if rewarmed or budget < 2 * (LONG_WARMUP + first) * last.cost:
                return attempt
            # Each chain goes on from where it is, so that a second mode stays in view.
            ends, careful = last.points[:, -1], CAREFUL_ACCEPTANCE
            parts = [run("Warming up for longer", ends, LONG_WARMUP, first, acceptance=careful)]
            metric, step, rewarmed = parts[0].inverse_metric, parts[0].step_size, True
            continue
        if not attempt.reasons or count >= most:
            return attempt
        if found["divergences"]:
            parts, step, least = [], SHORTER * step, first
            more = min(max(first, count), budget * SHORTER / last.cost)
        elif wanted > 1:
            more = min(count * np.clip(1.2 * wanted - 1, 0.5, 2), most - count, budget / last.cost)
            least = min(count // 8, most - count)
        else:
            return attempt
        if more < least:
            return replace(attempt, reasons=(*attempt.reasons, MORE_EFFORT))
        label = "Drawing more with NUTS" if parts else "Sampling again, in shorter steps"
        parts.append(run(label, last.points[:, -1], 0, int(more), step_size=step))


def _judge(model: Model, request: Request, parts: list[Chains]) -> tuple[Attempt, float]:
    """Return the verdict on the draws so far, and how many times as many it would take to pass."""
    sample = Sample.from_chains(np.concatenate([part.points for part in parts], axis=1))
    stats = {name: np.hstack([part.stats[name] for part in parts]) for name in parts[0].stats}
    check = check_chains(sample, stats)
    precision = moments(sample, request.quantities.evaluate(model, sample.points, request.seed))
    found = check.diagnostics
    slow = MIN_ESS / max(min(found["ess_bulk"], found["ess_tail"]), 1)
    wanted = max(slow, precision.excess, 1.25 if found["r_hat"] > MAX_R_HAT else 0)
    reasons = check.reasons + precision.reasons(request.quantities.labels)
    failure = "its checks fail" if check.reasons else None
    return Attempt("nuts", sample, failure, reasons, found, None, stats), wanted


def _metric(size: int, guide: Sample | None) -> Array:
    metric = np.eye(size) if size <= DENSE_METRIC else np.ones(size)
    if guide is not None:
        # Weights that failed their check are too uneven for a covariance, so none are used.
        offsets = guide.points - guide.points.mean(axis=0)
        learned = offsets.T @ offsets if size <= DENSE_METRIC else (offsets**2).sum(axis=0)
        if np.isfinite(learned).all() and len(guide) > 4 * min(size, DENSE_METRIC):
            metric = learned / len(guide)
    return np.repeat(metric[None], CHAINS, axis=0)
