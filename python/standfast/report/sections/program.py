"""The user's program, with the lines that matter marked."""

from collections.abc import Iterator

from standfast.report.blocks import Block, Heading, Listing, Paragraph, Result
from standfast.report.facts import SMALL_SHIFT
from standfast.report.sections.prior import strongest
from standfast.report.words import fixed

# One line can hold a whole vector of hyperparameters.
MOST_PER_LINE = 3


def full(result: Result) -> Iterator[Block]:
    if not (program := result.get("run", {}).get("program")):
        return
    yield Heading("The program")
    if marks := _marks(result):
        yield Paragraph("A marked line holds a prior that matters, or could not be examined.")
    yield Listing(program, "stan", marks)


def _marks(result: Result) -> dict[int, str]:
    """Mark every shift that is not small, and the largest whatever its size."""
    notes: dict[int, list[str]] = {}
    for rank, row in enumerate(strongest(result)):
        if row.get("line") and (rank == 0 or abs(row["shift"]) >= SMALL_SHIFT):
            shift = fixed(row["shift"], signed=True)
            note = f"{row['hyperparameter']} moves {row['quantity']} by {shift} sd."
            notes.setdefault(row["line"], []).append(note)
    for row in result.get("skipped", ()):
        if row.get("line"):
            notes.setdefault(row["line"], []).insert(0, f"Not examined: {row['reason']}")
    return {line: " ".join(words[:MOST_PER_LINE]) for line, words in notes.items()}
