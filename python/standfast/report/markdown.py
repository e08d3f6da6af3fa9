"""Blocks as the source of a Quarto document, in which every string stays text."""

import json
import re
from collections.abc import Sequence
from string import Template

from standfast.files import packaged
from standfast.report import contents, listing
from standfast.report.blocks import (
    Block,
    Bullets,
    Callout,
    Code,
    Figure,
    Formula,
    Heading,
    Listing,
    Math,
    Paragraph,
    Result,
    Span,
    Strong,
    Table,
    Text,
    head,
    spans,
)
from standfast.report.paths import last_name, without_folders
from standfast.report.words import one_line

# A table that fits a page is shown whole. Of a longer one the head is enough: the JSON has it all.
PAGE_ROWS, HEAD_ROWS = 30, 15
MOST_ITEMS = 20

# What Pandoc or Quarto reads as markup anywhere in a line, and what opens a block at its start.
MARKUP = re.compile(r"[\\`*_{}\[\]<>#$@~^|&]|:(?=:)")
OPENER = re.compile(r"^(\w*)([-+:%=.)](?!\d)|\()")
# Typst reads "...", "--" and "-?" as one sign, and "1. " as a list, unless something parts them.
SHORTHAND = re.compile(r"(?<=\.)(?=\.\.)|(?<=-)(?=[-?])|^\s*(?:\d+(?=\. )|[-+=/]+(?= ))")
# Quarto runs or expands code in backticks that has braces or starts with "r ".
INERT_CODE = re.compile(r"(?!r )[^`{}|\\]+")


def document(result: Result, blocks: Sequence[Block], assets: str) -> str:
    """Return a whole `.qmd`, whose figures and styles lie in the folder `assets` beside it."""
    template = Template(packaged("reports", "report.qmd").read_text(encoding="utf-8"))
    return template.substitute(
        title=json.dumps(contents.KINDS[contents.kind_of(result)].title),
        # Quarto reads the header's text twice, so no escape holds there: users' names stay out.
        subtitle=_styled("subtitle", inline(contents.subtitle(result))),
        untrusted=json.dumps(result.get("trusted") is False),
        assets=assets,
        body="\n\n".join(_block(block, index, assets) for index, block in enumerate(blocks)),
    )


def inline(text: Text) -> str:
    """Return Markdown that shows exactly these words."""
    return OPENER.sub(r"\1\\\2", "".join(map(_span, spans(text))).strip())


def _span(span: Span) -> str:
    match span:
        case Code():
            words = last_name(one_line(span.text).strip())
            return f"`{words}`" if INERT_CODE.fullmatch(words) else _escaped(words)
        case Strong():
            return f"**{_escaped(span.text).strip()}**"
        case Math():
            return f"${span.tex}$"
    return _escaped(without_folders(span))


def _escaped(words: str) -> str:
    return SHORTHAND.sub(r"\g<0>`#none;`{=typst}", MARKUP.sub(r"\\\g<0>", one_line(words)))


def _block(block: Block, index: int, assets: str) -> str:
    match block:
        case Heading():
            return f"{'#' * (block.level + 1)} {inline(block.text)} {{#part-{index}}}"
        case Paragraph():
            return _styled("quiet", inline(block.text)) if block.quiet else inline(block.text)
        case Bullets():
            return _bullets(block.items)
        case Callout():
            parts = f"**{inline(block.title)}**", inline(block.text), _bullets(block.items)
            return _styled(block.tone, "\n\n".join(filter(None, parts)))
        case Table():
            return _table(block, index)
        case Figure():
            alt = f"A plot of {block.name.replace('-', ' ')}, which the caption describes"
            attributes = f'#fig-{block.name} fig-alt="{alt}" width=100%'
            return f"![{inline(block.caption)}]({assets}/{block.name}.svg){{{attributes}}}"
        case Listing():
            html, typst = listing.as_html(block), listing.as_typst(block)
            return f"{_raw('html', html)}\n\n{_raw('typst', typst)}"
        case Formula():
            return f"$$\n{block.tex}\n$$"


def _bullets(items: Sequence[Text]) -> str:
    items, remark = head(items, MOST_ITEMS)
    return "\n".join(f"- {inline(item)}" for item in (*items, remark) if item)


def _table(table: Table, index: int) -> str:
    rows, remark = table.head(PAGE_ROWS if len(table.rows) <= PAGE_ROWS else HEAD_ROWS)
    rule = ["--:" if side == "r" else ":--" for side in table.alignment]
    cells = [map(inline, table.columns), rule, *(map(_cell, row, table.alignment) for row in rows)]
    parts = ["\n".join(f"| {' | '.join(row)} |" for row in cells)]
    if table.caption:
        parts.append(f": {inline(table.caption)} {{#tbl-{index}}}")
    if remark:
        parts.append(_styled("quiet", remark))
    return "\n\n".join(parts)


def _cell(text: Text, side: str) -> str:
    """Numbers, which stand on the right, get a real minus sign."""
    if side == "r" and isinstance(text, str):
        text = re.sub(r"(?<!\w)-(?=\d)", "−", text).replace(" ± ", " ±\N{NO-BREAK SPACE}")
    return inline(text)


def _styled(style: str, markdown: str) -> str:
    """Wrap Markdown in a class of `report.css` and in the Typst function of the same name."""
    opening, closing = _raw("typst", f"#{style}["), _raw("typst", "]")
    return f"{opening}\n\n::: {{.{style}}}\n{markdown}\n:::\n\n{closing}"


def _raw(language: str, source: str) -> str:
    return f"```{{={language}}}\n{source}\n```"
