"""NUTS in this process: started from what the cheaper rungs learned, and stopped when enough."""

from dataclasses import replace
from functools import partial

import numpy as np

from standfast import progress
from standfast.arrays import Array, Matrix
from standfast.errors import FitError
from standfast.inference.checks import MIN_ESS, check_chains
from standfast.inference.importance import MAX_VALUES, Attempt
from standfast.inference.modes import in_process
from standfast.inference.moments import moments
from standfast.inference.result import Request
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.stanli_algorithms import Chains, run_nuts

CHAINS = 4
# Half of Stan's defaults, for each chain. The checks ask for more draws where these are too few.
WARMUP, FIRST_DRAWS = 500, 500
MAX_DRAWS = 4000
# Stan's default, and the smaller steps that are tried once if a few transitions diverge.
ACCEPTANCES = (0.8, 0.98)
# Above this share of divergences, or this R-hat, more work will not bring a pass.
HOPELESS_DIVERGENCES, HOPELESS_R_HAT = 0.05, 1.2
# A dense metric pays while the warmup's longest window has ten draws for each parameter.
DENSE_METRIC = 25


def sample_chains(model: Model, request: Request, starts: Matrix, guide: Sample | None) -> Attempt:
    """Run NUTS from `starts`, with a first metric from the `guide` draws if there are any."""
    metric = _metric(model.size, guide)
    attempt = Attempt("nuts", failure="NUTS did not run")
    for retry, acceptance in enumerate(ACCEPTANCES):
        try:
            attempt, last = _run(model, request, starts, metric, acceptance, retry)
        except FitError as error:
            return attempt if retry else replace(attempt, failure=str(error), reasons=(str(error),))
        found = attempt.diagnostics
        curable = 0 < found["divergences"] <= HOPELESS_DIVERGENCES * found["draws"]
        if not curable or found["r_hat"] > HOPELESS_R_HAT:
            break
        starts, metric = last.points[:, -1], last.inverse_metric
    return attempt


def _run(
    model: Model, request: Request, starts: Matrix, metric: Array, acceptance: float, retry: int
) -> tuple[Attempt, Chains]:
    run = partial(run_nuts, in_process(model), acceptance=acceptance)
    seeds = np.random.default_rng([request.seed, retry]).integers(2**31, size=64).tolist()
    room = max(FIRST_DRAWS, MAX_VALUES // (CHAINS * model.size))
    count = min(int(FIRST_DRAWS * request.effort), room)
    most = min(int(MAX_DRAWS * request.effort), room)
    label = "Sampling with NUTS" + (", in smaller steps" if retry else "")
    with progress.step(label, CHAINS * (WARMUP + count)) as advance:
        parts = [run(starts, metric, warmup=WARMUP, draws=count, seed=seeds.pop(), advance=advance)]
    while True:
        sample = Sample.from_chains(np.concatenate([part.points for part in parts], axis=1))
        stats = {name: np.hstack([part.stats[name] for part in parts]) for name in parts[0].stats}
        check = check_chains(sample, stats)
        precision = moments(sample, request.quantities.evaluate(model, sample.points, request.seed))
        found = check.diagnostics
        needed = count * MIN_ESS / max(min(found["ess_bulk"], found["ess_tail"]), 1)
        wanted = max(needed, count * precision.excess, 1.5 * count if check.reasons else 0)
        hopeless = found["divergences"] or found["r_hat"] > HOPELESS_R_HAT or needed > 3 * most
        if wanted <= count or count >= most or hopeless:
            reasons = check.reasons + precision.reasons(request.quantities.labels)
            failure = "its checks fail" if check.reasons else None
            return Attempt("nuts", sample, failure, reasons, found, None, stats), parts[-1]
        more = int(min(max(1.2 * wanted, 1.5 * count), 3 * count, most)) - count
        with progress.step("Drawing more with NUTS", CHAINS * more) as advance:
            ends, tuned = parts[-1].points[:, -1], parts[0]
            settings = {"warmup": 0, "draws": more, "seed": seeds.pop(), "advance": advance}
            parts.append(run(ends, tuned.inverse_metric, step_size=tuned.step_size, **settings))
        count += more


def _metric(size: int, guide: Sample | None) -> Array:
    metric = np.eye(size) if size <= DENSE_METRIC else np.ones(size)
    if guide is not None:
        # Weights that failed their check are too uneven for a covariance, so none are used.
        offsets = guide.points - guide.points.mean(axis=0)
        learned = offsets.T @ offsets if size <= DENSE_METRIC else (offsets**2).sum(axis=0)
        if np.isfinite(learned).all() and len(guide) > 4 * min(size, DENSE_METRIC):
            metric = learned / len(guide)
    return np.repeat(metric[None], CHAINS, axis=0)
