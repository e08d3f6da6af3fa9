"""Make a reference file for a folder of cases, from long NUTS runs that are sound.

    python benchmarks/references.py CASES REFERENCE.json [--match TEXT] [--min-size 20]

A case is left out if its run diverges, mixes badly, or would take too long. A rerun resumes.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import stanli

WARMUP, DRAWS, ACCEPTANCE = 1000, 2500, 0.9
# A mean is then within 0.03 sd or so, and a few divergences in 10,000 do not move it.
MAX_R_HAT, MIN_ESS, MAX_DIVERGENCES = 1.01, 800, 5


def reference(program: Path, sizes: range, gradient_seconds: float) -> dict | str:
    """Return each parameter's mean and sd, or why there are none."""
    model = stanli.Model(stan_file=program, data=program.with_suffix(".json"))
    if model.n_unconstrained not in sizes:
        return "size out of range"
    started = time.process_time()
    for _ in range(10):
        model.log_prob_grad(np.linspace(0.1, 0.2, model.n_unconstrained))
    if time.process_time() - started > 10 * gradient_seconds:
        return "too slow"
    settings = {"seed": 99, "refresh": 0, "parallel_chains": 1, "delta": ACCEPTANCE}
    pilot = model.sample(chains=1, warmup=150, samples=20, **settings)
    if pilot["n_leapfrog__"].mean() > 500:
        return "too slow"
    fit = model.sample(warmup=WARMUP, samples=DRAWS, **settings)
    table = fit.summary(model.constrained_names)
    r_hat, ess, diverged = np.nanmax(table.r_hat), np.nanmin(table.ess_bulk), fit.divergences.sum()
    if r_hat > MAX_R_HAT or ess < MIN_ESS or diverged > MAX_DIVERGENCES:
        return f"not sound: R-hat {r_hat:.3f}, ESS {ess:.0f}, {diverged} divergences"
    rows = zip(table.names, table.mean, table.sd, table.ess_bulk, strict=True)
    return {name: [mean, sd] for name, mean, sd, ess in rows if sd > 1e-12 and np.isfinite(ess)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--match", default="")
    parser.add_argument("--min-size", type=int, default=1)
    parser.add_argument("--max-size", type=int, default=1000)
    parser.add_argument("--gradient-seconds", type=float, default=3e-4)
    options = parser.parse_args()
    sizes = range(options.min_size, options.max_size + 1)
    found = json.loads(options.output.read_text()) if options.output.exists() else {}
    for program in sorted(options.cases.glob("*.stan")):
        if program.stem in found or options.match not in program.stem:
            continue
        try:
            result = reference(program, sizes, options.gradient_seconds)
        except RuntimeError as error:
            result = str(error)[:80]
        if isinstance(result, dict):
            found[program.stem] = result
            options.output.write_text(json.dumps(found))
        print(program.stem, result if isinstance(result, str) else "sound", flush=True)


if __name__ == "__main__":
    main()
