"""Which sections each kind of result has, and in what order.

A section is a module of `report/sections/` with one or both of

    brief(result) -> Iterable[Block]    a few lines, for the terminal and the notebook
    full(result) -> Iterable[Block]     for the report, starting with its `Heading`

It yields nothing when the result holds nothing for it. The terminal loads every section of a
kind, so a section imports its plots inside `full`.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Literal

from standfast.report.blocks import Block, Code, Result, Text, sentence


@dataclass(frozen=True)
class Contents:
    """The title of a kind of report, and the names of its sections."""

    title: str
    sections: tuple[str, ...]


FINDINGS = (
    "posterior",
    "prior",
    "refits",
    "power",
    "what_if",
    "rows",
    "groups",
    "jackknife",
)
EVIDENCE = ("skipped", "program", "diagnostics", "repeat")

KINDS = {
    "audit": Contents("How far can this posterior be trusted?", ("verdict", *FINDINGS, *EVIDENCE)),
    "compare": Contents("Does the answer depend on the method?", ("compare", "program", "repeat")),
    "trials": Contents(
        "What do the trials say together?",
        ("trials", *(name for name in FINDINGS if name != "posterior"), *EVIDENCE),
    ),
    "microcredit": Contents(
        "The microcredit study",
        ("microcredit", "program", "repeat"),
    ),
    "misspecification": Contents(
        "The misspecification study",
        ("misspecification", "repeat"),
    ),
}


def kind_of(result: Result) -> str:
    """Return the kind of a result. One method's part of a comparison reads as an audit."""
    return str(result.get("kind", "audit"))


def subtitle(result: Result) -> Text:
    """Return the line under a report's title."""
    name = result.get("run", {}).get("program_name")
    return sentence("A standfast report on {}", Code(name)) if name else "A standfast report"


def blocks(result: Result, depth: Literal["brief", "full"]) -> list[Block]:
    """Return what every section has to say about `result`."""
    found: list[Block] = []
    for name in KINDS[kind_of(result)].sections:
        if write := getattr(import_module(f"standfast.report.sections.{name}"), depth, None):
            found.extend(write(result))
    return found
