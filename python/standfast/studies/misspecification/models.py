"""The linear model and the network: their inputs, their mean functions and their Stan programs.

A vector of weights is in the programs' order. For the network that is the bias, the outgoing
weights, and then each hidden unit's incoming weights.
"""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.files import packaged
from standfast.model.model import Model
from standfast.studies.misspecification.data import (
    FREQUENCIES,
    PRIOR_SCALE,
    PRIOR_SHAPE,
    VARIANCE,
    Rows,
    features,
)

# Draws that go through the hidden layer together: 1,000 rows of them stay in the cache.
CHUNK = 16


@dataclass(frozen=True)
class Regression:
    """A network of `width` hidden units on Fourier features, or at width 0 the linear model."""

    width: int = 0
    frequencies: int = FREQUENCIES

    @property
    def program(self) -> str:
        return "bnn.stan" if self.width else "blm.stan"

    @property
    def code(self) -> str:
        return packaged("stan", self.program).read_text(encoding="utf-8")

    @property
    def size(self) -> int:
        """The number of weights."""
        columns = 2 * self.frequencies + 1
        return (columns + 2) * self.width + 1 if self.width else columns

    def inputs(self, x: Vector) -> Matrix:
        """Return the features, with a column of ones for the hidden units' biases."""
        columns = features(x, self.frequencies)
        return np.column_stack([columns, np.ones(len(x))]) if self.width else columns

    def split(self, weights: Matrix) -> tuple[Matrix, Array]:
        """Return the weights after the first layer (draws, ...), and its own (draws, units, K)."""
        after = self.width + 1 if self.width else 0
        return weights[:, :after], weights[:, after:].reshape(len(weights), self.width or 1, -1)

    def predict(self, weights: Matrix, inputs: Matrix) -> Matrix:
        """Return f(x) for each draw and row."""
        if not self.width:
            return weights @ inputs.T
        after, incoming = self.split(weights)
        predictions = np.empty((len(weights), len(inputs)))
        for start in range(0, len(weights), CHUNK):
            draws = slice(start, start + CHUNK)
            hidden = incoming[draws].reshape(-1, inputs.shape[1]) @ inputs.T
            hidden = np.maximum(hidden, 0, out=hidden).reshape(-1, self.width, len(inputs))
            predictions[draws] = (after[draws, None, 1:] @ hidden)[:, 0] + after[draws, :1]
        return predictions

    def jacobian(self, weights: Vector, inputs: Matrix) -> Matrix:
        """Return d f(x) / d weights, as (rows, weights)."""
        if not self.width:
            return inputs
        after, incoming = self.split(weights[None])
        units = np.column_stack([np.ones(len(inputs)), np.maximum(inputs @ incoming[0].T, 0)])
        slopes = ((units > 0) * after)[:, 1:, None] * inputs[:, None, :]
        return np.column_stack([units, slopes.reshape(len(inputs), -1)])

    def stan(self, inputs: Matrix, rows: Rows, **changes: float) -> Model:
        """Return the Stan model of these rows. `changes` replace entries of its data."""
        data = {
            "N": len(inputs),
            "K": inputs.shape[1],
            "width": self.width,
            "x": inputs,
            "y": rows.y,
            "counts": rows.counts,
            "prior_shape": PRIOR_SHAPE,
            "prior_scale": PRIOR_SCALE,
            "learning_rate": 1.0,
            "use_prior": 1,
            "scaled": 0,
            "weight_unit": np.sqrt(VARIANCE),
            "log_variance_centre": np.log(VARIANCE),
            "log_variance_unit": 1.0,
            "rounding": 0.0,
        }
        return Model.from_code(self.code, {**data, **changes}, name=self.program)
