"""The pictures of the microcredit study."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from standfast.report.blocks import Result, Row
from standfast.report.facts import posterior_of
from standfast.report.plots.theme import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALE,
    PALETTE,
    RED,
    axes,
    rows_height,
    themed,
)
from standfast.report.words import duration, number

STYLES: dict[str, dict[str, Any]] = {
    "nuts": {"color": INK, "marker": "x", "label": "NUTS"},
    "mfvb": {"color": ORANGE, "marker": "s", "label": "mean-field"},
    "lrvb": {"color": BLUE, "marker": "o", "label": "linear response"},
    "advi": {"color": GREEN, "marker": "^", "label": "ADVI refits"},
}


def methods_of(result: Result) -> dict[str, Result]:
    """Return each method's part of the study."""
    return {part["method"]: part for part in result["methods"]}


def _locations(result: Result) -> list[str]:
    names = posterior_of(methods_of(result)["lrvb"])
    return [name for name in names if name.partition("[")[0] in ("mu", "tau")]


def _diagonal(ax: Axes, across: str, up: str) -> None:
    ends = [*ax.get_xlim(), *ax.get_ylim()]
    ax.axline((min(ends),) * 2, slope=1, color=GREY, linewidth=0.8, zorder=0)
    ax.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)), xlabel=across, ylabel=up)
    ax.set_aspect("equal")
    ax.legend(loc="upper left")


def _by_kind(ax: Axes, names: Sequence[str], across: Sequence[float], up: Sequence[float]) -> None:
    kinds = np.array([name.replace("[", " of a site[").partition("[")[0] for name in names])
    for kind, colour, marker in zip(dict.fromkeys(kinds), PALETTE, MARKERS, strict=False):
        x, y = np.array([across, up], float)[:, kinds == kind]
        ax.plot(x, y, marker, color=colour, alpha=0.85, label=kind)


