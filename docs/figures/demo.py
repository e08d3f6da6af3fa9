"""Draw demo.png, the README's figure: `python docs/figures/demo.py`."""

from pathlib import Path

import standfast as sf
from standfast.cli.demo import EFFORT
from standfast.report.blocks import Figure
from standfast.report.figures import save_figure
from standfast.report.plots.prior import plot_shifts
from standfast.studies.microcredit.model import demo_model

audit = sf.audit(demo_model(), of="tau", effort=EFFORT)
tau = audit.result["posterior"][0]


def draw(figure):
    plot_shifts(audit, "tau", ax=figure.subplots())
    figure.suptitle(
        f"The effect of microcredit, tau, is {tau['mean']:.1f} ± {tau['sd']:.1f}. "
        "Which priors move it?",
        fontsize=11,
    )


save_figure(Figure("demo", "", draw, height=3.4), Path(__file__).with_name("demo.png"))
