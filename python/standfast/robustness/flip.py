"""The value of the hyperparameter that matters most at which a conclusion flips.

There are two conclusions about a quantity: the side of the threshold that its mean is on (the goal
"sign"), and whether its interval includes the threshold ("interval"). The search goes out from the
present value until a conclusion has flipped, and then closes in by false position.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from standfast.errors import StandfastError
from standfast.inference.estimates import Estimates
from standfast.model.arithmetic import constant
from standfast.model.dataflow import trace
from standfast.model.distributions import SIDES
from standfast.model.hyperparameters import Hyperparameter, where
from standfast.model.parser import parse
from standfast.model.rewrite import Movable
from standfast.progress import step as progress
from standfast.robustness.findings import Findings
from standfast.robustness.prior import in_sds
from standfast.robustness.sensitivity import Column, sensitivities
from standfast.robustness.what_if import refitted, under

# The plausible range, in steps each way: three prior scales, or three doublings.
REACH = 3.0
# At an eighth of its scale a weak prior pulls about 32 times as far as its shift. A gap that is
# larger still is not searched.
GREATEST_GAIN = 32.0
# The search stops this many sds from the threshold, which is about the error of a quantile.
CLOSE = 0.05
# A gap of fewer sds than this is rounding, as when the mean is 0 by symmetry.
ON_THRESHOLD = 1e-6
# A slope is taken from two positions only if their gaps differ by more than noise could make them.
CLEAR_RISE = 0.3
MAX_TRIALS, MAX_CONFIRMATIONS = 5, 3
# The confirming refit has more draws, and must land within this many standard errors, plus CLOSE.
EFFORT, STANDARD_ERRORS = 4, 3.0
# With more quantities asked for, only the first few are searched.
MAX_QUANTITIES = 3
_POSITIVE = ("scale", "rate", "shape", "factor", "covariance", "precision", "cholesky")


def flip_findings(estimates: Estimates, threshold: float, hyper: Sequence[str] = ()) -> Findings:
    """Return the table `flip`: for each goal a `value`, or None and the range that was `searched`.

    It concerns the first few quantities or, if there are many, the one that a prior moves most.
    """
    found = sensitivities(estimates, hyper)
    if not found.hyperparameters or estimates.reasons:
        return Findings({"flip": []})
    shifts = np.nan_to_num([np.abs(in_sds(estimates, c.mean)) for c in found.hyperparameters])
    few = len(estimates.quantities) <= MAX_QUANTITIES
    rows = []
    for q in range(shifts.shape[1]) if few else [int(shifts.max(axis=0).argmax())]:
        if _can_cross(estimates, q, threshold):
            column = found.hyperparameters[shifts[:, q].argmax()]
            search = _Search(estimates, found.movable, column, q, threshold)
            with progress(f"Looking for the {column.subject.label} that flips the conclusion"):
                rows += [row for goal in search.goals() if (row := search.row(goal))]
    return Findings({"flip": rows})


def _can_cross(estimates: Estimates, q: int, threshold: float) -> bool:
    """No prior takes a scale across 0, or a probability outside 0 to 1."""
    values = estimates.values[:, q]
    if np.isin(values, (0, 1)).all():
        return 0 < threshold < 1 and estimates.sd[q] > 0
    flow = trace(parse(estimates.fit.model.code))
    declared = flow.types.get(estimates.quantities.columns[q].partition("[")[0])
    lower, upper = (constant(flow, getattr(declared, side, None)) for side in SIDES)
    outside = (lower is not None and threshold <= lower) or (
        upper is not None and threshold >= upper
    )
    return bool(estimates.sd[q] > 0) and not outside


@dataclass(frozen=True, eq=False)
class _Search:
    """A position is a number of steps from the present value: doublings, if that is positive."""

    estimates: Estimates
    movable: Movable
    column: Column
    q: int
    threshold: float
    tried: dict[float, Estimates | None] = field(default_factory=dict)

    @property
    def hyper(self) -> Hyperparameter:
        assert isinstance(self.column.subject, Hyperparameter)
        return self.column.subject

    @property
    def doubles(self) -> bool:
        kind = self.hyper.use.kind
        return kind in (*_POSITIVE, "unknown") and self.column.step == self.hyper.value

    def value(self, position: float) -> float:
        if self.doubles:
            return float(self.hyper.value * 2**position)
        return float(self.hyper.value + position * self.column.step)

    def goals(self) -> list[str]:
        is_event = np.isin(self.estimates.values[:, self.q], (0, 1)).all()
        return ["sign"] if is_event else ["sign", "interval"]

    def _statistic(self, goal: str) -> str:
        """Return the mean, or the end of the interval that is nearer the threshold."""
        if goal == "sign":
            return "mean"
        return "lower" if self.estimates.median[self.q] > self.threshold else "upper"

    def _gap(self, goal: str, found: Estimates | None) -> float:
        """Return the statistic's distance above the threshold in sds; NaN with no sound answer."""
        if found is None or found.reasons:
            return np.nan
        return (getattr(found, self._statistic(goal))[self.q] - self.threshold) / found.sd[self.q]

    def _fit(self, position: float, answer: Callable[..., Estimates]) -> Estimates | None:
        try:
            model = self.movable.at(self.hyper.direction, self.value(position) - self.hyper.value)
            valid = self.hyper.use.wall or np.isfinite(model.log_density(self.movable.points)).any()
            return answer(self.estimates, model) if valid else None
        except StandfastError:
            return None

    def _at(self, goal: str, position: float) -> float:
        if position not in self.tried:
            self.tried[position] = self._fit(position, lambda e, model: under(e, model)[0])
        return self._gap(goal, self.tried[position])

    def row(self, goal: str) -> dict[str, Any] | None:
        estimates, q, column = self.estimates, self.q, self.column
        z = NormalDist().inv_cdf((1 + estimates.level) / 2)
        widening = {"mean": 0, "lower": -z, "upper": z}[self._statistic(goal)] * column.sd[q]
        slope = (column.mean[q] + widening) / estimates.sd[q] * (np.log(2) if self.doubles else 1)
        gap, gain = self._gap(goal, estimates), GREATEST_GAIN if self.doubles else 2 * REACH
        # A statistic that is on the threshold already has no side to flip from.
        if not ON_THRESHOLD < abs(gap) <= gain * abs(slope):
            return None
        row: dict[str, Any] = {"quantity": estimates.quantities.labels[q], "goal": goal}
        row |= {"hyperparameter": self.hyper.label, **where(estimates.fit.model, self.hyper.place)}
        row |= {"current": self.hyper.value, "value": None, "refit": None, "confirmed": False}
        near, far = self._bracket(goal, gap, -gap / slope)
        if far is None:
            return {**row, "searched": self.value(near[0])} if near[0] else None
        return row | self._close_in(goal, near, far)

    def _bracket(self, goal: str, gap: float, guess: float) -> tuple["_Point", "_Point | None"]:
        """Return the last position before the flip, and one after it if there is one in range."""
        near, limit = (0.0, gap), REACH
        distance = min(max(1.3 * abs(guess), 0.1), limit)
        for _ in range(MAX_TRIALS):
            position = float(np.copysign(distance, guess))
            here = self._at(goal, position)
            if here * gap <= 0:
                return near, (position, here)
            if np.isnan(here):
                # The value is invalid, or its fit is not trusted. Stay short of it.
                limit = distance = (abs(near[0]) + distance) / 2
                continue
            near = (position, here)
            if distance >= limit:
                break
            distance = min(3 * distance, limit)
        return near, None

    def _close_in(self, goal: str, near: "_Point", far: "_Point") -> dict[str, Any]:
        slope = (far[1] - near[1]) / (far[0] - near[0])
        for trial in range(MAX_TRIALS):
            # False position stalls on a curve, so every other trial is nearer the middle.
            position = _root(near, far)
            position = (2 * position + near[0] + far[0]) / 4 if trial % 2 else position
            if np.isnan(here := self._at(goal, position)):
                break
            near, far = ((position, here), far) if here * near[1] > 0 else (near, (position, here))
            if abs(far[1] - near[1]) > CLEAR_RISE:
                slope = (far[1] - near[1]) / (far[0] - near[0])
            if abs(here) <= CLOSE:
                break
        following = _root(near, far)
        for _ in range(MAX_CONFIRMATIONS):
            position = following
            again = self._fit(position, lambda e, model: refitted(e, model, EFFORT))
            if again is None or np.isnan(here := self._gap(goal, again)):
                return {"value": self.value(position)}
            error = again.mcse[self.q] / again.sd[self.q] * self._error_ratio(goal)
            if confirmed := bool(abs(here) <= CLOSE + STANDARD_ERRORS * error):
                break
            following = position - here / slope
        reached = float(getattr(again, self._statistic(goal))[self.q])
        return {"value": self.value(position), "refit": reached, "confirmed": confirmed}

    def _error_ratio(self, goal: str) -> float:
        """Return the error of a normal's quantile over that of its mean: √(p (1 - p)) / φ(z)."""
        tail, normal = (1 - self.estimates.level) / 2, NormalDist()
        return (
            1 if goal == "sign" else (tail * (1 - tail)) ** 0.5 / normal.pdf(normal.inv_cdf(tail))
        )


# A position, and the gap there.
_Point = tuple[float, float]


def _root(near: _Point, far: _Point) -> float:
    return near[0] + (far[0] - near[0]) * near[1] / (near[1] - far[1])
