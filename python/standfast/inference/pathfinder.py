"""CmdStan's Pathfinder (Zhang, Carpenter, Gelman and Vehtari, 2022)."""

import math
import re

import numpy as np

from standfast.arrays import Matrix
from standfast.inference.cmdstan import DRAWS, approximate_fit, points_of, run_cmdstan
from standfast.inference.cmdstan_settings import checked
from standfast.inference.result import Check, Fit, Request
from standfast.inference.sample import Sample
from standfast.model.model import Model

_POOR_WEIGHTS = re.compile(r"Pareto k value \((\d[\d.e+-]*)\) is greater")


def fit_pathfinder(model: Model, request: Request) -> Fit:
    """Resample, by importance, the draws of normals that were fitted along L-BFGS paths."""
    settings = checked("pathfinder", request.settings)
    check = settings.pop("check", True)
    settings["draws"] = math.ceil(settings.get("draws", DRAWS) * request.effort)
    if settings.get("num_paths") != 1:
        settings.setdefault("num_single_draws", settings["draws"])
    run = run_cmdstan(model, "pathfinder", request.seed, **settings)
    sample = merged(points_of(model, run.parameters[0], request.seed))
    reasons = [
        f"Pathfinder's own importance weights are poor: their Pareto k is {float(k):.2f}."
        for k in _POOR_WEIGHTS.findall(run.output)[:1]
    ]
    own = Check(tuple(reasons), {"distinct_draws": len(sample)})
    return approximate_fit(model, "pathfinder", sample, request, own, run.started, check)


def merged(points: Matrix) -> Sample:
    """Resampled draws repeat. Each counts once, with its weight, so that no error looks small."""
    _, first, counts = np.unique(points, axis=0, return_index=True, return_counts=True)
    order = np.argsort(first)
    return Sample.independent(points[first[order]], counts[order].astype(float))
