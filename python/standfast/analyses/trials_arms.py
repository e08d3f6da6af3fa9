"""The sufficient statistics of a multi-site experiment."""

from dataclasses import dataclass
from typing import Any

from standfast.arrays import Indices, Vector


@dataclass(frozen=True)
class Arms:
    """The count, mean and sample sd of the outcome in each site and arm. Arrays are (arms,)."""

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
