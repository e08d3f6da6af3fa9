"""On what share of a folder of cases does the rewrite hold, and what does it cost?

    python benchmarks/rewrite.py CASES [--match TEXT] [--max-megabytes 5]

CASES has NAME.stan and NAME.json. The rewrite holds if both copies of a program pass their check,
and each score from the copy's gradient is the slope of its log density. Times are CPU times.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from standfast import Model, StandfastError
from standfast.model.exponents import find_components
from standfast.model.hyperparameters import find_hyperparameters
from standfast.model.parser import parse
from standfast.model.rewrite import Movable, RewriteError, padded
from standfast.model.scoring import scoring_copy
from standfast.robustness.scores import gradients_hold

POINTS = 4


def usable_points(model: Model) -> np.ndarray:
    """Return random points at which the program has a gradient. No fit is needed for the check."""
    rng, found = np.random.default_rng(1), np.empty((0, model.size))
    for scale in (0.3, 0.3, 1, 1, 2, 2, 0.03, *[3] * 20):
        points = scale * rng.normal(size=(POINTS, model.size))
        found = np.vstack([found, points[np.isfinite(model.gradient(points)[1]).all(axis=1)]])
        if len(found) >= POINTS:
            return found[:POINTS]
    raise RewriteError("no point to check it at")


def seconds(model: Model, points: np.ndarray) -> float:
    started, rounds = time.process_time(), 0
    while (spent := time.process_time() - started) < 0.01:
        model.gradient(points)
        rounds += 1
    return spent / rounds


def measure(model: Model) -> tuple[int, float]:
    """Return the number of hyperparameters, and the copy's gradient time over the program's."""
    hypers = find_hyperparameters(model)[0]
    directions = [one.direction for one in (*hypers, *find_components(parse(model.code))[0])]
    points = usable_points(model)
    scoring = scoring_copy(model, directions, points, POINTS, generated=True)
    if directions:
        Movable(model, directions, points).at(directions[-1], 0.0)
        sizes = [abs(hyper.value) or 1 for hyper in hypers] + [1] * (len(directions) - len(hypers))
        if not gradients_hold(
            scoring, scoring.slots.matrix(directions) * np.c_[sizes], points
        ).all():
            raise RewriteError("a score is not the slope of the log density")
    return len(hypers), seconds(scoring.copy, padded(points, scoring.copy)) / seconds(model, points)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--match", default="")
    parser.add_argument("--max-megabytes", type=float, default=np.inf, help="of a case's data")
    arguments = parser.parse_args()
    results, failures = [], []
    for program in sorted(arguments.cases.glob("*.stan")):
        data = program.with_suffix(".json")
        if (
            arguments.match not in program.stem
            or data.stat().st_size > 1e6 * arguments.max_megabytes
        ):
            continue
        try:
            model = Model(program, data, engine="stanli")
        except StandfastError:
            continue
        try:
            results.append(measure(model))
        except RewriteError as error:
            failures.append(f"- {program.stem}: {error}")
    counts, ratios = np.transpose(results)
    loaded = len(results) + len(failures)
    print(
        "| programs that load | the rewrite holds | hyperparameters | gradient, copy / original |"
    )
    print("|---:|---:|---:|---:|")
    print(
        f"| {loaded} | {len(results)} ({len(results) / loaded:.1%}) | {counts.sum():.0f} "
        f"| {np.median(ratios):.2f} at the median, {ratios.max():.1f} at worst |"
    )
    print("", *failures, sep="\n")


if __name__ == "__main__":
    main()
