"""The fewest rows whose removal overturns a conclusion, found by derivatives and then refitted.

The search is that of Broderick, Giordano and Meager, "An automatic finite-sample robustness
metric": drop the rows with the largest derivatives until their sum closes the gap.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from standfast.arrays import Indices, Vector
from standfast.errors import StandfastError
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.methods import refit
from standfast.model.model import Model
from standfast.progress import step
from standfast.robustness.derivatives import Derivatives, Perturbation, differentiate
from standfast.robustness.findings import Findings

# A conclusion that needs more of the rows dropped than this is not fragile.
LARGEST_SHARE = 0.1
# A refit confirms a claim once it is past the threshold by this many Monte Carlo errors.
CONFIRMING_ERRORS = 3.0
# Dropping many rows often does more than their derivatives add up to. So the largest set is
# refitted if they predict this share of the gap.
WORTH_A_REFIT = 0.6
# Quantities whose sets are refitted, and sets that are tried for one claim.
MOST_QUANTITIES, MOST_SETS = 10, 6
# Up to this size a set is found to the row. A larger one is found to this share of its size.
EXACT_SIZE, SLACK = 20, 0.05
# The most draws for a close call, as a multiple of the fit's. An interval's end has three times
# the error of a mean, so it is always close, and gets fewer.
MOST_EFFORT = {"sign": 128.0, "interval": 8.0}


class Droppable(Perturbation, Protocol):
    """Rows with weights: `score` is each one's log-likelihood."""

    @property
    def labels(self) -> Sequence[str]: ...

    def without(self, dropped: Indices) -> Model:
        """Return the model, with the same parameters, whose likelihood lacks these rows."""


@dataclass(frozen=True)
class Goal:
    """Take a quantity's mean, or its quantile at `tail`, across the threshold towards `side`."""

    index: int
    name: str
    side: float
    threshold: float
    tail: float | None = None

    def statistic(self, estimates: Estimates) -> float:
        if self.tail is None:
            return float(estimates.mean[self.index])
        return float((estimates.lower if self.tail < 0.5 else estimates.upper)[self.index])

    def margin(self, value: float) -> float:
        """Return how far past the threshold a value is. It is negative until the goal is met."""
        return self.side * (value - self.threshold)

    def gains(self, estimates: Estimates, derivatives: Derivatives) -> Vector:
        """Return what dropping each row adds to the margin. A quantile moves as mean + z sd."""
        at = self.index
        z = (self.statistic(estimates) - estimates.mean[at]) / estimates.sd[at]
        return np.nan_to_num(-self.side * (derivatives.mean[at] + z * derivatives.sd[at]))

    def measure(self, estimates: Estimates) -> tuple[float, float]:
        """Return the statistic of the draws themselves, and its Monte Carlo error."""
        sample, values = estimates.fit.sample, estimates.values[:, self.index]
        if self.tail is None:
            return float(sample.mean(values)), float(sample.mcse(values))
        width = min(self.tail, 1 - self.tail) / 2
        levels = [self.tail - width, self.tail, self.tail + width]
        below, value, above = sample.quantiles(values[:, None], levels)[:, 0]
        return float(value), float(
            sample.mcse(1.0 * (values <= value)) * (above - below) / 2 / width
        )


@dataclass(frozen=True, eq=False)
class Trial:
    """A refit of one quantity without some rows."""

    dropped: Indices
    estimates: Estimates
    value: float
    mcse: float
    margin: float

    @property
    def confirmed(self) -> bool:
        return not self.estimates.reasons and self.margin > CONFIRMING_ERRORS * self.mcse


