"""Which row of which variable a scalar term of the likelihood belongs to."""

from collections.abc import Iterator
from dataclasses import dataclass

from standfast.model.dataflow import Flow, conditions
from standfast.model.rows_shapes import Selection, aligned, extents, lengths, rank, selection
from standfast.model.syntax import (
    Assignment,
    Block,
    Call,
    Declaration,
    For,
    Index,
    Name,
    Node,
    Range,
    While,
    names,
    variable,
    walk,
)
from standfast.model.terms import Term, compact


class NoRows(Exception):
    """Weights would not mean dropping rows. The message says why, of the statement at `line`."""

    def __init__(self, line: int | None, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(frozen=True, eq=False)
class Anchor:
    """The rows of a term: a selection, and the dimensions of its variable that number them.

    ``y[i]`` of an array of vectors has `axes` (0,) as one multivariate row, and (0, 1) as many.
    """

    selection: Selection
    axes: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.selection.root.name


def loops(term: Term) -> list[Node]:
    return [statement for statement in term.around if isinstance(statement, For | While)]


def fixed_names(flow: Flow) -> set[str]:
    """Return the variables that may size a parameter."""
    return flow.data.keys() | flow.program.declarations("transformed data").keys()


def is_observed(flow: Flow, found: Selection) -> bool:
    return found.root.name in fixed_names(flow)


def own_anchor(flow: Flow, term: Term) -> Anchor | None:
    """Return the row that is the outcome of a density in the term."""
    outcomes = [d.outcome for d in term.densities if not d.suffix.endswith("cdf")]
    outcomes.sort(key=lambda outcome: selection(flow, outcome) is None)
    observed = [
        next((found for found in aligned(flow, outcome) if is_observed(flow, found)), None)
        for outcome in outcomes
    ]
    anchors = [anchor for found in observed if found and (anchor := _anchor(flow, term, found))]
    if not anchors:
        return None
    common = _common(flow, anchors[0], anchors)
    return common if common.axes or not loops(term) else None


def _common(flow: Flow, first: Anchor, others: list[Anchor]) -> Anchor:
    """A term that reads y[i, 1] and y[i, t] belongs to y[i]."""
    places = [_places(flow, anchor) for anchor in others if anchor.name == first.name]
    axes = tuple(a for a, at in _places(flow, first).items() if all(p.get(a) == at for p in places))
    return Anchor(first.selection, axes)


def _places(flow: Flow, anchor: Anchor) -> dict[int, str]:
    indices = anchor.selection.indices or ()
    return {axis: compact(flow.program, indices[axis]) for axis in anchor.axes}


def borrowed_anchor(flow: Flow, term: Term, others: dict[Term, Anchor]) -> Anchor | None:
    """Return the row of the nearest term in the same pass of a loop."""
    beside = [other for other in others if loops(term)[-1] in other.around]
    for other in sorted(beside, key=lambda other: abs(other.node.start - term.node.start)):
        anchor = _anchor(flow, term, others[other].selection)
        if anchor and anchor.axes:
            return anchor
    return None


def mentioned_anchor(flow: Flow, term: Term) -> Anchor | None:
    """Return the element that best tells the passes of the term's loops apart.

    Data come before computed values, and outcomes before what is only read.
    """
    counters = {loop.variable for loop in loops(term) if isinstance(loop, For)}

    def merit(anchor: Anchor) -> tuple[bool, int, int]:
        plain = counters.intersection(_places(flow, anchor).values())
        used = counters & names(*anchor.selection.indices or ())
        return is_observed(flow, anchor.selection), len(plain), len(used)

    anchors = [a for found in _mentions(flow, term) if (a := _anchor(flow, term, found))]
    best = max((anchor for anchor in anchors if anchor.axes), key=merit, default=None)
    # Fewer axes are taken only if they still tell the passes apart, which y[t] and y[t - 1] do not.
    common = _common(flow, best, anchors) if best else None
    return common if best and common and common.axes and merit(common) >= merit(best) else best


def _mentions(flow: Flow, term: Term) -> Iterator[Selection]:
    outcomes = [density.outcome for density in term.densities]
    for expression in flow.expressions(*outcomes, term.node, *conditions(term.around)):
        for node in walk(expression) if isinstance(expression, Index) else ():
            found = selection(flow, node) if isinstance(node, Index) else None
            if found and found.root.name not in flow.parameters and is_sized(flow, found.root.name):
                yield found


def is_sized(flow: Flow, name: str) -> bool:
    """Whether a parameter can be declared with this variable's shape."""
    return names(*extents(flow.types[name])) <= fixed_names(flow)


def _anchor(flow: Flow, term: Term, found: Selection) -> Anchor | None:
    """Keep the single indices that mean at the term what they mean at the selection."""
    if found.indices is None:
        return None
    holders = [s for s in term.around if s.start <= found.node.start and found.node.end <= s.end]
    if loops(term) and loops(term)[0] not in holders:
        return None
    visible = fixed_names(flow) | {s.variable for s in holders if isinstance(s, For)}
    for block in (flow.program.blocks[term.block], *holders):
        earlier = block.statements if isinstance(block, Block) else ()
        visible |= {
            s.name for s in earlier if isinstance(s, Declaration) and s.start < term.node.start
        }
    axes = tuple(
        axis
        for axis, index in enumerate(found.indices)
        if not rank(flow, index) and names(index) <= visible
    )
    return Anchor(found, axes)


def is_reordered(flow: Flow, name: str) -> bool:
    """Whether transformed data may hold its rows in another order than the data file does."""
    if name in flow.data or name not in fixed_names(flow):
        return False
    reaching = list(flow.expressions(*flow.values.get(name, ())))
    written = {name} | flow.sources(*reaching)
    writes = [s for s in walk(flow.program.blocks["transformed data"]) if isinstance(s, Assignment)]
    places = [*reaching, *(s.target for s in writes if variable(s.target) in written)]
    indices = [
        node.indices[0]
        for node in places
        if isinstance(node, Index) and lengths(flow, variable(node))[:1] == lengths(flow, name)[:1]
    ]
    # A loop's counter is the only name without a declaration.
    in_step = all(
        isinstance(i, Range) or (isinstance(i, Name) and i.name not in flow.types) for i in indices
    )
    calls = (node.name for node in reaching if isinstance(node, Call))
    return not in_step or any(call.startswith(("sort_", "reverse")) for call in calls)


def observed_name(flow: Flow, anchor: Anchor) -> str:
    """Return y for a variable such as log_lik, whose element n is computed from ``y[n]``."""
    name, axes = anchor.name, len(anchor.axes)
    if name in fixed_names(flow) or anchor.axes != tuple(range(axes)):
        return name
    program = flow.program

    def place(found: Selection | None) -> list[str] | None:
        if found is None or found.indices is None:
            return None
        return [compact(program, index) for index in found.indices]

    for statement in walk(*program.statements("transformed parameters"), program.blocks["model"]):
        if isinstance(statement, Assignment) and variable(statement.target) == name:
            where, value = place(selection(flow, statement.target)), statement.value
        elif isinstance(statement, Declaration) and statement.name == name and statement.value:
            where, value = [], statement.value
        else:
            continue
        parts = [selection(flow, n) for n in walk(value)] if where else aligned(flow, value)
        for found in parts:
            if not found or not is_observed(flow, found) or where is None:
                continue
            shape = lengths(flow, found.root.name)
            if place(found) == where[: len(shape)] and shape == lengths(flow, name)[:axes]:
                return found.root.name
    return name
