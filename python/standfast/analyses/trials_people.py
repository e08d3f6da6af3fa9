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
from standfast.arrays import Array, Indices, Matrix, Vector
from standfast.inference.estimates import Estimates
from standfast.model.model import Model
from standfast.model.quantities import Quantities
from standfast.robustness.derivatives import Derivatives
from standfast.robustness.findings import Findings
from standfast.robustness.influence import findings_of_rows, row_findings
from standfast.robustness.sharpen import row_derivatives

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
    def _basis(self) -> tuple[Matrix, Vector, Vector]:
        """Return (1, r / m, (r² - v) / m²) for each person, and m = max |r| and v = E r² by arm.

        In this basis the three terms hardly cancel, and each is as large as it gets for anyone.
        """
        arms, arm = self.people.summarise(), self.people.arm
        residual, reach = self.people.outcome - arms.mean[arm], np.zeros(len(arms.n))
        np.maximum.at(reach, arm, np.abs(residual))
        reach, variance = np.where(reach > 0, reach, 1.0), arms.sd**2 * (1 - 1 / arms.n)
        square = (residual**2 - variance[arm]) / reach[arm] ** 2
        return np.array([np.ones(len(arm)), residual / reach[arm], square]), reach, variance

    def _terms(self, points: Matrix) -> Matrix:
        (c0, c1, c2), (_, reach, variance) = self.coefficients(points).swapaxes(0, 1), self._basis
        return np.hstack([c0 + c2 * variance, c1 * reach, c2 * reach**2])

    def score(self, points: Matrix) -> Matrix:
        return self._expand(self._terms(points), self._basis[0])

    def direct(self, quantities: Quantities, points: Matrix, seed: int) -> None:
        return None

    def without(self, dropped: Indices) -> Model:
        """Return the model of everyone else."""
        return self.rebuild(self.people.without(dropped).summarise())

    def derivatives(self, estimates: Estimates) -> Derivatives:
        """Return (Q, people) derivatives. The errors of the three terms are added, as a bound."""
        found = row_derivatives(estimates, _Terms(self._terms, 6 * len(self.people.sites)))
        return Derivatives(
            self._expand(found.mean, self._basis[0]),
            self._expand(found.mcse, np.abs(self._basis[0])),
            self._expand(found.sd, self._basis[0]),
        )

    def _expand(self, terms: Array, powers: Matrix) -> Matrix:
        terms, arm = terms.reshape(len(terms), 3, -1), self.people.arm
        return np.sum([terms[:, power, arm] * powers[power] for power in range(3)], axis=0)


@dataclass(frozen=True)
class _Terms:
    compute: Callable[[Matrix], Matrix]
    count: int

    def score(self, points: Matrix) -> Matrix:
        return self.compute(points)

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
