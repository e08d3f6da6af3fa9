"""How far each hyperparameter moves each quantity."""

from collections.abc import Sequence

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from standfast.errors import InputError
from standfast.report.blocks import Result, Row
from standfast.report.facts import (
    SMALL_SHIFT,
    Analysis,
    chosen,
    focus,
    hyperparameter_of,
    ranked_shifts,
    result_of,
    shift_error,
)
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
from standfast.report.words import fixed

# What stays readable at the width of a page. The largest shifts are the ones kept.
MOST_HYPERPARAMETERS, MOST_QUANTITIES = 12, 10
# Colours saturate no sooner than this shift, so that a table of small shifts looks pale.
FULL_COLOUR = 0.5


@themed()
def plot_shifts(
    result: Result | Analysis, quantity: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the largest shifts of one quantity, by default the one that the verdict names."""
    result = result_of(result)
    quantity = quantity or focus(result)
    rows = ranked_shifts(result, quantity)[:MOST_HYPERPARAMETERS]
    if not rows:
        raise InputError(f"The result has no prior sensitivity of {quantity or 'any quantity'}.")
    ax = axes(ax, rows_height(len(rows)))
    shifts, place = np.array([row["shift"] for row in rows]), np.arange(len(rows))
    errors = [2 * shift_error(row) for row in rows]
    ax.axvspan(-SMALL_SHIFT, SMALL_SHIFT, color=PALE, alpha=0.7, linewidth=0, zorder=0)
    colours = {True: RED, False: BLUE}
    sns.barplot(
        x=shifts, y=place, hue=shifts > 0, palette=colours, orient="y", width=0.62, saturation=1,
        errorbar=None, dodge=False, legend=False, linewidth=0, ax=ax,
    )  # fmt: skip
    ax.errorbar(shifts, place, xerr=errors, fmt="none", color=INK, linewidth=1)
    ax.axvline(0, color=GREY, linewidth=0.8)
    reach = 1.08 * max(np.max(np.abs(shifts) + errors), 1.5 * SMALL_SHIFT)
    ax.set_xlim(-reach, reach)
    ax.set_yticks(place, [_name(row) for row in rows])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(f"shift of {label(quantity, 24)}, in posterior sds")
    return ax


@themed()
def plot_sensitivity(
    result: Result | Analysis, of: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the shifts of the most sensitive quantities against the hyperparameters that matter."""
    hyperparameters, quantities, shifts = shift_matrix(result_of(result), of)
    if not shifts.size:
        raise InputError("The result has no prior sensitivity to draw.")
    ax = axes(ax, matrix_height(len(hyperparameters), quantities))
    reach = max(np.nanmax(np.abs(shifts)), FULL_COLOUR)
    sns.heatmap(
        shifts,
        vmin=-reach,
        vmax=reach,
        cmap=LinearSegmentedColormap.from_list("shift", [BLUE, "#F6F7F9", RED]),
        annot=[[_cell(shift) for shift in row] for row in shifts],
        annot_kws={"size": 8},
        fmt="",
        cbar=False,
        linewidths=1.5,
        xticklabels=[label(name, 22) for name in quantities],
        yticklabels=[_name(row) for row in hyperparameters],
        ax=ax,
    )
    ax.tick_params(length=0)
    ax.tick_params(axis="y", labelrotation=0)
    for text in ax.get_xticklabels():
        tilt = _tilted(quantities)
        text.set(rotation=40 * tilt, ha="right" if tilt else "center", rotation_mode="anchor")
    return ax


def shift_matrix(
    result: Result, of: str | Sequence[str] | None = None
) -> tuple[list[Row], list[str], np.ndarray]:
    """Return a row for each leading hyperparameter, the leading quantities, and their shifts."""
    rows = chosen(ranked_shifts(result), of)
    quantities = list(dict.fromkeys(row["quantity"] for row in rows))[:MOST_QUANTITIES]
    cells = {
        (hyperparameter_of(row), row["quantity"]): row
        for row in rows
        if row["quantity"] in quantities
    }
    leading = list({key: row for (key, _), row in cells.items()}.values())[:MOST_HYPERPARAMETERS]
    shifts = [
        [cells.get((hyperparameter_of(row), name), {}).get("shift", np.nan) for name in quantities]
        for row in leading
    ]
    return leading, quantities, np.array(shifts)


def matrix_height(hyperparameters: int, quantities: Sequence[str]) -> float:
    """Return the inches that `plot_sensitivity` needs."""
    labels = 0.05 * min(max(map(len, quantities)), 22) if _tilted(quantities) else 0
    return 0.4 + labels + 0.3 * hyperparameters


def _tilted(quantities: Sequence[str]) -> bool:
    """About 48 characters fit side by side under the matrix."""
    return len(quantities) * (max(map(len, quantities)) + 1) > 48


def _cell(shift: float) -> str:
    return fixed(shift, 2 if abs(shift) < 10 else 0).replace("-", "−")


def _name(row: Row) -> str:
    return label(row["hyperparameter"], 28) + (f" (line {row['line']})" if row.get("line") else "")
