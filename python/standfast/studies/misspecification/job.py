"""What a method that needs Stan is given, and what it returns.

A network's weights are not identified, so each method judges convergence on what is: sigma^2, the
predictions, or its objective.
"""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.inference.methods import MAX_SEED
from standfast.studies.misspecification.data import Rows
from standfast.studies.misspecification.models import Regression
from standfast.studies.misspecification.plan import Effort

# Writing and reading two million numbers at full precision would take longer than the fit.
SIGNIFICANT_FIGURES = 7
# An ascent has converged if its last stage gained no more than this, in nats.
SETTLED = 1.0


@dataclass(frozen=True, eq=False)
class Draws:
    """`weights` is (draws, weights) and `variances` (draws,). `reasons` say it did not converge."""

    weights: Matrix
    variances: Vector
    reasons: tuple[str, ...] = ()
    elbo: float | None = None


@dataclass(frozen=True)
class Job:
    """A model, its merged rows, and how to fit it.

    `scaled` puts a variational family on beta / sigma. Without `structured`, a network's full
    covariance is left to CmdStan.
    """

    regression: Regression
    rows: Rows
    effort: Effort
    rng: np.random.Generator
    scaled: bool = False
    structured: bool = True

    @property
    def inputs(self) -> Matrix:
        return self.regression.inputs(self.rows.x)

    def seed(self) -> int:
        return int(self.rng.integers(MAX_SEED))


def lifted(job: Job, seen: Matrix, basis: Matrix, sds: Vector) -> Matrix:
    """Return whole weights, given those in the span and the sd of those outside it."""
    after, incoming = job.regression.split(seen)
    outside = np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :]
    unseen = sds[:, None, None] * job.rng.normal(size=(*incoming.shape[:2], outside.shape[1]))
    rotated = np.concatenate([incoming, unseen], axis=2).reshape(-1, len(basis))
    whole = rotated @ np.column_stack([basis, outside]).T
    return np.column_stack([after, whole.reshape(len(seen), -1)])
