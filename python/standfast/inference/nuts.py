"""CmdStan's No-U-Turn sampler (Hoffman and Gelman, 2014)."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from standfast.arrays import Matrix
from standfast.inference.belonging import SAME_DENSITY, unevenness
from standfast.inference.checks import MIN_BFMI, check_chains
from standfast.inference.cmdstan import Run, initial_values, points_of, run_cmdstan
from standfast.inference.cmdstan_settings import checked
from standfast.inference.moments import TRUSTED_ERROR, moments
from standfast.inference.result import Check, Fit, Request
from standfast.inference.rounding import has_unit_vector
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.stanli_engine import cores

# CmdStan's own defaults.
CHAINS, ITERATIONS = 4, 1000
# Short chains are doubled at most this often. Past this R-hat, length is not what they lack.
MAX_EXTENSIONS, HOPELESS_R_HAT = 3, 1.1
# Keeps the seeds of continued chains away from those that a user would try next.
SEED_STRIDE = 1_000_003
# The two engines are compared at this many draws.
COMPARED = 32

_ARVIZ_NAMES = {
    "lp__": "lp",
    "energy__": "energy",
    "divergent__": "diverging",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "stepsize__": "step_size",
    "accept_stat__": "acceptance_rate",
}
_KEPT_ON_RESUMING = (
    "chains",
    "parallel_chains",
    "thin",
    "max_treedepth",
    "metric",
    "stanc_optimizations",
)
_TYPES = {"diverging": bool, "tree_depth": int, "n_steps": int}


def fit_nuts(model: Model, request: Request) -> Fit:
    """Sample with CmdStan, and check R-hat, ESS, divergences and energy.

    Unless `iter_sampling` is set, chains that lack only length are continued.
    """
    chosen = checked("nuts", request.settings)
    settings: dict[str, Any] = {"chains": CHAINS, "iter_sampling": ITERATIONS} | chosen
    settings["iter_sampling"] = math.ceil(settings["iter_sampling"] * request.effort)
    settings.setdefault("parallel_chains", min(cores(), settings["chains"]))
    run = run_cmdstan(model, "sample", request.seed, **settings)
    for extension in range(1 if "iter_sampling" in chosen else MAX_EXTENSIONS + 1):
        if extension:
            run = _continued(model, run, settings, request.seed + extension * SEED_STRIDE)
        chains, draws, _ = run.parameters.shape
        points = points_of(model, run.parameters.reshape(chains * draws, -1), request.seed)
        sample = Sample.from_chains(points.reshape(chains, draws, -1))
        stats = sampler_stats(run.stats)
        check = check_chains(sample, stats)
        if not _lacks_only_length(model, sample, check, request):
            break
    reasons = check.reasons + _disagreement(model, sample, stats["lp"])
    if check.diagnostics["divergences"] and "adapt_delta" not in chosen:
        reasons += ("Shorter steps may also cure the divergences: set adapt_delta=0.99.",)
    seconds, seed = time.perf_counter() - run.started, request.seed
    return Fit(
        model,
        "nuts",
        "cmdstan",
        sample,
        reasons,
        seconds,
        seed,
        check.diagnostics,
        sampler_stats=stats,
    )


def _lacks_only_length(model: Model, sample: Sample, check: Check, request: Request) -> bool:
    found = check.diagnostics
    if found["divergences"] or found["bfmi"] < MIN_BFMI or found["r_hat"] > HOPELESS_R_HAT:
        return False
    if check.reasons:
        return True
    values = request.quantities.evaluate(model, sample.points, request.seed)
    return bool(np.any(moments(sample, values).error > TRUSTED_ERROR))


def _continued(model: Model, run: Run, settings: dict[str, Any], seed: int) -> Run:
    """Return the chains at twice their length, each with its own step size and metric."""
    resumed: dict[str, Any] = {
        key: settings[key] for key in _KEPT_ON_RESUMING if key in settings
    } | {
        "iter_warmup": 0,
        "adapt_engaged": False,
        "iter_sampling": run.parameters.shape[1] * settings.get("thin", 1),
        "inits": [initial_values(model, chain[-1]) for chain in run.parameters],
        "step_size": run.stats["stepsize__"][:, -1].tolist(),
        "inv_metric": None if run.inverse_metrics is None else list(run.inverse_metrics),
    }
    if len(run.parameters) == 1:
        # cmdstanpy numbers the files of a list, and then looks for one without a number.
        resumed |= {key: value[0] for key, value in resumed.items() if isinstance(value, list)}
    more = run_cmdstan(model, "sample", seed, **resumed)
    stats = {name: np.hstack([run.stats[name], more.stats[name]]) for name in run.stats}
    return replace(run, parameters=np.hstack([run.parameters, more.parameters]), stats=stats)


def sampler_stats(columns: Mapping[str, Matrix]) -> dict[str, Matrix]:
    """Return CmdStan's (chains, draws) statistics under ArviZ's names."""
    return {
        name: columns[column].astype(_TYPES.get(name, float))
        for column, name in _ARVIZ_NAMES.items()
        if column in columns
    }


def _disagreement(model: Model, sample: Sample, lp: Matrix) -> tuple[str, ...]:
    """The derivatives come from the model's own engine, so it must have CmdStan's density."""
    rows = np.linspace(0, len(sample) - 1, COMPARED).astype(int)
    ours = model.log_density(sample.points[rows])
    if has_unit_vector(model) or unevenness(lp.ravel()[rows], ours) <= SAME_DENSITY:
        return ()
    return (
        "CmdStan sampled another density than the one that is audited. If transformed data draws "
        "random numbers, pass them as data instead.",
    )
