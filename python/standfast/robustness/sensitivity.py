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
from standfast.model.rewrite import Movable, RewriteError, padded
from standfast.model.scoring import Scoring, by_variable, scoring_copy
from standfast.progress import step as progress
from standfast.robustness import scores
from standfast.robustness.derivatives import Derivatives, by_covariance, differentiate
from standfast.robustness.scores import DirectTerm, Scores
from standfast.robustness.steps import find_step, find_wall, gap

# Draws that size the steps and fit the control variates, and those at which copies are checked.
PILOT, CHECKS = 256, 4
# A shift with an error over this many sds, and over this share of itself, is worth another pass.
NOISY = 0.08
# A refit moves this many steps, where the error of a central difference is near 1%...
REFIT_STEP = 0.1
# ...or less, so that no mean is expected to move by more than this many sds.
REFIT_MOVE = 0.5
# A bound or a wall goes at most this share of the way to the middle of the draws.
WALL_SHARE = 0.4
# Each takes two fits.
MAX_REFITS = 40
REFITTED = ("advi", "fullrank")

Subject = Hyperparameter | Component


@dataclass(frozen=True, eq=False)
class Column:
    """One hyperparameter or power. The (Q,) derivatives are for a change of one `step`.

    `score` is at the fit's draws. `way` is gradient, reload or refit.
    `reasons` say what was wrong with the refits. `room` is the steps to the middle of the draws,
    if it is a bound or a wall.
    """

    subject: Subject
    step: float
    mean: Vector
    mcse: Vector
    sd: Vector
    score: Vector
    way: str
    reasons: tuple[str, ...] = ()
    room: float = np.inf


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
    linear = REFIT_MOVE / np.nanmax(expected, initial=1e-9)
    distance = min(REFIT_STEP, linear, WALL_SHARE * column.room)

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
        found = self._by_gradient(self._scoring, steps) if self._scoring else {}
        columns, refits = [], 0
        for subject, step in steps.items():
            try:
                column = found.get(subject) or self._by_reloading(subject, step)
                is_met, room = self._wall(subject, step)
                column = replace(column, room=room)
                if self.estimates.fit.method in REFITTED or is_met:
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

    def _wall(self, subject: Subject, step: float) -> tuple[bool, float]:
        """Return whether draws meet a wall that no score sees, and the column's `room`."""
        if isinstance(subject, Component):
            return False, np.inf
        if subject.use.wall:
            at = partial(self._log_density, subject.direction, self.pilot)
            return find_wall(lambda steps: at(steps * step))
        return False, gap(subject, self._draws) / step

    def _direct(self, moved: scores.Moved) -> DirectTerm:
        return DirectTerm(moved, self.pilot, self._rough, self.estimates.sd)

    def _by_gradient(self, scoring: Scoring, steps: dict[Subject, float]) -> dict[Subject, Column]:
        rates = scoring.slots.matrix([s.direction for s in steps]) * np.c_[list(steps.values())]
        # The distances of power-scaling are read from the plain scores.
        free = [subject.place is not None for subject in steps]
        rates[free] = scores.quieten(scoring, rates[free], self.pilot)
        sound = scores.gradients_hold(scoring, rates, self.pilot[:CHECKS])
        sound_rates = {s: rate for s, rate, ok in zip(steps, rates, sound, strict=True) if ok}
        columns = self._along(scoring, sound_rates, steps)
        if noisy := [c for c in columns.values() if self._is_noisy(c)]:
            moves = scores.translations(self.estimates, np.transpose([c.score for c in noisy]))
            pairs = zip((c.subject for c in noisy), moves, strict=True)
            wider = {s: np.r_[move, sound_rates[s]] for s, move in pairs if move.any()}
            columns |= self._along(scoring, wider, steps)
        return columns

    def _is_noisy(self, column: Column) -> bool:
        size = np.maximum(self.estimates.sd, np.abs(column.mean))
        return isinstance(column.subject, Hyperparameter) and any(column.mcse > NOISY * size)

    def _along(
        self, scoring: Scoring, rates: dict[Subject, Vector], steps: dict[Subject, float]
    ) -> dict[Subject, Column]:
        """Differentiate along rates of the slots, which rates of the coordinates may precede."""
        if not rates:
            return {}
        estimates, count = self.estimates, len(scoring.slots)

        def moved(rate: Vector, points: Matrix, seed: int, distance: float) -> Matrix:
            wider = padded(points, scoring.copy)
            wider[:, -len(rate) :] += distance * rate
            return estimates.quantities.evaluate(scoring.copy, wider, seed)

        reaching = scoring.reaching(estimates.quantities)
        directs = {
            index: self._direct(partial(moved, rate))
            for index, rate in enumerate(rates.values())
            if len(rate) > count or rate[reaching].any()
        }
        compute = partial(scores.slot_gradients, scoring, rates=np.array(list(rates.values())))
        perturbation = Scores(compute, directs, estimates.fit.sample.points)
        found = differentiate(estimates, perturbation)
        return {
            subject: _column(subject, steps[subject], found, perturbation, index, "gradient")
            for index, subject in enumerate(rates)
            if np.isfinite(perturbation.held[:, index]).all()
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
