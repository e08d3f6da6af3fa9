"""The priors that matter."""

import math
import re
from collections.abc import Iterator, Sequence

from standfast.report.blocks import (
    Block,
    Code,
    Figure,
    Formula,
    Heading,
    Math,
    Paragraph,
    Result,
    Row,
    Table,
    Text,
    sentence,
)
from standfast.report.facts import (
    LARGE_SHIFT,
    SMALL_SHIFT,
    focus,
    locate,
    place_of,
    program_lines,
    ranked_shifts,
    shift_error,
    strongest,
)
from standfast.report.words import MOST_DIGITS, fixed, number

# The terminal's screen also holds the posterior and the other findings.
BRIEF_ROWS = 3
LONGEST_QUOTE = 50
SHIFT = (
    r"\text{shift} = \frac{\mathrm{d}\,\mathrm{E}[g]}{\mathrm{d}\alpha} \times "
    r"\frac{\text{step}}{\mathrm{sd}[g]}"
)


def brief(result: Result) -> Iterator[Block]:
    rows = [row for row in strongest(result) if abs(row["shift"]) >= SMALL_SHIFT][:BRIEF_ROWS]
    # The verdict has already named the first.
    if len(rows) > 1:
        yield _table(result, rows, errors=False)


def full(result: Result) -> Iterator[Block]:
    if rows := strongest(result):
        yield Heading("The priors that matter")
        yield from _shifts(result, rows)


def named(result: Result, row: Row) -> Text:
    """Return a hyperparameter with its line. A bare name gets its statement too."""
    name: Text = Code(row["hyperparameter"])
    if not row.get("line"):
        return name
    place = locate(result, row)
    line = "".join(text for where, text in program_lines(result) if where == place)
    statement = re.fullmatch(r"\s*([^;{}/]+~[^;{}/]+);\s*(//.*)?", line)
    if statement and "~" not in row["hyperparameter"] and len(statement[1]) <= LONGEST_QUOTE:
        name = sentence("{} in {}", name, Code(statement[1]))
    return sentence("{} ({})", name, place_of(row))


def ends(row: Row) -> tuple[str, str]:
    """Return a hyperparameter before and after its step, with the digits to tell them apart."""
    value, step = row["value"], row["step"]
    digits = 4 + (max(math.floor(math.log10(abs(value / step))), 0) if value and step else 0)
    return number(value, min(digits, MOST_DIGITS)), number(value + step, min(digits, MOST_DIGITS))


def _shifts(result: Result, rows: Sequence[Row]) -> Iterator[Block]:
    from standfast.report.plots import prior
    from standfast.report.plots.theme import rows_height

    notable = sum(abs(row["shift"]) >= SMALL_SHIFT for row in rows)
    yield Paragraph(
        sentence(
            "{} a mean by {} sd or more. Each hyperparameter {} is given a step that a "
            "colleague might propose, such as one prior scale for a location, or a doubling for a "
            "scale. The shift of a quantity {} is how far that step moves its mean, in posterior "
            "sds:",
            _how_many(notable, len(rows)),
            number(SMALL_SHIFT),
            Math(r"\alpha", "alpha"),
            Math("g", "g"),
        )
    )
    yield Formula(SHIFT)
    yield Paragraph(
        sentence(
            "A shift is a straight-line prediction. Above about {} sd it shows that the prior "
            "matters, and {} gives the exact effect.",
            number(LARGE_SHIFT),
            Code("--what-if"),
        )
    )
    yield _table(result, rows, errors=True)
    if (name := focus(result)) and (own := ranked_shifts(result, name)):
        yield Figure(
            "shifts",
            sentence(
                "How far each step moves the mean of {}. A longer bar is a prior that matters "
                "more, and one inside the grey band hardly matters. The dark lines span two Monte "
                "Carlo errors each way.",
                Code(name),
            ),
            lambda figure: prior.plot_shifts(result, name, ax=figure.subplots()),
            rows_height(min(len(own), prior.MOST_HYPERPARAMETERS)),
        )
    hyperparameters, quantities, _ = prior.shift_matrix(result)
    if len(quantities) > 1 and notable:
        yield Figure(
            "sensitivity",
            "Shifts of the most sensitive quantities (columns) under the hyperparameters that "
            "matter most (rows), in posterior sds. Orange raises a mean, blue lowers it, and a "
            "pale column does not hang on these priors.",
            lambda figure: prior.plot_sensitivity(result, ax=figure.subplots()),
            prior.matrix_height(len(hyperparameters), quantities),
        )


def _how_many(notable: int, every: int) -> str:
    if every == 1:
        return f"The one hyperparameter {'moves' if notable else 'does not move'}"
    share = {0: "None", 1: "One", every: "Each"}.get(notable)
    among = f"of the {every:,} hyperparameters"
    return f"{share} {among} moves" if share else f"{notable:,} {among} move"


def _table(result: Result, rows: Sequence[Row], errors: bool) -> Table:
    several = len(result["posterior"]) > 1
    doubtful = not all(row.get("reliable", True) for row in rows)

    def cells(row: Row) -> list[Text]:
        shift = fixed(row["shift"], signed=True) + ("" if row.get("reliable", True) else "?")
        return [
            Code(row["hyperparameter"]),
            place_of(row).removeprefix("line "),
            " → ".join(ends(row)),
            *[Code(row["quantity"])] * several,
            f"{shift} ± {_error(row)}" if errors else f"{shift} sd",
        ]

    return Table(
        ("hyperparameter", "line", "step", *["moves most"] * several, "shift"),
        [cells(row) for row in rows],
        "The hyperparameters that matter most"
        + ", each with the quantity that it moves furthest" * several
        + ". Shifts are in posterior sds, with their Monte Carlo errors."
        + " A question mark is a shift that the draws do not pin down." * doubtful,
        align="lrrlr" if several else "lrrr",
        spare=True,
    )


def _error(row: Row) -> str:
    error = shift_error(row)
    return fixed(error) if round(error, 2) else number(error, 1)
