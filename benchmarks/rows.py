"""How many programs get rows, and what the rows' influence costs.

    python benchmarks/rows.py [CASES] [--rows 100000] [--peer-rows 10000]

CASES is a folder of NAME.stan and NAME.json. The regression has 20 parameters, and each of its
runs is a process of its own. The peer is today's route: a log_lik written by hand, 4 x (1000 +
1000) NUTS on the same engine, and its covariance with the draws. That holds draws x rows, so it
gets fewer rows. Errors are against the closed form, relative to the size of the derivatives.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from measure import peak_megabytes

import standfast as sf
from standfast.errors import StandfastError
from standfast.model.rows import find_rows
from standfast.model.rows_anchors import NoRows

COEFFICIENTS = 19
PROGRAM = """
data { int N; int K; matrix[N, K] X; vector[N] y; }
parameters { vector[K] b; real<lower=0> sigma; }
model { y ~ normal(X * b, sigma); }
"""
BY_HAND = """
generated quantities {
  vector[N] log_lik;
  { vector[N] mu = X * b; for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu[n], sigma); }
}
"""


def coverage(cases: Path) -> None:
    loaded, refused = 0, []
    for program in sorted(cases.glob("*.stan")):
        try:
            model = sf.Model(program, program.with_suffix(".json"), engine="stanli")
        except StandfastError:
            continue
        loaded += 1
        points = np.random.default_rng(1).normal(size=(3, model.size)) / 3
        try:
            find_rows(model, points).without(np.array([0]))
        except (NoRows, StandfastError) as refusal:
            refused.append(f"- {program.stem}: {refusal}")
    passed = loaded - len(refused)
    print(f"{passed} of {loaded} programs that load ({passed / loaded:.0%}) get checked rows.\n")
    print("\n".join(refused), end="\n\n")


def ours(data: dict) -> tuple[float, float, np.ndarray]:
    model, influence = sf.Model.from_code(PROGRAM, data), sf.influence
    influence(sf.fit(sf.Model.from_code(PROGRAM, simulate(200))))
    started = time.process_time()
    fit = sf.fit(model)
    fitted = time.process_time()
    table = influence(fit)
    derivatives = table.derivative.to_numpy().reshape(-1, data["N"])
    return fitted - started, time.process_time() - fitted, derivatives[:COEFFICIENTS]


def peer(data: dict) -> tuple[float, float, np.ndarray]:
    import stanli

    model = stanli.Model(stan_code=PROGRAM + BY_HAND, data=data)
    started = time.process_time()
    fit = model.sample(seed=1, refresh=0)
    fitted = time.process_time()
    draws = fit["b"] - fit["b"].mean(axis=0)
    derivatives = draws.T @ fit["log_lik"] / len(draws)
    return fitted - started, time.process_time() - fitted, derivatives


def simulate(rows: int) -> dict:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, COEFFICIENTS))
    return {"N": rows, "K": COEFFICIENTS, "X": x, "y": x.sum(axis=1) + rng.normal(size=rows)}


def measure(route: str, rows: int) -> str:
    data = simulate(rows)
    fit, added, derivatives = (ours if route == "standfast" else peer)(data)
    peak = peak_megabytes()
    solver = np.linalg.pinv(data["X"])
    exact = solver * (data["y"] - data["X"] @ (solver @ data["y"]))
    error = np.linalg.norm(derivatives - exact) / np.linalg.norm(exact)
    return (
        f"| {route} | {rows:,} | {fit:.2f} | {added:.2f} | {added / fit:.1f} | {fit + added:.2f} "
        f"| {peak:,.0f} | {error:.2%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="?")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--peer-rows", type=int, default=10_000)
    options = parser.parse_args()
    if options.cases:
        coverage(options.cases)
    print("| route | rows | fit, CPU s | influence, CPU s | ratio | both | peak MB | error |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    sizes = options.peer_rows, options.peer_rows, options.rows
    for route, rows in zip(("log_lik and NUTS", "standfast", "standfast"), sizes, strict=True):
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            print(pool.submit(measure, route, rows).result(), flush=True)


if __name__ == "__main__":
    main()
