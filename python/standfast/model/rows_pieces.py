"""The likelihood as pieces, each of which belongs to known rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from standfast.model import rows_densities
from standfast.model.dataflow import Flow
from standfast.model.rows_anchors import (
    Anchor,
    NoRows,
    borrowed_anchor,
    is_observed,
    is_sized,
    loops,
    mentioned_anchor,
    own_anchor,
)
from standfast.model.rows_densities import EACH, LENGTH
from standfast.model.rows_shapes import Selection, aligned, lengths, rank, selection
from standfast.model.syntax import Call, Name, Node, Operation, Tilde, unwrap, variable, walk
from standfast.model.terms import Density, Term, compact, density_of


@dataclass(frozen=True, eq=False)
class Piece:
    """`value` is Stan text for one row's share of a term.

    A piece of a vectorised term has a `setup`, which runs once before `value` is taken at each
    `EACH`. `kind` is density, formula (written by hand) or count (rows that are all alike).
    Where `gathers`, `EACH` may also be an array, and `value` is then the sum of those rows.
    `vector`, where there is one, is all the values at once.
    """

    term: Term
    anchor: Anchor
    value: str
    setup: str | None = None
    kind: str = "density"
    gathers: bool = False
    vector: str | None = None


def pieces_of(flow: Flow, terms: list[Term]) -> Iterator[Piece]:
    """Yield the pieces of the terms. A term of the likelihood that has no row raises `NoRows`."""
    anchors: dict[Term, Anchor] = {}
    waiting = []
    for term in terms:
        if term.is_call:
            if term.role == "likelihood":
                raise outside(flow, term, "adds to the target from inside a function")
        elif loops(term) and not _is_vectorised(flow, term):
            if anchor := own_anchor(flow, term):
                anchors[term] = anchor
            else:
                waiting.append(term)
        elif term.role != "unknown":
            try:
                found = list(_expand(flow, term, term.node, f"{term.sign}", terms))
            except NoRows:
                if term.role == "likelihood":
                    raise
                continue
            if found and loops(term):
                anchors[term] = found[0].anchor
            yield from found
    whole = [term for term in anchors if not _is_vectorised(flow, term)]
    # The likelihood goes first, so that what stands beside it finds a row to join.
    for term in sorted(waiting, key=lambda term: term.role != "likelihood"):
        anchor = borrowed_anchor(flow, term, anchors)
        if term.role == "likelihood" and not (anchor := anchor or mentioned_anchor(flow, term)):
            raise outside(flow, term)
        if anchor:
            anchors[term] = anchor
            whole.append(term)
    for term in whole:
        density = term.density
        text = rows_densities.whole(flow, density) if density else flow.program.source(term.node)
        text = f"sum({text})" if not density and rank(flow, term.node) else text
        kind = "density" if term.densities else "formula"
        yield Piece(term, anchors[term], f"{term.sign} * ({text})", kind=kind)


def outside(flow: Flow, term: Term, fault: str = "is not a sum over rows of the data") -> NoRows:
    text = compact(flow.program, term.node).rstrip(";")
    text = text if len(text) <= 60 else text[:59] + "…"
    return NoRows(flow.program.line(term.node), f"{text} {fault}")


def _is_vectorised(flow: Flow, term: Term) -> bool:
    density = term.density
    if not density or rows_densities.definition(flow, density):
        return False
    return _elements(flow, density) is not None


def _elements(flow: Flow, density: Density) -> Anchor | None:
    """Return the rows of a density whose outcome has several."""
    inner = rows_densities.row_rank(flow, density)
    if inner is None:
        return None
    found = _best(flow, density.outcome, inner + 1)
    if found is None or (inner and found.indices is None):
        return None
    return Anchor(found, tuple(range((rank(flow, found.root) or 0) - inner)))


def _best(flow: Flow, node: Node, dimensions: int) -> Selection | None:
    """Return the selection that names the elements of an expression, data before all else."""
    usable = [
        found
        for found in aligned(flow, node)
        if rank(flow, found.node) == dimensions
        and found.root.name not in flow.parameters
        and is_sized(flow, found.root.name)
    ]
    return max(usable, key=lambda found: is_observed(flow, found), default=None)


def _expand(flow: Flow, term: Term, node: Node, factor: str, terms: list[Term]) -> Iterator[Piece]:
    """Take `factor` times `node` apart, through sums and scalar multiples."""
    node, source = unwrap(node), flow.program.source
    if density := density_of(node):
        yield _density_piece(flow, term, density, factor, terms)
    elif rank(flow, node) == 1:
        yield _formula_piece(flow, term, [node], factor)
    elif isinstance(node, Call) and node.name in ("sum", "dot_product", "dot_self"):
        copies = 2 if node.name == "dot_self" else 1
        yield _formula_piece(flow, term, list(node.arguments) * copies, factor)
    elif isinstance(node, Call) and (mixed := _mixture_piece(flow, term, node, factor)):
        yield mixed
    elif isinstance(node, Call) and node.name.startswith("reduce_sum"):
        yield _reduced_piece(flow, term, node, factor)
    elif isinstance(node, Operation) and node.operator in ("+", "-"):
        *first, last = node.operands
        signed = f"-1 * {factor}" if node.operator == "-" else factor
        for part, scale in (*((part, factor) for part in first), (last, signed)):
            try:
                yield from _expand(flow, term, part, scale, terms)
            except NoRows:
                if flow.varies(part):
                    raise
    elif isinstance(node, Operation) and node.operator in ("*", "/"):
        left, right = node.operands
        if node.operator == "*" and not _is_multiplier(flow, right):
            left, right = right, left
        if not _is_multiplier(flow, right):
            raise outside(flow, term)
        if counted := _counted_piece(flow, term, left, right, factor):
            yield counted
            return
        scale = f"1.0 * {factor} {node.operator} ({source(right)})"
        yield from _expand(flow, term, left, scale, terms)
    elif _is_written_out(term) and (anchor := own_anchor(flow, term)):
        yield Piece(term, anchor, f"{factor} * ({source(node)})")
    else:
        raise outside(flow, term)


def _is_written_out(term: Term) -> bool:
    """Whether the term holds its densities, and does not gather them as a forward pass does."""
    return all(term.node.start <= law.node.start < term.node.end for law in term.densities)


def _is_multiplier(flow: Flow, node: Node) -> bool:
    """Whether it is a scalar that holds no density and no rows of data."""
    reaching = list(flow.expressions(node))
    rows = any(not flow.data[name].type.is_scalar for name in flow.data_in(node))
    return rank(flow, node) == 0 and not rows and not any(map(density_of, reaching))


def _density_piece(flow: Flow, term: Term, law: Density, factor: str, terms: list[Term]) -> Piece:
    anchor = _elements(flow, law)
    if law.suffix.endswith("cdf") and factor.count("-1") % 2:
        # A tail that is subtracted normalises the rows of its density.
        laws = [t.density for t in terms if t.density and not t.density.suffix.endswith("cdf")]
        alike = [d for d in laws if _parameters(flow, d) == _parameters(flow, law)]
        nearest = min(alike, key=lambda d: abs(d.node.start - law.node.start), default=None)
        if nearest is None:
            raise outside(flow, term)
        anchor = _elements(flow, nearest)
        if anchor and not any(rank(flow, part) != 0 for part in (law.outcome, *law.arguments)):
            raise outside(flow, term)
        single = _single(flow, term, nearest)
    else:
        single = _single(flow, term, law)
    if anchor:
        setup, value = rows_densities.each(flow, law)
        is_truncated = isinstance(law.node, Tilde) and law.node.truncation
        is_flat = all(rank(flow, part) != 2 for part in (law.outcome, *law.arguments))
        is_flat |= law.distribution.endswith("_glm") and "categorical" not in law.distribution
        gathers = is_flat and not is_truncated and not rows_densities.definition(flow, law)
        vector = rows_densities.on_vectors(flow, law) if gathers else None
        vector = f"{factor} * ({vector})" if vector and factor != "1" else vector
        return Piece(term, anchor, f"{factor} * ({value})", setup, "density", gathers, vector)
    if single is None:
        raise outside(flow, term)
    return Piece(term, single, f"{factor} * ({rows_densities.whole(flow, law)})")


def _single(flow: Flow, term: Term, law: Density) -> Anchor | None:
    """Return the row of a density that is one observation, outside any loop."""
    plain = replace(term, densities=(replace(law, suffix="~"),))
    return own_anchor(flow, plain)


def _parameters(flow: Flow, law: Density) -> tuple[str, ...]:
    return (law.distribution, *(compact(flow.program, argument) for argument in law.arguments))


def _formula_piece(flow: Flow, term: Term, vectors: list[Node], factor: str) -> Piece:
    """Return the piece for the sum over i of the product of the vectors' elements i."""
    options = [found for vector in vectors if (found := _best(flow, vector, 1))]
    found = max(options, key=lambda found: is_observed(flow, found), default=None)
    if found is None:
        raise outside(flow, term)
    # A covariance or a filter that mixes the rows shows as a second, unaligned use of the outcome.
    uses = [n for n in walk(*vectors) if isinstance(n, Name) and n.name == found.root.name]
    if not set(uses) <= {use.root for vector in vectors for use in aligned(flow, vector)}:
        raise outside(flow, term)
    product = " .* ".join(f"to_vector({flow.program.source(vector)})" for vector in vectors)
    anchor = Anchor(found, tuple(range(rank(flow, found.root) or 0)))
    setup = f"vector[{LENGTH}] sf_row_a = {product};"
    kind = "density" if term.densities else "formula"
    return Piece(term, anchor, f"{factor} * sf_row_a[{EACH}]", setup, kind)


