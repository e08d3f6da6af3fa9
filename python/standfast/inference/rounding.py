"""Draws that went through text, put back inside their constraints and into unconstrained space."""

from collections.abc import Callable, Iterator

import numpy as np

from standfast.arrays import Array, Indices, Matrix
from standfast.errors import InputError
from standfast.inference.variables import layout
from standfast.model.model import Model
from standfast.model.parser import parse
from standfast.model.syntax import Type

# Four figures leave a simplex this far from its sum. Anything farther off is not rounding.
MOST_ROUNDING = 1e-3
# A draw that rounding put on a bound, or past it, moves this share of the way to the mean draw.
# The least share that works is taken; the greatest moves a draw by a thousandth of an sd.
NUDGES = (1e-12, 1e-9, 1e-7, 1e-5, 1e-3)

_Typed = tuple[str, str, Indices]
"""A parameter's name, its type without sizes or bounds, and its columns."""


def _lengths(x: Array) -> Array:
    return np.linalg.norm(x, axis=-1, keepdims=True)


def _centred(x: Array, axis: int) -> Array:
    return x - x.mean(axis=axis, keepdims=True)


# For each type whose elements are tied by an equation, the nearest values that satisfy it.
_PROJECTIONS: dict[str, Callable[[Array], Array]] = {
    "simplex": lambda x: x / x.sum(axis=-1, keepdims=True),
    "row_stochastic_matrix": lambda x: x / x.sum(axis=-1, keepdims=True),
    "column_stochastic_matrix": lambda x: x / x.sum(axis=-2, keepdims=True),
    "unit_vector": lambda x: x / _lengths(x),
    "cholesky_factor_corr": lambda x: x / _lengths(x),
    "sum_to_zero_vector": lambda x: _centred(x, -1),
    "sum_to_zero_matrix": lambda x: _centred(_centred(x, -1), -2),
    "cov_matrix": lambda x: (x + np.swapaxes(x, -1, -2)) / 2,
    "corr_matrix": lambda x: (x + np.swapaxes(x, -1, -2)) / 2,
}


def to_points(model: Model, parameters: Matrix, seed: int) -> Matrix:
    """Return (S, D) points for (S, P) rounded values. InputError if they are not this model's."""
    if not np.isfinite(parameters).all():
        row, column = np.argwhere(~np.isfinite(parameters))[0]
        raise InputError(f"{model.parameter_names[column]} is {parameters[row, column]} in a draw.")
    typed = list(_typed(model))
    values = _projected(typed, parameters)
    centre = values.mean(axis=0)

    def nudged(edge: Matrix, share: float) -> Matrix:
        return _projected(typed, edge + share * (centre - edge), tolerance=np.inf)

    return _with_radii(typed, _inside(model, values, nudged), values, np.random.default_rng(seed))


def has_unit_vector(model: Model) -> bool:
    """A unit vector's unconstrained length is in Stan's density, but not in its output."""
    return any(base == "unit_vector" for _, base, _ in _typed(model))


def _projected(typed: list[_Typed], values: Matrix, tolerance: float = MOST_ROUNDING) -> Matrix:
    values = values.copy()
    for name, base, columns in typed:
        if base in _PROJECTIONS:
            rounded = values[:, columns]
            with np.errstate(all="ignore"):
                values[:, columns] = projected = _PROJECTIONS[base](rounded)
                if np.abs(projected - rounded).max() > tolerance * np.abs(rounded).max():
                    raise InputError(f"{name} is not a {base} in some draws.")
    return values


def _inside(model: Model, values: Matrix, nudged: Callable[[Matrix, float], Matrix]) -> Matrix:
    """Unconstrain, halving a batch that fails until the draws that need a nudge stand alone."""
    try:
        points = model.unconstrain(values)
    except InputError:
        if len(values) > 1:
            return np.concatenate([_inside(model, v, nudged) for v in np.array_split(values, 2)])
        points = np.full((1, model.size), np.nan)
    cause = "A value lies on the edge of its declared constraint."
    for share in NUDGES:
        edge = ~np.isfinite(points).all(axis=1)
        if edge.any():
            try:
                points[edge] = model.unconstrain(nudged(values[edge], share))
            except InputError as error:
                cause = str(error)
    if not np.isfinite(points).all():
        raise InputError(cause)
    return points


def _with_radii(
    typed: list[_Typed], points: Matrix, values: Matrix, rng: np.random.Generator
) -> Matrix:
    """Give each unit vector a length: in Stan's density it is chi, and independent of all else."""
    for _, base, columns in typed:
        for vector in columns.reshape(-1, columns.shape[-1]) if base == "unit_vector" else ():
            # Unconstraining copies a unit vector, which shows where its coordinates are.
            places = [np.abs(points - values[:, [k]]).max(axis=0).argmin() for k in vector]
            points[:, places] *= np.sqrt(rng.chisquare(len(vector), (len(points), 1)))
    return points


def _typed(model: Model) -> Iterator[_Typed]:
    declared = parse(model.code).declarations("parameters")
    for name, columns in layout(model.parameter_names).items():
        root, *path = name.split(".")
        kind: Type = declared[root].type
        for member in filter(str.isdigit, path):
            kind = kind.members[int(member) - 1]
        yield name, kind.base, columns
