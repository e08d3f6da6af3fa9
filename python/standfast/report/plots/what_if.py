"""A quantity under the present prior and under each change."""

from matplotlib.axes import Axes

from standfast.errors import InputError
from standfast.report.blocks import Result
from standfast.report.facts import Analysis, focus, option, posterior_of, result_of
from standfast.report.plots.theme import BLUE, GREY, INK, axes, label, rows_height, themed
from standfast.report.words import exists, percent

MOST_CHANGES = 12


@themed()
def plot_what_if(
    result: Result | Analysis, quantity: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the medians and intervals of one quantity, by default the one that the verdict names."""
    result = result_of(result)
    quantity = quantity or focus(result)
    rows = [row for row in result.get("what_if", ()) if row["quantity"] == quantity][:MOST_CHANGES]
    if not rows or quantity is None:
        raise InputError(f"The result has no what-if for {quantity or 'any quantity'}.")
    rows.insert(0, {**posterior_of(result)[quantity], "change": "as written"})
    ax = axes(ax, rows_height(len(rows)))
    for place, row in enumerate(rows):
        if exists(row["median"]):
            colour, fill = BLUE if place else INK, None if row.get("trusted", True) else "white"
            ax.plot([row["lower"], row["upper"]], [place, place], color=colour, linewidth=2)
            ax.plot(row["median"], place, "o", color=colour, markerfacecolor=fill)
    # A threshold far outside would squeeze the intervals into a dot.
    (left, right), threshold = ax.get_xlim(), option(result, "threshold")
    if 2 * left - right < threshold < 2 * right - left:
        ax.axvline(threshold, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.set_yticks(range(len(rows)), [label(row["change"]) for row in rows])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(f"{label(quantity, 24)}: median and {percent(option(result, 'level'))} interval")
    return ax