def overturn_findings(
    estimates: Estimates, rows: Droppable, derivatives: Derivatives, threshold: float = 0.0
) -> Findings:
    """Return the confirmed sets as `overturn`, and the conclusions with none as `withstood`."""
    limit = max(1, int(LARGEST_SHARE * rows.count))
    found: dict[str, list[dict[str, Any]]] = {"overturn": [], "withstood": []}
    skipped, searched, passed_over = [], set(), {}
    goals = list(_goals(estimates, derivatives, threshold, limit)) if rows.count > 1 else []
    with step("Refitting without rows", len(goals)) as advance:
        for goal, reach in goals:
            label = estimates.quantities.labels[goal.index]
            entry: dict[str, Any] = {"quantity": label, "goal": goal.name}
            if goal.name == "interval":
                entry["becomes"] = "excludes" if _includes(estimates, goal) else "includes"
            if reach < WORTH_A_REFIT:
                found["withstood"].append(entry | {"limit": limit, "refitted": False})
            elif goal.index not in searched and len(searched) == MOST_QUANTITIES:
                passed_over[label] = True
            else:
                searched.add(goal.index)
                gains = goal.gains(estimates, derivatives)
                trial, fault = _search(estimates, rows, goal, gains, limit)
                if trial:
                    found["overturn"].append(entry | _claim(estimates, rows, goal, gains, trial))
                elif fault:
                    reason = f"No set of rows is confirmed for the {goal.name} of {label}: {fault}"
                    skipped.append({"line": None, "reason": reason})
                else:
                    found["withstood"].append(entry | {"limit": limit, "refitted": True})
            advance(1)
    if passed_over:
        reason = (
            f"Overturning sets were refitted for {MOST_QUANTITIES} quantities, and not for "
            f"{len(passed_over)} more that may have one, such as {next(iter(passed_over))}. "
            "Name those with --of."
        )
        skipped.append({"line": None, "reason": reason})
    return Findings(found, skipped)


def _claim(
    estimates: Estimates, rows: Droppable, goal: Goal, gains: Vector, trial: Trial
) -> dict[str, Any]:
    before = goal.statistic(estimates)
    return {
        "observations": [rows.labels[row] for row in trial.dropped.tolist()],
        "before": before,
        "predicted": before + goal.side * float(gains[trial.dropped].sum()),
        "refit": trial.value,
        "mcse": trial.mcse,
        "confirmed": True,
    }


def _includes(estimates: Estimates, goal: Goal) -> bool:
    return bool(estimates.lower[goal.index] <= goal.threshold <= estimates.upper[goal.index])


def _goals(
    estimates: Estimates, derivatives: Derivatives, threshold: float, limit: int
) -> Iterator[tuple[Goal, float]]:
    """Yield each goal with the share of its gap that the largest set is predicted to close.

    Scalars and short vectors come first: a long one is usually the effects of groups.
    """

    def reach(goal: Goal) -> float:
        best = np.sort(goal.gains(estimates, derivatives))[-limit:].clip(min=0).sum()
        return float(
            best / max(-goal.margin(goal.statistic(estimates)), np.finfo(float).tiny ** 0.5)
        )

    stems = [label.partition("[")[0] for label in estimates.quantities.labels]
    lengths, tail = Counter(stems), (1 - estimates.level) / 2
    open_ = np.flatnonzero(_can_cross(estimates, threshold)).tolist()
    for index in sorted(open_, key=lambda index: lengths[stems[index]]):
        side = -1.0 if estimates.mean[index] > threshold else 1.0
        sign = Goal(index, "sign", side, threshold)
        if _includes(estimates, sign):
            ends = [(1.0, tail), (-1.0, 1 - tail)]
        else:
            ends = [(-1.0, tail) if estimates.lower[index] > threshold else (1.0, 1 - tail)]
        interval = max((Goal(index, "interval", s, threshold, at) for s, at in ends), key=reach)
        yield from ((goal, reach(goal)) for goal in (sign, interval))


def _can_cross(estimates: Estimates, threshold: float) -> Indices:
    """Return which quantities take values on both sides. No data make a scale negative."""
    fit = estimates.fit
    rng = np.random.default_rng(fit.seed)
    centre, spread = fit.sample.mean(fit.sample.points), fit.sample.sd(fit.sample.points)
    normals = np.geomspace(3, 3000, 16)[:, None] * rng.normal(size=(16, len(centre)))
    far = estimates.quantities.evaluate(fit.model, centre + spread * np.vstack([normals, -normals]))
    below, above = (
        compare(estimates.values, threshold).any(axis=0) | compare(far, threshold).any(axis=0)
        for compare in (np.less, np.greater)
    )
    return below & above & (estimates.sd > 0)


