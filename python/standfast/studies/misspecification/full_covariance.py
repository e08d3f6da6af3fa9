"""Full-covariance variational Bayes for the network, by natural gradients on an exact ELBO.

At the optimum the precision is the expected Hessian, which is the prior's plus one small `site`
for each row. So the search is over the mean and the sites, not over a Cholesky factor with 2.1
million entries. Anderson's extrapolation removes the slow drift of sigma^2, which must otherwise
drag two thousand prior variances after it.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from autograd import value_and_grad
from scipy.linalg import cho_solve, lapack, solve_triangular

from standfast.arrays import Matrix, Vector
from standfast.studies.misspecification.data import VARIANCE
from standfast.studies.misspecification.elbo import (
    Marginals,
    Problem,
    expected_log_density,
    marginals,
    precision,
)

# A whole natural-gradient step overshoots, since the sites move with the covariance.
STEP = 0.4
# Past steps that the extrapolation uses, and the least curvature among them that it believes.
MEMORY, LEAST_CURVATURE = 6, 1e-4
# Converged: MEMORY steps together gained less than this, in nats. A mean that is 0.1 sd from the
# optimum costs 0.005.
TOLERANCE = 0.002
# Fits take 20 to 60 iterations. Thirty halvings shrink a step to below rounding in the ELBO.
MAX_ITERATIONS, MAX_HALVINGS = 500, 30


@dataclass(frozen=True)
class Normal:
    """The fit. The lower triangle of `factor` is the Cholesky factor of its precision."""

    mean: Vector
    factor: Matrix
    elbo: float
    converged: bool


@dataclass(frozen=True)
class _State:
    """A point of the search. Each vector is a mean-sized part, then a site-sized part.

    `position` is (mean, sites) and `moments` is (mean, marginals). `gradient` is that of minus
    the ELBO in the moments, which for the sites is also the natural gradient.
    """

    elbo: float
    factor: Matrix
    position: Vector
    moments: Vector
    gradient: Vector


def maximise(
    problem: Problem, rng: np.random.Generator, iterations: int = MAX_ITERATIONS
) -> Normal:
    """Return the normal with the highest ELBO that ascent from a random start finds."""
    state = _evaluate(problem, _start(problem, rng))
    assert state is not None, "the starting precision is diagonal and positive"
    steps: deque[tuple[Vector, Vector, Vector]] = deque(maxlen=MEMORY)
    elbos, converged = [state.elbo], False
    while not converged and len(elbos) <= iterations:
        better = _extrapolated(problem, state, steps) if steps else None
        if better is None:
            steps.clear()
            better = _backtracked(problem, state)
        if better is None:
            # The gradient is exact, so only rounding stops so short a step from climbing.
            converged = True
            break
        steps.append(
            (
                better.position - state.position,
                better.moments - state.moments,
                better.gradient - state.gradient,
            )
        )
        state = better
        elbos.append(state.elbo)
        converged = len(elbos) > MEMORY and elbos[-1] - elbos[-1 - MEMORY] < TOLERANCE
    return Normal(state.position[: problem.size], state.factor, state.elbo, converged)


def draw(normal: Normal, count: int, rng: np.random.Generator) -> Matrix:
    """Return draws (count, size)."""
    noise = rng.normal(size=(count, len(normal.mean))).T
    spread = solve_triangular(normal.factor, noise, trans="T", lower=True, check_finite=False)
    return normal.mean + spread.T


def _start(problem: Problem, rng: np.random.Generator) -> Vector:
    """Near the prior at the true variance, with random means so that the units can differ."""
    variance = 1.0 if problem.scaled else VARIANCE
    mean = rng.normal(0, 0.1 * np.sqrt(variance), problem.size)
    mean[0] = np.log(VARIANCE)
    top = np.zeros((problem.size, problem.top))
    np.fill_diagonal(top, problem.counts.sum() / (2 * variance))
    top[0, 0] = problem.size / 4
    rows = np.zeros((len(problem.y), problem.width, problem.width))
    return _flat(mean, Marginals(top, rows, np.array(1 / (2 * variance))))


def _evaluate(problem: Problem, position: Vector) -> _State | None:
    """Return the state at a position, unless its precision is not positive definite."""
    size, width = problem.size, problem.width
    mean, top, rows, trace = np.split(position, [size, size * (1 + problem.top), -1])
    sites = Marginals(top.reshape(size, -1), rows.reshape(-1, width, width), trace[0])
    factor, failed = lapack.dpotrf(precision(problem, sites), lower=1, overwrite_a=1, clean=0)
    if failed:
        return None
    covariance = marginals(problem, lapack.dpotri(factor, lower=1)[0])
    energy = value_and_grad(lambda at: -expected_log_density(problem, at[0], Marginals(*at[1:])))
    with np.errstate(all="ignore"):
        value, (force, *targets) = energy((mean, *covariance))
    gradient = _flat(force, Marginals(*targets)) - np.append(np.zeros(size), position[size:])
    if not np.isfinite(gradient).all():
        return None
    entropy = size * np.log(2 * np.pi * np.e) / 2 - np.log(np.diag(factor)).sum()
    return _State(float(entropy - value), factor, position, _flat(mean, covariance), gradient)


def _extrapolated(
    problem: Problem, state: _State, steps: Sequence[tuple[Vector, Vector, Vector]]
) -> _State | None:
    """Take Newton's step in the span of the last steps, then a natural-gradient step from there."""
    positions, moments, gradients = map(np.array, zip(*steps, strict=True))
    secants = moments @ gradients.T
    scale = 1 / np.sqrt(np.abs(np.diag(secants)))
    values, vectors = np.linalg.eigh((secants + secants.T) / 2 * np.outer(scale, scale))
    convex = values > LEAST_CURVATURE
    vectors = scale[:, None] * vectors[:, convex]
    back = vectors @ (vectors.T @ (moments @ state.gradient) / values[convex])
    for share in (1.0, 0.3):
        direction = _natural(state, state.gradient - share * back @ gradients)
        moved = state.position - share * back @ positions + STEP * direction
        if (trial := _evaluate(problem, moved)) and trial.elbo > state.elbo:
            return trial
    return None


def _backtracked(problem: Problem, state: _State) -> _State | None:
    direction = _natural(state, state.gradient)
    for halvings in range(MAX_HALVINGS):
        trial = _evaluate(problem, state.position + STEP / 2**halvings * direction)
        if trial and trial.elbo > state.elbo:
            return trial
    return None


def _natural(state: _State, gradient: Vector) -> Vector:
    """Return the step that moves the mean by Newton's method, and the sites to their targets."""
    size = len(state.factor)
    shift = cho_solve((state.factor, True), gradient[:size], check_finite=False)
    return np.append(-shift, gradient[size:])


def _flat(mean: Vector, parts: Marginals) -> Vector:
    return np.concatenate([mean, *map(np.ravel, parts)])
