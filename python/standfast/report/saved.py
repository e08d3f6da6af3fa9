"""Results as JSON: writing them, and reading them back."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from standfast.errors import InputError
from standfast.files import PathLike, read_text
from standfast.report.blocks import Result
from standfast.report.contents import KINDS

FORMAT = 1
# Five times the result of 100,000 rows and 20 quantities. As objects it takes several GB.
MAX_BYTES = 1_000_000_000
NUMBER = int | float | None
COLUMNS: dict[str, dict[str, Any]] = {
    "posterior": {"quantity": str}
    | dict.fromkeys(("mean", "sd", "mcse", "median", "lower", "upper"), NUMBER),
    "prior": {"quantity": str, "hyperparameter": str, "line": int | None}
    | dict.fromkeys(("value", "derivative", "mcse", "step", "shift"), NUMBER),
}


def to_json(result: Result) -> str:
    """Return strict JSON, with null for NaN and infinity, and one line for each row of a table."""
    return _layout(plain_data(result), "") + "\n"


def plain_data(value: Any) -> Any:
    """Return `value` as it would be read back from JSON: no numpy, no tuple and no NaN."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # A column for each row of data is too long to take item by item.
        kinds = set(map(type, value))
        if kinds <= {str, int} or (kinds == {float} and math.isfinite(sum(value))):
            return list(value)
        return [plain_data(item) for item in value]
    return plain_data(value.tolist())


def load(path: PathLike) -> dict[str, Any]:
    """Return the result that `--json` saved."""
    name = Path(path)
    remedy = "Give a file that standfast wrote with --json."
    text = read_text(path, MAX_BYTES)
    if not text.strip():
        raise InputError(f"{name} is empty. {remedy}")
    try:
        result = json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{name} is not JSON, or is damaged at {place}. {remedy}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name} is not a standfast result. {remedy}") from None
    version = result.get("format") if isinstance(result, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{name} has format {version}, and this standfast reads format {FORMAT}. "
            "Upgrade standfast."
        )
    if version != FORMAT or not isinstance(result.get("kind"), str):
        raise InputError(
            f'{name} is not a standfast result: it has no "format": {FORMAT} with a "kind". '
            + remedy
        )
    if result["kind"] not in KINDS:
        raise InputError(
            f"{name} is a result of the kind {result['kind']!r}, and this standfast knows "
            f"{', '.join(KINDS)}. Upgrade standfast."
        )
    for part in [result, *_list(result.get("methods"))]:
        if damage := next(_damage(part), None):
            raise damaged(path, damage)
    return result


def damaged(path: PathLike, cause: str) -> InputError:
    """Return the error for a result that is not as standfast wrote it."""
    return InputError(
        f"{path} is damaged or was edited: {cause}. Run the analysis again with --json."
    )


def _damage(part: Any) -> Iterator[str]:
    """Find what would make a report say the wrong thing, such as `"trusted": "false"`."""
    if not isinstance(part, dict) or "posterior" not in part:
        return
    if not isinstance(part.get("reasons"), list) or part.get("trusted") is not (
        not part["reasons"]
    ):
        yield '"trusted" must be true with no "reasons", or false with some'
    for table, columns in COLUMNS.items():
        for index, row in enumerate(_list(part.get(table)), 1):
            for key, kinds in columns.items():
                if not (isinstance(row, dict) and isinstance(row.get(key), kinds)):
                    yield f'row {index} of "{table}" has no usable "{key}"'
    known = {row["quantity"] for row in _list(part["posterior"])}
    for row in _list(part.get("prior")):
        if row["quantity"] not in known:
            yield f'"prior" names {row["quantity"]!r}, which "posterior" does not have'


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


_compact = json.JSONEncoder(allow_nan=False).encode


def _layout(value: Any, indent: str, *, row: bool = False) -> str:
    """Indent objects and tables, but not rows or lists of numbers, which would triple the file."""
    inner = indent + " "
    if isinstance(value, dict) and value and not (row and "posterior" not in value):
        lines = (f"{inner}{_compact(key)}: {_layout(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        lines = (inner + _layout(item, inner, row=True) for item in value)
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return _compact(value)