def _search(
    estimates: Estimates, rows: Droppable, goal: Goal, gains: Vector, limit: int
) -> tuple[Trial | None, str]:
    """Return the smallest confirmed set. If there is none, say why, unless no set exists."""
    gap, error = -goal.margin(goal.statistic(estimates)), goal.measure(estimates)[1]
    order = np.argsort(-gains, kind="stable")[:limit]
    ranked = gains[order]
    # A margin that the most draws cannot settle is not worth a try.
    aim = CONFIRMING_ERRORS * error / np.sqrt(MOST_EFFORT[goal.name])
    if _needed(ranked, gap) > EXACT_SIZE:
        aim = max(aim, min(SLACK * gap, 2 * CONFIRMING_ERRORS * error))
    size, short, best = _needed(ranked, gap + aim * (goal.tail is not None)), 0, None
    for _ in range(MOST_SETS):
        try:
            trial = _settle(estimates, rows, goal, order[:size])
        except StandfastError as failure:
            return best, f"the refit failed. {failure}"
        if trial.confirmed:
            best = trial
        elif trial.estimates.reasons:
            return best, f"the refit is not trusted. {trial.estimates.reasons[0]}"
        else:
            short = size
        if best is None and size == limit:
            close = trial.margin > -CONFIRMING_ERRORS * trial.mcse
            return None, "the largest set leaves it too close to call." if close else ""
        if best is None:
            # What matters most changes as rows go, so the rest are ranked afresh.
            fresh = replace(goal, index=0).gains(
                trial.estimates, differentiate(trial.estimates, rows)
            )
            fresh[order[:size]] = -np.inf
            rest = np.argsort(-fresh, kind="stable")[: limit - size]
            order, ranked = np.r_[order[:size], rest], np.r_[ranked[:size], fresh[rest]]
            size += _needed(fresh[rest], aim - trial.margin)
            continue
        held = len(best.dropped)
        scale = (gap + best.margin) / max(ranked[:held].sum(), np.finfo(float).tiny ** 0.5)
        hope = aim - 2 * best.mcse * (held <= EXACT_SIZE)
        size = max(short + 1, _needed(scale * ranked[:held], gap + hope))
        if held > EXACT_SIZE and not trial.confirmed:
            size = max(size, (short + held + 1) // 2)
        if size >= held or (held > EXACT_SIZE and size > (1 - SLACK) * held):
            break
    return best, f"{MOST_SETS} growing sets fell short, the last of {short} rows."


def _needed(gains: Vector, gap: float) -> int:
    """Return how many leading gains add up to more than the gap; all, if none do."""
    enough = np.flatnonzero(np.cumsum(gains) > gap)
    return int(enough[0]) + 1 if len(enough) else len(gains)


def _settle(estimates: Estimates, rows: Droppable, goal: Goal, dropped: Indices) -> Trial:
    """Refit, with more draws until the result is clearly on one side of the threshold."""
    every, at = estimates.quantities, slice(goal.index, goal.index + 1)
    quantity = replace(every, labels=every.labels[at], columns=every.columns[at])
    fit, model = replace(estimates.fit, of=quantity), rows.without(dropped)
    effort, most = 1.0, MOST_EFFORT[goal.name]
    while True:
        fit = refit(fit, model, effort=effort)
        found = estimate(fit, quantity, estimates.level)
        value, mcse = replace(goal, index=0).measure(found) if len(fit.sample) else (np.nan, np.nan)
        trial = Trial(dropped, found, value, mcse, goal.margin(value))
        needed = CONFIRMING_ERRORS * mcse
        # More draws often mend a check that only just failed, so it gets a second try.
        settled = not abs(trial.margin) < needed and (not found.reasons or effort > 1)
        hopeless = trial.margin + 2 * mcse < needed * np.sqrt(effort / most) and not found.reasons
        if settled or hopeless or effort >= most or not len(fit.sample):
            return trial
        shortfall = (needed / max(abs(trial.margin), mcse / 2)) ** 2 if mcse > 0 else 1
        effort = min(most, effort * max(3.0, 1.5 * shortfall))
