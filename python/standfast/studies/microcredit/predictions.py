"""The slides' experiments with linear response: steps of Lambda, and a correlated normal."""

from typing import Any

import autograd.numpy as anp
import numpy as np

from standfast.analyses.trials_arms import Arms
from standfast.arrays import Array
from standfast.errors import InputError
from standfast.inference.custom_kl import fit_kl
from standfast.studies.microcredit.model import PRIORS, quantity_names
from standfast.studies.microcredit.variational import Variational, fit_variational

# The slides' two steps. The second leaves no valid prior, so MCMC repeats a shorter one.
SLIDES_STEPS = {"lambda_11": 0.04, "lambda_12": 0.03}
NUTS_STEPS = {"lambda_11": 0.04, "lambda_12": 0.02}
LAMBDA_12_PATH = (0.0, 0.005, 0.01, 0.015, 0.02, 0.024, 0.03)
# Mean-field then keeps 44% of each sd, which a picture shows well.
CORRELATION = 0.9


def refit_rows(arms: Arms, base: Variational) -> list[dict[str, Any]]:
    """Return linear predictions beside VB refits: all means in lambda_11, tau in lambda_12."""
    names, start, rows = list(quantity_names(arms.sites)), base.fit.point, []
    steps = [("lambda_11", SLIDES_STEPS["lambda_11"]), *(("lambda_12", v) for v in LAMBDA_12_PATH)]
    for name, value in steps:
        predicted = base.mean + base.derivatives[:, list(PRIORS).index(name)] * (
            value - PRIORS[name]
        )
        try:
            refit = fit_variational(arms, {**PRIORS, name: value}, start)
            mean, sd, refused = refit.mean, refit.sd, None
        except InputError as error:
            mean = sd = np.full(len(names), np.nan)
            refused = str(error)
        for index in range(len(names)) if name == "lambda_11" else [names.index("tau")]:
            rows.append(
                {
                    "hyperparameter": name,
                    "value": value,
                    "quantity": names[index],
                    "mean": base.mean[index],
                    "sd": base.sd[index],
                    "predicted": predicted[index],
                    "refit": mean[index],
                    "refit_sd": sd[index],
                    "refused": refused,
                    "nuts": None,
                }
            )
    return rows


def normal_example() -> dict[str, Any]:
    """Return the covariance of a correlated normal: exact, by mean-field VB and by LRVB."""
    exact = np.array([[1, CORRELATION], [CORRELATION, 1]])
    precision = np.linalg.inv(exact)

    def divergence(free: Array, _: Array) -> Array:
        mean, log_sd = free[:2], free[2:]
        squares = anp.dot(mean, precision) * mean + np.diag(precision) * anp.exp(2 * log_sd)
        return anp.sum(squares / 2 - log_sd)

    fit = fit_kl(divergence, np.ones(4))
    return {
        "exact": exact.tolist(),
        "mfvb": np.diag(np.exp(2 * fit.point[2:])).tolist(),
        "lrvb": fit.covariance(lambda free: free[:2]).tolist(),
    }
