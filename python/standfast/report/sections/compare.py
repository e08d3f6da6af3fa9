"""Several methods on one posterior, each set against NUTS."""

from collections import Counter
from collections.abc import Iterator

from standfast.report.agreement import TOLERANCE, comparable, gaps, name_of, reference, worst
from standfast.report.blocks import (
    Block,
    Bullets,
    Callout,
    Code,
    Figure,
    Heading,
    Paragraph,
    Result,
    Row,
    Strong,
    Table,
    Text,
    joined,
    sentence,
)
from standfast.report.facts import has_numbers, method_title, option, posterior_of, spread
from standfast.report.words import (
    duration,
    exists,
    fixed,
    listed,
    measured,
    number,
    percent,
    shortened,
)


def brief(result: Result) -> Iterator[Block]:
    yield from _verdict(result)
    yield _table(result, _leading(result))
    sharing: dict[str, list[Text]] = {}
    for method in result["methods"]:
        if reasons := method["reasons"]:
            # The first sentence has the cause, except in a failure, which ends in CmdStan's words.
            cause = reasons[0].partition(". ")[0] if has_numbers(method) else reasons[0]
            sharing.setdefault(cause.rstrip("."), []).append(_title(method))
    for cause, names in sharing.items():
        yield Paragraph(sentence("{}: {}.", listed(names, 8), cause), quiet=True)


def full(result: Result) -> Iterator[Block]:
    yield from _verdict(result)
    yield Heading("The methods side by side")
    yield _table(result)
    yield from _figures(result)
    if doubtful := [method for method in result["methods"] if not method["trusted"]]:
        yield Heading("Why some are not trusted")
        for method in doubtful:
            yield Heading(_title(method), 2)
            yield Bullets(method["reasons"])
    if any(map(has_numbers, result["methods"])):
        yield Heading("Every quantity")
        yield _estimates(result)


def _verdict(result: Result) -> Iterator[Block]:
    nuts, worsts = reference(result), _worsts(result)
    if nuts is None:
        yield Callout("warning", "No reference", "There is no NUTS run to measure errors against.")
    elif not nuts["trusted"]:
        words = "NUTS failed its own checks, so the errors measured against it may be its own."
        yield Callout("bad", "Not trusted", words)
    far = [name for name, pair in worsts.items() if _distance(pair) > TOLERANCE]
    # A method cannot be said to agree on a quantity to which it gives no mean or sd.
    compared = Counter(row["method"] for row in gaps(result))
    expected = len(comparable(nuts)) if nuts else 0
    close = [name for name in worsts if name not in far]
    near = [method_title(name) for name in close if compared[name] == expected]
    parts: list[Text] = []
    if near:
        parts.append(
            sentence(
                "{} {} with NUTS: every mean within {} sd, and every sd within {}.",
                listed(near, 8),
                "agrees" if len(near) == 1 else "agree",
                number(TOLERANCE),
                percent(TOLERANCE),
            )
        )
    if far:
        differs = "differs" if len(far) == 1 else "differ"
        names = listed([method_title(name) for name in far], 8)
        parts.append(sentence("{} {} from {}.", names, differs, "it" if near else "NUTS"))
        parts.append(_furthest(max((worsts[name] for name in far), key=_distance)))
    if partial := [method_title(name) for name in close if compared[name] < expected]:
        parts.append(sentence("{} left out a mean or an sd that NUTS gives.", listed(partial, 8)))
    if failed := [_title(method) for method in result["methods"] if not has_numbers(method)]:
        parts.append(sentence("{} gave no numbers.", listed(failed, 8)))
    if parts:
        yield Paragraph(joined(parts))


def _furthest(pair: tuple[Row, Row]) -> Text:
    mean, sd = pair
    name = method_title(mean["method"])
    if abs(mean["mean_error"]) >= abs(sd["sd_ratio"] - 1):
        error = number(abs(mean["mean_error"]), 2)
        words = "Furthest is {}, whose mean of {} is off by {} sd."
        return sentence(words, name, Code(mean["quantity"]), error)
    words = "Furthest is {}, whose sd of {} is {} of NUTS's."
    return sentence(words, name, Code(sd["quantity"]), percent(sd["sd_ratio"], 2))


