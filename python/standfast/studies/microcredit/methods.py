"""The study's four methods, each as the JSON object of an audit."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from scipy.special import ndtri

from standfast import progress
from standfast.analyses.record import TABLES, record
from standfast.analyses.trials_arms import Arms
from standfast.errors import FitError
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.methods import fit
from standfast.model.model import Model
from standfast.model.quantities import Quantities, select
from standfast.report.blocks import Result, Row
from standfast.report.saved import FORMAT
from standfast.robustness.differences import difference
from standfast.robustness.findings import Findings
from standfast.studies.microcredit.claims import disagreements
from standfast.studies.microcredit.model import PRIORS, quantity_names
from standfast.studies.microcredit.variational import Variational, fit_variational

# The quantities whose derivatives the study compares.
DIFFERENTIATED = ("mu", "tau")
# The yardstick of the other methods: its own error in a mean is then about 0.01 sd.
NUTS = {"iter_sampling": 3000, "metric": "dense_e"}
# CmdStan's default of 0.8 leaves a few divergences. The second is for a run that still has one.
ACCEPTANCE_RATES = (0.95, 0.99)
# CmdStan's defaults stop early, and give differences of the wrong sign. So ADVI takes a fixed
# number of long steps. Its refits start from its answer, and double theirs until they settle.
ADVI = {"eta": 2, "grad_samples": 10, "iter": 30_000, "eval_elbo": 30_000, "tol_rel_obj": 1e-300}
REFITS = {"iter": 14_000, "draws": 1000}
# A refit moves a hyperparameter by this share of its step.
REFIT_STEP = 0.1


def study_quantities(model: Model, sites: tuple[str, ...]) -> Quantities:
    """Return every quantity under the study's name for it."""
    names = quantity_names(sites)
    return replace(select(model, list(names.values())), labels=tuple(names))


def run_cmdstan(
    model: Model, method: str, quantities: Quantities, seed: int, settings: Mapping[str, Any]
) -> Estimates:
    """Fit by one of CmdStan's methods. The study cannot go on without its draws."""
    found = fit(model, method, seed, quantities, **settings)
    if not len(found.sample):
        raise FitError(" ".join(found.reasons))
    return estimate(found)


def run_nuts(model: Model, quantities: Quantities, seed: int) -> Estimates:
    """Sample, with shorter steps if the first run is not trusted."""
    for rate in ACCEPTANCE_RATES:
        estimates = run_cmdstan(model, "nuts", quantities, seed, NUTS | {"adapt_delta": rate})
        if not estimates.reasons:
            break
    return estimates


def variational_parts(arms: Arms, nuts: Result) -> tuple[Variational, list[dict[str, Any]]]:
    """Return the closed-form fit, and its records as `mfvb` and `lrvb`."""
    started = time.perf_counter()
    found = fit_variational(arms)
    seconds, names = time.perf_counter() - started, list(quantity_names(arms.sites))
    prior = []
    for row in nuts["prior"]:
        q, h = names.index(row["quantity"]), list(PRIORS).index(row["hyperparameter"])
        prior.append(_prior_row(row, found.derivatives[q, h], 0.0, found.sd[q], None))
    parts = []
    for method, sds, rows in (("mfvb", found.mean_field_sd, []), ("lrvb", found.sd, prior)):
        reach = ndtri((1 + nuts["run"]["options"]["level"]) / 2)
        posterior = [
            {"quantity": name, "mean": mean, "sd": sd, "mcse": 0.0, "median": mean}
            | {"lower": mean - reach * sd, "upper": mean + reach * sd}
            for name, mean, sd in zip(names, found.mean, sds, strict=True)
        ]
        part = {
            "format": FORMAT,
            "kind": "audit",
            "method": method,
            "engine": "autograd",
            "trusted": True,
            "reasons": [],
            "seconds": seconds,
            "posterior": posterior,
            **{name: [] for name in (*TABLES, "skipped")},
            "prior": rows,
            "diagnostics": {"iterations": found.fit.iterations},
            "run": nuts["run"],
        }
        parts.append(_judged(part, nuts))
    return found, parts


def advi_part(model: Model, quantities: Quantities, nuts: Result, seed: int) -> dict[str, Any]:
    """Return ADVI's record. Its derivatives are central differences of refits, and are timed."""
    # NUTS is the check here, in place of the importance check.
    estimates = run_cmdstan(model, "advi", quantities, seed, ADVI | {"check": False})
    estimates = replace(estimates, reasons=())
    started = time.perf_counter()
    shorter = replace(estimates.fit, settings=ADVI | REFITS)
    moved = estimate(shorter, DIFFERENTIATED)
    steps = {row["hyperparameter"]: REFIT_STEP * row["step"] for row in nuts["prior"]}
    found = {}
    with progress.step("Refitting ADVI for each hyperparameter", len(steps)) as advance:
        for name, step in steps.items():
            found[name] = difference(moved, partial(_model_at, model, name), step)
            advance(1)
    prior = []
    for row in nuts["prior"]:
        q, slope = DIFFERENTIATED.index(row["quantity"]), found[row["hyperparameter"]]
        prior.append(
            _prior_row(row, slope.mean[q, 0], slope.mcse[q, 0], moved.sd[q], slope.sd[q, 0])
        )
    reasons = tuple(reason for slope in found.values() for reason in slope.reasons)
    options = {**nuts["run"]["options"], "method": "advi", "settings": ADVI}
    part = record(estimates, [Findings({"prior": prior}, reasons=reasons)], options)
    part["seconds"] += time.perf_counter() - started
    return _judged(part, nuts)


def _model_at(model: Model, name: str, change: float) -> Model:
    return model.variant(data={name: PRIORS[name] + change})


def _prior_row(
    like: Row, derivative: float, mcse: float, sd: float, sd_derivative: float | None
) -> dict[str, Any]:
    """Return a row for the quantity, hyperparameter and step of another method's row."""
    shared = {key: like[key] for key in ("quantity", "hyperparameter", "line", "value", "step")}
    own = {"derivative": derivative, "mcse": mcse, "sd_derivative": sd_derivative}
    return {**shared, **own, "shift": derivative * like["step"] / sd}


def _judged(part: dict[str, Any], nuts: Result) -> dict[str, Any]:
    """An approximation is trusted only where a trusted NUTS run agrees with it."""
    reasons = [*part["reasons"], *disagreements(part, nuts)]
    if not nuts["trusted"]:
        reasons.append("It is checked against NUTS, which is not trusted.")
    return {**part, "trusted": not reasons, "reasons": reasons}
