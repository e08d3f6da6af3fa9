"""The posterior under other priors, and the value at which a conclusion flips."""

from collections.abc import Iterator, Sequence

from standfast.report.blocks import (
    Block,
    Bullets,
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
from standfast.report.facts import focus, option, posterior_of, spread
from standfast.report.sections.prior import named
from standfast.report.words import exists, fixed, measured, number, percent

# For each change: the leading quantity, and then those that move most.
BRIEF_ROWS, FULL_ROWS = 2, 8


def brief(result: Result) -> Iterator[Block]:
    if rows := _chosen(result, BRIEF_ROWS):
        yield _table(result, rows, way=False)
    flips = [row for row in result.get("flip", ()) if row["quantity"] == focus(result)]
    if found := [row for row in flips if exists(row["value"])]:
        nearest = min(found, key=lambda row: abs(row["value"] - row["current"]))
        yield Paragraph(_flip(result, nearest))


def full(result: Result) -> Iterator[Block]:
    from standfast.report.plots.theme import rows_height
    from standfast.report.plots.what_if import MOST_CHANGES, plot_what_if

    rows, flips = _chosen(result, FULL_ROWS), result.get("flip")
    if rows or flips:
        yield Heading("Other priors")
    if rows:
        yield Paragraph(
            "Each change is answered in full, and not by a straight line: by reweighting the draws "
            "where that passes its check, and otherwise by a refit."
        )
        yield _table(result, rows, way=True)
    if rows and (name := focus(result)):
        changes = len({row["change"] for row in rows})
        yield Figure(
            "what-if",
            sentence(
                "{} as written and under each change. A hollow point is not trusted.", Code(name)
            ),
            lambda figure: plot_what_if(result, name, ax=figure.subplots()),
            rows_height(1 + min(changes, MOST_CHANGES)),
        )
    if flips:
        yield Heading("Where the conclusion flips", 2)
        yield Bullets([_flip(result, row) for row in flips])


def _chosen(result: Result, most: int) -> list[Row]:
    by_change: dict[str, list[Row]] = {}
    for row in result.get("what_if", ()):
        by_change.setdefault(row["change"], []).append(row)
    leading = focus(result) if by_change else None

    def order(row: Row) -> tuple[bool, float]:
        return row["quantity"] != leading, -abs(row["shift"]) if exists(row.get("shift")) else 0

    return [row for rows in by_change.values() for row in sorted(rows, key=order)[:most]]


def _table(result: Result, rows: Sequence[Row], way: bool) -> Table:
    before = posterior_of(result)

    def cells(row: Row) -> list[Text]:
        old = before[row["quantity"]]
        mean, sd, lower, upper = (
            measured(row.get(key), spread(row)) for key in ("mean", "sd", "lower", "upper")
        )
        shown: list[Text] = [Code(row["change"]), Code(row["quantity"])]
        shown += [f"{measured(old['mean'], spread(old))} → {mean}", sd, f"{lower} to {upper}"]
        if way:
            shown.append(fixed(row.get("shift"), signed=True))
            shown.append(row.get("way", "") + ("" if row.get("trusted", True) else ", not trusted"))
        return shown

    interval = f"{percent(option(result, 'level'), 4)} interval"
    columns = ("what if", "quantity", "mean", "sd", interval, "shift", "by")[: 7 if way else 5]
    caption = "The posterior after each change. A shift is in the sds of the posterior as written."
    return Table(
        columns, list(map(cells, rows)), caption, align="llrrrrl"[: len(columns)], whole=True
    )


def _flip(result: Result, row: Row) -> Text:
    name, threshold = Code(row["quantity"]), number(option(result, "threshold"), 6)
    if row["goal"] == "sign":
        subject, does, stays = sentence("The mean of {}", name), "crosses", "does not cross"
    else:
        old = posterior_of(result)[row["quantity"]]
        inside = old["lower"] <= option(result, "threshold") <= old["upper"]
        subject = sentence("The interval of {}", name)
        does, stays = (
            ("leaves out", "still includes") if inside else ("takes in", "still leaves out")
        )
    start = number(row["current"], 4)
    if not exists(row["value"]):
        words = "{} {} {} when {} goes from {} to {}."
        return sentence(
            words, subject, stays, threshold, named(result, row), start, _end(row, "searched")
        )
    proof = "as a refit confirms" if row["confirmed"] else "but no refit confirmed it"
    words = "{} {} {} once {} goes from {} to about {}, {}."
    return sentence(
        words, subject, does, threshold, named(result, row), start, _end(row, "value"), proof
    )


def _end(row: Row, key: str) -> str:
    """Two digits of the distance from the present value are all that the search pins down."""
    return measured(row[key], min(abs(row[key] - row["current"]), abs(row[key])))
