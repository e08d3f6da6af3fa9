"""The values of simple Stan expressions, without Stan: ``sqrt(10)``, ``2 * s[1]``."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from standfast.arrays import Array
from standfast.model.dataflow import Flow
from standfast.model.syntax import (
    Call,
    Collection,
    Index,
    Literal,
    Name,
    Node,
    Operation,
    names,
    unwrap,
    variable,
    walk,
)

_UNARY: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("(", "+", "to_vector"), np.asarray),
    "-": np.negative,
    "'": np.transpose,
    "diag_matrix": np.diag,
    "inv": np.reciprocal,
    **{name: getattr(np, name) for name in ("sqrt", "square", "exp", "log", "log10", "abs")},
    **{name: getattr(np, name) for name in ("mean", "max", "min")},
    "inv_sqrt": lambda x: 1 / np.sqrt(x),
    "logit": lambda p: np.log(p / (1 - p)),
    "sd": lambda x: np.std(x, ddof=1),
}
_BINARY: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": np.dot,
    ".*": operator.mul,
    **dict.fromkeys(("/", "./"), operator.truediv),
    **dict.fromkeys(("^", ".^", "pow"), operator.pow),
}


def evaluate(flow: Flow, node: Node | None, values: Mapping[str, Any]) -> Array | None:
    """Return an expression's value, or None if it is beyond this or not finite.

    A repeated number comes back as the number, and an unknown index picks all elements.
    """
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(_value(flow, node, values), dtype=float)
    except (LookupError, ValueError, TypeError, RecursionError):
        return None
    return result if result.size and np.isfinite(result).all() else None


def constant(flow: Flow, node: Node | None) -> float | None:
    """Return the value of a scalar expression that is made of numbers alone."""
    repeats = any(isinstance(n, Call) and n.name.startswith("rep_") for n in walk(node))
    value = None if repeats or names(node) else evaluate(flow, node, {})
    return None if value is None or value.ndim else float(value)


def equals(flow: Flow, node: Node | None, values: Mapping[str, Any], number: Any) -> bool:
    """Whether each element of an expression is known to be this number."""
    found = evaluate(flow, node, values)
    return found is not None and bool((found == number).all())


def is_integer(flow: Flow, node: Node) -> bool:
    """Whether Stan may compute it in integers, where a quotient is rounded."""
    node = unwrap(node)
    if isinstance(node, Operation):
        return "^" not in node.operator and all(is_integer(flow, x) for x in node.operands)
    if isinstance(node, Literal):
        return node.kind == "int"
    if isinstance(node, Call):
        return node.name in ("size", "num_elements", "rows", "cols", "to_int")
    name = variable(node)
    return name is not None and (name not in flow.types or flow.types[name].base == "int")


def _value(flow: Flow, node: Node | None, values: Mapping[str, Any]) -> Any:
    match node:
        case Literal(kind="int" | "real"):
            return np.float64(node.text.replace("_", ""))
        case Name() if node.name in values:
            return np.asarray(values[node.name], dtype=float)
        case Name():
            (only,) = flow.values[node.name]
            return _value(flow, only, values)
        case Index():
            base, places = (
                _value(flow, node.base, values),
                [constant(flow, i) for i in node.indices],
            )
            known = [int(place) - 1 for place in places if place is not None]
            return base[tuple(known)] if len(places) == len(known) <= np.ndim(base) else base
        case Collection():
            return np.array([_value(flow, item, values) for item in node.items])
        case Call(name="pi"):
            return math.pi
        case Call() if node.name.startswith("rep_"):
            return _value(flow, node.arguments[0], values)
        case Call() | Operation():
            name = node.name if isinstance(node, Call) else node.operator
            operands = node.arguments if isinstance(node, Call) else node.operands
            table = {1: _UNARY, 2: _BINARY}[len(operands)]
            result = table[name](*(_value(flow, operand, values) for operand in operands))
            return np.trunc(result) if name == "/" and is_integer(flow, node) else result
    raise ValueError
