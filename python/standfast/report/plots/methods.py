"""Methods against NUTS. Errors are in NUTS's sds, so that quantities of any size share an axis."""

from collections.abc import Sequence

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from standfast.errors import InputError
from standfast.report.agreement import TOLERANCE, gaps, name_of
from standfast.report.blocks import Result
from standfast.report.facts import Analysis, chosen, method_title, posterior_of, result_of
from standfast.report.plots.posterior import drawable
from standfast.report.plots.theme import GREY, PALE, PALETTE, axes, label, themed

Of = str | Sequence[str] | None

# From this many points on, they are drawn small, and as pixels to keep the file small.
MANY = 100


@themed()
def plot_means(result: Result | Analysis, of: Of = None, ax: Axes | None = None) -> Axes:
    """Draw each method's error in the mean of each quantity, in NUTS's sds."""
    ax = _strips(result_of(result), of, "mean_error", 0, ax)
    ax.set_xlabel("mean − NUTS mean, in NUTS sds")
    return ax


@themed()
def plot_sds(result: Result | Analysis, of: Of = None, ax: Axes | None = None) -> Axes:
    """Draw each method's sd of each quantity, as a share of NUTS's."""
    ax = _strips(result_of(result), of, "sd_ratio", 1, ax)
    ax.set_xlim(left=max(ax.get_xlim()[0], 0))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_xlabel("sd, as a share of the NUTS sd")
    return ax


@themed()
def plot_intervals(result: Result | Analysis, quantity: str, ax: Axes | None = None) -> Axes:
    """Draw each method's median and interval for one quantity."""
    result = result_of(result)
    rows = {name_of(each): posterior_of(each).get(quantity) for each in result["methods"]}
    shown = {name: row for name, row in rows.items() if row and drawable([row])}
    if not shown:
        raise InputError(f"No method has an interval for {quantity}.")
    ax, colours = axes(ax, strips_height(len(shown))), _colours(result)
    for place, (name, row) in enumerate(shown.items()):
        ax.hlines(place, row["lower"], row["upper"], color=colours[name], linewidth=1.8)
        ax.plot(row["median"], place, "o", color=colours[name], markeredgecolor="white", ms=7)
    _name_rows(list(shown), ax)
    ax.set_xlabel(label(quantity))
    return ax


def strips_height(methods: int) -> float:
    """Return the inches that a plot with a row for each method needs."""
    return 0.7 + 0.33 * methods


def _strips(result: Result, of: Of, key: str, centre: float, ax: Axes | None) -> Axes:
    if not (rows := chosen(gaps(result), of)):
        raise InputError("The result has no NUTS run and other method to set against each other.")
    names = list(dict.fromkeys(row["method"] for row in rows))
    ax, colours = axes(ax, strips_height(len(names))), _colours(result)
    ax.axvspan(centre - TOLERANCE, centre + TOLERANCE, color=PALE, alpha=0.7, linewidth=0, zorder=0)
    ax.axvline(centre, color=GREY, linewidth=0.8, zorder=1)
    for place, name in enumerate(names):
        values = [row[key] for row in rows if row["method"] == name]
        # A quantity has the same height in every strip. Jitter would use the global generator.
        heights = place + np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
        many = len(values) >= MANY
        sns.scatterplot(
            x=values, y=heights, color=colours[name], s=7 if many else 30,
            linewidth=0 if many else 0.5, alpha=0.5 if many else 0.9, rasterized=many, ax=ax,
        )  # fmt: skip
    left, right = ax.get_xlim()
    ax.set_xlim(min(left, centre - 2.5 * TOLERANCE), max(right, centre + 2.5 * TOLERANCE))
    _name_rows(names, ax)
    return ax


def _colours(result: Result) -> dict[str, str]:
    """A method keeps its colour in every plot of a result."""
    names = map(name_of, result["methods"])
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(names)}


def _name_rows(names: Sequence[str], ax: Axes) -> None:
    ax.set_yticks(range(len(names)), [label(method_title(name)) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    for between in np.arange(1, len(names)) - 0.5:
        ax.axhline(between, color=PALE, linewidth=0.6, zorder=0)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
