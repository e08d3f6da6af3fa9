"""A copy of a program whose one gradient holds the score of every hyperparameter and power.

The vector of slots is its last parameter. A variable that moves with the slots is renamed where it
is declared, and declared again under its own name as a transformed parameter. So is whatever
transformed data is computed from it. The rest of the program then reads as it did.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.model import transport
from standfast.model.arithmetic import evaluate
from standfast.model.dataflow import Flow, trace
from standfast.model.distributions import SIDES
from standfast.model.edits import Edit, append, apply, prepend, replace
from standfast.model.exponents import WHOLE, exponent_edits
from standfast.model.hyperparameters import Direction, Element
from standfast.model.model import Model
from standfast.model.moving import lifted_data, moving_bounds, worth_moving
from standfast.model.noncentred import bare
from standfast.model.parser import parse
from standfast.model.quantities import Quantities
from standfast.model.rewrite import SLOTS, Slots, check_copy, load, padded
from standfast.model.syntax import (
    BLOCKS,
    Declaration,
    Node,
    Tilde,
    names,
    walk,
)
from standfast.model.terms import compact, find_terms
from standfast.model.tokens import scan
from standfast.model.transport import FIXED_PREFIX, JACOBIAN, WIDTHS

# Values follow a bound over so many posterior sds. A narrow band rests on few draws, and a wide
# one adds the noise of draws that the bound does not touch. The nearest of the draws decide.
NARROWEST, WIDEST, NEAREST_SHARE = 0.4, 3.0, 0.02
_MOVES = ("shift", "stretch")
_TRANSFORMED, _GENERATED = "transformed parameters", "generated quantities"


@dataclass(frozen=True, eq=False)
class Scoring:
    """`neutral` are the slots that move parameters and leave the posterior as it is.

    `flow` is that of the original program.
    """

    copy: Model
    slots: Slots
    neutral: list[Hashable]
    flow: Flow

    def log_density(self, points: Matrix, slots: Vector) -> Vector:
        """Return log p at the model's (S, D) points, with these values in the slots."""
        whole = slots[self.slots.positions[WHOLE]]
        return (1 + whole) * self.copy.log_density(with_slots(points, slots))

    def scores(self, points: Matrix) -> Matrix:
        """Return the (S, D + slots) gradients of `log_density` where the slots are zero."""
        values, gradients = self.copy.gradient(padded(points, self.copy))
        gradients[:, points.shape[1] + self.slots.positions[WHOLE]] += values
        return gradients

    def reaching(self, quantities: Quantities) -> list[int]:
        """Return the positions of the slots that may move a quantity at a fixed point."""
        flow, program = self.flow, self.flow.program
        read = {column.partition("[")[0].partition(".")[0] for column in quantities.columns}
        read |= {token.text for token in scan(quantities.extra)}
        if quantities.generated:
            read |= names(program.blocks[_GENERATED])
        nodes: set[Node] = set(walk(program.blocks.get("functions")))
        pending = set(read)
        while pending:
            name = pending.pop()
            declared = flow.parameters[name].type if name in flow.parameters else None
            bounds = [getattr(declared, side, None) for side in SIDES]
            found = [*flow.values.get(name, ()), *flow.selectors.get(name, ()), *bounds]
            nodes.update(walk(*found))
            pending |= names(*found) - read
            read |= pending

        def reaches(key: Hashable) -> bool:
            if isinstance(key, Element):
                return key.name in read
            return key in nodes or (isinstance(key, tuple) and key[1] in read)

        return [position for key, position in self.slots.positions.items() if reaches(key)]


def with_slots(points: Matrix, slots: Vector) -> Matrix:
    return np.hstack([points, np.broadcast_to(slots, (len(points), len(slots)))])


def by_variable(labels: tuple[str, ...], values: Matrix) -> dict[str, Matrix]:
    """Return (S, K) values of named elements as one (S, elements) array a variable, by rows."""
    columns: dict[str, list[tuple[list[int], int]]] = {}
    for column, label in enumerate(labels):
        name, _, index = label.rstrip("]").partition("[")
        place = [int(i) for i in index.split(",") if i.isdecimal()]
        columns.setdefault(name, []).append((place, column))
    return {name: values[:, [c for _, c in sorted(found)]] for name, found in columns.items()}


