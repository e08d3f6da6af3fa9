"""The study's metrics, from what a fit predicts at the test rows."""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.robustness import risk
from standfast.studies.misspecification.data import VARIANCE, Rows


@dataclass(frozen=True)
class Predictive:
    """For each row: the posterior mean and variance of f(x), and the two log losses of y."""

    mean: Vector
    variance: Vector
    log_loss: Vector
    r_log_loss: Vector


def normal_log_density(y: Array, mean: Array | float, variance: Array | float) -> Array:
    """Return log normal(y | mean, variance)."""
    return -(np.log(2 * np.pi * variance) + (y - mean) ** 2 / variance) / 2


def from_draws(predictions: Matrix, variances: Vector, y: Vector) -> Predictive:
    """Return the predictive of draws of f(x) (draws, rows) and of sigma^2 (draws,).

    With sigma^2 = 0 there is no density, and the log losses are NaN.
    """
    mean, variance = predictions.mean(axis=0), predictions.var(axis=0)
    if not variances.all():
        return Predictive(mean, variance, np.full(len(y), np.nan), np.full(len(y), np.nan))
    log_likelihood = normal_log_density(y, predictions, variances[:, None])
    losses = risk.log_losses(log_likelihood), risk.r_log_losses(log_likelihood)
    return Predictive(mean, variance, *losses)


def l2_distance(weights: Matrix, variances: Vector) -> float:
    """Return the linear model's expected squared distance from beta = 0 and sigma^2 = 0.025."""
    return risk.l2_distance(np.column_stack([weights, variances - VARIANCE]), np.zeros(()))


def scores(predictive: Predictive, test: Rows) -> dict[str, float]:
    """Return the risks, and `wiggle`: the root mean square of the mean function, in sds of y.

    The best model's log-risk is taken on the same rows, which cancels most of their noise.
    """

    def mean(losses: Vector) -> float:
        return float(np.average(losses, weights=test.counts))

    log_risk, r_log_risk = mean(predictive.log_loss), mean(predictive.r_log_loss)
    mean_square_risk = mean((test.y - predictive.mean) ** 2)
    return {
        "log_risk": log_risk,
        "square_risk": mean_square_risk + mean(predictive.variance),
        "mean_square_risk": mean_square_risk,
        "r_log_risk": r_log_risk,
        "hypercompression": log_risk + mean(normal_log_density(test.y, 0, VARIANCE)),
        "concentration": r_log_risk - log_risk,
        "wiggle": float(np.sqrt(np.mean(predictive.mean**2) / VARIANCE)),
    }
