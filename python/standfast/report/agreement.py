"""How far each method of a comparison is from NUTS."""

from typing import Any

from standfast.report.blocks import Result, Row
from standfast.report.facts import has_numbers, posterior_of
from standfast.report.words import exists

REFERENCE = "nuts"
# A method agrees with NUTS when every mean is within this many sds, and every sd this share.
TOLERANCE = 0.1


def name_of(method: Result) -> str:
    """Return the name that a method was asked for by."""
    return str(method.get("asked") or method["method"])


def reference(result: Result) -> Result | None:
    """Return the NUTS result, if it was run and gave numbers."""
    found = (each for each in result["methods"] if name_of(each) == REFERENCE)
    return next(filter(has_numbers, found), None)


def comparable(nuts: Result) -> dict[str, Row]:
    """Return the quantities that have a mean and a spread to measure errors by."""
    return {name: row for name, row in posterior_of(nuts).items() if _usable(row) and row["sd"]}


def gaps(result: Result) -> list[dict[str, Any]]:
    """Return, for each other method and each quantity, how it differs from NUTS.

    `mean_error` is (mean - NUTS mean) / NUTS sd, and `sd_ratio` is sd / NUTS sd. A quantity to
    which either gives no mean or sd, or which is constant, has no row.
    """
    if (nuts := reference(result)) is None:
        return []
    truth = comparable(nuts)
    return [
        {
            "method": name_of(method),
            "quantity": row["quantity"],
            "mean_error": (row["mean"] - other["mean"]) / other["sd"],
            "sd_ratio": row["sd"] / other["sd"],
        }
        for method in result["methods"]
        if method is not nuts
        for row in method.get("posterior", ())
        if _usable(row) and (other := truth.get(row["quantity"]))
    ]


def worst(rows: list[dict[str, Any]]) -> tuple[Row, Row]:
    """Return the gaps with the worst mean, and with the worst sd."""
    return (
        max(rows, key=lambda row: abs(row["mean_error"])),
        max(rows, key=lambda row: abs(row["sd_ratio"] - 1)),
    )


def _usable(row: Row) -> bool:
    return exists(row["mean"]) and exists(row["sd"])
