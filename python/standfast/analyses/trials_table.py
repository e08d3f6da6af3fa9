"""Find the site, treatment and outcome columns in a CSV, TSV or xlsx file, or in a data frame."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from standfast.analyses.trials_columns import Names, Record, best_header, choose_columns, texts_of
from standfast.errors import InputError
from standfast.files import read_text

# Limits, ten times past a million rows of ordinary width. Excel itself stops at 1,048,576 rows.
MAX_BYTES = 500_000_000
MAX_ROWS = 10_000_000
# A title and its notes are a few lines; a header further down is not looked for.
HEADER_ROWS = 50
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Table:
    """The columns that the analysis uses, by role. A cell is text, a number or None."""

    name: str
    headers: dict[str, str]
    columns: dict[str, list[Any]]
    lines: Sequence[int]  # where each row stands, as an editor or a spreadsheet counts
    separator: str | None = None

    def place(self, role: str, index: int) -> str:
        """Say where a cell is, for a message."""
        return f'{self.name}, row {self.lines[index]}, column "{self.headers[role]}"'


def read_table(path: Path, names: Names, sheet: str | None = None) -> Table:
    """Read a file. `names` maps site, treatment and outcome to a header, or to None."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".dta", ".sav", ".rds", ".parquet"):
        raise InputError(f"Cannot read {path}: save it as CSV or xlsx.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(path, names, sheet)
    if sheet is not None:
        raise InputError(f"--sheet is for xlsx files, and {path} is not one.")
    text = read_text(path, MAX_BYTES)
    _check_rows(str(path), text.count("\n") - HEADER_ROWS)
    top = list(islice(_lines(text), HEADER_ROWS))
    try:
        tops = {mark: list(_records(top, mark, strict=False)) for mark in SEPARATORS}
        separator = max(SEPARATORS, key=lambda mark: best_header(tops[mark], names)[0])
        return _collect(str(path), _records(_lines(text), separator), names, separator)
    except csv.Error as error:
        raise InputError(f"{path}, {error}. Check its quotation marks.") from None


def frame_table(frame: Any, names: Names) -> Table:
    """Take the columns of a pandas data frame, or of a mapping of columns. Rows count from 1."""
    import pandas as pd

    try:
        frame = pd.DataFrame(frame)
    except (TypeError, ValueError) as error:
        raise InputError(f"The trials must be a file or a data frame: {error}") from None
    _check_rows("The data frame", len(frame))
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    header = [str(name) for name in frame.columns]
    found = choose_columns("The data frame", header, frame.head(HEADER_ROWS).to_numpy(), names)
    cells = {role: frame.iloc[:, index].astype(object) for role, index in found.items()}
    return Table(
        "The data frame",
        {role: header[index] for role, index in found.items()},
        {role: column.where(column.notna(), None).tolist() for role, column in cells.items()},
        range(1, len(frame) + 1),
    )


def _lines(text: str) -> Iterator[str]:
    """A StringIO would hold a copy of four bytes for each character."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _records(lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # An unclosed quotation mark swallows the rows after it, separators and all.
            if strict and reader.line_num > line and _swallows_rows(cells, separator):
                raise csv.Error("a quoted cell runs over the rows below")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"row {line}: {error}") from None


def _swallows_rows(cells: Sequence[str], separator: str) -> bool:
    later = (part for cell in cells for part in cell.split("\n")[1:])
    return any(part.count(separator) >= max(2, len(cells) - 1) for part in later)


def _read_workbook(path: Path, names: Names, sheet: str | None) -> Table:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise InputError(
                f"{path} unpacks to {size / 1e6:,.0f} MB. The limit is {MAX_BYTES / 1e6:,.0f} MB."
            )
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            page = _choose_sheet(path, book.worksheets, names, sheet)
            return _collect(str(path), _sheet_records(page), names, None)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, KeyError, SyntaxError, TypeError, ValueError):
        raise InputError(f"{path} is not an xlsx workbook, or is damaged. Save it again.") from None


def _sheet_records(page: Any) -> Iterator[Record]:
    # The size that a sheet declares can be too small, which would lose rows.
    page.reset_dimensions()
    return enumerate(page.iter_rows(values_only=True), start=1)


def _choose_sheet(path: Path, pages: list[Any], names: Names, sheet: str | None) -> Any:
    titles = ", ".join(f'"{page.title}"' for page in pages)
    if sheet is not None:
        for page in pages:
            if page.title.strip().casefold() == sheet.strip().casefold():
                return page
        raise InputError(f'{path} has no sheet "{sheet}". It has {titles}.')
    scores = [best_header(islice(_sheet_records(p), HEADER_ROWS), names)[0] for p in pages]
    fitting = [page for page, score in zip(pages, scores, strict=True) if score[0] == 2]
    if len(fitting) > 1:
        titles = ", ".join(f'"{page.title}"' for page in fitting)
        raise InputError(f"{path} has trials on several sheets: {titles}. Choose one with --sheet.")
    return pages[scores.index(max(scores))]


def _collect(name: str, records: Iterator[Record], names: Names, separator: str | None) -> Table:
    top = list(islice(records, HEADER_ROWS))
    score, position = best_header(top, names)
    if score == (0, 0):
        raise InputError(f"{name} is empty.")
    header = texts_of(top[position][1])
    found = choose_columns(name, header, [cells for _, cells in top[position + 1 :]], names)
    width = max(index for index, text in enumerate(header) if text) + 1
    columns: dict[str, list[Any]] = {role: [] for role in found}
    takers = [(columns[role].append, index) for role, index in found.items()]
    lines: list[int] = []
    seen: dict[Any, Any] = {}
    for line, cells in chain(top[position + 1 :], records):
        if not any(cells) and all(cell in (None, "") for cell in cells):
            continue
        if separator and len(cells) > len(header) and any(texts_of(cells[width:])):
            raise InputError(
                f"{name}, row {line} has {len(cells)} cells, but the header has {width}. "
                f"A cell that holds {separator!r}, as a decimal mark too, needs quotation marks."
            )
        if len(cells) < width:
            cells = [*cells, *[None] * width]
        for take, index in takers[:2]:
            # Labels repeat, so one copy of each is kept.
            take(seen.setdefault(cells[index], cells[index]) if separator else cells[index])
        for take, index in takers[2:]:
            take(cells[index])
        lines.append(line)
    return Table(name, {role: header[i] for role, i in found.items()}, columns, lines, separator)


def _check_rows(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"{name} has more than {MAX_ROWS:,} rows, which is the limit. "
            "Give a summary by site and arm: the columns n, mean and sd."
        )
