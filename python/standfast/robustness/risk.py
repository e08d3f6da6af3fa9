"""Predictive risks of any model's draws (Grünwald and van Ommen, 2017).

A risk is a loss averaged over rows that the fit has not seen. Throughout:

- ``log_likelihood`` and ``predictions`` are (draws, rows).
- ``log_weights`` weight the draws, up to a constant: (draws,), or (draws, rows) where each row has
  weights of its own, as in leave-one-out. The default is equal weights.
- ``counts`` (rows,) says how many identical rows each one stands for. The default is one.
"""

import numpy as np
from scipy.special import log_softmax, logsumexp

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import InputError


def log_losses(log_likelihood: Matrix, log_weights: Array | None = None) -> Vector:
    """Return -log E[p(y_i | theta)] for each row: the loss of the predictive distribution."""
    values, log_shares = _weighted(log_likelihood, log_weights)
    return -logsumexp(values + log_shares, axis=0)


def r_log_losses(log_likelihood: Matrix, log_weights: Array | None = None) -> Vector:
    """Return E[-log p(y_i | theta)] for each row: the loss of one draw taken at random."""
    return -_expectation(log_likelihood, log_weights)


def log_risk(
    log_likelihood: Matrix, log_weights: Array | None = None, counts: Vector | None = None
) -> float:
    """Return the mean over rows of -log E[p(y | theta)]."""
    return _over_rows(log_losses(log_likelihood, log_weights), counts)


def r_log_risk(
    log_likelihood: Matrix, log_weights: Array | None = None, counts: Vector | None = None
) -> float:
    """Return the mean over rows of E[-log p(y | theta)]."""
    return _over_rows(r_log_losses(log_likelihood, log_weights), counts)


def concentration(
    log_likelihood: Matrix, log_weights: Array | None = None, counts: Vector | None = None
) -> float:
    """Return R-log-risk minus log-risk. By Jensen's inequality it is 0 only for a point mass."""
    gaps = r_log_losses(log_likelihood, log_weights) - log_losses(log_likelihood, log_weights)
    return _over_rows(gaps, counts)


def hypercompression(
    log_likelihood: Matrix,
    best: Vector,
    log_weights: Array | None = None,
    counts: Vector | None = None,
) -> float:
    """Return the log-risk minus that of the best single model, whose log-likelihood is ``best``.

    Below 0 the mixture predicts better than any one model does, which takes misspecification.
    """
    losses = log_losses(log_likelihood, log_weights)
    return _over_rows(losses + _per_column(best, len(losses), "best"), counts)


def square_risk(
    predictions: Matrix,
    outcomes: Vector,
    log_weights: Array | None = None,
    counts: Vector | None = None,
) -> float:
    """Return the mean over rows of E[(y - f_theta(x))^2], which counts the posterior's spread."""
    return _over_rows(_squared_errors(predictions, outcomes, log_weights, "outcomes"), counts)


def mean_square_risk(
    predictions: Matrix,
    outcomes: Vector,
    log_weights: Array | None = None,
    counts: Vector | None = None,
) -> float:
    """Return the mean over rows of (y - E[f_theta(x)])^2: the risk of the mean function."""
    mean = _expectation(predictions, log_weights)
    return _over_rows((_per_column(outcomes, len(mean), "outcomes") - mean) ** 2, counts)


def l2_distance(draws: Matrix, target: Vector, log_weights: Vector | None = None) -> float:
    """Return E||theta - target||^2, the squared distance, for draws (draws, parameters)."""
    return float(_squared_errors(draws, target, log_weights, "target").sum())


def _squared_errors(values: Matrix, target: Vector, log_weights: Array | None, name: str) -> Vector:
    values = _matrix(values)
    return _expectation((values - _per_column(target, values.shape[1], name)) ** 2, log_weights)


def _expectation(values: Matrix, log_weights: Array | None) -> Vector:
    values, log_shares = _weighted(values, log_weights)
    if log_weights is None:
        return values.mean(axis=0)
    # A draw of weight 0 adds nothing, even where its value is infinite.
    shares = np.exp(log_shares)
    return (np.where(shares > 0, values, 0.0) * shares).sum(axis=0)


def _weighted(values: Matrix, log_weights: Array | None) -> tuple[Matrix, Matrix]:
    """Return the values, and log weights that broadcast against them and sum to 1 over draws."""
    values = _matrix(values)
    if log_weights is None:
        return values, np.full((1, 1), -np.log(len(values)))
    log_weights = np.asarray(log_weights, dtype=float)
    if log_weights.shape not in (values.shape[:1], values.shape):
        raise InputError(
            f"log_weights has shape {log_weights.shape}. "
            f"It needs {values.shape[:1]} or {values.shape}, to match the draws."
        )
    return values, log_softmax(log_weights.reshape(len(values), -1), axis=0)


def _matrix(values: Matrix) -> Matrix:
    values = np.asarray(values, dtype=float)
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"Expected one row for each draw, in an array of two dimensions, but got shape "
            f"{values.shape}. Stack the chains first."
        )
    return values


def _per_column(values: Vector, columns: int, name: str) -> Vector:
    values = np.asarray(values, dtype=float)
    if values.shape not in ((), (columns,)):
        raise InputError(f"{name} has shape {values.shape}, but each draw has {columns} values.")
    return np.broadcast_to(values, (columns,))


def _over_rows(losses: Vector, counts: Vector | None) -> float:
    weights = None if counts is None else _per_column(counts, len(losses), "counts")
    return float(np.average(losses, weights=weights))
