"""What the checks measured, and the plots that fit the method."""

from collections.abc import Callable, Iterator
from functools import partial

from standfast.report.blocks import Block, Bullets, Figure, Heading, Paragraph, Result, Table
from standfast.report.facts import method_name
from standfast.report.words import capitalised, duration, exists, fixed, number, percent

_whole = partial(fixed, decimals=0)
# Each measure's name, its format, and how to read it.
MEASURES: dict[str, tuple[str, Callable[[float], str], str]] = {
    "draws": ("draws", _whole, "All numbers are averages over these."),
    "pareto_k": (
        "Pareto k",
        fixed,
        "The tail of the weights: good below 0.5, and moot if no weight is large.",
    ),
    "ess": ("effective draws", _whole, "What the weighted draws are worth; below 400 fails."),
    "lrvb_mean_error": ("LRVB's worst mean", fixed, "How far the weighted draws move it, in sds."),
    "lrvb_sd_error": ("LRVB's worst sd", partial(percent, digits=2), "How much they change it."),
    "mean_error": ("worst mean", fixed, "How far an independent check puts it, in sds."),
    "sd_error": ("worst sd", partial(percent, digits=2), "How far off that check finds it."),
    "r_hat": ("R-hat", partial(fixed, decimals=3), "1 when the chains agree; above 1.01 fails."),
    "ess_bulk": ("bulk ESS", _whole, "What the chains are worth for a mean; below 400 fails."),
    "ess_tail": ("tail ESS", _whole, "The same for the ends of an interval."),
    "divergences": ("divergences", _whole, "Any may hide a part of the posterior."),
    "bfmi": ("E-BFMI", fixed, "How well the tails are explored; below 0.3 fails."),
}


def full(result: Result) -> Iterator[Block]:
    blocks = [*_checks(result), *_figures(result)]
    if blocks:
        yield Heading("How the numbers were checked")
        yield from blocks


def _checks(result: Result) -> Iterator[Block]:
    found = result.get("diagnostics", {})
    if rungs := found.get("rungs"):
        yield Paragraph("Methods are tried from the cheapest, until one passes its own check.")
        yield Bullets([_rung(rung) for rung in rungs])
    rows = [
        (name, shown(found[key]), reading)
        for key, (name, shown, reading) in MEASURES.items()
        if exists(found.get(key))
    ]
    if rows:
        caption = f"The checks of {method_name(result['method'])}."
        if "r_hat" in found:
            caption += " R-hat and ESS are the worst over all parameters."
        yield Table(("measure", "value", "how to read it"), rows, caption, align="lrl")


def _rung(rung: Result) -> str:
    name = method_name(rung["rung"])
    took = f" ({duration(rung['seconds'])})" if rung.get("seconds") else ""
    outcome = "passed" if rung["passed"] else "did not pass"
    why = f": {rung['why'].rstrip('.')}" if rung.get("why") else ""
    return f"{capitalised(name)}{took} {outcome}{why}."


def _figures(result: Result) -> Iterator[Block]:
    from standfast.report.plots import diagnostics

    found = result.get("diagnostics", {})
    chains = found.get("chains", {})
    if traces := chains.get("traces"):
        caption = "Traces, one colour for each chain: good chains overlap in a level band."
        if chains.get("diverged"):
            caption += " Black ticks mark divergences."
        if len(next(iter(traces.values()))) > 1:
            caption += (
                " On the right, how far each chain's ranks are from uniform: a line that leaves "
                "the grey band is a chain that disagrees with the rest."
            )
        caption += " These are the quantities that mix most slowly"
        caption += f", with one draw in {chains['thin']} shown." if chains["thin"] > 1 else "."
        yield Figure(
            "chains", caption, partial(diagnostics.draw_chains, result), 0.5 + 1.15 * len(traces)
        )
    if chains.get("energy"):
        yield Figure(
            "energy",
            "The sampler's energy, and its change from one draw to the next. The two should be "
            "about as wide: a much narrower dashed curve means that the tails are explored slowly.",
            lambda figure: diagnostics.plot_energy(result, ax=figure.subplots()),
            2.1,
        )
    if weights := found.get("weights"):
        share = 100 * weights["weight"][0] / weights["rank"][-1]
        yield Figure(
            "weights",
            "The weights that correct the approximation, in order. Weights near the dashed line "
            "mean that little needed correcting; a tall spike on the left means that a few draws "
            f"carry the answer. The heaviest draw here carries {number(share, 2)}% of it.",
            lambda figure: diagnostics.plot_weights(result, ax=figure.subplots()),
            2.3,
        )
