"""The people in a multi-site experiment, and their sufficient statistics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from standfast.arrays import Array, Indices, Vector


@dataclass(frozen=True)
class Arms:
    """The count, mean and sample sd of the outcome in each site and arm. Arrays are (arms,).

    Arms are in the order of their sites, the control first.
    """

    sites: tuple[str, ...]
    site: Indices  # into `sites`, from 0
    treated: Indices  # 0 or 1
    n: Indices
    mean: Vector
    sd: Vector  # 0 where n is 1

    def stan_data(self) -> dict[str, Any]:
        """Return the data that `microcredit.stan` declares."""
        return {
            "K": len(self.sites),
            "N": len(self.n),
            "site": self.site + 1,
            "treated": self.treated,
            "n": self.n,
            "y_mean": self.mean,
            "y_sd": self.sd,
        }

    def complete(self) -> Array:
        """Return, for each site, whether it has both arms."""
        return np.bincount(self.site, minlength=len(self.sites)) == 2

    def of_sites(self, keep: Array) -> "Arms":
        """Return the arms of the sites where `keep` is true."""
        rows = keep[self.site]
        return Arms(
            tuple(name for name, kept in zip(self.sites, keep, strict=True) if kept),
            (np.cumsum(keep) - 1)[self.site[rows]],
            *(column[rows] for column in (self.treated, self.n, self.mean, self.sd)),
        )


@dataclass(frozen=True)
class People:
    """One entry for each person. Arrays are (people,)."""

    sites: tuple[str, ...]
    site: Indices
    treated: Indices
    outcome: Vector
    line: Indices  # where the person stands in the user's table

    @property
    def arm(self) -> Indices:
        """Each person's arm: 2 k for the controls of site k, and 2 k + 1 for its treated."""
        return 2 * self.site + self.treated

    def without(self, dropped: Indices) -> "People":
        """Return everyone but the people at these positions."""
        columns = (self.site, self.treated, self.outcome, self.line)
        return People(self.sites, *(np.delete(column, dropped) for column in columns))

    def summarise(self) -> Arms:
        """Return the sufficient statistics of each arm that has anyone in it."""
        present, first, arm, n = np.unique(
            self.arm, return_index=True, return_inverse=True, return_counts=True
        )
        # Sums are taken around a member of the arm, so equal outcomes have an sd of exactly 0.
        shifted = self.outcome - self.outcome[first][arm]
        mean = np.bincount(arm, shifted) / n
        sd = np.sqrt(np.bincount(arm, (shifted - mean[arm]) ** 2) / np.maximum(n - 1, 1))
        return Arms(self.sites, present // 2, present % 2, n, mean + self.outcome[first], sd)
