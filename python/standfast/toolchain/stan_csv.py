"""Read CmdStan's CSV: as CmdStan wrote it, or as R, pandas or a spreadsheet saved it again.

cmdstanpy reads only runs that have its own JSON file beside them, which most users' do not.
"""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from standfast.arrays import Matrix
from standfast.errors import InputError

SEPARATORS = ",;\t"
# Lines are converted in blocks of this many, so that the text of a file is never held whole.
BLOCK_LINES = 256
# A file with no names in this many lines, comments apart, has none.
MAX_TITLE_LINES = 20

# A spreadsheet's errors, such as #REF! and #N/A, start as comments do.
_COMMENT = re.compile(r'"?#(?![A-Z/0]+[!?]|N/A)')
_SETTING = re.compile(r'"?#\s*(\w+)\s*=\s*([^\s,;"]+)')

Line = tuple[int, str]
Rename = Callable[[list[str]], Sequence[str | None]]
"""Gives each column of a header its name, or None if it is not wanted."""


@dataclass(frozen=True)
class StanCsv:
    """The columns that were asked for, and the settings of the run."""

    names: tuple[str, ...]
    values: Matrix
    settings: dict[str, str]

    def columns(self, names: Sequence[str]) -> Matrix:
        position = {name: index for index, name in enumerate(self.names)}
        return self.values[:, [position[name] for name in names]]


def stan_name(column: str) -> str:
    """Return ``a[1,2]`` for CmdStan's ``a.1.2``, and ``t[3].1`` for its ``t.3:1``."""
    indexed = re.sub(r"(\.\d+)+", lambda run: f"[{run[0][1:].replace('.', ',')}]", column)
    return indexed.replace(":", ".")


def column_name(name: str) -> str:
    """Invert `stan_name`."""
    return re.sub(r"[\[,]", ".", re.sub(r"\.(?=\d)", ":", name)).replace("]", "")


def read_stan_csv(path: Path, rename: Rename = list) -> StanCsv:
    """Read the columns to which `rename` gives a name. InputError names any line at fault."""
    settings: dict[str, str] = {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = _content(enumerate(file, 1), settings)
            header, separator, kept = _header(lines, rename, path)
            blocks = [np.empty((0, len(kept)))]
            while block := list(islice(lines, BLOCK_LINES)):
                blocks.append(_numbers(block, separator, header, list(kept), path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Give the CSV that CmdStan wrote.") from None
    return StanCsv(tuple(kept.values()), np.concatenate(blocks), settings)


def _content(lines: Iterator[Line], settings: dict[str, str]) -> Iterator[Line]:
    """Yield the lines that are neither comments nor empty, and note the comments' settings."""
    for number, line in lines:
        text = line.lstrip(SEPARATORS + " ")
        if _COMMENT.match(text):
            if setting := _SETTING.match(text):
                settings.setdefault(setting[1], setting[2])
        elif text.strip(SEPARATORS + ' "\n'):
            yield number, line.rstrip("\n")


def _header(
    lines: Iterator[Line], rename: Rename, path: Path
) -> tuple[list[str], str, dict[int, str]]:
    """Return the names, their separator, and the columns to keep. A title may stand above them."""
    for _, line in islice(lines, MAX_TITLE_LINES):
        # A name such as a[1,2] holds a comma that separates nothing.
        separator = max(SEPARATORS, key=re.sub(r"\[[\d, ]*\]", "", line).count)
        cells = [cell.strip(' "') for cell in re.split(rf"{separator}(?![\d, ]{{0,40}}\])", line)]
        if kept := {index: name for index, name in enumerate(rename(cells)) if name}:
            return cells, separator, kept
    raise InputError(
        f"{path} has no row of column names with any of the program's parameters. "
        "Give the CSV that CmdStan wrote for this program."
    )


def _numbers(
    block: list[Line], separator: str, header: list[str], kept: list[int], path: Path
) -> Matrix:
    # Beside another separator, a comma can only be a decimal one: CmdStan groups no digits.
    texts = [line if separator == "," else line.replace(",", ".") for _, line in block]
    width = max(index for index, name in enumerate(header) if name) + 1
    for (number, _), text in zip(block, texts, strict=True):
        if (count := text.rstrip(separator + " ").count(separator) + 1) != width:
            raise InputError(
                f"Line {number} of {path} has {count} values under {width} names. "
                "Was the run stopped early, or the file edited? Remove that line, or run again."
            )
    try:
        return np.loadtxt(
            texts, comments=None, delimiter=separator, usecols=kept, quotechar='"', ndmin=2
        )
    except ValueError as error:
        for (number, _), cells in zip(block, csv.reader(texts, delimiter=separator), strict=False):
            for index in kept:
                try:
                    float(cells[index])
                except (ValueError, IndexError):
                    raise InputError(
                        f"Line {number} of {path} has {''.join(cells[index : index + 1])[:30]!r} "
                        f"under {header[index]}, where a number is expected."
                    ) from None
        raise InputError(f"{path} is not a table of numbers: {error}") from None
