"""Mean-field VB and its linear response, from the closed-form KL divergence."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from standfast.analyses.trials_arms import Arms
from standfast.arrays import Matrix, Vector
from standfast.errors import InputError
from standfast.inference.custom_kl import KLFit, fit_kl
from standfast.studies.microcredit import kl
from standfast.studies.microcredit.model import PRIORS


@dataclass(frozen=True, eq=False)
class Variational:
    """Moments of each quantity of `model.quantity_names`. `derivatives` is (Q, 10)."""

    fit: KLFit
    mean: Vector
    mean_field_sd: Vector
    sd: Vector
    derivatives: Matrix


def fit_variational(
    arms: Arms, priors: Mapping[str, float] = PRIORS, start: Vector | None = None
) -> Variational:
    """Optimise, and find the LRVB covariance and the sensitivities to all ten hyperparameters."""
    if abs(priors["lambda_12"]) >= (limit := largest_lambda_12(priors)):
        raise InputError(
            f"lambda_12 = {priors['lambda_12']:g} makes Lambda indefinite, so it is no prior. "
            f"The limit is {limit:.3g}."
        )
    hyper = np.array([priors[name] for name in PRIORS])
    start = kl.start(arms, hyper) if start is None else start
    fit = fit_kl(partial(kl.divergence, arms=arms), start, hyper, batched=True)
    covariance, derivatives = fit.respond(kl.means)
    sds = np.sqrt([kl.variances(fit.point), np.diag(covariance)])
    return Variational(fit, kl.means(fit.point), sds[0], sds[1], derivatives)


def largest_lambda_12(priors: Mapping[str, float]) -> float:
    """Return the off-diagonal entry at which Lambda stops being positive definite."""
    return float(np.sqrt(priors["lambda_11"] * priors["lambda_22"]))
