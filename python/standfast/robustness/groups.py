"""`--by`: the rows in groups, by the values of an integer variable of the data."""

import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from standfast.arrays import Indices
from standfast.errors import InputError
from standfast.inference.estimates import Estimates
from standfast.model.model import Model
from standfast.model.rows import Rows, Table
from standfast.model.rows_anchors import is_reordered
from standfast.model.rows_plan import Plan
from standfast.robustness.dropping import MOST_REFITS, Groups, drop_effects
from standfast.robustness.findings import Findings
from standfast.robustness.misspecification import jackknife_findings
from standfast.robustness.ownership import find_owners
from standfast.robustness.sharpen import row_derivatives

_FAULTS = {
    "improper": "a parameter of its own has a flat prior, so the posterior is improper. "
    "Give that parameter a prior.",
    "untrusted": "the refit is not trusted. The other rows may not identify the parameters.",
    "unchecked": f"reweighting fails its check, and only {MOST_REFITS} groups are refitted.",
}


def read_groups(model: Model, by: str) -> Indices:
    """Return the values of the variable `by`, which the program need not declare."""
    supplied = {**model.undeclared, **model.data}
    if by not in supplied:
        lowered = {name.lower(): name for name in supplied}
        close = difflib.get_close_matches(by.lower(), lowered, n=1)
        hint = (
            f'Did you mean "{lowered[close[0]]}"?' if close else f"It has: {', '.join(supplied)}."
        )
        raise InputError(f'The data has no variable "{by}" to group the rows by.\n{hint}')
    try:
        values = np.asarray(supplied[by], dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if not values.ndim or not np.isfinite(values).all() or (values != np.round(values)).any():
        raise InputError(f'To group by "{by}", it must hold one whole number for each row.')
    if len(np.unique(values)) < 2:
        raise InputError(f'"{by}" has a single value, so it makes no groups to compare.')
    return values.astype(int)


def check_sizes(by: str, values: Indices, shapes: dict[str, tuple[int, ...]]) -> None:
    """Refuse a variable that matches the rows of no outcome."""
    if not any(values.shape in (shape[: values.ndim], shape[-1:]) for shape in shapes.values()):
        sizes = (f"{name} has {' x '.join(map(str, shape)) or 1}" for name, shape in shapes.items())
        raise InputError(
            f'"{by}" has {" x ".join(map(str, values.shape))} values, but {", ".join(sizes)}. '
            "To group by it, it needs one value for each row."
        )


def check_order(by: str, plan: Plan) -> None:
    """Refuse to match groups by position to an outcome that the program rearranges."""
    for outcome in plan.outcomes:
        if is_reordered(plan.flow, outcome.name):
            raise InputError(
                f"The program rearranges its data to make {outcome.name}, so those rows cannot be "
                f'matched to "{by}". Put the rows in that order in the data file instead.'
            )


def _values_of_rows(values: Indices, table: Table) -> Indices | None:
    """Match the variable to the outcome's leading dimensions, or else to its last."""
    if table.shape[: values.ndim] == values.shape:
        return values[tuple(table.indices[:, : values.ndim].T)]
    return values[table.indices[:, -1]] if table.shape[-1:] == values.shape else None


def make_groups(rows: Rows, by: str) -> tuple[Groups, Indices, list[str]]:
    """Return the groups, each one's value of `by`, and the outcomes that are in none."""
    values = read_groups(rows.model, by)
    check_order(by, rows.plan)
    check_sizes(by, values, {t.outcome.name: t.shape for t in rows.tables if len(t.indices)})
    of_rows, grouped = np.zeros(rows.count, dtype=int), np.zeros(rows.count, dtype=bool)
    left_out = []
    for table in rows.tables:
        if (matched := _values_of_rows(values, table)) is not None:
            of_rows[table.rows], grouped[table.rows] = matched, True
        elif len(table.indices):
            left_out.append(table.outcome.name)
    distinct, members = np.unique(of_rows[grouped], return_inverse=True)
    of_rows[grouped], of_rows[~grouped] = members, -1
    return Groups(rows, of_rows, len(distinct)), distinct, left_out


def group_findings(
    estimates: Estimates,
    rows: Rows,
    by: str,
    threshold: float = 0.0,
    names: Mapping[int, str] | None = None,
) -> Findings:
    """Return `groups`, the effect of dropping each, and the `jackknife` sd by cluster."""
    groups, distinct, left_out = make_groups(rows, by)
    labels = [(names or {}).get(value, f"{by} = {value}") for value in distinct.tolist()]
    sizes = np.bincount(groups.members[groups.members >= 0]).tolist()
    derivatives = row_derivatives(estimates, groups)
    ownership = find_owners(rows, groups.members, estimates.fit.sample)
    effects = drop_effects(estimates, groups, ownership)
    table: list[dict[str, Any]] = []
    for index, quantity in enumerate(estimates.quantities.labels):
        before = float(estimates.mean[index])
        columns = (derivatives.mean, effects.change, effects.mcse)
        for group, numbers in enumerate(zip(*(c[index].tolist() for c in columns), strict=True)):
            derivative, change, mcse = numbers
            past = (threshold - before - change) * np.sign(before - threshold)
            table.append(
                {
                    "quantity": quantity,
                    "group": labels[group],
                    "value": int(distinct[group]),
                    "rows": sizes[group],
                    "derivative": derivative,
                    "change": change,
                    "mean": before + change,
                    "mcse": mcse,
                    "method": effects.methods[group],
                    "own": bool(effects.own[index]),
                    "flips": bool(past > 3 * np.hypot(mcse, estimates.mcse[index])),
                }
            )
    reasons = [
        f'"{by}" does not match the size of {name}, whose rows all stay.' for name in left_out
    ]
    for fault, words in _FAULTS.items():
        if failed := [labels[group] for group, kind in effects.faults.items() if kind == fault]:
            more = f" and {len(failed) - 3:,} more" if len(failed) > 3 else ""
            reasons.append(f"There is no answer without {', '.join(failed[:3])}{more}: {words}")
    owning = (ownership.owners >= 0).any()
    # Where a group cannot be dropped, as with a fixed effect, its derivative stands in.
    unknown = np.isnan(effects.change)
    filled = replace(
        effects,
        change=np.where(unknown, -derivatives.mean, effects.change),
        mcse=np.where(unknown, 0, effects.mcse),
    )
    spread = jackknife_findings(estimates, filled if owning else derivatives, by)
    skipped = [{"line": None, "reason": reason} for reason in reasons]
    return Findings({"groups": table, **spread.tables}, skipped, spread.diagnostics)
