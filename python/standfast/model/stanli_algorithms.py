"""Stan's own NUTS and chain diagnostics, as stanli links them.

Its L-BFGS is left alone: at a kink or a spike, the line search can loop for ever, past Ctrl-C.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import stanli
from stanli import _dptr as pointer
from stanli import _lib as library

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import FitError
from standfast.model.stanli_engine import StanliEngine, at_home, cores

# ArviZ's names for the columns of `stanli.SAMPLER_COLUMNS`.
SAMPLER_STATS = (
    "lp",
    "acceptance_rate",
    "step_size",
    "tree_depth",
    "n_steps",
    "diverging",
    "energy",
)
# Transitions between two reports of progress.
REFRESH = 25


@dataclass(frozen=True)
class Chains:
    """`points` is (chains, draws, D). The metric (one for each chain) and step are as adapted."""

    points: Array
    stats: dict[str, Matrix]
    inverse_metric: Array
    step_size: float

    @property
    def cost(self) -> float:
        """The gradients that it takes to add one draw to every chain."""
        return float(self.stats["n_steps"].sum(axis=0).mean())


def run_nuts(
    engine: StanliEngine,
    starts: Matrix,
    inverse_metric: Array,
    *,
    warmup: int,
    draws: int,
    seed: int,
    advance: Callable[[float], None],
    acceptance: float = 0.8,
    step_size: float = 1.0,
) -> Chains:
    """Run a chain from each start. `inverse_metric` is (chains, D) or (chains, D, D)."""
    starts, inverse_metric = np.ascontiguousarray(starts), np.ascontiguousarray(inverse_metric)
    count = len(starts)
    options, metric = stanli._SampleOpts(), stanli._MetricOpts()
    library.stanli_sample_opts_init(options)
    library.stanli_metric_opts_init(metric)
    options.seed, options.chains, options.inits = seed % 2**32, count, pointer(starts)
    options.warmup, options.samples, options.delta = warmup, draws, acceptance
    # With one thread, stanli would sample on the caller's.
    options.num_threads = min(count, max(cores(), 1 if at_home() else 2))
    adapted, steps = inverse_metric.copy(), np.full(count, step_size)
    metric.metric = stanli._METRICS.index("dense_e" if inverse_metric.ndim == 3 else "diag_e")
    metric.inv_metric, metric.step_size = pointer(inverse_metric), step_size
    metric.adapt_engaged = warmup > 0
    metric.adapted_inv_metric, metric.adapted_step_size = pointer(adapted), pointer(steps)

    points = np.empty((count, draws, engine.size))
    stats = np.empty((count, draws, len(SAMPLER_STATS)))
    reached: dict[int, int] = {}

    def report(chain: int, iteration: int, *_: object) -> None:
        advance(iteration - reached.get(chain, 0))
        reached[chain] = iteration

    interrupted, message = ctypes.c_int(0), ctypes.create_string_buffer(4096)
    with stanli._InterruptWatch() as watch:
        failed = library.stanli_sample_multi_metric(
            *(engine.native._m, options, metric, REFRESH, pointer(points), pointer(stats), None),
            *(stanli._SampleProgressCallback(report), None, watch.poll, None, interrupted),
            *((stanli._SampleReport * count)(), message, len(message)),
        )
    if interrupted.value or watch.tripped:
        raise KeyboardInterrupt
    if failed:
        raise FitError(f"NUTS stopped: {message.value.decode(errors='replace').strip()}")
    named: dict[str, Matrix] = dict(zip(SAMPLER_STATS, np.moveaxis(stats, 2, 0), strict=True))
    named["diverging"] = named["diverging"] > 0
    return Chains(points, named, adapted, float(np.median(steps)))


def chain_statistics(draws: Array) -> dict[str, Vector]:
    """Return Stan's r_hat, ess_bulk, ess_tail and more for (chains, draws, K); NaN if constant."""
    draws = np.ascontiguousarray(draws, dtype=float)
    table = np.full((draws.shape[2], len(stanli._SUMMARY_STATS)), np.nan)
    library.stanli_summary_stats(pointer(draws), *draws.shape, pointer(table))
    return dict(zip(stanli._SUMMARY_STATS, table.T, strict=True))
