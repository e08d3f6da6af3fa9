"""A result as sentences and tables in a notebook."""

from collections.abc import Sequence
from html import escape

from standfast.report import contents
from standfast.report.blocks import (
    Block,
    Bullets,
    Callout,
    Code,
    Heading,
    Listing,
    Paragraph,
    Result,
    Strong,
    Table,
    Text,
    plain,
    spans,
)
from standfast.report.words import one_line, printable

# As many rows as fit on a laptop's screen. The data frames have them all.
MOST_ROWS = 20
TAGS = {Code: "code", Strong: "strong"}
# Borders alone are coloured, so that light and dark themes both work.
TONES = {"good": "#009E73", "warning": "#E69F00", "bad": "#D55E00"}


def to_html(result: Result) -> str:
    """Return HTML with no script and no link. Its classes stop MathJax from reading `$`."""
    body = "\n".join(map(_block, contents.blocks(result, "brief")))
    return f'<div class="standfast tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _block(block: Block) -> str:
    match block:
        case Heading():
            return f"<h4>{_text(block.text)}</h4>"
        case Paragraph():
            return _remark(block.text) if block.quiet else f"<p>{_text(block.text)}</p>"
        case Bullets():
            return _bullets(block.items)
        case Callout():
            style = f"border-left:5px solid {TONES[block.tone]};padding-left:.8em;margin:.6em 0"
            title = Strong(f"{block.title.upper() if block.tone == 'bad' else block.title}.")
            words = f"<p>{_text(title)} {_text(block.text)}</p>"
            return f'<div style="{style}">{words}{_bullets(block.items)}</div>'
        case Table():
            rows, remark = block.head(MOST_ROWS)
            head = _row("th", block.columns, block.alignment)
            body = "\n".join(_row("td", row, block.alignment) for row in rows)
            table = f"<table><thead>{head}</thead>\n<tbody>{body}</tbody></table>"
            return table + (_remark(remark) if remark else "")
        case Listing():
            return f"<pre>{escape(printable(block.text))}</pre>"
    return ""


def _text(text: Text) -> str:
    tagged = ((TAGS.get(type(span)), escape(one_line(plain(span)))) for span in spans(text))
    return "".join(f"<{tag}>{words}</{tag}>" if tag else words for tag, words in tagged)


def _remark(text: Text) -> str:
    return f'<p style="opacity:.7">{_text(text)}</p>'


def _bullets(items: Sequence[Text]) -> str:
    tagged = "".join(f"<li>{_text(item)}</li>" for item in items)
    return f"<ul>{tagged}</ul>" if items else ""


def _row(tag: str, cells: Sequence[Text], alignment: str) -> str:
    sides = ("right" if side == "r" else "left" for side in alignment)
    tagged = (
        f'<{tag} style="text-align:{side}">{_text(cell)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(tagged)}</tr>"
