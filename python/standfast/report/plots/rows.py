"""The influence of rows and groups, and the jackknife sd."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from standfast.errors import InputError
from standfast.report.blocks import Result
from standfast.report.facts import Analysis, result_of
from standfast.report.plots.theme import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    axes,
    label,
    rows_height,
    themed,
)
from standfast.report.row_facts import derivatives_of, leading, ranked, scales, shared_groups
from standfast.report.sections.jackknife import by_ratio

MOST_BARS, NAMED_ROWS = 20, 3
# More points than this are drawn as a picture, which keeps a PDF small.
MOST_VECTOR_POINTS = 2000


@themed()
def plot_influence(
    result: Result | Analysis, quantity: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each row's predicted effect on a mean, with the set that flips its sign marked."""
    result = result_of(result)
    quantity = quantity or leading(result, ranked(result, "rows", "derivative")) or ""
    derivatives = derivatives_of(result, quantity)
    if not derivatives or quantity not in scales(result):
        raise InputError(f'There is no influence of rows on "{quantity}". Audit with rows=True.')
    ax, names = axes(ax), list(derivatives)
    shifts = -np.array(list(derivatives.values()), float) / scales(result)[quantity]
    places, many = np.arange(1, len(names) + 1), len(names) > MOST_VECTOR_POINTS
    style: dict[str, Any] = {"linestyle": "", "markeredgewidth": 0, "rasterized": many}
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(places, shifts, "o", color=BLUE, markersize=2 if many else 4, alpha=0.7, **style)
    for claim in result.get("overturn", ()):
        if claim["quantity"] == quantity and claim["goal"] == "sign":
            chosen, text = np.isin(names, claim["observations"]), "together they flip the sign"
            ax.plot(
                places[chosen], shifts[chosen], "D", color=RED, markersize=5, label=text, **style
            )
            ax.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    named: list[int] = []
    for row in np.argsort(-np.abs(shifts))[:NAMED_ROWS]:
        near = np.abs(shifts[named] - shifts[row]) < 0.06 * np.ptp(shifts)
        if not (near & (np.abs(places[named] - places[row]) < 0.3 * len(names))).any():
            named.append(row)
            side = -1 if row > len(names) / 2 else 1
            place, align = (places[row], shifts[row]), "left" if side > 0 else "right"
            offset: dict[str, Any] = {"xytext": (6 * side, 0), "textcoords": "offset points"}
            ax.annotate(label(names[row]), place, ha=align, va="center", fontsize=8, **offset)
    is_whole = result.get("all_rows") or result["diagnostics"]["rows"]["complete"]
    ax.set_xlabel("row, in the order of the data" if is_whole else "the rows that matter most")
    ax.locator_params(axis="x", integer=True)
    ax.set_ylabel(f"move of {label(quantity, 20)}, in sds")
    return ax


@themed()
def plot_groups(
    result: Result | Analysis, quantity: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the move of a mean without each group, beside the sum of its rows' derivatives."""
    result = result_of(result)
    quantity = quantity or leading(result, shared_groups(result)) or ""
    entries = ranked(result, "groups", "change")
    rows = [row for _, row in entries if row["quantity"] == quantity][:MOST_BARS]
    if not rows:
        raise InputError(f'There is no effect of groups on "{quantity}". Audit with by="name".')
    ax, places = axes(ax, rows_height(len(rows)) + 0.3), np.arange(len(rows))
    change, error, summed = np.array(
        [(row["change"], row["mcse"], row["derivative"]) for row in rows], float
    ).T
    ax.barh(places, change, 0.6, xerr=2 * error, color=BLUE, ecolor=INK, label="without the group")
    ax.plot(-summed, places, "D", color=ORANGE, markeredgecolor=INK, label="sum of derivatives")
    _name_bars(ax, [row["group"] for row in rows], 0)
    ax.use_sticky_edges = False
    ax.set_xlabel(f"move of the mean of {label(quantity)}")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return ax


@themed()
def plot_jackknife(result: Result | Analysis, ax: Axes | None = None) -> Axes:
    """Draw each jackknife sd as a multiple of the posterior sd."""
    if not (rows := by_ratio(result_of(result))[:MOST_BARS]):
        raise InputError("There is no jackknife sd. Audit with rows=True, or with by.")
    ax = axes(ax, rows_height(len(rows)))
    colours = [RED if row["too_sure"] else BLUE for row in rows]
    ax.barh(np.arange(len(rows)), [row["ratio"] for row in rows], 0.6, color=colours)
    _name_bars(ax, [row["quantity"] for row in rows], 1)
    ax.set_xlabel("jackknife sd / posterior sd")
    return ax


def _name_bars(ax: Axes, names: list[str], reference: float) -> None:
    ax.axvline(reference, color=INK, linewidth=0.8)
    ax.set_yticks(range(len(names)), [label(name, 24) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
