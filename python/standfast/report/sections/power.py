"""Power-scaling: whether the prior conflicts with the data, or outweighs it."""

from collections.abc import Iterator

from standfast.report.blocks import (
    Block,
    Code,
    Figure,
    Heading,
    Paragraph,
    Result,
    Row,
    Table,
    Text,
    sentence,
)
from standfast.report.facts import focus, place_of
from standfast.report.words import exists, fixed, listed

FULL_ROWS = 15
READINGS = {
    "conflict": "The prior and the data may conflict over {}.",
    "prior dominates": "The prior dominates {}: the data say little.",
    "prior matters": "The prior as a whole matters to {}.",
}


def brief(result: Result) -> Iterator[Block]:
    if text := _reading(result, most=1):
        yield Paragraph(text)


def full(result: Result) -> Iterator[Block]:
    from standfast.report.plots.power import MOST_QUANTITIES, plot_power, ranked
    from standfast.report.plots.theme import rows_height

    if not (pairs := ranked(result)):
        return
    yield Heading("The prior as a whole")
    yield Paragraph(
        "Power-scaling makes the prior, or the likelihood, count for a little more or less. A "
        "quantity whose distribution responds to both (a sensitivity of 0.05 or more) suggests "
        "that they pull different ways. One that responds to the prior alone is set by the prior. "
        "The layers of a hierarchy are left as they are."
    )
    yield Paragraph(_reading(result, most=3) or "No quantity is clearly sensitive to the prior.")
    statements = _strongest_statements(result)
    yield Table(
        ("quantity", "prior", "likelihood", "reading", "pulled most by"),
        [
            [
                Code(prior["quantity"]),
                fixed(prior["sensitivity"], 3),
                fixed(likelihood.get("sensitivity"), 3),
                prior["diagnosis"] or "",
                _statement(statements.get(prior["quantity"])) if prior["diagnosis"] else "",
            ]
            for prior, likelihood in pairs[:FULL_ROWS]
        ],
        "Sensitivity to the power of the prior and of the likelihood, as ArviZ's psense measures "
        "it. One that Monte Carlo noise could explain gets no reading.",
        align="lrrll",
    )
    yield Figure(
        "power",
        "How far each mean would move, to first order, if the prior or the likelihood counted "
        "twice. Long bars on opposite sides are a tug of war between them. The dark lines span two "
        "Monte Carlo errors each way.",
        lambda figure: plot_power(result, ax=figure.subplots()),
        rows_height(min(len(pairs), MOST_QUANTITIES)) * 1.3,
    )


def _reading(result: Result, most: int) -> Text:
    """Return a sentence for each diagnosis. That of the leading quantity comes first."""
    leading = focus(result)
    rows = [r for r in result.get("power", ()) if r["component"] == "prior" and r.get("diagnosis")]
    rows.sort(key=lambda row: (row["quantity"] != leading, -row["sensitivity"]))
    statements = _strongest_statements(result) if rows else {}
    text: Text = ""
    for diagnosis in list(dict.fromkeys(row["diagnosis"] for row in rows))[:most]:
        names = [row["quantity"] for row in rows if row["diagnosis"] == diagnosis]
        reading = sentence(READINGS[diagnosis], listed([Code(name) for name in names], 3))
        if diagnosis == "conflict" and (row := statements.get(names[0])):
            reading = sentence("{} The strongest pull is from {}.", reading, _statement(row))
        text = sentence("{} {}", text, reading) if text else reading
    return text


def _strongest_statements(result: Result) -> dict[str, Row]:
    rows = [row for row in result.get("power", ()) if row.get("line") and exists(row["shift"])]
    return {row["quantity"]: row for row in sorted(rows, key=lambda row: abs(row["shift"]))}


def _statement(row: Row | None) -> Text:
    return sentence("{} ({})", Code(row["component"]), place_of(row)) if row else ""
