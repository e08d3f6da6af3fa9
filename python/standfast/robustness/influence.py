"""Which rows matter: everything that `--rows` and `--by` add to an audit."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from standfast.errors import InputError
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.result import Fit
from standfast.model.model import Model
from standfast.model.quantities import Of
from standfast.model.rows import Rows, explain, find_rows
from standfast.model.rows_anchors import NoRows
from standfast.model.rows_plan import plan_rows
from standfast.progress import step
from standfast.robustness.derivatives import Derivatives
from standfast.robustness.dropping import Effects, Groups, drop_effects
from standfast.robustness.findings import Findings
from standfast.robustness.groups import (
    check_order,
    check_sizes,
    group_findings,
    make_groups,
    read_groups,
)
from standfast.robustness.loo import leave_one_out
from standfast.robustness.misspecification import jackknife_findings
from standfast.robustness.overturn import overturn_findings
from standfast.robustness.overturn_search import Droppable
from standfast.robustness.ownership import find_owners
from standfast.robustness.sharpen import row_derivatives

if TYPE_CHECKING:
    from pandas import DataFrame

# Quantities x rows. The derivatives pass through a dozen arrays of this size, which is 1 GB.
MOST_DERIVATIVES = 10_000_000
# Quantities x groups. Each is an entry of the JSON, and this many take 300 MB.
MOST_ENTRIES = 500_000
# Entries of `rows` in the JSON, 100 MB in memory. Past this it has each quantity's largest, and
# `all_rows` has them all, by column.
MOST_LISTED = 400_000
# Rows with parameters of their own are each dropped in turn, up to this many rows x quantities,
# and with this many refits where reweighting fails.
MOST_DROPPED, MOST_ROW_REFITS = 50_000, 10


def check_by(model: Model, by: str | None) -> None:
    """Refuse a variable that cannot group rows, before any fit."""
    if by is None:
        return
    values = read_groups(model, by)
    with suppress(NoRows):
        check_order(by, plan := plan_rows(model.code))
        outcomes = plan.outcomes
        if all(outcome.name in model.data and not outcome.is_count for outcome in outcomes):
            shapes = {o.name: tuple(model.data[o.name].shape[a] for a in o.axes) for o in outcomes}
            check_sizes(by, values, shapes)


def row_findings(
    estimates: Estimates,
    rows: bool = True,
    by: str | None = None,
    threshold: float = 0.0,
    names: Mapping[int, str] | None = None,
) -> Findings:
    """Return the findings on single `rows`, and on the groups of `by`, which `names` may name."""
    fit = estimates.fit
    if not (rows or by) or not len(fit.sample):
        return Findings()
    try:
        found = find_rows(fit.model, fit.sample.points[fit.sample.weights > 0])
    except NoRows as refusal:
        reason = f"There are no rows to weight: {refusal}."
        return Findings(skipped=[{"line": refusal.line, "reason": reason}])
    parts = [Findings(skipped=[{"line": None, "reason": text} for text in found.remarks])]
    # The fit is done by now, so too large a table is left out and the rest is kept.
    excess = [_excess(estimates, found.count, "rows", MOST_DERIVATIVES) if rows else ""]
    if rows and not excess[-1]:
        parts.append(findings_of_rows(estimates, found, threshold))
    else:
        parts.append(_risks(estimates, found))
    if by:
        excess.append(_excess(estimates, make_groups(found, by)[0].count, "groups", MOST_ENTRIES))
        if not excess[-1]:
            parts.append(group_findings(estimates, found, by, threshold, names))
    parts.append(Findings(skipped=[{"line": None, "reason": text} for text in excess if text]))
    return _joined(parts)


def findings_of_rows(
    estimates: Estimates,
    rows: Droppable,
    threshold: float = 0.0,
    check: bool = True,
    listed: int | None = None,
) -> Findings:
    """Return each row's derivative, the overturning sets and, with `check`, misspecification.

    With `listed`, the table has only that many of each quantity's largest derivatives.
    """
    derivatives = _differentiate(estimates, rows)
    effects = _own_effects(estimates, rows) if isinstance(rows, Rows) else None
    ranking = derivatives
    if effects:
        mean = np.where(np.isnan(effects.change), derivatives.mean, -effects.change)
        sd = np.where(np.isnan(effects.change), derivatives.sd, -effects.sd_change)
        ranking = Derivatives(mean, derivatives.mcse, sd)
    parts = [overturn_findings(estimates, rows, ranking, threshold, exact=effects is not None)]
    if check:
        parts += [jackknife_findings(estimates, effects or derivatives), _risks(estimates, rows)]
    tables = _tables(estimates, rows, derivatives, listed)
    summary = {"count": rows.count, "complete": len(tables["rows"]) == derivatives.mean.size}
    return _joined([Findings(tables, diagnostics={"rows": summary}), *parts])


def _risks(estimates: Estimates, rows: Droppable) -> Findings:
    with step("Leaving out each row"):
        loo = leave_one_out(estimates.fit, rows)
    return Findings(diagnostics={"loo": loo})


def influence(fit: Fit, of: Of = None, by: str | None = None) -> "DataFrame":
    """Return d mean / d weight for each quantity and row. Dropping a row does about minus that.

    With `by`, return the `change` of each mean when each group of that variable is dropped.
    """
    from pandas import DataFrame

    check_by(fit.model, by)
    if not len(fit.sample):
        raise InputError(f"The fit has no draws. {' '.join(fit.reasons)}")
    estimates = estimate(fit, of)
    try:
        rows = find_rows(fit.model, fit.sample.points[fit.sample.weights > 0])
    except NoRows as refusal:
        raise InputError(explain(fit.model, refusal)) from None
    remarks = rows.remarks
    if by:
        if excess := _excess(estimates, make_groups(rows, by)[0].count, "groups", MOST_ENTRIES):
            raise InputError(excess)
        found = group_findings(estimates, rows, by)
        table = DataFrame(found.tables["groups"])
        remarks += [entry["reason"] for entry in found.skipped]
    else:
        derivatives = _differentiate(estimates, rows)
        quantity, row = np.indices(derivatives.mean.shape).reshape(2, -1)
        table = DataFrame(
            {
                "quantity": np.array(estimates.quantities.labels, dtype=object)[quantity],
                "observation": np.array(rows.labels, dtype=object)[row],
                "derivative": derivatives.mean.ravel(),
                "mcse": derivatives.mcse.ravel(),
            }
        )
    table.attrs.update(trusted=not estimates.reasons, reasons=estimates.reasons, skipped=remarks)
    return table


def _excess(estimates: Estimates, count: int, units: str, limit: int) -> str:
    """Return why a table of quantities by units is too large, or nothing if it is not."""
    if count * len(estimates.quantities) <= limit:
        return ""
    return (
        f"{len(estimates.quantities):,} quantities for each of {count:,} {units} are more than "
        f"the limit of {limit:,}. Name the ones that matter with --of."
    )


def _differentiate(estimates: Estimates, rows: Droppable) -> Derivatives:
    if excess := _excess(estimates, rows.count, "rows", MOST_DERIVATIVES):
        raise InputError(excess)
    with step("Weighing each row"):
        return row_derivatives(estimates, rows)


def _own_effects(estimates: Estimates, rows: Rows) -> Effects | None:
    """Return the effect of dropping each row, if most have a parameter of their own."""
    if not 1 < rows.count <= min(rows.model.size, MOST_DROPPED // len(estimates.quantities)):
        return None
    singles = Groups(rows, np.arange(rows.count), rows.count)
    ownership = find_owners(rows, singles.members, estimates.fit.sample)
    if 2 * len(np.unique(ownership.owners[ownership.owners >= 0])) <= rows.count:
        return None
    return drop_effects(estimates, singles, ownership, MOST_ROW_REFITS)


def _tables(
    estimates: Estimates, rows: Droppable, derivatives: Derivatives, most: int | None
) -> dict[str, list[dict[str, Any]]]:
    labels = estimates.quantities.labels
    room = most or max(1, MOST_LISTED // len(labels))
    tables: dict[str, list[dict[str, Any]]] = {"rows": []}
    if rows.count > room and not most:
        room = max(1, room // 100)
        columns = zip(labels, derivatives.mean.tolist(), strict=True)
        tables["all_rows"] = [{"observations": list(rows.labels)}]
        tables["all_rows"] += [{"quantity": q, "derivatives": values} for q, values in columns]
    for quantity, values, errors in zip(labels, derivatives.mean, derivatives.mcse, strict=True):
        listed = np.sort(np.argsort(-np.abs(values))[:room])
        tables["rows"] += [
            {"quantity": quantity, "observation": rows.labels[row], "derivative": d, "mcse": e}
            for row, d, e in zip(
                listed.tolist(), values[listed].tolist(), errors[listed].tolist(), strict=True
            )
        ]
    return tables


def _joined(parts: list[Findings]) -> Findings:
    """Later parts replace earlier ones, so the jackknife by cluster replaces that by row."""
    return Findings(
        {name: table for part in parts for name, table in part.tables.items()},
        [entry for part in parts for entry in part.skipped],
        {name: value for part in parts for name, value in part.diagnostics.items()},
        tuple(reason for part in parts for reason in part.reasons),
    )
