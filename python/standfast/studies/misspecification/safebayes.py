"""R-log SafeBayes (Grünwald and van Ommen, 2017): let the data choose the learning rate."""

import numpy as np
from scipy.linalg import solve_triangular

from standfast.arrays import Matrix, Vector
from standfast.studies.misspecification.data import PRIOR_SCALE, PRIOR_SHAPE
from standfast.studies.misspecification.linear import r_log_loss

# Halvings from ordinary Bayes, down to a rate at which a thousand rows count as four.
LEARNING_RATES = 2.0 ** -np.arange(9)
# Enough rows for matrix products to run at full speed, and few enough for a cheap Cholesky.
BLOCK = 64


def learning_rate(inputs: Matrix, y: Vector) -> float:
    """Return the rate whose posteriors, row by row, had the least R-log loss on the next row."""
    totals = [sequential_losses(inputs, y, rate).sum() for rate in LEARNING_RATES]
    return float(LEARNING_RATES[np.argmin(totals)])


def sequential_losses(inputs: Matrix, y: Vector, rate: float) -> Vector:
    """Return each row's R-log loss under the posterior of the rows before it.

    A row with error e and leverage h = x'Sx is a rank-one update. With d = 1 / rate + h,

        mean += Sx e / d,    S -= Sx x'S / d,    scale += e^2 / 2d,    shape += rate / 2.

    The Cholesky factor of X S X' + I / rate makes these updates in turn for a block of rows: its
    squared diagonal is each d, and solving with it gives each e and Sx, over sqrt(d).
    """
    mean, spread = np.zeros(inputs.shape[1]), np.eye(inputs.shape[1])
    errors, pivots = np.empty(len(y)), np.empty(len(y))
    for start in range(0, len(y), BLOCK):
        rows = slice(start, start + BLOCK)
        block = inputs[rows]
        projected = block @ spread
        factor = np.linalg.cholesky(projected @ block.T + np.eye(len(block)) / rate)
        sides = np.column_stack([y[rows] - block @ mean, projected])
        solved = solve_triangular(factor, sides, lower=True, check_finite=False)
        surprises, gains = solved[:, 0], solved[:, 1:]
        mean += surprises @ gains
        spread -= gains.T @ gains
        errors[rows], pivots[rows] = surprises * np.diag(factor), np.diag(factor) ** 2
    increments = errors**2 / (2 * pivots)
    scale = PRIOR_SCALE + np.cumsum(increments) - increments
    shape = PRIOR_SHAPE + rate * np.arange(len(y)) / 2
    return r_log_loss(errors, pivots - 1 / rate, shape, scale)