def _mixture_piece(flow: Flow, term: Term, call: Call, factor: str) -> Piece | None:
    """``log_mix(theta, terms)`` on an array of vectors has a row for each vector."""
    found = _best(flow, call.arguments[-1], 2) if call.name == "log_mix" else None
    if found is None or found.indices != ():
        return None
    shares, terms = map(flow.program.source, call.arguments)
    return Piece(term, Anchor(found, (0,)), f"{factor} * log_mix({shares}, ({terms})[{EACH}])", "")


def _counted_piece(flow: Flow, term: Term, tail: Node, count: Node, factor: str) -> Piece | None:
    """``N_censored * normal_lccdf(U | ...)`` is that many rows, all censored at one place."""
    law, found = density_of(unwrap(tail)), selection(flow, count)
    if not (law and found and law.suffix.endswith("cdf") and rank(flow, law.outcome) == 0):
        return None
    if flow.types[found.root.name].base != "int" or found.indices or not is_observed(flow, found):
        return None
    if factor != "1" or flow.program.source(count).startswith("-"):
        return None
    setup = f"real sf_row_a = {flow.program.source(tail)};"
    return Piece(term, Anchor(found, (0,)), "sf_row_a", setup, "count")


def _reduced_piece(flow: Flow, term: Term, call: Call, factor: str) -> Piece:
    """By the contract of reduce_sum, a slice of one element gives that element's term."""
    name, sliced, _, *shared = (flow.program.source(argument) for argument in call.arguments)
    found = selection(flow, call.arguments[1])
    if found is None or found.indices != () or not is_observed(flow, found):
        raise outside(flow, term, "is not sliced over a whole array of data")
    bar = " |" if name.endswith(("_lpdf", "_lpmf")) else ","
    rest = ", ".join([EACH, EACH, *shared])
    value = f"{factor} * {name}({sliced}[{EACH}:{EACH}]{bar} {rest})"
    return Piece(term, Anchor(_reduced_outcome(flow, call) or found, (0,)), value, "")


def _reduced_outcome(flow: Flow, call: Call) -> Selection | None:
    """brms slices a sequence, and hands the outcome over whole. Name the rows after that."""
    function = next(f for f in flow.program.functions if f.name == variable(call.arguments[0]))
    given = dict(zip((a.name for a in function.arguments[3:]), call.arguments[3:], strict=True))

    def length(found: Selection | None) -> list[str]:
        return lengths(flow, found.root.name)[:1] if found and found.indices == () else []

    for law in filter(None, map(density_of, walk(function.body))):
        if outcome := given.get(variable(law.outcome) or ""):
            found = selection(flow, outcome)
            if length(found) == length(selection(flow, call.arguments[1])):
                return found
    return None
