"""Each claim of the slides beside what the study measured. Every verdict is computed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from standfast.report.blocks import Result, Row
from standfast.report.facts import posterior_of
from standfast.report.words import fixed, number, percent

# What the slides print.
SLIDES_MEAN, SLIDES_SD = 3.7, 1.8
SLIDES_MCMC_SECONDS, SLIDES_VB_SECONDS = 45 * 60, 58
# Two methods agree within these, after three Monte Carlo errors: sds for a mean, and shares for
# an sd and for a derivative.
MEAN_TOLERANCE, SD_TOLERANCE, DERIVATIVE_TOLERANCE = 0.1, 0.1, 0.1
MCSES = 3
# An sd that is less than half of the truth is "severely" too small.
SEVERE = 0.5
EXACT = 1e-6

Claim = dict[str, str]


def disagreements(part: Result, nuts: Result) -> Iterator[str]:
    """Yield a sentence for each kind of number in which a method departs from NUTS."""
    rows, truth = posterior_of(part), posterior_of(nuts)
    means, sds = [], []
    for name, row in rows.items():
        error = MCSES * np.hypot(truth[name]["mcse"], row["mcse"])
        sd = truth[name]["sd"]
        if not abs(row["mean"] - truth[name]["mean"]) <= MEAN_TOLERANCE * sd + error:
            means.append(name)
        if not abs(row["sd"] - sd) <= SD_TOLERANCE * sd + error:
            sds.append(name)
    slopes = [
        f"{q} in {h}" for (q, h), close in _derivatives_agree(part, nuts).items() if not close
    ]
    kinds = {
        f"mean is more than {MEAN_TOLERANCE} sd": means,
        f"sd is more than {percent(SD_TOLERANCE)}": sds,
        f"derivative is more than {percent(DERIVATIVE_TOLERANCE)}": slopes,
    }
    for kind, names in kinds.items():
        if names:
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            yield f"The {kind} from that of NUTS for {', '.join(names[:3])}{more}."


def _derivatives_agree(part: Result, nuts: Result) -> dict[tuple[str, str], bool]:
    truth = {(row["quantity"], row["hyperparameter"]): row for row in nuts["prior"]}
    found = {}
    for row in part["prior"]:
        exact = truth[key := (row["quantity"], row["hyperparameter"])]
        room = DERIVATIVE_TOLERANCE * abs(exact["derivative"])
        room += MCSES * np.hypot(exact["mcse"], row["mcse"])
        found[key] = bool(abs(row["derivative"] - exact["derivative"]) <= room)
    return found


def claims(result: Result) -> list[Claim]:
    """Return a row for each claim: `claim`, `measured` and `verdict`."""
    parts = {part["method"]: part for part in result["methods"]}
    return [
        *_accuracy(parts),
        _normal(result["normal_example"]),
        _sensitivities(parts),
        *_steps(result["refits"]),
        *_figures(posterior_of(parts["lrvb"])["tau"]),
        _speed({row["name"]: row["seconds"] for row in result["timings"]}),
    ]


def _claim(claim: str, measured: str, holds: Any, otherwise: str = "does not hold") -> Claim:
    return {"claim": claim, "measured": measured, "verdict": "holds" if holds else otherwise}


def _accuracy(parts: Mapping[str, Result]) -> Iterator[Claim]:
    nuts, mfvb, lrvb = (posterior_of(parts[method]) for method in ("nuts", "mfvb", "lrvb"))
    names = [name for name in lrvb if name.partition("[")[0] in ("mu", "tau")]
    gap = max(abs(mfvb[n]["mean"] - nuts[n]["mean"]) / nuts[n]["sd"] for n in names)
    narrow, linear = (np.array([v[n]["sd"] / nuts[n]["sd"] for n in names]) for v in (mfvb, lrvb))
    yield _claim(
        "VB means match MCMC",
        f"all {len(names)} within {fixed(gap)} sd",
        gap <= MEAN_TOLERANCE,
    )
    yield _claim(
        "Mean-field sds are too small, some severely",
        f"{percent(narrow.min(), 2)} to {percent(narrow.max(), 2)} of MCMC's",
        narrow.min() < SEVERE and narrow.max() < 1 + SD_TOLERANCE,
    )
    error = float(np.abs(linear - 1).max())
    yield _claim(
        "LRVB sds match MCMC", f"all {len(names)} within {percent(error, 2)}", error <= SD_TOLERANCE
    )


def _normal(example: Row) -> Claim:
    error = float(np.abs(np.subtract(example["lrvb"], example["exact"])).max())
    measured = f"covariance off by {number(error, 1)}"
    return _claim("LRVB is exact for a normal posterior", measured, error < EXACT)


def _sensitivities(parts: Mapping[str, Result]) -> Claim:
    close = list(_derivatives_agree(parts["lrvb"], parts["nuts"]).values())
    measured = f"{sum(close)} of {len(close)} agree with MCMC"
    return _claim("LRVB gives accurate sensitivities", measured, all(close))


def _steps(refits: list[Row]) -> Iterator[Claim]:
    rows = [row for row in refits if row["hyperparameter"] == "lambda_11"]
    error = max(abs(row["predicted"] - row["refit"]) / row["sd"] for row in rows)
    yield _claim(
        "It predicts lambda_11 from 0.03 to 0.04",
        f"every mean within {fixed(error)} sd of a refit",
        error <= MEAN_TOLERANCE,
    )
    last = max((r for r in refits if r["hyperparameter"] == "lambda_12"), key=lambda r: r["value"])
    ratio = last["predicted"] / last["sd"]
    yield _claim(
        "lambda_12 += 0.03 takes E[tau] under 1 sd",
        f"predicted {fixed(ratio)} sd" + ("; Lambda is then indefinite" if last["refused"] else ""),
        ratio < 1 and not last["refused"],
        "only as a line" if ratio < 1 else "does not hold",
    )


def _figures(tau: Row) -> Iterator[Claim]:
    same = abs(tau["mean"] - SLIDES_MEAN) <= MEAN_TOLERANCE * tau["sd"]
    yield _claim(f"E[tau] is {SLIDES_MEAN}", fixed(tau["mean"]), same, "not reproduced")
    same = abs(tau["sd"] / SLIDES_SD - 1) <= SD_TOLERANCE
    yield _claim(f"The sd of tau is {SLIDES_SD}", fixed(tau["sd"]), same, "not reproduced")


def _speed(seconds: Mapping[str, float]) -> Claim:
    claimed = SLIDES_MCMC_SECONDS // SLIDES_VB_SECONDS
    by_rows, by_summary = (seconds[name] / seconds["lrvb"] for name in ("nuts_rows", "nuts"))
    return _claim(
        f"LRVB is {claimed} times faster than MCMC",
        f"{number(by_summary, 2)} times on summaries; row by row, {number(by_rows, 2)} or more",
        min(by_rows, by_summary) >= claimed,
        # The projection leaves out the warm-up, so it can confirm the claim but not refute it.
        "only row by row" if by_rows >= claimed else "not shown",
    )
