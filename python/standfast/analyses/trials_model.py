"""From the arms of an experiment to each site's effect, the priors and the Stan model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import digamma, polygamma

from standfast.analyses.trials_arms import Arms, People
from standfast.analyses.trials_people import Persons
from standfast.arrays import Array, Matrix, Vector
from standfast.errors import InputError
from standfast.files import packaged
from standfast.model.model import Model
from standfast.model.quantities import select

# From this many people on, an arm's own variance is good to about a quarter.
LARGE_ARM = 30
# The prior sd of tau, in root mean squares of the site effects: it shrinks tau by at most 1%.
TAU_SCALES = 10
# The prior scale of the spread, in sds of the site effects. With three sites, a narrower prior
# gives shorter intervals than Student's t, and a wider one leaves tau with hardly any variance.
SPREAD_SCALES = 3
PRIOR_NAMES = ("tau_mean", "tau_sd", "spread_scale")


@dataclass(frozen=True)
class Contrasts:
    """Each site's effect before pooling, (K,), and what its standard error is made of, (K, 2)."""

    effect: Vector
    variance: Array  # of one person's outcome, in the control and the treated arm
    own: Array  # d log variance / d log (the arm's own sample variance)
    n: Array

    @property
    def se(self) -> Vector:
        return np.sqrt(np.sum(self.variance / self.n, axis=1))

    def stan_data(self) -> dict[str, Any]:
        """Return the data that `trials.stan` declares, but for the priors."""
        sites = len(self.effect)
        return {"K": sites, "site": np.arange(sites) + 1, "effect": self.effect, "se": self.se}


def contrasts(arms: Arms) -> Contrasts:
    """Return the difference of the means in each site. Every site must have both arms."""
    variance, own = arm_variances(arms.n, arms.sd)
    effect = arms.mean[1::2] - arms.mean[::2]
    return Contrasts(effect, *(column.reshape(-1, 2) for column in (variance, own, arms.n)))


def arm_variances(n: Vector, sd: Vector) -> tuple[Vector, Vector]:
    """Return each arm's variance, and the weight that its own sd has in it.

    A large arm keeps its sample variance. A small one would get too much say whenever its sd is
    small by chance, so its log variance is drawn towards those of all arms, by the empirical
    Bayes estimate. With h = (n - 1) / 2, log s^2 has bias digamma(h) - log h and variance
    trigamma(h). An arm in which nothing varies has only the other arms to go by.
    """
    known = (n > 1) & (sd > 0)
    if not known.any():
        raise InputError(
            "The outcome does not vary within any arm, so there is no standard error. "
            "Give one row for each person, or a summary with the columns n, mean and sd."
        )
    half = (n[known] - 1) / 2
    logs, noise = 2 * np.log(sd[known]) - digamma(half) + np.log(half), polygamma(1, half)
    between = max(np.var(logs, ddof=1) - noise.mean(), 0.0) if known.sum() > 1 else 0.0
    center = np.average(logs, weights=1 / (between + noise))
    own, deviation = np.zeros((2, len(n)))
    own[known], deviation[known] = between / (between + noise), logs - center
    borrowed = np.exp(center + own * deviation + (1 - own) * between / 2)
    large = known & (n >= LARGE_ARM)
    return np.where(large, sd**2, borrowed), np.where(large, 1.0, own)


def choose_priors(sites: Contrasts, given: Mapping[str, float | None]) -> dict[str, float]:
    """Return the three hyperparameters: those that were given, and weak ones for the rest."""
    chosen = {name: float(value) for name, value in given.items() if value is not None}
    for name, value in chosen.items():
        if not math.isfinite(value) or (name != "tau_mean" and value <= 0):
            kind = "a number" if name == "tau_mean" else "a positive number"
            raise InputError(f"--{name.replace('_', '-')} must be {kind}, not {value:g}.")
    mean, noise = chosen.get("tau_mean", 0.0), np.mean(sites.se**2)
    return {
        "tau_mean": mean,
        "tau_sd": TAU_SCALES * math.sqrt(np.mean((sites.effect - mean) ** 2) + noise),
        "spread_scale": SPREAD_SCALES * math.sqrt(np.var(sites.effect, ddof=1) + noise),
        **chosen,
    }


def trials_model(sites: Contrasts, priors: Mapping[str, float]) -> Model:
    """Return `trials.stan` with these sites and priors."""
    return Model(packaged("stan", "trials.stan"), {**sites.stan_data(), **priors})


def persons(model: Model, people: People) -> Persons:
    """Return each person's pull on the likelihood of their site, through its effect and its se.

    Weight w moves an arm's mean by r / n, its count by 1 and its sample variance by
    (r² - s²) / (n - 1). What a small arm borrows from the others is held fixed.
    """
    arms, wanted = people.summarise(), select(model, ("tau", "spread"))
    sites = contrasts(arms)
    share = (sites.variance / sites.n).ravel()
    own = sites.own.ravel() / np.maximum(arms.n - 1, 1)
    effect, se = sites.effect[arms.site], sites.se[arms.site]

    def coefficients(points: Matrix) -> Array:
        tau, spread = wanted.evaluate(model, points).T[:, :, None]
        variance = se**2 + spread**2
        by_effect = (tau - effect) / variance
        by_share = (by_effect**2 - 1 / variance) / 2 * share
        terms = (
            -by_share * (own + 1 / arms.n),
            by_effect * (2 * arms.treated - 1) / arms.n,
            by_share * own / np.where(arms.sd > 0, arms.sd**2, np.inf),
        )
        return np.stack(terms, axis=1)

    def rebuild(rest: Arms) -> Model:
        complete = rest.complete()
        rest = rest.of_sites(complete)
        if not rest.sd.any():
            # Whoever made the outcome vary is gone, so only the full data tell its variance.
            rest = replace(rest, sd=np.sqrt(sites.variance[complete].ravel()))
        return model.variant(data=contrasts(rest).stan_data())

    return Persons(people, coefficients, rebuild)
