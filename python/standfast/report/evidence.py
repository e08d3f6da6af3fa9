"""The few numbers that a report's diagnostic plots need, so that the JSON alone can draw them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from standfast.arrays import Array, Matrix, Vector

if TYPE_CHECKING:
    from standfast.inference.estimates import Estimates

# About 20 kB in all, and enough for the eye.
TRACES, CHAINS, DRAWS, WEIGHTS = 3, 6, 125, 80
# The ranks of a count or an event are mostly ties, and say nothing about mixing.
FEWEST_VALUES = 20


def evidence(estimates: "Estimates") -> dict[str, Any]:
    """Return `chains` for Markov chains, `weights` for weighted draws, or nothing."""
    sample = estimates.fit.sample
    if not len(sample):
        return {}
    if sample.chains:
        return {"chains": _chains(estimates)}
    return {"weights": _weights(sample.weights)} if np.ptp(sample.weights) > 0 else {}


def _chains(estimates: "Estimates") -> dict[str, Any]:
    """Keep every `thin`-th draw of the slowest quantities, of the log density and of the energy."""
    sample, stats = estimates.fit.sample, estimates.fit.sampler_stats
    length = len(sample) // sample.chains
    thin = -(-length // DRAWS)

    def thinned(draws: Array) -> Matrix:
        return draws.reshape(sample.chains, -1)[:CHAINS, ::thin]

    with np.errstate(all="ignore"):
        # A quantity without an sd or an error is the first that a reader should see.
        slowness = np.nan_to_num(estimates.mcse / estimates.sd, nan=np.inf)
    traces: dict[str, Any] = {}
    for index in np.argsort(-slowness, kind="stable"):
        if len(traces) < TRACES and _varies(draws := thinned(estimates.values[:, index])):
            traces[estimates.quantities.labels[index]] = _rounded(draws)
    if "lp" in stats and _varies(draws := thinned(stats["lp"])):
        traces["log density, centred"] = _rounded(draws - draws.mean())
    found: dict[str, Any] = {"thin": thin, "traces": traces}
    if "diverging" in stats:
        # Thinning must not hide a divergence, so each kept draw answers for those after it.
        diverged = np.add.reduceat(stats["diverging"], np.arange(0, length, thin), axis=1)
        found["diverged"] = np.flatnonzero(diverged.any(axis=0)).tolist()
    if "energy" in stats and _varies(energy := stats["energy"]):
        found["energy"] = _rounded(thinned(energy - energy.mean()).ravel())
        found["energy_steps"] = _rounded(thinned(np.diff(energy)).ravel())
    return found


def _weights(weights: Vector) -> dict[str, Any]:
    """Keep the sorted weights, over their mean: all of the largest, and fewer of the rest."""
    ranks = np.unique(np.geomspace(1, len(weights), WEIGHTS).round().astype(int))
    relative = np.sort(weights)[::-1][ranks - 1] / weights.mean()
    return {"rank": ranks.tolist(), "weight": np.round(relative, 3).tolist()}


def _varies(draws: Array) -> bool:
    return bool(np.isfinite(draws).all()) and len(np.unique(draws)) >= FEWEST_VALUES


def _rounded(draws: Array) -> list[Any]:
    """Round to a ten-thousandth of the spread, which no plot can show and few ranks feel."""
    spread = np.ptp(np.quantile(draws, [0.1, 0.9])) or np.ptp(draws)
    return list(np.round(draws, 4 - int(np.floor(np.log10(spread)))).tolist())
