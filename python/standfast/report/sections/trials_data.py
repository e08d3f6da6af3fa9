"""What was left out of a table of trials, or read differently than it was typed."""

from collections.abc import Iterator

from standfast.report.blocks import Block, Callout, Code, Result, Row, Text, joined, sentence
from standfast.report.words import count, listed

# A site that is left out changes the answer, so far more are named than in other lists.
MOST_SITES = 20


def remarks(result: Result) -> Iterator[Block]:
    """Yield one warning with every row and site that the analysis did not take as given."""
    data, items = result.get("data", {}), []
    if data.get("missing"):
        columns = [
            sentence("{} in {}", f"{rows:,}", Code(name))
            for name, rows in data["missing_by_column"].items()
        ]
        items.append(
            sentence(
                "Left out {} with a missing value ({}), from row {} on.",
                count(data["missing"], "row"),
                joined(columns, ", "),
                str(data["missing_rows"][0]),
            )
        )
    if lone := data.get("one_arm"):
        items.append(
            sentence(
                "Left out {} without both arms: {}.",
                count(len(lone), "site"),
                listed([_lone(row) for row in lone], MOST_SITES),
            )
        )
    if merged := data.get("merged_sites"):
        items.append(sentence("Read as one site: {}.", listed(merged, MOST_SITES)))
    if items:
        yield Callout("warning", "Check the data", "", items)


def _lone(row: Row) -> Text:
    if row["arm"] is None:
        return f"{row['site']} (no outcomes)"
    return f"{row['site']} ({row['people']:,} {row['arm']} only)"
