"""What several sections and plots need to look up in a result."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from standfast.errors import InputError
from standfast.report.blocks import Result, Row
from standfast.report.words import exists

Place = tuple[str, int]

DEFAULTS = {"level": 0.95, "threshold": 0.0}
# Shifts, in posterior sds. The first is the accuracy that is asked of a mean; the second moves a
# mean a quarter of the way to the end of its 95% interval.
SMALL_SHIFT, LARGE_SHIFT = 0.1, 0.5
# A variable with no more elements than this keeps its place in a table.
SHORT_VECTOR = 5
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
METHOD_TITLES = {
    "lrvb": "LRVB",
    "nuts": "NUTS",
    "advi": "ADVI",
    "fullrank": "Full-rank ADVI",
    "mfvb": "MFVB",
}


class Analysis(Protocol):
    """An audit, a comparison or the like."""

    @property
    def result(self) -> Result: ...


def result_of(source: Result | Analysis) -> Result:
    """Let public functions take an analysis as well as its JSON."""
    return source if isinstance(source, Mapping) else source.result


def option(result: Result, name: str) -> Any:
    """Return an option of the run, such as `level`, `threshold` or `of`."""
    value = result.get("run", {}).get("options", {}).get(name)
    return DEFAULTS.get(name) if value is None else value


def method_name(method: str) -> str:
    """Return a method's name as it stands in a sentence."""
    return METHOD_NAMES.get(method, method)


def method_title(method: str) -> str:
    """Return a method's short name, for a table or an axis."""
    return METHOD_TITLES.get(method, method.capitalize())


def posterior_of(result: Result) -> dict[str, Row]:
    """Return each quantity's row of the posterior."""
    return {row["quantity"]: row for row in result.get("posterior", ())}


def has_numbers(result: Result) -> bool:
    """Whether the method got as far as a posterior."""
    return any(exists(row["median"]) or exists(row["mean"]) for row in result.get("posterior", ()))


def is_event(row: Row) -> bool:
    """An event is a comparison whose draws are all 0 or 1."""
    compares = re.search(r"[<>!]|==", row["quantity"]) and "?" not in row["quantity"]
    return bool(compares) and {row["lower"], row["upper"]} <= {0, 1} and exists(row["mean"])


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


def strongest(result: Result) -> list[Row]:
    """Return each hyperparameter's largest shift, the largest first."""
    first: dict[tuple[str, str], Row] = {}
    for row in ranked_shifts(result):
        first.setdefault(hyperparameter_of(row), row)
    return list(first.values())


def hyperparameter_of(row: Row) -> tuple[str, str]:
    """Return what tells hyperparameters apart: two statements can give theirs one name."""
    return row["hyperparameter"], place_of(row)


def place_of(row: Row) -> str:
    """Return "line 12", or "line 3 of priors.stan" for an included file, or nothing."""
    if not row.get("line"):
        return ""
    return f"line {row['line']}" + (f" of {row['file']}" if row.get("file") else "")


def program_lines(result: Result) -> list[tuple[Place, str]]:
    """Return each line of the program, includes expanded, with its place in the user's files."""
    run = result.get("run", {})
    texts = run.get("program", "").split("\n")
    places = run.get("places") or [(run.get("program_name", ""), n + 1) for n in range(len(texts))]
    return [((file, line), text) for (file, line), text in zip(places, texts, strict=True)]


def locate(result: Result, row: Row) -> Place:
    """Return the place of a finding, as `program_lines` gives it."""
    return row.get("file") or result.get("run", {}).get("program_name", ""), row.get("line") or 0


def focus(result: Result) -> str | None:
    """Return the quantity to lead with: the most sensitive, or else the first."""
    if not has_numbers(result):
        return None
    rows = result["posterior"] if option(result, "of") else in_reading_order(result)
    return most_sensitive(result) or str(rows[0]["quantity"])


def main_quantities(result: Result) -> set[str]:
    """Return the quantities that may lead: no non-centred z or Cholesky factor, if any is left."""
    rows, auxiliary = (
        result.get("posterior", ()),
        result.get("diagnostics", {}).get("auxiliary", ()),
    )
    main = [row for row in rows if option(result, "of") or variable_of(row) not in auxiliary]
    return {row["quantity"] for row in main or rows}


def most_sensitive(result: Result) -> str | None:
    """Return the main quantity that a prior moves most, if that is much and none was asked for."""
    if option(result, "of"):
        return None
    main = main_quantities(result)
    rows = (r for r in result.get("prior", ()) if exists(r.get("shift")) and r["quantity"] in main)
    top = max(rows, key=lambda row: abs(row["shift"]), default=None)
    return str(top["quantity"]) if top and abs(top["shift"]) >= SMALL_SHIFT else None


def shift_error(row: Row) -> float:
    """Return the Monte Carlo error of a shift, which is that of its derivative, rescaled."""
    if not (exists(row.get("mcse")) and row["derivative"]):
        return 0.0
    return float(abs(row["mcse"] * row["shift"] / row["derivative"]))


def variable_of(row: Row) -> str:
    """Return `beta` for the quantity `beta[2]`, and an expression as it is."""
    element = re.fullmatch(r"(\w+)\[[\d, ]+\]", row["quantity"])
    return element[1] if element else str(row["quantity"])


def in_reading_order(result: Result) -> list[Row]:
    """Return the posterior with long vectors late and auxiliaries last, to leave room."""
    rows, main = result.get("posterior", ()), main_quantities(result)
    sizes = Counter(map(variable_of, rows))
    return sorted(
        rows,
        key=lambda row: (row["quantity"] not in main, max(sizes[variable_of(row)], SHORT_VECTOR)),
    )


def chosen(rows: Sequence[Row], of: str | Sequence[str] | None) -> list[Row]:
    """Return the rows of the quantities or whole variables named in `of`, or all of them."""
    if of is None:
        return list(rows)
    names = {of} if isinstance(of, str) else set(of)
    found = [row for row in rows if names & {row["quantity"], variable_of(row)}]
    if missing := names - {name for row in found for name in (row["quantity"], variable_of(row))}:
        raise InputError(f"The result has nothing on {', '.join(sorted(missing))}.")
    return found
