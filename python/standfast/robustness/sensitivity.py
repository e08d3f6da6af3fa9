"""Derivatives with respect to every hyperparameter and every power, in one pass over the draws.

Each comes by the first of these ways that is right for it:

1. the gradient of the scoring copy;
2. differences of the log density of reloaded copies, where that copy cannot be made;
3. differences of refits, where the hyperparameter moves a wall of the support that draws reach,
   or where the fit is ADVI's, whose draws know nothing of how its optimum moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import InputError, StandfastError
from standfast.inference.estimates import Estimates
from standfast.model.dataflow import trace
from standfast.model.exponents import Component, find_components
from standfast.model.hyperparameters import Direction, Hyperparameter, find_hyperparameters, skip
from standfast.model.model import Model
from standfast.model.parser import parse
from standfast.model.rewrite import Movable, RewriteError
from standfast.model.scoring import Scoring, by_variable, scoring_copy, with_slots
from standfast.progress import step as progress
from standfast.robustness import scores
from standfast.robustness.derivatives import Derivatives, by_covariance, differentiate
from standfast.robustness.scores import DirectTerm, Scores
from standfast.robustness.steps import find_step

# Draws that size the steps and fit the control variates, and those at which copies are checked.
PILOT, CHECKS = 256, 4
# A wall counts if moving it by this many steps shuts out any draw, and a jump if the score then
# misses this share of the change. For a smooth density it misses under 1%.
WALL_REACH, UNSEEN_SHARE = 0.05, 0.03
# A refit moves this many steps, where the error of a central difference is near 1%...
REFIT_STEP = 0.1
# ...or less, so that no mean is expected to move by more than this many sds.
REFIT_MOVE = 0.5
# Each takes two fits.
MAX_REFITS = 40
REFITTED = ("advi", "fullrank")

Subject = Hyperparameter | Component


@dataclass(frozen=True, eq=False)
class Column:
    """One hyperparameter or power. The (Q,) derivatives are for a change of one `step`.

    `score` is at the fit's draws. `way` is gradient, reload or refit.
    `reasons` say what was wrong with the refits.
    """

    subject: Subject
    step: float
    mean: Vector
    mcse: Vector
    sd: Vector
    score: Vector
    way: str
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Sensitivities:
    estimates: Estimates
    movable: Movable
    hyperparameters: list[Column]
    powers: list[Column]
    skipped: list[dict[str, Any]]


def sensitivities(estimates: Estimates, asked: Sequence[str] = ()) -> Sensitivities:
    """Differentiate the quantities. `asked` names more data to take as hyperparameters."""
    return _sensitivities(estimates, (asked,) if isinstance(asked, str) else tuple(asked))


# One audit reads the result three times: for priors, for powers and for the flip value.
@lru_cache(maxsize=1)
def _sensitivities(estimates: Estimates, asked: tuple[str, ...]) -> Sensitivities:
    fit = estimates.fit
    hypers, skipped = find_hyperparameters(fit.model, asked)
    components, unclear = find_components(parse(fit.model.code))
    skipped += [skip(fit.model, node, reason) for node, reason in unclear]
    subjects: list[Subject] = [*hypers, *components] if len(fit.sample) else []
    pilot = fit.sample.points
    if len(pilot):
        pilot = pilot[fit.sample.resample(PILOT, np.random.default_rng(fit.seed))]
    movable = Movable(fit.model, [s.direction for s in subjects], pilot[:CHECKS])
    columns: list[Column] = []
    if subjects:
        with np.errstate(all="ignore"), progress("Differentiating the posterior"):
            columns = _Job(estimates, subjects, pilot, movable, skipped).columns()
    of_hypers = [c for c in columns if isinstance(c.subject, Hyperparameter)]
    return Sensitivities(estimates, movable, of_hypers, columns[len(of_hypers) :], skipped)


def by_refits(estimates: Estimates, movable: Movable, column: Column) -> Column:
    """Return the column by central differences of refits."""
    from standfast.robustness.differences import difference

    expected = np.nan_to_num(np.abs(column.mean) - 2 * column.mcse) / estimates.sd
    distance = min(REFIT_STEP, REFIT_MOVE / np.nanmax(expected, initial=1e-9))

    def model_at(steps: float) -> Model:
        return movable.at(column.subject.direction, steps * column.step)

    found = difference(estimates, model_at, distance)
    mean, mcse, sd = found.mean[:, 0], found.mcse[:, 0], found.sd[:, 0]
    return replace(column, mean=mean, mcse=mcse, sd=sd, way="refit", reasons=found.reasons)


@dataclass(frozen=True, eq=False)
class _Job:
    estimates: Estimates
    subjects: list[Subject]
    pilot: Matrix
    movable: Movable
    skipped: list[dict[str, Any]]

    def columns(self) -> list[Column]:
        steps = {subject: self._step(subject) for subject in self.subjects}
        found = self._by_gradient(steps) if self._scoring else {}
        columns, refits = [], 0
        for subject, step in steps.items():
            try:
                column = found.get(subject) or self._by_reloading(subject, step)
                if self.estimates.fit.method in REFITTED or self._meets_wall(subject, step):
                    if (refits := refits + 1) > MAX_REFITS:
                        raise RewriteError(f"it needs refits, and {MAX_REFITS} others had them")
                    column = by_refits(self.estimates, self.movable, column)
                columns.append(column)
            except StandfastError as error:
                reason = f"There is no derivative for {subject.label}: {error}"
                model = self.estimates.fit.model
                entry = skip(model, subject.place, reason) if subject.place else {"line": None}
                self.skipped.append({**entry, "reason": reason.rstrip(".") + "."})
        return columns

    @cached_property
    def _scoring(self) -> Scoring | None:
        model, generated = self.estimates.fit.model, self.estimates.quantities.generated
        try:
            return scoring_copy(model, self.movable.directions, self.pilot, CHECKS, generated)
        except RewriteError:
            return None

    @cached_property
    def _draws(self) -> dict[str, Matrix]:
        model = self.estimates.fit.model
        return by_variable(model.parameter_names, model.constrain(self.pilot))

    @cached_property
    def _known(self) -> dict[str, Array]:
        medians = {name: np.median(draws) for name, draws in self._draws.items()}
        return {**self.estimates.fit.model.data, **medians}

    @cached_property
    def _rough(self) -> Array:
        return scores.rough_quantities(self.estimates)

    def _log_density(self, direction: Direction, points: Matrix, distance: float) -> Vector:
        if self._scoring:
            slots = distance * self._scoring.slots.matrix([direction])[0]
            return self._scoring.log_density(points, slots)
        try:
            return self.movable.at(direction, distance).log_density(points)
        except (InputError, RewriteError):
            return np.full(len(points), -np.inf)

    def _step(self, subject: Subject) -> float:
        if isinstance(subject, Component):
            return 1.0
        profile = partial(self._log_density, subject.direction, self.pilot[: 2 * CHECKS])
        flow = trace(parse(self.estimates.fit.model.code))
        return find_step(flow, subject, self._known, self._draws, profile)

    def _meets_wall(self, subject: Subject, step: float) -> bool:
        """Whether a move takes draws over a wall or a jump of the density, which no score sees."""
        if isinstance(subject, Component) or not subject.use.wall:
            return False
        at = partial(self._log_density, subject.direction, self.pilot)
        up, down = at(WALL_REACH * step), at(-WALL_REACH * step)
        if np.isinf(up).any() or np.isinf(down).any():
            # A move that shuts out every draw has only reached an invalid value.
            return any(0 < np.isinf(side).mean() < 1 for side in (up, down))
        score = (at(scores.FINE * step) - at(-scores.FINE * step)) / (2 * scores.FINE)
        unseen = (up - down) / (2 * WALL_REACH) - score
        return bool(np.abs(unseen - np.median(unseen)).mean() > UNSEEN_SHARE * (1 + score.std()))

    def _direct(self, moved: scores.Moved) -> DirectTerm:
        return DirectTerm(moved, self.pilot, self._rough, self.estimates.sd)

    def _by_gradient(self, steps: dict[Subject, float]) -> dict[Subject, Column]:
        scoring, estimates = self._scoring, self.estimates
        assert scoring is not None
        rates = scoring.slots.matrix([s.direction for s in steps]) * np.c_[list(steps.values())]
        rates = scores.quieten(scoring, rates, self.pilot)
        sound = scores.gradients_hold(scoring, rates, self.pilot[:CHECKS])
        subjects, rates = [s for s, ok in zip(steps, sound, strict=True) if ok], rates[sound]

        def moved(rate: Vector, points: Matrix, seed: int, distance: float) -> Matrix:
            wider = with_slots(points, distance * rate)
            return estimates.quantities.evaluate(scoring.copy, wider, seed)

        reaching = scoring.reaching(estimates.quantities)
        directs = {
            index: self._direct(partial(moved, rate))
            for index, rate in enumerate(rates)
            if rate[reaching].any()
        }
        compute = partial(scores.slot_gradients, scoring, rates=rates)
        perturbation = Scores(compute, directs, estimates.fit.sample.points)
        found = differentiate(estimates, perturbation) if subjects else None
        return {
            subject: _column(subject, steps[subject], found, perturbation, index, "gradient")
            for index, subject in enumerate(subjects)
            if found and np.isfinite(perturbation.held[:, index]).all()
        }

    def _by_reloading(self, subject: Subject, step: float) -> Column:
        estimates = self.estimates
        at = lru_cache(maxsize=4)(lambda steps: self.movable.at(subject.direction, steps * step))

        def compute(points: Matrix) -> Matrix:
            up, down = (at(steps).log_density(points) for steps in (scores.FINE, -scores.FINE))
            return (up - down)[:, None] / (2 * scores.FINE)

        def moved(points: Matrix, seed: int, steps: float) -> Matrix:
            return estimates.quantities.evaluate(at(steps), points, seed)

        directs = {0: self._direct(moved)} if isinstance(subject, Hyperparameter) else {}
        perturbation = Scores(compute, directs, estimates.fit.sample.points)
        return _column(
            subject, step, by_covariance(estimates, perturbation), perturbation, 0, "reload"
        )


def _column(
    subject: Subject,
    step: float,
    found: Derivatives,
    perturbation: Scores,
    index: int,
    way: str,
) -> Column:
    parts = (found.mean, found.mcse, found.sd, perturbation.held)
    mean, mcse, sd, score = (part[:, index] for part in parts)
    return Column(subject, step, mean, mcse, sd, score, way)
