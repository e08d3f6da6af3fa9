"""Which variables of a program move when some of its data and literals do."""

from standfast.arrays import Matrix
from standfast.model.dataflow import Flow
from standfast.model.distributions import SIDES, signature
from standfast.model.noncentred import bare, is_unconstrained, standard_variable, transforms
from standfast.model.rewrite import RewriteError
from standfast.model.syntax import Assignment, Declaration, Node, names, variable, walk
from standfast.model.terms import find_terms

# With fewer elements, a prior's score is quiet enough as it is.
MANY_ELEMENTS = 8


def _moves(node: Node | None, moved: set[str], literals: set[Node]) -> bool:
    return bool(names(node) & moved) or not literals.isdisjoint(walk(node))


def lifted_data(flow: Flow, data: set[str], literals: set[Node]) -> tuple[set[str], list[Node]]:
    """Return the transformed data that moves, and the statements that compute it."""
    declared = flow.program.declarations("transformed data")
    writes: dict[Node, set[str]] = {}
    for statement in flow.program.statements("transformed data"):
        targets = [n.target for n in walk(statement) if isinstance(n, Assignment)]
        parts = [part for target in targets for part in getattr(target, "items", (target,))]
        own = [statement.name] if isinstance(statement, Declaration) else []
        writes[statement] = {*own, *filter(None, map(variable, parts))} & declared.keys()
    lifted: set[str] = set()
    while True:
        more = set(lifted)
        for statement, written in writes.items():
            reads = statement.value if isinstance(statement, Declaration) else statement
            real = any(declared[name].type.base != "int" for name in written)
            if written & lifted or (real and _moves(reads, data | lifted, literals)):
                more |= written
        if more == lifted:
            break
        lifted = more
    for name in sorted(lifted):
        if (base := declared[name].type.base) in ("int", "tuple") or "complex" in base:
            raise RewriteError(f"{name} cannot be a transformed parameter")
    return lifted, [statement for statement, written in writes.items() if written & lifted]


def worth_moving(
    flow: Flow, moved: set[str], literals: set[Node], values: dict[str, Matrix]
) -> list[str]:
    """Return the parameters whose shift and stretch can quieten a score."""
    found, walled = set(), set()
    for term in find_terms(flow.program):
        if (d := term.density) is None or (name := bare(d.outcome)) not in values:
            continue
        kinds = {a.kind for a in signature(flow.program, d.distribution, len(d.arguments))}
        if kinds & {*SIDES, "unknown"} or getattr(d.node, "truncation", None):
            walled.add(name)
        if term.role == "prior" and values[name].shape[1] >= MANY_ELEMENTS:
            found.add(name)
        if standard_variable(flow, d.outcome, d.distribution, d.arguments):
            nodes = [n for t in transforms(flow)[name] for n in (*t.locations, *t.scales)]
            if any(_moves(node, moved, literals) for node in flow.expressions(*nodes)):
                found.add(name)
    return [
        n for n, p in flow.parameters.items() if n in found - walled and is_unconstrained(p.type)
    ]


def moving_bounds(flow: Flow, moved: set[str], literals: set[Node]) -> dict[str, list[str]]:
    """Return the parameters with a bound that moves, and the sides."""
    found: dict[str, list[str]] = {}
    for name, declaration in flow.parameters.items():
        declared, known = declaration.type, moved | found.keys()
        if declared.members and _moves(declared, known, literals):
            raise RewriteError(f"a bound inside the tuple {name} moves")
        if sides := [s for s in SIDES if _moves(getattr(declared, s), known, literals)]:
            found[name] = sides
    return found
