"""What a multi-site experiment says: the pooled effect, each site, and the priors."""

from collections.abc import Iterator

from standfast.report.blocks import (
    Block,
    Code,
    Figure,
    Formula,
    Heading,
    Paragraph,
    Result,
    Row,
    Table,
    Text,
    joined,
    sentence,
)
from standfast.report.facts import option, posterior_of, spread
from standfast.report.sections import trials_data, verdict
from standfast.report.words import count, exists, listed, measured, number, percent, shortened

# Characters of the forest plot in a terminal, which has to fit beside three columns.
FOREST_WIDTH = 17
# The sites are the result, so up to this many are shown even if the terminal must scroll.
MOST_SITES = 30
MODEL = (
    r"\hat\tau_k \sim \mathrm{normal}(\tau_k, \mathrm{se}_k), \qquad "
    r"\tau_k \sim \mathrm{normal}(\tau, \mathrm{spread})"
)


def brief(result: Result) -> Iterator[Block]:
    yield from _opening(result)
    if result["sites"]:
        yield _sites_table(result, drawn=True)
    yield Paragraph(_priors(result), quiet=True)


def full(result: Result) -> Iterator[Block]:
    from standfast.report.plots import forest

    yield from _opening(result)
    if result["sites"]:
        yield Heading("Each site")
        yield Figure(
            "forest",
            "Before pooling, a site's effect is its treated mean less its control mean. Pooling "
            "draws it towards the other sites, and further the less precise it is. The grey band "
            "is the interval of the pooled effect.",
            lambda figure: forest.plot_forest(result, ax=figure.subplots()),
            forest.forest_height(result),
        )
        yield _sites_table(result, drawn=False)
    yield Heading("The model")
    yield Paragraph(
        "Each site's estimate is normal around its true effect, and the true effects are normal "
        "around the pooled effect. Each site has its own baseline, and each arm its own variance."
    )
    yield Formula(MODEL)
    yield Paragraph(_priors(result))
    if borrowed := [row["site"] for row in result["sites"] if row["borrowed"]]:
        yield Paragraph(
            sentence(
                "An arm that is small, or in which nothing varies, borrows part of its variance "
                "from the other arms. That applies in {}.",
                listed(borrowed),
            )
        )


def _opening(result: Result) -> Iterator[Block]:
    answer: list[Block] = [Paragraph(text) for text in _answers(result)]
    trust = verdict.trust(result)
    yield from (*answer, trust) if result["trusted"] else (trust, *answer)
    yield from trials_data.remarks(result)
    if prior := verdict.prior_sentence(result):
        yield Paragraph(prior)


def _answers(result: Result) -> Iterator[Text]:
    rows, data = posterior_of(result), result["data"]
    if not result["sites"]:
        return
    tau, between, new = rows["tau"], rows["spread"], rows["new_site"]
    outcome, level = data["columns"].get("outcome"), percent(option(result, "level"), 4)
    probability = min(max(result["probability"], 0.001), 0.999)
    yield sentence(
        "Over {} and {}, the pooled effect {}{} is {} ({} interval {}). The probability that it "
        "is above {} is {}{}.",
        count(data["sites"], "site"),
        count(data["people"], "person", "people"),
        Code("tau"),
        sentence(" on {}", Code(outcome)) if outcome else "",
        _centre(tau),
        level,
        _interval(tau),
        number(option(result, "threshold"), 6),
        {0.001: "under ", 0.999: "over "}.get(probability, ""),
        percent(round(probability, 2 if 0.01 < probability < 0.99 else 3)),
    )
    yield sentence(
        "The sites' true effects differ by an sd, {}, of {} ({}). At a new site, expect {} ({}).",
        Code("spread"),
        _centre(between),
        _interval(between),
        _centre(new),
        _interval(new),
    )


def _middle(row: Row) -> float:
    return float(row["mean"] if exists(row["mean"]) else row["median"])


def _centre(row: Row) -> str:
    return measured(_middle(row), spread(row))


def _interval(row: Row) -> str:
    return " to ".join(measured(row[end], spread(row)) for end in ("lower", "upper"))


def _priors(result: Result) -> Text:
    priors = result["priors"]
    mean, sd, scale = (number(priors[name]) for name in ("tau_mean", "tau_sd", "spread_scale"))
    defaults = [
        Code("--" + name.replace("_", "-"))
        for name in ("tau_mean", "tau_sd", "spread_scale")
        if name not in priors["given"]
    ]
    stated = sentence(
        "Priors: {} and {}.",
        Code(f"tau ~ normal({mean}, {sd})"),
        Code(f"spread ~ half-normal({scale})"),
    )
    remark = sentence("The weak defaults scale with the data; set them with {}.", listed(defaults))
    return joined([stated, remark if defaults else ""])


def _sites_table(result: Result, drawn: bool) -> Table:
    sites, tau = result["sites"], _middle(posterior_of(result)["tau"])
    if drawn and len(sites) > MOST_SITES:
        # Only the first few are shown, so those are the furthest from the pooled effect.
        sites = sorted(sites, key=lambda row: -abs(_middle(row) - tau))
    ends = [row[end] for row in sites for end in ("lower", "upper")]
    marks = (min(*ends, option(result, "threshold")), max(*ends, option(result, "threshold")))

    def cells(row: Row) -> list[Text]:
        before = f"{measured(row['effect'], row['se'])} ± {measured(row['se'], row['se'])}"
        after = f"{_centre(row)} ± {measured(spread(row), spread(row))}"
        people = f"{row['n_control'] + row['n_treated']:,}"
        if drawn:
            bar = _bar(row, *marks, option(result, "threshold"))
            return [shortened(row["site"], 20), people, before, after, Code(bar)]
        return [row["site"], people, before, after, _interval(row)]

    return Table(
        ("site", "people", "before pooling", "after pooling", "interval"),
        [cells(row) for row in sites],
        "Each site's effect on its own with its standard error, and after pooling with its "
        "posterior sd and interval.",
        align="lrrrl" if drawn else "",
        whole=not drawn or len(sites) <= MOST_SITES,
    )


def _bar(row: Row, left: float, right: float, threshold: float) -> str:
    """Return a site's interval as a line of text, on a scale that all sites share."""
    lower, centre, upper, zero = (
        round((FOREST_WIDTH - 1) * (value - left) / (right - left))
        for value in (row["lower"], _middle(row), row["upper"], threshold)
    )
    marks = ["─" if lower <= i <= upper else "·" for i in range(FOREST_WIDTH)]
    marks[zero] = "┼" if lower <= zero <= upper else "│"
    marks[min(max(centre, lower), upper)] = "●"
    return "".join(marks)
