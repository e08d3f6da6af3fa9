"""A result on one screen."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import chain

import rich.table
import rich.text
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType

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
    head,
    joined,
    plain,
    spans,
)
from standfast.report.words import one_line, printable, shortened

# Longer lines are hard to read, however wide the window.
WIDEST = 100
# The screen that is assumed when output goes to a file or a pipe.
COLUMNS, LINES = 80, 32
# Tables and lists give up rows, in these steps, until everything fits the screen.
ROW_LIMITS = (12, 8, 6, 4, 3)
LONGEST_NAME = 48
# The narrowest column of words, and the space between columns.
NARROWEST, GAP = 8, 2
STYLES = {Code: "cyan", Strong: "bold"}
TONES = {"good": "bold green", "warning": "bold yellow", "bad": "bold white on red"}


def show(result: Result) -> None:
    """Print the result on standard output, in colour on a terminal."""
    columns, lines = shutil.get_terminal_size((COLUMNS, LINES))
    console = Console(width=min(columns, WIDEST), force_jupyter=False)
    page = _page(result, console, lines - 1)
    sys.stdout.write(page.encode(console.encoding, "replace").decode(console.encoding))
    sys.stdout.flush()


def text(result: Result, width: int = COLUMNS, lines: int = LINES) -> str:
    """Return what `show` prints, without colour."""
    console = Console(width=width, color_system=None, force_jupyter=False)
    return _page(result, console, lines - 1)


def _page(result: Result, console: Console, lines: int) -> str:
    """Return the fullest page that fits. If none does, the reader scrolls, and loses no table."""

    def page(blocks: Sequence[Block], limit: int = ROW_LIMITS[-1]) -> str:
        with console.capture() as capture:
            console.print(Group(*_spaced(blocks, limit, console.width)), crop=False)
        return "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())

    blocks = contents.blocks(result, "brief")
    spare = [block for block in blocks if isinstance(block, Table) and block.spare]
    pages = chain(
        (page(blocks, limit) for limit in ROW_LIMITS),
        (page([b for b in blocks if b not in spare[-n:]]) for n in range(1, len(spare) + 1)),
    )
    return next((each for each in pages if each.count("\n") <= lines), None) or page(blocks)


def _spaced(blocks: Sequence[Block], limit: int, width: int) -> Iterator[RenderableType]:
    """Set tables and headings apart. Sentences follow each other, to save lines."""
    for before, block in zip([None, *blocks], blocks, strict=False):
        apart = isinstance(block, Table | Heading) or isinstance(before, Table)
        if before and apart and not isinstance(before, Heading):
            yield rich.text.Text()
        yield from _render(block, limit, width)


def _render(block: Block, limit: int, width: int) -> Iterator[RenderableType]:
    match block:
        case Heading():
            yield _text(block.text, "bold")
        case Paragraph():
            yield _text(block.text, "dim" if block.quiet else "")
        case Bullets():
            yield _bullets(block.items, limit)
        case Callout():
            title = f"{block.title.upper() if block.tone == 'bad' else block.title}."
            yield rich.text.Text.assemble((title, TONES[block.tone]), " ", _text(block.text))
            if block.items:
                yield _bullets(block.items, limit)
        case Table():
            rows, remark = block.head(limit)
            yield _table(block, rows, width)
            if remark:
                yield _text(remark, "dim")
        case Listing():
            yield rich.text.Text(printable(block.text))


def _text(words: Text, style: str = "") -> rich.text.Text:
    """Build from spans, so that rich never looks for markup or emoji codes."""
    parts = ((one_line(plain(span)), STYLES.get(type(span), "")) for span in spans(words))
    return rich.text.Text.assemble(*parts, style=style)


def _bullets(items: Sequence[Text], limit: int) -> rich.table.Table:
    items, remark = head(items, limit)
    grid = rich.table.Table.grid()
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for item in filter(None, [*items, remark]):
        grid.add_row("  - ", _text(item))
    return grid


def _table(table: Table, rows: Sequence[Sequence[Text]], width: int) -> rich.table.Table:
    """Words wrap when the screen is narrow. Numbers run past its edge sooner than be cut."""
    columns = zip(table.columns, *rows, strict=True)
    least = (
        sum(
            GAP
            + min(
                max(cell_len(plain(cell)) for cell in column), NARROWEST if side == "l" else WIDEST
            )
            for column, side in zip(columns, table.alignment, strict=True)
        )
        - GAP
    )
    grid = rich.table.Table(
        box=None, pad_edge=False, header_style="bold", width=least if least > width else None
    )
    for title, side in zip(table.columns, table.alignment, strict=True):
        grid.add_column(
            _text(title),
            justify="right" if side == "r" else "left",
            no_wrap=side == "r",
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(_text(_short_names(cell)) for cell in row))
    return grid


def _short_names(cell: Text) -> Text:
    short = (
        Code(shortened(span.text, LONGEST_NAME)) if isinstance(span, Code) else span
        for span in spans(cell)
    )
    return joined(short, "")
