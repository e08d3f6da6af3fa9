"""The model after a change that a user types: another prior statement, or another value."""

import difflib
import re

import numpy as np

from standfast.arrays import Array
from standfast.errors import InputError, UnsupportedProgram
from standfast.model.arithmetic import evaluate
from standfast.model.dataflow import trace
from standfast.model.edits import apply, replace
from standfast.model.hyperparameters import Element, Hyperparameter, find_hyperparameters
from standfast.model.model import Model
from standfast.model.parser import parse, parse_expression
from standfast.model.replace_prior import replace_prior
from standfast.model.syntax import Node
from standfast.model.tokens import scan

# A prior is invalid if Stan rejects it at all of these many points, at several distances from 0.
PROBES, PROBE_SCALES = 16, (0.1, 1.0, 4.0)
EXAMPLES = 'Write a statement, such as "tau ~ normal(0, 1)", or a value, such as "prior_sd = 2".'


def changed(model: Model, change: str) -> Model:
    """Return the changed model, or raise InputError. Parts between semicolons are made together."""
    result = model
    try:
        parts = _parts(change)
        # Statements come first and data last, all at once, so that only the whole must be valid.
        for part in (part for part in parts if _is_statement(part)):
            result = result.variant(replace_prior(result.code, result.data, part + ";"))
        if values := [part for part in parts if not _is_statement(part)]:
            result = _with_values(result, values)
        if result.parameter_names != model.parameter_names:
            raise InputError("It changes the sizes of the parameters.")
        _check_valid(model, result)
    except (InputError, UnsupportedProgram) as error:
        cause = str(error)
        if cause.startswith("expected"):
            cause = f"It is not Stan: {cause.rpartition(' on line')[0]}.\n{EXAMPLES}"
        raise InputError(f'The change "{change}" cannot be made. {cause}') from None
    return result


def _parts(change: str) -> list[str]:
    parts, first, last = [], None, 0
    for token in scan(change + "\n;"):
        if token.text != ";":
            first, last = token.start if first is None else first, token.end
        elif first is not None:
            parts.append(change[first:last])
            first = None
    if not parts or not all("~" in part or "=" in part for part in parts):
        raise InputError(EXAMPLES)
    return parts


def _is_statement(part: str) -> bool:
    """A literal's name has a "~" too, as in ``beta ~ normal: sigma = 2``."""
    return "=" not in [token.text for token in scan(part)] and "~" in part


def _with_values(model: Model, parts: list[str]) -> Model:
    program = parse(model.code)
    flow = trace(program)
    data: dict[str, Array] = {}
    edits = []
    for part in parts:
        left, _, right = part.rpartition("=")
        name, value = "".join(left.split()), evaluate(flow, parse_expression(right), model.data)
        if value is None:
            raise InputError(f'"{right.strip()}" is not a finite number, nor a list of them.')
        if isinstance(model.data.get(name), np.ndarray):
            data[name] = _shaped(name, value, model.data[name].shape)
            continue
        hyper = _named(model, name, left.strip())
        distance = float(_shaped(name, value, ())) - hyper.value
        for key, rate in hyper.direction.items():
            if isinstance(key, Element):
                values = data.setdefault(key.name, model.data[key.name].copy())
                values[key.indices] = value if rate == 1 else values[key.indices] + rate * distance
            elif isinstance(key, Node):
                edits.append(replace(key, f"({float(value)!r})"))
    # A literal bound that repeats a variable's value goes with it.
    for hyper in find_hyperparameters(model)[0]:
        if hyper.element and hyper.label in data:
            tied = [key for key in hyper.direction if isinstance(key, Node)]
            edits += [replace(key, f"({float(data[hyper.label])!r})") for key in tied]
    return model.variant(apply(model.code, edits), data, engine=model.engine.name)


def _shaped(name: str, value: Array, shape: tuple[int, ...]) -> Array:
    """One number fills a vector. It does not fill a matrix, whose diagonal may be meant."""
    if value.shape != shape and (value.ndim or len(shape) > 1):
        wanted = f"has shape {list(shape)}" if shape else "is one number"
        found = f"has shape {list(value.shape)}" if value.ndim else "is one number"
        raise InputError(f"{name} {wanted}, and the new value {found}.")
    return np.broadcast_to(value, shape).copy()


def _named(model: Model, name: str, typed: str) -> Hyperparameter:
    flow = trace(parse(model.code))
    variable = name.partition("[")[0]
    real = variable in flow.data and flow.data[variable].type.base != "int"
    found = find_hyperparameters(model, [variable] * real)[0]
    by_label = {"".join(hyper.label.split()): hyper for hyper in found}
    if name in by_label:
        return by_label[name]
    if index := re.fullmatch(r"\w+\[(\d+(?:,\d+)*)\]", name):
        element = Element(variable, tuple(int(i) - 1 for i in index[1].split(",")))
        # The lower half of a symmetric matrix has the name of the upper.
        if mirrored := [hyper for hyper in found if hyper.direction.get(element) == 1]:
            return mirrored[0]
    if variable in flow.parameters:
        raise InputError(f'{variable} is a parameter. Give it a prior: "{typed} ~ normal(0, 1)".')
    labels = list(dict.fromkeys([*(hyper.label for hyper in found), *flow.data]))
    lowered = {label.lower(): label for label in labels}
    close = difflib.get_close_matches(typed.lower(), lowered, n=1)
    hint = f'Did you mean "{lowered[close[0]]}"?' if close else f"It has: {', '.join(labels[:12])}."
    raise InputError(
        f'{model.source.name} has no data or hyperparameter "{typed}".\n'
        + (hint if labels else EXAMPLES)
    )


def _check_valid(model: Model, result: Model) -> None:
    """Refuse a model that Stan rejects wherever it takes the original."""
    if model.size != result.size:
        raise InputError("It changes the sizes of the parameters.")
    normals = np.random.default_rng(0).normal(size=(PROBES, model.size))
    points = np.vstack([scale * normals for scale in PROBE_SCALES])
    if np.isfinite(result.log_density(points)).any():
        return
    usable = points[np.isfinite(model.log_density(points))]
    words = result.engine.rejection(usable[0]) if len(usable) else ""
    # A density of zero here is only a support that lies elsewhere.
    if words and not words.startswith("its log is -inf"):
        raise InputError(f"It makes the model invalid. Stan says: {words}")
