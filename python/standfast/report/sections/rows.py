"""The rows that matter, and the fewest that overturn a conclusion."""

from collections.abc import Iterator

from standfast.report.blocks import (
    Block,
    Bullets,
    Code,
    Figure,
    Heading,
    Paragraph,
    Result,
    Row,
    Strong,
    Table,
    Text,
    sentence,
)
from standfast.report.facts import option
from standfast.report.row_facts import leading, ranked, scales
from standfast.report.words import count, fixed, listed, measured, number, percent

BRIEF_ROWS, FULL_ROWS = 3, 15


def brief(result: Result) -> Iterator[Block]:
    if not (entries := ranked(result, "rows", "derivative")):
        return
    name = leading(result, entries)
    own = [(shift, row) for shift, row in entries if row["quantity"] == name][:BRIEF_ROWS]
    moves = [
        sentence("{} ({} sd)", Code(row["observation"]), fixed(-shift, signed=True))
        for shift, row in own
    ]
    yield Paragraph(
        sentence("Rows whose removal moves {} most: {}.", Code(name or ""), listed(moves))
    )
    if claims := _claims(result):
        yield Bullets([_claim(result, claim) for claim in claims])
    yield from map(Paragraph, _withstood(result))


def full(result: Result) -> Iterator[Block]:
    if not (entries := ranked(result, "rows", "derivative")):
        return
    from standfast.report.plots.rows import plot_influence

    yield Heading("The rows that matter")
    if claims := _claims(result):
        yield Paragraph(_claim(result, claims[0]))
        yield _sets(result, claims)
    yield from map(Paragraph, _withstood(result))
    yield Heading("Single rows", 2)
    yield Paragraph(
        "Each row's term has a weight of 1. The derivative of a mean in that weight says what the "
        "row does: dropping it moves the mean by about minus the derivative."
    )
    name = leading(result, entries) or ""
    yield Table(
        ("row", "quantity", "derivative", "mcse", "if dropped"),
        [
            (
                Code(row["observation"]),
                Code(row["quantity"]),
                number(row["derivative"]),
                number(row.get("mcse"), 1),
                f"{fixed(-shift, signed=True)} sd",
            )
            for shift, row in sorted(entries, key=lambda e: e[1]["quantity"] != name)[:FULL_ROWS]
        ],
        "The rows with the largest derivatives. The last column is a straight-line prediction.",
        align="llrrr",
        whole=True,
    )
    yield Figure(
        "influence",
        sentence(
            "The predicted move of the mean of {} when each row alone is dropped. Look at the rows "
            "that stand apart: each may be an error, or the case that the model misses.",
            Code(name),
        ),
        lambda figure: plot_influence(result, name, ax=figure.subplots()),
    )


def _claims(result: Result) -> list[Row]:
    claims = [claim for claim in result.get("overturn", ()) if claim["confirmed"]]
    return sorted(claims, key=lambda claim: len(claim["observations"]))


def _total(result: Result) -> int:
    return int(result.get("diagnostics", {}).get("rows", {}).get("count", 0))


def _effect(result: Result, claim: Row) -> tuple[str, str]:
    """Return the words before and after the quantity's name."""
    threshold = number(option(result, "threshold"), 6)
    if claim["goal"] == "sign":
        return "takes the mean of", f"across {threshold}"
    ending = {"includes": "include", "excludes": "exclude"}.get(claim["becomes"], "jump over")
    return f"makes the {percent(option(result, 'level'), 4)} interval of", f"{ending} {threshold}"


def _claim(result: Result, claim: Row) -> Text:
    before, after = _effect(result, claim)
    return sentence(
        "{} {} {} {}: a refit moves {} from {} to {}. Drop {}.",
        Strong(f"Dropping {len(claim['observations']):,} of {count(_total(result), 'row')}"),
        before,
        Code(claim["quantity"]),
        after,
        "it" if claim["goal"] == "sign" else "its end",
        *(_value(result, claim, key) for key in ("before", "refit")),
        listed([Code(name) for name in claim["observations"]], 3),
    )


def _value(result: Result, claim: Row, key: str) -> str:
    """Show enough digits that the refit is seen to be past the threshold."""
    margin = abs(claim["refit"] - option(result, "threshold"))
    return measured(claim[key], min(scales(result).get(claim["quantity"], margin), 10 * margin))


def _sets(result: Result, claims: list[Row]) -> Table:
    return Table(
        ("quantity", "what changes", "rows", "now", "predicted", "refit", "which"),
        [
            (
                Code(claim["quantity"]),
                "sign of the mean" if claim["goal"] == "sign" else f"interval {claim['becomes']}",
                f"{len(claim['observations']):,}",
                *(_value(result, claim, key) for key in ("before", "predicted", "refit")),
                listed([Code(name) for name in claim["observations"]], 3),
            )
            for claim in claims
        ],
        f"The smallest sets that were found, among {count(_total(result), 'row')}. The numbers are "
        "the mean, or the interval's end. Each refit is past the threshold of "
        f"{number(option(result, 'threshold'), 6)} by more than three Monte Carlo errors.",
        align="llrrrrl",
    )


def _withstood(result: Result) -> list[Text]:
    goals: dict[str, set[str]] = {}
    for entry in result.get("withstood", ()):
        goals.setdefault(entry["quantity"], set()).add(entry["goal"])
    words = {"sign or interval": {"sign", "interval"}, "sign": {"sign"}, "interval": {"interval"}}
    parts = [
        sentence("the {} of {}", what, listed(names, 3))
        for what, kinds in words.items()
        if (names := [Code(name) for name, found in goals.items() if found == kinds])
    ]
    if not parts:
        return []
    limit = count(result["withstood"][0]["limit"], "row")
    share = " (10%)" if _total(result) >= 10 else ""
    template = "No set within {}{} was found that overturns " + "; nor ".join(["{}"] * len(parts))
    return [sentence(template + ".", limit, share, *parts)]
