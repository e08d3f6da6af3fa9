"""A program in which one statement replaces the prior on the same outcome."""

from collections.abc import Iterator, Mapping
from typing import Any

from standfast.errors import InputError
from standfast.model.arithmetic import equals, evaluate
from standfast.model.dataflow import Flow, trace
from standfast.model.distributions import POSITIVE, SIDES, Density, density_of, signature
from standfast.model.edits import Edit, append, apply, replace
from standfast.model.noncentred import bare
from standfast.model.parser import parse, parse_statement
from standfast.model.rows_shapes import lengths, rank
from standfast.model.sites import is_structural
from standfast.model.syntax import Index, Node, Program, Range, Tilde, Type, names, unwrap, walk
from standfast.model.terms import Term, compact, find_terms, normalised

_BOUNDABLE = ("real", "vector", "row_vector", "matrix")


def replace_prior(code: str, data: Mapping[str, Any], statement: str) -> str:
    """Return the new text. A parameter with a flat prior gains the statement."""
    program, new = parse(code), parse_statement(statement)
    if not isinstance(new, Tilde):
        raise InputError('It is not one "~" statement.')
    flow, own = trace(program), Program(statement, {})
    outcome, name = compact(own, new.outcome), bare(new.outcome)
    terms = [term for term in find_terms(program) if term.role != "constant"]
    priors = [term for term in terms if term.role != "likelihood" and not _is_tail(term)]
    same = [term for term in priors if _outcomes(program, term) == {outcome}]
    if not same and not flow.varies(new.outcome):
        what = (
            "data, which has no prior" if names(new.outcome) & flow.data.keys() else "no parameter"
        )
        raise InputError(f"{outcome} is {what}. {_listing(flow, priors)}")
    whole = name is not None and not any(isinstance(n, Index) for n in walk(new.outcome))
    on_variable = [t for t in priors if name and {bare(d.outcome) for d in t.densities} == {name}]
    old = on_variable if whole else same or on_variable
    if not old and (name not in flow.parameters or _has_other_prior(flow, priors, name)):
        raise InputError(f"The program has no prior on {outcome} itself. {_listing(flow, priors)}")
    if same and len(old) == 1 and isinstance(old[0].node, Tilde):
        edits = [replace(old[0].node, statement)]
    elif same and not whole:
        edits = [edit for term in old for edit in _in_place(term, statement)]
    else:
        undo = "" if whole else " ".join(_undo(flow, own, new, term) for term in old)
        removed = old if whole else []
        edits = [replace(t.node, "{ }" if isinstance(t.node, Tilde) else "0") for t in removed]
        edits.append(append(program, "model", f"{undo} {statement}"))
    if whole or same:
        gone = {d for term in old for d in term.densities}
        tails = [t for t in terms if _is_tail(t) and normalised(program, t, t.densities[0]) in gone]
        edits += [replace(term.node, "0") for term in tails]
    if name in flow.parameters and (
        whole or (same == on_variable and len(same) == 1 and same[0].around)
    ):
        edits += _bounds(flow, data, name, [d for t in old for d in t.densities], own, new)
    return apply(code, edits)


def _is_tail(term: Term) -> bool:
    return bool(term.densities) and all(d.suffix.endswith("cdf") for d in term.densities)


def _outcomes(program: Program, term: Term) -> set[str]:
    return {compact(program, density.outcome) for density in term.densities}


def _listing(flow: Flow, priors: list[Term]) -> str:
    outcomes = dict.fromkeys(o for term in priors for o in sorted(_outcomes(flow.program, term)))
    if outcomes:
        return f"It has priors on: {', '.join(outcomes)}."
    return f"Its parameters are: {', '.join(flow.parameters)}."


def _has_other_prior(flow: Flow, priors: list[Term], name: str | None) -> bool:
    """Whether a prior is on a function of the parameter, so that a new one would not replace it."""
    outcomes = [[d.outcome for d in term.densities] or [term.node] for term in priors]
    return any(name in flow.sources(*nodes) for nodes in outcomes)


def _in_place(term: Term, statement: str) -> list[Edit]:
    if isinstance(term.node, Tilde):
        return [replace(term.node, statement)]
    if term.block != "model":
        raise InputError("That prior is set outside the model block. Give one for all elements.")
    start, end = term.statement.start, term.statement.end
    return [Edit(start, start, "{ "), replace(term.node, "0"), Edit(end, end, f" {statement} }}")]


