"""The posterior of each quantity."""

from collections.abc import Iterator

from standfast.report.blocks import Block, Code, Figure, Heading, Result, Row, Table, Text
from standfast.report.facts import focus, has_numbers, in_reading_order, option, spread
from standfast.report.words import exists, measured, number, percent

# Antithetic draws give some means exactly. An error under this share of the sd is rounding.
ROUNDING = 1e-8


def brief(result: Result) -> Iterator[Block]:
    if has_numbers(result):
        yield table(result)


def full(result: Result) -> Iterator[Block]:
    if not has_numbers(result):
        return
    from standfast.report.plots import posterior

    yield Heading("The posterior")
    yield table(result)
    if not (groups := posterior.panels(result)):
        return
    threshold, shown = option(result, "threshold"), sum(map(len, groups))
    caption = (
        f"Each dot is a posterior median, and its line the {percent(option(result, 'level'))} "
        f"interval. A dashed line marks {number(threshold, 6)} where it is near: an interval that "
        "crosses it leaves the side open."
    )
    if len(groups) > 1:
        caption += " Each panel has its own scale."
    if shown < len(result["posterior"]):
        caption += f" It shows {shown:,} of the {len(result['posterior']):,} quantities."
    yield Figure(
        "posterior",
        caption,
        lambda figure: posterior.draw_panels(groups, threshold, figure),
        sum(map(posterior.panel_height, groups)),
    )


def table(result: Result) -> Table:
    """Return the posterior as a table, which starts with the quantity that the verdict names."""
    level, first = option(result, "level"), focus(result)
    rows = sorted(in_reading_order(result), key=lambda row: row["quantity"] != first)
    tails = percent((1 - level) / 2, 4), percent((1 + level) / 2, 4)
    return Table(
        ("quantity", "mean", "sd", tails[0], "median", tails[1], "mcse"),
        [_cells(row) for row in rows],
        "Posterior summaries. The mcse is the Monte Carlo error of the mean.",
    )


def _cells(row: Row) -> tuple[Text, ...]:
    scale = spread(row)
    values = (measured(row[key], scale) for key in ("mean", "sd", "lower", "median", "upper"))
    exact = scale and exists(row["mcse"]) and row["mcse"] < ROUNDING * scale
    return Code(row["quantity"]), *values, "0" if exact else number(row["mcse"], 1)
