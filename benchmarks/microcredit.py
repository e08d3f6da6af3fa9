"""Closed-form VB with all its sensitivities, against 2,500 NUTS draws in CmdStan.

python benchmarks/microcredit.py [--data ROWS.csv] [--draws 2500]

The full row-by-row run takes minutes, so by default it makes fewer draws, after a warm-up that is
shorter in proportion, and says so. Without --data, the households are made up to have exactly the
embedded summaries. Times are CPU times, without imports and compiling.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from standfast.analyses.trials_input import read_experiment
from standfast.inference.cmdstan import executable_for, run_cmdstan
from standfast.model.model import Model
from standfast.studies.microcredit.model import embedded_arms, microcredit_model
from standfast.studies.microcredit.row_by_row import row_model, stand_ins
from standfast.studies.microcredit.variational import fit_variational

DRAWS, WARMUP, REPEATS = 2500, 1000, 5


def cpu_seconds(work: Callable[[], object]) -> float:
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def nuts_seconds(model: Model, draws: int) -> float:
    executable_for(model)
    lengths = {"iter_sampling": draws, "iter_warmup": WARMUP * draws // DRAWS}
    return cpu_seconds(partial(run_cmdstan, model, "sample", 1, chains=1, **lengths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the households: site, treated, profit")
    parser.add_argument("--draws", type=int, default=250, help="of the row-by-row run")
    options = parser.parse_args()
    people = read_experiment(options.data).people if options.data else stand_ins(embedded_arms())
    if people is None:
        parser.error("--data needs a row for each household")
    model = microcredit_model(people.summarise())

    def ours() -> None:
        fit_variational(people.summarise())

    seconds = statistics.median(cpu_seconds(ours) for _ in range(REPEATS))
    short = f" (a shortened run, not {DRAWS:,})" if options.draws < DRAWS else ""
    rows = {
        f"summaries, VB, LRVB and all sensitivities (median of {REPEATS})": seconds,
        f"{DRAWS:,} NUTS draws on sufficient statistics": nuts_seconds(model, DRAWS),
        f"{options.draws:,} NUTS draws on {len(people.outcome):,} rows{short}": nuts_seconds(
            row_model(model, people), options.draws
        ),
    }
    print("| task | CPU, s | times ours |\n|---|---|---|")
    for task, time in rows.items():
        print(f"| {task} | {time:.2f} | {time / seconds:,.1f} |")


if __name__ == "__main__":
    main()
