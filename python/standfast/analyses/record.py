"""A posterior and its findings as the JSON object that everything is shown from."""

import platform
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from standfast import __version__, files
from standfast.inference.estimates import Estimates
from standfast.model.auxiliary import auxiliary_parameters
from standfast.model.model import Model
from standfast.report.evidence import evidence
from standfast.report.saved import FORMAT, plain_data, to_json
from standfast.robustness.findings import Findings

if TYPE_CHECKING:
    from pathlib import Path

    from pandas import DataFrame

# Every result has these lists, empty if they were not asked for.
TABLES = ("prior", "power", "what_if", "rows", "overturn")
# The libraries that can change a number, if the run used them.
LIBRARIES = ("stanli", "numpy", "scipy", "cmdstanpy", "autograd")


def record(
    estimates: Estimates,
    findings: Iterable[Findings] = (),
    options: Mapping[str, Any] | None = None,
    kind: str = "audit",
) -> dict[str, Any]:
    """Return the result as plain Python values, with None for a number that does not exist."""
    fit = estimates.fit
    tables: dict[str, list[dict[str, Any]]] = {name: [] for name in TABLES}
    reasons, skipped = list(estimates.reasons), []
    diagnostics = {**fit.diagnostics, **evidence(estimates)}
    if auxiliary := auxiliary_parameters(fit.model.code):
        diagnostics["auxiliary"] = auxiliary
    for found in findings:
        for name, rows in found.tables.items():
            tables.setdefault(name, []).extend(rows)
        reasons += found.reasons
        skipped += [row for row in found.skipped if row not in skipped]
        notes = [*diagnostics.get("notes", ()), *found.diagnostics.get("notes", ())]
        diagnostics |= found.diagnostics | ({"notes": list(dict.fromkeys(notes))} if notes else {})
    result = {
        "format": FORMAT,
        "kind": kind,
        "method": fit.method,
        "engine": fit.engine,
        "trusted": not reasons,
        "reasons": list(dict.fromkeys(reasons)),
        "seconds": fit.seconds,
        "posterior": estimates.rows(),
        **tables,
        "skipped": skipped,
        "diagnostics": diagnostics,
        "run": describe_run(fit.model, fit.seed, {"level": estimates.level, **(options or {})}),
    }
    plain = dict(plain_data(result))
    if fit.method == "draws":
        # The CmdStan on this machine need not be the one that made them.
        plain["run"]["versions"].pop("cmdstan", None)
    return plain


def describe_run(
    model: Model | None, seed: int | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return what it takes to repeat a run. It holds hashes of the data, and no data."""
    versions = {"standfast": __version__, "python": platform.python_version()}
    versions |= {
        n: getattr(sys.modules[n], "__version__", "") for n in LIBRARIES if n in sys.modules
    }
    if "cmdstanpy" in versions or (model is not None and model.engine.name == "cmdstan"):
        from standfast.toolchain.cmdstan import existing_cmdstan

        cmdstan = existing_cmdstan()
        versions["cmdstan"] = cmdstan.release if cmdstan else ""
    run: dict[str, Any] = {
        "options": dict(options),
        "seed": seed,
        "versions": {n: v for n, v in versions.items() if v},
    }
    if model is None:
        return run
    source = model.source
    run |= {"program": source.text, "program_name": source.name, "hashes": model.hashes}
    return run | ({"places": source.places} if len({f for f, _ in source.places}) > 1 else {})


class Analysis:
    """A result that shows itself, saves itself, and gives each of its lists as a data frame."""

    result: dict[str, Any]

    def table(self, name: str) -> "DataFrame":
        """Return one list of the JSON, with NaN for what does not exist."""
        from pandas import DataFrame

        rows = [
            {k: float("nan") if v is None else v for k, v in r.items()} for r in self.result[name]
        ]
        frame = DataFrame(rows)
        frame.attrs = {
            key: self.result[key] for key in ("trusted", "reasons") if key in self.result
        }
        return frame

    def inputs(self) -> tuple["Path", ...]:
        """The files that were read, which no output may replace."""
        return ()

    def to_json(self) -> str:
        return to_json(self.result)

    def save(self, path: files.PathLike) -> None:
        """Write the JSON, which `standfast report` can render later."""
        files.check_output(path, self.inputs())
        files.write_text(path, self.to_json())

    def report(self, path: files.PathLike) -> "Path":
        """Write a report as .html, .pdf or .qmd."""
        from standfast.report.quarto import render

        files.check_output(path, self.inputs())
        return render(self.result, path)

    def __repr__(self) -> str:
        from standfast.report.terminal import text

        return text(self.result)

    def _repr_html_(self) -> str:
        from standfast.report.notebook import to_html

        return to_html(self.result)
