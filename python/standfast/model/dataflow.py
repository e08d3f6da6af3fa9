"""Which variables the value of an expression comes from.

The analysis goes by name and ignores the order of statements, so it may see a dependence that is
not there, and never misses one. Generated quantities are left out: no density reads them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from standfast.model.syntax import (
    Assignment,
    Call,
    Declaration,
    For,
    If,
    Index,
    Name,
    Node,
    Operation,
    Program,
    Range,
    Type,
    While,
    children,
    names,
    nested,
    variable,
    walk,
)

_BLOCKS = ("data", "transformed data", "parameters", "transformed parameters", "model")
_SHAPE_ONLY = {"rows", "cols", "size", "num_elements", "dims"}
# These pick from, repeat or reshape their first argument. The others are sizes and positions.
RESHAPING = {
    *("segment", "head", "tail", "block", "col", "row", "sub_col", "sub_row"),
    *("rep_vector", "rep_row_vector", "rep_matrix", "rep_array"),
    *("to_vector", "to_row_vector", "to_matrix", "to_array_1d", "to_array_2d"),
}


@dataclass(frozen=True, eq=False)
class Flow:
    """`values` has, for each variable, every expression that is assigned to it or to a part.

    `selectors` has the indices and conditions that decide where and whether that happens.
    """

    program: Program
    data: dict[str, Declaration]
    parameters: dict[str, Declaration]
    types: dict[str, Type]
    values: dict[str, list[Node]]
    selectors: dict[str, list[Node]]

    def expressions(self, *nodes: Node | None) -> Iterator[Node]:
        """Yield each expression whose value reaches the nodes, through any assignments."""
        stack, seen = [node for node in reversed(nodes) if node], set()
        while stack:
            node = stack.pop()
            yield node
            if isinstance(node, Name) and node.name not in seen:
                seen.add(node.name)
                stack.extend(reversed(self.values.get(node.name, ())))
            stack.extend(reversed(operands(node)))

    def sources(self, *nodes: Node | None) -> set[str]:
        """Return the variables whose values reach the nodes. An index or a size is no source."""
        return {node.name for node in self.expressions(*nodes) if isinstance(node, Name)}

    def influences(self, *nodes: Node | None) -> set[str]:
        """Return the sources, and whatever acts through an index, a size or a condition."""
        found, pending = set(), names(*nodes)
        while pending:
            name = pending.pop()
            found.add(name)
            pending |= names(*self.values.get(name, ()), *self.selectors.get(name, ())) - found
        return found

    def varies(self, *nodes: Node | None) -> bool:
        """Whether any of the nodes depends on a parameter."""
        return not self.parameters.keys().isdisjoint(self.sources(*nodes))

    def data_in(self, *nodes: Node | None) -> set[str]:
        """Return the variables of the data block among the sources."""
        return self.sources(*nodes) & self.data.keys()


def operands(node: Node) -> tuple[Node, ...]:
    """Return the parts of an expression that its value is made of."""
    match node:
        case Index():
            return (node.base,)
        case Call() if node.name in _SHAPE_ONLY:
            return ()
        case Call() if node.name in RESHAPING:
            return node.arguments[:1]
        case Operation(operator="?"):
            return node.operands[1:]
        case Range():
            return ()
    return tuple(children(node))


def conditions(around: tuple[Node, ...]) -> list[Node]:
    """Return the conditions of the branches and while loops among the enclosing statements."""
    return [s.condition for s in around if isinstance(s, If | While)]


@lru_cache(maxsize=32)
def trace(program: Program) -> Flow:
    types: dict[str, Type] = {}
    values: dict[str, list[Node]] = defaultdict(list)
    selectors: dict[str, list[Node]] = defaultdict(list)
    for block in _BLOCKS:
        for statement, around in nested(program.statements(block)):
            match statement:
                case Declaration():
                    types[statement.name] = statement.type
                    if statement.value:
                        values[statement.name].append(statement.value)
                case Assignment():
                    # The left side may unpack a tuple into several variables.
                    parts = getattr(statement.target, "items", (statement.target,))
                    places = [n for n in walk(statement.target) if isinstance(n, Index)]
                    for name in filter(None, map(variable, parts)):
                        values[name].append(statement.value)
                        selectors[name] += [i for place in places for i in place.indices]
                        selectors[name] += conditions(around)
                case For():
                    values[statement.variable].append(statement.over)
    data, parameters = program.declarations("data"), program.declarations("parameters")
    return Flow(program, data, parameters, types, dict(values), dict(selectors))
