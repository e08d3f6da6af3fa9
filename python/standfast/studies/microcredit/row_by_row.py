"""The study's model with one term for each household, which is what the slides timed."""

import re
import time

import numpy as np

from standfast.analyses.trials_arms import Arms, People
from standfast.arrays import Matrix
from standfast.model.model import Model

# Enough gradients for a steady time, at about a millisecond each.
TIMED_GRADIENTS = 300
_BY_ARM = re.compile(r"  for \(i in 1 : N\) \{.*?\n  \}\n", re.DOTALL)
_BY_ROW = """\
  y_mean ~ normal(to_vector(effects[:, 1])[site]
                  + to_vector(treated) .* to_vector(effects[:, 2])[site], sigma[site]);
"""


def stand_ins(arms: Arms) -> People:
    """Return made-up households with exactly these summaries, and so the same posterior."""
    arm = np.repeat(np.arange(len(arms.n)), arms.n)
    noise = np.random.default_rng(0).normal(size=len(arm))
    drawn = People(arms.sites, arms.site[arm], arms.treated[arm], noise, np.arange(len(arm)) + 1)
    found = drawn.summarise()
    standard = (noise - found.mean[arm]) / np.where(found.sd > 0, found.sd, 1)[arm]
    outcome = arms.mean[arm] + arms.sd[arm] * standard
    return People(arms.sites, drawn.site, drawn.treated, outcome, drawn.line)


def row_model(model: Model, people: People) -> Model:
    """Return `model` with a vectorised normal likelihood, in which each household is an arm."""
    ones = np.ones(len(people.outcome), dtype=int)
    rows = Arms(people.sites, people.site, people.treated, ones, people.outcome, 0.0 * ones)
    code = _BY_ARM.sub(_BY_ROW, model.code)
    return Model.from_code(code, {**model.data, **rows.stan_data()}, name="microcredit_rows.stan")


def gradient_seconds(model: Model, points: Matrix) -> float:
    """Return the time that one gradient takes."""
    points = points[:TIMED_GRADIENTS]
    started = time.perf_counter()
    model.gradient(points)
    return (time.perf_counter() - started) / len(points)
