"""The shapes that the data block declares.

stanli checks only how many values an array has, so it would read a transposed matrix in silence.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from standfast.model.stanli_engine import StanliEngine
from standfast.model.syntax import Declaration, Name, Node, Program, number


def misshapen(
    program: Program, data: Mapping[str, Any], data_json: Callable[[], str]
) -> Iterator[tuple[Declaration, str]]:
    """Yield each variable of two or more dimensions that has the wrong shape, and what it has."""
    declared = {}
    for declaration in program.declarations("data").values():
        kind, value = declaration.type, data[declaration.name]
        if isinstance(value, np.ndarray) and value.ndim > 1 and value.size:
            square = len(kind.sizes) == 1 and ("matrix" in kind.base or "cholesky" in kind.base)
            declared[declaration] = kind.dims + kind.sizes * (1 + square)
    sizes = _evaluate(
        [node for nodes in declared.values() for node in nodes], program, data, data_json
    )
    for declaration, nodes in declared.items():
        found = list(data[declaration.name].shape[: len(nodes)])
        expected = [sizes.get(node, size) for node, size in zip(nodes, found, strict=True)]
        if found != expected:
            hint = ", so it looks transposed" if found == expected[::-1] else ""
            yield declaration, f"has shape {found}, where {expected} is expected{hint}"


def _evaluate(
    nodes: list[Node], program: Program, data: Mapping[str, Any], data_json: Callable[[], str]
) -> dict[Node, int]:
    sizes: dict[Node, int] = {
        node: int(data[node.name]) for node in nodes if isinstance(node, Name)
    }
    sizes |= {node: int(value) for node in nodes if (value := number(node)) is not None}
    if rest := [node for node in nodes if node not in sizes]:
        values = ", ".join(program.source(node) for node in rest)
        code = program.text[: program.blocks["data"].end]
        code += (
            f" generated quantities {{ array[{len(rest)}] int standfast_sizes = {{{values}}}; }}"
        )
        try:
            row = StanliEngine(code, data_json()).constrain(np.empty((1, 0)), True, 1)[0]
        except RuntimeError:
            # Then the program does not load either, and that error says more.
            return sizes
        sizes |= dict(zip(rest, map(int, row), strict=True))
    return sizes
