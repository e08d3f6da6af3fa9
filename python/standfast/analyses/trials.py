"""Pool a multi-site experiment, and audit the answer."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtri

from standfast import progress
from standfast.analyses import trials_model
from standfast.analyses.audit import Audit
from standfast.analyses.record import record
from standfast.analyses.trials_input import Experiment, read_experiment
from standfast.analyses.trials_people import who_matters
from standfast.errors import InputError
from standfast.inference import methods
from standfast.inference.estimates import Estimates, check_level, check_threshold, estimate
from standfast.model.quantities import select
from standfast.report.saved import plain_data
from standfast.robustness.findings import Findings
from standfast.robustness.flip import flip_findings
from standfast.robustness.power import power_findings
from standfast.robustness.prior import prior_findings
from standfast.threads import one_blas_thread

POOLED = ("tau", "spread", "new_site")
# Two parameters make draws cheap, and the ends of an interval need many: this gives about 8,000.
# With more sites than a few hundred, fewer keep the table of draws × sites near 30 MB.
EFFORT, EFFORT_TIMES_SITES = 8, 3200


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Audit):
    """An audit that also has the table `sites`, and `groups` for the effect of dropping each."""

    source: Path | None = None

    def inputs(self) -> tuple[Path, ...]:
        return (self.source,) if self.source else ()


@one_blas_thread()
def trials(
    data: Any,
    site: str | None = None,
    treatment: str | None = None,
    outcome: str | None = None,
    *,
    control: Any = None,
    tau_mean: float | None = None,
    tau_sd: float | None = None,
    spread_scale: float | None = None,
    level: float = 0.95,
    threshold: float = 0.0,
    rows: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    seed: int = 1,
) -> Trials:
    """Pool the sites of a data frame or file: a row for each person, or for each site and arm.

    `site`, `treatment` and `outcome` name columns, and `control` the label of the untreated. The
    priors are tau ~ normal(`tau_mean`, `tau_sd`) and spread ~ half-normal(`spread_scale`), in the
    outcome's units. `rows` lists every person's influence, not only the largest.
    """
    check_level(level)
    check_threshold(threshold)
    with progress.step("Reading the trials"):
        experiment = read_experiment(data, site, treatment, outcome, control, decimal, sheet)
    if rows and experiment.people is None:
        raise InputError("--rows needs a row for each person, and this is a summary.")
    given = {"tau_mean": tau_mean, "tau_sd": tau_sd, "spread_scale": spread_scale}
    names, sites = experiment.arms.sites, trials_model.contrasts(experiment.arms)
    priors = trials_model.choose_priors(sites, given)
    estimates = pool(sites, priors, names, level, seed)

    options = {"of": list(POOLED), "threshold": threshold, "rows": rows, "by": "site", **given}
    findings = _audit(estimates, experiment, threshold, rows, own_spread=spread_scale is not None)
    result = record(estimates, findings, options, "trials")
    source = Path(data) if isinstance(data, str | os.PathLike) else None
    result["run"]["hashes"] |= file_hash(source)
    sample = estimates.fit.sample
    own = {
        "data": experiment.account,
        "priors": {**priors, "given": [name for name in given if given[name] is not None]},
        "probability": sample.mean(estimates.values[:, 0] > threshold) if len(sample) else None,
        "sites": _site_rows(names, sites, estimates) if len(sample) else [],
    }
    return Trials(result | plain_data(own), estimates.fit, source)


def pool(
    sites: trials_model.Contrasts,
    priors: dict[str, float],
    names: tuple[str, ...],
    level: float,
    seed: int,
) -> Estimates:
    """Return the posterior of the pooled quantities, and then of each site's effect."""
    model = trials_model.trials_model(sites, priors)
    labels = (*POOLED, *(f"tau[{name}]" for name in names))
    quantities = replace(select(model, (*POOLED, "site_effect")), labels=labels)
    effort = float(np.clip(EFFORT_TIMES_SITES / len(names), 1, EFFORT))
    return estimate(methods.fit(model, "auto", seed, quantities, effort), quantities, level)


def file_hash(path: Path | None) -> dict[str, str]:
    """Return the SHA-256 of a file under its name. A pipe has been read, and has none."""
    if path is None or not path.is_file():
        return {}
    with path.open("rb") as stream:
        return {path.name: hashlib.file_digest(stream, "sha256").hexdigest()}


def _audit(
    estimates: Estimates, experiment: Experiment, threshold: float, rows: bool, own_spread: bool
) -> list[Findings]:
    fit = estimates.fit
    if not len(fit.sample):
        return []
    pooled, tau = (estimate(fit, of, estimates.level) for of in (POOLED, "tau"))
    persons = trials_model.persons(fit.model, experiment.people) if experiment.people else None
    with progress.step("Varying the priors"):
        # The default prior of the spread is made from the data, so it cannot conflict with them.
        findings = [prior_findings(pooled), power_findings(pooled if own_spread else tau)]
        findings.append(flip_findings(tau, threshold))
    return [*findings, *who_matters(tau, experiment.arms, persons, threshold, rows)]


def _site_rows(
    names: tuple[str, ...], sites: trials_model.Contrasts, estimates: Estimates
) -> list[dict[str, Any]]:
    reach, pooled = ndtri((1 + estimates.level) / 2) * sites.se, estimates.rows()[len(POOLED) :]
    before = {
        "site": names,
        "n_control": sites.n[:, 0],
        "n_treated": sites.n[:, 1],
        "effect": sites.effect,
        "se": sites.se,
        "effect_lower": sites.effect - reach,
        "effect_upper": sites.effect + reach,
        "borrowed": (sites.own < 1).any(axis=1),
    }
    return [
        {**{key: column[k] for key, column in before.items()}, **after}
        for k, after in enumerate(pooled)
    ]
