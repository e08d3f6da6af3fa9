"""Whether a program's likelihood is a sum over rows, and whether a weight of 0 drops one."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from standfast.model.dataflow import Flow, trace
from standfast.model.distributions import signature
from standfast.model.parser import parse
from standfast.model.rows_anchors import Anchor, NoRows, fixed_names, loops, observed_name
from standfast.model.rows_pieces import Piece, outside, pieces_of
from standfast.model.rows_shapes import extents, lengths, rank, selection
from standfast.model.syntax import (
    Assignment,
    Call,
    Declaration,
    For,
    Index,
    Node,
    Operation,
    Tilde,
    names,
    variable,
    walk,
)
from standfast.model.terms import Term, find_terms
from standfast.model.tokens import scan


@dataclass(frozen=True)
class Outcome:
    """A variable whose rows have weights, and the dimensions that number them."""

    name: str
    axes: tuple[int, ...]
    is_count: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """Each piece with its outcome. `remarks` are (line, what a weight of 0 leaves in place)."""

    flow: Flow
    pieces: dict[Piece, Outcome]
    remarks: tuple[tuple[int, str], ...]

    @property
    def outcomes(self) -> list[Outcome]:
        return list(dict.fromkeys(self.pieces.values()))

    @property
    def imputed(self) -> set[str]:
        """The parameters that are copied into an outcome, to stand for its missing values."""
        laws = (law for piece in self.pieces for law in piece.term.densities)
        pending = [v for law in laws for v in self.flow.values.get(variable(law.outcome) or "", ())]
        copied = set()
        while pending:
            node = pending.pop()
            if isinstance(node, Call) and node.name.startswith("append_"):
                pending += node.arguments
            elif found := selection(self.flow, node):
                copied.add(found.root.name)
        return copied & self.flow.parameters.keys()


@lru_cache(maxsize=8)
def plan_rows(code: str) -> Plan:
    """Return the rows of a program, or raise `NoRows`."""
    program = parse(_normalised(code))
    flow, terms = trace(program), find_terms(program)
    if not any(term.role == "likelihood" for term in terms):
        raise NoRows(None, "the program has no likelihood: no outcome depends on the data")
    candidates = [t for t in terms if t.role not in ("prior", "layer") and not _jacobian(t, terms)]
    pieces = _with_outcomes(flow, list(pieces_of(flow, candidates)))
    _check_support(flow, pieces)
    placed = {piece.term for piece in pieces}
    for term in terms:
        if term.role != "constant" and term not in placed and _counts_rows(flow, term, pieces):
            raise outside(flow, term, "belongs to the likelihood but to none of its rows")
    return Plan(flow, pieces, _remarks(flow, pieces))


def _normalised(code: str) -> str:
    """Drop comments, so that text can be moved, and keep the constants that _lupdf leaves out."""
    pieces, end, line = [], 0, 1
    for token in scan(code):
        gap = "\n" * (token.line - line) or " " * (token.start > end)
        pieces += [gap, re.sub(r"_lu(p[dm]f)$", r"_l\1", token.text)]
        end, line = token.end, token.line
    return "".join(pieces)


def _jacobian(term: Term, terms: tuple[Term, ...]) -> bool:
    """Whether a formula in a loop goes with a prior in that loop, and not with a row."""
    if term.role != "unknown" or not loops(term):
        return False
    priors = [t for t in terms if t.role in ("prior", "layer") and loops(term)[-1] in t.around]
    return bool(names(term.node) & {variable(d.outcome) for t in priors for d in t.densities})


def _with_outcomes(flow: Flow, pieces: list[Piece]) -> dict[Piece, Outcome]:
    """Give all pieces of one variable the same rows: the coarsest that any of them needs."""
    formulas = [p for p in pieces if p.kind == "formula" and p.setup is not None]
    leading = [p for p in pieces if p.term.role == "likelihood" and p.kind != "count"]
    # Formulas for parts of one density, such as y .* eta and exp(eta), share their rows.
    leader = max(leading, key=lambda p: (p.kind, p.anchor.name in fixed_names(flow)), default=None)
    varying = [p for p in formulas if p.term.role == "likelihood"]
    for piece in varying:
        if leader is None or piece.anchor.name == leader.anchor.name:
            continue
        if piece.anchor.selection.indices != () or leader.anchor.selection.indices != ():
            raise outside(flow, piece.term, "cannot be matched to the rows of the other terms")
        pieces[pieces.index(piece)] = replace(piece, anchor=leader.anchor)
    name = {piece: observed_name(flow, piece.anchor) for piece in pieces}
    for piece in (p for p in leading if p.kind == "formula" and p.setup is None):
        # Another loop over the same rows would split each of them in two.
        own, first = name[piece], observed_name(flow, (leader or piece).anchor)
        if own != first and lengths(flow, own)[:1] == lengths(flow, first)[:1]:
            raise outside(flow, piece.term, "cannot be matched to the rows of the other terms")
    axes: dict[str, set[int]] = {}
    for piece in pieces:
        if piece.term.role != "constant":
            axes[name[piece]] = axes.get(name[piece], set(piece.anchor.axes)) & set(
                piece.anchor.axes
            )
    outcomes = {}
    for piece in (piece for piece in pieces if name[piece] in axes):
        kept = tuple(sorted(axes[name[piece]]))
        if not _can_coarsen(piece.anchor, kept):
            if piece.term.role == "constant":
                continue
            raise outside(flow, piece.term, f"and other terms divide {name[piece]} differently")
        if not kept and rank(flow, piece.anchor.selection.root) and len(axes) == 1:
            raise outside(flow, piece.term, f"makes all of {name[piece]} one joint observation")
        outcomes[piece] = Outcome(name[piece], kept, piece.kind == "count")
    return outcomes


def _can_coarsen(anchor: Anchor, axes: tuple[int, ...]) -> bool:
    return axes == anchor.axes or (
        anchor.selection.indices is not None and set(axes) <= set(anchor.axes)
    )


def _check_support(flow: Flow, pieces: dict[Piece, Outcome]) -> None:
    """A row that limits where the parameters can be keeps doing so at any weight."""
    fault = "has a support that depends on parameters, and a weight does not move that"
    for term in {piece.term: None for piece in pieces}:
        for law in term.densities:
            kinds = signature(flow.program, law.distribution, len(law.arguments))
            pairs = zip(law.arguments, kinds, strict=True)
            ends = [node for node, argument in pairs if argument.kind in ("lower", "upper")]
            if isinstance(law.node, Tilde) and law.node.truncation:
                ends += filter(None, (law.node.truncation.lower, law.node.truncation.upper))
            if flow.varies(*ends):
                raise outside(flow, term, fault)
    observed = {outcome.name for outcome in pieces.values()}
    for name, declaration in flow.parameters.items():
        for node in flow.expressions(declaration.type.lower, declaration.type.upper):
            extreme = isinstance(node, Call) and node.name in ("min", "max")
            if extreme and (found := flow.sources(node) & observed):
                raise NoRows(
                    flow.program.line(declaration),
                    f"a bound of {name} is set by {min(found)}, so it would outlast its row",
                )


def _counts_rows(flow: Flow, term: Term, pieces: dict[Piece, Outcome]) -> bool:
    """Whether a term outside the rows, such as ``-N * log(sigma)``, is a part of their density."""
    if term.densities:
        return False
    observed = {outcome.name for outcome in pieces.values()}
    sizes = {
        length for name in observed for length in flow.sources(*extents(flow.types[name]))
    } | observed
    reaching = list(flow.expressions(term.node))
    read = flow.sources(term.node) | names(*(n for n in reaching if _is_size(n)))
    if term.role == "unknown":
        read |= names(*(loop.over for loop in loops(term) if isinstance(loop, For)))
    shared = flow.sources(term.node) & flow.parameters.keys()
    for piece in pieces:
        # A formula, or a density of a residual, leaves its normaliser to another statement.
        partial = [piece.term.node] if piece.kind == "formula" else []
        partial += [law.outcome for law in piece.term.densities]
        if term.role == "unknown" and shared & flow.sources(*partial):
            return True
    likelihood = flow.sources(*(piece.term.node for piece in pieces))
    return bool(read & sizes and shared & likelihood)


def _is_size(node: object) -> bool:
    return isinstance(node, Call) and node.name in ("size", "rows", "num_elements")


def _remarks(flow: Flow, pieces: dict[Piece, Outcome]) -> tuple[tuple[int, str], ...]:
    """Name each outcome that is also a predictor, as in a time series."""
    remarks: dict[str, int] = {}
    for piece, outcome in pieces.items():
        term = piece.term
        roots = {outcome.name}
        if outcome.name not in flow.data and len(data := _source_data(flow, outcome.name)) == 1:
            roots |= data
        laws = [law for law in term.densities if roots & flow.sources(law.outcome)]
        # Within a row that is a vector, one element may predict the next.
        is_scalar = len(outcome.axes) == len(extents(flow.types[outcome.name]))
        arguments = [argument for law in laws for argument in law.arguments if is_scalar]
        lagged = any(
            isinstance(node, Index)
            and variable(node) in roots
            and node is not piece.anchor.selection.node
            and any(_is_offset(i) for axis, i in enumerate(node.indices) if axis in outcome.axes)
            for node in flow.expressions(term.node)
        )
        if lagged or roots & flow.sources(*arguments) or _is_filter(flow, term, roots):
            remarks.setdefault(outcome.name, flow.program.line(term.node))
    return tuple(
        (line, f"{name} also predicts other rows, and still does when its own term is dropped")
        for name, line in remarks.items()
    )


def _is_offset(index: Node) -> bool:
    return any(isinstance(n, Operation) and n.operator in ("+", "-") for n in walk(index))


def _is_filter(flow: Flow, term: Term, outcomes: set[str]) -> bool:
    """Whether a variable carries earlier rows from one pass of the loop into the next."""
    inside = {s.name for s in walk(*loops(term)) if isinstance(s, Declaration)}
    carried = flow.sources(term.node) - inside
    writes = [s for s in walk(*loops(term)) if isinstance(s, Assignment)]
    # A recursion in a loop of its own, inside the row's, runs within that row.
    inner = [s for s in walk(*loops(term)) if isinstance(s, For) and s not in term.around]
    for write in set(writes).difference(walk(*inner)):
        if variable(write.target) not in carried:
            continue
        read = flow.sources(write.value)
        resets = [
            w for w in writes if w.operator == "=" and variable(w.target) == variable(write.target)
        ]
        if read & outcomes and (variable(write.target) in read or not resets):
            return True
    return False


def _source_data(flow: Flow, name: str) -> set[str]:
    found = flow.data_in(*flow.values.get(name, ()))
    return {name for name in found if not flow.data[name].type.is_scalar}
