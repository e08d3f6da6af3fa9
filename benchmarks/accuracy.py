"""Accuracy and CPU time of the checked fit, beside 4 x (1000 + 1000) NUTS on the same engine.

    python benchmarks/accuracy.py CASES REFERENCE.json [--seeds 5] [--metric diag_e] [--match TEXT]

CASES holds NAME.stan and NAME.json. REFERENCE maps NAME to {quantity: [mean, sd]}. Seeds after
the first stop short of NUTS, to save time; where they would need it, their method is "(none)".
"""

import argparse
import json
import os
import warnings
from functools import partial
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import stanli
from measure import timed

import standfast as sf

ACCURATE, MISLEADING = 0.1, 0.2


def errors(fit: sf.Fit, reference: dict) -> tuple[float, float]:
    """Return the largest error of a mean, in sds, and of an sd, as a share. NaN if one is null."""
    variables = list(dict.fromkeys(name.partition("[")[0] for name in reference))
    table = fit.summary(of=variables).loc[list(reference)]
    mean, sd = np.array(list(reference.values())).T
    return np.max(np.abs(table["mean"].to_numpy() - mean) / sd), np.max(
        np.abs(table["sd"].to_numpy() / sd - 1)
    )


def measure(program: Path, reference: dict, seeds: int, metrics: list[str]) -> list[dict]:
    data = program.with_suffix(".json")
    peers = {}
    for metric in metrics:
        peer = stanli.Model(stan_file=program, data=data)
        peers[metric] = timed(partial(peer.sample, refresh=0, metric=metric, parallel_chains=1))[1]
    runs = []
    for seed in range(1, seeds + 1):
        fit, seconds = timed(partial(sf.fit, sf.Model(program, data), seed=seed, nuts=seed == 1))
        mean, sd = errors(fit, reference)
        runs.append(
            {
                "method": fit.method if fit.trusted or seed == 1 else "(none)",
                "trusted": fit.trusted,
                "mean": mean,
                "sd": sd,
            }
            | {
                "seed": seed,
                "seconds": seconds,
                **{metric: peers[metric] / seconds for metric in metrics},
            }
        )
    return runs


def summarise(runs: list[dict], metrics: list[str]) -> None:
    quick = [run for run in runs if run["method"] != "nuts" and run["trusted"]]
    accurate = sum(run["mean"] <= ACCURATE and run["sd"] <= ACCURATE for run in runs)
    worst = np.array([[run["mean"], run["sd"]] for run in runs if run["trusted"]])
    print(f"\n{len(runs)} fits: {accurate} within 0.1 sd and 10%; {len(worst)} trusted.")
    print(f"Trusted while off by 0.2 sd or 20%: {np.sum(worst.max(axis=1) > MISLEADING)}.")
    print(f"Worst trusted errors: {worst[:, 0].max():.3f} sd and {worst[:, 1].max():.1%}.")
    print(f"Trusted with no NUTS: {len(quick)}.")
    print(f"Median CPU time: {np.median([run['seconds'] for run in runs]):.4f} s.")
    for metric in metrics:
        whole = [run for run in runs if run["seed"] == 1]
        every, fast = ([run[metric] for run in some] for some in (whole, quick))
        print(f"NUTS ({metric}) over ours, median: {np.median(every):.1f} on all cases,", end=" ")
        print(f"{np.median(fast):.1f} on those with no NUTS.")
        if costs := [1 / run[metric] for run in runs if run["method"] == "nuts"]:
            print(f"  Where we end in NUTS, we cost {np.median(costs):.2f} of it at the", end=" ")
            print(f"median, and {max(costs):.2f} at worst.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--metric", action="append", choices=["diag_e", "dense_e", "none"])
    parser.add_argument("--match", default="")
    options = parser.parse_args()
    metrics = [metric for metric in options.metric or ["diag_e", "dense_e"] if metric != "none"]
    warnings.filterwarnings("ignore", "This summary is not trusted")
    # Imports are not part of a fit.
    sf.fit(sf.Model.from_code("parameters { real x; } model { x ~ std_normal(); }")).summary()
    columns = ["case", "method", "trusted", "mean error", "sd error", "CPU s"]
    print("| " + " | ".join([*columns, *(f"x {metric}" for metric in metrics)]) + " |")
    print("|---" * (len(columns) + len(metrics)) + "|")
    runs = []
    for name, reference in json.loads(options.reference.read_text()).items():
        program = options.cases / f"{name}.stan"
        if options.match in name and program.exists():
            runs += (found := measure(program, reference, options.seeds, metrics))
            cells = [name, "/".join(dict.fromkeys(run["method"] for run in found))]
            cells += [f"{sum(run['trusted'] for run in found)}/{len(found)}"]
            found = [run for run in found if run["method"] != "(none)"]
            cells += [f"{np.max([run[key] for run in found]):.3f}" for key in ("mean", "sd")]
            cells += [f"{np.median([run[k] for run in found]):.3g}" for k in ("seconds", *metrics)]
            print("| " + " | ".join(cells) + " |", flush=True)
    summarise(runs, metrics)


if __name__ == "__main__":
    main()