def _undo(flow: Flow, own: Program, new: Tilde, term: Term) -> str:
    """Return Stan that takes some elements out of a prior that is alike for all of them."""
    program, density = flow.program, term.density
    part = unwrap(new.outcome)
    if density and isinstance(part, Index) and isinstance(old := unwrap(density.outcome), Index):
        ours = [evaluate(flow, i, {}) for i in part.indices]
        theirs = [evaluate(flow, i, {}) for i in old.indices]
        if any(None not in (a, b) and a != b for a, b in zip(ours, theirs, strict=False)):
            return ""
    if density and _is_alike(flow, term, density):
        arguments = ", ".join(compact(program, argument) for argument in density.arguments)
        return f"target += -{density.distribution}_lpdf({own.source(part)} | {arguments});"
    raise InputError(
        f"The prior on line {program.line(term.node)} cannot be replaced for some elements alone. "
        f"Give one for all of {bare(part)}."
    )


def _is_alike(flow: Flow, term: Term, density: Density) -> bool:
    """Whether each element of the whole variable gets the same density, with full support."""
    kinds = {a.kind for a in signature(flow.program, density.distribution, len(density.arguments))}
    loops = {getattr(statement, "variable", None): statement for statement in term.around}
    if kinds & {*SIDES, "unknown"} or density.distribution.startswith(("lkj", "dirichlet")):
        return False
    if getattr(density.node, "truncation", None) or names(*density.arguments) & loops.keys():
        return False
    extents = {f"1:{size}" for size in lengths(flow, bare(density.outcome))}
    overs = [getattr(loops.get(getattr(i, "name", "")), "over", None) for i in _indices(density)]
    return (
        all(
            isinstance(over, Range) and compact(flow.program, over).replace(" ", "") in extents
            for over in overs
        )
        and len(overs) == sum(not hasattr(statement, "statements") for statement in term.around)
        and all(rank(flow, argument) == 0 for argument in density.arguments)
    )


def _indices(density: Density) -> list[Node]:
    return [i for node in walk(density.outcome) if isinstance(node, Index) for i in node.indices]


def _ends(program: Program, density: Density) -> dict[str, Node]:
    described = signature(program, density.distribution, len(density.arguments))
    ends = {a.kind: n for a, n in zip(described, density.arguments, strict=True) if a.kind in SIDES}
    truncation = getattr(density.node, "truncation", None)
    return ends | {side: end for side in SIDES if (end := getattr(truncation, side, None))}


def _bounds(
    flow: Flow, data: Mapping[str, Any], name: str, old: list[Density], own: Program, new: Tilde
) -> Iterator[Edit]:
    """Make the declared bounds follow the support.

    A bound that only repeats the old prior's goes with it, and one of the new prior's is declared.
    The 0 of a scale stays unless the new end is tighter.
    """
    program, declared = flow.program, flow.parameters[name].type
    if declared.base not in _BOUNDABLE or declared.offset or declared.multiplier:
        return
    density = density_of(new)
    assert density is not None
    wanted, bounds = _ends(program, density), {}
    for side, inward in zip(SIDES, (1, -1), strict=True):
        bound = getattr(declared, side)
        was, now = evaluate(flow, bound, data), evaluate(flow, wanted.get(side), data)
        repeats = was is not None and any(
            equals(flow, _ends(program, d).get(side), data, was) for d in old
        )
        firm = bool(bound) and (is_structural(flow, declared, side) or was is None)
        tighter = was is not None and now is not None and bool((inward * (now - was) > 0).all())
        if now is not None and now.ndim == 0 and (tighter or not firm):
            bounds[side] = f"({own.source(wanted[side])})"
        elif bound and (firm or not repeats):
            bounds[side] = program.source(bound)
    lowest = evaluate(flow, declared.lower, data)
    negative = "lower" not in bounds or (lowest is not None and (lowest < 0).all())
    if new.distribution in POSITIVE and "lower" not in wanted and negative:
        bounds = {"lower": "0", **{side: bounds[side] for side in bounds if side == "upper"}}
    if bounds != {s: program.source(b) for s in SIDES if (b := getattr(declared, s))}:
        yield from _redeclare(flow, declared, name, bounds)


def _redeclare(flow: Flow, declared: Type, name: str, bounds: dict[str, str]) -> Iterator[Edit]:
    """Variables that share the declaration keep their bounds."""
    program = flow.program
    limits = ", ".join(f"{side}={text}" for side, text in bounds.items())
    dims, sizes = (", ".join(map(program.source, part)) for part in (declared.dims, declared.sizes))
    text = f"{dims and f'array[{dims}] '}{declared.base}{limits and f'<{limits}>'}"
    text += sizes and f"[{sizes}]"
    sharing = [other for other, d in flow.parameters.items() if d.type is declared]
    each = (f"{text if other == name else program.source(declared)} {other};" for other in sharing)
    yield replace(flow.parameters[name], " ".join(each))
