"""What a section says, free of any medium.

A section turns a result into these blocks, and the terminal, the notebook and Quarto each
render them. Every string here is plain text: no renderer reads it as markup, so a section
never escapes anything. The exception is `Math` and `Formula`, whose TeX must be our own.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from string import Formatter
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    import matplotlib.figure

Result = Mapping[str, Any]
Row = Mapping[str, Any]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Code:
    """A name or a piece of Stan, in a sentence or a cell."""

    text: str


@dataclass(frozen=True)
class Strong:
    """Words that must not be missed."""

    text: str


@dataclass(frozen=True)
class Math:
    """TeX in a sentence, with the words that stand for it in a terminal."""

    tex: str
    text: str


Span = str | Code | Strong | Math
Text = Span | tuple[Span, ...]


def spans(text: Text) -> tuple[Span, ...]:
    """Return any text as a flat run of spans."""
    return text if isinstance(text, tuple) else (text,)


def plain(text: Text) -> str:
    """Return the words alone."""
    return "".join(span if isinstance(span, str) else span.text for span in spans(text))


def sentence(template: str, *values: Text) -> tuple[Span, ...]:
    """Fill each `{}` of our own template: `sentence("{} is {}.", Code(name), number(mean))`."""
    remaining = iter(values)
    parts: list[Span] = []
    for words, hole, _, _ in Formatter().parse(template):
        parts.append(words)
        if hole is not None:
            parts.extend(spans(next(remaining)))
    return tuple(part for part in parts if part)


def joined(texts: Iterable[Text], separator: str = " ") -> tuple[Span, ...]:
    """Return the texts that are not empty, one after another."""
    return tuple(span for text in texts if text for span in (separator, *spans(text)))[1:]


def head(items: Sequence[Item], limit: int) -> tuple[Sequence[Item], str]:
    """Return the first items, and a remark on those left out."""
    left_out = len(items) - limit
    # The remark takes a line itself, so it never stands for a single item.
    return (
        (items, "") if left_out <= 1 else (items[:limit], f"… and {left_out:,} more in the JSON.")
    )


@dataclass(frozen=True)
class Heading:
    """The title of a section (level 1) or of a part of one (level 2)."""

    text: Text
    level: int = 1


@dataclass(frozen=True)
class Paragraph:
    """Sentences. A `quiet` paragraph is a remark, and is set smaller or dimmer."""

    text: Text
    quiet: bool = False


@dataclass(frozen=True)
class Bullets:
    """A list."""

    items: Sequence[Text]


@dataclass(frozen=True)
class Callout:
    """A verdict that cannot be missed: a few words, their sentences, and a list of reasons."""

    tone: Literal["good", "warning", "bad"]
    title: str
    text: Text = ""
    items: Sequence[Text] = ()


@dataclass(frozen=True)
class Table:
    """Rows of formatted cells, the most important first.

    `align` has an `l` or an `r` for each column; by default the first is left and the rest
    right. A medium shows the rows that it has room for and counts the others, unless the table
    must stay `whole`. The terminal leaves the caption out, and on a full screen also a `spare`
    table, which is one whose first row a sentence has already given.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Text]]
    caption: Text = ""
    align: str = ""
    whole: bool = False
    spare: bool = False

    @property
    def alignment(self) -> str:
        return self.align or "l" + "r" * (len(self.columns) - 1)

    def head(self, limit: int) -> tuple[Sequence[Sequence[Text]], str]:
        """Return the rows to show, and a remark on those left out."""
        return (self.rows, "") if self.whole else head(self.rows, limit)


@dataclass(frozen=True)
class Figure:
    """A picture, with a caption that says how to read it. Reports alone show it.

    `draw` fills an empty matplotlib figure, of the page's width and `height` inches, under the
    theme. `name` is our own word for its file, and is unique in a report.
    """

    name: str
    caption: Text
    draw: Callable[["matplotlib.figure.Figure"], object]
    height: float = 3.2


@dataclass(frozen=True)
class Listing:
    """Text in a fixed font. `marks` puts a note under some lines, counted from 1.

    Lines of Stan show their count, or their entry of `numbers`, where 0 shows nothing.
    """

    text: str
    language: Literal["stan", "text"] = "text"
    marks: Mapping[int, str] = field(default_factory=dict)
    numbers: Sequence[int] = ()


@dataclass(frozen=True)
class Formula:
    """A displayed formula. Reports alone show it."""

    tex: str


Block = Heading | Paragraph | Bullets | Callout | Table | Figure | Listing | Formula
