"""Each quantity's mean and sd, whether they exist, and whether the draws pin them down."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from standfast.arrays import Array, Matrix, Vector
from standfast.inference.sample import Sample
from standfast.inference.tails import pareto_k

# The most Monte Carlo error that is trusted, in sds, for a mean and for an sd. An error of
# 0.2 sd, which would mislead, is then four standard errors away.
TRUSTED_ERROR = 0.05
# Drawing stops at these errors of a mean and of an sd. 0.1 sd is then three away, or nearly.
TARGET_MEAN_ERROR, TARGET_SD_ERROR = 0.03, 0.04
# A tail is examined once a single draw holds this share of the variance. Without a mean, the
# largest draw holds more, nearly always.
SUSPECT_SHARE = 0.03
# Limits on the Pareto shape of the terms of an average. At 1 there is no average; the margins
# below it allow for the error of the shape.
NO_VARIANCE, NO_MEAN = 0.9, 0.6
# Rounding moves a value by this share at most, and leaves of zero a tiny value with few bits.
ROUNDING, TINY, FEW_BITS, PROBED_DRAWS = 1e-14, 1e-9, 24, 8
# Values handled at once.
CHUNK_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Moments:
    """Arrays over the quantities, with NaN for what does not exist.

    `shortfall` is how many times the present draws each needs to reach the target errors, and
    `error` the larger of its two errors, in sds.
    """

    mean: Vector
    sd: Vector
    mcse: Vector
    error: Vector
    shortfall: Vector
    undefined: Array

    @property
    def excess(self) -> float:
        """How many times the present draws it takes for every error to be trusted."""
        errors = np.where(np.isnan(self.error), self.shortfall, (self.error / TRUSTED_ERROR) ** 2)
        return float(errors.max())

    def reasons(self, labels: Sequence[str]) -> tuple[str, ...]:
        """Return a sentence for each kind of trouble, naming the quantities."""
        no_mean = np.isnan(self.mean) & ~self.undefined
        troubles = [
            (self.undefined, "Stan gives no finite value of {} at some draws."),
            (
                no_mean,
                "The tail of {} is so heavy that no mean or sd appears to exist. Use the median "
                "and interval, or ask about a logarithm or an event.",
            ),
            (
                np.isnan(self.sd) & ~np.isnan(self.mean),
                "The tail of {} is so heavy that no sd appears to exist. Use the median and "
                "interval, or ask about a logarithm or an event.",
            ),
            (
                self.error > TRUSTED_ERROR,
                "The mean or sd of {} has a Monte Carlo error of up to "
                f"{np.fmax.reduce(self.error):.2f} sd, over the limit of {TRUSTED_ERROR}. "
                "It needs more draws, or a logarithm if its tail is long.",
            ),
        ]
        return tuple(text.format(named(labels, which)) for which, text in troubles if which.any())


def named(labels: Sequence[str], which: Array, most: int = 3) -> str:
    """Return the first few chosen labels as words."""
    names = [labels[index] for index in np.flatnonzero(which).tolist()]
    shown = names if len(names) <= most else [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def without_rounding(values: Matrix) -> Matrix:
    """Make constant each column that varies only by rounding, as a correlation's diagonal does.

    A sum that should be zero is known by its values being tiny, with only a few bits each.
    """
    first = values[:PROBED_DRAWS]
    with np.errstate(invalid="ignore"):
        size = np.abs(first).max(axis=0)
        suspect = (np.ptp(first, axis=0) <= ROUNDING * size) | (size < TINY)
    if not suspect.any():
        return values
    values, part = values.copy(), values[:, suspect]
    with np.errstate(invalid="ignore"):
        size = np.abs(part).max(axis=0)
        constant = np.ptp(part, axis=0) <= ROUNDING * size
        zero = (size < TINY) & np.all(np.frexp(part)[0] * 2**FEW_BITS % 1 == 0, axis=0)
    values[:, suspect] = np.where(constant, np.median(part, axis=0), np.where(zero, 0.0, part))
    return values


def moments(sample: Sample, values: Matrix) -> Moments:
    """Return the moments of (S, Q) values at the sample's draws."""
    width = max(1, CHUNK_VALUES // len(sample))
    with np.errstate(all="ignore"):
        parts = [_moments(sample, values[:, i : i + width]) for i in range(0, len(values.T), width)]
    return Moments(*map(np.concatenate, zip(*parts, strict=True)))


def _moments(sample: Sample, values: Matrix) -> tuple[Array, ...]:
    values = without_rounding(values)
    undefined = np.any(~np.isfinite(values), axis=0)
    # Measured from one draw, a constant has an sd of exactly zero.
    shifted = values - values[0]
    offset = sample.mean(shifted)
    mean, squares = values[0] + offset, (shifted - offset) ** 2
    variance, mcse = sample.mean(squares), sample.mcse(shifted)
    mean_error, sd_error = mcse / np.sqrt(variance), sample.mcse(squares) / (2 * variance)
    terms = sample.weights[:, None] * squares

    event = ((values == 0) | (values == 1)).all(axis=0)
    # An event's sd follows from its mean.
    sd_error[event] = 0.0
    suspect = np.flatnonzero((terms.max(axis=0) > SUSPECT_SHARE * variance) & ~event & ~undefined)
    shortfall = np.fmax((mean_error / TARGET_MEAN_ERROR) ** 2, (sd_error / TARGET_SD_ERROR) ** 2)
    lacks_sd = undefined | ~np.isfinite(variance)
    lacks_mean = lacks_sd.copy()
    if len(suspect):
        distances = np.abs(values[:, suspect] - sample.quantiles(values[:, suspect], [0.5]))
        weighted = sample.weights[:, None] * distances
        heavy = pareto_k(weighted * distances) > NO_VARIANCE
        lacks_sd[suspect] |= heavy
        lacks_mean[suspect] |= heavy & (pareto_k(weighted) > NO_MEAN)
        # More draws tell a long tail from one that never ends.
        shortfall[suspect[heavy]] = np.fmax(shortfall[suspect[heavy]], 4)
    return (
        np.where(lacks_mean, np.nan, mean),
        np.where(lacks_sd, np.nan, np.sqrt(variance)),
        np.where(lacks_sd, np.nan, mcse),
        np.where(lacks_sd, np.nan, np.fmax(mean_error, sd_error)),
        np.nan_to_num(shortfall, posinf=4),
        undefined,
    )
