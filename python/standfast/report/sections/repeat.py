"""What a reader needs to get the same numbers."""

import re
import shlex
from collections.abc import Iterator, Sequence

from standfast.report.blocks import (
    Block,
    Bullets,
    Code,
    Heading,
    Listing,
    Paragraph,
    Result,
    joined,
    sentence,
)
from standfast.report.paths import last_name


def full(result: Result) -> Iterator[Block]:
    if not (run := result.get("run")):
        return
    yield Heading("To repeat this")
    if command := run.get("command"):
        yield Listing(_without_folders(command))
    elif options := _options(run):
        yield Paragraph(sentence("It was run from Python, with {}.", Code(options)))
    versions = ", ".join(f"{name} {number}" for name, number in run.get("versions", {}).items())
    seed = f"The seed was {run['seed']}." if run.get("seed") is not None else ""
    if words := joined([seed, versions and f"The versions were {versions}."]):
        yield Paragraph(words)
    if hashes := run.get("hashes"):
        yield Paragraph("The inputs had these SHA-256 hashes:")
        yield Bullets([sentence("{}: {}", Code(name), Code(sha)) for name, sha in hashes.items()])


def _options(run: Result) -> str:
    def shown(value: object) -> object:
        if isinstance(value, list):
            return [shown(item) for item in value]
        if isinstance(value, dict):
            return {key: shown(item) for key, item in value.items()}
        return last_name(value) if isinstance(value, str) else value

    given = run.get("options", {}).items()
    return ", ".join(f"{name}={shown(value)!r}" for name, value in given if value)


def _without_folders(command: str | Sequence[str]) -> str:
    words = shlex.split(command) if isinstance(command, str) else command
    return shlex.join(map(_argument, words))


def _argument(word: str) -> str:
    """A path can follow an option or a setting, as in `--set=inits=/a/b.json`."""
    return re.sub(r"(?s)^((?:[\w-]+=)*)(.*)", lambda found: found[1] + last_name(found[2]), word)
