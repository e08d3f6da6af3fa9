"""The terms of a program's log density, each classified by data flow.

A term is **likelihood** if its outcome depends on observed data, and otherwise a **prior**. A
prior whose arguments are parameters is a **layer** of a hierarchy, and so is its non-centred
twin. A term written by hand with no data in it may be a prior or a Jacobian, so it is
**unknown**. A term that no parameter reaches is **constant**.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from standfast.model.calls import Inner, inner_densities
from standfast.model.dataflow import Flow, conditions, trace
from standfast.model.distributions import Density, density_of
from standfast.model.noncentred import companions, is_twin
from standfast.model.syntax import (
    Assignment,
    Call,
    Declaration,
    Increment,
    Name,
    Node,
    Operation,
    Program,
    Tilde,
    nested,
    number,
    unwrap,
    variable,
    walk,
)
from standfast.model.tokens import scan


@dataclass(frozen=True, eq=False)
class Term:
    """A ``~`` statement, a summand of ``target +=`` or of ``lprior +=``, or an ``_lp`` call.

    `node` is the statement for ``~``, and otherwise the expression, which is added with `sign`.
    `around` has the enclosing statements, outermost first. `densities` are all whose value
    reaches the term: one as a rule, several in a mixture, none if it is written by hand.
    """

    statement: Node
    node: Node
    sign: int
    block: str
    around: tuple[Node, ...]
    densities: tuple[Density, ...]
    role: str = "unknown"

    @property
    def density(self) -> Density | None:
        """The density, if the term is that and nothing else."""
        return next((d for d in self.densities if d.node is self.node), None)

    @property
    def is_call(self) -> bool:
        """Whether it adds to the target from inside an ``_lp`` function."""
        return isinstance(self.node, Call) and self.node.name.endswith("_lp")


def compact(program: Program, node: Node) -> str:
    """Return a node's text in one spelling, whatever its spacing and comments."""
    spaced = {",": ", ", "|": " | "} | {s: f" {s} " for s in ("+", "-", "*", "/", ".*", "./", "~")}
    text, after_value = "", False
    for token in scan(program.source(node)):
        text += spaced.get(token.text, token.text) if after_value else token.text
        after_value = token.kind != "symbol" or token.text in ")]}'"
    return text


@lru_cache(maxsize=32)
def find_terms(program: Program) -> tuple[Term, ...]:
    """Return the terms in the order of the text, each with its role."""
    flow = trace(program)
    terms = sorted(_unclassified(flow), key=lambda term: term.node.start)
    roles = {term: _role(flow, term) for term in terms}
    certain = [term for term in terms if roles[term] == "likelihood"]
    for term in terms:
        if roles[term] == "open":
            roles[term] = _role_beside(flow, term, certain)
    for term in terms:
        if roles[term] in ("tail", "unknown"):
            roles[term] = _role_of_part(program, term, roles)
    return tuple(replace(term, role=roles[term]) for term in terms)


def normalised(program: Program, term: Term, density: Density) -> Density:
    """Return the density that a tail probability of the term normalises, or else the given one."""
    if not density.suffix.endswith("cdf"):
        return density
    others = [d for t in find_terms(program) if t.role == term.role for d in t.densities]
    whole = [d for d in others if not d.suffix.endswith("cdf")]
    alike = [d for d in whole if _law(program, d) == _law(program, density)]
    return min(alike, key=lambda d: abs(d.node.start - density.node.start), default=density)


def _law(program: Program, density: Density) -> tuple[str, ...]:
    return (density.distribution, *(compact(program, a) for a in density.arguments))


def _unclassified(flow: Flow) -> Iterator[Term]:
    statements = [
        (statement, block, around)
        for block in ("transformed parameters", "model")
        for statement, around in nested(flow.program.statements(block))
    ]
    sums = accumulators(flow.program)
    for statement, block, around in statements:
        parts: list[tuple[Node, int]] = []
        match statement:
            case Tilde():
                parts = [(statement, 1)]
            case Increment():
                parts = _summands(statement.value, 1, sums)
            case Assignment() if variable(statement.target) in sums:
                parts = _summands(statement.value, -1 if statement.operator == "-=" else 1, sums)
            case Declaration() if statement.name in sums and statement.value:
                parts = _summands(statement.value, 1, sums)
        if isinstance(statement, Call | Assignment | Declaration | Increment):
            calls = [n for n in walk(statement) if isinstance(n, Call) and n.name.endswith("_lp")]
            parts += [(call, 1) for call in calls if (call, 1) not in parts]
        for node, sign in parts:
            if number(node) is None and not (isinstance(node, Name) and node.name in sums):
                reaching = [node] if density_of(node) else flow.expressions(node)
                densities = tuple(filter(None, map(density_of, reaching)))
                yield Term(statement, node, sign, block, around, densities)


def accumulators(program: Program) -> set[str]:
    """Return the variables, like brms's lprior, that only gather terms for one ``target +=``."""
    flow = trace(program)
    statements = (*program.statements("transformed parameters"), *program.statements("model"))
    mentions = [n.name for n in walk(*statements) if isinstance(n, Name)]
    found = set()
    for statement, around in nested(statements):
        if not isinstance(statement, Increment) or around:
            continue
        for node, sign in _split(statement.value, 1):
            if sign < 0 or not isinstance(node, Name) or node.name not in flow.values:
                continue
            writes = [
                s
                for s in walk(*statements)
                if isinstance(s, Assignment) and variable(s.target) == node.name
            ]
            if (
                node.name in flow.types
                and flow.types[node.name].is_scalar
                and mentions.count(node.name) == len(writes) + 1
                and all(s.operator in ("+=", "-=") for s in writes[1:])
                and all(s.operator in ("=", "+=", "-=") and s.end < node.start for s in writes)
            ):
                found.add(node.name)
    return found


