"""Each person as a perturbation of a model that sees only the summaries of the arms.

A person's weight reaches such a model through the count, mean and sd of their arm. So their
score is c0 + c1 r + c2 r², where r is their outcome less the arm's mean, and three scores for
each arm give the derivatives of any number of people.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from standfast.analyses.trials_arms import Arms, People
from standfast.arrays import Array, Indices, Matrix
from standfast.inference.estimates import Estimates
from standfast.model.model import Model
from standfast.model.quantities import Quantities
from standfast.robustness.derivatives import Derivatives, differentiate
from standfast.robustness.findings import Findings
from standfast.robustness.influence import findings_of_rows, row_findings

# The rows that are listed unless all are asked for.
MOST_INFLUENTIAL = 10


@dataclass(frozen=True, eq=False)
class Persons:
    """`coefficients` maps points to (S, 3, arms), and `rebuild` other summaries to their model."""

    people: People
    coefficients: Callable[[Matrix], Array]
    rebuild: Callable[[Arms], Model]

    @property
    def count(self) -> int:
        return len(self.people.outcome)

    @property
    def labels(self) -> Sequence[str]:
        return _Labels(self.people)

    @cached_property
    def _powers(self) -> Matrix:
        residual = self.people.outcome - self.people.summarise().mean[self.people.arm]
        return residual ** np.arange(3)[:, None]

    def score(self, points: Matrix) -> Matrix:
        return self._expand(self.coefficients(points), self._powers)

    def direct(self, quantities: Quantities, points: Matrix, seed: int) -> None:
        return None

    def without(self, dropped: Indices) -> Model:
        """Return the model of everyone else."""
        return self.rebuild(self.people.without(dropped).summarise())

    def derivatives(self, estimates: Estimates) -> Derivatives:
        """Return (Q, people) derivatives. The errors of the three terms are added, as a bound."""
        found = differentiate(estimates, _Terms(self.coefficients, 6 * len(self.people.sites)))
        return Derivatives(
            self._expand(found.mean, self._powers),
            self._expand(found.mcse, np.abs(self._powers)),
            self._expand(found.sd, self._powers),
        )

    def _expand(self, terms: Array, powers: Matrix) -> Matrix:
        terms, arm = terms.reshape(len(terms), 3, -1), self.people.arm
        return np.sum([terms[:, power, arm] * powers[power] for power in range(3)], axis=0)


@dataclass(frozen=True)
class _Terms:
    coefficients: Callable[[Matrix], Array]
    count: int

    def score(self, points: Matrix) -> Matrix:
        return self.coefficients(points).reshape(len(points), -1)

    def direct(self, quantities: Quantities, points: Matrix, seed: int) -> None:
        return None


@dataclass(frozen=True)
class _Labels(Sequence[str]):
    """Names such as "row 17 (Mexico)", made when asked for."""

    people: People

    def __len__(self) -> int:
        return len(self.people.line)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        return f"row {self.people.line[index]} ({self.people.sites[self.people.site[index]]})"


def who_matters(
    estimates: Estimates, arms: Arms, persons: Persons | None, threshold: float, every_row: bool
) -> list[Findings]:
    """Return the effect of dropping each site and, if there are people, the rows that matter."""
    names, sizes = dict(enumerate(arms.sites, start=1)), np.bincount(arms.site, arms.n)
    by_site = row_findings(estimates, False, "site", threshold, names)
    # The program's rows are summaries: a site's rows are its people, and they are not checked.
    groups = by_site.tables.get("groups", [])
    groups = [row | {"rows": int(sizes[row["value"] - 1])} for row in groups]
    findings = [Findings({"groups": groups}, by_site.skipped, reasons=by_site.reasons)]
    if persons is not None:
        listed = None if every_row else MOST_INFLUENTIAL
        findings.append(findings_of_rows(estimates, persons, threshold, check=False, listed=listed))
    return findings
