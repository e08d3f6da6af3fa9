"""Flat columns such as ``m[2,1]``, gathered into the variables that they are elements of."""

import re
from collections.abc import Sequence

import numpy as np

from standfast.arrays import Indices

_INDICES = re.compile(r"\[([\d,]+)\]")


def layout(names: Sequence[str]) -> dict[str, Indices]:
    """Return for each variable an array of its shape, which holds the positions of its elements.

    A tuple's members and a complex number's parts are variables of their own: ``t.1``, ``z.real``.
    """
    elements: dict[str, list[list[int]]] = {}
    for position, name in enumerate(names):
        index = [int(i) - 1 for group in _INDICES.findall(name) for i in group.split(",")]
        elements.setdefault(_INDICES.sub("", name), []).append([*index, position])
    arrays = {}
    for variable, rows in elements.items():
        table = np.array(rows)
        arrays[variable] = np.empty(table[:, :-1].max(axis=0) + 1, dtype=int)
        arrays[variable][tuple(table[:, :-1].T)] = table[:, -1] if len(rows[0]) > 1 else rows[0][0]
    return arrays
