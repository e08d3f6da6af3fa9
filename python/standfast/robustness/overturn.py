"""The fewest rows whose removal overturns a conclusion, found by derivatives and then refitted.

The idea is that of Broderick, Giordano and Meager, "An automatic finite-sample robustness
metric": drop the rows with the largest derivatives until their sum closes the gap.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from standfast.arrays import Indices, Vector
from standfast.inference.estimates import Estimates
from standfast.model.auxiliary import auxiliary_parameters
from standfast.model.dataflow import trace
from standfast.model.parser import parse
from standfast.model.terms import find_terms
from standfast.progress import step
from standfast.robustness.derivatives import Derivatives
from standfast.robustness.findings import Findings
from standfast.robustness.overturn_search import Droppable, Goal, Trial, row_gains, smallest_set

# A conclusion that needs more of the rows dropped than this is not fragile.
LARGEST_SHARE = 0.1
# Dropping many rows often does more than their derivatives add up to. So the largest set is
# refitted if they predict this share of the gap.
WORTH_A_REFIT = 0.6
# Quantities whose sets are refitted, the most fragile first. Each takes about four fits, so where
# none was named, large data get only as many as keep quantities x rows below the second limit.
MOST_QUANTITIES, UNASKED_ROWS = 10, 100_000


def overturn_findings(
    estimates: Estimates,
    rows: Droppable,
    derivatives: Derivatives,
    threshold: float = 0.0,
    exact: bool = False,
) -> Findings:
    """Return the confirmed sets as `overturn`, and the conclusions with none as `withstood`.

    With `exact`, the `derivatives` are minus the whole effect of dropping each row.
    """
    limit, labels = max(1, int(LARGEST_SHARE * rows.count)), estimates.quantities.labels
    found: dict[str, list[dict[str, Any]]] = {"overturn": [], "withstood": []}
    reasons: list[str] = []
    open_ = _can_cross(estimates, threshold) & (rows.count > 1)
    passed_over, most = np.zeros_like(open_), MOST_QUANTITIES
    if labels == estimates.fit.model.parameter_names:
        passed_over = open_ & _group_effects(estimates)
        most = min(most, max(1, UNASKED_ROWS // rows.count))
    questions = [
        question
        for index in np.flatnonzero(open_ & ~passed_over).tolist()
        for question in _questions(estimates, derivatives, index, threshold, limit)
    ]
    fragile = [goals[0].index for goals, _ in sorted(questions, key=lambda pair: -pair[1])]
    searched = list(dict.fromkeys(fragile))[:most]
    with step("Refitting without rows", len(questions)) as advance:
        for goals, reach in questions:
            entry, trial, fault = _entry(estimates, goals[0]), None, ""
            if reach >= WORTH_A_REFIT and goals[0].index not in searched:
                passed_over[goals[0].index] = True
                continue
            if reach >= WORTH_A_REFIT:
                options = {
                    goal: goal.gains(estimates, derivatives)
                    if exact
                    else row_gains(estimates, rows, goal, derivatives)
                    for goal in goals
                }
                goal, trial, fault = smallest_set(estimates, rows, options, limit)
            if trial:
                found["overturn"].append(_claim(estimates, rows, goal, trial, options[goal]))
            elif fault:
                subject = f"the {entry['goal']} of {entry['quantity']}"
                reasons.append(f"No set of rows is confirmed for {subject}: {fault}")
            else:
                entry |= {"limit": limit, "refitted": reach >= WORTH_A_REFIT}
                found["withstood"].append(entry)
            advance(1)
    if left := [labels[index] for index in np.flatnonzero(passed_over)]:
        more = f" and {len(left) - 1:,} more" if len(left) > 1 else ""
        reasons.append(
            f"Overturning sets were not sought for {left[0]}{more}. "
            f"Name up to {MOST_QUANTITIES} quantities with --of."
        )
    return Findings(found, [{"line": None, "reason": reason} for reason in reasons])


def _entry(estimates: Estimates, goal: Goal) -> dict[str, Any]:
    entry: dict[str, Any] = {"quantity": estimates.quantities.labels[goal.index], "goal": "sign"}
    if goal.tail is not None:
        included = _includes(estimates, goal.index, goal.threshold)
        entry |= {"goal": "interval", "becomes": "excludes" if included else "includes"}
    return entry


def _claim(
    estimates: Estimates, rows: Droppable, goal: Goal, trial: Trial, gains: Vector
) -> dict[str, Any]:
    before = goal.statistic(estimates)
    claim = _entry(estimates, goal) | {
        "observations": [rows.labels[row] for row in trial.dropped.tolist()],
        "before": before,
        "predicted": before + goal.side * float(gains[trial.dropped].sum()),
        "refit": trial.value,
        "mcse": trial.mcse,
        "confirmed": True,
    }
    # One wild row can carry a whole interval over to the other side.
    jumped = not trial.interval[0] <= goal.threshold <= trial.interval[1]
    is_near_end = goal.tail is not None and (goal.tail < 0.5) == (goal.side < 0)
    return claim | {"becomes": "reverses"} if jumped and is_near_end else claim


def _includes(estimates: Estimates, index: int, threshold: float) -> bool:
    return bool(estimates.lower[index] <= threshold <= estimates.upper[index])


def _questions(
    estimates: Estimates, derivatives: Derivatives, index: int, threshold: float, limit: int
) -> Iterator[tuple[list[Goal], float]]:
    """Yield the goals for the sign, then the interval, with the share of the gap within reach."""

    def reach(goal: Goal) -> float:
        best = np.sort(goal.gains(estimates, derivatives))[-limit:].clip(min=0).sum()
        gap = -goal.margin(goal.statistic(estimates))
        return float(best / gap) if gap > 0 else np.inf

    sign = Goal(index, -1.0 if estimates.mean[index] > threshold else 1.0, threshold)
    yield [sign], reach(sign)
    tail = (1 - estimates.level) / 2
    if _includes(estimates, index, threshold):
        ends = [(1.0, tail), (-1.0, 1 - tail)]
    else:
        ends = [(-1.0, tail) if estimates.lower[index] > threshold else (1.0, 1 - tail)]
    goals = [Goal(index, side, threshold, at) for side, at in ends]
    yield goals, max(map(reach, goals))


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


def _group_effects(estimates: Estimates) -> Indices:
    """Return which quantities are the effects of a hierarchy's groups, or serve the sampler.

    Each rests on its own few rows, so its sign is fragile, and that is no news.
    """
    model, labels = estimates.fit.model, estimates.quantities.labels
    program = parse(model.code)
    layers = [term for term in find_terms(program) if term.role == "layer"]
    effects = trace(program).sources(*(law.outcome for t in layers for law in t.densities))
    effects.update(auxiliary_parameters(model.code))
    return np.array(["[" in label and label.partition("[")[0] in effects for label in labels])
