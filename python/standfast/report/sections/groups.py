"""What dropping each group of rows does."""

from collections.abc import Iterator

from standfast.report.blocks import (
    Block,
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
from standfast.report.row_facts import leading, scales, shared_groups
from standfast.report.words import fixed, listed, measured, number

BRIEF_ROWS, FULL_ROWS = 3, 30


def brief(result: Result) -> Iterator[Block]:
    if entries := _of_leading(result):
        yield Paragraph(_headline(result, entries))
        yield _table(result, entries[:BRIEF_ROWS], errors=False)


def full(result: Result) -> Iterator[Block]:
    if not (entries := _of_leading(result)):
        return
    from standfast.report.plots.rows import MOST_BARS, plot_groups
    from standfast.report.plots.theme import rows_height

    name = entries[0][1]["quantity"]
    yield Heading(f"The {'sites' if result.get('kind') == 'trials' else 'groups'} that matter")
    yield Paragraph(_headline(result, entries))
    yield _table(result, entries[:FULL_ROWS], errors=True)
    yield Figure(
        "groups",
        sentence(
            "Each bar is the move of the mean of {} without one group. The diamond is what the "
            "derivatives of its rows add up to. They differ where a group's own parameters absorb "
            "its rows' weight, and then the bar is the one to believe.",
            Code(name),
        ),
        lambda figure: plot_groups(result, name, ax=figure.subplots()),
        rows_height(min(len(entries), MOST_BARS)) + 0.3,
    )


def _of_leading(result: Result) -> list[tuple[float, Row]]:
    entries = shared_groups(result)
    name = leading(result, entries)
    return [entry for entry in entries if entry[1]["quantity"] == name]


def _headline(result: Result, entries: list[tuple[float, Row]]) -> Text:
    shift, row = entries[0]
    sd = scales(result)[row["quantity"]]
    threshold = number(option(result, "threshold"), 6)
    flips = [entry["group"] for _, entry in entries if entry["flips"]]
    return sentence(
        "{} matters most: dropping it moves {} by {} ({} sd), from {} to {}.{}",
        Strong(row["group"]),
        Code(row["quantity"]),
        number(row["change"], 2, signed=True),
        fixed(abs(shift), 1 if abs(shift) >= 1 else 2),
        measured(row["mean"] - row["change"], sd),
        measured(row["mean"], sd),
        sentence(" The mean crosses {} without {}.", threshold, listed(flips)) if flips else "",
    )


def _table(result: Result, entries: list[tuple[float, Row]], errors: bool) -> Table:
    name = entries[0][1]["quantity"]
    sd = scales(result)[name]
    return Table(
        ("without", "rows", "mean", "change", "in sds", *("mcse", "found by") * errors),
        [
            (
                row["group"],
                f"{row['rows']:,}",
                measured(row["mean"], sd),
                number(row["change"], 2, signed=True),
                fixed(shift, signed=True),
                *(number(row["mcse"], 1), row["method"]) * errors,
            )
            for shift, row in entries
        ],
        sentence("The mean of {} without each group, the largest change first.", Code(name)),
        align="lrrrr" + "rl" * errors,
        whole=True,
        spare=True,
    )
