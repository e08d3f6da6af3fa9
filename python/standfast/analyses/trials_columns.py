"""Which row of a table is its header, and which column plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from standfast.errors import InputError

# The names that a column may have when no option names it. The first wins over the others.
USUAL_NAMES = {
    "site": ("site", "siteid", "sitename", "study", "trial", "centre", "center", "country"),
    "treatment": ("treatment", "treated", "treat", "arm", "condition", "group"),
    "outcome": ("outcome", "y", "response"),
    "n": ("n", "count", "size"),
    "mean": ("mean", "average"),
    "sd": ("sd", "std", "stdev", "standarddeviation"),
}
SUMMARY = ("n", "mean", "sd")

Names = Mapping[str, str | None]
Record = tuple[int, Sequence[Any]]


def best_header(records: Iterable[Record], names: Names) -> tuple[tuple[int, int], int]:
    """Return the score and position of the first row that looks most like the header."""
    best, position = (0, 0), 0
    for index, (_, cells) in enumerate(records):
        header = texts_of(cells)
        named = sum(bool(_matches(header, role, names)) for role in ("site", "treatment"))
        score = (named, min(3, sum(map(bool, header))))
        if score > best:
            best, position = score, index
    return best, position


def texts_of(cells: Sequence[Any]) -> list[str]:
    """Return the cells as text, without stray spaces."""
    return ["" if cell is None else " ".join(str(cell).split()) for cell in cells]


def _key(text: str) -> str:
    return re.sub(r"[\s_.\-]", "", text.casefold())


def _matches(header: list[str], role: str, names: Names) -> list[int]:
    """Return the columns that could play `role`: the exact name, or else the closest ones."""
    given = names.get(role)
    if given is not None and given in header:
        return [index for index, text in enumerate(header) if text == given]
    wanted = USUAL_NAMES[role] if given is None else (_key(given),)
    keys = [_key(text) for text in header]
    first = [index for index, key in enumerate(keys) if key == wanted[0]]
    return first or [index for index, key in enumerate(keys) if key in wanted]


def choose_columns(name: str, header: list[str], sample: Any, names: Names) -> dict[str, int]:
    """Return the position of each role's column. `sample` has the first rows."""
    summary = names.get("outcome") is None and all(_matches(header, r, names) for r in SUMMARY)
    listing = ", ".join(f'"{text[:40]}"' for text in [text for text in header if text][:30])
    found: dict[str, int] = {}
    for role in ("site", "treatment", *(SUMMARY if summary else ("outcome",))):
        given, matches = names.get(role), _matches(header, role, names)
        if given is None:
            matches = [index for index in matches if index not in found.values()]
        if role == "outcome" and given is None and not matches:
            matches = _only_other_column(header, sample, found)
        if not matches:
            what = f"{role} column" if given is None else f'column "{given}"'
            remedy = f"Name it with --{role}."
            if role == "outcome" and given is None:
                remedy += " A summary by site and arm needs the columns n, mean and sd."
            raise InputError(f"{name} has no {what}. Its columns are {listing}. {remedy}")
        if len(matches) > 1:
            rivals = " and ".join(f'"{header[index]}"' for index in matches)
            remedy = "Rename one." if role in SUMMARY else f"Name one with --{role}, or rename one."
            raise InputError(f"{name} has several columns for the {role}: {rivals}. {remedy}")
        if matches[0] in found.values():
            raise InputError(f'The column "{header[matches[0]]}" cannot be the {role} as well.')
        found[role] = matches[0]
    return found


def _only_other_column(header: list[str], sample: Any, found: dict[str, int]) -> list[int]:
    """Return the one column left for the outcome, apart from identifiers and remarks."""
    identifier = re.compile(r"|index|row|unnamed: \d+|(.*[\s_.\-])?id", re.IGNORECASE)
    left = [
        index
        for index, text in enumerate(header)
        if index not in found.values()
        and not identifier.fullmatch(text)
        and not _holds_words([cells[index] for cells in sample if index < len(cells)])
    ]
    partial_summary = any(_key(header[i]) in USUAL_NAMES[r] for i in left for r in ("n", "mean"))
    return left if len(left) == 1 and not partial_summary else []


def _holds_words(cells: list[Any]) -> bool:
    texts = [text.casefold() for text in texts_of(cells) if text]
    word = re.compile(r"(?!(yes|no|true|false|na|nan|null|none)$)[^\W\d]{2}")
    return 2 * sum(bool(word.match(text)) for text in texts) > len(texts)
