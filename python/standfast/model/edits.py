"""Changes to a copy of a program's text, by span."""

from collections.abc import Iterable
from typing import NamedTuple

from standfast.model.syntax import BLOCKS, Node, Program


class Edit(NamedTuple):
    """Put `text` in place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def replace(node: Node, text: str) -> Edit:
    return Edit(node.start, node.end, text)


def append(program: Program, block: str, text: str) -> Edit:
    """Add statements at the end of a block, which is made if the program lacks it.

    Call it once for each block, and for new blocks in their order.
    """
    if block in program.blocks:
        at = program.blocks[block].end - 1
        return Edit(at, at, f" {text} ")
    at = _place_for(program, block)
    return Edit(at, at, f" {block} {{ {text} }} ")


def prepend(program: Program, block: str, text: str) -> Edit:
    """Add statements at the start of a block, which is made if the program lacks it."""
    if block not in program.blocks:
        return append(program, block, text)
    at = program.blocks[block].start + 1
    return Edit(at, at, f" {text} ")


def _place_for(program: Program, block: str) -> int:
    earlier = BLOCKS[: BLOCKS.index(block)]
    return max((program.blocks[name].end for name in earlier if name in program.blocks), default=0)


def apply(text: str, edits: Iterable[Edit], within: Node | None = None) -> str:
    """Return the edited text, or only the part that was the node `within`.

    An edit inside a span that another replaces is dropped, and insertions at one place keep their
    order. Removed line breaks are put back, so Stan's messages keep the user's line numbers.
    """
    position, end = (within.start, within.end) if within else (0, len(text))
    pieces = []
    for edit in sorted(edits, key=lambda e: (e.start, e.end > e.start, -e.end)):
        if position <= edit.start and edit.end <= end:
            lost = text.count("\n", edit.start, edit.end) - edit.text.count("\n")
            pieces += [text[position : edit.start], edit.text, "\n" * lost]
            position = edit.end
    return "".join([*pieces, text[position:end]])
