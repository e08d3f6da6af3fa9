"""Hyperparameters and powers as perturbations: their scores and their direct terms.

Each direction is scaled so that a move of 1 is one step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.inference.estimates import Estimates
from standfast.model.parser import parse
from standfast.model.quantities import Quantities
from standfast.model.scoring import Scoring
from standfast.model.tokens import scan
from standfast.robustness.derivatives import DRAWS_PER_COORDINATE, MOST_LEFT, regress

# A central difference of a smooth function, in steps.
FINE = 1e-5
# An event or a random number has no derivative at a draw, so it is moved this far, in steps...
COARSE = 0.1
# ...or less, so that its mean moves by no more than this many sds, where it is still linear.
COARSE_MOVE = 0.3
# A score with a smaller sd, in steps, leaves a shift an error under 0.1 with 1,000 draws.
QUIET = 2.0
# A regression on the gradient is quick up to this many coordinates.
MOST_COORDINATES = 1000
# Draws that are pushed twice as far from their mean, to feel for a wall.
PUSHED = 256
# Gradients held at once.
CHUNK_VALUES = 2_000_000
_JUMPS = {"<", "<=", ">", ">=", "==", "!=", "step", "int_step", "floor", "ceil", "round", "trunc"}

# The quantities at points, under a seed, with a perturbation moved by some steps.
Moved = Callable[[Matrix, int, float], Matrix]


def rough_quantities(estimates: Estimates) -> Array:
    """Return which quantities may jump as a hyperparameter moves: (Q,) booleans."""
    model, quantities = estimates.fit.model, estimates.quantities
    program = parse(model.code)
    blocks = ["transformed parameters", *["generated quantities"] * quantities.generated]
    used = "\n".join(
        [quantities.extra, *(program.source(s) for b in blocks for s in program.statements(b))]
    )
    words = [token.text for token in scan(used)]
    if "functions" in program.blocks and any(f.name in words for f in program.functions):
        words += [token.text for token in scan(program.source(program.blocks["functions"]))]
    # The brackets of `<lower=0>` are no comparison.
    bounds = sum(word == "<" and after in ("lower", "upper") for word, after in pairwise(words))
    jumps = sum(word in _JUMPS or word.endswith("_rng") for word in words) > 2 * bounds
    parameters = set(model.parameter_names)
    return np.array([jumps and column not in parameters for column in quantities.columns])


@dataclass(frozen=True, eq=False)
class DirectTerm:
    """∂g/∂α by central differences with common random numbers, sized on the `pilot` draws."""

    moved: Moved
    pilot: Matrix
    rough: Array
    sd: Vector

    def _change(self, points: Matrix, seed: int, distance: float) -> Matrix:
        return self.moved(points, seed, distance) - self.moved(points, seed, -distance)

    @cached_property
    def _coarse(self) -> float:
        distance, sd = COARSE, np.where(self.sd > 0, self.sd, np.inf)[self.rough]
        while distance > FINE:
            change = self._change(self.pilot, 1, distance)[:, self.rough]
            noise = 3 * change.std(axis=0) / np.sqrt(len(change))
            if not (np.abs(change.mean(axis=0)) - noise > COARSE_MOVE * sd).any():
                break
            distance /= 3
        return distance

    def __call__(self, points: Matrix, seed: int) -> Matrix:
        slopes = np.zeros((len(points), len(self.rough)))
        if not self.rough.all():
            slopes = self._change(points, seed, FINE) / (2 * FINE)
        if self.rough.any():
            coarse = self._change(points, seed, self._coarse) / (2 * self._coarse)
            slopes = np.where(self.rough, coarse, slopes)
        return slopes


@dataclass(frozen=True, eq=False)
class Scores:
    """A `Perturbation`. It holds its scores at the fit's `draws`, which are asked for twice.

    `directs` has the direct term of each column that has one.
    """

    compute: Callable[[Matrix], Matrix]
    directs: dict[int, DirectTerm]
    draws: Matrix

    @cached_property
    def held(self) -> Matrix:
        return self.compute(self.draws)

    @property
    def count(self) -> int:
        return self.held.shape[1]

    def score(self, points: Matrix) -> Matrix:
        if not (np.may_share_memory(points, self.draws) and points.strides == self.draws.strides):
            return self.compute(points)
        first = (points.ctypes.data - self.draws.ctypes.data) // self.draws.strides[0]
        return self.held[first : first + len(points)]

    def direct(self, quantities: Quantities, points: Matrix, seed: int) -> Array | None:
        if not self.directs:
            return None
        terms = np.zeros((len(points), len(quantities), self.count))
        for column, term in self.directs.items():
            terms[:, :, column] = term(points, seed)
        return terms


def slot_gradients(scoring: Scoring, points: Matrix, rates: Matrix) -> Matrix:
    """Return the (S, H) scores along `rates`, which are (H, slots) or (H, D + slots).

    A NaN spoils only the columns that it is in.
    """
    scores = np.empty((len(points), len(rates)))
    size = max(1, CHUNK_VALUES // scoring.copy.size)
    for start in range(0, len(points), size):
        slots = scoring.scores(points[start : start + size])[:, -rates.shape[1] :]
        finite = np.isfinite(slots)
        part = np.where(finite, slots, 0.0) @ rates.T
        if not finite.all():
            part[~finite @ (rates.T != 0)] = np.nan
        scores[start : start + size] = part
    return scores


def quieten(scoring: Scoring, rates: Matrix, pilot: Matrix) -> Matrix:
    """Return the rates, with the moves of parameters that take most noise out of each score.

    Such a move leaves the posterior as it is, so its score is a control variate (Stein's identity).
    """
    if not scoring.neutral or not len(rates):
        return rates
    moves = scoring.slots.matrix([{key: 1.0} for key in scoring.neutral])
    both = slot_gradients(scoring, pilot, np.vstack([rates, moves]))
    if not np.isfinite(both).all():
        return rates
    scores, controls = np.split(both - both.mean(axis=0), [len(rates)], axis=1)
    scale = controls.std(axis=0)
    # The identity fails at a wall in the support, and then the control's mean is not zero.
    valid = np.abs(both[:, len(rates) :].mean(axis=0)) < scale / 2
    controls, moves = controls[:, valid] / scale[valid], moves[valid] / scale[valid, None]
    slopes = np.linalg.lstsq(controls, scores)[0]
    before, after = scores.std(axis=0), (scores - controls @ slopes).std(axis=0)
    return rates - np.where((before > QUIET) & (after < MOST_LEFT * before), slopes, 0.0).T @ moves


def translations(estimates: Estimates, scores: Matrix) -> Matrix:
    """Return the (H, D) moves w of the coordinates that leave least of each score + w · ∇log p.

    With the direct term w · ∇g, such a move changes no derivative (Stein's identity). It is zero
    where it would not pay, or where the draws are near a wall, at which the identity fails.
    """
    model, sample = estimates.fit.model, estimates.fit.sample
    moves = np.zeros((scores.shape[1], model.size))
    pushed = 2 * sample.points[:: max(1, len(sample) // PUSHED)] - sample.mean(sample.points)
    if len(sample) < DRAWS_PER_COORDINATE * model.size or model.size > MOST_COORDINATES:
        return moves
    gradients = model.gradient(sample.points)[1]
    if not (np.isfinite(gradients).all() and np.isfinite(model.log_density(pushed)).all()):
        return moves
    moves, left = regress(sample, gradients, scores)
    return moves * (sample.sd(left) < MOST_LEFT * sample.sd(scores))[:, None]


def gradients_hold(scoring: Scoring, rates: Matrix, points: Matrix) -> Array:
    """Return for which directions the copy's gradient is the slope of its own log density."""

    def holds(rate: Vector) -> bool:
        up, down = (scoring.log_density(points, s * FINE * rate) for s in (1, -1))
        exact = slot_gradients(scoring, points, rate[None])[:, 0]
        allowed = 1e-3 * (1 + np.abs(exact)) + 1e-13 * np.abs(up) / FINE
        with np.errstate(invalid="ignore"):
            return bool((np.abs((up - down) / (2 * FINE) - exact) <= allowed).all())

    if holds(np.random.default_rng(0).uniform(0.5, 1, len(rates)) @ rates):
        return np.ones(len(rates), dtype=bool)
    return np.array([holds(rate) for rate in rates])
