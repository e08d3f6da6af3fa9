"""A fit as ArviZ holds one."""

from typing import Any

import numpy as np

from standfast.arrays import Array
from standfast.errors import FitError
from standfast.inference.result import Fit
from standfast.inference.variables import layout

# ArviZ's R-hat needs more than one chain, so independent draws are dealt into this many.
PSEUDO_CHAINS = 4


def to_arviz(fit: Fit, log_likelihood: bool = False) -> Any:
    """Return an `xarray.DataTree` of every variable, with dimensions that count from 1.

    ArviZ knows no weights. So weighted draws are resampled, and a draw's copies stand together,
    where they lower ArviZ's effective sample size as they should.
    """
    from arviz_base import from_dict

    sample, model = fit.sample, fit.model
    if not len(sample):
        raise FitError(f"This fit has no draws. {' '.join(fit.reasons)}")
    rows = np.arange(len(sample))
    if np.ptp(sample.weights) > 0:
        rows = np.sort(sample.resample(len(sample), np.random.default_rng(fit.seed)))
    chains = sample.chains or min(PSEUDO_CHAINS, len(rows))
    points = sample.points[rows[: len(rows) - len(rows) % chains]]

    def by_chain(values: Array) -> Array:
        return values.reshape(chains, -1, *values.shape[1:])

    values = by_chain(model.constrain(points, derived=True, seed=fit.seed))
    groups = {
        "posterior": {name: values[..., at] for name, at in layout(model.names).items()},
        "sample_stats": dict(fit.sampler_stats) or {"lp": by_chain(model.log_density(points))},
    }
    if log_likelihood:
        from standfast.model.rows import pointwise_log_likelihood

        terms = pointwise_log_likelihood(model, points)
        groups["log_likelihood"] = {name: by_chain(value) for name, value in terms.items()}
    dims = {
        name: [f"{name}_dim_{axis}" for axis in range(1, value.ndim - 1)]
        for group in groups.values()
        for name, value in group.items()
    }
    coords = {
        dim: np.arange(1, size + 1)
        for group in groups.values()
        for name, value in group.items()
        for dim, size in zip(dims[name], value.shape[2:], strict=False)
    }
    tree = from_dict(groups, dims=dims, coords=coords, sample_dims=["chain", "draw"])
    tree.attrs.update(
        inference_library="standfast",
        method=fit.method,
        trusted=int(fit.trusted),
        reasons=" ".join(fit.reasons),
    )
    return tree
