"""The hyperparameters of a model: each a name, a value, and the numbers that move with it."""

import difflib
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from standfast.arrays import Array
from standfast.errors import InputError
from standfast.model.arithmetic import constant, equals
from standfast.model.dataflow import Flow, trace
from standfast.model.distributions import SIDES
from standfast.model.model import Model
from standfast.model.noncentred import companions
from standfast.model.parser import parse
from standfast.model.sites import MATRICES, Site, Use, find_sites
from standfast.model.syntax import Call, Name, Node, Operation, names, walk
from standfast.model.terms import find_terms

# A 20 x 20 prior covariance fits. Larger data in a prior is, as a rule, measurements or a map.
MAX_ELEMENTS = 400
# Each element adds a row to the result for each quantity.
MAX_ASKED_ELEMENTS = 2_000
# Stan's own tolerance for a constraint.
TOLERANCE = 1e-8
_CURVED = (
    "unit_vector",
    "cholesky_factor_corr",
    "row_stochastic_matrix",
    "column_stochastic_matrix",
    "sum_to_zero_matrix",
)


class Element(NamedTuple):
    """One number of a data variable. Its `indices` start at 0."""

    name: str
    indices: tuple[int, ...]


# How fast each literal (a node), element of data or exponent moves with a perturbation.
Direction = dict[Hashable, float]


@dataclass(frozen=True, eq=False)
class Hyperparameter:
    """`place` is the literal, or for data the prior that uses it. `element` is None for a literal.

    `natural` is its step, where the data alone gives it.
    """

    label: str
    value: float
    place: Node
    use: Use
    direction: Direction
    element: Element | None = None
    natural: float | None = None


def skip(model: Model, node: Node, reason: str) -> dict[str, Any]:
    """Return an entry of a result's `skipped`."""
    return {**where(model, node), "reason": reason}


def where(model: Model, node: Node) -> dict[str, Any]:
    """Return the user's `line` of a node, and its `file` if that is an included one."""
    file, line = model.source.locate(parse(model.code).line(node))
    return {"line": line} | ({} if file == model.source.name else {"file": file})


def find_hyperparameters(
    model: Model, asked: Sequence[str] = ()
) -> tuple[list[Hyperparameter], list[dict[str, Any]]]:
    """Return the hyperparameters in the order of the text, and those that are left out."""
    flow = trace(parse(model.code))
    sites = find_sites(flow)
    observed = _observed(flow)
    uses: dict[str, Use] = {}
    for node, use in sites:
        if isinstance(node, Name) and node.name not in observed:
            first = uses.setdefault(node.name, use)
            # One array may hold both the location and the scale of a prior.
            mixed = (first.kind == "location") != (use.kind == "location")
            kind = "unknown" if mixed and use.literals else first.kind
            uses[node.name] = replace(first, kind=kind, wall=first.wall or use.wall)
    for name in (_check_asked(model, flow, name) for name in asked):
        uses.setdefault(name, Use(name, flow.data[name], "unknown", "unknown", wall=True))
    for name in _switches(flow) & uses.keys():
        uses[name] = replace(uses[name], wall=True)
    found: list[Hyperparameter] = []
    skipped = []
    for name, use in uses.items():
        declared, size = flow.data[name].type, np.size(model.data[name])
        if declared.members or declared.base in _CURVED or "complex" in declared.base:
            reason = f"{name} is a {declared.base}, whose elements cannot be moved one at a time."
            skipped.append(skip(model, use.place, reason))
        elif declared.base == "int":
            reason = f"{name} is an integer, so it has no derivative. Try a value with --what-if."
            skipped.append(skip(model, use.place, reason))
        elif size > MAX_ELEMENTS and name not in asked:
            reason = f"{name} has {size:,} values, so it is not taken for a hyperparameter."
            skipped.append(skip(model, use.place, f"{reason} Name it with --hyper if it is."))
        else:
            found += _elements(name, model.data[name], _base(flow, name, model.data[name]), use)
    found += _literals(flow, [site for site in sites if not isinstance(site[0], Name)])
    return _unique(sorted(_tie_bounds(model, flow, found), key=lambda h: h.place.start)), skipped


def _observed(flow: Flow) -> set[str]:
    """Return the outcomes and covariates, even if a prior reads them too."""
    terms = [term for term in find_terms(flow.program) if term.role == "likelihood"]
    densities = [d for term in terms for d in term.densities if not d.suffix.endswith("cdf")]
    outcomes = flow.data_in(*(d.outcome for d in densities if not flow.varies(d.outcome)))
    read = flow.data_in(*(term.node for term in terms)).difference(*companions(flow).values())
    return outcomes | {name for name in read if not flow.data[name].type.is_scalar}


def _switches(flow: Flow) -> set[str]:
    """Return the variables that are compared with a parameter, or that bound a transformed one."""
    program = flow.program
    limits: list[Node | None] = [
        node
        for node in walk(*(program.blocks.get(b) for b in ("transformed parameters", "model")))
        if isinstance(node, Operation) and node.operator[0] in "<>" and flow.varies(node)
    ]
    for declaration in program.declarations("transformed parameters").values():
        limits += [declaration.type.lower, declaration.type.upper]
    return flow.influences(*limits)


