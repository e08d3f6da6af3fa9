"""The audit: the posterior, whether to trust it, and what it depends on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from standfast import progress
from standfast.analyses.record import Analysis, record
from standfast.errors import InputError
from standfast.inference import methods
from standfast.inference.estimates import Estimates, check_level, check_threshold, estimate
from standfast.inference.result import Fit
from standfast.model.model import Model
from standfast.model.quantities import Of, Quantities, as_asked, select
from standfast.robustness.findings import Findings
from standfast.robustness.power import power_findings
from standfast.robustness.prior import check_hyper, prior_findings
from standfast.threads import one_blas_thread

if TYPE_CHECKING:
    from pandas import DataFrame

# A derivative can need more draws than a mean. The fit is repeated with these multiples of its
# draws, as long as its rung is one on which draws are cheap.
MORE_EFFORTS = (4, 16)
CHEAP_RUNGS = ("lrvb", "importance", "nested")

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Analysis):
    """`result` is the JSON object, and each of its lists is also a data frame here."""

    result: dict[str, Any]
    fit: Fit

    @property
    def trusted(self) -> bool:
        """Whether every reported number passed its check. If not, `reasons` says why."""
        return bool(self.result["trusted"])

    @property
    def reasons(self) -> list[str]:
        return list(self.result["reasons"])

    @property
    def method(self) -> str:
        return str(self.result["method"])

    def __getattr__(self, name: str) -> "DataFrame":
        """`posterior`, `prior`, `power`, `what_if`, `rows`, `overturn`, `skipped` and the like."""
        if name == "result" or not isinstance(self.result.get(name), list):
            raise AttributeError(f"An audit has no attribute {name!r}")
        return self.table(name)

    def inputs(self) -> tuple[Path, ...]:
        return self.fit.model.files


@one_blas_thread()
def audit(
    model: Model | Fit,
    of: Of = None,
    *,
    hyper: Names = None,
    method: str = "auto",
    draws: Any = None,
    level: float = 0.95,
    threshold: float = 0.0,
    check: bool = False,
    rows: bool = False,
    by: str | None = None,
    what_if: Names = None,
    seed: int = 1,
    effort: float = 1,
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """Fit a model, or take a fit, and find what the quantities `of` depend on.

    `hyper` adds data variables to the hyperparameters. `draws` takes CmdStan's CSV files or a
    cmdstanpy fit in place of a `method`, whose own options are `settings`. `check` confirms the
    largest derivatives by refits. `rows` and `by` ask which rows and groups matter, and `what_if`
    tries other priors. A conclusion is about the side of `threshold`.
    """
    subject, asked, hyper, changes = model, as_asked(of), _listed(hyper), _listed(what_if)
    model = subject.model if isinstance(subject, Fit) else subject
    if not isinstance(model, Model):
        raise InputError("audit takes a fit or a model, such as standfast.Model(program, data).")
    check_level(level)
    methods.check_settings(settings or {})
    check_threshold(threshold)
    given = isinstance(subject, Fit) or (draws is not None and draws != [])
    if given and (method != "auto" or settings):
        raise InputError("Existing draws are audited as they are, so give no method or setting.")
    quantities = select(model, subject.of if isinstance(subject, Fit) and not asked else of)
    _check_questions(model, hyper, by, changes)

    def fitted(more: float) -> Fit:
        total = effort if more == 1 else min(effort * more, methods.MAX_EFFORT)
        return methods.fit(model, method, seed, quantities, total, **(settings or {}))

    fit = subject if isinstance(subject, Fit) else _read(model, draws, seed) if given else fitted(1)
    estimates, findings = _priors(fit, quantities, level, hyper, check)
    for more in MORE_EFFORTS if method == "auto" and not given else ():
        noisy = not estimates.reasons and any(found.reasons for found in findings)
        if noisy and fit.method in CHEAP_RUNGS and (fit := fitted(more)).trusted:
            estimates, findings = _priors(fit, quantities, level, hyper, check)
    if len(estimates.fit.sample):
        # The search for a flip takes refits, so it runs unasked only where those are quick.
        if changes or check or (asked and estimates.fit.method in ("lrvb", "importance")):
            from standfast.robustness.flip import flip_findings

            findings.append(flip_findings(estimates, threshold, hyper))
        findings += _further(estimates, threshold, rows, by, changes)
    options = {
        "of": asked,
        "hyper": hyper,
        "method": estimates.fit.asked,
        "threshold": threshold,
        "check": check,
        "rows": rows,
        "by": by,
        "what_if": changes,
        "settings": dict(estimates.fit.settings),
        **({"effort": effort} if effort != 1 else {}),
    }
    return Audit(record(estimates, findings, options), estimates.fit)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _read(model: Model, draws: Any, seed: int) -> Fit:
    from standfast.inference.draws import from_draws

    return from_draws(model, draws, seed)


def _check_questions(model: Model, hyper: list[str], by: str | None, changes: list[str]) -> None:
    """Refuse a bad question before the fit, which may be long."""
    if hyper:
        check_hyper(model, hyper)
    if by is not None:
        from standfast.robustness.influence import check_by

        check_by(model, by)
    if changes:
        from standfast.robustness.what_if import check_changes

        check_changes(model, changes)


def _priors(
    fit: Fit, quantities: Quantities, level: float, hyper: list[str], check: bool
) -> tuple[Estimates, list[Findings]]:
    estimates = estimate(fit, quantities, level)
    if not len(fit.sample):
        return estimates, []
    with progress.step("Varying the priors"):
        return estimates, [
            prior_findings(estimates, hyper, check),
            power_findings(estimates, hyper),
        ]


def _further(
    estimates: Estimates, threshold: float, rows: bool, by: str | None, changes: list[str]
) -> list[Findings]:
    findings = []
    if changes:
        from standfast.robustness.what_if import what_if_findings

        findings.append(what_if_findings(estimates, changes))
    if rows or by is not None:
        from standfast.robustness.influence import row_findings

        findings.append(row_findings(estimates, rows, by, threshold))
    return findings
