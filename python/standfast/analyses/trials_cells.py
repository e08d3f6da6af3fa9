"""Turn the cells of a column into numbers, sites or arms, as people type and save them."""

import re
import unicodedata
from collections import Counter
from numbers import Real
from typing import Any

import numpy as np

from standfast.analyses.trials_table import Table
from standfast.arrays import Indices, Vector
from standfast.errors import InputError

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", ".", "-", "–", "—"])
YES_OR_NO = {"1": 1, "true": 1, "t": 1, "yes": 1, "y": 1}
YES_OR_NO |= {"0": 0, "false": 0, "f": 0, "no": 0, "n": 0}
# Squares of larger or smaller outcomes leave the range of a double.
MAX_MAGNITUDE = 1e100

_DECORATION = re.compile(r"[$€£¥₹%]")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}})"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def label(cell: Any) -> str:
    """Return a cell as text, without stray spaces. The number 7.0 is "7"."""
    if cell is None:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


def read_sites(table: Table) -> tuple[list[str], Indices, list[str]]:
    """Return the sites' names, each row's site (-1 if empty), and the spellings that were merged.

    Names that differ only in letter case are one site, under its most common spelling.
    """
    cells = table.columns["site"]
    counts = Counter(cells)
    spellings: dict[str, Counter[str]] = {}
    for cell, count in counts.items():
        if text := label(cell):
            spellings.setdefault(_site_key(text), Counter())[text] += count
    position = {key: index for index, key in enumerate(spellings)}
    codes = {cell: position.get(_site_key(label(cell)), -1) for cell in counts}
    return (
        [forms.most_common(1)[0][0] for forms in spellings.values()],
        np.array([codes[cell] for cell in cells], dtype=int),
        [" = ".join(forms) for forms in spellings.values() if len(forms) > 1],
    )


def _site_key(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def read_arms(table: Table, control: Any = None) -> Indices:
    """Return 1 for each treated row, 0 for each control and -1 where the cell is missing."""
    cells = table.columns["treatment"]
    keys = {cell: _arm_key(cell) for cell in dict.fromkeys(cells)}
    wanted = None if control is None else _arm_key(control)
    labels = {key: cell for cell, key in keys.items() if key not in MISSING or key == wanted != ""}
    listing = ", ".join(f'"{label(cell)[:40]}"' for cell in list(labels.values())[:8])
    column = f'{table.name}: the column "{table.headers["treatment"]}"'
    if wanted is None and all(key in YES_OR_NO for key in labels):
        arms = {key: YES_OR_NO[key] for key in labels}
    elif len(labels) > 2:
        rarest = min(labels.values(), key=Counter(cells).__getitem__)
        raise InputError(
            f"{column} has {len(labels):,} labels, among them {listing}; row "
            f'{table.lines[cells.index(rarest)]} has "{label(rarest)[:40]}". It needs two: '
            "keep one treatment and its control."
        )
    elif wanted is None:
        raise InputError(f"{column} has {listing}. Say which is the control with --control LABEL.")
    elif wanted not in labels:
        raise InputError(f'{column} has no label "{label(control)}". It has {listing}.')
    else:
        arms = {key: int(key != wanted) for key in labels}
    codes = {cell: arms.get(key, -1) for cell, key in keys.items()}
    return np.array([codes[cell] for cell in cells], dtype=int)


def _arm_key(cell: Any) -> str:
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", label(cell).casefold())


def read_numbers(table: Table, roles: tuple[str, ...], decimal: str | None) -> list[Vector]:
    """Return these columns as numbers, with NaN where a cell is missing.

    One decimal mark serves them all: `decimal`, or else the one that every cell allows.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'--decimal takes "." or ",", not "{decimal}".')
    columns = None
    if decimal == "." or (decimal is None and table.separator != ";"):
        columns = _plain_numbers(table, roles)
    if columns is None:
        columns = _written_numbers(table, roles, decimal)
    for role, values in zip(roles, columns, strict=True):
        for index in np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)[:1]:
            raise InputError(
                f'{table.place(role, index)}: "{table.columns[role][index]}" is too large to '
                "average. Correct it, or leave the cell empty."
            )
    return columns


def _plain_numbers(table: Table, roles: tuple[str, ...]) -> list[Vector] | None:
    """The fast path, for columns that a program wrote."""
    try:
        return [
            np.array([np.nan if c in (None, "", "NA") else float(c) for c in table.columns[role]])
            for role in roles
        ]
    except (TypeError, ValueError, OverflowError):
        return None


def _written_numbers(table: Table, roles: tuple[str, ...], decimal: str | None) -> list[Vector]:
    cells = [cell for role in roles for cell in table.columns[role]]

    def place(cell: Any) -> str:
        column, index = divmod(cells.index(cell), len(table.lines))
        return f'{table.place(roles[column], index)}: "{label(cell)[:40]}"'

    values: dict[Any, float] = {}
    texts: dict[Any, str] = {}
    for cell in dict.fromkeys(cells):
        if isinstance(cell, Real):
            values[cell] = float(cell)
        elif (text := label(cell).casefold()) in MISSING:
            values[cell] = np.nan
        elif text in YES_OR_NO and len(text) > 1:
            values[cell] = YES_OR_NO[text]
        else:
            texts[cell] = _bare(text)

    currencies = {tuple(_DECORATION.findall(str(cell))): cell for cell in texts}
    currencies.pop((), None)
    if len(currencies) > 1:
        first, second, *_ = currencies.values()
        raise InputError(f"{place(second)} is not in the unit of {place(first)}. Use one unit.")

    misfits = {
        mark: next((cell for cell, text in texts.items() if not _NUMBER[mark].fullmatch(text)), "")
        for mark in decimal or ".,"
    }
    marks = [mark for mark, misfit in misfits.items() if misfit == ""]
    if not marks:
        for cell, text in texts.items():
            if not any(_NUMBER[mark].fullmatch(text) for mark in misfits):
                raise InputError(f"{place(cell)} is not a number. Correct it, or leave it empty.")
        raise InputError(
            f"{place(misfits['.'])} has a decimal comma, but {place(misfits[','])} has a decimal "
            "point. Use one of them throughout."
        )
    if len(marks) == 2:
        # Each mark is followed by three digits. A point is still a point, unless the semicolons
        # show a locale that groups thousands with it.
        doubtful = "[.,]" if table.separator == ";" else ","
        for cell, text in texts.items():
            if re.search(doubtful, text):
                raise InputError(
                    f"{place(cell)} could be a decimal or a number in the thousands. "
                    'Give the decimal mark with --decimal "." or --decimal ",".'
                )
    digits = str.maketrans(
        {**dict.fromkeys(".,' ’"), marks[0]: "."}  # type: ignore[arg-type]
    )
    for cell, text in texts.items():
        values[cell] = float(text.translate(digits)) / (100 if "%" in str(cell) else 1)
    return [np.array([values[cell] for cell in table.columns[role]], float) for role in roles]


def _bare(text: str) -> str:
    """Drop a currency or percent sign, and write a negative number with a hyphen."""
    if text[0].isdigit() and text[-1].isdigit():
        return text.replace("−", "-")
    text = _DECORATION.sub("", text.replace("−", "-")).strip()
    return re.sub(r"^\(\s*(.*?)\s*\)$|^-\s+(.*)$", r"-\1\2", text)
