"""The little that row weights need to know of an expression's shape.

A **rank** is a number of dimensions: 0 for a scalar, 1 for a vector, 2 for a matrix or an array of
vectors. None means that it cannot be told from the text.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from standfast.model.dataflow import Flow
from standfast.model.distributions import split_density
from standfast.model.syntax import (
    BLOCKS,
    Call,
    Collection,
    Declaration,
    Index,
    Literal,
    Name,
    Node,
    Operation,
    Range,
    Type,
    unwrap,
    walk,
)

_ELEMENTWISE = {
    *("abs", "exp", "expm1", "log", "log10", "log2", "log1p", "log1m", "log1p_exp", "log1m_exp"),
    *("sqrt", "cbrt", "square", "pow", "inv", "inv_sqrt", "inv_square", "lgamma", "lmultiply"),
    *("logit", "inv_logit", "log_inv_logit", "log1m_inv_logit", "inv_cloglog", "fmin", "fmax"),
    *("Phi", "Phi_approx", "inv_Phi", "erf", "erfc", "sin", "cos", "tanh", "asinh", "atanh"),
    *("lbeta", "lchoose", "log_diff_exp", "to_int"),
}
_SCALAR = {
    *("sum", "mean", "sd", "variance", "min", "max", "prod", "dot_product", "dot_self"),
    *("size", "rows", "cols", "num_elements", "pi", "e", "log_mix", "log_determinant"),
}
_FLATTENING = {"to_vector", "to_row_vector", "to_array_1d"}
# These take a run of elements from their first argument.
_PICKING = {"segment", "head", "tail", "col", "row", "sub_col", "sub_row"}
_SQUARE = {"cov_matrix", "corr_matrix", "cholesky_factor_corr", "cholesky_factor_cov"}


@dataclass(frozen=True, eq=False)
class Selection:
    """An expression that only picks from one variable, such as ``y[2:N]`` or ``to_vector(Y)``.

    `indices` has one entry for each leading dimension that is indexed. It is None where the
    picking takes more than plain indices.
    """

    node: Node
    root: Name
    indices: tuple[Node, ...] | None


def extents(declared: Type) -> tuple[Node, ...]:
    """Return the expression for the length of each dimension."""
    repeats = 2 if declared.base in _SQUARE and len(declared.sizes) == 1 else 1
    return declared.dims + declared.sizes * repeats


def lengths(flow: Flow, name: str | None) -> list[str]:
    """Return a variable's extents as text, by which two variables are seen to match."""
    sizes = extents(flow.types[name]) if name in flow.types else ()
    return ["".join(flow.program.source(size).split()) for size in sizes]


def inner_rank(declared: Type) -> int:
    """Return 0 for a type made of scalars, 1 of vectors and 2 of matrices."""
    if declared.base in ("int", "real", "complex"):
        return 0
    return 2 if declared.base in _SQUARE or declared.base.endswith("matrix") else 1


def rank(flow: Flow, node: Node) -> int | None:
    match node := unwrap(node):
        case Literal():
            return 0
        case Range():
            return 1
        case Name() if node.name in flow.types:
            ranks = _declared_ranks(flow)[node.name]
            return min(ranks) if len(ranks) == 1 else None
        case Name():
            return 0 if all(isinstance(v, Range) for v in flow.values.get(node.name, ())) else None
        case Index():
            base = rank(flow, node.base)
            return None if base is None else base - sum(not rank(flow, i) for i in node.indices)
        case Collection():
            item = rank(flow, node.items[0]) if node.items else 0
            return None if item is None else item + 1
        case Operation():
            return _rank_of_operation(flow, node)
        case Call():
            return _rank_of_call(flow, node)
    return None


@lru_cache(maxsize=8)
def _declared_ranks(flow: Flow) -> dict[str, set[int]]:
    """Locals of different scopes may share a name."""
    ranks = defaultdict(set)
    blocks = (b for name, b in flow.program.blocks.items() if name in BLOCKS[1:-1])
    for node in walk(*blocks):
        if isinstance(node, Declaration):
            ranks[node.name].add(len(node.type.dims) + inner_rank(node.type))
    return ranks


def _largest(ranks: list[int | None]) -> int | None:
    known = [r for r in ranks if r is not None]
    return max(known) if any(known) or len(known) == len(ranks) else None


def _rank_of_operation(flow: Flow, node: Operation) -> int | None:
    ranks = [rank(flow, operand) for operand in node.operands]
    if node.operator not in ("*", "/", "\\"):
        return _largest(ranks)
    if None in ranks or ranks == [1, 1]:
        return None
    return _largest(ranks) if 0 in ranks else min(ranks[0] or 0, ranks[1] or 0)


def _rank_of_call(flow: Flow, node: Call) -> int | None:
    returned = [f.returns for f in flow.program.functions if f.name == node.name]
    if returned:
        ranks = {len(declared.dims) + inner_rank(declared) for declared in returned}
        return ranks.pop() if len(ranks) == 1 else None
    if node.name in _SCALAR or split_density(node.name):
        return 0
    if node.name == "log_sum_exp" and len(node.arguments) == 1:
        return 0
    if node.name in (*_ELEMENTWISE, "log_sum_exp"):
        return _largest([rank(flow, argument) for argument in node.arguments])
    if node.name in ("segment", "head", "tail", "reverse", "append_array"):
        return rank(flow, node.arguments[0])
    makes_vector = node.name.startswith(("sort_", "linspaced_", "rep_vector", "rep_row_vector"))
    return 1 if makes_vector or node.name in (*_FLATTENING, *_PICKING) else None


def selection(flow: Flow, node: Node) -> Selection | None:
    """Return the expression as a `Selection`, if it is one."""
    node = unwrap(node)
    if isinstance(node, Name):
        return Selection(node, node, ()) if node.name in flow.types else None
    if isinstance(node, Index):
        base = node.base
    elif isinstance(node, Operation) and node.operator == "'":
        base = node.operands[0]
    elif isinstance(node, Call) and node.name in (*_FLATTENING, *_PICKING):
        base = node.arguments[0]
    else:
        return None
    if not (inner := selection(flow, base)):
        return None
    indices = inner.indices
    if isinstance(node, Index):
        plain = indices is not None and not any(rank(flow, index) for index in indices)
        indices = (*(indices or ()), *node.indices) if plain else None
    elif rank(flow, base) != 1 or getattr(node, "name", "") in _PICKING:
        indices = None
    return Selection(node, inner.root, indices)


def aligned(flow: Flow, node: Node) -> Iterator[Selection]:
    """Yield the selections whose element i goes into element i of `node`, and into no other."""
    node = unwrap(node)
    if found := selection(flow, node):
        yield found
        return
    parts: tuple[Node, ...] = ()
    if isinstance(node, Operation):
        products = node.operator in ("*", "/", "\\")
        if not products or 0 in (rank(flow, operand) for operand in node.operands):
            parts = node.operands
    elif isinstance(node, Call) and (
        node.name in _ELEMENTWISE
        or (node.name in _FLATTENING and rank(flow, node.arguments[0]) == 1)
    ):
        parts = node.arguments
    whole = rank(flow, node)
    for part in parts:
        if whole is None or rank(flow, part) in (whole, None):
            yield from aligned(flow, part)
