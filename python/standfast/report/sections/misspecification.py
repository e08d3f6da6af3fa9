"""The misspecification study: each claim of the paper beside what was measured."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

from standfast.report.blocks import (
    Block,
    Callout,
    Code,
    Figure,
    Formula,
    Heading,
    Paragraph,
    Result,
    Row,
    Strong,
    Table,
    Text,
    sentence,
)
from standfast.report.words import count, exists, fixed, measured, number

MODELS = {"bnn": "Network", "blm": "Linear model"}
# The size of the paper's pictures, at which the tables compare the methods.
SHOWN_SIZE = 100
METRICS = {
    "wiggle": "wiggle",
    "hypercompression": "hypercompression",
    "log_risk": "log-risk",
    "square_risk": "square-risk",
    "mean_square_risk": "risk of the mean",
    "concentration": "concentration",
    "l2_distance": "squared distance",
}
NETWORK = (("bnn", "nuts"), ("bnn", "advi"), ("bnn", "fullrank"))
LINEAR = (("blm", "exact"), ("blm", "vb"), ("blm", "vb-diagonal"))
OTHERS = (("blm", "exact"), ("bnn", "laplace"), ("bnn", "mle"))
REPAIR = (("blm", "exact"), ("blm", "safebayes"))
RISKS = ("log_risk", "square_risk")
# Numbered as in the paper: a name, a title, the panels, and the metrics (none for a picture).
FIGURES = (
    ("1-network-fits", "The network's fits", NETWORK, ()),
    ("2-network-risks", "The network's risks", NETWORK, RISKS),
    (
        "3-network-hypercompression",
        "The network's hypercompression",
        NETWORK,
        ("hypercompression",),
    ),
    ("4-network-concentration", "The network's concentration", NETWORK, ("concentration",)),
    ("5-other-fits", "The linear model, Laplace and maximum likelihood", OTHERS, ()),
    ("6-linear-risks", "The linear model's risks", LINEAR, RISKS),
    ("7-linear-concentration", "The linear model's concentration", LINEAR, ("concentration",)),
    (
        "8-linear-hypercompression",
        "The linear model's hypercompression",
        LINEAR,
        ("hypercompression",),
    ),
    ("9-linear-distance", "Distance from the best parameters", LINEAR, ("l2_distance",)),
    (
        "10-safebayes",
        "SafeBayes, which the paper leaves out",
        REPAIR,
        ("mean_square_risk", "learning_rate"),
    ),
)


def brief(result: Result) -> Iterator[Block]:
    yield Paragraph(_overview(result))
    yield from _failures(result)
    yield _methods_table(result, "heteroskedastic")
    if judged := [claim for claim in result["claims"] if claim["evidence"]]:
        rows = [(MODELS[c["model"]], c["claim"], _verdict(c)) for c in judged]
        yield Table(("Model", "Claim", "Verdict"), rows, align="lll", whole=True)
    if not all(row["converged"] or row["failed"] for row in result["results"]):
        yield Paragraph("* Uses fits that did not converge. Each row says why.", quiet=True)


def full(result: Result) -> Iterator[Block]:
    yield Heading("The claims")
    yield Paragraph(
        "This reruns the experiments of Zhang and Nalisnick, “On the inconsistency of Bayesian "
        "inference for misspecified neural networks”. " + _overview(result)
    )
    yield from _failures(result)
    yield Paragraph(
        "At each size the seeds give a 95% interval for a metric's mean. A claim holds if each "
        "interval is inside its range, and does not hold if one is outside, after allowing for "
        "the number of sizes. The size shown is the one that decides. The noise is "
        "heteroskedastic unless the claim says otherwise. A star marks a verdict that uses fits "
        "that did not converge."
    )
    for model, title in MODELS.items():
        if claims := [c for c in result["claims"] if c["model"] == model and c["evidence"]]:
            yield Heading(title, 2)
            rows = [(f"{c['claim']} ({c['source']})", _verdict(c), _measured(c)) for c in claims]
            yield Table(("Claim", "Verdict", "Measured"), rows, align="lll", whole=True)
    if untested := sum(not claim["evidence"] for claim in result["claims"]):
        yield Paragraph(f"{count(untested, 'claim')} would need fits that were not run.", True)
    yield from _figures(result)
    yield Heading("The methods side by side")
    yield from (_methods_table(result, noise) for noise in ("heteroskedastic", "homoskedastic"))
    yield from _unconverged(result)
    yield from _definitions()


def _overview(result: Result) -> str:
    rows, verdicts = result["results"], Counter(c["verdict"] for c in result["claims"])
    unconverged = sum(not (row["converged"] or row["failed"]) for row in rows)
    return (
        f"{count(len(rows), 'fit')}, of which {unconverged:,} did not converge. Claims that hold: "
        f"{verdicts['holds']}. That do not hold: {verdicts['does not hold']}. Too noisy to say: "
        f"{verdicts['too noisy to say']}."
    )


def _failures(result: Result) -> Iterator[Block]:
    if failed := [row for row in result["results"] if row["failed"]]:
        causes = Counter((row["model"], row["method"], row["reason"]) for row in failed)
        items = [
            f"{model} {method}, {count(times, 'fit')}: {cause}"
            for (model, method, cause), times in causes.most_common(5)
        ]
        advice = "The same command tries them again."
        yield Callout("bad", f"{count(len(failed), 'fit')} failed", advice, items)


def _verdict(claim: Row) -> Text:
    words = claim["verdict"] + ("*" if claim["not_converged"] else "")
    return Strong(words) if claim["verdict"] == "does not hold" else words


def _measured(claim: Row) -> str:
    """Quote the size whose verdict is the claim's, and among those the one nearest to a limit."""
    limits = [limit for limit in (claim["low"], claim["high"]) if exists(limit)]
    entry = min(
        (entry for entry in claim["evidence"] if entry["verdict"] == claim["verdict"]),
        key=lambda entry: min(abs((entry["mean"] or 0) - limit) for limit in limits),
    )
    value = measured(entry["mean"], entry["se"])
    if entry["se"]:
        value += f" ± {number(entry['se'], 2)}"
    sides = (("above", claim["low"]), ("below", claim["high"]))
    needs = " and ".join(f"{side} {number(limit)}" for side, limit in sides if exists(limit))
    name = ("difference in " if claim["difference"] else "") + METRICS[claim["metric"]]
    name = f"geometric mean {name}" if claim["geometric"] else name
    return f"{name} {value} at n = {entry['n']:,} ({count(entry['seeds'], 'seed')}); needs {needs}"


