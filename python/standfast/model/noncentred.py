"""Non-centred transforms: ``theta = location + scale * z`` with a standard prior on z."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from standfast.model.calls import bindings
from standfast.model.dataflow import RESHAPING, Flow
from standfast.model.distributions import density_of, signature
from standfast.model.rows_shapes import lengths
from standfast.model.syntax import (
    Call,
    Index,
    Jump,
    Literal,
    Name,
    Node,
    Operation,
    Type,
    number,
    unwrap,
    walk,
)

_PRODUCTS = ("diag_pre_multiply", "diag_post_multiply")
_LINEAR = {*"+-('", "sum", "mean", "cumulative_sum", "append_row", *RESHAPING}
_LINKS = ("exp", "inv_logit", "Phi", "Phi_approx", "tanh")


class Transform(NamedTuple):
    """The value of the variable `name` is the sum of `locations`, plus `scales` times z."""

    name: str
    locations: list[Node]
    scales: list[Node]


def bare(node: Node) -> str | None:
    """Return the variable that is indexed, transposed or reshaped, if the node does no more."""
    while not isinstance(node, Name):
        if isinstance(node, Index):
            node = node.base
        elif isinstance(node, Operation) and node.operator in ("(", "'"):
            node = node.operands[0]
        elif isinstance(node, Call) and node.name in (*RESHAPING, "transpose") and node.arguments:
            node = node.arguments[0]
        else:
            return None
    return node.name


def _flatten(node: Node, operators: tuple[str, ...]) -> list[Node]:
    parts, pending = list[Node](), [node]
    while pending:
        node = unwrap(pending.pop())
        if isinstance(node, Operation) and node.operator in (*operators, "'"):
            pending.extend(reversed(node.operands))
        elif isinstance(node, Call) and node.name in (*operators, "transpose"):
            pending.extend(reversed(node.arguments))
        elif isinstance(node, Call) and node.name == "fma":
            # As a summand, fma(a, b, c) stands for the product a * b.
            parts += [node] * ("+" in operators)
            pending.extend(node.arguments[2:] if "+" in operators else node.arguments[1::-1])
        else:
            parts.append(node)
    return parts


def _factors(node: Node) -> list[Node]:
    return _flatten(node, ("*", ".*", "/", "./", *_PRODUCTS))


def is_unconstrained(declared: Type) -> bool:
    plain = declared.base in ("real", "vector", "row_vector", "matrix")
    return plain and not (declared.lower or declared.upper)


def _is_constrained(declared: Type) -> bool:
    """A vector that sums to zero still has no scale of its own."""
    return not is_unconstrained(declared) and not declared.base.startswith("sum_to_zero")


def standard_variable(
    flow: Flow, outcome: Node, distribution: str, arguments: tuple[Node, ...]
) -> str | None:
    """Return the unconstrained parameter that this prior gives location 0 and scale 1."""
    name = bare(outcome)
    if name not in flow.parameters or _is_constrained(flow.parameters[name].type):
        return None
    kinds = [argument.kind for argument in signature(flow.program, distribution, len(arguments))]
    given = dict(zip(kinds, map(number, arguments), strict=True))
    standard = given.get("location") == 0 and given.get("scale") == 1
    return name if standard or distribution == "std_normal" else None


@lru_cache(maxsize=8)
def companions(flow: Flow) -> dict[str, set[str]]:
    """Return, by parameter, the real containers of data that have its sizes and no outcome's.

    Such data may set its prior, whereas a covariate has a value for each row.
    """
    densities = filter(None, map(density_of, walk(flow.program.blocks.get("model"))))
    outcomes = flow.data_in(*(d.outcome for d in densities if not flow.varies(d.outcome)))
    of_rows = {size for name in outcomes for size in lengths(flow, name)}
    real = {name: {*lengths(flow, name)} for name in flow.data if flow.types[name].base != "int"}
    free = {name: own for name, own in real.items() if own and own.isdisjoint(of_rows)}
    return {p: {n for n in free if free[n].issubset(lengths(flow, p))} for p in flow.parameters}


def has_no_covariate(flow: Flow, parameter: str, *nodes: Node) -> bool:
    """Whether the data in the nodes are scalars, or the parameter's companions."""
    others = flow.data_in(*nodes) - companions(flow)[parameter]
    return all(flow.types[name].is_scalar for name in others)


