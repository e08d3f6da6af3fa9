"""What goes on inside the user's own functions, as their callers see it."""

from collections.abc import Iterator
from dataclasses import dataclass

from standfast.model.dataflow import Flow
from standfast.model.distributions import Density, density_of, split_density
from standfast.model.edits import Edit
from standfast.model.syntax import (
    Assignment,
    Call,
    Declaration,
    Function,
    Literal,
    Name,
    Node,
    Program,
    Tilde,
    names,
    unwrap,
    variable,
    walk,
)
from standfast.model.tokens import scan


@dataclass(frozen=True, eq=False)
class Inner:
    """A density in a function's body. `outcome` and `given` are the caller's expressions that
    reach its outcome and its arguments. In `density`, what the caller cannot name is blank.
    """

    density: Density
    outcome: list[Node]
    given: list[Node]


def _family(name: str) -> str:
    """foo_lpdf, foo_lupdf and foo_lcdf share their arguments, and ``~ foo`` may call them all."""
    return parts[0] + "~" if (parts := split_density(name)) else name


def _callee(node: Node) -> str | None:
    if isinstance(node, Tilde):
        return node.distribution + "~"
    return _family(node.name) if isinstance(node, Call) else None


def bindings(program: Program, node: Node) -> Iterator[tuple[Function, dict[str, Node]]]:
    """Yield each of the user's functions that a node may call, with its arguments by name."""
    if isinstance(node, Tilde | Call):
        given = (node.outcome, *node.arguments) if isinstance(node, Tilde) else node.arguments
        for function in program.functions:
            fits = len(function.arguments) == len(given) and not function.name.endswith("cdf")
            if fits and _family(function.name) == _callee(node):
                yield function, {a.name: x for a, x in zip(function.arguments, given, strict=True)}


def inner_densities(flow: Flow, node: Node) -> list[Inner]:
    """Return the densities in the bodies of the functions that an expression calls."""
    found = []
    for call in flow.expressions(node):
        for function, actual in bindings(flow.program, call):
            for density in filter(None, map(density_of, walk(function.body))):
                seen = [_as_seen(n, actual) for n in (density.outcome, *density.arguments)]
                outer = Density(
                    density.node, density.distribution, density.suffix, seen[0], (*seen[1:],)
                )
                outcome = _reaching(function, actual, density.outcome)
                found.append(Inner(outer, outcome, _reaching(function, actual, *density.arguments)))
    return found


def _as_seen(node: Node, actual: dict[str, Node]) -> Node:
    plain = unwrap(node)
    if isinstance(plain, Name) and plain.name in actual:
        return actual[plain.name]
    return Literal(node.start, node.end, "string", "") if names(node) else node


def _reaching(function: Function, actual: dict[str, Node], *nodes: Node) -> list[Node]:
    read, count = names(*nodes), -1
    while len(read) > count:
        count = len(read)
        for inner in walk(function.body):
            if (isinstance(inner, Declaration) and inner.name in read) or (
                isinstance(inner, Assignment) and variable(inner.target) in read
            ):
                read |= names(inner.value)
    return [node for name, node in actual.items() if name in read]


def pass_vector(program: Program, name: str, needs: set[Node]) -> list[Edit]:
    """Return edits that hand a vector down to the functions that hold the nodes in `needs`."""
    families: set[str] = set()
    for _ in program.functions:
        count = len(families)
        for function in program.functions:
            if any(node in needs or _callee(node) in families for node in walk(function.body)):
                families.add(_family(function.name))
        if len(families) == count:
            break
    edits = []
    for node in walk(*program.blocks.values()) if families else ():
        if isinstance(node, Function) and _family(node.name) in families:
            last, before = getattr(node.body, "start", node.end), ", " * bool(node.arguments)
            edits.append(_last_argument(program, node, last, f"{before}vector {name}"))
        elif isinstance(node, Call | Tilde) and _callee(node) in families:
            last, before = node.end, ", " * bool(node.arguments)
            if isinstance(node, Tilde) and node.truncation:
                last = node.truncation.start
            elif isinstance(node, Call) and split_density(node.name) and len(node.arguments) == 1:
                before = "" if "|" in program.text[node.arguments[0].end : last] else " | "
            edits.append(_last_argument(program, node, last, before + name))
    return edits


def _last_argument(program: Program, node: Node, end: int, text: str) -> Edit:
    closing = [token for token in scan(program.text[node.start : end]) if token.text == ")"][-1]
    return Edit(node.start + closing.start, node.start + closing.start, text)
