"""Whether the posterior is too sure of itself."""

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
from standfast.report.words import count, exists, fixed, number

FULL_ROWS = 20
# Under a correct model the ratio is about 1 or less. From here on it is worth a remark.
NOTABLE_RATIO = 1.2


def brief(result: Result) -> Iterator[Block]:
    if rows := by_ratio(result):
        yield Paragraph(_verdict(result, rows))
        if rows[0]["too_sure"]:
            yield _table([row for row in rows if row["too_sure"]][:3])
    if (loo := result.get("diagnostics", {}).get("loo")) and exists(loo["log_risk"]):
        values = (number(loo[key]) for key in ("log_risk", "r_log_risk", "concentration"))
        text = "Leave-one-out log-risk {}, R-log-risk {}, concentration {}.{}"
        yield Paragraph(text.format(*values, _doubt(loo)), quiet=True)


def full(result: Result) -> Iterator[Block]:
    rows, loo = by_ratio(result), result.get("diagnostics", {}).get("loo")
    if not rows and not loo:
        return
    from standfast.report.plots.rows import MOST_BARS, plot_jackknife
    from standfast.report.plots.theme import rows_height

    yield Heading("Is the posterior too sure of itself?")
    if rows:
        yield Paragraph(_verdict(result, rows))
        yield Paragraph(
            "The jackknife sd is how far the posterior mean would vary between data sets like this "
            "one. It does not assume that the model is right. Under a right model it is about the "
            "posterior sd, or less where the prior adds information."
        )
        yield _table(rows[:FULL_ROWS])
    if len(rows) > 1:
        yield Figure(
            "jackknife",
            "Each jackknife sd as a multiple of the posterior sd. An orange bar is above 1 by "
            "more than chance explains: that quantity's interval is too narrow.",
            lambda figure: plot_jackknife(result, ax=figure.subplots()),
            rows_height(min(len(rows), MOST_BARS)),
        )
    if loo:
        yield _risks(loo)


def by_ratio(result: Result) -> list[Row]:
    """Return the quantities that have a jackknife sd, the most worrying first."""
    rows = [row for row in result.get("jackknife", ()) if exists(row["ratio"])]
    return sorted(rows, key=lambda row: (not row["too_sure"], -row["ratio"]))


def _verdict(result: Result, rows: list[Row]) -> Text:
    row, check = rows[0], result["diagnostics"]["misspecification"]
    units = count(check["units"], "row")
    units = f"{count(check['units'], 'group')} of {check['by']}" if check["by"] else units
    if row["too_sure"]:
        return sentence(
            "{}: over {}, the jackknife sd of {} is {} times its posterior sd.",
            Strong("The posterior is too sure of itself"),
            units,
            Code(row["quantity"]),
            fixed(row["ratio"], 1),
        )
    if row["ratio"] > NOTABLE_RATIO:
        return sentence(
            "The posterior may be overconfident, but {} cannot show it: the jackknife sd of {} is "
            "{} times its posterior sd, which chance could explain.",
            f"these {units}",
            Code(row["quantity"]),
            fixed(row["ratio"], 1),
        )
    return (
        f"There is no sign of overconfidence: over {units}, no jackknife sd is more than "
        f"{fixed(row['ratio'])} times its posterior sd."
    )


def _table(rows: list[Row]) -> Table:
    return Table(
        ("quantity", "posterior sd", "jackknife sd", "ratio"),
        [
            (
                Code(row["quantity"]),
                number(row["sd"]),
                number(row["jackknife_sd"]),
                Strong(fixed(row["ratio"])) if row["too_sure"] else fixed(row["ratio"]),
            )
            for row in rows
        ],
        "The posterior sd beside the infinitesimal-jackknife sd.",
        whole=True,
        spare=True,
    )


def _doubt(loo: Row) -> str:
    if loo["reliable"]:
        return ""
    return f" These are rough: the weights fail for {count(max(1, loo['unreliable_rows']), 'row')}."


def _risks(loo: Row) -> Table:
    log_risk = f"{number(loo['log_risk'], 4)} ± {number(loo['log_risk_se'], 2)}"
    return Table(
        ("measure", "per row", "what it is"),
        [
            ("log-risk", log_risk, "the loss of the predictive distribution"),
            ("R-log-risk", number(loo["r_log_risk"], 4), "the loss of one draw, taken at random"),
            (
                "concentration",
                number(loo["concentration"]),
                "their difference: near 0 once the draws predict alike",
            ),
        ],
        "Leave-one-out risks, in nats, by Pareto-smoothed importance sampling." + _doubt(loo),
        align="lrl",
        whole=True,
    )