def _unlinked(node: Node) -> Node:
    return node.arguments[0] if isinstance(node, Call) and node.name in _LINKS else node


def _scaled(flow: Flow, product: Node) -> Iterator[tuple[str, list[Node]]]:
    """Yield each parameter that is a factor of a product, with the other factors."""
    factors = _factors(product)
    bases = [_base(flow, factor) for factor in factors]
    for z in filter(None, dict.fromkeys(bases)):
        yield z, [factor for factor, base in zip(factors, bases, strict=True) if base != z]


def _base(flow: Flow, factor: Node) -> str | None:
    """Return the parameter that a factor is, or is a centring or a running sum of."""
    if (name := bare(factor)) in flow.parameters:
        return name
    found = set()
    for node in flow.expressions(factor):
        if isinstance(node, Name):
            found |= {node.name} - flow.values.keys()
        elif not isinstance(node, Index | Literal) and operation(node) not in _LINEAR:
            return None
    z = found.pop() if len(found) == 1 else None
    return z if z in flow.parameters and not flow.types[z].is_scalar else None


def operation(node: Node) -> str:
    """Return the function or the operator that a node applies, if any."""
    return node.name if isinstance(node, Call) else getattr(node, "operator", "")


@lru_cache(maxsize=8)
def transforms(flow: Flow) -> dict[str, list[Transform]]:
    """Return, by parameter, the expressions that shift and scale it, but not by a covariate."""
    model = walk(flow.program.blocks.get("model"))
    inline = [a for density in map(density_of, model) if density for a in density.arguments]
    shifted = [argument for argument in inline if len(_flatten(argument, ("+",))) == 2]
    found: dict[str, list[Transform]] = {name: [] for name in flow.parameters}
    for name, values in [*flow.values.items(), ("", shifted)]:
        for summands in (_flatten(_unlinked(value), ("+",)) for value in values):
            for summand in summands:
                for z, scales in _scaled(flow, summand):
                    if has_no_covariate(flow, z, *scales):
                        locations = [other for other in summands if other is not summand]
                        found[z].append(Transform(name or z, locations, scales))
    return found


@lru_cache(maxsize=8)
def _governed(flow: Flow) -> set[str]:
    """Return the parameters that another one scales or, if they are many, shifts."""
    found = set()
    blocks = (flow.program.blocks.get(name) for name in ("transformed parameters", "model"))
    for node in walk(*blocks):
        if isinstance(node, Operation | Call):
            found |= {z for z, by in _scaled(flow, node) if any(_is_scale(flow, s, z) for s in by)}
        if isinstance(node, Call):
            given = filter(None, map(bare, node.arguments))
            found |= {z for z in given if z in flow.parameters and _scales_inside(flow, node, z)}
    return found | {
        z
        for z, each in transforms(flow).items()
        for _, locations, scales in each
        if scales and len(locations) == 1 and bare(locations[0]) in flow.parameters
        if not flow.parameters[z].type.is_scalar
    }


def is_twin(flow: Flow, outcome: Node, distribution: str, arguments: tuple[Node, ...]) -> bool:
    """Whether this is the standard prior of a variable whose location or scale is a parameter."""
    return standard_variable(flow, outcome, distribution, arguments) in _governed(flow)


def _scales_inside(flow: Flow, call: Node, z: str) -> bool:
    """Whether a function of the user's is given z and a scale, and multiplies z, as brms's do."""
    for function, actual in bindings(flow.program, call):
        formal = {name for name, node in actual.items() if bare(node) == z}
        if formal and not density_of(call) and any(_is_scale(flow, x, z) for x in actual.values()):
            returned = [n.value for n in walk(function.body) if isinstance(n, Jump) and n.value]
            products = [factors for factors in map(_factors, returned) if len(factors) > 1]
            if any(bare(factor) in formal for factors in products for factor in factors):
                return True
    return False


def _is_scale(flow: Flow, factor: Node, z: str) -> bool:
    """A factor is a scale if it comes from a constrained parameter, or from exp of any."""
    if z in flow.sources(factor):
        return False
    for node in flow.expressions(factor):
        if isinstance(node, Call) and node.name == "exp" and flow.varies(node):
            return True
        if isinstance(node, Name) and node.name in flow.parameters:
            declared = flow.parameters[node.name].type
            if _is_constrained(declared):
                return True
    return False
