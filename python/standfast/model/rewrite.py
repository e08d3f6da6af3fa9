"""A copy of a program in which literals and powers can move, and the check of any such copy.

Each literal gets an increment and each term an exponent, all from one vector of slots. Here the
vector is data, so that the copy can be fitted. In `scoring` it is a parameter.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from standfast.arrays import Matrix
from standfast.errors import StandfastError
from standfast.model.calls import pass_vector
from standfast.model.edits import Edit, append, apply, replace
from standfast.model.exponents import FIXED, WHOLE, exponent_edits
from standfast.model.hyperparameters import Direction, Element
from standfast.model.model import Model
from standfast.model.parser import parse
from standfast.model.syntax import Node, Program
from standfast.model.terms import find_terms

SLOTS = "standfast_slots"
# Gradients of a copy differ by rounding, since sums are taken in another order.
AGREEMENT = 1e-6


class RewriteError(StandfastError):
    """A copy that does not load, or that differs from the original."""


@dataclass(frozen=True, eq=False)
class Slots:
    """The position in the vector, from 0, of each thing that moves."""

    positions: dict[Hashable, int]

    @classmethod
    def of(cls, program: Program, keys: Iterable[Hashable]) -> "Slots":
        priors = [term for term in find_terms(program) if term.role == "prior"]
        unique = dict.fromkeys([*keys, *priors, WHOLE, FIXED])
        return cls({key: position for position, key in enumerate(unique)})

    def __len__(self) -> int:
        return len(self.positions)

    def __call__(self, key: Hashable) -> str:
        return f"{SLOTS}[{self.positions[key] + 1}]"

    def matrix(self, directions: list[Direction]) -> Matrix:
        """Return the (directions, slots) rates."""
        rates = np.zeros((len(directions), len(self)))
        for row, direction in zip(rates, directions, strict=True):
            row[[self.positions[key] for key in direction]] = list(direction.values())
        return rates

    def literal_edits(self, program: Program) -> list[Edit]:
        literals = [key for key in self.positions if isinstance(key, Node)]
        edits = [replace(node, f"({program.source(node)} + {self(node)})") for node in literals]
        return edits + pass_vector(program, SLOTS, set(literals))


@dataclass(frozen=True, eq=False)
class Movable:
    """A model that can be moved along any of `directions`, all with one program text.

    `points` are where the copy is checked against it.
    """

    model: Model
    directions: list[Direction]
    points: Matrix

    @cached_property
    def _slots(self) -> Slots:
        keys = [key for d in self.directions for key in d if not isinstance(key, Element)]
        return Slots.of(parse(self.model.code), keys)

    @cached_property
    def _copy(self) -> Model:
        program = parse(self.model.code)
        edits = self._slots.literal_edits(program)
        if any(not isinstance(key, Node | Element) for d in self.directions for key in d):
            edits += exponent_edits(program, self._slots, edits)
        edits.append(append(program, "data", f"vector[{len(self._slots)}] {SLOTS};"))
        copy = load(self.model, apply(program.text, edits), {SLOTS: np.zeros(len(self._slots))})
        check_copy(self.model, copy, self.points)
        return copy

    def at(self, direction: Direction, distance: float) -> Model:
        """Return the moved model. InputError says that the data breaks a declared constraint."""
        data: dict[str, Any] = {}
        rest: Direction = {}
        for key, rate in direction.items():
            if isinstance(key, Element):
                values = data.setdefault(key.name, self.model.data[key.name].copy())
                values[key.indices] += distance * rate
            else:
                rest[key] = rate
        if rest:
            data[SLOTS] = distance * self._slots.matrix([rest])[0]
        base = self._copy if rest else self.model
        return base.variant(data=data, engine=base.engine.name)


def load(model: Model, code: str, data: dict[str, Any]) -> Model:
    """Load a copy on the model's own engine: a silent compile would cost more than the audit."""
    try:
        return model.variant(code, data, engine=model.engine.name)
    except StandfastError as error:
        raise RewriteError(f"the copy does not load ({' '.join(str(error).split())})") from None


def padded(points: Matrix, copy: Model) -> Matrix:
    """Return the points with zeros for the copy's trailing parameters."""
    return np.hstack([points, np.zeros((len(points), copy.size - points.shape[1]))])


def check_copy(model: Model, copy: Model, points: Matrix) -> None:
    """Raise RewriteError unless the gradients and the constrained outputs agree at the points."""
    wider = padded(points, copy)
    if not _agree(model.gradient(points)[1], copy.gradient(wider)[1][:, : model.size]):
        raise RewriteError("the copy's gradient differs from the program's")
    position = {name: index for index, name in enumerate(copy.names)}
    shared = [index for index, name in enumerate(model.names) if name in position]
    outputs = copy.constrain(wider, derived=True)[:, [position[model.names[i]] for i in shared]]
    derived = shared[-1:] != [len(model.parameter_names) - 1]
    if not position.keys() >= set(model.parameter_names) or not _agree(
        model.constrain(points, derived)[:, shared], outputs
    ):
        raise RewriteError("the copy's constrained values differ from the program's")


def _agree(expected: Matrix, found: Matrix) -> bool:
    """Each column is judged on its own scale, since each has its own units."""
    usable = np.isfinite(expected)
    scale = np.abs(np.where(usable, expected, 0)).max(axis=0)
    with np.errstate(invalid="ignore"):
        close = np.abs(found - expected) <= AGREEMENT * scale + 1e-12 * scale.max(initial=0)
    return bool(close[usable].all())
