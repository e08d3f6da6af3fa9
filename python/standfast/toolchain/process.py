"""Run another program so that an interrupt leaves none of its processes behind."""

import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from standfast.errors import ToolchainError
from standfast.files import PathLike

# Enough of a program's output to hold its error, and few enough lines to read.
LAST_LINES = 6
LINE_WIDTH = 300


@dataclass(frozen=True)
class Tool:
    """An executable, and the whole environment to run it in."""

    executable: Path
    env: Mapping[str, str]


@dataclass(frozen=True)
class Finished:
    """How a program ended. `output` is its standard output and error, interleaved."""

    status: int
    output: str


def run(
    command: Sequence[PathLike],
    env: Mapping[str, str] | None = None,
    cwd: PathLike | None = None,
    on_line: Callable[[str], None] = lambda line: None,
) -> Finished:
    """Run `command` to its end. On any exception, Ctrl-C included, kill it and its children."""
    try:
        process = psutil.Popen(
            [str(word) for word in command],
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ToolchainError(f"Cannot run {command[0]}: {error.strerror}.") from None
    lines = []
    with process:
        try:
            for line in process.stdout:
                lines.append(line)
                on_line(line)
            return Finished(process.wait(), "".join(lines))
        except BaseException:
            kill([process])
            raise


def kill(processes: Iterable[psutil.Process]) -> None:
    """Kill these processes and all their descendants."""
    for process in processes:
        with suppress(psutil.Error):
            # Stopped first, so that it starts no child between the listing and its death.
            process.suspend()
            kill(process.children())
            process.kill()


def last_words(output: str, count: int = LAST_LINES) -> str:
    """Return the last distinct lines of a program's output."""
    lines = [line.strip()[:LINE_WIDTH] for line in output.splitlines() if line.strip()]
    return "\n".join(reversed(list(dict.fromkeys(reversed(lines)))[:count]))
