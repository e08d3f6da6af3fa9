"""The posterior of each quantity."""

from collections.abc import Iterator

from standfast.report.blocks import Block, Code, Figure, Heading, Result, Row, Table, Text
from standfast.report.facts import focus, option, spread
from standfast.report.words import measured, number, percent


def brief(result: Result) -> Iterator[Block]:
    if result.get("posterior"):
        yield table(result)


def full(result: Result) -> Iterator[Block]:
    if not result.get("posterior"):
        return
    from standfast.report.plots import posterior

    yield Heading("The posterior")
    yield table(result)
    yield Figure(
        "posterior",
        f"Each dot is a posterior median, and its line the {percent(option(result, 'level'))} "
        "interval.",
        lambda figure: posterior.plot_posterior(result, ax=figure.subplots()),
    )


def table(result: Result) -> Table:
    """Return the posterior as a table, which starts with the quantity that the verdict names."""
    level, first = option(result, "level"), focus(result)
    rows = sorted(result["posterior"], key=lambda row: row["quantity"] != first)
    tails = percent((1 - level) / 2, 4), percent((1 + level) / 2, 4)
    return Table(
        ("quantity", "mean", "sd", tails[0], "median", tails[1], "mcse"),
        [_cells(row) for row in rows],
        "Posterior summaries. The mcse is the Monte Carlo error of the mean.",
    )


def _cells(row: Row) -> tuple[Text, ...]:
    scale = spread(row)
    values = (measured(row[key], scale) for key in ("mean", "sd", "lower", "median", "upper"))
    return Code(row["quantity"]), *values, number(row["mcse"], 1)
