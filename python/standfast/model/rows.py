"""The rows of a model: each one's log-likelihood, and the model without some of them."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np

from standfast.arrays import Array, Indices, Matrix, Vector
from standfast.errors import InputError, StandfastError
from standfast.model.model import Model
from standfast.model.rows_anchors import NoRows
from standfast.model.rows_plan import Outcome, Plan, plan_rows
from standfast.model.rows_rewrite import dropping_code, dropping_data, scoring_code, weight_name

# Draws x rows that are held at once: 16 MB for each array of that size.
CHUNK_CELLS = 2_000_000
# The copy sums in another order, which costs a few digits. A lost term costs far more.
GRADIENT_TOLERANCE = 1e-7
CHECK_POINTS = 3


def chunks(points: Array, width: int) -> list[slice]:
    """Return runs of the points, each short enough to hold `width` numbers for each point."""
    size = max(1, CHUNK_CELLS // width)
    return [slice(start, start + size) for start in range(0, len(points), size)]


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of one outcome. `indices` (rows, dimensions) start at 0."""

    outcome: Outcome
    shape: tuple[int, ...]
    indices: Indices
    rows: slice


@dataclass(frozen=True, eq=False)
class Rows:
    """A perturbation with one weight for each row that the likelihood reaches.

    `columns` has each row's place among the parameters of `scorer`, the weighted copy. Copies
    are checked at the points `probes`.
    """

    model: Model
    plan: Plan
    scorer: Model
    tables: tuple[Table, ...]
    labels: list[str]
    columns: Indices
    probes: Matrix

    @property
    def count(self) -> int:
        return len(self.labels)

    @property
    def remarks(self) -> list[str]:
        """What dropping a row leaves in place, with the place in the program."""
        return [f"{_place(self.model, line)}: {text}." for line, text in self.plan.remarks]

    def score(self, points: Matrix) -> Matrix:
        """Return each row's log-likelihood, with its constants, at (S, D) points: (S, rows)."""
        scores = np.empty((len(points), self.count))
        for chunk in chunks(points, self.scorer.size):
            scores[chunk] = self.weighted(points[chunk], 1.0)[1]
        return scores

    def direct(self, quantities: Any, points: Matrix, seed: int) -> None:
        """A weight moves a quantity through the posterior alone."""

    def weighted(self, points: Matrix, weights: Vector | float) -> tuple[Matrix, Matrix]:
        """Return the (S, D) gradient of log p under row weights, and the (S, rows) scores."""
        size = self.model.size
        extended = np.ones((len(points), self.scorer.size))
        extended[:, :size], extended[:, size], extended[:, self._run] = points, 0, weights
        gradients = self.scorer.gradient(extended)[1]
        return gradients[:, :size], gradients[:, self._run]

    @cached_property
    def _run(self) -> slice | Indices:
        """The columns, as a slice where they are one run: that is several times faster."""
        first = int(self.columns[0])
        is_run = np.array_equal(self.columns, np.arange(first, first + self.count))
        return slice(first, first + self.count) if is_run else self.columns

    def without(self, dropped: Indices) -> Model:
        """Return the model, with the same parameters, whose likelihood lacks these rows."""
        kept = np.ones(self.count)
        kept[dropped] = 0
        data: dict[str, Any] = {}
        for table in self.tables:
            weights = np.ones(table.shape)
            places = np.ravel_multi_index(table.indices.T, table.shape) if table.shape else 0
            np.put(weights, places, kept[table.rows])
            data |= dropping_data(table.outcome, weights)
        shapes = {table.outcome: table.shape for table in self.tables}
        dropping = self.model.variant(dropping_code(self.plan, shapes), data)
        if not _agree(dropping.gradient(self.probes)[1], self.weighted(self.probes, kept)[0]):
            raise StandfastError("The copy without these rows does not match the program.")
        return dropping


def find_rows(model: Model, points: Matrix) -> Rows:
    """Return the rows, once the weighted copy has matched the model at some of the points.

    Raises `NoRows`, with the reason, where there are none to weight.
    """
    plan = plan_rows(model.code)
    line = plan.flow.program.line(next(iter(plan.pieces)).term.node)
    try:
        scorer = model.variant(scoring_code(plan))
    except StandfastError as error:
        cause = str(error).splitlines()[0]
        raise NoRows(line, f"Stan refused the copy with a weight on each row: {cause}") from None
    points = _spread(points)
    expected = model.gradient(points)[1]
    usable = np.isfinite(expected).all(axis=1)
    extended = np.ones((2, int(usable.sum()), scorer.size))
    extended[:, :, : model.size], extended[0, :, model.size] = points[usable], 0
    plain, marked = (scorer.gradient(part)[1] for part in extended)
    if not usable.any():
        raise NoRows(line, "the program has no gradient at which to check a copy with weights")
    if not _agree(plain[:, : model.size], expected[usable]):
        raise NoRows(line, "the copy with a weight on each row does not match the program")
    reached = (marked != plain).any(axis=0)
    if plan.imputed:
        reached &= ~_is_imputed(model, plan, scorer, extended[0, :1])
    rows = _collect(model, plan, scorer, points[usable], reached)
    if not rows.count:
        raise NoRows(line, "with these data the likelihood has no rows")
    return rows


