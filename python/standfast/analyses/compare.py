"""Several methods on one posterior, each with its verdict and its errors against NUTS."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from standfast import progress
from standfast.analyses.record import Analysis, describe_run, record
from standfast.errors import InputError, StandfastError, ToolchainError
from standfast.inference import methods as inference
from standfast.inference.cmdstan_settings import KINDS, checked
from standfast.inference.estimates import check_level, estimate
from standfast.inference.result import Fit
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.quantities import Of, Quantities, as_asked, select
from standfast.report.agreement import REFERENCE, gaps, worst
from standfast.report.saved import FORMAT, plain_data

if TYPE_CHECKING:
    from pandas import DataFrame

DEFAULT_METHODS = ("nuts", "lrvb", "advi", "fullrank", "laplace", "pathfinder")
# A reference that diverges is run again with shorter steps, which cure most mild cases.
CAREFUL = {"adapt_delta": 0.99}
# Past this share of divergent transitions, they would not.
MILD_DIVERGENCE = 0.01

Settings = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Analysis):
    """`result` is the JSON object, and `fits` has each method's `Fit` by its name."""

    result: dict[str, Any]
    fits: dict[str, Fit]

    @property
    def methods(self) -> "DataFrame":
        """A row for each method: its verdict, its time, and its worst errors against NUTS."""
        from pandas import DataFrame

        rows = [
            {"method": each["asked"]}
            | {key: each[key] for key in ("trusted", "seconds", "reasons")}
            | each["diagnostics"].get("against_nuts", {})
            for each in self.result["methods"]
        ]
        columns = ["method", "trusted", "seconds", "mean_error", "sd_ratio", "reasons"]
        return DataFrame(rows, columns=columns)

    @property
    def posterior(self) -> "DataFrame":
        """A row for each method and quantity, with `mean_error` in NUTS's sds and `sd_ratio`."""
        from pandas import DataFrame

        errors = {(row["method"], row["quantity"]): row for row in gaps(self.result)}
        rows = [
            {"method": each["asked"], **row, "mean_error": None, "sd_ratio": None}
            | errors.get((each["asked"], row["quantity"]), {})
            for each in self.result["methods"]
            for row in each["posterior"]
        ]
        frame = DataFrame(rows)
        return frame.astype(dict.fromkeys(frame.columns[2:], float))

    def inputs(self) -> tuple[Path, ...]:
        return self.fits[REFERENCE].model.files


def compare(
    model: Model,
    of: Of = None,
    *,
    methods: str | Sequence[str] | None = None,
    level: float = 0.95,
    seed: int = 1,
    settings: Settings | None = None,
) -> Comparison:
    """Fit a model by several methods. NUTS is always among them, as the reference.

    `settings` has each method's own, as in ``{"advi": {"iter": 20000}}``. A method that fails is
    reported with its cause, and the others stand.
    """
    if not isinstance(model, Model):
        raise InputError("compare takes a model, such as standfast.Model(program, data).")
    asked = [methods] if isinstance(methods, str) else methods or DEFAULT_METHODS
    names, settings = list(dict.fromkeys([REFERENCE, *asked])), settings or {}
    _check(names, settings)
    check_level(level)
    quantities = select(model, of)
    fits = _fit_all(model, names, quantities, seed, settings)
    entries: list[dict[str, Any]] = [
        record(estimate(fits[name], quantities, level)) | {"asked": name} for name in names
    ]
    errors = gaps({"methods": entries})
    for entry in entries:
        # The program and the hashes stand once, at the top.
        used = dict(fits[entry["asked"]].settings)
        entry["run"] = {"options": plain_data({"level": level, "settings": used}), "seed": seed}
        if own := [row for row in errors if row["method"] == entry["asked"]]:
            mean, sd = worst(own)
            found = {"mean_error": mean["mean_error"], "sd_ratio": sd["sd_ratio"]}
            entry["diagnostics"]["against_nuts"] = found
    options = {"of": as_asked(of), "methods": names, "level": level, "settings": settings}
    run = plain_data(describe_run(model, seed, options))
    return Comparison({"format": FORMAT, "kind": "compare", "methods": entries, "run": run}, fits)


def _check(names: list[str], settings: Settings) -> None:
    """Refuse a bad name or setting before the first fit."""
    for name in names:
        inference.check_method(name)
    for name, own in settings.items():
        if name not in names or not isinstance(own, Mapping):
            raise InputError(
                f'There are settings for "{name}", but the methods are {", ".join(names)}.\n'
                'Write --set advi.iter=20000, or in Python {"advi": {"iter": 20000}}.'
            )
        inference.check_settings(own)
        if name in KINDS:
            checked(name, own)


def _fit_all(
    model: Model, names: list[str], quantities: Quantities, seed: int, settings: Settings
) -> dict[str, Fit]:
    """Fit one method at a time, so that their times can be compared."""
    fits: dict[str, Fit] = {}
    no_cmdstan: ToolchainError | None = None
    with progress.step("Comparing methods", total=len(names)) as advance:
        # Methods in this process come first: they check their own settings, and are quick.
        for name in sorted(names, key=KINDS.__contains__):
            try:
                if no_cmdstan and name in KINDS:
                    raise no_cmdstan
                fits[name] = _fit(model, name, quantities, seed, settings.get(name, {}))
            except StandfastError as error:
                # With no settings to blame, it is the method that cannot take this program.
                if isinstance(error, InputError) and (name == REFERENCE or settings.get(name)):
                    raise
                no_cmdstan = error if isinstance(error, ToolchainError) else no_cmdstan
                engine = "cmdstan" if name in KINDS else model.engine.name
                nothing, reasons = Sample.empty(model.size), (str(error),)
                fits[name] = Fit(model, name, engine, nothing, reasons, seed=seed, asked=name)
            advance(1)
    if no_cmdstan and not any(len(fit.sample) for fit in fits.values()):
        raise no_cmdstan
    return {name: fits[name] for name in names}


def _fit(
    model: Model, name: str, quantities: Quantities, seed: int, settings: Mapping[str, Any]
) -> Fit:
    fit = inference.fit(model, name, seed, quantities, **settings)
    mild = 0 < fit.diagnostics.get("divergences", 0) <= MILD_DIVERGENCE * len(fit.sample)
    if name == REFERENCE and mild and not CAREFUL.keys() & settings.keys():
        return _fit(model, name, quantities, seed, {**settings, **CAREFUL})
    return fit
