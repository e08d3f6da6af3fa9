"""A Stan program with its data."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.errors import InputError, UnsupportedProgram
from standfast.files import PathLike
from standfast.model import edits
from standfast.model.data import conform, encode, mismatch, read_data
from standfast.model.engine import Engine
from standfast.model.messages import compile_error, load_error
from standfast.model.parser import parse
from standfast.model.shapes import misshapen
from standfast.model.source import Source, read_source, source_from
from standfast.model.stanli_engine import StanliEngine, translate
from standfast.model.tokens import scan

# 4,000 draws of this many parameters take 3.2 GB.
MAX_PARAMETERS = 100_000
ENGINES = ("auto", "stanli", "cmdstan")

Data = PathLike | Mapping[str, Any] | None

_SOLVER = re.compile(r"(integrate|ode|dae|solve|algebra_solver)(_|$)")


class Density(Protocol):
    """What a search needs of a model, or of a model in other coordinates."""

    @property
    def size(self) -> int: ...

    def log_density(self, points: Matrix, /) -> Vector: ...

    def gradient(self, points: Matrix, /) -> tuple[Vector, Matrix]: ...

    def constrain(self, points: Matrix, /) -> Matrix: ...


class Model:
    """A Stan program with its data: a path to Stan JSON, or a mapping of arrays.

    It runs in this process, on stanli. With `engine="auto"`, a program that stanli refuses runs
    on CmdStan, and `refusal` says why. `data` has the declared variables as arrays, and
    `undeclared` the others as they were given. Threads must not share a model.
    """

    source: Source
    data: dict[str, Any]
    undeclared: dict[str, Any]
    data_file: Path | None
    engine: Engine
    refusal: str | None

    def __init__(
        self,
        program: PathLike,
        data: Data = None,
        *,
        include_paths: Sequence[PathLike] = (),
        engine: str = "auto",
    ) -> None:
        if isinstance(program, str) and "{" in program and not os.path.exists(program):
            raise InputError("Model takes a program's path. For its text, use Model.from_code.")
        self._open(read_source(program, include_paths), data, engine)

    @classmethod
    def from_code(
        cls,
        code: str,
        data: Data = None,
        *,
        name: str = "model.stan",
        include_paths: Sequence[PathLike] = (),
        engine: str = "auto",
    ) -> "Model":
        """Make a model from a program's text. `name` stands for it in messages."""
        model = cls.__new__(cls)
        model._open(source_from(code, name, include_paths), data, engine)
        return model

    def variant(
        self,
        code: str | None = None,
        data: Mapping[str, Any] | None = None,
        engine: str | None = None,
    ) -> "Model":
        """Return a copy with other text, which keeps its lines, or with some data replaced."""
        copy = type(self).__new__(type(self))
        copy.data_file, copy._origin = self.data_file, self._origin or "the data"
        source = Source(self.source.name, code or self.code, self.source.places, self.source.files)
        copy._load(source, {**self.data, **(data or {})}, engine or self._choice, self)
        if code is None and (unknown := [name for name in data or () if name not in copy.data]):
            has = ", ".join(copy.data) or "none"
            raise InputError(f'{source.name} declares no data "{unknown[0]}". It has: {has}.')
        # A file's hash does not describe what has replaced its content.
        stale = [*(self.source.files if code else ()), self.data_file if data else None]
        names = {file.name for file in stale if file}
        copy._hashes = {name: digest for name, digest in self._hashes.items() if name not in names}
        copy.undeclared = self.undeclared
        copy.refusal = copy.refusal or self.refusal
        return copy

    def _open(self, source: Source, data: Data, engine: str) -> None:
        if engine not in ENGINES:
            raise InputError(f'There is no engine "{engine}". Choose from: {", ".join(ENGINES)}.')
        self.data_file = Path(data) if isinstance(data, str | os.PathLike) else None
        self._origin: str | None = None if data is None else "the data"
        values: Any = {} if data is None else data
        _translate(source)
        if self.data_file is not None:
            self._origin, values = self.data_file.name, read_data(self.data_file)
        elif not hasattr(values, "keys"):
            raise InputError(f"The data must be a path or a mapping, not a {type(data).__name__}.")
        self._load(source, values, engine, None)
        self._hashes: dict[str, str] = {
            file.name: sha256(file.read_bytes()).hexdigest()
            for file in self.files
            if file.is_file()
        }
        self.undeclared = {k: values[k] for k in values.keys() if k not in self.data}  # noqa: SIM118
        if not self.size:
            raise InputError(f"{source.name} has no parameters, so it has no posterior to audit.")
        if self.size > MAX_PARAMETERS:
            raise InputError(
                f"{source.name} has {self.size:,} parameters. The limit is {MAX_PARAMETERS:,}."
            )

    def _load(
        self, source: Source, values: Mapping[str, Any], engine: str, parent: "Model | None"
    ) -> None:
        _translate(source)
        program = parse(source.text)
        self.source, self.refusal, self._choice = source, None, engine
        self.data = conform(values, self._origin, program, source)
        if parent is None:
            # The caller may go on to change their arrays.
            self.data = {k: v.copy() for k, v in self.data.items()}
        self._encoded: dict[str, str] = {
            name: parent._encoded[name]
            if parent is not None and value is parent.data.get(name)
            else encode(value)
            for name, value in self.data.items()
        }
        if parent is None or any(v is not parent.data.get(k) for k, v in self.data.items()):
            for declaration, found in misshapen(program, self.data, lambda: self.data_json):
                raise mismatch(declaration, found, self._origin, program, source)
        self._start_engine()

    def _start_engine(self) -> None:
        if self._choice != "cmdstan":
            try:
                self.engine = StanliEngine(self.code, self.data_json)
                return
            except RuntimeError as error:
                failure = load_error(str(error), self._origin, parse(self.code), self.source)
                if self._choice == "stanli" or not isinstance(failure, UnsupportedProgram):
                    raise failure from None
                self.refusal = str(failure)
        from standfast.model.cmdstan_engine import CmdStanEngine

        self._choice = "cmdstan"
        self.engine = CmdStanEngine(self.source, self.data_json)

    @property
    def code(self) -> str:
        """The program, with its includes expanded."""
        return self.source.text

    @property
    def calls_solver(self) -> bool:
        """Whether it integrates or solves equations, so that a gradient is slow on any data."""
        tokens = scan(self.code)
        return any(b.text == "(" and _SOLVER.match(a.text) for a, b in pairwise(tokens))

    @property
    def data_json(self) -> str:
        """The declared data, as Stan JSON."""
        return "{" + ",".join(f'"{name}":{text}' for name, text in self._encoded.items()) + "}"

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that were read."""
        return (*self.source.files, *filter(None, [self.data_file]))

    @property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 of each file as it was read, and of a program or data that had no file."""
        given = {} if self.source.name in self._hashes else {self.source.name: self.code}
        if self.data and (self.data_file is None or self.data_file.name not in self._hashes):
            given["data"] = self.data_json
        return self._hashes | {name: sha256(t.encode()).hexdigest() for name, t in given.items()}

    @property
    def size(self) -> int:
        """D, the number of unconstrained coordinates."""
        return self.engine.size

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """Each element of each parameter, such as ``beta[1]``, in Stan's order."""
        return self.engine.parameter_names

    @property
    def names(self) -> tuple[str, ...]:
        """Each element of the parameters, transformed parameters and generated quantities."""
        return self.engine.names

    def log_density(self, points: Matrix) -> Vector:
        """Return log p at (S, D) points, with its Jacobian; minus infinity where Stan rejects."""
        return self.engine.log_density(_rows(points, self.size))

    def gradient(self, points: Matrix) -> tuple[Vector, Matrix]:
        """Return log p and its (S, D) gradients, which are NaN where Stan rejects."""
        return self.engine.gradient(_rows(points, self.size))

    def constrain(self, points: Matrix, derived: bool = False, seed: int = 1) -> Matrix:
        """Return the parameters at (S, D) points; with `derived`, all of `names`."""
        points = _rows(points, self.size)
        values = self.engine.constrain(points, derived, seed)
        # stanli gives up a whole row when one generated quantity fails.
        lost = np.isnan(values[:, :1]).any(axis=1)
        if derived and lost.any() and self._without_generated is not None:
            kept = self._without_generated.constrain(points[lost], derived, seed)
            values[lost, : kept.shape[1]] = kept
        return values

    @cached_property
    def _without_generated(self) -> Engine | None:
        code = without_generated(self.code)
        if code == self.code or self.engine.name != "stanli":
            return None
        return StanliEngine(code, self.data_json)

    def unconstrain(self, parameters: Matrix) -> Matrix:
        """Return the points of (S, P) values of `parameter_names`."""
        return self.engine.unconstrain(_rows(parameters, len(self.parameter_names)))

    def __getstate__(self) -> dict[str, Any]:
        """An engine holds pointers, which a copy or a pickle must not share."""
        return {k: v for k, v in vars(self).items() if k not in ("engine", "_without_generated")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_engine()

    def __repr__(self) -> str:
        return f"<Model {self.source.name}: {self.size} parameters, on {self.engine.name}>"


def without_generated(code: str) -> str:
    """Return a program with its generated quantities emptied."""
    block = parse(code).blocks.get("generated quantities")
    return edits.apply(code, [edits.replace(block, "{}")] if block else [])


def _translate(source: Source) -> None:
    if "\0" in source.text:
        raise InputError(f"{source.name} is not UTF-8 text. Save it again as UTF-8.")
    try:
        translate(source.text)
    except RuntimeError as error:
        raise compile_error(str(error), source) from None


def _rows(points: Matrix, width: int) -> Matrix:
    """The engine reads raw memory, so the layout is checked first."""
    points = np.ascontiguousarray(points, dtype=float)
    if points.ndim != 2 or points.shape[1] != width:
        raise InputError(f"Expected an array of shape (draws, {width}), not {points.shape}.")
    return points
