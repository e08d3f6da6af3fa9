"""The evidence behind a verdict: ArviZ's plots of chains, the energy, and importance weights."""

from inspect import signature
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from standfast.errors import InputError
from standfast.report.blocks import Result
from standfast.report.facts import Analysis, result_of
from standfast.report.plots.theme import BLUE, GREY, INK, ORANGE, PALETTE, axes, label, themed


def draw_chains(result: Result, figure: Figure) -> None:
    """Fill a figure with a trace and a rank plot, side by side, for each kept quantity."""
    import arviz_plots
    from arviz_base import from_dict

    chains = result["diagnostics"]["chains"]
    traces = chains["traces"]
    # ArviZ takes a variable's name for a path, so the labels are put on afterwards.
    draws = {f"trace{index}": np.array(values) for index, values in enumerate(traces.values())}
    count, length = draws["trace0"].shape
    tree = from_dict({"posterior": draws}, coords={"draw": 1 + chains["thin"] * np.arange(length)})
    ranked = count > 1
    grid = figure.subplots(len(traces), 1 + ranked, sharex="col", squeeze=False)
    bare = {"title": False, "xlabel": False}
    arviz_plots.plot_trace(
        tree,
        plot_collection=_collection(tree, grid[:, 0]),
        visuals={**bare, "trace": {"width": 0.6, "alpha": 0.85}},
    )
    grid[-1, 0].set_xlabel("draw")
    if ranked:
        # ArviZ 1 draws the band that the caption describes only when asked. These draws are thin.
        band = {"method": "envelope", "thin": False}
        accepted = signature(arviz_plots.plot_rank).parameters
        arviz_plots.plot_rank(
            tree,
            plot_collection=_collection(tree, grid[:, 1]),
            visuals={**bare, "ecdf_lines": {"width": 1}},
            **{name: value for name, value in band.items() if name in accepted},
        )
        grid[-1, 1].set_xlabel("fractional rank")
    diverged = 1 + chains["thin"] * np.array(chains.get("diverged", ()))
    for name, ax in zip(traces, grid[:, 0], strict=True):
        ax.set_title(label(name))
        sns.rugplot(x=diverged, color=INK, height=0.09, ax=ax)


@themed()
def plot_energy(result: Result | Analysis, ax: Axes | None = None) -> Axes:
    """Draw the distribution of the energy, and of its change from one draw to the next."""
    chains = result_of(result)["diagnostics"].get("chains", {})
    if "energy" not in chains:
        raise InputError('The result has no energy: that needs NUTS. Use method="nuts".')
    ax = axes(ax, 2.2)
    sns.kdeplot(x=chains["energy"], color=BLUE, fill=True, label="energy, centred", ax=ax)
    sns.kdeplot(x=chains["energy_steps"], color=ORANGE, ls="--", label="change in a step", ax=ax)
    ax.set(ylabel="", yticks=[], xlabel="energy")
    ax.spines["left"].set_visible(False)
    ax.legend()
    return ax


@themed()
def plot_weights(result: Result | Analysis, ax: Axes | None = None) -> Axes:
    """Draw the importance weights in order, from the largest."""
    if not (weights := result_of(result)["diagnostics"].get("weights")):
        raise InputError("The result has no importance weights: its draws all count the same.")
    ax = axes(ax, 2.4)
    sns.lineplot(x=weights["rank"], y=weights["weight"], color=BLUE, errorbar=None, ax=ax)
    ax.fill_between(weights["rank"], weights["weight"], color=BLUE, alpha=0.12, linewidth=0)
    ax.axhline(1, color=GREY, linewidth=0.9, linestyle="--")
    ax.set(xscale="log", xlabel="draws, from the heaviest", ylabel="weight / mean weight")
    ax.set(xlim=(1, weights["rank"][-1]), ylim=(0, 1.1 * max(weights["weight"][0], 2)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return ax


def _collection(tree: Any, column: np.ndarray) -> Any:
    """Hand our axes to ArviZ, which would otherwise open a pyplot window of its own."""
    from arviz_plots import PlotCollection
    from xarray import Dataset, DataTree

    draws = tree.posterior.dataset
    plots = {name: np.array(ax, dtype=object) for name, ax in zip(draws, column, strict=True)}
    root = Dataset({"figure": np.array(column[0].figure, dtype=object)})
    return PlotCollection(
        draws,
        DataTree.from_dict({"/": root, "plot": Dataset(plots)}),
        aes={"color": ["chain"], "overlay": ["chain"]},
        backend="matplotlib",
        color=list(PALETTE),
    )
