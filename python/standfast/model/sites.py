"""Where the hyperparameters stand in a program's text, and what each does there.

They are the numbers and real-valued data in priors, bounds, offsets and multipliers, and the
scalars of a non-centred transform. The search starts at each of those places and goes back through
arithmetic and assignments. It is more wary the further it gets from a plain argument: in
``sigma / sqrt(1 - rho^2)`` no number is a choice, and in ``u * gamma`` the vector is a covariate.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from standfast.model.arithmetic import constant, equals, is_integer
from standfast.model.calls import inner_densities
from standfast.model.dataflow import RESHAPING, Flow, operands
from standfast.model.distributions import SIDES, Density, signature
from standfast.model.noncentred import (
    bare,
    has_no_covariate,
    operation,
    standard_variable,
    transforms,
)
from standfast.model.syntax import (
    Assignment,
    Call,
    Collection,
    Index,
    Name,
    Node,
    Tilde,
    Type,
    unwrap,
    walk,
)
from standfast.model.terms import Term, compact, find_terms, inner_role, normalised

MATRICES = ("covariance", "precision", "cholesky")
SPREADS = ("scale", *MATRICES)
_WITH_PRIORS = ("prior", "layer", "unknown")
_COPYING = {*RESHAPING, "transpose", "append_row", "append_col", "fmin", "fmax"}
_SMOOTH = {
    *("sqrt", "square", "inv", "inv_sqrt", "inv_square", "exp", "log", "log10", "logit", "abs"),
    *("diag_matrix", "inverse", "inverse_spd", "cholesky_decompose", "quad_form_diag"),
    *("diag_pre_multiply", "multiply_lower_tri_self_transpose"),
}


@dataclass(frozen=True)
class Use:
    """What a value does. `slot` is the kind of argument that it ends in, and `kind` its own.

    A `kind` is one of those of `distributions`, or factor, off-diagonal or unknown. `beside` has
    the expressions that set its scale: a location's spread, a bound's other end, or the two
    diagonal elements of a matrix. `spread` is the kind of the first. `wall` says that it may end
    the support where no declared bound does. Literals with one `tie` move as one.
    """

    label: str
    place: Node
    kind: str
    slot: str
    beside: tuple[Node, ...] = ()
    spread: str = "scale"
    outcome: str | None = None
    wall: bool = False
    tie: Hashable = None
    literals: bool = True
    containers: bool = True

    @property
    def scalars_only(self) -> "Use":
        return replace(self, kind="unknown", tie=None, literals=False, containers=False)


Site = tuple[Node, Use]


def find_sites(flow: Flow) -> list[Site]:
    """Return each constant expression and each name of data, with its use."""
    seen: set[Hashable] = set()
    targets = {
        node.value: node.target
        for node in walk(*flow.program.blocks.values())
        if isinstance(node, Assignment)
    }
    sites = []
    pending = list(_roots(flow))[::-1]
    while pending:
        node, use = pending.pop()
        node = unwrap(node)
        if not isinstance(node, Name) and not use.literals:
            pending += [(part, use) for part in reversed(operands(node))]
        elif constant(flow, node) is not None:
            sites.append((node, use))
        elif not isinstance(node, Name):
            pending += reversed(_parts(flow, node, use))
        elif node.name in flow.data and flow.types[node.name].base == "int":
            if use.kind in ("location", "scale", "rate", "shape") and use.containers:
                sites.append((node, use))
        elif node.name in flow.types and flow.types[node.name].base != "int":
            if node.name in flow.data:
                if use.containers or flow.types[node.name].is_scalar:
                    sites.append((node, use))
            elif (key := (node.name, use.literals, use.containers, use.wall)) not in seen:
                seen.add(key)
                pending += reversed(_assigned(flow, node, use, targets))
    return sites


def _roots(flow: Flow) -> Iterator[Site]:
    """Yield the expressions to search, those whose use says most coming first."""
    priors = [term for term in find_terms(flow.program) if term.role in ("prior", "layer")]
    for term in priors:
        for density in term.densities:
            yield from _arguments(flow, term, density)
    for term in find_terms(flow.program):
        inside = inner_densities(flow, term.node) if term.role in _WITH_PRIORS else []
        for inner in inside:
            if inner_role(flow, inner) != "likelihood":
                yield from _arguments(flow, term, inner.density)
    for name, declaration in flow.parameters.items():
        yield from _declared(flow, name, declaration.type)
    for term in priors:
        d = term.density
        z = d and standard_variable(flow, d.outcome, d.distribution, d.arguments)
        if not z:
            continue
        for name, locations, scales in transforms(flow)[z]:
            for node in locations:
                use = Use(f"{name}: location", node, "location", "location", tuple(scales))
                if not flow.varies(node):
                    yield node, replace(use, containers=has_no_covariate(flow, z, node))
            for node in scales:
                use = Use(f"{name}: scale", node, "scale", "scale")
                if not equals(flow, node, {}, 1):
                    yield node, use.scalars_only if flow.varies(node) else use
        if term.role == "layer":
            # The scalars that go into a function with z, as into brms's horseshoe.
            for name, values in flow.values.items():
                for call in (
                    v for v in values if isinstance(v, Call) and z in map(bare, v.arguments)
                ):
                    yield call, Use(f"{name}: scale", call, "unknown", "unknown").scalars_only
    for term in priors:
        whole = Use(compact(flow.program, term.node), term.node, "unknown", "unknown", wall=True)
        if isinstance(term.node, Call) and term.node.name == "log_mix":
            weight = replace(whole, label="log_mix: theta", kind="probability", wall=False)
            yield term.node.arguments[0], weight
        if term.density:
            yield term.density.outcome, whole.scalars_only
        else:
            yield term.node, replace(whole.scalars_only, containers=term.role == "prior")


def _arguments(flow: Flow, term: Term, density: Density) -> Iterator[Site]:
    program, arguments, outcome = flow.program, density.arguments, bare(density.outcome)
    described = signature(program, density.distribution, len(arguments))
    title = f"{compact(program, density.outcome)} ~ {density.distribution}"
    by_kind = {a.kind: node for a, node in zip(described, arguments, strict=True)}
    spread = next((kind for kind in SPREADS if kind in by_kind), "scale")
    twin = term.role == "layer" and standard_variable(
        flow, density.outcome, density.distribution, arguments
    )
    # Deviations around zero have their mean elsewhere in the model, so that 0 is no choice.
    centred = flow.varies(by_kind.get(spread)) and equals(flow, by_kind.get("location"), {}, 0)
    ends = [(a.name, a.kind, node) for a, node in zip(described, arguments, strict=True)]
    if isinstance(density.node, Tilde) and (truncation := density.node.truncation):
        by_kind |= {side: end for side in SIDES if (end := getattr(truncation, side))}
        ends += [(side, side, end) for side in SIDES if (end := getattr(truncation, side))]
    for name, kind, node in ends:
        partner = {"location": spread, "lower": "upper", "upper": "lower"}.get(kind, "")
        beside = (by_kind[partner],) if partner in by_kind else ()
        use = Use(f"{title}: {name}", density.node, kind, kind, beside, spread, outcome)
        if kind in SIDES:
            yield from _end(flow, node, use)
        elif not (twin and kind in ("location", "scale")) and not (kind == "location" and centred):
            tie = (normalised(program, term, density).node, name)
            yield node, replace(use, wall=kind == "unknown", tie=tie)


def _end(flow: Flow, node: Node, use: Use) -> Iterator[Site]:
    """An end of a density's support is one with the declared bound that it matches."""
    declared = flow.parameters[use.outcome].type if use.outcome in flow.parameters else None
    bound = getattr(declared, use.kind, None)
    if declared is None or bound is None:
        yield node, replace(use, wall=True)
    elif (value := constant(flow, node)) is not None and value == constant(flow, bound):
        if not is_structural(flow, declared, use.kind):
            yield node, replace(use, tie=(use.outcome, use.kind))
    else:
        matched = compact(flow.program, node) == compact(flow.program, bound)
        yield node, replace(use, wall=not matched, tie=(use.outcome, use.kind) if matched else None)


