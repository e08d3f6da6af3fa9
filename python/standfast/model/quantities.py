"""The quantities that a user asks about: variables, their elements, and Stan expressions."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from standfast.arrays import Indices, Matrix
from standfast.errors import InputError
from standfast.model import edits, syntax
from standfast.model.model import Model
from standfast.model.parser import parse, parse_expression
from standfast.model.tokens import scan

# Values made at once. Generated quantities can be as many as the rows.
CHUNK_VALUES = 4_000_000
_GENERATED = "generated quantities"
_PART = re.compile(r"([A-Za-z][\w.]*)(?:\[([\d:,]+)\])?")


@dataclass(frozen=True, eq=False)
class Quantities:
    """`labels` are the user's words, and `columns` the program's names for them.

    `extra` is Stan that computes the expressions. `generated` says whether any quantity needs the
    user's generated quantities. `chunk` fixes how draws share streams of random numbers.
    """

    labels: tuple[str, ...]
    columns: tuple[str, ...]
    extra: str = ""
    generated: bool = False
    chunk: int = CHUNK_VALUES
    _plans: "WeakKeyDictionary[Model, tuple[Model | None, Indices]]" = field(
        default_factory=WeakKeyDictionary, init=False, repr=False
    )

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle makes its own plans."""
        return Quantities, (self.labels, self.columns, self.extra, self.generated, self.chunk)

    def evaluate(self, model: Model, points: Matrix, seed: int = 1) -> Matrix:
        """Return (S, Q) values, under the model they were selected from or any variant of it."""
        if model not in self._plans:
            self._plans[model] = self._plan(model)
        extended, columns = self._plans[model]
        model = extended or model
        derived = bool(columns.max() >= len(model.parameter_names))
        values = np.empty((len(points), len(columns)))
        size = self.chunk if derived else max(1, CHUNK_VALUES // len(model.parameter_names))
        for start in range(0, len(points), size):
            rows = slice(start, start + size)
            values[rows] = model.constrain(points[rows], derived, seed + start)[:, columns]
        return values

    def _plan(self, model: Model) -> tuple[Model | None, Indices]:
        extended = None
        if self.extra:
            extended = _extend(model, self.extra, self.generated)
        names = (extended or model).names
        # stanli leaves out the generated quantities that it cannot compute.
        if (self.extra or self.generated) and not set(self.columns) <= set(names):
            extended = (extended or model).variant(engine="cmdstan")
            names = extended.names
        position = {name: index for index, name in enumerate(names)}
        if absent := [name for name in self.columns if name not in position]:
            raise InputError(f"{model.source.name} has no {absent[0]} with this data.")
        return extended, np.array([position[name] for name in self.columns])


Of = str | Sequence[str] | Quantities | None


def as_asked(of: Of) -> list[str]:
    """Return the user's words, from one name or from any collection of them."""
    if isinstance(of, Quantities):
        return list(of.labels)
    if isinstance(of, Iterable) and not isinstance(of, str):
        return list(map(str, of))
    return [] if of is None else [str(of)]


def select(model: Model, of: Of = None) -> Quantities:
    """Return the quantities that `of` names. The default is every parameter."""
    if isinstance(of, Quantities):
        return of
    if not (asked := as_asked(of)):
        return Quantities(model.parameter_names, model.parameter_names)
    program = parse(model.code)
    declared = program.declarations(_GENERATED)
    found: dict[str, str] = {}
    extra, generated = "", False
    for text in (" ".join(item.split()) for item in asked):
        generated |= any(token.text in declared for token in scan(text))
        names = _elements(model, text)
        if names is None and text in declared and model.engine.name == "stanli":
            names = _elements(model.variant(engine="cmdstan"), text)
        if names is not None:
            found.update((name, name) for name in names)
        elif text not in found:
            statement, columns = _expression(model, text, f"standfast_of_{len(found)}")
            extra += statement
            found.update(columns)
    chunk = max(1, CHUNK_VALUES // (len(model.names) + len(found)))
    return Quantities(tuple(found), tuple(found.values()), extra, generated, chunk)


def _elements(model: Model, text: str) -> list[str] | None:
    """Return the names that ``beta``, ``beta[2]`` or ``m[2:3, 1]`` stands for; else None."""
    part = _PART.fullmatch(re.sub(r"\s*([][,:])\s*", r"\1", text))
    if part is None:
        return None
    prefixes = (f"{part[1]}[", f"{part[1]}.", f"{part[1]}:")
    whole = [name for name in model.names if name == part[1] or name.startswith(prefixes)]
    if not whole or part[2] is None:
        return whole or None
    ranges = [(ends[0], ends[-1]) for ends in (index.split(":") for index in part[2].split(","))]
    indices = [list(map(int, re.findall(r"\d+", name.partition("[")[2]))) for name in whole]
    last = indices[-1]
    if len(ranges) > len(last) or any(
        not 1 <= int(low or 1) <= int(high or size) <= size
        for (low, high), size in zip(ranges, last, strict=False)
    ):
        extent = f"runs from {whole[0]} to {whole[-1]}" if last else "is a single number"
        raise InputError(f"There is no {text}: {part[1]} {extent}.")
    return [
        name
        for name, index in zip(whole, indices, strict=True)
        if all(
            int(lo or 1) <= i <= int(hi or i) for (lo, hi), i in zip(ranges, index, strict=False)
        )
    ]


def _expression(model: Model, text: str, name: str) -> tuple[str, dict[str, str]]:
    """Return a Stan statement for an expression, and each of its labels' columns."""
    program = parse(model.code)
    known = [variable for block in syntax.BLOCKS[3:] for variable in program.declarations(block)]
    known = [variable for variable in known if variable not in program.declarations("model")]
    data = {*program.declarations("data"), *program.declarations("transformed data")}
    try:
        node = parse_expression(text)
    except InputError:
        raise InputError(f'"{text}" is neither a variable nor a Stan expression.') from None
    used, code = syntax.names(node), text[node.start : node.end]
    if unknown := sorted(used - {*known, *data}):
        lowered = {variable.lower(): variable for variable in known}
        close = difflib.get_close_matches(unknown[0].lower(), lowered, n=1)
        hint = f'Did you mean "{lowered[close[0]]}"?' if close else f"It has: {', '.join(known)}."
        raise InputError(
            f"{model.source.name} has no parameter, transformed parameter or generated quantity "
            f'"{unknown[0]}".\n{hint}'
        )
    if not used & set(known):
        raise InputError(f'"{text}" has no parameter in it. There are: {", ".join(known)}.')
    generated = bool(used & set(program.declarations(_GENERATED)))
    scalar = f" real {name} = ({code});"
    try:
        _extend(model, scalar, generated)
        return scalar, {text: name}
    except InputError as error:
        cause = str(error).split("^\n")[-1]
    try:
        counter = _extend(model, f" real {name} = num_elements({code});", generated)
        count = int(counter.constrain(np.full((1, model.size), 0.1), derived=True)[0, -1])
        vector = f" vector[{count}] {name} = to_vector({code});"
        _extend(model, vector, generated)
    except ValueError:
        raise InputError(f'Stan cannot compute "{text}": {cause}') from None
    if not count:
        raise InputError(f'"{text}" is empty with this data.')
    return vector, {f"({text})[{i}]": f"{name}[{i}]" for i in range(1, count + 1)}


def _extend(model: Model, statements: str, generated: bool) -> Model:
    """Add generated quantities, in place of the user's unless those are needed."""
    program = parse(model.code)
    if _GENERATED in program.blocks and not generated:
        edit = edits.replace(program.blocks[_GENERATED], f"{{{statements} }}")
    else:
        edit = edits.append(program, _GENERATED, statements)
    return model.variant(edits.apply(model.code, [edit]))
