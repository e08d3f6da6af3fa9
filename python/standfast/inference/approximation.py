"""The check of an approximate method: its means and sds against an answer that passed its own."""

import numpy as np

from standfast.inference.auto import fit_auto
from standfast.inference.moments import moments, named
from standfast.inference.result import Check, Request
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.quantities import Quantities, select

# An approximation is trusted to this, in sds, for each mean and each sd...
TOLERANCE = 0.1
# ...plus this many standard errors of the comparison, but never past what would mislead.
NOISE, MISLEADING = 2.0, 0.17
# The checked answer gets more draws than usual, so that little of the tolerance goes to noise.
EFFORT = 4


def check_approximation(
    model: Model, sample: Sample, seed: int, quantities: Quantities | None = None
) -> Check:
    """Compare the draws with the cheap rungs of `auto`, on every parameter and on `quantities`."""
    asked = select(model, quantities)
    request = Request(seed + 1, asked, EFFORT, settings={"nuts": False})
    checked = fit_auto(model, request) if model.engine.name == "stanli" else None
    if checked is None or not checked.trusted:
        why = "It needs the in-process engine." if checked is None else " ".join(checked.reasons)
        return Check((f"This approximation could not be checked. {why}",))
    labels: list[str] = []
    errors, limits, ratios = [], [], []
    parameters = select(model)
    for group in [parameters] if asked.labels == parameters.labels else [parameters, asked]:
        ours, true = (
            moments(s, group.evaluate(model, s.points, seed)) for s in (sample, checked.sample)
        )
        scale = np.where(true.sd == 0, np.inf, true.sd)
        labels += group.labels
        errors.append([np.abs(ours.mean - true.mean) / scale, np.abs(ours.sd - true.sd) / scale])
        noise = np.nan_to_num(np.hypot(ours.error, true.error))
        limits.append(np.minimum(TOLERANCE + NOISE * noise, MISLEADING))
        ratios.append(ours.sd / scale)
    (shifts, stretches), limit, ratio = np.hstack(errors), np.hstack(limits), np.hstack(ratios)
    first = np.array([labels.index(label) == index for index, label in enumerate(labels)])
    reasons = []
    if (wrong := (shifts > limit) & first).any():
        reasons.append(
            f"Importance sampling puts the mean of {named(labels, wrong)} up to "
            f"{np.nanmax(shifts):.2f} sd away. Use the method auto or nuts."
        )
    if (wrong := (stretches > limit) & first).any():
        reasons.append(
            f"The sd of {named(labels, wrong)} is wrong: at worst "
            f"{ratio[np.nanargmax(stretches)]:.2f} times what importance sampling finds. "
            "Use the method auto or nuts."
        )
    if (wrong := (np.isnan(shifts) | np.isnan(stretches)) & first).any():
        reasons.append(f"The moments of {named(labels, wrong)} could not be checked.")
    found = {name: checked.diagnostics[name] for name in ("pareto_k", "ess")}
    worst = {"mean_error": np.fmax.reduce(shifts), "sd_error": np.fmax.reduce(stretches)}
    return Check(
        tuple(reasons), {**found, **worst, "draws": len(sample), "checked_by": checked.method}
    )