def _table(result: Result, quantity: str | None = None) -> Table:
    """Return a row for each method, with its mean and sd of `quantity` if one is given."""
    worsts = _worsts(result)
    rows = []
    for method in result["methods"]:
        verdict: Text = "trusted" if method["trusted"] else Strong("NOT TRUSTED")
        errors = ["", ""]
        if pair := worsts.get(name_of(method)):
            errors = [f"{fixed(abs(pair[0]['mean_error']))} sd", f"{pair[1]['sd_ratio']:,.0%}"]
        verdict = verdict if has_numbers(method) else Strong("FAILED")
        time = duration(method.get("seconds") or None)
        own = [_estimate(posterior_of(method).get(quantity))] if quantity else []
        rows.append([_title(method), verdict, time, *errors, *own])
    last = [f"{shortened(quantity, 14)} (sd)"] if quantity else []
    return Table(
        ("method", "verdict", "time", "worst mean", "worst sd", *last),
        rows,
        "Each verdict comes from the method's own checks, without a look at NUTS. The worst mean "
        "is the largest error over all quantities, in NUTS's sds. The worst sd is a share of "
        "NUTS's, so 100% is exact.",
        align="llrrr" + "r" * len(last),
        whole=True,
    )


def _estimates(result: Result) -> Table:
    found = {_title(each): posterior_of(each) for each in result["methods"] if has_numbers(each)}
    names = _quantities(result)
    return Table(
        ("quantity", *found),
        [[Code(name), *(_estimate(rows.get(name)) for rows in found.values())] for name in names],
        "The mean and (sd) by each method, starting with the quantities on which they differ most.",
    )


def _figures(result: Result) -> Iterator[Block]:
    from standfast.report.plots import methods

    name = _leading(result)
    rows = (posterior_of(method).get(name or "", {}) for method in result["methods"])
    if name and (drawn := sum(exists(row.get("median")) for row in rows)):
        yield Figure(
            "intervals",
            sentence(
                "Each method's median and {} interval for {}. A shorter line than NUTS's is a "
                "method that is too sure of itself.",
                percent(option(result, "level")),
                Code(name),
            ),
            lambda figure: methods.plot_intervals(result, name, ax=figure.subplots()),
            methods.strips_height(drawn),
        )
    if not (compared := len(_worsts(result))):
        return
    yield Figure(
        "means",
        "Errors in the means. Each dot is a quantity, and one inside the grey band is within "
        f"{number(TOLERANCE)} sd of NUTS, which has some Monte Carlo error of its own.",
        lambda figure: methods.plot_means(result, ax=figure.subplots()),
        methods.strips_height(compared),
    )
    yield Figure(
        "sds",
        "Errors in the sds. Each dot is a quantity, and one to the left of the grey band has an "
        "interval that is too narrow.",
        lambda figure: methods.plot_sds(result, ax=figure.subplots()),
        methods.strips_height(compared),
    )


def _worsts(result: Result) -> dict[str, tuple[Row, Row]]:
    by_method: dict[str, list] = {}
    for row in gaps(result):
        by_method.setdefault(row["method"], []).append(row)
    return {name: worst(rows) for name, rows in by_method.items()}


def _distance(pair: tuple[Row, Row]) -> float:
    return float(max(abs(pair[0]["mean_error"]), abs(pair[1]["sd_ratio"] - 1)))


def _quantities(result: Result) -> list[str]:
    """Return every quantity, starting with those on which the methods differ most."""
    ranked = sorted(gaps(result), key=lambda row: -_distance((row, row)))
    every = (row for method in result["methods"] for row in method.get("posterior", ()))
    return list(dict.fromkeys(row["quantity"] for row in (*ranked, *every)))


def _leading(result: Result) -> str | None:
    return next(iter(_quantities(result)), None)


def _estimate(row: Row | None) -> str:
    if row is None or (scale := spread(row)) is None:
        return ""
    return f"{measured(row['mean'], scale)} ({measured(row['sd'], scale)})"


def _title(method: Result) -> str:
    return method_title(name_of(method))
