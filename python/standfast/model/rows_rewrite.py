"""Two copies of a program with a weight on each row.

In the copy that **scores**, the weights are trailing parameters, so one gradient holds every row's
log-likelihood. In the copy that **drops**, they are data, and a row of weight 0 is not evaluated.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from standfast.arrays import Array
from standfast.model import edits
from standfast.model.edits import Edit
from standfast.model.rows_densities import EACH, HELPERS, LENGTH
from standfast.model.rows_pieces import Piece
from standfast.model.rows_plan import Outcome, Plan
from standfast.model.rows_shapes import extents, inner_rank, rank
from standfast.model.syntax import Assignment, Declaration, Node, Tilde

# Added to every row's term. Raising it by 1 shows which rows the program reaches.
MARK = "sf_row_mark"


def weight_name(outcome: Outcome) -> str:
    return f"sf_row_w_{outcome.name}"


def kept_name(outcome: Outcome) -> str:
    return f"sf_row_kept_{outcome.name}"


def dropping_data(outcome: Outcome, weights: Array) -> dict[str, Any]:
    """Return the data that `dropping_code` adds for an outcome, from its weights of 0 and 1."""
    kept = np.flatnonzero(weights) + 1
    name = kept_name(outcome)
    return {weight_name(outcome): weights, f"sf_row_k_{outcome.name}": len(kept), name: kept}


def scoring_code(plan: Plan) -> str:
    source, program = plan.flow.program.source, plan.flow.program
    declarations = [f"real {MARK};"]
    for outcome in plan.outcomes:
        lengths = [source(extent) for extent in extents(plan.flow.types[outcome.name])]
        sizes = [outcome.name] if outcome.is_count else [lengths[axis] for axis in outcome.axes]
        declarations.append(_declaration(plan, outcome, sizes))
    changes = [edits.append(program, "parameters", " ".join(declarations))]
    if derived := program.blocks.get("generated quantities"):
        changes.append(edits.replace(derived, "{ }"))
    return _rewritten(plan, changes, dropping=False)


def dropping_code(plan: Plan, shapes: dict[Outcome, tuple[int, ...]]) -> str:
    declarations = [_declaration(plan, o, [str(n) for n in shapes[o]]) for o in plan.outcomes]
    for outcome in plan.outcomes:
        length = f"sf_row_k_{outcome.name}"
        declarations.append(f"int {length}; array[{length}] int {kept_name(outcome)};")
    changes = [edits.append(plan.flow.program, "data", " ".join(declarations))]
    return _rewritten(plan, changes, dropping=True)


def _declaration(plan: Plan, outcome: Outcome, sizes: Sequence[str]) -> str:
    """Weights on single elements mirror the variable's type, so its selections apply to them."""
    declared, base = plan.flow.types[outcome.name], "real"
    if len(sizes) == len(extents(declared)) and (inner := inner_rank(declared)):
        kind = (
            "matrix" if inner == 2 else "row_vector" if declared.base == "row_vector" else "vector"
        )
        base, sizes = f"{kind}[{', '.join(sizes[-inner:])}]", sizes[:-inner]
    array = f"array[{', '.join(sizes)}] " if sizes else ""
    return f"{array}{base} {weight_name(outcome)};"


def _rewritten(plan: Plan, changes: list[Edit], dropping: bool) -> str:
    program = plan.flow.program
    statements: dict[Node, list[Piece]] = {}
    for piece in plan.pieces:
        statements.setdefault(piece.term.statement, []).append(piece)
    body: list[Edit] = []
    for statement in sorted(statements, key=lambda statement: statement.start):
        sink = "target"
        if isinstance(statement, Assignment):
            sink = program.source(statement.target)
        elif isinstance(statement, Declaration):
            sink = statement.name
        pieces = statements[statement]
        # On one line, so that Stan's messages keep the user's line numbers.
        text = " ".join(" ".join(_added(plan, p, sink, dropping) for p in pieces).split("\n"))
        if isinstance(statement, Tilde):
            body.append(edits.replace(statement, f"{{ {text} }}"))
            continue
        zeros = {edits.replace(piece.term.node, "0") for piece in pieces}
        text = f"{edits.apply(program.text, zeros, statement)} {text}"
        scoped = text if isinstance(statement, Declaration) else f"{{ {text} }}"
        body.append(edits.replace(statement, scoped))
    helpers = edits.append(program, "functions", HELPERS)
    return edits.apply(program.text, [helpers, *changes, *body])


def _added(plan: Plan, piece: Piece, sink: str, dropping: bool) -> str:
    def add(weight: str) -> str:
        if dropping:
            return f"if ({weight} > 0) {sink} += {piece.value};"
        return f"{sink} += {weight} * ({piece.value} + {MARK});"

    outcome, (weights, count) = plan.pieces[piece], _weights(plan, piece)
    if piece.setup is None:
        return add(weights)
    if count:
        opening, weight = f"int {LENGTH} = {count};", weights
    else:
        opening = f"int {LENGTH} = num_elements({weights}); "
        opening += f"vector[{LENGTH}] sf_row_w = to_vector({weights});"
        weight = f"sf_row_w[{EACH}]"
    loop = f"for ({EACH} in 1:{LENGTH}) {{ {add(weight)} }}"
    if piece.vector and not dropping and not count:
        loop = f"{sink} += dot_product(sf_row_w, {piece.vector}) + {MARK} * sum(sf_row_w);"
    if dropping and piece.gathers and weights == weight_name(outcome) and len(outcome.axes) == 1:
        # One vectorised call on the rows that are kept is many times as fast as the loop.
        kept = kept_name(outcome)
        loop = f"if (size({kept}) > 0) {sink} += {piece.value.replace(EACH + ']', kept + ']')};"
    return f"{{ {opening} {piece.setup} {loop} }}"


def _weights(plan: Plan, piece: Piece) -> tuple[str, str]:
    """Return the piece's weights, and the number of its elements if they all share one weight."""
    flow, outcome, found = plan.flow, plan.pieces[piece], piece.anchor.selection
    source, name = flow.program.source, weight_name(outcome)
    if outcome.is_count:
        return name, ""
    if len(outcome.axes) == rank(flow, found.root):
        return edits.apply(flow.program.text, [edits.replace(found.root, name)], found.node), ""
    given = found.indices or ()
    indices = [source(given[axis]) if axis < len(given) else ":" for axis in outcome.axes]
    several = any(axis >= len(given) or rank(flow, given[axis]) for axis in outcome.axes)
    weights = f"{name}[{', '.join(indices)}]" if set(indices) - {":"} else name
    return weights, "" if several else f"size({source(found.node)})"
