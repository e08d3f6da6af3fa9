"""Time and peak memory, for the benchmarks. It imports nothing large: a child inherits the peak."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

NOT_TRUSTED = 3


@dataclass(frozen=True)
class Usage:
    """Wall seconds, and the peak of the largest single process. `capped` means it was stopped."""

    seconds: float
    megabytes: float
    capped: bool
    trusted: bool
    output: str


def peak_megabytes(usage: resource.struct_rusage | None = None) -> float:
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def timed(work: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> tuple:
    """Return a call's result and its seconds."""
    started = clock()
    return work(), clock() - started


def python(words: Sequence[object], cap: float = 3600, **options: Any) -> Usage:
    """Run Python as a process of its own, and stop it with its children after `cap` seconds."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, command = time.perf_counter(), [sys.executable, *map(str, words)]
        child = subprocess.Popen(
            command, stdout=output, stderr=errors, start_new_session=True, **options
        )
        timer = threading.Timer(cap, os.killpg, [child.pid, signal.SIGKILL])
        timer.start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
        except KeyboardInterrupt:
            os.killpg(child.pid, signal.SIGKILL)
            raise
        finally:
            timer.cancel()
        seconds, child.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if seconds < cap and child.returncode not in (0, NOT_TRUSTED):
            raise RuntimeError(errors.read())
        trusted = child.returncode != NOT_TRUSTED
        return Usage(seconds, peak_megabytes(usage), seconds >= cap, trusted, output.read())
