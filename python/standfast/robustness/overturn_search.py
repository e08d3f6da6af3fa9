"""The search for one overturning set: rank the rows, refit without the first few, and adjust."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from standfast.arrays import Indices, Vector
from standfast.errors import StandfastError
from standfast.inference.estimates import Estimates, estimate
from standfast.inference.methods import refit
from standfast.model.model import Model
from standfast.model.quantities import Quantities
from standfast.robustness.derivatives import Derivatives, Perturbation
from standfast.robustness.nearby import refit_nearby
from standfast.robustness.sharpen import row_derivatives

# A refit confirms a claim once it is past the threshold by this many Monte Carlo errors.
CONFIRMING_ERRORS = 3.0
# Sets that are tried for one claim. After three have fallen short, each is half as large again.
MOST_SETS, GROWTH = 8, 1.5
# A set is found to the row up to the first size, or up to the second if one row more moves the
# result by more than its error. A larger one is found to about this share of its size.
EXACT_SIZE, CLEAR_SIZE, SLACK = 20, 100, 0.05
# The most draws for a close call, as a multiple of the fit's. A mean's call on a small set gets
# many. An interval's end is always close, and a large set is cheaper to grow than to settle.
EXACT_EFFORT, ROUGH_EFFORT = 128.0, 8.0
# On large data, such a call gets only the effort that keeps effort x rows below this.
ROUGH_ROWS = 100_000
# With fewer rows, dropping some may bring out another mode, so a refit starts from nothing.
MANY_ROWS = 2000
# Markov chains start with four times the draws.
CHAIN_EFFORT = 0.25
# A posterior is skewed if the halves of its interval differ by this share of its width.
SKEWED = 0.15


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
        # An outlier adds to the variance, so the sd falls faster than its derivative says.
        sd, slope = estimates.sd[at], derivatives.sd[at]
        fall = np.maximum(slope, sd - np.sqrt(sd * (sd - 2 * slope).clip(min=0)))
        fall = np.where(slope > 0, fall, slope)
        return np.nan_to_num(-self.side * (derivatives.mean[at] + z * fall))

    def measure(self, estimates: Estimates) -> tuple[float, float]:
        """Return the statistic of the draws themselves, and its Monte Carlo error."""
        sample, values = estimates.fit.sample, estimates.values[:, self.index]
        if not len(sample):
            return np.nan, np.nan
        if self.tail is None:
            return float(sample.mean(values)), float(sample.mcse(values))
        width = min(self.tail, 1 - self.tail) / 2
        levels = [self.tail - width, self.tail, self.tail + width]
        below, value, above = sample.quantiles(values[:, None], levels)[:, 0]
        error = sample.mcse(1.0 * (values <= value)) * (above - below) / (2 * width)
        return float(value), float(error)


@dataclass(frozen=True, eq=False)
class Trial:
    """A refit of one quantity without some rows."""

    dropped: Indices
    value: float
    mcse: float
    margin: float
    interval: tuple[float, float]
    reasons: tuple[str, ...]

    @property
    def confirmed(self) -> bool:
        return not self.reasons and self.margin > CONFIRMING_ERRORS * self.mcse


def smallest_set(
    estimates: Estimates, rows: Droppable, options: dict[Goal, Vector], limit: int
) -> tuple[Goal, Trial | None, str]:
    """Return the smallest confirmed set for any of the goals, which map to their gains.

    If there is none, the last value says why, unless even `limit` rows fall short.
    """
    sizes = {
        goal: _needed(np.sort(gains)[::-1], -goal.margin(goal.statistic(estimates)))
        for goal, gains in options.items()
    }
    chosen, *others = sorted(options, key=lambda goal: sizes[goal])
    best, fault = _search(estimates, rows, chosen, options[chosen], limit)
    for goal in others:
        room = len(best.dropped) - 1 if best else limit
        if GROWTH * sizes[goal] <= room:
            trial, other_fault = _search(estimates, rows, goal, options[goal], room)
            chosen, best = (goal, trial) if trial else (chosen, best)
            fault = fault or other_fault
    return chosen, best, fault


def row_gains(
    estimates: Estimates, rows: Droppable, goal: Goal, derivatives: Derivatives | None = None
) -> Vector:
    """Return a goal's gains. A skewed posterior's quantile follows its normal scores instead."""
    at, sample = goal.index, estimates.fit.sample
    lower, median, upper = estimates.lower[at], estimates.median[at], estimates.upper[at]
    if goal.tail is None or abs(upper + lower - 2 * median) <= SKEWED * (upper - lower):
        return goal.gains(estimates, derivatives or row_derivatives(estimates, rows))
    from scipy.special import ndtri

    order = np.argsort(estimates.values[:, at])
    reached = np.cumsum(sample.weights[order]) - sample.weights[order] / 2
    scores = np.empty((len(sample), 1))
    scores[order, 0] = ndtri(reached.clip(1e-9, 1 - 1e-9))
    z, one = float(ndtri(goal.tail)), _only(estimates.quantities, at)
    normal = replace(estimates, quantities=one, values=scores, sd=np.ones(1), slopes=None)
    moves = row_derivatives(normal, rows)
    return -goal.side * (moves.mean[0] + z * moves.sd[0]) * (goal.statistic(estimates) - median) / z


def _only(quantities: Quantities, index: int) -> Quantities:
    at = slice(index, index + 1)
    return replace(quantities, labels=quantities.labels[at], columns=quantities.columns[at])


def _search(
    estimates: Estimates, rows: Droppable, goal: Goal, gains: Vector, limit: int
) -> tuple[Trial | None, str]:
    gap, error = -goal.margin(goal.statistic(estimates)), goal.measure(estimates)[1]
    order = np.argsort(-gains, kind="stable")[:limit]
    ranked = gains[order]
    size = _needed(ranked, gap)
    is_small = size <= (CLEAR_SIZE if ranked[size - 1] > error else EXACT_SIZE)
    rough = min(ROUGH_EFFORT, ROUGH_ROWS / rows.count)
    most = EXACT_EFFORT if is_small and goal.tail is None else rough
    most = max(1.0, most * (CHAIN_EFFORT if estimates.fit.sample.chains else 1))
    is_small &= most > 1
    # A margin that the most draws cannot settle is not worth a try.
    aim = (CONFIRMING_ERRORS + (not is_small)) * error / np.sqrt(most)
    aim = aim if is_small else max(aim, SLACK * gap / 2)
    size, short, best = _needed(ranked, gap + aim), 0, None
    # A large set stops on the way to be ranked afresh, which can halve it.
    size = size if size <= EXACT_SIZE or is_small or ranked.sum() <= gap else size // 3
    for attempt in range(1, MOST_SETS + 1):
        try:
            trial, refitted = _settle(estimates, rows, goal, order[:size], most)
        except StandfastError as failure:
            return best, f"the refit failed. {failure}"
        if trial.reasons:
            return best, f"the refit is not trusted. {trial.reasons[0]}"
        best, short = (trial, short) if trial.confirmed else (best, size)
        if best is None and size == limit:
            close = trial.margin > -CONFIRMING_ERRORS * trial.mcse
            return None, "the largest set leaves it too close to call." if close else ""
        if best is None:
            # What matters most changes as rows go, so the rest are ranked afresh.
            fresh = row_gains(refitted, rows, replace(goal, index=0))
            fresh[order[:size]] = -np.inf
            rest = np.argsort(-fresh, kind="stable")[: limit - size]
            order, ranked = np.r_[order[:size], rest], np.r_[ranked[:size], fresh[rest]]
            least = limit if attempt == MOST_SETS - 1 else int(GROWTH * size) * (attempt > 2)
            size = min(limit, max(least, size + _needed(fresh[rest], aim - trial.margin)))
        else:
            held, doubt = len(best.dropped), 2 * best.mcse * is_small
            size = max(short + 1, _interpolated(best, ranked, gap, aim - doubt))
            size = size if trial.confirmed else max(size, (short + held + 1) // 2)
            if size >= (held if is_small else (1 - SLACK) * held):
                break
        # Its model holds a copy of the data, which the next refit should not have beside it.
        del refitted
    return best, ""


def _interpolated(best: Trial, ranked: Vector, gap: float, aim: float) -> int:
    """Return the rows that a margin of `aim` takes, with gains scaled to what `best` achieved."""
    gains = ranked[: len(best.dropped)]
    return _needed(gains * (gap + best.margin), (gap + aim) * abs(gains.sum()))


def _needed(gains: Vector, gap: float) -> int:
    """Return how many leading gains add up to more than the gap; all, if none do."""
    enough = np.flatnonzero(np.cumsum(gains) > gap)
    return int(enough[0]) + 1 if len(enough) else len(gains)


def _settle(
    estimates: Estimates, rows: Droppable, goal: Goal, dropped: Indices, most: float
) -> tuple[Trial, Estimates]:
    """Refit, with more draws until the result is clearly on one side of the threshold."""
    quantity = _only(estimates.quantities, goal.index)
    fit, model, effort = estimates.fit, rows.without(dropped), 1.0
    while True:
        if rows.count >= MANY_ROWS:
            fit = refit_nearby(fit, model, effort, quantity)
        else:
            fit = refit(fit, model, effort, of=quantity)
        found = estimate(fit, quantity, estimates.level)
        value, mcse = replace(goal, index=0).measure(found)
        ends = float(found.lower[0]), float(found.upper[0])
        trial = Trial(dropped, value, mcse, goal.margin(value), ends, found.reasons)
        needed = CONFIRMING_ERRORS * mcse
        hopeless = trial.margin + 2 * mcse < needed * np.sqrt(effort / most)
        # More draws often mend a check that only just failed, so it gets a second try.
        settled = effort > 1 if found.reasons else trial.confirmed or hopeless
        if settled or effort >= most or not len(fit.sample):
            return trial, found
        shortfall = (needed / max(trial.margin, mcse / 2)) ** 2 if not found.reasons and mcse else 1
        effort = min(most, effort * max(3.0, 1.5 * shortfall))
