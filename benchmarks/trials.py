"""`standfast trials`: the coverage of its interval, and its time and memory on a large file.

python benchmarks/trials.py [--data-sets 200] [--sites 200] [--rows 1000000]

The peer is what a user would otherwise run on the site estimates: 4 × (1000 + 1000) NUTS draws of
the usual non-centred model on the same engine, and again without each site. Ours includes the audit
of the priors, which the peer lacks.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import stanli

from standfast.analyses.trials import pool, trials
from standfast.analyses.trials_input import read_experiment
from standfast.analyses.trials_model import PRIOR_NAMES, choose_priors, contrasts

EFFECT, PER_ARM, LEVEL = 0.5, 50, 0.9
PEER = """
data { int K; vector[K] effect; vector[K] se; real tau_mean, tau_sd, spread_scale; }
parameters { real tau; real<lower=0> spread; vector[K] z; }
model {
  tau ~ normal(tau_mean, tau_sd);
  spread ~ normal(0, spread_scale);
  z ~ std_normal();
  effect ~ normal(tau + spread * z, se);
}
"""


def simulate(rng: np.random.Generator, sites: int, per_arm: int) -> pd.DataFrame:
    """Return people whose sites' effects vary by one standard error."""
    arm = np.repeat(np.arange(2 * sites), per_arm)
    effect = rng.normal(EFFECT, np.sqrt(2 / per_arm), sites)[arm // 2]
    outcome = rng.normal(0, 3, sites)[arm // 2] + effect * (arm % 2) + rng.normal(size=len(arm))
    return pd.DataFrame({"site": arm // 2, "treated": arm % 2, "outcome": outcome})


def coverage(sites: int, data_sets: int) -> str:
    rng, hits, trusted = np.random.default_rng(sites), 0, 0
    for seed in range(data_sets):
        arms = read_experiment(simulate(rng, sites, PER_ARM)).arms
        found = contrasts(arms)
        estimates = pool(found, choose_priors(found, {}), arms.sites, LEVEL, seed)
        hits += estimates.lower[0] < EFFECT < estimates.upper[0]
        trusted += not estimates.reasons
    return f"| {sites} | {data_sets} | {hits / data_sets:.1%} | {trusted} |"


def against_nuts(sites: int) -> str:
    frame = simulate(np.random.default_rng(1), sites, PER_ARM)
    summary = frame.groupby(["site", "treated"]).outcome.agg(["count", "mean", "std"])
    started = time.process_time()
    data = trials(summary).fit.model.data
    ours, seconds = time.process_time() - started, []
    for left_out in ([], *range(sites)):
        kept = {name: np.delete(data[name], left_out) for name in ("effect", "se")}
        priors = {name: data[name] for name in PRIOR_NAMES}
        peer = stanli.Model(stan_code=PEER, data={"K": len(kept["se"]), **kept, **priors})
        started = time.process_time()
        peer.sample(refresh=0, parallel_chains=1)
        seconds.append(time.process_time() - started)
    total = sum(seconds)
    return f"| {sites} | {ours:.2f} | {seconds[0]:.2f} | {total:.2f} | {total / ours:.1f} |"


def large_file(sites: int, rows: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "trials.csv"), Path(folder, "result.json")
        simulate(np.random.default_rng(1), sites, rows // (2 * sites)).to_csv(source, index=False)
        command = [sys.executable, "-m", "standfast", "trials", source, "--json", result]
        started = time.perf_counter()
        usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
        wall, trusted = time.perf_counter() - started, json.loads(result.read_text())["trusted"]
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    cpu = usage.ru_utime + usage.ru_stime
    return f"| {sites:,} | {rows:,} | {wall:.1f} | {cpu:.1f} | {megabytes:.0f} | {trusted} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=200)
    parser.add_argument("--sites", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    print("| sites | rows | command, s | CPU, s | peak MB | trusted |\n" + "|---" * 6 + "|")
    print(large_file(options.sites, options.rows), flush=True)
    print("\n| sites | ours, CPU s | one NUTS run | and one without each site | times ours |")
    print("|---" * 5 + "|", *map(against_nuts, (7, 30, 100)), sep="\n", flush=True)
    if options.data_sets:
        print(
            f"\n| sites | data sets | {LEVEL:.0%} interval covers | trusted |\n" + "|---" * 4 + "|"
        )
        print(*(coverage(sites, options.data_sets) for sites in (30, 3)), sep="\n")


if __name__ == "__main__":
    main()