def _methods_table(result: Result, noise: str) -> Table:
    size = min({row["n"] for row in result["results"]}, key=lambda n: abs(n - SHOWN_SIZE))
    groups = defaultdict(list)
    for row in result["results"]:
        if (row["noise"], row["n"]) == (noise, size) and not row["failed"]:
            groups[row["model"], row["method"]].append(row)
    rows = [
        (
            Code(f"{model} {method}{'' if all(fit['converged'] for fit in fits) else '*'}"),
            str(len(fits)),
            _mean(fits, "hypercompression", partial(fixed, signed=True)),
            _mean(fits, "square_risk", number),
            _mean(fits, "concentration", number),
            _mean(fits, "wiggle", partial(number, digits=2)),
        )
        for (model, method), fits in groups.items()
    ]
    columns = (
        f"n = {size:,}, {noise[:-9]}.",
        "Seeds",
        "Hypercomp.",
        "Square-risk",
        "Concentr.",
        "Wiggle",
    )
    caption = f"Means over seeds under {noise} noise. A star: not every fit converged."
    return Table(columns, rows, caption, whole=True)


def _mean(rows: Sequence[Row], metric: str, shown: Callable[[float | None], str]) -> str:
    values = [row[metric] for row in rows]
    return shown(fmean(values) if all(map(exists, values)) else None)


def _figures(result: Result) -> Iterator[Block]:
    from standfast.report.plots import misspecification as plots

    yield Heading("The figures")
    run = {(row["model"], row["method"]) for row in result["results"] if not row["failed"]}
    for name, title, wanted, metrics in FIGURES:
        source = run if metrics else {(fit["model"], fit["method"]) for fit in result["fits"]}
        panels = [panel for panel in wanted if panel in source]
        if not panels or (wanted is REPAIR and REPAIR[-1] not in panels):
            continue
        if metrics:
            draw = partial(plots.plot_metrics, result, panels, metrics)
            reading = (
                "Means over seeds, with a band of one sd. A dashed line is the best single "
                "model's value, and a cross marks a size at which some fit did not converge."
            )
        else:
            draw = partial(plots.plot_fits, result, panels)
            reading = "The predictive mean and 95% interval, on one heteroskedastic data set."
        height = 0.6 + 1.9 * len(metrics) if metrics else 0.5 + 1.5 * len(panels)
        origin = "" if wanted is REPAIR else f" (the paper's Figure {name.split('-')[0]})"
        caption = sentence("{} {}", Strong(f"{title}{origin}."), reading)
        yield Figure(f"misspecification-{name}", caption, draw, height)


def _unconverged(result: Result) -> Iterator[Block]:
    groups = defaultdict(list)
    for row in result["results"]:
        if not (row["converged"] or row["failed"]):
            groups[row["model"], row["method"]].append(row["reason"])
    if groups:
        yield Heading("Fits that did not converge")
        rows = [(Code(" ".join(key)), str(len(found)), found[0]) for key, found in groups.items()]
        yield Table(("Method", "Fits", "The first one's reason"), rows, align="lrl", whole=True)


def _definitions() -> Iterator[Block]:
    yield Heading("What is measured")
    yield Paragraph(
        "The outcome has mean 0 and variance 0.025 whatever the input. Under heteroskedastic "
        "noise half of the rows are exactly (0, 0), so a model with one noise variance is wrong. "
        "Both models take 101 Fourier features of x. Each metric is a mean over 1,000 new rows, "
        "and E is over the fit."
    )
    yield Formula(r"\text{log-risk} = -\log E[p_\theta(y \mid x)]")
    yield Formula(r"\text{square-risk} = E[(y - f_\theta(x))^2]")
    yield Formula(r"\text{concentration} = E[-\log p_\theta(y \mid x)] - \text{log-risk}")
    yield Paragraph(
        "Hypercompression is the log-risk less that of the best single model, a normal with mean "
        "0 and variance 0.025. Below 0, the mixture predicts better than any of its members can. "
        "Wiggle is the root mean square of the mean function, in sds of the outcome."
    )
