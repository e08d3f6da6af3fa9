"""The syntax tree of a Stan program. `parser.parse` builds it.

Every node knows its span: its text is ``program.text[node.start:node.end]``. Nodes compare and
hash by identity, so two literals that read the same stay apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass

BLOCKS = (
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
)


@dataclass(frozen=True, eq=False)
class Node:
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Literal(Node):
    """`kind` is int, real, imaginary or string. A minus sign is an `Operation` around it."""

    kind: str
    text: str


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str


@dataclass(frozen=True, eq=False)
class Call(Node):
    """``name(a, b)`` or ``name(a | b)``. It is a statement too, as are print and reject."""

    name: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Operation(Node):
    """One operand (``-``, ``+``, ``!``, ``'``, and ``(`` for brackets), two, or three (``?``)."""

    operator: str
    operands: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Range(Node):
    """``lower:upper`` as an index, a loop's range or a truncation. Either end may be absent."""

    lower: Node | None
    upper: Node | None


@dataclass(frozen=True, eq=False)
class Index(Node):
    base: Node
    indices: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Member(Node):
    """``base.position`` of a tuple."""

    base: Node
    position: int


@dataclass(frozen=True, eq=False)
class Collection(Node):
    """``[a, b]``, ``{a, b}`` or the tuple ``(a, b)``, told apart by the opening `bracket`."""

    bracket: str
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Type(Node):
    """``array[dims] base<lower, upper, offset, multiplier>[sizes]``, or a tuple of `members`.

    A function's argument has no sizes, and each of its `dims` is an empty `Range`.
    """

    base: str
    dims: tuple[Node, ...] = ()
    sizes: tuple[Node, ...] = ()
    members: tuple["Type", ...] = ()
    lower: Node | None = None
    upper: Node | None = None
    offset: Node | None = None
    multiplier: Node | None = None

    @property
    def is_scalar(self) -> bool:
        return not self.dims and self.base in ("int", "real", "complex")


@dataclass(frozen=True, eq=False)
class Declaration(Node):
    """One variable. ``real a, b;`` gives two, which share their span and their `type`."""

    type: Type
    name: str
    value: Node | None


@dataclass(frozen=True, eq=False)
class Assignment(Node):
    """``target operator value;`` with ``=``, ``+=`` and so on. ``jacobian +=`` is one too."""

    target: Node
    operator: str
    value: Node


@dataclass(frozen=True, eq=False)
class Increment(Node):
    """``target += value;``"""

    value: Node


@dataclass(frozen=True, eq=False)
class Tilde(Node):
    """``outcome ~ distribution(arguments) T[lower, upper];``"""

    outcome: Node
    distribution: str
    arguments: tuple[Node, ...]
    truncation: Range | None


@dataclass(frozen=True, eq=False)
class Jump(Node):
    """`keyword` is return, break or continue."""

    keyword: str
    value: Node | None


@dataclass(frozen=True, eq=False)
class Block(Node):
    """Statements in braces, from ``{`` to ``}``. A profile is one too, and so is a lone ``;``."""

    statements: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class For(Node):
    """`over` is a `Range`, or the container of a foreach loop."""

    variable: str
    over: Node
    body: Node


@dataclass(frozen=True, eq=False)
class While(Node):
    condition: Node
    body: Node


@dataclass(frozen=True, eq=False)
class If(Node):
    condition: Node
    then: Node
    otherwise: Node | None


@dataclass(frozen=True, eq=False)
class Function(Node):
    """A definition, or a forward declaration if `body` is None."""

    returns: Type
    name: str
    arguments: tuple[Declaration, ...]
    body: Block | None


@dataclass(frozen=True, eq=False)
class Program:
    """`blocks` maps the names in `BLOCKS` to those that the program has."""

    text: str
    blocks: dict[str, Block]

    def source(self, node: Node) -> str:
        return self.text[node.start : node.end]

    def line(self, node: Node) -> int:
        return self.text.count("\n", 0, node.start) + 1

    def statements(self, block: str) -> tuple[Node, ...]:
        return self.blocks[block].statements if block in self.blocks else ()

    def declarations(self, block: str) -> dict[str, Declaration]:
        """Return the variables at the top level of a block, in order."""
        return {s.name: s for s in self.statements(block) if isinstance(s, Declaration)}

    @property
    def functions(self) -> list[Function]:
        """The definitions. Overloads share a name."""
        return [s for s in self.statements("functions") if isinstance(s, Function) and s.body]


def children(node: Node) -> Iterator[Node]:
    for value in vars(node).values():
        if isinstance(value, Node):
            yield value
        elif isinstance(value, tuple):
            yield from value


def walk(*roots: Node | None) -> Iterator[Node]:
    """Yield the roots and all that is under them, parents first."""
    stack = [root for root in reversed(roots) if root is not None]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(list(children(node))))


def names(*roots: Node | None) -> set[str]:
    """Return every variable that is mentioned, in indices and sizes too."""
    return {node.name for node in walk(*roots) if isinstance(node, Name)}


def unwrap(node: Node) -> Node:
    """Return the expression inside any round brackets."""
    while isinstance(node, Operation) and node.operator == "(":
        node = node.operands[0]
    return node


def variable(node: Node) -> str | None:
    """Return ``x`` for ``x``, ``x[i, 2:]`` or ``x.1``, and None for any other expression."""
    node = unwrap(node)
    while isinstance(node, Index | Member):
        node = unwrap(node.base)
    return node.name if isinstance(node, Name) else None


def number(node: Node | None) -> float | None:
    """Return the value of a literal with any signs and brackets, and None for anything else."""
    sign = 1.0
    while isinstance(node, Operation) and len(node.operands) == 1 and node.operator in "(+-":
        sign, node = (-sign if node.operator == "-" else sign), node.operands[0]
    if isinstance(node, Literal) and node.kind in ("int", "real"):
        return sign * float(node.text)
    return None


def nested(
    statements: tuple[Node, ...], around: tuple[Node, ...] = ()
) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """Yield each statement with the loops, conditions and blocks around it, outermost first."""
    for statement in statements:
        yield statement, around
        match statement:
            case Block():
                inner = statement.statements
            case For() | While():
                inner = (statement.body,)
            case If():
                inner = tuple(s for s in (statement.then, statement.otherwise) if s)
            case _:
                continue
        yield from nested(inner, (*around, statement))
