"""Stan that declares a variable anew, as its old self plus a small move.

Moving a parameter, with the Jacobian of the move, leaves the posterior as it is. It changes only
the noise of a derivative, and for two kinds of hyperparameter that decides its worth:

* A bound. Stan's own transform would stretch the whole range, so that a far bound has a large
  score, which a large direct term cancels. Here only values near the bound follow it.
* A constant of a non-centred transform, for the same reason. A shift and a stretch of the
  standard variable can hold the transformed one still.
"""

from collections.abc import Callable

from standfast.model.dataflow import Flow
from standfast.model.rows_shapes import extents, rank
from standfast.model.syntax import Node, Type

FIXED_PREFIX = "standfast_fixed_"
WIDTHS, JACOBIAN = "standfast_widths", "standfast_jacobian"

Text = Callable[[Node], str]


def free_type(declared: Type, text: Text) -> str:
    """Return the type without its constraints."""
    own = list(map(text, extents(declared)[len(declared.dims) :]))
    base = "row_vector" if declared.base == "row_vector" else ("real", "vector", "matrix")[len(own)]
    array = f"array[{', '.join(map(text, declared.dims))}] " if declared.dims else ""
    return array + base + (f"[{', '.join(own)}]" if own else "")


def each(sizes: list[str], body: Callable[[str, str], str]) -> str:
    """Return loops around `body(subscript, position)`. The position counts by rows, from 1."""
    indices = [f"standfast_{axis}" for axis in "ijklmnopqr"[: len(sizes)]]
    loops, position = "", "1"
    for index, extent in zip(indices, sizes, strict=True):
        loops += f"for ({index} in 1:({extent})) "
        position = f"(({position} - 1) * ({extent}) + {index})" if position != "1" else index
    return f"{loops}{{ {body(''.join(f'[{index}]' for index in indices), position)} }}"


def move_data(name: str, declared: Type, fixed: Text, slots: str, offset: int) -> str:
    """Each element gains its own slot."""
    loops = each(
        list(map(fixed, extents(declared))),
        lambda at, i: f"{name}{at} = {FIXED_PREFIX}{name}{at} + {slots}[{offset} + {i}];",
    )
    return f"{free_type(declared, fixed)} {name}; {loops}"


def move_affine(name: str, declared: Type, fixed: Text, shift: str, stretch: str) -> str:
    dims = list(map(fixed, declared.dims))
    count = " * ".join(f"({size})" for size in (*map(fixed, extents(declared)), "1"))
    loops = each(
        dims, lambda at, _: f"{name}{at} = {FIXED_PREFIX}{name}{at} * exp({stretch}) + {shift};"
    )
    return f"{free_type(declared, fixed)} {name}; {loops} {JACOBIAN} += {count} * {stretch};"


def move_bounded(flow: Flow, name: str, offsets: dict[str, int], fixed: Text, moved: Text) -> str:
    """θ gains δ φ(θ) for a bound that gains δ. φ is 1 at that bound and 0 at the other one.

    It falls off as exp(-distance / width), with the widths for each side that moves in the data,
    from that side's offset on.
    """
    declared = flow.parameters[name].type

    def body(at: str, position: str) -> str:
        def end(side: str, text: Text) -> str:
            node = getattr(declared, side)
            return f"({text(node)})" + (at if rank(flow, node) else "")

        old = f"{FIXED_PREFIX}{name}{at}"
        lines, slopes = [f"{name}{at} = {old};"], []
        for side, offset in offsets.items():
            width = f"{WIDTHS}[{offset} + {position}]"
            other, sign = ("lower", 1) if side == "upper" else ("upper", -1)
            here, pull = end(side, fixed), f"standfast_{side}"
            decay = f"exp({sign} * ({old} - {here}) / {width})"
            lines.append(f"real {pull} = ({end(side, moved)} - {here}) * {decay};")
            share, rate = "1", "0"
            if getattr(declared, other):
                rate = f"inv({here} - {end(other, fixed)})"
                share = f"({old} - {end(other, fixed)}) * {rate}"
            lines.append(f"{name}{at} += {pull} * {share};")
            slopes.append(f"{pull} * ({share} * {sign} / {width} + {rate})")
        # The log Jacobian to first order, which is all that a derivative sees.
        return f"{' '.join(lines)} {JACOBIAN} += {' + '.join(slopes)};"

    loops = each(list(map(fixed, extents(declared))), body)
    return f"{free_type(declared, fixed)} {name}; {loops}"
