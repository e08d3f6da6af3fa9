"""What a method is asked, and what it returns."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

from standfast.arrays import Matrix
from standfast.inference.response import Response
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.model.quantities import Of, Quantities

if TYPE_CHECKING:
    from pandas import DataFrame

NOTEBOOK_ROWS = 20


@dataclass(frozen=True)
class Check:
    """A verdict. Each reason is a sentence on why not to trust; none means that it passed."""

    reasons: tuple[str, ...] = ()
    diagnostics: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """`quantities` must come out accurate. `effort` multiplies the draws. `start` is a near fit."""

    seed: int
    quantities: Quantities
    effort: float = 1
    start: "Fit | None" = None
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A posterior as weighted draws, with the verdict on them.

    `method` is the rung or method that answered, and `asked` the one that was asked for, with
    the quantities `of`. If there is no posterior to draw from, `sample` is empty.
    """

    model: Model
    method: str
    engine: str
    sample: Sample
    reasons: tuple[str, ...] = ()
    seconds: float = 0.0
    seed: int = 1
    diagnostics: dict[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    response: Response | None = None
    sampler_stats: dict[str, Matrix] = field(default_factory=dict)
    asked: str = "auto"
    of: Quantities | None = None

    @property
    def trusted(self) -> bool:
        """Whether every check passed. If not, `reasons` says why."""
        return not self.reasons

    def summary(self, of: Of = None, level: float = 0.95) -> "DataFrame":
        """Return a row for each quantity: mean, sd, mcse, median, lower and upper.

        `attrs` says whether these numbers are `trusted`, with any `reasons`. They may not be
        where the fit is, as for a quantity without a mean, and then there is a warning too.
        """
        from pandas import DataFrame

        from standfast.inference.estimates import estimate

        found = estimate(self, of, level)
        if self.trusted and found.reasons:
            warnings.warn(f"This summary is not trusted. {' '.join(found.reasons)}", stacklevel=2)
        frame = DataFrame(found.rows()).set_index("quantity", drop=False)
        frame.attrs = {"trusted": not found.reasons, "reasons": list(found.reasons)}
        return frame

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        """Return the draws as ArviZ holds them, with each row's log-likelihood if asked."""
        from standfast.inference.export import to_arviz

        return to_arviz(self, log_likelihood)

    def __repr__(self) -> str:
        verdict = "trusted" if self.trusted else "NOT TRUSTED: " + " ".join(self.reasons)
        return f"<Fit of {self.model.source.name} by {self.method}, {verdict}>"

    def _repr_html_(self) -> str:
        with warnings.catch_warnings(action="ignore"):
            table = self.summary()
        reasons = table.attrs["reasons"]
        verdict = "NOT TRUSTED: " + " ".join(reasons) if reasons else "Trusted."
        rows = table.to_html(index=False, max_rows=NOTEBOOK_ROWS)
        # The classes stop MathJax from reading a `$` in a name.
        heading = escape(f"{self.model.source.name}, by {self.method}. {verdict}")
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{heading}</p>{rows}</div>'
