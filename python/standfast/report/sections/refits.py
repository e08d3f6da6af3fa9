"""What `--check` found: the largest derivatives beside the same from refits."""

from collections.abc import Iterator

from standfast.report.blocks import Block, Code, Heading, Paragraph, Result, Strong, Table
from standfast.report.words import measured


def brief(result: Result) -> Iterator[Block]:
    if rows := result.get("diagnostics", {}).get("check"):
        confirmed = sum(row["confirmed"] for row in rows)
        if len(rows) == 1:
            verb = "confirm" if confirmed else "do not confirm"
            yield Paragraph(f"Refits {verb} the largest derivative.")
        else:
            share = "" if confirmed == len(rows) else f"{confirmed} of "
            yield Paragraph(f"Refits confirm {share}the {len(rows)} largest derivatives.")


def full(result: Result) -> Iterator[Block]:
    if not (rows := result.get("diagnostics", {}).get("check")):
        return
    yield Heading("The largest derivatives, checked by refits", 2)
    yield Table(
        ("hyperparameter", "quantity", "derivative", "by refits", "confirmed"),
        [
            [
                Code(row["hyperparameter"]),
                Code(row["quantity"]),
                measured(row["derivative"], row["mcse"]),
                f"{measured(row['refit'], row['mcse'])} ± {measured(row['mcse'], row['mcse'])}",
                "yes" if row["confirmed"] else Strong("NO"),
            ]
            for row in rows
        ],
        "Each derivative of a mean, in the quantity's units, beside the difference between refits "
        "on either side of the hyperparameter, with its Monte Carlo error.",
        align="llrrl",
        whole=True,
    )
