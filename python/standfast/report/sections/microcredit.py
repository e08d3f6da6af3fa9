"""The microcredit study: four methods, the slides' claims, and the slides' pictures."""

from collections.abc import Callable, Iterator
from typing import Any

from standfast.report.blocks import (
    Block,
    Bullets,
    Code,
    Figure,
    Formula,
    Heading,
    Paragraph,
    Result,
    Strong,
    Table,
    Text,
    sentence,
)
from standfast.report.facts import posterior_of
from standfast.report.sections import groups, rows, skipped, trials_data
from standfast.report.words import count, duration, fixed, number

METHODS = {
    "nuts": "NUTS in CmdStan",
    "mfvb": "mean-field VB",
    "lrvb": "linear response",
    "advi": "ADVI refits",
}
MODEL = (
    r"y_{kn} \sim \mathcal{N}(\mu_k + T_{kn} \tau_k, \sigma_k^2), \quad "
    r"\sigma_k^{-2} \sim \Gamma(a, b)",
    r"(\mu_k, \tau_k) \sim \mathcal{N}((\mu, \tau), C), \quad "
    r"(\mu, \tau) \sim \mathcal{N}((\mu_0, \tau_0), \Lambda^{-1})",
    r"C = \mathrm{diag}(s)\,R\,\mathrm{diag}(s), \quad s_i \sim \Gamma(c, d), \quad "
    r"R \sim \mathrm{LKJ}(\eta)",
)


def brief(result: Result) -> Iterator[Block]:
    yield Paragraph(_answer(result))
    yield from trials_data.remarks(result)
    yield _methods(result)
    yield _claims(result)
    yield Paragraph(_conflict(result))
    for section in (groups, rows, skipped):
        yield from section.brief(_part(result, "nuts"))


def full(result: Result) -> Iterator[Block]:
    yield Paragraph(
        "This reruns “Fast robustness quantification with variational Bayes” (Broderick, with "
        "Giordano, Meager, Huggins and Jordan) on the trials that Meager (2019) assembled."
    )
    yield Paragraph(_answer(result))
    yield from trials_data.remarks(result)
    yield Heading("The claims of the slides")
    yield _claims(result)
    yield Heading("The model and the four methods")
    yield Paragraph("y is a household's business profit, and T is 1 where credit was offered.")
    yield from map(Formula, MODEL)
    values = ", ".join(f"{name} = {value:g}" for name, value in result["priors"].items())
    yield Paragraph(f"The priors are the authors': {values}.")
    yield _methods(result)
    if reasons := [(p["method"], reason) for p in result["methods"] for reason in p["reasons"]]:
        yield Bullets([sentence("{}: {}", Code(method), reason) for method, reason in reasons])
    yield from _uncertainty(result)
    yield from _sensitivity(result)
    for section in (groups, rows, skipped):
        yield from section.full(_part(result, "nuts"))
    yield from _timings(result)


def _part(result: Result, method: str) -> Result:
    return next(part for part in result["methods"] if part["method"] == method)


def _answer(result: Result) -> Text:
    tau, data = posterior_of(_part(result, "nuts"))["tau"], result["data"]
    return sentence(
        "Over {} and {}, the effect of credit on profit, {}, has mean {} and sd {} by NUTS.",
        count(data["sites"], "trial"),
        count(data["people"], "household"),
        Code("tau"),
        fixed(tau["mean"]),
        fixed(tau["sd"]),
    )


def _conflict(result: Result) -> Text:
    shape, rate = result["priors"]["c"], result["priors"]["d"]
    scale = posterior_of(_part(result, "nuts"))["scale_mu"]["mean"]
    distance = abs(scale - shape / rate) * rate / shape**0.5
    # Three prior sds out, the prior gave the answer less than one chance in a hundred.
    return sentence(
        "The prior on the spread between sites {} the data: its mean is {}, and that of {} is {}, "
        "which is {} prior sds away.",
        "conflicts with" if distance > 3 else "agrees with",
        number(shape / rate, 2),
        Code("scale_mu"),
        number(scale, 2),
        number(distance, 2),
    )


def _methods(result: Result) -> Table:
    def cells(part: Result) -> list[Text]:
        tau = posterior_of(part)["tau"]
        verdict: Text = "yes" if part["trusted"] else Strong("no")
        numbers = fixed(tau["mean"]), fixed(tau["sd"]), duration(part["seconds"])
        return [Code(part["method"]), METHODS[part["method"]], *numbers, verdict]

    return Table(
        ("method", "", "E[tau]", "sd", "time", "trusted"),
        [cells(part) for part in result["methods"]],
        "NUTS is trusted if its own checks pass, and the others if they agree with it.",
        align="llrrrl",
        whole=True,
    )


