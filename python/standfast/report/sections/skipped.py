"""What could not be examined, which is never passed over in silence."""

from collections.abc import Iterator

from standfast.report.blocks import Block, Bullets, Heading, Paragraph, Result, head, sentence
from standfast.report.facts import place_of
from standfast.report.words import listed

# Reasons that belong to no line each take a sentence of the screen.
MOST_SENTENCES = 2


def brief(result: Result) -> Iterator[Block]:
    skipped = result.get("skipped", ())
    if placed := [row for row in skipped if row.get("line")]:
        places = list(dict.fromkeys(map(place_of, placed)))
        where = listed(places)
        if len(places) > 1 and not any(row.get("file") for row in placed):
            where = sentence("lines {}", listed([place.removeprefix("line ") for place in places]))
        reasons = {row["reason"] for row in placed}
        why = reasons.pop() if len(reasons) == 1 else "The report and the JSON say why."
        yield Paragraph(sentence("Not examined: {}. {}", where, why), quiet=True)
    others, remark = head([row["reason"] for row in skipped if not row.get("line")], MOST_SENTENCES)
    yield from (Paragraph(words, quiet=True) for words in (*others, remark) if words)


def full(result: Result) -> Iterator[Block]:
    if skipped := result.get("skipped"):
        yield Heading("What was not examined")
        places = (f"On {place_of(row)}: " if row.get("line") else "" for row in skipped)
        yield Bullets([place + row["reason"] for place, row in zip(places, skipped, strict=True)])