def is_structural(flow: Flow, declared: Type, side: str) -> bool:
    """The bounds of a scale, a probability, a correlation or an angle are no choice."""
    bound = getattr(declared, side)
    ends = (constant(flow, declared.lower), constant(flow, declared.upper))
    angle = any(isinstance(node, Call) and node.name == "pi" for node in walk(bound))
    return constant(flow, bound) == 0 or ends in ((0, 1), (-1, 1)) or angle


def _declared(flow: Flow, name: str, declared: Type) -> Iterator[Site]:
    for key, kind, other in (
        ("lower", "lower", declared.upper),
        ("upper", "upper", declared.lower),
        ("offset", "location", declared.multiplier),
        ("multiplier", "scale", None),
    ):
        node = getattr(declared, key)
        if node and not (key in SIDES and is_structural(flow, declared, key)):
            beside = (other,) if other else ()
            use = Use(f"{name}: {key}", node, kind, kind, beside, outcome=name, tie=(name, key))
            yield node, use.scalars_only if flow.varies(node) else use


def _assigned(flow: Flow, node: Name, use: Use, targets: dict[Node, Node]) -> list[Site]:
    """Go on to what is assigned to a variable. A number there takes the variable's name."""
    found = []
    for value in flow.values.get(node.name, ()):
        target = targets.get(value, node)
        inner = replace(use, label=compact(flow.program, target), tie=None)
        if isinstance(target, Index) and use.kind in MATRICES[:2]:
            places = frozenset(compact(flow.program, index) for index in target.indices)
            if len(places) == 2:
                inner = replace(inner, kind="off-diagonal", beside=(), tie=(node.name, places))
        found.append((value, inner))
    return found


