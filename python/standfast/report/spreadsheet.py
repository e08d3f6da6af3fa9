"""Each row's influence as one table for a spreadsheet."""

import csv
import io
from collections import defaultdict

from standfast.errors import InputError
from standfast.files import PathLike, write_text
from standfast.report.blocks import Result
from standfast.report.row_facts import derivatives_of
from standfast.report.words import exists, printable

# A spreadsheet runs a cell that starts with one of these, even after spaces.
FORMULA_STARTS = ("=", "+", "-", "@")


def write_rows_csv(result: Result, path: PathLike) -> None:
    """Write a line for each row: its derivative for each quantity, and the sets that it is in."""
    quantities = list(dict.fromkeys(row["quantity"] for row in result.get("rows", ())))
    if not quantities:
        causes = " ".join(entry["reason"] for entry in result.get("skipped", ()))
        raise InputError(f"The result has no rows to write to {path}. {causes}".strip())
    columns = [derivatives_of(result, quantity) for quantity in quantities]
    overturns = defaultdict(list)
    for claim in result.get("overturn", ()):
        for observation in claim["observations"]:
            overturns[observation].append(f"{claim['goal']} of {claim['quantity']}")
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["observation", *map(inert, quantities), "overturns"])
    for observation in dict.fromkeys(name for column in columns for name in column):
        values = (column.get(observation) for column in columns)
        sets = "; ".join(overturns.get(observation, ()))
        writer.writerow(
            [inert(observation), *(v if exists(v) else "" for v in values), inert(sets)]
        )
    content = text.getvalue()
    # Excel reads UTF-8 only after a byte-order mark.
    write_text(path, content if content.isascii() else "\ufeff" + content)


def inert(label: str) -> str:
    """Return a label that a spreadsheet shows as text."""
    label = printable(label)
    return "'" + label if label.lstrip().startswith(FORMULA_STARTS) else label
