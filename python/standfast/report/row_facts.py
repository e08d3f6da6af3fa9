"""What the sections and plots on rows and groups look up in a result."""

from standfast.report.blocks import Result, Row
from standfast.report.facts import focus, main_quantities, option, posterior_of, spread
from standfast.report.words import exists


def derivatives_of(result: Result, quantity: str) -> dict[str, float]:
    """Return a quantity's derivative for each row, from the columns if the list is cut short."""
    if columns := result.get("all_rows"):
        values = next((c["derivatives"] for c in columns if c.get("quantity") == quantity), ())
        return dict(zip(columns[0]["observations"], values, strict=False))
    rows = result.get("rows", ())
    return {row["observation"]: row["derivative"] for row in rows if row["quantity"] == quantity}


def scales(result: Result) -> dict[str, float]:
    """Return the sd of each quantity that has one above 0."""
    found = {name: spread(row) for name, row in posterior_of(result).items()}
    return {name: value for name, value in found.items() if value}


def ranked(result: Result, table: str, key: str) -> list[tuple[float, Row]]:
    """Return a table's entries with their `key` in posterior sds, the largest in size first."""
    sds = scales(result)
    rows = (row for row in result.get(table, ()) if exists(row[key]) and row["quantity"] in sds)
    return sorted(((row[key] / sds[row["quantity"]], row) for row in rows), key=_size)


def _size(entry: tuple[float, Row]) -> float:
    return -abs(entry[0])


def shared_groups(result: Result) -> list[tuple[float, Row]]:
    """Rank the groups. A group's own effect always moves most, so it counts only if alone."""
    entries = ranked(result, "groups", "change")
    return [entry for entry in entries if not entry[1].get("own")] or entries


def leading(result: Result, entries: list[tuple[float, Row]]) -> str | None:
    """Return the quantity that was asked for first, else the most fragile, else the most moved."""
    claims = sorted(result.get("overturn", ()), key=lambda claim: len(claim["observations"]))
    main, rows = main_quantities(result), (*claims, *result.get("withstood", ()))
    named = next((row["quantity"] for row in rows if row["quantity"] in main), None)
    if option(result, "of") or result.get("kind") == "trials":
        named = focus(result)
    if any(row["quantity"] == named for _, row in entries):
        return str(named)
    return str(entries[0][1]["quantity"]) if entries else None
