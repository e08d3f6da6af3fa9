"""How heavy a tail is: the shape k of a generalised Pareto fit. Moments of order 1/k do not exist.

ArviZ has this fit, and the tests hold the two together. It takes one column at a time and half a
second to import, which is longer than a whole audit.
"""

import numpy as np

from standfast.arrays import Array, Vector

# The prior of Vehtari et al. (2024), which steadies a short tail: ten values at k = 0.5.
PRIOR_COUNT, PRIOR_SHAPE = 10, 0.5
SHORTEST_TAIL = 5


def pareto_k(values: Array) -> Array:
    """Return k for the upper tail of (S,) or of each column of (S, K) values; 0 if it is flat."""
    count = int(min(0.2 * len(values), 3 * np.sqrt(len(values))))
    if count < SHORTEST_TAIL:
        return np.full(values.shape[1:], np.inf)
    top = np.sort(np.partition(values.T, -count - 1)[..., -count - 1 :])
    excess = top[..., 1:] - top[..., :1]
    flat = excess[..., int(count / 4 + 0.5) - 1] <= 1e-9 * np.abs(top[..., -1])
    with np.errstate(all="ignore"):
        shape = _fit(excess)
    return np.where(flat, 0.0, (count * shape + PRIOR_COUNT * PRIOR_SHAPE) / (count + PRIOR_COUNT))


def _fit(excess: Array) -> Vector:
    """The posterior mean of Zhang and Stephens (2009), for sorted excesses on the last axis."""
    count = excess.shape[-1]
    nodes = 30 + int(np.sqrt(count))
    grid = 1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))
    quartile = excess[..., int(count / 4 + 0.5) - 1, None]
    rates = grid / (3 * quartile) + 1 / excess[..., -1:]
    shapes = np.log1p(-rates[..., None] * excess[..., None, :]).mean(axis=-1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=-1, keepdims=True))
    rate = (rates * weights).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)
    return np.log1p(-rate * excess).mean(axis=-1)
