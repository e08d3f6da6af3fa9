"""Which coordinates interact, found from gradients alone, and arranged as an arrowhead.

Stan's gradient is deterministic, so an entry that does not depend on a coordinate keeps every bit
when that coordinate moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Indices, Vector
from standfast.model.model import Model

# Up to here each coordinate is moved alone. Above, residue classes move together.
MOVED_SINGLY = 1200
# With more neighbours than this, a coordinate is taken to touch all others.
MAX_NEIGHBOURS = 48
# The sizes of block that are tried.
BLOCK_SIZES = (1, 2, 4, 8, 16, 32)
# A move large enough that a weak interaction is not lost in rounding.
MOVE = 0.1
CHUNK_VALUES = 4_000_000


@dataclass(frozen=True, eq=False)
class Arrowhead:
    """`blocks` (G, b) interact only within themselves and with the `border` (m,).

    Blocks are padded with -1. A Hessian of this shape costs b + m gradients, because the c-th
    coordinates of all blocks can share one: they have one colour.
    """

    blocks: Indices
    border: Indices

    @property
    def colours(self) -> int:
        return int(self.blocks.shape[1] + len(self.border))

    @property
    def coordinates(self) -> Indices:
        """The blocks' coordinates with their padding, then the border's."""
        return np.concatenate([self.blocks.ravel(), self.border])


def find_neighbours(model: Model, point: Vector) -> list[list[int] | None]:
    """Return the coordinates that each one interacts with; None for one that has too many."""
    size = model.size
    if size <= MOVED_SINGLY:
        changed = _changes(model, point, np.arange(size), size)
        changed |= changed.T
        hubs = changed.sum(axis=0) > MAX_NEIGHBOURS
        rows, columns = np.nonzero(changed & ~hubs & ~hubs[:, None])
        return _lists(rows, columns, hubs)
    # Two primes pin down a neighbour by its residues, and two more weed out false pairs.
    primes = _primes(max(int(np.sqrt(size)) + 1, 2 * MAX_NEIGHBOURS), 4)
    everyone = np.arange(size)
    hubs = _changes(model, point, everyone % primes[0], primes[0]).mean(axis=0) > 0.75
    tests = [_changes(model, point, np.where(hubs, -1, everyone % p), p) for p in primes]
    hubs |= tests[0].sum(axis=0) > MAX_NEIGHBOURS
    holder = np.full(primes[:2], -1)
    holder[everyone % primes[0], everyone % primes[1]] = np.where(hubs, -1, everyone)
    found = [holder[tests[0][:, i]][:, tests[1][:, i]].ravel() for i in np.flatnonzero(~hubs)]
    rows = np.repeat(np.flatnonzero(~hubs), [len(part) for part in found])
    columns = np.concatenate([np.empty(0, int), *found])
    real = columns >= 0
    for test, prime in zip(tests, primes, strict=True):
        real &= test[columns % prime, rows] & test[rows % prime, columns]
    return _lists(rows[real], columns[real], hubs)


def arrange(neighbours: Sequence[list[int] | None], without: Sequence[int] = ()) -> Arrowhead:
    """Return the arrowhead with the fewest colours, over all coordinates but those `without`."""
    left_out = set(without)
    kept = [i for i in range(len(neighbours)) if i not in left_out]
    best = Arrowhead(np.empty((0, 0), int), np.array(kept, int))
    sparse = sorted((len(near), i) for i in kept if (near := neighbours[i]) is not None)
    for limit in BLOCK_SIZES:
        if limit // 2 + len(kept) - len(sparse) + 1 >= best.colours:
            break
        # A coordinate joins the blocks that it touches, unless that would make one too large.
        block_of: dict[int, list[int]] = {}
        for _, i in sparse:
            touched = {id(block_of[j]): block_of[j] for j in neighbours[i] or () if j in block_of}
            if len(merged := [i, *(j for block in touched.values() for j in block)]) <= limit:
                block_of.update(dict.fromkeys(merged, merged))
        blocks = list({id(block): block for block in block_of.values()}.values())
        width = max(map(len, blocks), default=0)
        padded = np.array([block + [-1] * (width - len(block)) for block in blocks], int)
        border = np.array([i for i in kept if i not in block_of], int)
        if (found := Arrowhead(padded.reshape(len(blocks), width), border)).colours < best.colours:
            best = found
    return best


def _changes(model: Model, point: Vector, classes: Indices, count: int) -> Array:
    """Return (count, D): the gradient's entries that change as each class of coordinates moves."""
    base = model.gradient(point[None])[1]
    moves = MOVE * np.linspace(1, 2, model.size)
    width = max(1, CHUNK_VALUES // model.size)
    parts = (
        np.arange(first, min(first + width, count))[:, None] for first in range(0, count, width)
    )
    return np.vstack([model.gradient(point + moves * (classes == p))[1] != base for p in parts])


def _lists(rows: Indices, columns: Indices, hubs: Array) -> list[list[int] | None]:
    lists: list[list[int] | None] = [None if hub else [] for hub in hubs.tolist()]
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        if row != column and (near := lists[row]) is not None:
            near.append(column)
    return lists


def _primes(start: int, count: int) -> list[int]:
    return [n for n in range(start, 2 * start) if all(n % d for d in range(2, n))][:count]
