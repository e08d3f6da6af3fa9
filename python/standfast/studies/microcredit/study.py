"""Rerun "Fast robustness quantification with variational Bayes"."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from standfast import progress
from standfast.analyses.record import record
from standfast.analyses.trials import file_hash
from standfast.analyses.trials_input import Experiment, read_experiment
from standfast.analyses.trials_people import who_matters
from standfast.errors import InputError
from standfast.inference.estimates import Estimates, estimate
from standfast.model.model import Model
from standfast.report.saved import FORMAT, plain_data
from standfast.robustness.power import power_findings
from standfast.robustness.prior import prior_findings
from standfast.studies.microcredit import claims, methods, predictions, row_by_row
from standfast.studies.microcredit.model import PRIORS, embedded_arms, microcredit_model, persons
from standfast.studies.microcredit.variational import largest_lambda_12

# The run that the slides timed.
TIMED_NUTS = {"chains": 1, "iter_sampling": 2500}
# The Hessian is dense in seven numbers a site, and every site is refitted by MCMC.
MAX_SITES = 30
BINS = 40


def run_study(data: Path | None = None, rows: bool = False, seed: int = 1) -> dict[str, Any]:
    """Return the study's JSON object, on the embedded summary or on a file of rows or summaries.

    `rows` lists every household's influence in the record of `nuts`, not only the largest.
    """
    experiment = _read(data, rows)
    arms, model = experiment.arms, microcredit_model(experiment.arms)
    quantities = methods.study_quantities(model, arms.sites)
    estimates = methods.run_nuts(model, quantities, seed)
    nuts = _nuts_part(estimates, experiment, rows)
    nuts["run"]["hashes"] |= file_hash(data)
    variational, parts = methods.variational_parts(arms, nuts)
    advi = methods.advi_part(model, quantities, nuts, seed)

    refits = predictions.refit_rows(arms, variational)
    for name, value in predictions.NUTS_STEPS.items():
        again = methods.run_nuts(model.variant(data={name: value}), quantities, seed)
        for row in refits:
            if (row["hyperparameter"], row["value"]) == (name, value) and not again.reasons:
                row["nuts"] = again.mean[quantities.labels.index(row["quantity"])]
    result = {
        "format": FORMAT,
        "kind": "microcredit",
        "methods": [nuts, *parts, advi],
        "data": experiment.account,
        "priors": dict(PRIORS),
        "refits": refits,
        "lambda_12_limit": largest_lambda_12(PRIORS),
        "normal_example": predictions.normal_example(),
        "scales": {name: _histogram(estimates, name) for name in ("scale_mu", "scale_tau")},
        "timings": _timings(model, experiment, parts[1]["seconds"], advi["seconds"], seed),
        "run": nuts["run"],
    }
    return dict(plain_data({**result, "claims": claims.claims(result)}))


def _read(data: Path | None, rows: bool) -> Experiment:
    if data is None:
        arms = embedded_arms()
        account = {"form": "summary", "people": int(arms.n.sum()), "sites": len(arms.sites)}
        experiment = Experiment(arms, None, account)
    else:
        try:
            experiment = read_experiment(data)
        except InputError as error:
            raise InputError(
                f"{error}\nThe study has no such options: it takes the columns site, treated and "
                "profit. For other data, use standfast trials."
                if "--" in str(error)
                else str(error)
            ) from None
    if rows and experiment.people is None:
        raise InputError("--rows needs a row for each household. Give them with --data.")
    if len(experiment.arms.sites) > MAX_SITES:
        raise InputError(f"The study takes up to {MAX_SITES} sites. Use standfast trials.")
    return experiment


def _nuts_part(estimates: Estimates, experiment: Experiment, rows: bool) -> dict[str, Any]:
    """Return the audit of the NUTS draws, with the sites and rows that matter to tau."""
    fit, people = estimates.fit, experiment.people
    with progress.step("Varying the priors"):
        moved = estimate(fit, methods.DIFFERENTIATED)
        findings = [prior_findings(moved), power_findings(moved)]
    # Refits without sites or rows need not wait for CmdStan: any checked fit will do.
    tau = estimate(replace(fit, asked="auto", settings={}), "tau")
    households = persons(fit.model, people) if people else None
    findings += who_matters(tau, experiment.arms, households, 0.0, rows)
    return record(estimates, findings, {"of": ["tau"], "rows": rows, "by": "site"})


def _histogram(estimates: Estimates, name: str) -> dict[str, Any]:
    values = estimates.values[:, estimates.quantities.labels.index(name)]
    return dict(zip(("density", "edges"), np.histogram(values, BINS, density=True), strict=True))


def _timings(
    model: Model, experiment: Experiment, variational: float, advi: float, seed: int
) -> list[dict[str, Any]]:
    """Time 2,500 NUTS draws on the summaries, and project their gradients onto all rows."""
    quantities = methods.study_quantities(model, experiment.arms.sites)
    timed = methods.run_cmdstan(model, "nuts", quantities, seed, TIMED_NUTS).fit
    people = experiment.people or row_by_row.stand_ins(experiment.arms)
    each = row_by_row.gradient_seconds(row_by_row.row_model(model, people), timed.sample.points)
    by_rows = each * timed.sampler_stats["n_steps"].sum()
    tasks = [
        ("lrvb", "VB, LRVB and all sensitivities", variational, "measured"),
        ("nuts", "2,500 NUTS draws, on summaries", timed.seconds, "measured"),
        ("nuts_rows", "the same row by row, at least", by_rows, "projected"),
        ("advi", "ADVI, with its refits", advi, "measured"),
        ("slides_lrvb", "the slides' VB and LRVB", claims.SLIDES_VB_SECONDS, "slides"),
        ("slides_nuts", "the slides' 2,500 draws", claims.SLIDES_MCMC_SECONDS, "slides"),
    ]
    return [dict(zip(("name", "task", "seconds", "source"), task, strict=True)) for task in tasks]
