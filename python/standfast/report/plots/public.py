"""`standfast.plots`. Each plot takes an analysis or its JSON, and `ax=`; and returns the axes."""

from standfast.report.plots.diagnostics import plot_energy, plot_weights
from standfast.report.plots.methods import plot_intervals, plot_means, plot_sds
from standfast.report.plots.posterior import plot_posterior
from standfast.report.plots.prior import plot_sensitivity, plot_shifts
from standfast.report.plots.rows import plot_groups, plot_influence, plot_jackknife

__all__ = [
    "plot_energy",
    "plot_groups",
    "plot_influence",
    "plot_intervals",
    "plot_jackknife",
    "plot_means",
    "plot_posterior",
    "plot_sds",
    "plot_sensitivity",
    "plot_shifts",
    "plot_weights",
]