@themed()
def plot_means(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the variational means of the location parameters against those of NUTS."""
    ax, names = axes(ax, 3.8), _locations(result)
    nuts, vb = (posterior_of(methods_of(result)[method]) for method in ("nuts", "mfvb"))
    _by_kind(ax, names, [nuts[n]["mean"] for n in names], [vb[n]["mean"] for n in names])
    _diagonal(ax, "mean by NUTS", "mean by VB")
    return ax


@themed()
def plot_sds(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the mean-field and LRVB sds of the location parameters against those of NUTS."""
    ax, names = axes(ax, 3.8), _locations(result)
    rows = {method: posterior_of(part) for method, part in methods_of(result).items()}
    for method in ("mfvb", "lrvb"):
        x, y = ([rows[which][name]["sd"] for name in names] for which in ("nuts", method))
        ax.plot(x, y, linestyle="", alpha=0.85, **STYLES[method])
    _diagonal(ax, "sd by NUTS", "sd by VB")
    return ax


@themed()
def plot_refit(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the predicted change of each location's mean against its change in a refit."""
    ax, names = axes(ax, 3.8), _locations(result)
    rows = [row for row in refits_of(result, "lambda_11") if row["quantity"] in names]
    across, up = ([row[key] - row["mean"] for row in rows] for key in ("refit", "predicted"))
    _by_kind(ax, [row["quantity"] for row in rows], across, up)
    _diagonal(ax, "change in a refit", "change by linear response")
    return ax


def refits_of(result: Result, hyperparameter: str) -> list[Row]:
    """Return the rows of the study's refits that move one hyperparameter."""
    return [row for row in result["refits"] if row["hyperparameter"] == hyperparameter]


@themed()
def plot_sensitivity(result: Result, left: Axes, right: Axes) -> None:
    """Draw the derivatives of tau in its sds: for each unit, and for each step."""
    sd = posterior_of(methods_of(result)["lrvb"])["tau"]["sd"]
    names = list(result["priors"])
    for offset, method in ((-0.22, "nuts"), (0.0, "lrvb"), (0.22, "advi")):
        rows = [row for row in methods_of(result)[method]["prior"] if row["quantity"] == "tau"]
        place = [names.index(row["hyperparameter"]) + offset for row in rows]
        slope, step = (np.array([row[k] for row in rows], float) for k in ("derivative", "step"))
        left.plot(slope / sd, place, linestyle="", **STYLES[method])
        right.plot(slope * step / sd, place, linestyle="", **STYLES[method])
    for ax, unit in ((left, "a change of 1"), (right, "a plausible step")):
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        for row in range(0, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color=PALE, alpha=0.5, linewidth=0, zorder=-1)
        ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"sds of tau for {unit}")
        ax.set_yticks(range(len(names)), names if ax is left else [""] * len(names))
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
    left.figure.legend(*left.get_legend_handles_labels(), loc="outside upper center", ncols=3)


@themed()
def plot_step(result: Result, ax: Axes | None = None) -> Axes:
    """Draw E[tau] against lambda_12: the straight line, the refits, and where the prior ends."""
    ax, rows = axes(ax), refits_of(result, "lambda_12")
    value, predicted, refit, nuts = (
        np.array([row[key] for row in rows], float)
        for key in ("value", "predicted", "refit", "nuts")
    )
    limit, edge = result["lambda_12_limit"], 1.06 * value.max()
    ax.axvspan(limit, edge, color=PALE, linewidth=0, zorder=0, label="no valid prior")
    ax.plot(value, predicted, "o--", color=BLUE, markevery=[-1], label="linear response")
    ax.plot(value, refit, "s-", color=ORANGE, markersize=4, label="VB refits")
    ax.plot(value, nuts, linestyle="", markersize=8, **{**STYLES["nuts"], "label": "NUTS refit"})
    ax.set(xlim=(value.min() - 0.001, edge), xlabel="lambda_12", ylabel="mean of tau")
    ax.legend()
    return ax


@themed()
def plot_normal(result: Result, ax: Axes | None = None) -> Axes:
    """Draw two-sd contours of a correlated normal, of its mean-field fit and of LRVB."""
    ax, example = axes(ax, 3.6), result["normal_example"]
    contours: dict[str, dict[str, Any]] = {
        "exact": {"facecolor": PALE, "edgecolor": GREY, "label": "posterior"},
        "mfvb": {"fill": False, "edgecolor": ORANGE, "linewidth": 2, "label": "mean-field"},
        "lrvb": {"fill": False, "edgecolor": BLUE, "linewidth": 2, "linestyle": "--"},
    }
    for key, style in contours.items():
        values, vectors = np.linalg.eigh(example[key])
        angle = math.degrees(math.atan2(vectors[1, 0], vectors[0, 0]))
        width, height = 4 * np.sqrt(values)
        style = {"label": "linear response", **style}
        ax.add_patch(Ellipse((0, 0), width, height, angle=angle, **style))
    ax.set(xlim=(-2.6, 2.6), ylim=(-2.6, 2.6), xlabel=r"$\theta_1$", ylabel=r"$\theta_2$")
    ax.set_aspect("equal")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


@themed()
def plot_conflict(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the prior of the scales beside their posteriors."""
    ax, shape, rate = axes(ax, 2.6), result["priors"]["c"], result["priors"]["d"]
    for (name, bars), colour in zip(result["scales"].items(), (RED, BLUE), strict=True):
        ax.stairs(bars["density"], bars["edges"], fill=True, color=colour, alpha=0.6, label=name)
    grid = np.linspace(1e-3, ax.get_xlim()[1], 400)
    density = np.exp(shape * np.log(rate * grid) - rate * grid - math.lgamma(shape)) / grid
    ax.plot(grid, density, color=INK, label=f"prior of both: gamma({shape:g}, {rate:g})")
    ax.set(xlim=(0, grid[-1]), xlabel="sd between sites, in dollars", ylabel="density")
    ax.legend()
    return ax


@themed()
def plot_timings(result: Result, ax: Axes | None = None) -> Axes:
    """Draw each time on a log scale, by its source."""
    rows = result["timings"]
    ax = axes(ax, rows_height(len(rows)))
    seconds = [row["seconds"] for row in rows]
    colours = [{"measured": BLUE, "projected": PALE, "slides": GREY}[row["source"]] for row in rows]
    bars = ax.barh([row["task"] for row in rows], seconds, height=0.6, color=colours, log=True)
    ax.bar_label(bars, [duration(value) for value in seconds], padding=4, fontsize=9)
    ax.set(xlim=(min(seconds) / 3, max(seconds) * 8), xlabel="seconds")
    ax.xaxis.set_major_formatter(lambda value, _: number(value))
    ax.invert_yaxis()
    ax.tick_params(axis="y", length=0)
    return ax
