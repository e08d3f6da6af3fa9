"""Powers of the terms of a density: each prior statement, all of them, and the likelihood.

The likelihood is never edited, since a weight inside its loops can slow it many times. Its power
is that of the whole model block, less that of each other term.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from standfast.model.calls import bindings
from standfast.model.edits import Edit, append, apply, prepend
from standfast.model.hyperparameters import Direction, numbered
from standfast.model.syntax import Block, Increment, Node, Program, Tilde
from standfast.model.terms import Term, compact, find_terms

WHOLE, FIXED = "the model block", "layers and unknown terms"
_BEFORE, _START = "standfast_before", "standfast_start"


@dataclass(frozen=True, eq=False)
class Component:
    """`label` is prior, likelihood, or a statement, which then has a `place`."""

    label: str
    direction: Direction
    place: Node | None = None


def find_components(program: Program) -> tuple[list[Component], list[tuple[Node, str]]]:
    """Return what can be raised to a power, and the terms that cannot, each with the reason."""
    terms = find_terms(program)
    slots = {term: _slot(term) for term in terms}
    priors = [term for term in terms if slots[term] is term]
    labels = numbered([_label(program, term) for term in priors])
    found = [Component(x, {t: 1.0}, t.node) for x, t in zip(labels, priors, strict=True)]
    if priors:
        found.insert(0, Component("prior", dict.fromkeys(priors, 1.0)))
    hidden = [term for term in terms if _is_hidden(term) and term.role in ("prior", "likelihood")]
    if any(term.role == "likelihood" and term not in hidden for term in terms):
        others = dict.fromkeys(filter(None, slots.values()), -1.0)
        found.insert(bool(priors), Component("likelihood", {WHOLE: 1.0, **others}))
    reasons = dict.fromkeys(hidden, "it adds to the target outside the model block")
    unknown = "it is not plainly a prior, nor plainly likelihood"
    reasons |= {term: unknown for term in terms if term.role == "unknown"}
    return found, [
        (term.node, f"Power-scaling leaves {_label(program, term)} alone: {reason}.")
        for term, reason in reasons.items()
    ]


def _is_hidden(term: Term) -> bool:
    return term.is_call and term.block != "model"


def _slot(term: Term) -> Hashable:
    if term.role in ("likelihood", "constant") or _is_hidden(term):
        return None
    return term if term.role == "prior" else FIXED


def _label(program: Program, term: Term) -> str:
    outcomes = {compact(program, density.outcome) for density in term.densities}
    if len(outcomes) == 1:
        law = term.densities[0].distribution if len(term.densities) == 1 else "mixture"
        return f"{outcomes.pop()} ~ {law}"
    return compact(program, term.node)


def exponent_edits(
    program: Program, slot: Callable[[Hashable], str], inner: list[Edit], last: str | None = None
) -> list[Edit]:
    """Return edits that raise each term to the power 1 + its slot, on top of the `inner` edits.

    Given the statements `last` to end the model block with, the caller multiplies the log density
    by 1 + the slot of `WHOLE`. Reading the target there slows stanli's loops five times or more.
    """
    if "model" not in program.blocks:
        return [append(program, "model", last or "")]
    groups: dict[Node, list[Term]] = {}
    for term in find_terms(program):
        groups.setdefault(term.around[0] if term.around else term.statement, []).append(term)
    edits = [prepend(program, "model", f"real {_START} = target(); real {_BEFORE};")]
    for outermost, terms in groups.items():
        slots = {_slot(term) for term in terms}
        direct = all(isinstance(t.statement, Tilde | Increment) or t.is_call for t in terms)
        if slots == {None}:
            continue
        slow = any(_needs_target(program, term) for term in terms)
        if len(slots) == 1 and direct and slow and terms[0].around:
            edits += _measured(outermost, slot(slots.pop()), braces=False)
            continue
        for term in filter(_slot, terms):
            edits += _scaled(program, term, slot(_slot(term)), inner)
    whole = "target()" if last is None else "0"
    ending = f"target += {slot(WHOLE)} * ({whole} - {_START}); {last or ''}"
    return [*edits, append(program, "model", ending)]


def _needs_target(program: Program, term: Term) -> bool:
    """Whether no expression has the term's value."""
    node = term.node
    own = isinstance(node, Tilde) and (node.truncation or any(bindings(program, node)))
    return term.is_call or bool(own)


def _measured(statement: Node, power: str, braces: bool) -> list[Edit]:
    """Read the target before and after. Inside a long loop, that is slow on stanli."""
    before = f"{'{' * braces} {_BEFORE} = target(); "
    after = f" target += {power} * (target() - {_BEFORE}); {'}' * braces}"
    return [
        Edit(statement.start, statement.start, before),
        Edit(statement.end, statement.end, after),
    ]


def _scaled(program: Program, term: Term, power: str, inner: list[Edit]) -> list[Edit]:
    node = term.node
    if _needs_target(program, term):
        alone = bool(term.around) and not isinstance(term.around[-1], Block)
        return _measured(term.statement, power, braces=alone)
    if isinstance(node, Tilde):
        outcome, *arguments = (
            apply(program.text, inner, n) for n in (node.outcome, *node.arguments)
        )
        call = f"{node.distribution}_lpdf({outcome} | {', '.join(arguments)})"
        return [Edit(node.start, node.end, f"target += (1 + {power}) * {call};")]
    scaled = f"((1 + {power}) * ({apply(program.text, inner, node)}))"
    return [Edit(node.start, node.end, scaled)]
