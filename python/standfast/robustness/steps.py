"""The step of a hyperparameter: a change that a reasonable colleague might propose.

It is one prior scale for a location, a doubling for a scale, rate or shape, and a doubling of the
range for a bound. Every rule scales with the units of the data, so that a shift has none.
"""

from collections.abc import Callable, Mapping

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.model.arithmetic import constant, evaluate
from standfast.model.dataflow import Flow
from standfast.model.distributions import SIDES
from standfast.model.hyperparameters import Hyperparameter
from standfast.robustness.scores import FINE

# A second difference of the log density in this range is clear of rounding, and still local.
CURVATURE_RANGE = (1e-6, 1e-1)
# The share of a log density that its differences can lose.
ROUNDING = 1e-13
# Each try changes the distance tenfold, so this covers any units.
MAX_TRIES = 30
# A bound steps by at most this many times its distance from the draws. The whole of a wide range
# would carry a local slope, and its noise, over hundreds of sds.
MOST_GAPS = 3.0
# A wall is looked for within this many steps, and placed to 10% by so many bisections.
WALL_REACH, BISECTIONS = 0.25, 8
# A jump counts if the score misses this share of the change over this many steps. For a smooth
# density it misses under 1%.
UNSEEN_SHARE, JUMP_REACH = 0.03, 0.05
# Draws meet a wall if some lie within this share of the way from it to their middle. A normal's do
# not once it is four sds off.
NEAR_WALL = 0.25

# The log density at a few posterior draws, with the hyperparameter moved by some distance.
Profile = Callable[[float], Vector]


def find_step(
    flow: Flow,
    hyper: Hyperparameter,
    known: Mapping[str, Array],
    draws: Mapping[str, Matrix],
    profile: Profile,
) -> float:
    """`known` has the data and each parameter's median, and `draws` each parameter's draws."""
    kind, size = hyper.use.kind, abs(hyper.value)
    beside = [evaluate(flow, node, known) for node in hyper.use.beside]
    values = [value for value in beside if value is not None]
    complete = bool(values) and len(values) == len(beside)
    step: float | None = size
    if hyper.natural is not None:
        step = hyper.natural
    elif kind == "location":
        step = _spread(hyper, values) if complete else None
    elif kind == "off-diagonal":
        step = np.sqrt(abs(values[0] * values[1])).mean() / 2 if complete else None
    elif kind in SIDES and complete:
        step = min(abs(_own(hyper, values[0]) - hyper.value), MOST_GAPS * gap(hyper, draws))
    elif kind in SIDES and hyper.use.outcome in draws:
        step = gap(hyper, draws)
    elif kind == "probability":
        step = size * (1 - size)
    elif kind == "skew":
        step = max(size, 1.0)
    elif kind == "unknown" and not _is_scale(flow, hyper, profile):
        step = None
    return float(step if step and 0 < step < np.inf else _by_curvature(profile, size) or size or 1)


def gap(hyper: Hyperparameter, draws: Mapping[str, Matrix]) -> float:
    """Return the median distance of the draws from a bound, for the element that is nearest."""
    if hyper.use.kind not in SIDES or (outcome := draws.get(hyper.use.outcome or "")) is None:
        return np.inf
    return float(np.median(np.abs(outcome - hyper.value), axis=0).min(initial=np.inf))


def find_wall(profile: Profile) -> tuple[bool, float]:
    """Return whether draws meet a wall or a jump, and the steps that shut out half of them.

    Here the profile's distance is in steps. A move to an invalid value shuts out all at once.
    """

    def shut(steps: float) -> float:
        return float(np.isinf(profile(steps)).mean())

    for side in (WALL_REACH, -WALL_REACH):
        if (share := shut(side)) > 0:
            near, far = np.log([FINE**2, 1.0])
            for _ in range(BISECTIONS if share > 0.5 else 0):
                middle = (near + far) / 2
                near, far = (near, middle) if shut(side * np.exp(middle)) > 0.5 else (middle, far)
            room = side * np.exp(far)
            if (is_met := shut(NEAR_WALL * room) > 0) or shut(np.sign(side) * JUMP_REACH):
                return is_met, abs(room)
    score = (profile(FINE) - profile(-FINE)) / (2 * FINE)
    unseen = (profile(JUMP_REACH) - profile(-JUMP_REACH)) / (2 * JUMP_REACH) - score
    missed = np.abs(unseen - np.median(unseen)).mean()
    return bool(missed > UNSEEN_SHARE * (1 + score.std())), np.inf


def _own(hyper: Hyperparameter, values: Array) -> float:
    """Return the element that goes with this one, or else a typical element."""
    index = hyper.element.indices if hyper.element else ()
    if values.ndim == len(index) and np.less(index, values.shape).all():
        return float(values[index])
    return float(np.median(values))


def _spread(hyper: Hyperparameter, factors: list[Array]) -> float:
    """Return the prior sd that goes with a location."""
    first = factors[0]
    if hyper.use.spread == "scale":
        return abs(float(np.prod([_own(hyper, factor) for factor in factors])))
    if first.ndim == 2:
        first = (first**2).sum(axis=1) if hyper.use.spread == "cholesky" else first.diagonal()
    elif hyper.use.spread == "cholesky":
        first = first**2
    size = abs(_own(hyper, first))
    return size and size ** (-0.5 if hyper.use.spread == "precision" else 0.5)


def _is_scale(flow: Flow, hyper: Hyperparameter, profile: Profile) -> bool:
    """A scale must be positive, or at least the density cannot tell its sign."""
    if hyper.value <= 0:
        return False
    if hyper.element and constant(flow, flow.types[hyper.element.name].lower) is not None:
        return True
    mirrored = profile(-2 * hyper.value)
    return not np.isfinite(mirrored).any() or np.allclose(mirrored, profile(0), rtol=1e-12)


def _by_curvature(profile: Profile, size: float) -> float | None:
    """Return |∂² log p / ∂α²|^-½, which for the mean of a normal is its sd.

    Where the log density is straight, as a Laplace's is, its slope gives the scale.
    """
    middle, distance = profile(0), 0.01 * (size or 1)
    for _ in range(MAX_TRIES):
        up, down = profile(distance), profile(-distance)
        with np.errstate(invalid="ignore"):
            bend = np.median(np.abs(up - 2 * middle + down))
            slope = np.median(np.abs(up - down) / 2) ** 2
        change = bend if bend > ROUNDING * np.abs(middle).max() + 1e-7 * slope else slope
        if CURVATURE_RANGE[0] <= change <= CURVATURE_RANGE[1]:
            return float(distance / np.sqrt(change))
        distance *= 10 if change < CURVATURE_RANGE[0] else 0.1
    return None
