"""Data as the user has it, turned into the arrays that the program declares."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from standfast.arrays import Array
from standfast.errors import InputError
from standfast.files import PathLike, read_text
from standfast.model.source import Source
from standfast.model.syntax import Declaration, Program, Type

# Loading takes about ten times a file's size in memory. A million rows of 20 columns are 400 MB.
MAX_DATA_BYTES = 1_000_000_000
MAX_DATA_VALUES = 50_000_000
LARGEST_INT = 2**31 - 1
# Stan JSON spells the numbers that JSON lacks as strings.
_SPELLED = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_R_DUMP = re.compile(r"^\s*[\"'`]?[\w.]+[\"'`]?\s*<-", re.MULTILINE)


def read_data(path: PathLike) -> dict[str, Any]:
    """Read a file of Stan JSON."""
    name, text = Path(path).name, read_text(path, MAX_DATA_BYTES)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) != value and value == value:
                raise InputError(f'{name} gives "{key}" twice, with different values. Keep one.')
        return found

    try:
        values = json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        if _R_DUMP.search(text):
            raise InputError(
                f"{name} is an R dump, and standfast reads Stan JSON. Convert it in R:\n"
                '  cmdstanr::write_stan_json(rstan::read_rdump("data.R"), "data.json")'
            ) from None
        raise InputError(
            f"{name} is not JSON: {error.msg.lower()} on line {error.lineno}, column "
            f'{error.colno}.\nStan JSON looks like {{"N": 2, "y": [1.5, 2.0]}}.'
        ) from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply to be Stan JSON.") from None
    if not isinstance(values, dict):
        raise InputError(f'{name} must hold one JSON object, such as {{"N": 2, "y": [1.5, 2.0]}}.')
    return values


def conform(
    values: Mapping[str, Any], origin: str | None, program: Program, source: Source
) -> dict[str, Any]:
    """Return the declared variables as int or float arrays. Others are dropped unread.

    Sizes and constraints are checked on loading, and the number of dimensions here.
    `origin` names the data in messages.
    """
    arrays = {}
    for name, declaration in program.declarations("data").items():
        if name not in values:
            raise InputError(_missing(declaration, values, origin, program, source))
        try:
            arrays[name] = _convert(values[name], declaration.type)
        except _Found as found:
            raise mismatch(declaration, str(found), origin, program, source) from None
    if (count := sum(getattr(array, "size", 1) for array in arrays.values())) > MAX_DATA_VALUES:
        raise InputError(f"{origin} has {count:,} values. The limit is {MAX_DATA_VALUES:,}.")
    return arrays


def mismatch(
    declaration: Declaration, found: str, origin: str | None, program: Program, source: Source
) -> InputError:
    """Return the error for a variable that is not as declared."""
    file, line = source.locate(program.line(declaration))
    declared = " ".join(program.source(declaration.type).split())
    return InputError(
        f'"{declaration.name}" in {origin} {found}.\n'
        f"{file} declares it on line {line} as {declared}."
    )


def encode(value: Any) -> str:
    """Return one conformed variable as Stan JSON."""
    if isinstance(value, np.ndarray) and value.ndim and value.size and np.isfinite(value).all():
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    text = json.dumps(value, default=lambda array: array.tolist())
    return re.sub(r"-?Infinity|NaN", r'"\g<0>"', text)


class _Found(Exception):
    """What a variable holds instead of what is declared, as the end of a sentence."""


def _convert(value: Any, declared: Type) -> Any:
    if declared.members:
        return _tuples(value, declared, len(declared.dims))
    array = _numbers(value)
    if array.dtype.kind == "c":
        if not declared.base.startswith("complex"):
            raise _Found("holds complex numbers")
        array = np.stack([array.real, array.imag], axis=-1)
    sizes = 2 if "matrix" in declared.base or "cholesky" in declared.base else len(declared.sizes)
    rank = len(declared.dims) + sizes + declared.base.startswith("complex")
    if array.size == 1:
        # R does not tell a value from a container of one. Its sizes are checked on loading.
        array = array.reshape((1,) * rank)
    if array.ndim != rank and (array.size or not rank or array.ndim > rank):
        wanted = f"have {rank} dimension{'s' * (rank > 1)}" if rank else "be a single number"
        raise _Found(f"has shape {list(array.shape)}, but should {wanted}")
    if declared.base != "int":
        return np.asarray(array, dtype=float, order="C")
    wrong = (array != np.round(array)) | (np.abs(array) > LARGEST_INT)
    if wrong.any():
        raise _Found(f"holds {array[wrong].flat[0]}{_at(wrong)}, which is not a 32-bit integer")
    return np.asarray(array, dtype=np.int64, order="C")


def _numbers(value: Any) -> Array:
    if isinstance(value, Mapping):
        raise _Found("is an object with keys, where numbers are expected")
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise _Found("has masked values, and Stan data cannot have gaps")
    # pandas would turn the gaps of a nullable column into NaN, which Stan takes for a number.
    nullable = hasattr(getattr(value, "dtype", None), "na_value")
    try:
        array = np.asarray(value, dtype=object if nullable else None)
    except ValueError:
        raise _Found("has rows of different lengths") from None
    if array.dtype.kind in "biufc":
        return array.astype(int) if array.dtype.kind == "b" else array
    if array.dtype.kind in "mM":
        raise _Found("holds dates or times. Convert them to numbers")
    items = np.asarray(value, dtype=object)
    wrong = np.array([not _is_number(item) for item in items.flat], bool).reshape(items.shape)
    if wrong.any():
        item = items[wrong].flat[0]
        if item is None or str(item) in ("NA", "<NA>", ""):
            raise _Found(f"has a missing value{_at(wrong)}")
        found = f"the text {item!r:.40}" if isinstance(item, str) else f"a {type(item).__name__}"
        raise _Found(f"has {found}{_at(wrong)}, where a number is expected")
    try:
        return items.astype(float)
    except OverflowError:
        raise _Found("holds a number too large for Stan") from None


def _is_number(item: Any) -> bool:
    return bool(_SPELLED.fullmatch(item)) if isinstance(item, str) else hasattr(item, "__float__")


def _tuples(value: Any, declared: Type, depth: int) -> Any:
    if depth and isinstance(value, list | tuple | np.ndarray):
        return [_tuples(item, declared, depth - 1) for item in value]
    keys = [str(position + 1) for position in range(len(declared.members))]
    members = {str(at): v for at, v in enumerate(value, 1)} if isinstance(value, tuple) else value
    if depth or not isinstance(members, Mapping) or set(members) != set(keys):
        raise _Found(f"is not a tuple with the keys {', '.join(keys)}")
    return {k: _convert(members[k], kind) for k, kind in zip(keys, declared.members, strict=True)}


def _at(wrong: Array) -> str:
    return f" at {(np.argwhere(wrong)[0] + 1).tolist()}" if wrong.ndim else ""


def _missing(
    declaration: Declaration,
    values: Mapping[str, Any],
    origin: str | None,
    program: Program,
    source: Source,
) -> str:
    name, (file, line) = declaration.name, source.locate(program.line(declaration))
    if origin is None:
        return f'{file} declares the data "{name}" on line {line}, but no data was given.'
    message = f'{origin} has no variable "{name}", which {file} declares on line {line}.'
    alike = [key for key in values if str(key).strip().lower() == name.lower()]
    if alike:
        return f'{message}\nIt has "{alike[0]}". Stan names are case-sensitive and exact.'
    return f"{message}\nIt has: {', '.join(map(str, list(values)[:12])) or 'nothing'}."