def scoring_copy(
    model: Model, directions: list[Direction], draws: Matrix, checks: int, generated: bool
) -> Scoring:
    """Return the copy, checked at the first `checks` of some posterior draws, or RewriteError.

    It has the generated quantities only if they are wanted.
    """
    program = parse(model.code)
    flow = trace(program)
    keys = [key for direction in directions for key in direction]
    literals = {key for key in keys if isinstance(key, Node)}
    data = list(dict.fromkeys(key.name for key in keys if isinstance(key, Element)))
    values = by_variable(model.parameter_names, model.constrain(draws))
    lifted, statements = lifted_data(flow, set(data), literals)
    affine = worth_moving(flow, {*data, *lifted}, literals, values)
    bounded = moving_bounds(flow, {*data, *lifted, *affine}, literals)
    moved = {*data, *lifted, *affine, *bounded}

    elements = [Element(name, i) for name in data for i in np.ndindex(model.data[name].shape)]
    neutral: list[Hashable] = [(move, name) for name in affine for move in _MOVES]
    slots = Slots.of(program, [*elements, *keys, *neutral])
    increments = slots.literal_edits(program)
    renames = _renames(program.text, moved)

    def fixed(node: Node) -> str:
        return apply(program.text, renames, node)

    def shifted(node: Node) -> str:
        return apply(program.text, increments, node)

    prelude, widths = [f"real {JACOBIAN} = 0;"], [np.zeros(0)]
    for name in data:
        offset = sum(model.data[earlier].size for earlier in data[: data.index(name)])
        prelude.append(transport.move_data(name, flow.types[name], fixed, SLOTS, offset))
    for statement in statements:
        if isinstance(statement, Declaration):
            value = f" = {shifted(statement.value)}" if statement.value else ""
            prelude.append(f"{transport.free_type(statement.type, fixed)} {statement.name}{value};")
        else:
            prelude.append(shifted(statement))
    for name, declaration in flow.parameters.items():
        if name in affine:
            shift, stretch = (slots((move, name)) for move in _MOVES)
            prelude.append(transport.move_affine(name, declaration.type, fixed, shift, stretch))
        elif name in bounded:
            offsets = {}
            for side in bounded[name]:
                offsets[side] = sum(map(len, widths))
                bound = evaluate(flow, getattr(declaration.type, side), model.data)
                widths.append(_widths(values.get(name, np.zeros((1, 0))), bound))
            prelude.append(transport.move_bounded(flow, name, offsets, fixed, shifted))

    frozen = list(_frozen(flow))
    inner = [e for e in renames if _inside(e, frozen)]
    inner += [e for e in increments if not _inside(e, frozen)]
    inner += _needless_truncations(flow)
    width = np.concatenate(widths)
    edits = [
        append(program, "data", f"vector[{len(width)}] {WIDTHS};"),
        append(program, "parameters", f"vector[{len(slots)}] {SLOTS};"),
        prepend(program, _TRANSFORMED, " ".join(prelude)),
        *exponent_edits(program, slots, inner, f"target += {JACOBIAN};"),
        *inner,
    ]
    if _GENERATED in program.blocks and not generated:
        edits.append(replace(program.blocks[_GENERATED], "{ }"))
    given = {FIXED_PREFIX + name: model.data[name] for name in data}
    copy = load(model, apply(program.text, edits), {**given, WIDTHS: width})
    check_copy(model, copy, draws[:checks])
    return Scoring(copy, slots, neutral, flow)


def _widths(draws: Matrix, bound: Array | None) -> Vector:
    """Return how far from a bound each element follows it: less far if no draws are near it."""
    sd, gap = draws.std(axis=0), np.zeros(draws.shape[1])
    if bound is not None and bound.size in (1, draws.shape[1]):
        gap = np.quantile(np.abs(draws - bound.ravel()), NEAREST_SHARE, axis=0)
    return np.maximum(WIDEST * sd - 2 * gap, NARROWEST * sd)


def _inside(part: Node | Edit, spans: list[Node]) -> bool:
    return any(span.start <= part.start and part.end <= span.end for span in spans)


def _renames(text: str, moved: set[str]) -> list[Edit]:
    return [
        Edit(token.start, token.end, FIXED_PREFIX + token.text)
        for token, following in pairwise(scan(text))
        if token.text in moved and following.text != "("
    ]


def _frozen(flow: Flow) -> Iterator[Node]:
    """Yield the spans that go on reading the unmoved values."""
    program = flow.program
    yield from (program.blocks[name] for name in BLOCKS[1:4] if name in program.blocks)
    for block in (_TRANSFORMED, _GENERATED):
        for declaration in program.declarations(block).values():
            yield from (*declaration.type.dims, *declaration.type.sizes)
    # A constant has no score, and Stan's gradient of some, such as student_t_lccdf at 0, is NaN.
    yield from (term.node for term in find_terms(program) if term.role == "constant")


def _needless_truncations(flow: Flow) -> Iterator[Edit]:
    """Drop each T[,] that only repeats the declared bounds and adds a constant."""
    program = flow.program
    for term in find_terms(program):
        node = term.node
        if isinstance(node, Tilde) and node.truncation and term.role == "prior":
            declared = flow.types.get(bare(node.outcome) or "")
            ends = [(getattr(node.truncation, s), getattr(declared, s, None)) for s in SIDES]
            if all(
                bound and not flow.varies(end) and compact(program, end) == compact(program, bound)
                for end, bound in ends
                if end
            ):
                yield replace(node.truncation, "")
