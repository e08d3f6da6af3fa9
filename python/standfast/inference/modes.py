"""The modes of a posterior with few parameters, from several starting points."""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Matrix, Vector
from standfast.errors import InputError
from standfast.inference.curvature import conditional_sds, hessians
from standfast.inference.optimise import minimise
from standfast.model.model import Model
from standfast.model.stanli_algorithms import climb
from standfast.model.stanli_engine import StanliEngine

# Mirrored in pairs, so that a posterior with a sign symmetry shows both of its halves.
STARTS = 4
# Stan's own radius first. The others find a support that lies close to the origin, or far off.
START_RADII = (2.0, 2.0, 0.1, 10.0, 100.0)
TRIES_PER_RADIUS = 64
LBFGS_ITERATIONS = 500
NEWTON_ITERATIONS = 120
# A tenth of an sd is near enough for a starting point.
TOLERANCE = 1e-2
# Two ends of a climb within one sd of each other are one mode.
SAME_MODE = 1.0
# An end this far below the best in log density would need e^30 times the volume to matter.
HOPELESS_DROP = 30.0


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
        cause = in_process(model).rejection(rng.uniform(-2, 2, model.size))
        raise InputError(
            f"The density of {model.source.name} cannot be computed at any of the points tried: "
            f"{cause}\nCheck the data, and that each parameter is declared with its bounds."
        )
    return np.resize(found, (count, model.size))


def find_modes(model: Model, starts: Matrix, known: tuple[Mode, ...] = ()) -> tuple[Mode, ...]:
    """Climb from each start. Return the distinct ends, proper modes first, by their mass."""
    ends = np.array([climb(in_process(model), start, LBFGS_ITERATIONS) for start in starts])
    heights = model.log_density(ends)
    modes = list(known)

    def is_new(point: Vector) -> bool:
        return all(m.squared_distances(point) > SAME_MODE for m in modes if m.proper)

    for index in np.argsort(-heights):
        if not is_new(ends[index]):
            continue
        if any(m.proper and heights[index] < m.log_density - HOPELESS_DROP for m in modes):
            break
        # Stan's L-BFGS stops early when the units are extreme, and Newton's method does not.
        top = minimise(
            _Depth(model), ends[index], tolerance=TOLERANCE, max_iterations=NEWTON_ITERATIONS
        )
        if is_new(top.point):
            modes.append(Mode(top.point, -top.value, top.hessian, top.converged))
        if sum(not mode.proper for mode in modes) >= STARTS // 2:
            break
    return tuple(sorted(modes, key=lambda m: (not m.proper, -m.log_mass if m.proper else 0)))


@dataclass(eq=False)
class _Depth:
    """-log p, as an objective."""

    model: Model

    def value_and_gradient(self, point: Vector) -> tuple[float, Vector]:
        values, gradients = self.model.gradient(point[None])
        return -values[0], -gradients[0]

    def hessian(self, point: Vector) -> Matrix:
        columns = hessians(self.model, point[None], None, conditional_sds(self.model, point))[0]
        return (columns + columns.T) / 2
