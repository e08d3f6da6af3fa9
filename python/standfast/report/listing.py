"""Code with its lines numbered, coloured and marked, as raw HTML and as raw Typst.

A fenced code block would not do: Quarto expands shortcodes inside one, and cannot mark a line.
"""

import html
import re

from pygments.lexers.modeling import StanLexer
from pygments.token import Token

from standfast.report.blocks import Listing
from standfast.report.paths import without_folders
from standfast.report.words import one_line, printable

Line = list[tuple[str, str]]
"""The pieces of a line, each as (role, text). `reports/` gives each role its colour."""

ROLES = (
    (Token.Comment, "comment"),
    (Token.String, "string"),
    (Token.Number, "number"),
    (Token.Keyword, "keyword"),
    (Token.Name.Builtin, "function"),
)
# A longer program is shown around its marked lines alone: nobody reads 20 pages of it.
MOST_LINES = 600
CONTEXT = 5


def as_html(listing: Listing) -> str:
    """Return HTML in which no line and no character means anything to Quarto."""
    rows = []
    for number, line in _shown(listing):
        code = "".join(
            f'<span class="{role}">{_html(text)}</span>' if role else _html(text)
            for role, text in line
        )
        marked = " marked" if number in listing.marks else ""
        label = (
            f' data-line="{_label(listing, number) or ""}"' if listing.language == "stan" else ""
        )
        rows.append(f'<div class="line{marked}"{label}><code>{code}</code></div>')
        if marked:
            rows.append(f'<div class="note">{_html(one_line(listing.marks[number]))}</div>')
    return "\n".join([f'<div class="listing {listing.language}">', *rows, "</div>"])


def as_typst(listing: Listing) -> str:
    """Return a call of `listing`, which `reports/typst-template.typ` defines."""
    rows = []
    for number, line in _shown(listing):
        pieces = "".join(f'("{role}", {_typst(text)}),' for role, text in line)
        note = _typst(one_line(listing.marks[number])) if number in listing.marks else "none"
        label = _label(listing, number) or "none"
        rows.append(f"  ({label}, ({pieces}), {note}),")
    return "\n".join(["#listing(", *rows, ")"])


def _label(listing: Listing, number: int) -> int:
    if listing.language != "stan":
        return 0
    return listing.numbers[number - 1] if number and listing.numbers else number


def _shown(listing: Listing) -> list[tuple[int, Line]]:
    """Return the lines to show with their numbers. A line numbered 0 stands for a gap."""
    lines = _lines(listing)
    if len(lines) <= MOST_LINES:
        return list(enumerate(lines, 1))
    near = {mark + step for mark in listing.marks for step in range(-CONTEXT, CONTEXT + 1)}
    wanted = near or set(range(1, MOST_LINES))
    shown: list[tuple[int, Line]] = []
    for number, line in enumerate(lines, 1):
        if number in wanted:
            shown.append((number, line))
        elif not shown or shown[-1][0]:
            shown.append((0, [("comment", "… (the JSON has the whole program)")]))
    return shown


def _lines(listing: Listing) -> list[Line]:
    text = printable(listing.text.replace("\r\n", "\n").rstrip().expandtabs(4))
    if listing.language != "stan":
        return [[("", line)] for line in text.split("\n")]
    lines: list[Line] = [[]]
    for _, kind, words in StanLexer().get_tokens_unprocessed(text + "\n"):
        role = next((role for family, role in ROLES if kind in family), "")
        shown = without_folders(words) if role in ("comment", "string") else words
        for index, piece in enumerate(shown.split("\n")):
            if index:
                lines.append([])
            if lines[-1] and lines[-1][-1][0] == role:
                piece = lines[-1].pop()[1] + piece
            if piece:
                lines[-1].append((role, piece))
    return lines[:-1]


def _html(text: str) -> str:
    return re.sub(r"[{}`$:]", lambda found: f"&#{ord(found[0])};", html.escape(text))


def _typst(text: str) -> str:
    escaped = re.sub(r'[\\"{}<>`$]', lambda found: f"\\u{{{ord(found[0]):x}}}", text)
    return f'"{escaped}"'