def _agree(gradients: Matrix, expected: Matrix) -> bool:
    sizes = np.abs(expected)
    scale = sizes + 0.01 * (1e-3 + sizes.max(axis=1, keepdims=True))
    return bool((np.abs(gradients - expected) <= GRADIENT_TOLERANCE * scale).all())


def _is_imputed(model: Model, plan: Plan, scorer: Model, extended: Matrix) -> Indices:
    """Return which weights have a term that moves with a missing value. Those are no rows."""
    point = extended[:, : model.size]
    missing = [name.partition("[")[0] in plan.imputed for name in model.parameter_names]
    here, there = model.constrain(np.vstack([point, point + 0.1]))
    pair = np.repeat(extended, 2, axis=0)
    pair[:, : model.size] = model.unconstrain(np.array([here, np.where(missing, there, here)]))
    before, after = scorer.gradient(pair)[1]
    return before != after


def _spread(points: Matrix) -> Matrix:
    return points[np.linspace(0, len(points) - 1, CHECK_POINTS).astype(int)]


def _collect(model: Model, plan: Plan, scorer: Model, probes: Matrix, reached: Indices) -> Rows:
    """Name the weights that the program reaches, in the order of their indices."""
    # Weights have no constraint, so each comes back as the number of its own coordinate.
    probe = np.arange(scorer.size, dtype=float)[None]
    probe[0, : model.size] = 0
    places = scorer.constrain(probe)[0].astype(int)
    start = len(model.parameter_names) + 1
    tables: list[Table] = []
    labels: list[str] = []
    columns = []
    for outcome, shape in _shapes(plan, scorer).items():
        # Stan lists the elements with the first index fastest.
        block = places[start : start + math.prod(shape)].reshape(shape, order="F")
        indices = np.argwhere(reached[block])
        tables.append(
            Table(outcome, shape, indices, slice(len(labels), len(labels) + len(indices)))
        )
        labels += starmap(_pattern(outcome).format, (indices + 1).tolist())
        columns.append(block[reached[block]])
        start += block.size
    return Rows(model, plan, scorer, tuple(tables), labels, np.concatenate(columns), probes)


def _shapes(plan: Plan, scorer: Model) -> dict[Outcome, tuple[int, ...]]:
    """Read the shape of each outcome's weights from the name of their last element."""
    shapes, last = {}, len(scorer.parameter_names) - 1
    for outcome in reversed(plan.outcomes):
        name, _, index = scorer.parameter_names[last].partition("[")
        shape = tuple(map(int, re.findall(r"\d+", index)))
        shapes[outcome] = shape if name == weight_name(outcome) else (0,) * len(outcome.axes)
        last -= math.prod(shapes[outcome])
    return dict(reversed(shapes.items()))


def _pattern(outcome: Outcome) -> str:
    """Return ``y[{}]``, or ``y[:,{}]`` where each row is a column of y."""
    if not outcome.axes:
        return outcome.name
    holes = ("{}" if axis in outcome.axes else ":" for axis in range(outcome.axes[-1] + 1))
    return f"{outcome.name}[{','.join(holes)}]"


def explain(model: Model, refusal: NoRows) -> str:
    """Return why a model has no rows, with the place."""
    return f"{_place(model, refusal.line)}: there are no rows to weight, because {refusal}."


def _place(model: Model, line: int | None) -> str:
    return "{}, line {}".format(*model.source.locate(line)) if line else model.source.name


def pointwise_log_likelihood(model: Model, points: Matrix) -> dict[str, Matrix]:
    """Return log p(y_i | theta), with its constants, as (S, rows) for each outcome."""
    try:
        rows = find_rows(model, points)
    except NoRows as refusal:
        raise InputError(explain(model, refusal)) from None
    scores = rows.score(points)
    return {t.outcome.name: scores[:, t.rows] for t in rows.tables if len(t.indices)}
