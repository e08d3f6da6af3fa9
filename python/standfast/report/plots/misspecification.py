"""The misspecification study's pictures of fits, and its metrics against the sample size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator

from standfast.report.blocks import Result
from standfast.report.plots.theme import BLUE, GREY, INK, MARKERS, ORANGE, RED, themed

Panels = Sequence[tuple[str, str]]

TITLES = {
    ("bnn", "nuts"): "NUTS",
    ("bnn", "advi"): "Mean-field VB",
    ("bnn", "fullrank"): "Full-covariance VB",
    ("bnn", "laplace"): "Network, Laplace",
    ("bnn", "mle"): "Network, maximum likelihood",
    ("blm", "exact"): "Linear, exact",
    ("blm", "vb"): "Linear, VB",
    ("blm", "vb-diagonal"): "Linear, diagonal VB",
    ("blm", "safebayes"): "Linear, SafeBayes",
}
LABELS = {
    "log_risk": "Log-risk",
    "square_risk": "Square-risk",
    "mean_square_risk": "Square-risk of the mean",
    "hypercompression": "Hypercompression",
    "concentration": "Concentration",
    "l2_distance": "Expected squared distance",
    "learning_rate": "Learning rate",
}
# The paper's colours.
NOISES = {
    "heteroskedastic": ("misspecified", BLUE, MARKERS[0]),
    "homoskedastic": ("well specified", ORANGE, MARKERS[1]),
}
# More labels than this collide in a panel that is a third of the page wide.
MOST_TICKS = 4


@themed()
def plot_fits(result: Result, panels: Panels, figure: Figure) -> None:
    """Draw each (model, method)'s predictive mean and 95% interval over its data."""
    fits = {(fit["model"], fit["method"]): fit for fit in result["fits"]}
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for ax, panel in zip(grid, panels, strict=True):
        fit, curve = fits[panel], fits[panel]["curve"]
        x = np.linspace(-1, 1, len(curve["mean"]))
        ax.fill_between(x, curve["lower"], curve["upper"], color=BLUE, alpha=0.2, linewidth=0)
        ax.plot(x, curve["mean"], color=BLUE, linewidth=1)
        ax.scatter(curve["x"], curve["y"], s=7, color=INK, linewidths=0, zorder=3)
        ax.set(title=f"{TITLES[panel]}, n = {fit['n']:,}", xlim=(-1, 1), ylabel="y")
        if not fit["converged"]:
            ax.set_title("not converged", loc="right", color=RED)
    grid[-1].set_xlabel("x")


@themed()
def plot_metrics(result: Result, panels: Panels, metrics: Sequence[str], figure: Figure) -> None:
    """Draw a row for each metric and a column for each (model, method), against n."""
    table = pd.DataFrame(result["results"]).query("not failed")
    variance = result["variance"]
    best = {
        "log_risk": np.log(2 * np.pi * np.e * variance) / 2,
        "square_risk": variance,
        "mean_square_risk": variance,
        "hypercompression": 0,
    }
    grid = figure.subplots(len(metrics), len(panels), sharex=True, sharey="row", squeeze=False)
    shown = table[pd.MultiIndex.from_frame(table[["model", "method"]]).isin(panels)]
    for row, metric in zip(grid, metrics, strict=True):
        for ax, (model, method) in zip(row, panels, strict=True):
            _curves(ax, shown[(shown.model == model) & (shown.method == method)], metric)
            if metric in best:
                ax.axhline(best[metric], color=GREY, linestyle="--", linewidth=0.8, zorder=1)
            ax.set(xlabel="", ylabel="")
        row[0].set_ylabel(LABELS[metric])
        if metric == "concentration":
            _log_scale(row[0])
    sizes = np.unique(shown.n)
    ticks = sizes[:: -(-len(sizes) // MOST_TICKS)]
    for top, bottom, panel in zip(grid[0], grid[-1], panels, strict=True):
        top.set_title(TITLES[panel])
        bottom.set(xscale="log", xlabel="n")
        bottom.set_xticks(ticks, [str(size) for size in ticks])
        bottom.xaxis.set_minor_locator(NullLocator())
    handles = [Line2D([], [], color=c, marker=m, label=name) for name, c, m in NOISES.values()]
    if not shown.converged.all():
        handles.append(Line2D([], [], color=RED, marker="x", linestyle="", label="not converged"))
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))


def _curves(ax: Axes, rows: pd.DataFrame, metric: str) -> None:
    rows = rows.astype({metric: float})
    for noise, (_, colour, marker) in NOISES.items():
        own = rows[rows.noise == noise]
        # Where one seed's value is infinite, so is the mean.
        own = own[~own.n.isin(own.n[own[metric].isna()])]
        if own.empty:
            continue
        style = {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.2}
        sns.lineplot(own, x="n", y=metric, errorbar="sd", err_kws={"linewidth": 0}, ax=ax, **style)
        sizes = own.groupby("n").agg(mean=(metric, "mean"), converged=("converged", "all"))
        marked = sizes[~sizes.converged]
        ax.scatter(marked.index, marked["mean"], color=RED, marker="x", s=45, zorder=4)


def _log_scale(ax: Axes) -> None:
    """The methods differ by orders of magnitude, and a band may reach below zero."""
    means = np.concatenate(
        [line.get_ydata() for other in ax.figure.axes for line in other.get_lines()]
    )
    ax.set(yscale="log", ylim=(means.min() / 2, means.max() * 2))
    ax.yaxis.set_major_locator(
        LogLocator(subs=(1,) if means.max() > 10 * means.min() else (1, 2, 5))
    )
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
