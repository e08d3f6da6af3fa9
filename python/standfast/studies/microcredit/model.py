"""The seven microcredit trials, their priors and their Stan model."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from standfast.analyses.trials_arms import Arms, People
from standfast.analyses.trials_people import Persons
from standfast.arrays import Array, Matrix
from standfast.files import packaged
from standfast.model.model import Model
from standfast.model.quantities import select

# The authors' values, from their scripts.
PRIORS: Mapping[str, float] = MappingProxyType(
    {
        "mu0": 0.0,
        "tau0": 0.0,
        "lambda_11": 0.03,
        "lambda_12": 0.0,
        "lambda_22": 0.02,
        "a": 2.01,
        "b": 2.01,
        "eta": 15.01,
        "c": 20.01,
        "d": 20.01,
    }
)

# Site, offered credit, households, and the mean and sd of their business profit in 2009 US
# dollars (PPP) a fortnight. Computed from the data that Meager (2019) assembled, as the R package
# baggr publishes them; docs/microcredit.md credits each trial.
SUMMARY = (
    ("Mexico", 0, 8298, 14.37771784, 172.4312515),
    ("Mexico", 1, 8262, 9.828601981, 506.8807595),
    ("Mongolia", 0, 260, -0.6783070679, 2.565217498),
    ("Mongolia", 1, 701, -1.019455493, 3.236461019),
    ("Bosnia", 0, 568, 97.34410543, 328.6466884),
    ("Bosnia", 1, 627, 134.8785645, 352.693375),
    ("India", 0, 3264, 29.37342983, 442.1850501),
    ("India", 1, 3599, 46.09493287, 528.6431277),
    ("Morocco", 0, 2778, 81.05080314, 380.9309416),
    ("Morocco", 1, 2720, 98.59511552, 461.4217473),
    ("Philippines", 0, 221, 381.3493578, 607.9231831),
    ("Philippines", 1, 892, 447.9136368, 1121.057737),
    ("Ethiopia", 0, 1527, 13.00244921, 69.48350592),
    ("Ethiopia", 1, 1586, 20.2910181, 300.8128705),
)


def embedded_arms() -> Arms:
    """Return the summary of the 35,303 households."""
    names, treated, n, mean, sd = zip(*SUMMARY, strict=True)
    sites = tuple(dict.fromkeys(names))
    site = [sites.index(name) for name in names]
    return Arms(sites, *(np.array(column) for column in (site, treated, n, mean, sd)))


def microcredit_model(arms: Arms, priors: Mapping[str, float] = PRIORS) -> Model:
    """Return the study's model of these arms."""
    return Model(packaged("stan", "microcredit.stan"), {**arms.stan_data(), **priors})


def demo_model() -> Model:
    """Return the study's model of the embedded summary, with the authors' priors."""
    return microcredit_model(embedded_arms())


def quantity_names(sites: tuple[str, ...]) -> dict[str, str]:
    """Return the study's name for each quantity, with the Stan program's."""
    names = {"mu": "mu", "tau": "tau", "scale_mu": "scale[1]", "scale_tau": "scale[2]"}
    forms = {"mu": "effects[{},1]", "tau": "effects[{},2]", "sigma": "sigma[{}]"}
    of_sites = {
        f"{name}[{site}]": form.format(k)
        for name, form in forms.items()
        for k, site in enumerate(sites, start=1)
    }
    return {**names, "rho": "R[1,2]", **of_sites}


def persons(model: Model, people: People) -> Persons:
    """Return each household's log-likelihood, a quadratic in its distance from its arm's mean."""
    arms, names = people.summarise(), list(quantity_names(people.sites).values())
    wanted = select(model, names[-3 * len(people.sites) :])

    def coefficients(points: Matrix) -> Array:
        values = wanted.evaluate(model, points).reshape(len(points), 3, -1)
        mu, tau, sigma = values[:, :, arms.site].swapaxes(0, 1)
        gap, precision = arms.mean - mu - arms.treated * tau, sigma**-2
        terms = (-np.log(sigma) - precision * gap**2 / 2, -precision * gap, -precision / 2)
        return np.stack(terms, axis=1)

    return Persons(people, coefficients, lambda rest: model.variant(data=rest.stan_data()))
