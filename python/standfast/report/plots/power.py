"""How far the prior and the likelihood pull each quantity."""

import numpy as np
from matplotlib.axes import Axes

from standfast.errors import InputError
from standfast.report.blocks import Result, Row
from standfast.report.facts import Analysis, result_of, shift_error
from standfast.report.plots.theme import BLUE, GREY, INK, ORANGE, axes, label, rows_height, themed
from standfast.report.words import exists

MOST_QUANTITIES = 10


def ranked(result: Result) -> list[tuple[Row, Row]]:
    """Return each quantity's rows for the prior and the likelihood, the most sensitive first."""
    rows = [row for row in result.get("power", ()) if exists(row["shift"])]
    likelihood = {row["quantity"]: row for row in rows if row["component"] == "likelihood"}
    priors = [row for row in rows if row["component"] == "prior"]
    priors.sort(key=lambda row: (not row["diagnosis"], -row["sensitivity"]))
    return [(row, likelihood.get(row["quantity"], {})) for row in priors]


@themed()
def plot_power(result: Result | Analysis, ax: Axes | None = None) -> Axes:
    """Draw the shift of the most sensitive quantities with the power of prior and likelihood."""
    pairs = ranked(result_of(result))[:MOST_QUANTITIES]
    if not pairs:
        raise InputError("The result has no prior to power-scale.")
    ax = axes(ax, rows_height(len(pairs)) * 1.3)
    place = np.arange(len(pairs))
    sides = (("prior", ORANGE, -0.19), ("likelihood", BLUE, 0.19))
    for rows, (name, colour, offset) in zip(zip(*pairs, strict=True), sides, strict=True):
        if all(rows):
            shifts, errors = [row["shift"] for row in rows], [2 * shift_error(row) for row in rows]
            ax.barh(place + offset, shifts, 0.36, color=colour, linewidth=0, label=name)
            ax.errorbar(shifts, place + offset, xerr=errors, fmt="none", color=INK, linewidth=1)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(place, [label(prior["quantity"]) for prior, _ in pairs])
    ax.set_ylim(len(pairs) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel("shift of the mean, in posterior sds")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return ax