def _parts(flow: Flow, node: Node, use: Use) -> list[Site]:
    """Return the operands of an expression, each with what it does."""
    parts = operands(node)
    name = operation(node)
    plain = replace(use, tie=None)
    if flow.varies(node) and use.slot not in SPREADS:
        plain = replace(plain, containers=False)
    factor = plain if use.kind in MATRICES[:2] else replace(plain, kind="factor")
    if isinstance(node, Collection):
        return _items(node, plain)
    if isinstance(node, Index) or name in ("'", "?") or name in _COPYING:
        return [(part, plain) for part in parts]
    if name in ("+", "-") and use.kind == "location":
        return [(part, plain) for part in parts]
    if name in ("*", "/", ".*", "./") and not (name == "/" and is_integer(flow, node)):
        # Beside data that is a hyperparameter itself, a number adds nothing.
        given = any(_is_real_scalar(flow.data[d].type) for d in flow.data_in(node))
        chosen = use.slot in (*SPREADS, "rate", *SIDES) and not given
        values = [constant(flow, part) for part in parts]
        return [
            (part, replace(factor, tie=use.tie and (use.tie, index)))
            for index, (part, value) in enumerate(zip(parts, values, strict=True))
            if value is None or (chosen and value != 1)
        ]
    if name in ("+", "-", "^", ".^", "pow") or name in _SMOOTH:
        return [(part, factor) for part in parts if constant(flow, part) is None]
    return [(part, use.scalars_only) for part in parts]


def _is_real_scalar(declared: Type) -> bool:
    return declared.is_scalar and declared.base == "real"


def _items(node: Collection, use: Use) -> list[Site]:
    """The two halves of a symmetric matrix are tied, and a Cholesky factor has only one."""
    rows = [getattr(unwrap(item), "items", ()) for item in node.items]
    if use.kind not in MATRICES or any(len(row) != len(rows) for row in rows):
        return [(x, replace(use, label=f"{use.label}[{i}]")) for i, x in enumerate(node.items, 1)]
    found = []
    for i, row in enumerate(rows):
        for j, item in enumerate(row[: i + 1] if use.kind == "cholesky" else row):
            inner = replace(use, label=f"{use.label}[{i + 1},{j + 1}]", kind="scale")
            if i != j:
                diagonal = (row[i], row[i] if use.kind == "cholesky" else rows[j][j])
                tie = (node, frozenset((i, j)))
                inner = replace(inner, kind="off-diagonal", beside=diagonal, tie=tie)
            found.append((item, inner))
    return found
