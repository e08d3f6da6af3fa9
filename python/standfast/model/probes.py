"""A copy of a program from which CmdStan's `log_prob` method also gives Stan's transforms.

CmdStan maps no point between constrained and unconstrained space, but it does give gradients in
batches and at full precision. So the copy has one more parameter, a vector of probes, and can
swap its model block for ``sum(probe[i] * value[i])``, whose gradient in the probes is the values.
"""

from enum import IntEnum

from standfast.model.edits import append, apply, prepend
from standfast.model.syntax import Node, Program, Type
from standfast.model.tokens import scan

TASK, COUNT = "standfast_task", "standfast_probes"
PROBE, _AT = "standfast_probe", "standfast_at"

# Each constrained type, with the stem of Stan's function that inverts it.
_STEMS = {
    "row_stochastic_matrix": "stochastic_row",
    "column_stochastic_matrix": "stochastic_column",
    "sum_to_zero_vector": "sum_to_zero",
    "sum_to_zero_matrix": "sum_to_zero",
} | {
    base: base
    for base in (
        *("simplex", "unit_vector", "ordered", "positive_ordered"),
        *("cov_matrix", "corr_matrix", "cholesky_factor_cov", "cholesky_factor_corr"),
    )
}


class Task(IntEnum):
    """The value of the data `TASK`. `COUNT` is the number of values that the task gives."""

    DENSITY = 0
    """The program as it was."""
    NOTHING = 1
    PARAMETERS = 2
    TRANSFORMED = 3
    """The parameters, then the transformed parameters."""
    UNCONSTRAINED = 4


def with_probes(program: Program) -> str:
    """Return the copy's text, which keeps the lines of the program."""
    parameters = program.declarations("parameters").values()
    transformed = program.declarations("transformed parameters").values()
    tasks = {
        Task.PARAMETERS: [_constrained(program, d.name, d.type) for d in parameters],
        Task.TRANSFORMED: [_constrained(program, d.name, d.type) for d in transformed],
        Task.UNCONSTRAINED: [_unconstrained(program, d.name, d.type) for d in parameters],
    }
    conditions = {task: f"{TASK} == {task:d}" for task in tasks}
    conditions[Task.PARAMETERS] += f" || {conditions[Task.TRANSFORMED]}"
    probing = f"{{ int {_AT} = 0; " + " ".join(
        f"if ({conditions[task]}) {{ {' '.join(statements)} }}"
        for task, statements in tasks.items()
    )
    edits = [
        append(program, "data", f"int {TASK}; int {COUNT};"),
        append(program, "parameters", f"vector[{COUNT}] {PROBE};"),
    ]
    if "model" in program.blocks:
        edits.append(prepend(program, "model", f"if ({TASK} == {Task.DENSITY:d}) {{"))
        probing = f"}} else {probing}"
    return apply(program.text, [*edits, append(program, "model", f"{probing} }}")])


def _constrained(program: Program, value: str, declared: Type, depth: int = 0) -> str:
    """Return statements that probe each element in CmdStan's order: the first index fastest."""
    sizes = [_line(program, size) for size in (*declared.dims, *declared.sizes)]
    if len(declared.sizes) == 1 and ("matrix" in declared.base or "cholesky" in declared.base):
        sizes.append(sizes[-1])
    indices = [f"standfast_i{depth + offset}" for offset in range(len(sizes))]
    element = f"{value}[{', '.join(indices)}]" if indices else value
    loops = [f"for ({index} in 1:({size}))" for index, size in zip(indices, sizes, strict=True)]
    members = [
        _constrained(program, f"{element}.{position}", member, depth + len(sizes))
        for position, member in enumerate(declared.members, 1)
    ]
    return f"{' '.join(reversed(loops))} {{ {' '.join(members) or _probe(element, declared)} }}"


def _unconstrained(program: Program, value: str, declared: Type, depth: int = 0) -> str:
    """Return statements that probe each coordinate: arrays by rows, matrices by columns."""
    element, loops = _inverse(program, value, declared), []
    for offset in range(len(declared.dims) + bool(declared.sizes)):
        items = element if offset < len(declared.dims) else f"to_array_1d({element})"
        # With single braces, stanc gives two nested loops one C++ variable.
        loops.append(f"for (standfast_v{depth + offset} in {items}) {{ {{")
        element = f"standfast_v{depth + offset}"
    members = [
        _unconstrained(program, f"{element}.{position}", member, depth + len(loops))
        for position, member in enumerate(declared.members, 1)
    ]
    return " ".join([*loops, *(members or [_probe(element, declared)]), "} }" * len(loops)])


def _inverse(program: Program, value: str, declared: Type) -> str:
    if declared.base in _STEMS:
        return f"{_STEMS[declared.base]}_unconstrain({value})"
    if declared.offset or declared.multiplier:
        offset = _line(program, declared.offset) if declared.offset else "0.0"
        multiplier = _line(program, declared.multiplier) if declared.multiplier else "1.0"
        return f"offset_multiplier_unconstrain({value}, {offset}, {multiplier})"
    sides = {"lower": declared.lower, "upper": declared.upper}
    bounds = {side: _line(program, bound) for side, bound in sides.items() if bound}
    if not bounds:
        return value
    return f"{'_'.join(bounds)}_bound_unconstrain({value}, {', '.join(bounds.values())})"


def _probe(element: str, declared: Type) -> str:
    is_complex = declared.base.startswith("complex")
    parts = [f"get_real({element})", f"get_imag({element})"] if is_complex else [element]
    return " ".join(f"{_AT} += 1; target += {PROBE}[{_AT}] * {part};" for part in parts)


def _line(program: Program, node: Node) -> str:
    """Return a node's text on one line, without its comments."""
    return " ".join(token.text for token in scan(program.source(node)))
