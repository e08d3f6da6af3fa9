"""Read a multi-site experiment, and account for every row that is left out."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from standfast.analyses.trials_arms import Arms, People
from standfast.analyses.trials_cells import read_arms, read_numbers, read_sites
from standfast.analyses.trials_columns import SUMMARY
from standfast.analyses.trials_table import Table, frame_table, read_table
from standfast.arrays import Array, Indices, Vector
from standfast.errors import InputError

# Ten times the 200 sites of a very large experiment. More is usually a column of person IDs.
MAX_SITES = 2_000
# A count must fit Stan's integers.
MAX_COUNT = 2**31 - 1
# Enough rows or sites to find the pattern in what was left out.
NAMED = 10


@dataclass(frozen=True)
class Experiment:
    """The sites that have both arms. `people` is None for a summary; `account` goes in the JSON."""

    arms: Arms
    people: People | None
    account: dict[str, Any]


def read_experiment(
    source: Any,
    site: str | None = None,
    treatment: str | None = None,
    outcome: str | None = None,
    control: Any = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Experiment:
    """Read a file or a data frame, with one row for each person or for each site and arm."""
    given = {"site": site, "treatment": treatment, "outcome": outcome}
    names = {role: None if name is None else str(name) for role, name in given.items()}
    if isinstance(source, str | os.PathLike):
        table = read_table(Path(source), names, sheet)
    else:
        table = frame_table(source, names)
    if not table.lines:
        raise InputError(f"{table.name} has a header, but no rows.")
    roles = ("outcome",) if "outcome" in table.columns else SUMMARY
    sites, index, merged = read_sites(table)
    if len(sites) > MAX_SITES:
        raise InputError(
            f'{table.name}: the column "{table.headers["site"]}" names {len(sites):,} sites. '
            f"The limit is {MAX_SITES:,}."
        )
    treated, numbers = read_arms(table, control), read_numbers(table, roles, decimal)
    if roles == SUMMARY:
        # One person has no sd, and an arm of nobody is no arm.
        n, _, sd = numbers
        sd[(n == 1) & np.isnan(sd)] = 0
        n[n == 0] = np.nan
    absent = {"site": index < 0, "treatment": treated < 0}
    absent |= {role: np.isnan(values) for role, values in zip(roles, numbers, strict=True)}
    missing = np.any(list(absent.values()), axis=0)
    lines, rows = np.asarray(table.lines), np.flatnonzero(~missing)

    people = None
    if roles == SUMMARY:
        arms = _summary(table, rows, tuple(sites), index, treated, numbers)
    else:
        people = People(tuple(sites), index[rows], treated[rows], numbers[0][rows], lines[rows])
        arms = people.summarise()
    complete = arms.complete()
    # A footnote in the first column is no site, but a site that lost all its outcomes is one.
    real = np.isin(np.arange(len(sites)), index[treated >= 0])
    _check_enough(table, arms, complete, int(missing.sum()))
    account = {
        "name": table.name,
        "form": "summary" if people is None else "rows",
        "columns": table.headers,
        "control": None if control is None else str(control),
        "people": int(arms.n[complete[arms.site]].sum()),
        "sites": int(complete.sum()),
        "missing": int(missing.sum()),
        "missing_by_column": {
            table.headers[role]: int(mask.sum()) for role, mask in absent.items() if mask.any()
        },
        "missing_rows": lines[missing][:NAMED].tolist(),
        "one_arm": [_lone_site(arms, int(k)) for k in np.flatnonzero(real & ~complete)],
        "merged_sites": merged,
    }
    arms = arms.of_sites(complete)
    return Experiment(arms, _of_sites(people, arms, complete) if people else None, account)


def _summary(
    table: Table,
    rows: Indices,
    sites: tuple[str, ...],
    site: Indices,
    treated: Indices,
    numbers: list[Vector],
) -> Arms:
    n, mean, sd = numbers
    faults = [
        ("n", (n < 1) | (n % 1 != 0) | (n > MAX_COUNT), "is not a count of people"),
        ("sd", sd < 0, "is negative, which no sd is"),
    ]
    for role, wrong, why in faults:
        for row in rows[wrong[rows]][:1]:
            raise InputError(f'{table.place(role, row)}: "{table.columns[role][row]}" {why}.')
    rows = rows[np.argsort((2 * site + treated)[rows], kind="stable")]
    for twin in np.flatnonzero(np.diff((2 * site + treated)[rows]) == 0)[:1]:
        first, second = rows[twin : twin + 2]
        raise InputError(
            f"{table.name}: rows {table.lines[first]} and {table.lines[second]} are the same arm "
            f'of "{sites[site[first]]}". A summary has one row for each site and arm; '
            "if each row is a person, name the outcome with --outcome."
        )
    spread = np.where(n[rows] > 1, sd[rows], 0.0)
    return Arms(sites, site[rows], treated[rows], n[rows].astype(int), mean[rows], spread)


def _lone_site(arms: Arms, site: int) -> dict[str, Any]:
    own = arms.site == site
    arm = ("control", "treated")[arms.treated[own][0]] if own.any() else None
    return {"site": arms.sites[site], "arm": arm, "people": int(arms.n[own].sum())}


def _of_sites(people: People, arms: Arms, keep: Array) -> People:
    kept = people.without(np.flatnonzero(~keep[people.site]))
    site = (np.cumsum(keep) - 1)[kept.site]
    return People(arms.sites, site, kept.treated, kept.outcome, kept.line)


def _check_enough(table: Table, arms: Arms, complete: Array, missing: int) -> None:
    if complete.sum() >= 2:
        return
    message = (
        f"{table.name} has {'one site' if complete.any() else 'no site'} with both treated people "
        "and controls. Pooling needs two or more."
    )
    lone = [f'"{arms.sites[k]}"' for k in arms.site[~complete[arms.site]]]
    if lone:
        more = f" and {len(lone) - NAMED} more" if len(lone) > NAMED else ""
        message += f" Sites with one arm: {', '.join(lone[:NAMED])}{more}."
    if missing:
        message += f" Rows with a missing value: {missing:,}."
    raise InputError(message)