def _claims(result: Result) -> Table:
    lines: list[list[Text]] = [
        [row["claim"], row["measured"], v if (v := row["verdict"]) == "holds" else Strong(v)]
        for row in result["claims"]
    ]
    caption = "Each verdict is computed from this run."
    return Table(("the slides say", "we measure", "verdict"), lines, caption, "lll", whole=True)


def _figure(
    result: Result, name: str, plot: Callable[..., Any], text: str, height: float
) -> Figure:
    return Figure(name, text, lambda figure: plot(result, figure.subplots()), height)


def _uncertainty(result: Result) -> Iterator[Block]:
    from standfast.report.plots import microcredit as plots

    yield Heading("Means and uncertainties")
    text = "Means of mu and tau, overall and in each site. On the line, VB and NUTS agree."
    yield _figure(result, "means", plots.plot_means, text, 3.8)
    text = "Their sds. A point under the line is an approximation that is too sure of itself."
    yield _figure(result, "sds", plots.plot_sds, text, 3.8)
    text = (
        "Why mean-field is too narrow, at two sds. Independent factors must fit inside a "
        "correlated posterior. Linear response recovers it from how their means move together."
    )
    yield _figure(result, "normal", plots.plot_normal, text, 3.4)


def _sensitivity(result: Result) -> Iterator[Block]:
    from standfast.report.plots import microcredit as plots

    yield Heading("Sensitivity to the priors")
    text = (
        "Changing lambda_11 from 0.03 to 0.04: the change of each mean as linear response "
        "predicts it, against its change when VB is run again."
    )
    yield _figure(result, "lambda_11", plots.plot_refit, text, 3.8)
    yield Figure(
        "sensitivity",
        "The derivative of E[tau] in each hyperparameter, in sds of tau. On the left it is for a "
        "change of 1, as in the slides, which is vast for an entry of Lambda. On the right it is "
        "for a step that a colleague might propose, such as a doubling.",
        lambda figure: plots.plot_sensitivity(result, *figure.subplots(1, 2)),
        3.8,
    )
    yield _derivatives(result)
    yield Heading("The step in lambda_12", 2)
    yield Paragraph(_step(plots.refits_of(result, "lambda_12")))
    text = "E[tau] as lambda_12 grows. In the grey region Lambda is not a precision matrix."
    yield _figure(result, "lambda_12", plots.plot_step, text, 3.2)
    yield Heading("The prior on the spread between sites", 2)
    yield Paragraph(_conflict(result))
    text = "The prior of the two sds between sites, and their posteriors by NUTS."
    yield _figure(result, "conflict", plots.plot_conflict, text, 2.6)


def _timings(result: Result) -> Iterator[Block]:
    from standfast.report.plots import microcredit as plots

    yield Heading("Timings")
    text = (
        "Times on this machine without compiling (blue), and those of the slides (grey). The "
        "row-by-row time is a projected lower bound: the gradients of the 2,500 draws, without the "
        "costly warm-up, at the measured time of one gradient over all rows in this process."
    )
    yield _figure(result, "timings", plots.plot_timings, text, 2.6)


def _derivatives(result: Result) -> Table:
    methods = ("lrvb", "nuts", "advi")
    cells = {
        (method, row["hyperparameter"]): number(row["derivative"])
        + (f" ± {number(row['mcse'], 1)}" if row["mcse"] else "")
        for method in methods
        for row in _part(result, method)["prior"]
        if row["quantity"] == "tau"
    }
    lines: list[list[Text]] = [
        [Code(name), *(cells.get((method, name), "") for method in methods)]
        for name in result["priors"]
    ]
    caption = "The derivative of E[tau] in each hyperparameter, with its Monte Carlo error."
    return Table(("hyperparameter", *methods), lines, caption, whole=True)


def _step(path: list[Any]) -> str:
    valid = [row for row in path if not row["refused"]]
    last, checked = path[-1], next((row for row in valid if row["nuts"] is not None), valid[-1])
    nuts = "" if checked["nuts"] is None else f", and NUTS gives {fixed(checked['nuts'])}"
    refusal = f" The refit is refused: {last['refused']}" if last["refused"] else ""
    return (
        f"At lambda_12 = {last['value']:g}, linear response predicts E[tau] = "
        f"{fixed(last['predicted'])}, or {fixed(last['predicted'] / last['sd'])} of today's sd."
        f"{refusal} At {checked['value']:g} it predicts {fixed(checked['predicted'])}. There a VB "
        f"refit gives {fixed(checked['refit'])} with sd {fixed(checked['refit_sd'])}{nuts}."
    )
