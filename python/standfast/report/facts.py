"""What several sections and plots need to look up in a result."""

from typing import Any

from standfast.report.blocks import Result, Row
from standfast.report.words import exists

DEFAULTS = {"level": 0.95, "threshold": 0.0}
METHOD_NAMES = {
    "lrvb": "linear-response VB",
    "importance": "importance sampling",
    "nested": "nested importance sampling",
    "nuts": "NUTS",
    "advi": "mean-field ADVI",
    "fullrank": "full-rank ADVI",
    "laplace": "the Laplace approximation",
    "pathfinder": "Pathfinder",
    "mfvb": "mean-field VB",
    "draws": "your draws",
}


def option(result: Result, name: str) -> Any:
    """Return an option of the run, such as `level`, `threshold` or `of`."""
    value = result.get("run", {}).get("options", {}).get(name)
    return DEFAULTS.get(name) if value is None else value


def method_name(method: str) -> str:
    """Return a method's name as it stands in a sentence."""
    return METHOD_NAMES.get(method, method)


def posterior_of(result: Result) -> dict[str, Row]:
    """Return each quantity's row of the posterior."""
    return {row["quantity"]: row for row in result.get("posterior", ())}


def spread(row: Row) -> float | None:
    """Return a quantity's sd or, where it has none, a quarter of its interval."""
    if exists(row.get("sd")):
        return float(row["sd"])
    if exists(row.get("lower")) and exists(row.get("upper")):
        return float(row["upper"] - row["lower"]) / 4
    return None


def ranked_shifts(result: Result, quantity: str | None = None) -> list[Row]:
    """Return the prior rows that have a shift, of one quantity or of all, the largest first."""
    rows = (
        row
        for row in result.get("prior", ())
        if exists(row.get("shift")) and quantity in (None, row["quantity"])
    )
    return sorted(rows, key=lambda row: -abs(row["shift"]))


def focus(result: Result) -> str | None:
    """Return the quantity to lead with: the first that was asked for, or the most sensitive."""
    if not option(result, "of") and (shifts := ranked_shifts(result)):
        return str(shifts[0]["quantity"])
    return next(iter(posterior_of(result)), None)