def _split(node: Node, sign: int) -> list[tuple[Node, int]]:
    parts, pending = [], [(node, sign)]
    while pending:
        node, sign = pending.pop()
        node = unwrap(node)
        if isinstance(node, Operation) and node.operator in ("+", "-"):
            pending.append((node.operands[-1], -sign if node.operator == "-" else sign))
            pending.extend((first, sign) for first in node.operands[:-1])
        else:
            parts.append((node, sign))
    return parts


def _summands(node: Node, sign: int, sums: set[str]) -> list[tuple[Node, int]]:
    """Split a sum that has densities in it. A formula written by hand stays whole."""
    parts = _split(node, sign)
    if any(density_of(part) or variable(part) in sums for part, _ in parts):
        return parts
    return [(unwrap(node), sign)]


def _containers(flow: Flow, names: set[str]) -> set[str]:
    return {name for name in names & flow.data.keys() if not flow.data[name].type.is_scalar}


def _role(flow: Flow, term: Term) -> str:
    """Return the role where the term alone settles it, and otherwise "open" or "tail"."""
    truncation = term.node.truncation if isinstance(term.node, Tilde) else None
    ends = (truncation.lower, truncation.upper) if truncation else ()
    if not flow.varies(term.node, *ends):
        return "constant"
    if not term.densities:
        roles = {inner_role(flow, inner) for inner in inner_densities(flow, term.node)}
        if roles and roles <= {"prior", "layer"} and not _has_rows(flow, term):
            return "prior" if roles == {"prior"} else "layer"
        if term.is_call and len(roles) > 1:
            return "unknown"
        read = flow.sources(term.node, *conditions(term.around))
        # A penalty such as quad_form(Q, beta) reads data, but no rows.
        settings = (companions(flow)[name] for name in read & flow.parameters.keys())
        return "likelihood" if _containers(flow, read).difference(*settings) else "open"
    fixed = [d for d in term.densities if not flow.varies(d.outcome)]
    if any(not d.suffix.endswith("cdf") for d in fixed):
        return "likelihood"
    if len(fixed) == len(term.densities):
        return "tail"
    if flow.data_in(*(d.outcome for d in term.densities)):
        return "open"
    return _prior_or_layer(flow, term)


def inner_role(flow: Flow, inner: Inner) -> str:
    """Return the role of a density inside one of the user's functions."""
    if not flow.varies(*inner.outcome) or _containers(flow, flow.sources(*inner.outcome)):
        return "likelihood"
    return "layer" if flow.varies(*inner.given) else "prior"


def _has_rows(flow: Flow, term: Term) -> bool:
    """Whether a function is also given data that none of its densities takes as an argument."""
    given = [node for inner in inner_densities(flow, term.node) for node in inner.given]
    return bool(_containers(flow, flow.sources(term.node) - flow.sources(*given)))


def _prior_or_layer(flow: Flow, term: Term) -> str:
    outcomes = flow.sources(*(d.outcome for d in term.densities))
    arguments = [argument for d in term.densities for argument in d.arguments]
    # The weight of a mixture is an argument too.
    others = flow.sources(term.node) - outcomes
    if flow.varies(*arguments) or others & flow.parameters.keys():
        return "layer"
    d = term.density
    return "layer" if d and is_twin(flow, d.outcome, d.distribution, d.arguments) else "prior"


def _role_beside(flow: Flow, term: Term, likelihood: list[Term]) -> str:
    """Classify an outcome that mixes data and parameters, or a formula with no covariate.

    Its data are observed unless the likelihood is elsewhere, and they are scalars or covariates.
    """
    if not term.densities:
        read = flow.influences(term.node, *conditions(term.around)) & flow.data.keys()
        if read and not likelihood:
            return "likelihood"
        real = any(flow.data[name].type.base != "int" for name in flow.data_in(term.node))
        shared = flow.data_in(*(t.node for t in likelihood)) & flow.data_in(term.node)
        sources = flow.sources(term.node)
        governed = _containers(flow, sources) and len(sources & flow.parameters.keys()) > 1
        return "prior" if real and not shared and not governed else "unknown"
    densities = [d for t in likelihood for d in t.densities]
    covariates = flow.data_in(*(a for d in densities for a in d.arguments))
    covariates -= flow.data_in(*(d.outcome for d in densities))
    mixed = flow.data_in(*(d.outcome for d in term.densities))
    if not likelihood or _containers(flow, mixed) - covariates:
        return "likelihood"
    return _prior_or_layer(flow, term)


def _role_of_part(program: Program, term: Term, roles: dict[Term, str]) -> str:
    """A tail probability goes with its density, and a formula with the likelihood beside it."""

    def laws(term: Term) -> set[tuple[str, ...]]:
        return {_law(program, density) for density in term.densities}

    settled = [t for t, role in roles.items() if role in ("likelihood", "prior", "layer")]
    beside = [t for t in settled if t.statement is term.statement]
    if roles[term] == "unknown":
        return "likelihood" if any(roles[t] == "likelihood" for t in beside) else "unknown"
    alike = [t for t in settled if laws(t) & laws(term)]
    alike.sort(key=lambda t: (t not in beside, abs(t.node.start - term.node.start)))
    # A tail that is added is a censored observation. One that is subtracted normalises.
    negated = term.sign < 0 or program.source(term.node).startswith("-")
    return roles[alike[0]] if alike and negated else "likelihood"
