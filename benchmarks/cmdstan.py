"""Today's way beside ours, as whole processes; and our `nuts` beside plain cmdstanpy.

python benchmarks/cmdstan.py CASES [--count 5]

CASES holds NAME.stan and NAME.json for each case, of which `count` are taken at even intervals.
Today's way is a Python process that compiles the program and draws 4 x (1000 + 1000) by NUTS, with
CmdStan built and its header precompiled. Ours is `standfast audit`, with an empty cache. The last
two columns time one call in this process, with the program compiled. Times are wall times.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cmdstanpy

import standfast as sf
from standfast.inference.cmdstan import executable_for
from standfast.toolchain.cmdstan import find_cmdstan

TODAY = """
import sys, cmdstanpy
model = cmdstanpy.CmdStanModel(sys.argv[1], cpp_options={"PRECOMPILED_HEADERS": "true"})
model.sample(sys.argv[2], seed=1, show_progress=False).draws()
"""
NOT_TRUSTED = 3


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def process(words: list[object], env: dict[str, str]) -> None:
    done = subprocess.run([sys.executable, *map(str, words)], env=env, capture_output=True)
    if done.returncode not in (0, NOT_TRUSTED):
        sys.exit(done.stderr.decode())


def measure(program: Path) -> tuple[float, float, float, float, int]:
    data, cmdstan = program.with_suffix(".json"), find_cmdstan()
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(program, Path(folder) / "model.stan")
        theirs = {**cmdstan.env, "CMDSTAN": str(cmdstan.home)}
        ours = {**os.environ, "STANDFAST_CACHE": str(Path(folder) / "cache")}
        today = seconds(lambda: process(["-c", TODAY, copy, data], theirs))
        audit = seconds(lambda: process(["-m", "standfast", "audit", program, data], ours))
        compiled = cmdstanpy.CmdStanModel(exe_file=Path(folder) / "model")
        with cmdstanpy.disable_logging():
            plain = seconds(lambda: compiled.sample(data, seed=1, show_progress=False).draws())
    executable_for(sf.Model(program, data))
    fits = []
    nuts = seconds(lambda: fits.append(sf.fit(sf.Model(program, data), "nuts")))
    return today, audit, plain, nuts, len(fits[0].sample)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--count", type=int, default=5)
    options = parser.parse_args()
    programs = sorted(options.cases.glob("*.stan"))
    if not programs:
        parser.error(f"{options.cases} holds no Stan program")
    count = min(options.count, len(programs))
    print("| case | compile and NUTS | audit | ratio | cmdstanpy | our `nuts` | our draws |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios, within = [], 0
    for program in (programs[index * len(programs) // count] for index in range(count)):
        today, audit, plain, nuts, draws = measure(program)
        ratios.append(today / audit)
        within += nuts - plain <= max(2, 0.1 * plain)
        cells = f"{today:.1f} s | {audit:.2f} s | {ratios[-1]:.1f} | {plain:.2f} s | {nuts:.2f} s"
        print(f"| {program.stem} | {cells} | {draws:,} |", flush=True)
    print(f"\nThe audit is {statistics.median(ratios):.1f} times faster at the median.")
    print(f"Our `nuts` adds at most 10% or 2 s in {within} of {count} cases.")


if __name__ == "__main__":
    main()
