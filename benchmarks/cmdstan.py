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
import tempfile
import time
from functools import partial
from pathlib import Path

import cmdstanpy
from measure import python, timed

import standfast as sf
from standfast.toolchain.cmdstan import find_cmdstan


def today(program: str, data: str) -> None:
    """Compile a program with CmdStan, which is built, and draw from it."""
    cmdstan = find_cmdstan()
    os.environ.update(cmdstan.env, CMDSTAN=str(cmdstan.home))
    model = cmdstanpy.CmdStanModel(program, cpp_options={"PRECOMPILED_HEADERS": "true"})
    model.sample(data, seed=1, show_progress=False).draws()


def measure(program: Path) -> tuple[float, float, float, float, int]:
    from standfast.inference.cmdstan import executable_for

    data, wall = program.with_suffix(".json").resolve(), partial(timed, clock=time.perf_counter)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(program, Path(folder) / "model.stan")
        script = f"import cmdstan; cmdstan.today({str(copy)!r}, {str(data)!r})"
        theirs = python(["-c", script], cwd=Path(__file__).parent)
        empty = {**os.environ, "STANDFAST_CACHE": str(Path(folder) / "cache")}
        audit = python(["-m", "standfast", "audit", program, data], env=empty)
        compiled = cmdstanpy.CmdStanModel(exe_file=Path(folder) / "model")
        with cmdstanpy.disable_logging():
            _, plain = wall(lambda: compiled.sample(data, seed=1, show_progress=False).draws())
    executable_for(sf.Model(program, data))
    fit, nuts = wall(lambda: sf.fit(sf.Model(program, data), "nuts"))
    return theirs.seconds, audit.seconds, plain, nuts, len(fit.sample)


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
        theirs, audit, plain, nuts, draws = measure(program)
        ratios.append(theirs / audit)
        within += nuts - plain <= max(2, 0.1 * plain)
        cells = f"{theirs:.1f} s | {audit:.2f} s | {ratios[-1]:.1f} | {plain:.2f} s | {nuts:.2f} s"
        print(f"| {program.stem} | {cells} | {draws:,} |", flush=True)
    print(f"\nThe audit is {statistics.median(ratios):.1f} times faster at the median.")
    print(f"Our `nuts` adds at most 10% or 2 s in {within} of {count} cases.")


if __name__ == "__main__":
    main()
