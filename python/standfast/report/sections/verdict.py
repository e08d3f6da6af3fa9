"""The opening: what the result is, whether to trust it, and which prior moves it most."""

from collections.abc import Iterator

from standfast.report.blocks import (
    Block,
    Bullets,
    Callout,
    Code,
    Paragraph,
    Result,
    Row,
    Text,
    head,
    joined,
    sentence,
)
from standfast.report.facts import (
    SMALL_SHIFT,
    focus,
    has_numbers,
    is_event,
    main_quantities,
    method_name,
    most_sensitive,
    option,
    posterior_of,
    ranked_shifts,
    spread,
)
from standfast.report.sections.prior import ends, named
from standfast.report.words import capitalised, duration, exists, fixed, measured, number, percent

# A change of the sd is worth a sentence from this share on, if the mean moves by less.
NOTABLE_WIDTH = 0.2
MOST_NOTES = 2


def brief(result: Result) -> Iterator[Block]:
    yield from _opening(result)
    notes, remark = head(result.get("diagnostics", {}).get("notes", ()), MOST_NOTES)
    yield from (Paragraph(note, quiet=True) for note in (*notes, remark) if note)


def full(result: Result) -> Iterator[Block]:
    yield from _opening(result)
    if notes := result.get("diagnostics", {}).get("notes"):
        yield Bullets(notes)


def _opening(result: Result) -> Iterator[Block]:
    answer, prior = Paragraph(result_sentence(result)), Paragraph(prior_sentence(result))
    # Nobody should read a number before learning that it may be wrong.
    order = (answer, trust(result)) if result["trusted"] else (trust(result), answer)
    yield from (block for block in (*order, prior) if block.text)


def result_sentence(result: Result) -> Text:
    """Return the leading quantity's mean, sd and interval, and its side of the threshold."""
    if (name := focus(result)) is None:
        return ""
    row = posterior_of(result)[name]
    others = len(main_quantities(result))
    subject: Text = Code(name)
    if others > 1 and most_sensitive(result):
        among = f"{others:,}" + " main" * (others < len(result["posterior"]))
        subject = sentence("{}, the most sensitive of {} quantities,", subject, among)
    if is_event(row):
        error = f" (Monte Carlo error {number(row['mcse'], 1)})" if row["mcse"] else ""
        return sentence("{} has probability {}{}.", subject, fixed(row["mean"], 3), error)
    if row["sd"] == 0:
        return sentence("{} is {} in every draw.", subject, number(row["mean"], 6))
    scale = spread(row)
    mean, sd, median = (measured(row[key], scale) for key in ("mean", "sd", "median"))
    if not exists(row["mean"]):
        centre = f"no mean, and a median of {median}" if exists(row["median"]) else "no estimate"
    else:
        centre = f"mean {mean} and " + (f"sd {sd}" if exists(row["sd"]) else "no sd")
    return sentence("{} has {}{}.", subject, centre, _interval(result, row))


def trust(result: Result) -> Callout:
    """Return the verdict on the accuracy of the numbers, with its reasons."""
    method = method_name(result["method"])
    if result["trusted"]:
        took = f", in {duration(result['seconds'])}" if exists(result.get("seconds")) else ""
        return Callout("good", "Trusted", f"{capitalised(method)} passed the checks{took}.")
    if has_numbers(result):
        words = f"The numbers below, from {method}, may be wrong:"
    else:
        words = "There are no numbers to report:"
    return Callout("bad", "Not trusted", words, result["reasons"])


def prior_sentence(result: Result) -> Text:
    """Return which hyperparameter moves the leading quantity most, and by how much."""
    if (name := focus(result)) is None:
        return ""
    if not (shifts := ranked_shifts(result, name)):
        if result.get("prior") or not exists(posterior_of(result)[name]["sd"]):
            return sentence("The shifts of {} under other priors do not exist.", Code(name))
        return "No hyperparameter was found to vary, so no prior is ranked."
    row, posterior = shifts[0], posterior_of(result)[name]
    if abs(row["shift"]) < SMALL_SHIFT:
        mean = _little_sentence(result, name)
    else:
        mean = sentence(
            "The prior that moves it most is {}: going from {} to {} would {} its mean by {} "
            "({} sd), to first order.",
            named(result, row),
            *ends(row),
            "raise" if row["shift"] > 0 else "lower",
            number(abs(row["derivative"] * row["step"]), 2),
            number(abs(row["shift"]), 2),
        )
    return joined([mean, _width_sentence(result, shifts, posterior)])


def _little_sentence(result: Result, name: str) -> Text:
    """The leading quantity hardly moves. Say whether that holds for the others too."""
    top = ranked_shifts(result)[0]
    size, other = fixed(abs(top["shift"])), Code(top["quantity"])
    if abs(top["shift"]) >= SMALL_SHIFT:
        words = "No prior moves {} much, but {} moves {} by {} sd."
        return sentence(words, Code(name), named(result, top), other, size)
    return sentence(
        "No prior matters much. At most, {} moves {} by {} sd.", named(result, top), other, size
    )


def _width_sentence(result: Result, shifts: list[Row], posterior: Row) -> Text:
    """A prior can set the width of a posterior and leave its mean alone."""
    rows = [row for row in shifts if exists(row.get("sd_derivative"))]
    if not rows or not posterior["sd"] or is_event(posterior):
        return ""
    row = max(rows, key=lambda row: abs(row["sd_derivative"] * row["step"]))
    change = row["sd_derivative"] * row["step"] / posterior["sd"]
    if abs(change) < max(NOTABLE_WIDTH, abs(shifts[0]["shift"])):
        return ""
    return sentence(
        "Its sd depends on {}: going from {} to {} would {} it by {}, to first order.",
        named(result, row),
        *ends(row),
        "raise" if change > 0 else "lower",
        percent(abs(change), 2),
    )


def _interval(result: Result, row: Row) -> str:
    if not (exists(row["lower"]) and exists(row["upper"])):
        return ""
    threshold = option(result, "threshold")
    side = "includes"
    if not row["lower"] <= threshold <= row["upper"]:
        side = "lies above" if row["lower"] > threshold else "lies below"
    lower, upper = (measured(row[key], spread(row)) for key in ("lower", "upper"))
    level = percent(option(result, "level"), 4)
    return f". Its {level} interval, {lower} to {upper}, {side} {number(threshold, 6)}"
