"""Posterior intervals."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from standfast.report.blocks import Result, Row
from standfast.report.facts import (
    Analysis,
    chosen,
    in_reading_order,
    is_event,
    option,
    result_of,
    variable_of,
)
from standfast.report.plots.theme import BLUE, GREY, axes, label, themed
from standfast.report.words import exists, percent

# With more rows than this, the intervals stand side by side in order, and have no labels.
MOST_LABELLED = 20
# Variables share an axis while the narrowest interval still covers this much of it.
NARROWEST_SHARE = 1 / 15
# Inches for a panel's axis, for each labelled row, for a sorted panel, and for a whole figure.
AXIS_HEIGHT, ROW_HEIGHT, SORTED_HEIGHT, PAGE_HEIGHT = 0.4, 0.21, 1.7, 7.4


@themed()
def plot_posterior(
    result: Result | Analysis, of: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the median and the interval of each quantity, or of those named in `of`."""
    result = result_of(result)
    rows = drawable(chosen(result["posterior"], of))
    ax = axes(ax, panel_height(rows) + AXIS_HEIGHT)
    _draw(rows, option(result, "threshold"), ax)
    if len(rows) <= MOST_LABELLED:
        ax.set_xlabel(f"median and {percent(option(result, 'level'))} interval")
    return ax


def drawable(rows: Sequence[Row]) -> list[Row]:
    """Return the rows that have an interval."""
    return [row for row in rows if all(exists(row[key]) for key in ("lower", "median", "upper"))]


def panels(result: Result) -> list[list[Row]]:
    """Split the quantities into runs that one axis can show, as many as fill a page."""
    found: list[list[Row]] = []
    # The interval of an event, 0 to 1, says nothing.
    wanted = [row for row in drawable(in_reading_order(result)) if not is_event(row)]
    for _, group in groupby(wanted, variable_of):
        rows = list(group)
        if found and _share_an_axis(found[-1] + rows):
            found[-1] += rows
        else:
            found.append(rows)
    ends = np.cumsum([panel_height(rows) for rows in found])
    return [rows for rows, end in zip(found, ends, strict=True) if end <= PAGE_HEIGHT]


def panel_height(rows: Sequence[Row]) -> float:
    """Return the inches that these rows need, with their axis."""
    return AXIS_HEIGHT + (ROW_HEIGHT * len(rows) if len(rows) <= MOST_LABELLED else SORTED_HEIGHT)


def draw_panels(groups: Sequence[Sequence[Row]], threshold: float, figure: Figure) -> None:
    """Fill a figure with one panel for each group."""
    heights = [panel_height(rows) - AXIS_HEIGHT for rows in groups]
    grid = figure.subplots(len(groups), height_ratios=heights, squeeze=False)
    for rows, ax in zip(groups, grid[:, 0], strict=True):
        _draw(rows, threshold, ax)


def _share_an_axis(rows: Sequence[Row]) -> bool:
    span = max(row["upper"] for row in rows) - min(row["lower"] for row in rows)
    narrowest = min(row["upper"] - row["lower"] for row in rows)
    return len(rows) <= MOST_LABELLED and narrowest >= NARROWEST_SHARE * span


def _draw(rows: Sequence[Row], threshold: float, ax: Axes) -> None:
    if not rows:
        return
    labelled = len(rows) <= MOST_LABELLED
    ordered = rows if labelled else sorted(rows, key=lambda row: row["median"])
    lower, median, upper = ([row[key] for row in ordered] for key in ("lower", "median", "upper"))
    place = np.arange(1, len(rows) + 1)
    if labelled:
        ax.hlines(place, lower, upper, color=BLUE, linewidth=1.8)
        sns.scatterplot(x=median, y=place, color=BLUE, s=42, zorder=3, ax=ax)
        ax.set_yticks(place, [label(row["quantity"]) for row in rows])
        ax.set_ylim(len(rows) + 0.6, 0.4)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
    else:
        width = min(1.4, 300 / len(rows))
        ax.vlines(place, lower, upper, color=BLUE, alpha=0.45, linewidth=width, rasterized=True)
        size = min(14, 2 + 900 / len(rows))
        sns.scatterplot(x=place, y=median, color=BLUE, s=size, linewidth=0, rasterized=True, ax=ax)
        names = ", ".join(dict.fromkeys(map(variable_of, rows)))
        ax.set_xlabel(f"{label(names)}: {len(rows):,} values, in order of their medians")
        ax.set_xticks([])
    # A threshold far from every interval would squeeze them into a corner.
    margin = (max(upper) - min(lower)) / 2
    if min(lower) - margin <= threshold <= max(upper) + margin:
        line = ax.axvline if labelled else ax.axhline
        line(threshold, color=GREY, linewidth=0.9, linestyle="--", zorder=1)
