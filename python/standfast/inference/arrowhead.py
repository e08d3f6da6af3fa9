"""Hessians of arrowhead shape at many points at once: by colouring, and factored as L Lᵀ."""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.inference.curvature import STEP
from standfast.inference.sparsity import CHUNK_VALUES, Arrowhead
from standfast.model.model import Density

# Up to this size, elementwise arithmetic over the batch beats a call to LAPACK for each matrix.
SMALL_MATRIX = 4


@dataclass(frozen=True, eq=False)
class Factor:
    """H = L Lᵀ at n points, for H = [[A, B], [Bᵀ, C]] with A block diagonal.

    `blocks` (n, G, b, b) is chol(A)⁻¹, `coupling` (n, G b, m) is chol(A)⁻¹ B, and `border`
    (n, m, m) is the inverse factor of the Schur complement. Vectors are in the order of
    `Arrowhead.coordinates`. Where H is not `positive`, negative pivots were turned round.
    """

    blocks: Array
    coupling: Array
    border: Array
    diagonal: Matrix
    positive: Array

    def __getitem__(self, rows: Array | slice) -> "Factor":
        return Factor(*(part[rows] for part in vars(self).values()))

    def __setitem__(self, rows: Array, other: "Factor") -> None:
        for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            ours[rows] = theirs

    def log_determinant(self) -> Vector:
        """Return log det L, which is half that of H."""
        blocks, border = (np.log(np.diagonal(w, 0, -1, -2)) for w in (self.blocks, self.border))
        return -blocks.sum(axis=(1, 2)) - border.sum(axis=1)

    def whiten(self, vectors: Array) -> Array:
        """Return L⁻¹ v for (n, r, inner) vectors."""
        split = self.coupling.shape[1]
        upper = _by_block(self.blocks, vectors[..., :split])
        lower = (vectors[..., split:] - upper @ self.coupling) @ self.border.mT
        return np.concatenate([upper, lower], axis=-1)

    def colour(self, normals: Array) -> Array:
        """Return L⁻ᵀ z for (n, r, inner) vectors: standard normals get the covariance H⁻¹."""
        split = self.coupling.shape[1]
        lower = normals[..., split:] @ self.border
        upper = _by_block(self.blocks.mT, normals[..., :split] - lower @ self.coupling.mT)
        return np.concatenate([upper, lower], axis=-1)


def gather(shape: Arrowhead, vectors: Array) -> Array:
    """Return (..., D) vectors in the arrowhead's order, with zeros for its padding."""
    order = shape.coordinates
    return np.take(vectors, order, axis=-1) * (order >= 0)


def scatter(shape: Arrowhead, vectors: Array, size: int) -> Array:
    """Invert `gather`, with zeros for the coordinates that the arrowhead leaves out."""
    order = shape.coordinates
    source, present = np.zeros(size + 1, int), np.zeros(size + 1)
    source[order], present[order] = np.arange(len(order)), 1.0
    return np.take(vectors, source[:-1], axis=-1) * present[:-1]


def factor_hessians(
    model: Density, shape: Arrowhead, points: Matrix, gradients: Matrix, scale: Vector
) -> Factor:
    """Factor -∇² log p over the arrowhead's coordinates, by one difference for each colour."""
    count, (groups, width) = len(points), shape.blocks.shape
    split, steps = groups * width, STEP * scale
    columns = np.empty((count, shape.colours, split + len(shape.border)))
    members = [*(column[column >= 0] for column in shape.blocks.T), *shape.border[:, None]]
    chunk = max(1, CHUNK_VALUES // points.size)
    for first in range(0, shape.colours, chunk):
        some = members[first : first + chunk]
        moves = np.zeros((len(some), model.size))
        for move, member in zip(moves, some, strict=True):
            move[member] = steps[member]
        ahead = model.gradient((points[:, None] + moves).reshape(-1, model.size))[1]
        change = gradients[:, None] - ahead.reshape(count, len(some), -1)
        columns[:, first : first + chunk] = gather(shape, change)

    blocks = columns[:, :width, :split].reshape(count, width, groups, width).transpose(0, 2, 3, 1)
    blocks = blocks * ((shape.blocks >= 0) / steps[shape.blocks])[:, None, :]
    blocks = (blocks + blocks.mT) / 2 + np.eye(width) * (shape.blocks < 0)[:, None, :]
    edge = columns[:, width:] / steps[shape.border, None]
    corner = (edge[..., split:] + edge[..., split:].mT) / 2
    diagonal = [np.diagonal(part, 0, -1, -2).reshape(count, -1) for part in (blocks, corner)]

    upper, upper_positive = _inverse_factor(blocks)
    coupling = _by_block(upper, edge[..., :split]).mT
    lower, lower_positive = _inverse_factor(corner - coupling.mT @ coupling)
    positive = upper_positive.all(axis=1) & lower_positive
    return Factor(upper, coupling, lower, np.hstack(diagonal), positive)


def _by_block(matrices: Array, vectors: Array) -> Array:
    """Multiply (n, r, G b) vectors by the block diagonal matrices (n, G, b, b)."""
    _, groups, width, _ = matrices.shape
    pieces = vectors.reshape(*vectors.shape[:2], groups, width)
    if width > SMALL_MATRIX or not width:
        return (
            (pieces.transpose(0, 2, 1, 3) @ matrices.mT)
            .transpose(0, 2, 1, 3)
            .reshape(vectors.shape)
        )
    product = matrices[:, None, ..., 0] * pieces[..., :1]
    for column in range(1, width):
        product += matrices[:, None, ..., column] * pieces[..., column, None]
    return product.reshape(vectors.shape)


def _inverse_factor(matrices: Array) -> tuple[Array, Array]:
    """Return chol(A)⁻¹ of each matrix, and whether it is positive definite."""
    size, positive = matrices.shape[-1], np.ones(matrices.shape[:-2], bool)
    if size > SMALL_MATRIX and np.isfinite(matrices).all():
        try:
            return np.tril(np.linalg.inv(np.linalg.cholesky(matrices))), positive
        except np.linalg.LinAlgError:
            pass
    rest, inverse = matrices.copy(), np.broadcast_to(np.eye(size), matrices.shape).copy()
    for k in range(size):
        pivot = rest[..., k, k]
        positive &= pivot > 0
        # A turned pivot is no smaller than its diagonal, or the columns after it would explode.
        turned = np.maximum(np.abs(pivot), np.abs(matrices[..., k, k]))
        root = np.sqrt(np.where(pivot > 0, pivot, turned))[..., None]
        inverse[..., k, :] /= root
        if k + 1 < size:
            column = np.where((pivot > 0)[..., None], rest[..., k + 1 :, k] / root, 0.0)
            inverse[..., k + 1 :, :] -= column[..., None] * inverse[..., None, k, :]
            rest[..., k + 1 :, k + 1 :] -= column[..., None] * column[..., None, :]
    return inverse, positive
