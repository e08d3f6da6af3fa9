"""Power-scaling: how a quantity moves when the prior, or the likelihood, counts for more.

Kallioinen, Paananen, Bürkner and Vehtari (2024), "Detecting and diagnosing prior and likelihood
sensitivity with power-scaling".
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.result import Fit
from standfast.model.hyperparameters import where
from standfast.model.quantities import Of
from standfast.robustness.findings import Findings
from standfast.robustness.prior import as_frame, in_sds, reliable
from standfast.robustness.sensitivity import Column, sensitivities

if TYPE_CHECKING:
    from pandas import DataFrame

# The threshold of Kallioinen et al., and ArviZ's default.
SENSITIVE = 0.05
# A sensitivity is read only if it is this many times what noise alone would give.
CLEAR_OF_NOISE = 3.0
# Values sorted at once.
CHUNK_VALUES = 1_000_000
COLUMNS = ("quantity", "component", "derivative", "mcse", "shift", "sd_derivative", "reliable")


def power_sensitivity(fit: Fit, of: Of = None) -> "DataFrame":
    """Return d mean / d power for the prior, the likelihood and each prior statement.

    The first two also have ArviZ's `sensitivity`, and a `diagnosis` that reads them together.
    """
    estimates = estimate(fit, of)
    return as_frame(estimates, power_findings(estimates), "power", COLUMNS)


def power_findings(estimates: Estimates, hyper: Sequence[str] = ()) -> Findings:
    """Return the table `power`. With the `hyper` of `prior_findings`, the two share their work."""
    columns = sensitivities(estimates, hyper).powers
    wholes = {c.subject.label: c for c in columns if c.subject.place is None}
    scores = {label: c.score for label, c in wholes.items()}
    distances = dict(zip(scores, _distances(estimates, list(scores.values())), strict=True))
    sample = estimates.fit.sample
    # Noise moves the distribution function like a Brownian bridge, whose distance is about this.
    noise = {label: np.sqrt(np.log(2) / 8) * sample.mcse(s) for label, s in scores.items()}
    diagnoses = [
        diagnose({label: found[q] for label, found in distances.items()}, noise)
        for q in range(len(estimates.quantities))
    ]
    parts = [_rows(estimates, column) for column in columns]
    for column, rows in zip(columns, parts, strict=True):
        if column in wholes.values() and column.subject.label in distances:
            found = distances[column.subject.label].tolist()
            for row, distance, diagnosis in zip(rows, found, diagnoses, strict=True):
                row |= {"sensitivity": distance, "diagnosis": diagnosis}
    table = [row for rows in zip(*parts, strict=True) for row in rows]
    return Findings({"power": table}, reasons=tuple(r for c in columns for r in c.reasons))


def diagnose(distances: dict[str, float], noise: dict[str, float]) -> str | None:
    """Return "conflict", "prior dominates", "prior matters" if noise hides which, or None."""

    def clear(label: str) -> bool:
        return distances.get(label, 0) >= max(SENSITIVE, CLEAR_OF_NOISE * noise.get(label, 0))

    if not clear("prior"):
        return None
    if clear("likelihood"):
        return "conflict"
    return "prior dominates" if distances.get("likelihood", 0) < SENSITIVE else "prior matters"


def _rows(estimates: Estimates, column: Column) -> list[dict[str, Any]]:
    place = column.subject.place
    shared = {"component": column.subject.label}
    shared |= where(estimates.fit.model, place) if place else {}
    table = np.column_stack([column.mean, column.mcse, in_sds(estimates, column.mean), column.sd])
    return [
        {"quantity": label, **shared, **dict(zip(COLUMNS[2:], (*numbers, ok), strict=True))}
        for label, numbers, ok in zip(
            estimates.quantities.labels,
            table.tolist(),
            reliable(estimates, column).tolist(),
            strict=True,
        )
    ]


def _distances(estimates: Estimates, scores: list[Vector]) -> Matrix:
    """Return the (scores, Q) slopes of the cumulative Jensen-Shannon distance in log2(power).

    With P the distribution function and D = ∂P/∂α = E[(s - s̄) 1(g ≤ x)], the slope is the root of
    (ln 2 / 8) ∫ D²/P dx / ∫ P dx. As in ArviZ's psense, it is the larger for g and for -g. That
    takes a finite difference, on draws without weights.
    """
    sample = estimates.fit.sample
    found = np.zeros((len(scores), len(estimates.quantities)))
    width = max(1, CHUNK_VALUES // max(1, len(sample)))
    for first in range(0, found.shape[1] if scores else 0, width):
        values = np.ascontiguousarray(estimates.values[:, first : first + width].T)
        order = np.argsort(values, axis=1)
        with np.errstate(all="ignore"):
            gaps = np.diff(np.take_along_axis(values, order, axis=1), axis=1)
            below = np.cumsum(sample.weights[order], axis=1)[:, :-1]
            sides = [np.maximum(side, 1e-12) for side in (below, 1 - below)]
            kernels = [gaps / side / (gaps * side).sum(axis=1, keepdims=True) for side in sides]
        for row, score in zip(found, scores, strict=True):
            pulls = sample.weights * (score - sample.mean(score))
            squares = np.cumsum(pulls[order], axis=1)[:, :-1] ** 2
            largest = np.maximum(*(np.einsum("qs,qs->q", squares, k) for k in kernels))
            row[first : first + width] = np.sqrt(np.log(2) / 8 * np.nan_to_num(largest))
    return found
