"""A look beyond the draws, for what they cannot show: another mode, or a tail that never ends."""

from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.inference.modes import STARTS, Mode, constrained_coordinates, find_modes
from standfast.inference.moments import named
from standfast.inference.optimise import SINGULAR
from standfast.inference.sample import Sample
from standfast.model.model import Model

# In posterior sds. At this spacing, a ray through a second mode of like width is seen to rise.
RADII = 5 * 1.8 ** np.arange(7)
MAX_DIRECTIONS = 32
# Near such a mode, the fall shrinks to this share of the one before, or less.
RISE = 0.8
# A scale is wild at e⁵ times its value.
WILD = 5.0
# From here on the draws say nothing, and mass that adds this share to a variance fails them.
FAR_RADIUS, FAR_VARIANCE = 15.0, 0.05
# A ray that hardly falls is followed these many times further. Its mass is infinite if it then
# falls like 1 / r or slower, or is level to within rounding where Stan starts to reject.
REACHES, LEVEL = np.array([2, 4, 1e3, 1e6]), 1e-6
# Above the first depth, draws describe nothing. Down to the second, they describe a peak of an
# improper posterior. Below it, no sampler would ever find the plateau, and it is ignored.
SHALLOW_PLATEAU, DEEP_PLATEAU = 15.0, 100.0
# A mode matters if leaving it out would move a variance by this share.
MODE_VARIANCE = 0.02
# Draws cover a mode if they give it at least this much of its Laplace share.
COVERED = 0.3
# Flat for a million conditional sds is improper for every practical purpose.
FLAT_REACH = np.array([-1e6, -1e3, 1e3, 1e6])


@dataclass(frozen=True)
class Survey:
    """`reasons` hold against any draws. `long_tail` names a parameter that outruns these draws."""

    modes: tuple[Mode, ...]
    reasons: tuple[str, ...] = ()
    long_tail: str | None = None
    improper: bool = False


def survey(model: Model, sample: Sample, modes: tuple[Mode, ...]) -> Survey:
    """Follow the density outwards along each coordinate's line of regression."""
    mean = sample.mean(sample.points)
    chosen = np.unique(np.linspace(0, model.size - 1, MAX_DIRECTIONS).astype(int))
    offsets = sample.points[:, chosen] - mean[chosen]
    weighted = offsets.T * sample.weights
    covariances = weighted @ sample.points - np.outer(weighted.sum(axis=1), mean)
    directions = covariances / np.sqrt(np.sum(weighted * offsets.T, axis=1))[:, None]
    axes = np.zeros_like(directions)
    axes[np.arange(len(chosen)), chosen] = directions[np.arange(len(chosen)), chosen]
    rays = mean + np.vstack([directions, -directions, axes, -axes])[:, None] * RADII[:, None]
    falls = _falls(model, mean, rays)
    if falls is None:
        return Survey(modes, _several_modes(model, sample, modes))

    def name(ray: np.integer) -> str:
        return _moved(model, mean, np.arange(model.size) == chosen[ray % len(chosen)])

    rises = np.isfinite(falls[:, :-1]) & (falls[:, 1:] < RISE * falls[:, :-1] - 1)
    if rises.any() and any(mode.proper for mode in modes):
        highest = np.argsort(falls[:, 1:][rises])[:STARTS]
        modes = find_modes(model, rays[:, 1:][rises][highest], modes)
    for ray in np.flatnonzero((falls[:, -1] < falls[:, -2] + 1) & (falls[:, -1] < DEEP_PLATEAU)):
        if _is_plateau(model, mean, rays[ray, -1], falls[ray, -2:]):
            return Survey(modes, (_improper(name(ray)),), improper=falls[ray, -1] < SHALLOW_PLATEAU)
    far = (3 * np.log(RADII) - falls)[:, RADII > FAR_RADIUS].max(axis=1)
    long_tail = name(far.argmax()) if far.max() > np.log(FAR_VARIANCE) else None
    return Survey(modes, _several_modes(model, sample, modes), long_tail)


