"""Figures as files."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import matplotlib.figure
import matplotlib.style

from standfast.files import PathLike, replacing
from standfast.report import contents
from standfast.report.blocks import Block, Figure, Result
from standfast.report.plots.theme import WIDTH, themed
from standfast.report.saved import plain_data

# Sharp on a dense screen and in print, at about 100 kB for a figure.
DPI = 180
# Without a fixed salt and date, no two SVG files of one figure would be the same.
REPEATABLE = {"svg.hashsalt": "standfast"}
NO_DATE = {".svg": {"Date": None, "Creator": None}, ".pdf": {"CreationDate": None}}


def save_figures(result: Result, folder: PathLike, suffix: str = ".png") -> list[Path]:
    """Write each figure of the result's report into `folder`, under its name. Needs no Quarto."""
    return save_all(contents.blocks(plain_data(result), "full"), Path(folder), suffix)


def save_all(blocks: Iterable[Block], folder: Path, suffix: str) -> list[Path]:
    """Write the figures among `blocks`."""
    folder.mkdir(parents=True, exist_ok=True)
    figures = (block for block in blocks if isinstance(block, Figure))
    return [save_figure(figure, folder / f"{figure.name}{suffix}") for figure in figures]


def save_figure(figure: Figure, path: Path) -> Path:
    """Draw one figure off screen, whatever the user's backend and style, and write it."""
    with matplotlib.style.context(["default", REPEATABLE]), themed(), warnings.catch_warnings():
        # A label in a script that the font lacks is still whole in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = matplotlib.figure.Figure(figsize=(WIDTH, figure.height), layout="constrained")
        figure.draw(canvas)
        with replacing(path) as temporary:
            canvas.savefig(
                temporary, format=path.suffix[1:], dpi=DPI, metadata=NO_DATE.get(path.suffix)
            )
    return path