def _check_asked(model: Model, flow: Flow, name: str) -> str:
    real = [n for n, d in flow.data.items() if d.type.base != "int" and not d.type.members]
    if name in flow.data and name not in real:
        raise InputError(f'"{name}" is not real-valued, so it has no derivative.')
    if name not in real:
        lowered = {n.lower(): n for n in real}
        close = difflib.get_close_matches(name.partition("[")[0].lower(), lowered, n=1)
        hint = f'Did you mean "{lowered[close[0]]}"?' if close else f"It has: {', '.join(real)}."
        raise InputError(
            f'{model.source.name} has no real-valued data variable "{name}" for --hyper.\n'
            + (hint if real else "The numbers in its priors are found without help.")
        )
    if (size := np.size(model.data[name])) > MAX_ASKED_ELEMENTS:
        raise InputError(f"{name} has {size:,} values. --hyper takes up to {MAX_ASKED_ELEMENTS:,}.")
    return name


def _elements(name: str, values: Array, base: str, use: Use) -> Iterator[Hyperparameter]:
    """Yield each free element of a data variable, moving along the variable's constraint."""
    form = _form(values, base, use)
    for index in np.ndindex(values.shape):
        value, element = float(values[index]), Element(name, index)
        direction: Direction = {element: 1.0}
        kind, natural = use.kind, None
        if form in ("symmetric", "correlation", "triangular"):
            *outer, i, j = index
            if (j > i if form == "triangular" else j < i) or (form == "correlation" and i == j):
                continue
            diagonal = values[tuple(outer)].diagonal()
            kind = "scale"
            if i != j:
                other = diagonal[min(i, len(diagonal) - 1) if form == "triangular" else j]
                own = other if form == "triangular" else diagonal[i]
                kind, natural = "off-diagonal", float(np.sqrt(abs(own * other))) / 2
                if form != "triangular":
                    direction[Element(name, (*outer, j, i))] = 1.0
        elif form in ("simplex", "sum_to_zero_vector"):
            row = values[index[:-1]]
            shares = np.delete(row if form == "simplex" else np.ones(len(row)), index[-1])
            if not shares.sum():
                continue
            others = [Element(name, (*index[:-1], k)) for k in range(len(row)) if k != index[-1]]
            direction |= dict(zip(others, (-shares / shares.sum()).tolist(), strict=True))
            kind = "probability" if form == "simplex" else kind
        if np.isfinite(value):
            label = f"{name}[{','.join(str(k + 1) for k in index)}]" if index else name
            used = replace(use, kind=kind)
            yield Hyperparameter(label, value, use.place, used, direction, element, natural)


def _form(values: Array, base: str, use: Use) -> str:
    """Return the constraint of a variable, as it is declared or as its use and values show."""
    declared = {"cov_matrix": "symmetric", "corr_matrix": "correlation"}
    declared |= {"cholesky_factor_cov": "triangular"}
    if base in (*declared, "simplex", "sum_to_zero_vector"):
        return declared.get(base, base)
    if base == "matrix" and values.shape[-1:] == values.shape[-2:-1]:
        symmetric = np.allclose(values, values.swapaxes(-1, -2), rtol=TOLERANCE, atol=0)
        if use.slot in (*MATRICES, "unknown") and symmetric and use.kind != "cholesky":
            return "symmetric"
        if use.slot in MATRICES and not np.triu(values, 1).any():
            return "triangular"
    return "free"


def _base(flow: Flow, name: str, values: Array) -> str:
    """Return a variable's type. A vector that sums to 1 and weighs a mixture is a simplex."""
    base = flow.data[name].type.base
    if base != "vector" or values.size < 2 or (abs(values.sum(axis=-1) - 1) > TOLERANCE).any():
        return base
    calls = (node for node in walk(*flow.program.blocks.values()) if isinstance(node, Call))
    weighs = any(c.name in ("log", "log_mix") and name in names(*c.arguments[:1]) for c in calls)
    return "simplex" if weighs else base


def _literals(flow: Flow, sites: list[Site]) -> list[Hyperparameter]:
    """Return a hyperparameter for each literal, or for each set of tied ones."""
    found: dict[Hashable, Hyperparameter] = {}
    seen: set[Node] = set()
    for node, use in sites:
        value = constant(flow, node)
        if value is not None and node not in seen:
            seen.add(node)
            own = Hyperparameter(use.label, value, node, use, {})
            found.setdefault((use.tie or node, value), own).direction[node] = 1.0
    return list(found.values())


def _tie_bounds(model: Model, flow: Flow, found: list[Hyperparameter]) -> list[Hyperparameter]:
    """Join a bound to the end of a density that has its value, if one is data and one a number."""
    ends: dict[Hashable, Hyperparameter] = {}
    kept = []
    for one in sorted(found, key=lambda h: h.element is None):
        declared = flow.parameters.get(one.use.outcome or "")
        bound = declared and one.use.kind in SIDES and getattr(declared.type, one.use.kind)
        if bound and equals(flow, bound, model.data, one.value):
            first = ends.setdefault((one.use.outcome, one.use.kind), one)
            if first is not one and one.element is None:
                first.direction.update(one.direction)
                continue
        kept.append(one)
    joined = {one for one in ends.values() if len(one.direction) > 1}
    return [replace(h, use=replace(h.use, wall=False)) if h in joined else h for h in kept]


def _unique(found: list[Hyperparameter]) -> list[Hyperparameter]:
    return [
        replace(one, label=label)
        for one, label in zip(found, numbered([one.label for one in found]), strict=True)
    ]


def numbered(labels: list[str]) -> list[str]:
    """Return the labels with #1, #2, ... after those that come more than once."""
    total, so_far = Counter(labels), Counter[str]()
    unique = []
    for label in labels:
        so_far[label] += 1
        unique.append(f"{label} #{so_far[label]}" if total[label] > 1 else label)
    return unique
