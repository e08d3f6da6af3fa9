"""The paper's claims, each as a range for a metric, and verdicts computed from the results.

At each sample size the seeds give a t interval for the metric's mean. It lies inside the claim's
range, or outside it, or it is too noisy to say.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from scipy.special import stdtrit

from standfast.studies.misspecification.plan import PICTURED_SIZE

HOLDS, FAILS, NOISY, NOT_RUN = "holds", "does not hold", "too noisy to say", "not run"
# The chance that noise alone puts an interval on the wrong side of a limit.
RISK = 0.025
# A flat mean function stays within a quarter of y's sd, and so adds at most 6% to the best risk.
FLAT = 0.25
# Log-risks that "nearly match", in nats: the cost of an sd that is off by a third.
CLOSE = 0.1

WRONG, RIGHT = "heteroskedastic", "homoskedastic"
Row = Mapping[str, Any]
Series = tuple[str, str, str]


@dataclass(frozen=True)
class Claim:
    """The mean of `metric` for `series`, less that for `baseline`, is between `low` and `high`.

    A series is a model, a method and a noise. The claim is about every size that was run from
    `sizes[0]` to `sizes[1]`, or if `somewhere` about at least one of them. A `geometric` mean
    suits a positive metric that spans orders of magnitude.
    """

    text: str
    source: str
    series: Series
    metric: str
    low: float = -inf
    high: float = inf
    baseline: Series | None = None
    sizes: tuple[float, float] = (0, inf)
    somewhere: bool = False
    geometric: bool = False


def _mean_claim(name: str, source: str, model: str, method: str, flat: bool) -> Claim:
    low, high = (-inf, FLAT) if flat else (FLAT, inf)
    text = f"{name} has a {'flat' if flat else 'wiggly'} mean at n = {PICTURED_SIZE}"
    sizes = (PICTURED_SIZE, PICTURED_SIZE)
    return Claim(
        text, source, (model, method, WRONG), "wiggle", low, high, sizes=sizes, geometric=True
    )


def _nuts_claims() -> Iterator[Claim]:
    wrong, right = ("bnn", "nuts", WRONG), ("bnn", "nuts", RIGHT)
    yield _mean_claim("NUTS", "Figure 1a", "bnn", "nuts", flat=False)
    text, pictured = f"NUTS hypercompresses at n = {PICTURED_SIZE}", (PICTURED_SIZE, PICTURED_SIZE)
    yield Claim(text, "Figure 3a", wrong, "hypercompression", high=0, sizes=pictured)
    text = "NUTS hypercompresses below n = 200"
    yield Claim(text, "Figure 3a", wrong, "hypercompression", high=0, sizes=(0, 199))
    text = "NUTS never hypercompresses when the model is right"
    yield Claim(text, "Figure 3a", right, "hypercompression", low=0)
    text = "NUTS has a better or a like log-risk when the model is wrong"
    yield Claim(text, "Figure 2a", wrong, "log_risk", high=CLOSE, baseline=right)
    text = "NUTS has a worse square-risk when the model is wrong"
    yield Claim(text, "Figure 2d", wrong, "square_risk", low=0, baseline=right)
    text = "NUTS is less concentrated when the model is wrong"
    yield Claim(text, "Figure 4a", wrong, "concentration", low=0, baseline=right)


def _variational_claims(name: str, method: str, panel: str) -> Iterator[Claim]:
    wrong, right, nuts = ("bnn", method, WRONG), ("bnn", method, RIGHT), ("bnn", "nuts", WRONG)
    yield _mean_claim(name, f"Figure 1{panel}", "bnn", method, flat=True)
    yield Claim(f"{name} never hypercompresses", f"Figure 3{panel}", wrong, "hypercompression", 0)
    text = f"{name} has nearly the same log-risk under both noises"
    yield Claim(text, f"Figure 2{panel}", wrong, "log_risk", -CLOSE, CLOSE, baseline=right)
    text = f"{name} has a lower square-risk than NUTS"
    yield Claim(text, "Figure 2", wrong, "square_risk", high=0, baseline=nuts)
    text = f"{name} is more concentrated than NUTS"
    yield Claim(text, f"Figure 4{panel}", wrong, "concentration", high=0, baseline=nuts)


def _linear_claims() -> Iterator[Claim]:
    exact, vb, diagonal = (("blm", method, WRONG) for method in ("exact", "vb", "vb-diagonal"))
    yield _mean_claim("The exact posterior", "Figure 5a", "blm", "exact", flat=False)
    text = "The exact posterior hypercompresses at some size"
    yield Claim(text, "Figure 8a", exact, "hypercompression", high=0, somewhere=True)
    yield Claim("VB never hypercompresses", "Figure 8b", vb, "hypercompression", low=0)
    text = "Diagonal VB never hypercompresses"
    yield Claim(text, "Figure 8c", diagonal, "hypercompression", low=0)
    text = "Diagonal VB is more concentrated than the exact posterior"
    yield Claim(text, "Figure 7", diagonal, "concentration", high=0, baseline=exact)
    text = "Diagonal VB is nearer to the best parameters than the exact posterior"
    yield Claim(text, "Figure 9", diagonal, "l2_distance", high=0, baseline=exact)
    text = "SafeBayes has a better mean function than the exact posterior"
    safe = ("blm", "safebayes", WRONG)
    yield Claim(text, "added here", safe, "mean_square_risk", high=0, baseline=exact)


CLAIMS = (
    *_nuts_claims(),
    *_variational_claims("Mean-field VB", "advi", "b"),
    *_variational_claims("Full-covariance VB", "fullrank", "c"),
    _mean_claim("Laplace", "Figure 5b", "bnn", "laplace", flat=False),
    _mean_claim("Maximum likelihood", "Figure 5c", "bnn", "mle", flat=False),
    *_linear_claims(),
)


def verdicts(rows: Sequence[Row], claims: Sequence[Claim] = CLAIMS) -> list[dict[str, Any]]:
    """Return each claim with its verdict, and the evidence at each size."""
    series: dict[Series, dict[tuple[int, int], Row]] = defaultdict(dict)
    for row in rows:
        if not row["failed"]:
            series[row["model"], row["method"], row["noise"]][row["n"], row["seed"]] = row
    return [_judged(claim, series) for claim in claims]


def _judged(claim: Claim, series: Mapping[Series, Mapping[tuple[int, int], Row]]) -> dict[str, Any]:
    values, used = defaultdict(list), []
    for (n, seed), row in sorted(series[claim.series].items()):
        other = series[claim.baseline].get((n, seed)) if claim.baseline else None
        if claim.sizes[0] <= n <= claim.sizes[1] and (other or not claim.baseline):
            values[n].append(row[claim.metric] - (other[claim.metric] if other else 0))
            used += [row, other] if other else [row]
    # One size can refute a claim about all, or prove a claim about some, so there the sizes
    # share the risk (Bonferroni). The other verdict needs every size, and does not.
    shared = RISK / max(len(values), 1)
    risks = (shared, RISK) if claim.somewhere else (RISK, shared)
    evidence = [{"n": n, **_evidence(claim, found, *risks)} for n, found in values.items()]
    seen = {entry["verdict"] for entry in evidence}
    order = (HOLDS, NOISY, FAILS) if claim.somewhere else (FAILS, NOISY, HOLDS)
    return {
        "claim": claim.text,
        "source": claim.source,
        "model": claim.series[0],
        "metric": claim.metric,
        "difference": claim.baseline is not None,
        "geometric": claim.geometric,
        "low": claim.low,
        "high": claim.high,
        "verdict": next((verdict for verdict in order if verdict in seen), NOT_RUN),
        "evidence": evidence,
        "fits": len(used),
        "not_converged": sum(not row["converged"] for row in used),
    }


def _evidence(
    claim: Claim, values: Sequence[float], inside_risk: float, outside_risk: float
) -> dict[str, Any]:
    numbers, count = np.array([claim.low, claim.high, *values]), len(values)
    if claim.geometric:
        numbers = np.log(np.maximum(numbers, np.finfo(float).tiny))
    (low, high), sample = numbers[:2], numbers[2:]
    mean, se, verdict = sample.mean(), np.nan, NOISY
    if count > 1 and np.isfinite(mean):
        se = sample.std(ddof=1) / np.sqrt(count)
        inside, outside = se * stdtrit(count - 1, [1 - inside_risk, 1 - outside_risk])
        margin = min(mean - low, high - mean)
        verdict = HOLDS if margin > inside else FAILS if -margin > outside else NOISY
    if claim.geometric:
        mean, se = np.exp(mean), np.exp(mean) * se
    return {"mean": mean, "se": se, "seeds": count, "verdict": verdict}