def _falls(model: Model, mean: Vector, rays: Array) -> Matrix | None:
    """Return how far the log density has fallen along each ray; None if Stan rejects the mean.

    The second half of the rays are axes, which serve only to find a plateau. A ray that is already
    deep is not followed to wild scales, where an ODE solver would take seconds.
    """
    falls, near = np.full(rays.shape[:2], np.inf), int(np.argmax(RADII > FAR_RADIUS))
    regression = (np.arange(len(rays)) < len(rays) // 2)[:, None]
    first = (np.arange(len(RADII)) == near) | (regression & (np.arange(len(RADII)) < near))
    heights = model.log_density(np.vstack([mean, rays[first]]))
    if not np.isfinite(heights[0]):
        return None
    falls[first] = heights[0] - heights[1:]
    constrained = constrained_coordinates(model, mean)
    tame = np.abs(rays[..., constrained] - mean[constrained]).max(axis=2, initial=0) < WILD
    rest = (RADII[near] < RADII) & ((falls[:, near, None] < DEEP_PLATEAU) | (regression & tame))
    falls[rest] = heights[0] - model.log_density(rays[rest])
    return falls


def _is_plateau(model: Model, mean: Vector, end: Vector, last_falls: Vector) -> bool:
    """Follow a level ray past its `end`, and say whether its mass is infinite."""
    heights = model.log_density(mean + np.outer([1, *REACHES], end - mean))
    beyond = last_falls[-1] + heights[0] - heights[1:]
    # Stan rejects where exp() overflows, which is no sign that the density falls.
    finite = np.isfinite(beyond)
    step = np.diff(np.concatenate([last_falls, beyond[finite]]))[-1]
    return bool(step < (1.05 * np.log(REACHES[-1] / REACHES[-2]) if finite.all() else LEVEL))


def flat_direction(model: Model, mode: Mode) -> str | None:
    """Return a reason if the density is constant along a line through the end of a climb."""
    if mode.proper or not np.isfinite(mode.precision).all():
        return None
    diagonal = np.abs(np.diag(mode.precision))
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    values, vectors = np.linalg.eigh(scale[:, None] * mode.precision * scale)
    for vector in vectors.T[np.abs(values) < np.sqrt(SINGULAR)]:
        # In the neck of a funnel, a million conditional sds are no distance at all.
        line = vector * scale * max(1.0, 1e-3 / np.abs(vector * scale).max())
        heights = model.log_density(mode.point + np.outer(FLAT_REACH, line))
        if np.all(np.abs(heights - mode.log_density) < 1):
            return _improper(_moved(model, mode.point, np.abs(vector) > 0.01))
    return None


def rival_modes(modes: tuple[Mode, ...]) -> list[tuple[Mode, float]]:
    """Return the proper modes that matter, each with its share of the mass."""
    proper = [mode for mode in modes if mode.proper]
    if len(proper) < 2:
        return [(mode, 1.0) for mode in proper]
    shares = np.exp([mode.log_mass - proper[0].log_mass for mode in proper])
    shares /= shares.sum()
    variances = np.diag(np.linalg.inv(proper[0].precision))
    return [
        (mode, share)
        for mode, share in zip(proper, shares, strict=True)
        if share * (1 + np.max((mode.point - proper[0].point) ** 2 / variances)) > MODE_VARIANCE
    ]


def describe_modes(model: Model, first: Vector, second: Vector, sd: Vector) -> str:
    """Return the reason that two modes give."""
    one, other, near = model.constrain(np.array([first, second, first + sd]))
    index = int(np.nan_to_num(np.abs(one - other) / np.abs(near - one), posinf=0).argmax())
    return (
        f"The posterior has several modes: {model.parameter_names[index]} is near "
        f"{one[index]:.3g} in one and {other[index]:.3g} in another, and the draws do not weigh "
        "them reliably. If the modes mirror each other, order the parameters or fix a sign."
    )


def _several_modes(model: Model, sample: Sample, modes: tuple[Mode, ...]) -> tuple[str, ...]:
    rivals = rival_modes(modes)
    if len(rivals) < 2:
        return ()
    reach = model.size + 4 * np.sqrt(2 * model.size)
    inside = np.array([mode.squared_distances(sample.points) < reach for mode, _ in rivals])
    covered = inside @ sample.weights >= COVERED * np.array([share for _, share in rivals])
    if sample.chains:
        covered &= np.all(np.any(inside.reshape(len(rivals), sample.chains, -1), axis=2), axis=1)
    if covered.all():
        return ()
    first, second = rivals[0][0], rivals[1][0]
    sd = np.sqrt(np.diag(np.linalg.inv(first.precision)))
    return (describe_modes(model, first.point, second.point, sd),)


def _moved(model: Model, point: Vector, coordinates: Array) -> str:
    """Name the parameters that some unconstrained coordinates move."""
    nudged = point + coordinates * 1e-3 * (1 + np.abs(point)) * np.linspace(1, 2, model.size)
    before, after = model.constrain(np.array([point, nudged]))
    return named(model.parameter_names, before != after) or "a parameter"


def _improper(names: str) -> str:
    return (
        f"The posterior appears to be improper: its density does not fall off along {names}, so "
        "the data and priors do not identify that direction. Add a proper prior or a constraint."
    )
