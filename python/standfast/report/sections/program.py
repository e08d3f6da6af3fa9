"""The user's program, with the lines that matter marked."""

from collections.abc import Iterator

from standfast.report.blocks import Block, Heading, Listing, Paragraph, Result, Row, head
from standfast.report.facts import SMALL_SHIFT, Place, locate, program_lines, strongest
from standfast.report.words import fixed

# One line can hold a whole vector of hyperparameters.
MOST_PER_LINE = 3


def full(result: Result) -> Iterator[Block]:
    if not result.get("run", {}).get("program"):
        return
    yield Heading("The program")
    if notes := _notes(result):
        kinds = []
        if any(row.get("line") for row in strongest(result)):
            kinds.append("the priors that matter most")
        if any(row.get("line") for row in result.get("skipped", ())):
            kinds.append("the statements that were not examined")
        yield Paragraph(f"The marked lines hold {', and '.join(kinds)}.")
    lines = _placed_lines(result)
    yield Listing(
        "\n".join(text for _, text in lines),
        "stan",
        {index: notes.pop(place) for index, (place, _) in enumerate(lines, 1) if place in notes},
        [line for (_, line), _ in lines],
    )


def _placed_lines(result: Result) -> list[tuple[Place, str]]:
    """Return each line with its place in the user's files, and a comment where the file changes."""
    current = result["run"].get("program_name", "")
    lines = []
    for (file, line), text in program_lines(result):
        if file != current and text.strip():
            lines.append(((file, 0), f"// from {file}"))
            current = file
        if file == current:
            lines.append(((file, line), text))
    return lines


def _notes(result: Result) -> dict[Place, str]:
    """Note what was skipped, every shift that is not small, and the largest whatever its size."""
    found: list[tuple[Row, str]] = [
        (row, f"Not examined: {row['reason']}") for row in result.get("skipped", ())
    ]
    for rank, row in enumerate(strongest(result)):
        if rank == 0 or abs(row["shift"]) >= SMALL_SHIFT:
            shift = fixed(row["shift"], signed=True)
            found.append((row, f"{row['hyperparameter']} moves {row['quantity']} by {shift} sd."))
    notes: dict[Place, list[str]] = {}
    for row, note in found:
        if row.get("line"):
            notes.setdefault(locate(result, row), []).append(note)
    shown = {place: head(words, MOST_PER_LINE) for place, words in notes.items()}
    return {place: " ".join([*words, remark]).strip() for place, (words, remark) in shown.items()}
