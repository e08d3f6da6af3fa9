"""Each site's effect before and after pooling."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from standfast.errors import InputError
from standfast.report.blocks import Result
from standfast.report.facts import option, posterior_of
from standfast.report.plots.theme import (
    BLUE,
    GREY,
    INK,
    PALE,
    RED,
    axes,
    label,
    rows_height,
    themed,
)
from standfast.report.words import percent

# More names than this do not fit on a page, so the sites are drawn in order without them.
MOST_NAMES = 32


def forest_height(result: Result) -> float:
    """Return the inches that `plot_forest` needs."""
    return rows_height(min(len(result["sites"]), MOST_NAMES) + 3) + 0.4


@themed()
def plot_forest(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the sites in order of their own effects, over the pooled effect and a new site's."""
    if not result.get("sites"):
        raise InputError("A forest plot needs the result of `trials`.")
    ax = axes(ax, forest_height(result))
    sites = sorted(result["sites"], key=lambda row: -row["effect"])
    named = len(sites) <= MOST_NAMES
    pitch = max(1.0, len(sites) / MOST_NAMES)
    place, size = np.arange(len(sites)), 4.5 if named else 2

    def draw(rows: list, keys: tuple[str, ...], y: Any, **style: Any) -> None:
        centre, lower, upper = (np.array([row[key] for row in rows], float) for key in keys)
        ax.hlines(y, lower, upper, color=style["color"], linewidth=1.4 if named else 0.6)
        ax.plot(centre, y, linestyle="", **style)

    own, pooled = ("effect", "effect_lower", "effect_upper"), ("mean", "lower", "upper")
    hollow = {"color": GREY, "marker": "s", "markerfacecolor": "white"}
    draw(sites, own, place - 0.17, **hollow, markersize=size, label="before pooling")
    draw(
        sites, pooled, place + 0.17, color=BLUE, marker="o", markersize=size, label="after pooling"
    )
    tau, new = (posterior_of(result)[name] for name in ("tau", "new_site"))
    ends = len(sites) - 1 + pitch * np.array([1.6, 2.6])
    draw([tau], pooled, ends[:1], color=INK, marker="D")
    draw([new], pooled, ends[1:], color=RED, marker="^")
    if tau["lower"] is not None:
        ax.axvspan(tau["lower"], tau["upper"], color=PALE, alpha=0.7, linewidth=0, zorder=0)
    ax.axvline(option(result, "threshold"), color=GREY, linewidth=0.8, zorder=1)

    ticks = list(place) if named else [place.mean()]
    names = [label(row["site"], 24) for row in sites] if named else [f"{len(sites):,} sites"]
    ax.set_yticks([*ticks, *ends], [*names, "pooled effect", "a new site"])
    ax.set_ylim(ends[1] + 0.7 * pitch, -0.7 * pitch)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    outcome = label(result["data"]["columns"].get("outcome", "the outcome"))
    ax.set_xlabel(f"effect on {outcome}, with {percent(option(result, 'level'), 4)} intervals")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return ax
