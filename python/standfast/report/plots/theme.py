"""One look for every plot, applied without touching the user's matplotlib settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler

from standfast.report.words import one_line, shortened

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
INK, GREY, PALE = "#1F2933", "#6B7480", "#E4E7EB"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK, GREY)
# Shape repeats what colour says, for print in black and white.
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

# Inches: the text of an A4 page, and labels that can still be read on a phone.
WIDTH = 6.4
LONGEST_LABEL = 34

SETTINGS: dict[Any, Any] = {
    **sns.axes_style("ticks"),
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.8,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelsize": 10,
    "font.family": "DejaVu Sans",
    "font.size": 10,
    "grid.color": PALE,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 5,
    "text.color": INK,
    "text.parse_math": True,
    "text.usetex": False,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
    "ytick.labelsize": 9,
}


@contextmanager
def themed() -> Iterator[None]:
    """Draw under the theme, as `with themed():` or as the decorator `@themed()`."""
    with mpl.rc_context(SETTINGS):
        yield


def axes(ax: Axes | None, height: float = 3.2) -> Axes:
    """Return the caller's axes, or new ones that pyplot and notebooks show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]


def label(text: object, width: int = LONGEST_LABEL) -> str:
    """Return a user's name as a label: short, on one line, and never read as mathematics."""
    return shortened(one_line(str(text)), width).replace("$", r"\$")


def rows_height(rows: int) -> float:
    """Return the inches that a plot with one labelled row for each item needs."""
    return 0.85 + 0.25 * max(rows, 2)
