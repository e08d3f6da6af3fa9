"""What every question about a posterior returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Findings:
    """`tables` are lists of the JSON, by key. `skipped` has a `line` and a `reason` for each
    statement that was not handled. Any of `reasons` makes the result not trusted.
    """

    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    skipped: list[dict[str, Any]] = field(default_factory=list)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    reasons: tuple[str, ...] = ()
