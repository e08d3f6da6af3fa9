"""The modes of a posterior with few parameters, from several starting points."""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import InputError
from standfast.inference.curvature import hessians
from standfast.inference.optimise import absolute_inverse
from standfast.model.model import Density, Model
from standfast.model.stanli_engine import StanliEngine

# Mirrored in pairs, so that a posterior with a sign symmetry shows both of its halves.
STARTS = 4
# Stan's own radius first. The others find a support that lies close to the origin, or far off.
START_RADII = (2.0, 2.0, 0.1, 10.0, 100.0)
TRIES_PER_RADIUS = 64
MAX_ITERATIONS = 50
# The multiples of a Newton step that are tried together; the second set if none of the first rises.
LENGTHS = (np.array([1.0, 3.0, 0.3]), 10.0 ** np.array([-1, -1.5, -2, -3, -4, -6, -9]))
# A scale moves by a factor of e⁴ at most in one step, since wild values make ODEs slow.
MAX_MOVE = 4.0
# Newton decrements. A tenth of an sd is near enough for a starting point, and half of one will
# do where a kink or rounding stops the climb.
TOLERANCE, STALLED = 1e-2, 0.25
# Two ends of a climb within one sd of each other are one mode.
SAME_MODE = 1.0


@dataclass(frozen=True, eq=False)
class Mode:
    """Where a climb ended. It is `proper` if the density has a strict, smooth maximum there."""

    point: Vector
    log_density: float
    precision: Matrix
    proper: bool

    @property
    def log_mass(self) -> float:
        """Laplace's estimate, up to a constant."""
        return self.log_density - np.linalg.slogdet(self.precision)[1] / 2

    def squared_distances(self, points: Matrix) -> Vector:
        offsets = points - self.point
        return np.sum(offsets @ self.precision * offsets, axis=-1)


def in_process(model: Model) -> StanliEngine:
    if not isinstance(model.engine, StanliEngine):
        cause = f"stanli cannot run it ({model.refusal})" if model.refusal else "it is on CmdStan"
        raise InputError(
            f"This method needs {model.source.name} to run in process, but {cause}. "
            "Use the method auto or nuts."
        )
    return model.engine


def starting_points(model: Model, count: int, rng: np.random.Generator) -> Matrix:
    """Return `count` random points with a finite density and gradient."""
    found = np.empty((0, model.size))
    for attempt, radius in enumerate(START_RADII):
        half = rng.uniform(-radius, radius, ((TRIES_PER_RADIUS if attempt else count), model.size))
        tried = np.stack([half, -half], axis=1).reshape(-1, model.size)[: len(half)]
        found = np.concatenate([found, tried[np.isfinite(model.gradient(tried)[1]).all(axis=1)]])
        if len(found) >= count:
            break
    if not len(found):
        cause = model.engine.rejection(rng.uniform(-2, 2, model.size))
        raise InputError(
            f"The density of {model.source.name} cannot be computed at any of the points tried: "
            f"{cause}\nCheck the data, and that each parameter is declared with its bounds."
        )
    return np.resize(found, (count, model.size))


def constrained_coordinates(model: Density, point: Vector) -> Array:
    """Return which coordinates are not themselves parameters. Most of those have no units."""
    return ~np.isin(point, model.constrain(point[None]))


def find_modes(model: Model, starts: Matrix, known: tuple[Mode, ...] = ()) -> tuple[Mode, ...]:
    """Climb from each start. Return the distinct ends, proper modes first, by their mass."""
    modes = list(known)
    for end in sorted(_climb(model, starts), key=lambda mode: -mode.log_density):
        if all(mode.squared_distances(end.point) > SAME_MODE for mode in modes if mode.proper):
            modes.append(end)
    if len(modes) == 1:
        return (modes[0],)
    return tuple(sorted(modes, key=lambda m: (not m.proper, -m.log_mass if m.proper else 0)))


def _climb(model: Model, starts: Matrix) -> list[Mode]:
    """Take Newton steps from all starts at once, since a batch costs little more than a point."""
    points, scale, ends = starts, np.ones(starts.shape), []
    limit = np.where(constrained_coordinates(model, starts[0]), MAX_MOVE, np.inf)
    for iteration in range(MAX_ITERATIONS + 1):
        values, gradients = model.gradient(points)
        curvature = hessians(model, points, gradients, np.maximum(scale, 1e-6 * np.abs(points)))
        curvature = (curvature + curvature.mT) / 2
        diagonal = np.abs(np.diagonal(curvature, 0, 1, 2))
        # A curvature of zero may only mean that the difference was lost in rounding.
        found = np.where(diagonal > 0, diagonal**-0.5, np.minimum(1e3 * scale, 1e12))
        scale = np.where(np.isfinite(diagonal), found, 1e-3 * scale)
        inverse, positive = absolute_inverse(curvature)
        steps = (inverse @ gradients[..., None])[..., 0]
        decrement = np.sum(steps * gradients, axis=1)
        going = (decrement > TOLERANCE) & (iteration < MAX_ITERATIONS)
        ahead, searching = points.copy(), np.flatnonzero(going)
        for lengths in LENGTHS:
            if len(searching):
                moves = np.clip(steps[searching, None] * lengths[:, None], -limit, limit)
                trials = points[searching, None] + moves
                heights = model.log_density(trials.reshape(-1, model.size)).reshape(len(trials), -1)
                ahead[searching] = trials[np.arange(len(trials)), heights.argmax(axis=1)]
                searching = searching[~(heights.max(axis=1) > values[searching])]
        going[searching] = False
        for index in np.flatnonzero(~going):
            proper = bool(positive[index] and decrement[index] <= STALLED)
            ends.append(Mode(points[index], values[index], curvature[index], proper))
        for end in ends:
            going &= end.squared_distances(ahead) > SAME_MODE if end.proper else True
        if not going.any():
            break
        points, scale = ahead[going], scale[going]
    return ends
